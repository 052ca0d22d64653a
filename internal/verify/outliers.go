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
	// An element is an outlier if it is outlierFactor times the lower quartile of those that are not 0.
	outlierFactor = 100
	// The bulk is judged as if its norm were at least this share of those weights. A smaller one is the
	// tail of a saturated op, whose last digits training does not feel.
	leastBulkShare = 1.0 / 32
	// Any gradient has a few small elements by chance. A bulk has minBulkShare of all, or apartFactor times as many as that.
	minBulkShare = 0.1
	apartFactor  = 2
	// The bulk gets a check of its own if the norm of what has been checked is dominance times its own.
	dominance = 30
	// bulkSample is the most elements from which the bulk is judged.
	bulkSample = 512
)

// Most rows may be padding, so an element is also an outlier if it is one of these many times the weights of the
// outputs, which are the slopes of f(x) = x. The second is for an ε such as 1e-5, whose rows are less far apart.
var outlierWeights = []float64{100, 4}

// bulk is the elements of a gradient that are not outliers.
type bulk struct {
	limit float64 // no element of it is larger
	norm  float64
}

// findBulk returns the bulk of an input's gradient, with no element above some times the weights. Its norm is 0 if
// there is none.
func (v *verifier) findBulk(in *Input, sizes []float64, mostWeights float64) (b bulk) {
	weight := v.point.largestWeight()
	quartile := 0.0
	if first := slices.IndexFunc(sizes, func(size float64) bool { return size > 0 }); first >= 0 {
		quartile = sizes[first+(len(sizes)-first)/4]
	}
	leastNorm := leastBulkShare * weight
	b.limit = clamp(outlierFactor*quartile, leastNorm/in.sqrtSize(), mostWeights*weight)

	count, _ := slices.BinarySearch(sizes, math.Nextafter(b.limit, math.Inf(1)))
	share := float64(count) / float64(len(sizes))
	shareByChance := b.limit / sizes[len(sizes)/2]
	if count == 0 || share < min(minBulkShare, apartFactor*shareByChance) {
		return bulk{}
	}
	b.norm = vec.Norm(sizes[:count]) * in.sqrtSize() / math.Sqrt(float64(len(sizes)))
	b.norm = max(b.norm, leastNorm)
	return b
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

// dominatedBulks returns the bulks of an input's gradient that need a check of their own, the largest first.
func (v *verifier) dominatedBulks(in *Input) (bulks []bulk) {
	if in.Wrong || in.NonFinite || in.Doubt == Cancelled || in.Norm == 0 {
		return nil
	}
	sizes := v.sampleSizes(in)
	checkedNorm := in.Norm
	for _, mostWeights := range outlierWeights {
		b := v.findBulk(in, sizes, mostWeights)
		if b.norm > 0 && checkedNorm > dominance*b.norm {
			bulks = append(bulks, b)
			checkedNorm = b.norm
		}
	}
	return bulks
}

// recheckBulk checks the bulk of each input that has not failed and is dominated by outliers.
func (v *verifier) recheckBulk(inputs []int) {
	bulks := map[int][]bulk{}
	for _, k := range inputs {
		bulks[k] = v.dominatedBulks(v.input(k))
	}
	for round := range outlierWeights {
		dominated := slices.DeleteFunc(slices.Clone(inputs), func(k int) bool { return round >= len(bulks[k]) || v.input(k).Wrong })
		if len(dominated) == 0 {
			return
		}
		other := newVerifier(v.ctx, v.point, v.progress)
		for _, k := range dominated {
			*other.input(k) = v.input(k).restrictedTo(bulks[k][round])
		}
		other.compareInputs(dominated)
		v.result.addSuspects(other.result.Suspects...)
		for _, k := range dominated {
			v.input(k).mergeBulk(*other.input(k))
		}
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
