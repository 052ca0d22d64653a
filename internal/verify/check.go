package verify

import (
	"context"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
)

// Check says what to check, and how.
type Check struct {
	Program    *graph.Program
	Job        backprop.Job
	Seed       draw.Seed
	Exhaustive bool                  // compare every element, however large the input
	Tolerance  *Tolerance            // the user's own; nil for the default
	Progress   func(done, total int) // may be nil; never called concurrently
	// VerdictOnly skips the work that serves only to explain a verdict.
	VerdictOnly bool
	// RandomWeights says that Job.Weights are not the user's, nor ones.
	RandomWeights bool

	// Source gives the analytic side. If it is nil, backprop runs Job on a copy.
	Source Source
}

// Prepare runs the program op by op, and gets its analytic gradients.
func (c Check) Prepare(ctx context.Context) (*Point, error) {
	if len(c.Program.FloatInputs()) == 0 {
		return nil, failure.BadInput("no input is float32 or float64, so there is no gradient to check; pass at least one")
	}
	if err := nonfinite.CheckInputs(c.Program); err != nil {
		return nil, err
	}
	pt := c.newPoint(ctx)
	run := pt.runInTurn
	if pt.strategy.canRunConcurrently(c) {
		run = pt.runConcurrently
	}
	if err := run(ctx); err != nil {
		return nil, err
	}
	return pt, nil
}

// IsScalar reports whether the outputs are one number in all.
func (c Check) IsScalar() bool {
	size := 0
	for _, weights := range c.Job.Weights {
		size += len(weights)
	}
	return size == 1
}

// Local returns a check of another program, with c's machine and registry. A nil upstream means
// random weights. If shared, the inputs are outputs too, so that they hold a gradient before an
// op adds its own.
func (c Check) Local(p *graph.Program, upstream []float64, shared bool) Check {
	if shared {
		p.Outputs = append(p.Outputs, p.FloatInputs()...)
	}
	job := backprop.Job{
		Lisp:      c.Job.Lisp,
		Overrides: c.Job.Overrides,
		Weights:   RandomWeights(p.WeightForms(), c.Seed),
	}
	if upstream != nil {
		job.Weights[0] = upstream
	}
	return Check{Program: p, Job: job, Seed: c.Seed}
}
