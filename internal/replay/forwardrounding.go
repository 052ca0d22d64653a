package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A backward often builds on the values of its forward, as 1 − y² does, and so inherits their
// rounding. Where the op is differenced in the user's dtype, that rounding is in the error bounds.
// Where a float32 op is differenced in float64 it is not, so it is measured here: it is the distance
// between the results of the two.

// lastPlacesShare is a relative move of a few units in float32's last place.
const lastPlacesShare = 0x1p-21

// perturbed returns the op with its operands moved in float32's last places, or nil outside its domain.
// Equal elements stay equal, so that ties stay.
func (op *custom) perturbed(seed draw.Seed) *custom {
	return op.movedTo(op.mapOperands(func(_, _ int, x float64) float64 {
		return x + x*lastPlacesShare*seed.WeightOf(x)
	}))
}

// perturbedTwice returns two independent results of perturbed, since one may move an element too little.
func (op *custom) perturbedTwice() []*custom {
	return []*custom{op.perturbed(op.seed), op.perturbed(op.seed.Sub(1))}
}

// leastRounding is the share of itself that even an exact result is taken to be rounded by. Its slope
// is then allowed TermUlps of y/x, since the backward may cancel terms of the result's size.
const leastRounding = TermUlps * float32Eps * shortestBend

// measureForwardRounding returns, for each result, how far float32 puts it from the float64 one. It
// takes the largest at three neighbouring points, since any one may be exact by chance.
func measureForwardRounding(op32, op64 *custom) []float64 {
	rounding := make([]float64, len(op32.y))
	for position, y := range op32.y {
		if vec.Finite(y) {
			rounding[position] = leastRounding * math.Abs(y)
		}
	}
	for _, at32 := range append(op32.perturbedTwice(), op32) {
		if at32 == nil {
			continue
		}
		at64 := op64.movedTo(at32.mapOperands(func(_, _ int, x float64) float64 { return x }))
		if at64 == nil {
			continue
		}
		for position, y := range at64.y {
			distance := math.Abs(at32.y[position] - y)
			if vec.Finite(distance) {
				rounding[position] = max(rounding[position], distance)
			}
		}
	}
	return rounding
}

// An error δ in a result is an error δ/h in its slope, where h is the distance over which the
// function bends. No op is taken to bend within less than shortestBend of its operand's size.
const shortestBend = 0x1p-8

// lostSlopeFactor bounds the error of a slope that rounding has swallowed whole, as a multiple of that slope.
const lostSlopeFactor = 2

// termOfRounding returns the size of a term (see Step.Terms) whose usual allowance for rounding is
// the error that a result's rounding makes in its slope, for an operand of some size. A minute operand
// can cost the whole slope, but no more than that.
func termOfRounding(rounding, operandSize, slope float64) float64 {
	atOwnSize := rounding / (shortestBend * sizeOrOne(operandSize))
	atOrdinarySize := rounding / shortestBend
	slopeError := min(atOwnSize, max(atOrdinarySize, lostSlopeFactor*math.Abs(slope)))
	return slopeError / (TermUlps * float32Eps)
}

// terms gives each result the share of its measured rounding that goes with the step's changes. An op can
// bend sooner where it is ill-conditioned, so each slope is also taken to be off by as much of itself as its result is.
func (k *mixing) terms(s *Step) []float64 {
	if k.op.forwardRounding == nil {
		return nil
	}
	roundings := k.op.forwardRounding()
	terms := make([]float64, len(k.op.y))
	for position, rounding := range roundings {
		relativeError := min(rounding/sizeOrOne(k.op.y[position]), 1)
		terms[position] = relativeError * math.Abs(s.Out.At(position)) / (TermUlps * float32Eps)
	}
	for operand, c := range s.In {
		move := vec.Largest(c.Values)
		if k.op.x[operand] == nil || move == 0 {
			continue
		}
		size := medianSize(k.op.x[operand])
		for position, rounding := range roundings {
			terms[position] += move * termOfRounding(rounding, size, s.Out.At(position)/move)
		}
	}
	return terms
}
