package check

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Point is a program evaluated at its leaves' values.
type Point struct {
	Program *graph.Program
	Base    []G.Value        // every node's value, op by op
	Run     *backprop.Result // what the machine made of it
	Nearby  bool             // it is not the user's point, but one close to it

	replay *replay.Replay
}

// Narrow returns the nodes that had to be differenced in float32.
func (pt *Point) Narrow() []int { return pt.replay.Narrow() }

// Moving returns, for the nodes between some leaves and the outputs, which elements
// change with those leaves. A node that is missing may change anywhere.
func (pt *Point) Moving(leaves []int) map[int][]bool { return pt.replay.Moving(leaves) }

// begin evaluates the user's point and gets its gradients, side by side if no op minds.
func (c *Check) begin(ctx context.Context) (pt *Point, err error) {
	p := c.Program
	if err := p.CheckInputs(); err != nil {
		return nil, err
	}
	var run *backprop.Result
	var refusal error
	spread := c.Claims == nil && c.Job.Overrides == nil && p.Trusted()
	parallel.Both(spread, func() { pt, err = c.evaluate(ctx, p) }, func() {
		if spread || err == nil {
			run, refusal = c.claim(ctx, p)
		}
	})
	if err = cmp.Or(err, refusal); err != nil {
		return nil, err
	}
	pt.Run = run
	return pt, nil
}

// evaluate runs a program op by op, and prepares its replay.
func (c *Check) evaluate(ctx context.Context, p *graph.Program) (*Point, error) {
	base, err := p.Evaluate(ctx)
	if err == nil {
		err = p.CheckFinite(base)
	}
	if err != nil {
		return nil, err
	}
	pt := &Point{Program: p, Base: base, replay: replay.New(ctx, p, base, c.Job.Weights, c.Seed)}
	return pt, ctx.Err()
}

// claim gets the gradients under test.
func (c *Check) claim(ctx context.Context, p *graph.Program) (*backprop.Result, error) {
	if c.Claims == nil {
		return backprop.Run(ctx, p, c.Job)
	}
	grads, err := c.Claims(ctx, p)
	return &backprop.Result{Grads: grads}, err
}

// subject describes some leaves, joined end to end, to the judge.
func (c *Check) subject(pt *Point, leaves ...int) judge.Subject {
	var s judge.Subject
	for _, i := range leaves {
		s.X = join(s.X, values.Floats(pt.Base[i]))
	}
	for _, w := range c.Job.Weights {
		if len(w) > 0 {
			s.Unit = max(s.Unit, floats.Norm(w, math.Inf(1)))
		}
	}
	if plan := pt.replay.Plan(leaves...); plan != nil {
		s.New = func() judge.Function { return plan.NewLine() }
		s.Float32, s.Exact, s.Narrow, s.Buried = plan.Float32, plan.Exact, plan.Narrow, plan.Buried
		s.Work, s.Fan = plan.Work, plan.Fan
	}
	return s
}

// join is append that does not copy a lone part, nor write to any.
func join(a, b []float64) []float64 {
	if a == nil {
		return b
	}
	return slices.Concat(a, b)
}

// withClaim adds to the k-th input's subject its gradient, as far as its mask covers it.
func (c *Check) withClaim(s judge.Subject, pt *Point, k int) judge.Subject {
	if s.Claim = c.claimOf(pt, k); s.Claim != nil && c.masks != nil && c.masks[k] != nil && s.New != nil {
		s.Claim, s.New = restrict(c.masks[k], s.Claim, s.New)
	}
	return s
}

// claimOf returns the k-th input's gradient, or nil if its shape does not fit.
func (c *Check) claimOf(pt *Point, k int) []float64 {
	shape, grad := pt.Base[pt.Program.Inputs[k]].Shape(), pt.Run.Grads[k]
	switch {
	case grad == nil:
		return make([]float64, values.Size(shape))
	// Gorgonia's gradients drop and add axes of length 1, which does no harm.
	case !values.SameLayout(grad.Shape(), shape), c.Claims != nil && !slices.Equal(grad.Shape(), shape):
		return nil
	}
	return values.Floats(grad)
}
