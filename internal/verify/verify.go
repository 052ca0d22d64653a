// Package verify decides whether an analytic gradient is the derivative of a program.
//
// The analytic side comes from a Source. The numeric side is a replay, which gives the slope of the
// weighted sum of the outputs along any direction. An element is a direction with a single 1.
//
// Everything rests on one step, compare (compare.go). It estimates a slope and applies the
// inequality in decide.go. If the two sides do not agree at once, it takes the balance of each op
// (balance.go), which measures the rounding (backward.go, saturated.go, widened.go), allows for what
// the rounding hides from a difference (hidden.go, integral.go), and finds the ops that are wrong.
//
// The other files choose what to compare:
//
//   - plan.go divides the inputs into small and large ones.
//   - elements.go compares every element of a small input.
//   - groups.go compares the large inputs together, along random directions (directions.go,
//     survey.go). It splits a group that disagrees, and then searches one input (locate.go).
//   - aligned.go tries one more direction where noise keeps the random ones from their goal.
//   - outliers.go checks the rest of a gradient that a few huge elements dominate.
//   - cancel.go and untested.go look further where a gradient is 0, so that to agree with it proves little.
//   - kinks.go, ties.go, hull.go, nearby.go and meeting.go finish the check where an op is not differentiable.
//
// All that differs for a gradient model is behind the interface in strategy.go.
package verify

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// Verify checks every input. If the context ends, it returns what it has.
func Verify(ctx context.Context, pt *Point) Result {
	v := newVerifier(ctx, pt, &progress{report: pt.Progress})
	inputs := v.floatInputs()
	if pt.nondeterministic != graph.None {
		for _, k := range inputs {
			v.input(k).Doubt = Nondeterministic
			v.input(k).Cause = pt.nondeterministic
		}
		return v.result
	}
	if len(inputs) == 0 {
		return v.result
	}

	v.check(inputs)
	v.recheckKinks(inputs)
	if !pt.VerdictOnly {
		v.findCancellation(inputs)
		v.findHiddenFaults(inputs)
	}

	slices.SortStableFunc(v.result.Suspects, func(a, b Suspect) int { return a.Node - b.Node })
	if slices.ContainsFunc(v.result.Inputs, isInconclusive) {
		v.result.Crash = v.replay.Crash()
	}
	return v.result
}

// verifier is the state of the check of one point. Its methods name an input by k, its index in
// the program's inputs, and a group of inputs by a list of those.
type verifier struct {
	ctx      context.Context
	point    *Point
	replay   *replay.Replay // the point's
	progress *progress
	result   Result

	zeroSlope     float64 // see slopeScale.zero; for a direction whose elements are of size 1
	roundingSlope float64 // the same for slopeScale.rounding, before any op has added its own
	idleWalkers   []*replay.Walker
}

// An estimate of 0 confirms a slope of 0 if its uncertainty is within a share of the largest output
// weight, which is the slope that f(x) = x would have.
const (
	zeroSlopeShare        = 1e-6
	zeroSlopeShareFloat32 = 1e-4 // if some op has to be differenced in float32
)

func newVerifier(ctx context.Context, pt *Point, steps *progress) *verifier {
	share := zeroSlopeShare
	if len(pt.Float32Ops()) > 0 {
		share = zeroSlopeShareFloat32
	}
	return &verifier{
		ctx:       ctx,
		point:     pt,
		replay:    pt.replay,
		progress:  steps,
		result:    Unchecked(pt.Program),
		zeroSlope: share * pt.largestWeight(),
		// Beside the weights, not even float64 can hold a slope this small. A saturated op gives such slopes.
		roundingSlope: ownRoundingShare * pt.largestWeight(),
	}
}

func (v *verifier) input(k int) *Input { return &v.result.Inputs[k] }

func (v *verifier) cancelled() bool { return v.ctx.Err() != nil }

// floatInputs returns the inputs that have a gradient to check.
func (v *verifier) floatInputs() []int {
	var inputs []int
	for k := range v.result.Inputs {
		if !v.input(k).Skipped {
			inputs = append(inputs, k)
		}
	}
	return inputs
}

// check compares the two sides for some inputs.
func (v *verifier) check(inputs []int) {
	v.describe(inputs)
	inputs = v.failMisshapen(inputs)
	v.compareInputs(inputs)
	v.recheckBulk(inputs)
}

// compareInputs compares each of some inputs, element by element or along directions.
func (v *verifier) compareInputs(inputs []int) {
	small, large := v.plan(inputs)

	// A step of progress is one large input, or one element of a small one.
	v.progress.expect(len(large) + v.totalSize(small))
	v.checkByDirections(large)
	for _, k := range small {
		v.checkByElements(k, v.stepDone)
	}
	if !v.point.VerdictOnly {
		v.illustrate(large)
	}
}

// failMisshapen fails the inputs whose gradient has the wrong shape, and returns the others.
func (v *verifier) failMisshapen(inputs []int) (others []int) {
	for _, k := range inputs {
		in := v.input(k)
		if !in.isMisshapen() {
			others = append(others, k)
			continue
		}
		in.Wrong = true
		in.Misshapen = append([]int{}, v.point.Run.Grads[k].Shape()...) // not nil, even for a scalar
	}
	return others
}

// stepDone reports one step of progress.
func (v *verifier) stepDone() { v.progress.advance(v.ctx, 1) }
