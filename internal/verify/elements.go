package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// unitChange is the change in an element whose slope is taken. It is never written to.
var unitChange = []float64{1}

// elementQuery returns the query about one element of an input.
func (v *verifier) elementQuery(in *Input, position int) query {
	typical := in.Norm / in.sqrtSize()
	q := query{
		position: position,
		terms: Terms{
			Analytic: in.Analytic.At(position),
			Rtol:     in.precision.rtol(),
			Floor:    in.precision.floorShare * typical,
		},
		scale:     slopeScale{typical: typical, zero: v.zeroSlope, rounding: v.roundingSlope},
		precision: in.precision,
	}
	if user := v.point.Tolerance; user != nil {
		q.terms.Rtol = user.Rel
		q.terms.Floor = user.Abs
		q.scale.zero = max(q.scale.zero, user.Abs)
	}
	// An element that is not finite, such as the −Inf of a mask, is held still: its slope is 0.
	if vec.Finite(v.replay.Element(in.node, position)) {
		q.moves = []replay.Move{in.move(position, unitChange)}
	}
	return q
}

// checkByElements compares every element of the k-th input, and calls done after each. It replaces
// what directions have shown of the input.
func (v *verifier) checkByElements(k int, done func()) {
	in := v.input(k)
	in.Doubt = NoDoubt
	in.Cause = graph.None
	in.Directions = 0
	in.Elements = nil

	// An op that is differenced anew for each element is too slow to walk through twice.
	hasMixingOp := v.replay.HasMixingOp()
	v.compareElements(in, indices(in.size), hasMixingOp, done)
	in.setResolutionFromElements()

	if hasMixingOp && in.Right() && in.size > 1 {
		// Such an op can have a tie that looks smooth along every axis. A direction shows it.
		found := v.compareDirections([]int{k}, v.point.Seed.Sub(draw.ForInputs), 1, false)
		v.noteDirection(in, found[0])
	}
}

// setResolutionFromElements sets Resolution to the norm of the least errors that are sure to be
// detected in the elements, and Cause to the op behind the largest.
//
// To be detected, an error must exceed what was allowed (Tolerance + Error + Rounding), after the
// estimate's error and backprop's rounding have worked against it (Uncertainty + Rounding).
func (in *Input) setResolutionFromElements() {
	detectable := make([]float64, len(in.Elements))
	var largestMargin float64
	in.Rounded = 0
	for i := range in.Elements {
		element := &in.Elements[i]
		margin := element.Uncertainty + element.Error + 2*element.Rounding
		detectable[i] = element.Tolerance() + margin
		in.Rounded = math.Hypot(in.Rounded, element.Shown)
		margin += math.Abs(element.Shown)
		if margin > largestMargin && in.Doubt == NoDoubt {
			in.Cause = element.Cause
			largestMargin = margin
		}
	}
	in.Resolution = vec.Norm(detectable)
}

// compareElements compares an input's elements at some positions, and calls done after each. It
// records those that were finished before the context ended.
func (v *verifier) compareElements(in *Input, positions []int, balanceAtOnce bool, done func()) {
	found := make([]Comparison, len(positions))
	v.forEach(len(positions), v.replay.Work(in.node), func(w *replay.Walker, i int) {
		if v.cancelled() {
			found[i].Doubt = Cancelled
			return
		}
		q := v.elementQuery(in, positions[i])
		q.balanceAtOnce = balanceAtOnce
		found[i] = v.compare(w, q)
		done()
	})
	in.Elements = slices.Grow(in.Elements, len(found))
	for i := range found {
		v.recordElement(in, &found[i])
	}
}

// inspectElements compares elements of an input that is likely to be wrong. It leaves out those
// that have been compared before.
func (v *verifier) inspectElements(in *Input, positions []int) {
	seen := map[int]bool{}
	for i := range in.Elements {
		seen[in.Elements[i].Position] = true
	}
	var unseen []int
	for _, position := range positions {
		if !seen[position] {
			seen[position] = true
			unseen = append(unseen, position)
		}
	}
	v.compareElements(in, unseen, true, uncounted)
}

// recordElement adds the comparison of an element to its input.
func (v *verifier) recordElement(in *Input, c *Comparison) {
	in.note(c)
	if c.Doubt != Cancelled {
		in.Elements = append(in.Elements, *c)
	}
	if c.Wrong {
		in.Wrong = true
		v.result.addSuspects(c.suspects...)
	}
}

// indices returns 0, 1, …, n−1.
func indices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
