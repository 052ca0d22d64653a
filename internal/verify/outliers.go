package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// The tolerance of an input follows the norm of its gradient. A few huge elements, such as those of a
// padding row that a normalisation divides by √ε, would then hide a gross error in all the others. So
// the others, the bulk, are checked again as if they were the whole.

const (
	// An element is an outlier if it is outlierFactor times the lower quartile of those that are not 0,
	// or as many times the weights of the outputs, which are the slopes of f(x) = x.
	outlierFactor = 100
	// The bulk is judged as if its norm were at least this share of those weights. A smaller one is the
	// tail of a saturated op, whose last digits training does not feel.
	leastBulkShare = 1.0 / 32
	// The bulk gets a check of its own if it has minBulkShare of the elements, and the norm of the
	// gradient is dominance times its own.
	minBulkShare = 0.1
	dominance    = 30
	// bulkSample is the most elements from which the bulk is judged.
	bulkSample = 512
)

// bulk is the elements of a gradient that are not outliers.
type bulk struct {
	limit float64 // no element of it is larger
	norm  float64
}

// findBulk returns the bulk of an input's gradient, if outliers dominate it.
func (v *verifier) findBulk(in *Input) (b bulk, isDominated bool) {
	sizes := v.sampleSizes(in)
	weight := v.point.largestWeight()
	quartile := 0.0
	if first := slices.IndexFunc(sizes, func(size float64) bool { return size > 0 }); first >= 0 {
		quartile = sizes[first+(len(sizes)-first)/4]
	}
	leastNorm := leastBulkShare * weight
	b.limit = clamp(outlierFactor*quartile, leastNorm/in.sqrtSize(), outlierFactor*weight)

	count, _ := slices.BinarySearch(sizes, math.Nextafter(b.limit, math.Inf(1)))
	b.norm = vec.Norm(sizes[:count]) * in.sqrtSize() / math.Sqrt(float64(len(sizes)))
	b.norm = max(b.norm, leastNorm)
	isLarge := float64(count) >= minBulkShare*float64(len(sizes))
	return b, isLarge && in.Norm > dominance*b.norm
}

// sampleSizes returns the sorted sizes of the elements of a gradient, or of some at random.
func (v *verifier) sampleSizes(in *Input) []float64 {
	seed := v.point.Seed.Sub(draw.ForInputs).Sub(-1)
	sizes := make([]float64, min(in.size, bulkSample))
	for i := range sizes {
		position := i
		if in.size > bulkSample {
			position = int(seed.Uniform(i) * float64(in.size))
		}
		sizes[i] = math.Abs(in.Analytic.At(position))
	}
	slices.Sort(sizes)
	return sizes
}

// recheckBulk checks the bulk of each input that has not failed and is dominated by outliers.
func (v *verifier) recheckBulk(inputs []int) {
	other := newVerifier(v.ctx, v.point, v.progress)
	var dominated []int
	for _, k := range inputs {
		in := v.input(k)
		if in.Wrong || in.NonFinite || in.Doubt == Cancelled || in.Norm == 0 {
			continue
		}
		if b, isDominated := v.findBulk(in); isDominated {
			*other.input(k) = in.restrictedTo(b)
			dominated = append(dominated, k)
		}
	}
	if len(dominated) == 0 {
		return
	}
	other.compareInputs(dominated)
	v.result.addSuspects(other.result.Suspects...)
	for _, k := range dominated {
		v.input(k).mergeBulk(*other.input(k))
	}
}

// restrictedTo returns an input that has not been compared, and whose tolerance follows its bulk.
// The search is for gross errors, so the tolerance is that of float32 in either dtype.
func (in *Input) restrictedTo(b bulk) Input {
	return Input{
		Doubt:         Cancelled,
		Cause:         graph.None,
		At:            in.At,
		Analytic:      in.Analytic,
		NumericIsZero: true,
		Norm:          b.norm,
		Promised:      float32Precision.promised * b.norm,
		node:          in.node,
		size:          in.size,
		precision:     float32Precision,
		outlierSize:   b.limit,
	}
}

// mergeBulk combines an input that is not wrong as a whole with the outcome for its bulk. The check of the
// whole has kept the promise on resolution, so a doubt about the bulk alone takes nothing from it.
func (in *Input) mergeBulk(bulk Input) {
	if bulk.Wrong || bulk.Doubt == Cancelled {
		bulk.Norm = in.Norm
		*in = bulk
	}
}

// holdOutliers clears a change at the elements that are left out of the check of a bulk.
func (in *Input) holdOutliers(change []float64) {
	for position := range change {
		if in.outlierSize > 0 && math.Abs(in.Analytic.At(position)) > in.outlierSize {
			change[position] = 0
		}
	}
}
