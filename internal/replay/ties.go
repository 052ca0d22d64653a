package replay

import (
	"iter"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// The number of random directions along which a custom op is searched for ties.
	smallOpTieDirections = 8
	largeOpTieDirections = 2
	// additivitySafety is how many times their errors a sum of slopes may be off before that shows a tie.
	additivitySafety = 8

	// Around a tie, the slopes are sampled at hullSamples points. Each element moves by up to hullRadius
	// of its size, or of the op's hullScale.
	hullSamples = 48
	hullRadius  = 0x1p-12
	// leastHullScale leaves differences in float64 a million last places of 1 between such a point and the tie.
	leastHullScale = 0x1p-20
)

// findTies returns, in order, the results that have a kink along some random directions, or whose slopes
// along them do not add up to that along their sum. The second test finds a kink which looks straight along
// every line, as a median's does, unless the same element wins along each. The results
// on a near tie are listed too.
func (op *custom) findTies() (results []int) {
	directions := largeOpTieDirections
	if len(op.y) <= smallOpElements {
		directions = smallOpTieDirections
	}

	residuals := make([]float64, len(op.y)) // Σ slope(direction) − slope(Σ direction)
	tolerances := make([]float64, len(op.y))
	addSlopes := func(direction []Change, sign float64) {
		d := op.alongParts(direction)
		for position, slope := range d.Slopes {
			residuals[position] += sign * slope
			tolerances[position] += additivitySafety * (d.ErrorBounds[position] + op.goal()*math.Abs(slope))
		}
		for _, f := range d.Irregular {
			if isKink(f) {
				results = append(results, f.Index)
			}
		}
	}

	sum := op.randomDirection(0)
	addSlopes(sum, 1)
	for index := 1; index < directions; index++ {
		direction := op.randomDirection(index)
		addSlopes(direction, 1)
		for operand, c := range direction {
			floats.Add(sum[operand].Values, c.Values)
		}
	}
	addSlopes(sum, -1)

	for position, residual := range residuals {
		if math.Abs(residual) > tolerances[position] {
			results = append(results, position)
		}
	}
	results = append(results, op.findNearTies()...)
	slices.Sort(results)
	return slices.Compact(results)
}

// nearTieSteps are the steps, in units in the last place of each element, at which a kink within an
// element's last places looks like one at the element itself.
var nearTieSteps = []float64{0x1p14, 0x1p11, 0x1p8}

// nearTieSpread is the share by which a kink's bend may differ between those steps. That of a smooth
// function shrinks eightfold from each to the next, and that of rounding grows as much.
const nearTieSpread = 0.25

// findNearTies returns the results that have a kink within the last places of the operands, as the largest
// of values that differ only by rounding has. Differences take such a kink for noise.
//
// Among many results, curvature and rounding together look like a kink by chance. So other directions must show it too.
func (op *custom) findNearTies() []int {
	results := op.findSteadyBends(op.randomDirection(0), op.randomDirection(1))
	if len(results) == 0 {
		return nil
	}
	again := op.findSteadyBends(op.randomDirection(2), op.randomDirection(3))
	return slices.DeleteFunc(results, func(position int) bool {
		_, isConfirmed := slices.BinarySearch(again, position)
		return !isConfirmed
	})
}

// findSteadyBends returns, in order, the results whose bend between two directions is alike at all nearTieSteps.
func (op *custom) findSteadyBends(first, second []Change) (results []int) {
	var bends [][]float64
	for _, ulps := range nearTieSteps {
		bend := op.bend(first, second, ulps*op.eps())
		if bend == nil {
			return nil
		}
		bends = append(bends, bend)
	}
	for position, widest := range bends[0] {
		isUnlike := func(bend []float64) bool {
			isLike := math.Abs(bend[position]-widest) < nearTieSpread*math.Abs(widest) // false for 0 and NaN
			return !isLike
		}
		if !slices.ContainsFunc(bends[1:], isUnlike) {
			results = append(results, position)
		}
	}
	return results
}

