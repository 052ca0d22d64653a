package verify

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// Large inputs are checked together, along random directions. An error e in a gradient changes the
// slope along a random direction with elements of size 1 by about ‖e‖. Each input moves by the
// reciprocal of the error that must be detected in it, so that such an error changes the slope by
// about 1 whichever input it is in.

// limits are an input's thresholds along a direction whose elements are of size 1.
type limits struct {
	floor       float64 // a smaller gap is not looked into
	maxRightGap float64 // a larger one cannot come from elements that are within their tolerances
	goal        float64 // the resolution that is sought
}

// rightGapSigmas bounds the gap that right elements can make along a random direction, in standard
// deviations. One standard deviation is at most the norm of their tolerances.
const rightGapSigmas = 4

func (v *verifier) limitsOf(in *Input) limits {
	user := v.point.Tolerance
	if user == nil {
		return limits{
			floor:       in.precision.floorShare * in.Norm,
			maxRightGap: rightGapSigmas * in.precision.rtol() * in.Norm,
			goal:        in.Promised,
		}
	}

	// A user's tolerance holds for each element, so a single one that exceeds it must show, even
	// one that is only smallElementShare of the typical size and moves by only minMove.
	const (
		smallElementShare = 1e-2
		minMove           = 0.5
	)
	smallElementTolerance := user.Abs + smallElementShare*user.Rel*in.Norm/in.sqrtSize()
	toleranceNorm := user.Abs*in.sqrtSize() + user.Rel*in.Norm
	maxRightGap := rightGapSigmas * toleranceNorm
	return limits{
		floor:       minMove * smallElementTolerance,
		maxRightGap: maxRightGap,
		goal:        maxRightGap / bestResolution,
	}
}

// bestResolution is the least resolution that directions state, as a share of the goal. However
// well they agree, errors within the tolerance of each element would not have been failed.
const bestResolution = 0.5

// minDivisor is the least number that is safe to divide by: it leaves a factor of 2²⁴ before overflow.
const minDivisor = 0x1p-1000

// moveSize returns the size of the elements of an input's part in a direction.
func (v *verifier) moveSize(in *Input) float64 {
	goal := v.limitsOf(in).goal
	if goal > minDivisor {
		return 1 / goal
	}
	return 1
}

// randomMove returns a random change in an input, with elements of about some size, and the analytic
// slope along it.
//
// The part along the analytic gradient g is not left to chance, so that a wrong factor always shows.
// A random direction r is corrected to have the component c along g, where 1 ≤ |c| < 2:
//
//	change = size · (r + (c − ⟨g, r⟩/‖g‖) · g/‖g‖)
//	slope  = size · ‖g‖ · c
func (v *verifier) randomMove(in *Input, size float64, seed draw.Seed) (move replay.Move, analytic float64) {
	// The correction needs a gradient to point along. It could cancel one of a few elements, and
	// would move those that are held still: masked elements, and outliers.
	if in.Norm < minDivisor || in.size <= fewElements || v.replay.Masked(in.node) || in.outlierSize > 0 {
		change := seed.Fill(make([]float64, in.size))
		floats.Scale(size, change)
		v.replay.HoldMasked(in.node, change)
		in.holdOutliers(change)
		return in.move(0, change), in.Analytic.Dot(0, change)
	}

	const componentIndex = -2 // in the seed's stream, apart from those of the elements
	component := seed.Weight(componentIndex)
	component += math.Copysign(0.5, component) // a weight's size is in [0.5, 1.5)

	// The walker calls fill with a buffer of its own, which saves a copy of a large input.
	fill := func(change []float64) {
		random := seed.Direction(change)
		correction := (component - in.Analytic.Dot(0, random)/in.Norm) / in.Norm
		in.Analytic.AddTo(random, size, size*correction)
	}
	return replay.Move{Node: in.node, Fill: fill}, size * in.Norm * component
}

// directionQuery returns the query about a random direction that moves a group of inputs. Its scale
// and its precision are the strictest of theirs.
func (v *verifier) directionQuery(group []int, seed draw.Seed) query {
	q := query{
		position:  alongDirection,
		terms:     Terms{Floor: v.groupFloor(group)},
		scale:     slopeScale{typical: math.Inf(1), zero: math.Inf(1), rounding: math.Inf(1)},
		precision: float32Precision,
	}
	for _, k := range group {
		in := v.input(k)
		size := v.moveSize(in)
		move, analytic := v.randomMove(in, size, seed.Sub(k))
		q.moves = append(q.moves, move)
		q.terms.Analytic += analytic
		q.scale.typical = min(q.scale.typical, size*in.Norm)
		q.scale.zero = min(q.scale.zero, size*v.zeroSlope)
		q.scale.rounding = min(q.scale.rounding, size*v.roundingSlope)
		if in.precision == float64Precision {
			q.precision = float64Precision
		}
	}
	return q
}

// groupFloor returns the floor along a direction that moves a group of inputs. The default floors
// stand for independent rounding, so they add in squares. Of a user's, the least must still show.
func (v *verifier) groupFloor(group []int) float64 {
	var norm float64
	least := math.Inf(1)
	for _, k := range group {
		in := v.input(k)
		floor := v.moveSize(in) * v.limitsOf(in).floor
		norm = math.Hypot(norm, floor)
		least = min(least, floor)
	}
	if v.point.Tolerance != nil {
		return least
	}
	return norm
}

// compareDirections compares the two sides along n directions at once. The i-th is that of seed.Sub(i).
func (v *verifier) compareDirections(group []int, seed draw.Seed, n int, balanceAtOnce bool) []Comparison {
	found := make([]Comparison, n)
	v.forEach(n, v.replay.FullWork(), func(w *replay.Walker, i int) {
		q := v.directionQuery(group, seed.Sub(i))
		q.balanceAtOnce = balanceAtOnce
		found[i] = v.compare(w, q)
	})
	return found
}

// isClearlyWrong reports whether a direction is wrong by more than right elements could make it.
// c may be nil.
func (v *verifier) isClearlyWrong(group []int, c *Comparison) bool {
	if c == nil || !c.Wrong {
		return false
	}
	var maxRightGap float64
	for _, k := range group {
		in := v.input(k)
		maxRightGap = math.Hypot(maxRightGap, v.moveSize(in)*v.limitsOf(in).maxRightGap)
	}
	return c.Gap() > c.Allowed()+maxRightGap
}

// perUnitMove returns a comparison along one input's direction as if its elements were of size 1.
func (v *verifier) perUnitMove(in *Input, c Comparison) *Comparison {
	size := v.moveSize(in)
	c.Analytic /= size
	c.Shown /= size
	c.Numeric /= size
	c.Floor /= size
	c.Error /= size
	c.Rounding /= size
	c.Uncertainty /= size
	c.RoundingBound /= size
	return &c
}
