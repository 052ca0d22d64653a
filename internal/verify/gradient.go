package verify

import (
	"context"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// gradientGoals are stricter than checkGoals, since the result is the user's to keep.
var gradientGoals = replay.Goals{Double: 2e-10, Single: 1e-7}

// Gradient returns the numeric gradient of the k-th input, with no use of backprop. On a kink it
// takes the middle of the two slopes. If an element has none, it returns nil and the doubt.
func (c Check) Gradient(ctx context.Context, k int) ([]float64, Input, error) {
	in := Unchecked(c.Program).Inputs[k]
	if err := nonfinite.CheckInputs(c.Program); err != nil {
		return nil, in, err
	}
	pt := c.newPoint(ctx)
	if err := pt.runNumeric(ctx, gradientGoals); err != nil {
		return nil, in, err
	}
	if pt.nondeterministic != graph.None {
		in.Doubt = Nondeterministic
		in.Cause = pt.nondeterministic
		return nil, in, nil
	}

	in.Doubt = NoDoubt
	in.Analytic = values.Numbers{Double: []float64{0}} // there is none; a lone element stands for all
	in.precision = float64Precision

	v := newVerifier(ctx, pt, &progress{report: c.Progress, total: in.size})
	gradient := make([]float64, in.size)
	estimates := make([]Comparison, in.size)
	v.forEach(in.size, v.replay.Work(in.node), func(w *replay.Walker, position int) {
		gradient[position], estimates[position] = v.estimateElement(w, &in, position)
		v.stepDone()
	})
	if v.cancelled() {
		return nil, in, ctx.Err()
	}

	// An estimate is good enough if it could confirm an analytic slope that equals it.
	scale := slopeScale{typical: vec.Norm(gradient) / in.sqrtSize(), zero: v.zeroSlope}
	for position := range estimates {
		estimate := &estimates[position]
		estimate.Analytic = estimate.Numeric
		_, estimate.Doubt = decide(estimate.Terms, estimate.Uncertainty, scale, estimate.Doubt)
		if estimate.Doubt != NoDoubt {
			in.note(estimate)
			return nil, in, v.replay.Crash()
		}
	}
	return gradient, in, nil
}

// estimateElement returns the slope at one element, and a comparison that holds its uncertainty
// and any doubt.
func (v *verifier) estimateElement(w *replay.Walker, in *Input, position int) (float64, Comparison) {
	q := v.elementQuery(in, position)
	ahead := w.Walk(q.moves, replay.Options{Side: replay.Ahead})
	estimate := v.newComparison(q, ahead)

	slope := ahead.Value
	if ahead.KinkCount > 0 {
		behind := w.Walk(q.moves, replay.Options{Side: replay.Behind})
		slope = ahead.Value/2 + behind.Value/2 // halved first, so that the sum cannot overflow
	}
	if ahead.RelativeError > negligibleShare*float64Precision.promised {
		plain := w.Walk(q.moves, replay.Options{})
		estimate.Uncertainty = v.perturbedUncertainty(w, q.moves, plain)
	}
	return slope, estimate
}