// bend returns the sum of each result's difference quotients along two directions and the opposite of their sum.
// It is 0 for a linear function. Each element moves by about a share of its size. Outside the domain
// it returns nil.
func (op *custom) bend(first, second []Change, share float64) []float64 {
	bend := make([]float64, len(op.y))
	for _, mix := range [][2]float64{{1, 0}, {0, 1}, {-1, -1}} {
		y := op.resultAt(op.mapOperands(func(operand, position int, x float64) float64 {
			change := mix[0]*first[operand].At(position) + mix[1]*second[operand].At(position)
			return x * (1 + share*change)
		}))
		if y == nil {
			return nil
		}
		for position := range bend {
			bend[position] += (y[position] - op.y[position]) / share
		}
	}
	return bend
}

// Hulls yields, for each element of Out.Values, the least and the greatest slope that the result has along the
// step's direction: first on either side, and then at more and more points all around. What a subgradient gives
// along that direction lies between the two of the last. The slices are reused.
//
// Random points seldom take the same side of many kinks at once. So the first points are those to which guesses
// leads. It gets a move of all elements upwards, and returns moves of that size.
func (s *Step) Hulls(guesses func(upwards []Change) [][]Change) iter.Seq2[[]float64, []float64] {
	return func(yield func(least, greatest []float64) bool) {
		least := slices.Clone(s.Out.Values)
		greatest := slices.Clone(s.Out.Values)
		include := func(position int, slope float64) {
			offset := position - s.Out.Start
			least[offset] = min(least[offset], slope)
			greatest[offset] = max(greatest[offset], slope)
		}
		for _, kink := range s.Kinks {
			include(kink.Position, kink.Ahead)
			include(kink.Position, kink.Behind)
		}

		// For the other kernels, the two sides are the extremes.
		k, isMixing := s.kernel.(*mixing)
		if !yield(least, greatest) || !isMixing {
			return
		}
		includeAround := func(move []Change) bool {
			nearby := k.op.movedBy(move)
			if nearby == nil {
				return true
			}
			d := nearby.along(s.In)
			for position, slope := range d.Slopes {
				include(position, slope)
			}
			for _, f := range d.Irregular {
				if isKink(f) { // the point is still too close to the tie
					include(f.Index, f.Left)
					include(f.Index, f.Right)
				}
			}
			return yield(least, greatest)
		}
		for _, move := range guesses(k.op.hullMove(-1, 0.5)) {
			if !includeAround(move) {
				return
			}
		}
		for sample := range hullSamples {
			if !includeAround(k.op.hullMove(sample, -1)) {
				return
			}
		}
	}
}

// hullMove returns the index-th of a series of random moves. Each element moves by a share of hullRadius, from
// leastShare up to 1.
func (op *custom) hullMove(index int, leastShare float64) []Change {
	seed := op.seed.Sub(index)
	scale := op.hullScale()
	move := make([]Change, len(op.x))
	distances := op.mapOperands(func(operand, position int, x float64) float64 {
		share := leastShare + (1-leastShare)*seed.Sub(operand).Uniform(position)
		return hullRadius * max(math.Abs(x), scale) * share
	})
	for operand := range move {
		move[operand].Values = distances[operand]
	}
	return move
}

// hullScale is 1, or the size of the operands if they are all smaller. Longer moves would add the op's curvature to
// the hull, and could let it hold any slope. float32 has no room for shorter ones.
func (op *custom) hullScale() float64 {
	largest := op.largestOperand()
	if op.runsInFloat32 || largest == 0 {
		return 1
	}
	return min(max(largest, leastHullScale), 1)
}

// movedBy returns the op after a move of its finite elements, or nil outside its domain.
func (op *custom) movedBy(move []Change) *custom {
	return op.movedTo(op.mapOperands(func(operand, position int, x float64) float64 { return x + move[operand].At(position) }))
}
