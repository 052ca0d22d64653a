package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/vec"
)

const (
	// sampleSize elements are compared at random, in case many are wrong.
	sampleSize = 24
	// enoughWrong elements in the sample make a search for more needless.
	enoughWrong = 3
	// maxSearches is the most elements that are found by bisection.
	maxSearches = 8
	// remainderMargin is how many times the allowed gap the rest of an excess must be, to be
	// worth another search.
	remainderMargin = 2
)

// locateWrongElements looks for wrong elements of the k-th input: first among a sample, and then
// by bisection of the survey's worst direction.
func (v *verifier) locateWrongElements(k int, s *survey) {
	in := v.input(k)
	v.inspectSample(k, max(1, v.affordableElements(in, sampleSize, v.extraBudget())))
	if !s.foundWrong() || len(in.wrongElements()) >= min(enoughWrong, len(in.Elements)) {
		return
	}

	search := v.newBisection(k, s.worstSeed)
	walksPerSearch := math.Log2(float64(in.size))
	searches := max(1, v.affordableElements(in, maxSearches, v.extraBudget()/walksPerSearch))
	excess := s.worst.excess
	for range searches {
		position, share := search.find(excess)
		v.inspectElements(in, []int{position})
		isWrong := slices.ContainsFunc(in.Elements, func(c Comparison) bool { return c.Position == position && c.Wrong })
		if !isWrong {
			return
		}
		// Hold that element still, and search for what is left.
		search.direction[position] = 0
		excess -= share
		if math.Abs(excess) <= remainderMargin*s.worst.Allowed() {
			return
		}
	}
}

// inspectSample compares the k-th input's largest element and up to n others, at random.
func (v *verifier) inspectSample(k, n int) {
	in := v.input(k)
	rng := v.point.Seed.Sub(draw.ForInputs).Sub(-1 - k).Rand() // directions use the streams from 0 up
	positions := []int{in.Analytic.Largest()}
	for range n {
		positions = append(positions, rng.IntN(in.size))
	}
	v.inspectElements(in, positions)
}

// minNonFinite elements that are not finite are compared, whatever that costs.
const minNonFinite = 2

// checkNonFinite compares the first few of an input's elements whose gradient is NaN or infinite.
// No direction can be compared for such an input.
func (v *verifier) checkNonFinite(in *Input) {
	budget := v.extraBudget() / float64(len(v.result.Inputs)) // a NaN often reaches every input
	limit := max(minNonFinite, v.affordableElements(in, sampleSize, budget))
	var positions []int
	for position := 0; position < in.size && len(positions) < limit; position++ {
		if !vec.Finite(in.Analytic.At(position)) {
			positions = append(positions, position)
		}
	}
	in.Doubt = NoDoubt
	in.Directions = 1
	v.inspectElements(in, positions)
	v.stepDone()
}
