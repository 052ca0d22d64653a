package verify

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/replay"
)

// outsideHull tests an op alone along one direction. A subgradient's slope lies in the hull: between
// the least and the greatest slope that the op has around the point. It returns nil if the
// analytic slope does, or if the op jumps there and so has no hull.
func (v *verifier) outsideHull(w *replay.Walker, moves []replay.Move, weights []float64) *TieFault {
	terms := v.tieTerms(moves)
	var fault *TieFault
	visit := func(step *replay.Step) {
		if !step.HasSlopes() {
			return
		}
		upstream := weights[step.Out.Start:step.Out.End()]
		terms.Error = sumProducts(upstream, step.ErrorBounds).sizes
		allowance := sync.OnceValue(func() float64 { return v.measuredAllowance(step, terms.Error) })
		guesses := func(upwards []replay.Change) [][]replay.Change { return v.extremeMoves(step, upwards) }

		// The first hulls are cheap, and mostly enough.
		for least, greatest := range step.Hulls(guesses) {
			fault = &TieFault{
				Analytic: terms.Analytic,
				Least:    floats.Dot(upstream, least),
				Greatest: floats.Dot(upstream, greatest),
			}
			terms.Numeric = clamp(terms.Analytic, fault.Least, fault.Greatest)
			if !terms.Holds() {
				terms.Rounding = allowance()
			}
			if terms.Holds() {
				fault = nil
				return
			}
		}
	}
	w.Walk(moves, replay.Options{Visit: visit})
	return fault
}

// measuredAllowance returns what a custom op's rounding and hidden kinks can do to its slope along a step's
// direction. On a tie the slope is often 0, and the gradient nothing but rounding.
func (v *verifier) measuredAllowance(step *replay.Step, errorBound float64) float64 {
	if !v.replay.Custom(step.Node) || v.point.Trace() == nil {
		return 0
	}
	backward := v.point.backward(step.Node)
	allowed := allowance{
		precision:  backward.precision,
		depth:      step.Depth(),
		innerTerms: step.Terms(),
		noise:      backward.noise(),
	}
	rounding := allowed.account(step, backward.trace).roundingBound
	return rounding + backward.hiddenKinkError(step.In, step.NoisyStep, errorBound)
}

// extremeMoves guesses the two moves after which a custom op has its least and its greatest slope along a step's
// direction. Each element goes up or down, whichever way the backward says. That only chooses the points: the
// slopes there come from differences.
func (v *verifier) extremeMoves(step *replay.Step, upwards []replay.Change) [][]replay.Change {
	if v.point.Trace() == nil {
		return nil
	}
	backward := v.point.backward(step.Node)
	toLeast := make([]replay.Change, len(upwards))
	toGreatest := make([]replay.Change, len(upwards))
	for operand, move := range upwards {
		toLeast[operand].Values = slices.Clone(move.Values)
		toGreatest[operand].Values = slices.Clone(move.Values)
	}
	forEachElement(backward.runAlong(upwards, 1), backward.runAlong(upwards, -1), func(operand, position int, above, below float64) {
		switch rise := (above - below) * step.In[operand].At(position); {
		case rise > 0:
			toLeast[operand].Values[position] *= -1
		case rise < 0:
			toGreatest[operand].Values[position] *= -1
		}
	})
	return [][]replay.Change{toLeast, toGreatest}
}

// tieTerms returns the analytic slope along a direction, and its tolerance:
//
//	Floor = rtol · Σ over the inputs (typical element + Σ |gradient·change|)
func (v *verifier) tieTerms(moves []replay.Move) Terms {
	var terms Terms
	for _, move := range moves {
		in := v.input(slices.Index(v.point.Program.Inputs, move.Node))
		rtol := in.precision.rtol()
		terms.Floor += rtol * in.Norm / in.sqrtSize()
		for offset, change := range move.Values {
			term := in.Analytic.At(move.Start+offset) * change
			terms.Analytic += term
			terms.Floor += rtol * math.Abs(term)
		}
	}
	return terms
}
