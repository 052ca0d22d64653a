package verify

import (
	"context"
	"math"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// gradientGoals are sharper than a check's, since the result is the user's to keep.
var gradientGoals = replay.Goals{Double: 2e-10, Single: 1e-7}

// Gradient returns the numeric gradient of the k-th input, with no use of backprop. On a kink it
// takes the middle of the two slopes. If an element has none, it returns nil and the doubt.
func (c Check) Gradient(ctx context.Context, k int) ([]float64, Input, error) {
	in, pt := Unchecked(c.Program).Inputs[k], c.newPoint(ctx)
	pt.goals = gradientGoals
	if err := c.Program.CheckInputs(); err != nil {
		return nil, in, err
	}
	if err := pt.forward(ctx, nil); err != nil {
		return nil, in, err
	}
	if pt.unsteady != graph.None {
		in.Doubt, in.Cause = Unsteady, pt.unsteady
		return nil, in, nil
	}
	v := newVerifier(ctx, pt, &progress{report: c.Progress, total: in.size})
	in.Doubt, in.Analytic, in.precision = NoDoubt, values.Numbers{Double: []float64{0}}, double
	gradient, found := make([]float64, in.size), make([]Comparison, in.size)
	v.each(in.size, pt.replay.Work(in.node), func(w *replay.Walker, i int) {
		q := v.element(&in, i)
		slope := w.Walk(q.moves, replay.Options{Side: replay.Ahead})
		found[i], gradient[i] = v.estimated(q, slope), slope.Value
		if slope.Sites > 0 {
			gradient[i] = slope.Value/2 + w.Walk(q.moves, replay.Options{Side: replay.Behind}).Value/2
		}
		if slope.Blur > negligible*double.promised {
			found[i].Uncertainty = v.shaken(w, q.moves, w.Walk(q.moves, replay.Options{}))
		}
		v.progress.advance(ctx, 1, 0)
	})
	if ctx.Err() != nil {
		return nil, in, ctx.Err()
	}
	scale := Scale{vec.Norm(gradient) / math.Sqrt(float64(in.size)), v.flat}
	for i := range found {
		c := &found[i]
		c.Analytic = c.Numeric
		if _, c.Doubt = decide(c.Terms, c.Uncertainty, scale, c.Doubt); c.Doubt != NoDoubt {
			in.note(c)
			return nil, in, pt.replay.Crash()
		}
	}
	return gradient, in, nil
}
