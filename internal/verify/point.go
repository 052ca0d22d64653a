package verify

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Check says what to check, and how.
type Check struct {
	Program    *graph.Program
	Job        backprop.Job
	Seed       draw.Seed
	Exhaustive bool
	Tolerance  *Tolerance
	Progress   func(done, total int) // may be nil; never called concurrently
	// VerdictOnly spares the work that serves only to explain a verdict.
	VerdictOnly bool
	// RandomWeights says that Job.Weights are not the user's, nor ones.
	RandomWeights bool

	// Source gives the analytic side. If it is nil, backprop runs Job on a copy.
	Source Source
}

// Point is a check's two sides at one set of values.
type Point struct {
	Check
	Base   []G.Value        // every node's value, op by op
	Run    *backprop.Result // the analytic side
	Nearby bool             // it is not the user's point, but one close to it

	// Trace returns what each op gave back, or nil if that cannot be had. It costs a backward
	// pass, so it waits until a comparison needs it.
	Trace func() *backprop.Trace

	replay   *replay.Replay // nil if an op is unsteady
	unsteady int
	goals    replay.Goals
	// scale turns derivatives of the weighted outputs into those that are compared. For a lone
	// scalar output it undoes the random weight, so that they are plain derivatives.
	scale float64
}

// Prepare runs the program op by op, and gets its analytic gradients. The two run side by side if
// no op minds.
func (c Check) Prepare(ctx context.Context) (*Point, error) {
	p := c.Program
	if len(p.FloatInputs()) == 0 {
		return nil, failure.BadInput("no input is float32 or float64, so there is no gradient to check; pass at least one")
	}
	if err := p.CheckInputs(); err != nil {
		return nil, err
	}
	pt := c.newPoint(ctx)
	var err, refusal error
	if c.UsesOpGradients() && c.Job.Overrides == nil && p.Trusted() {
		parallel.Both(true, func() { err = pt.forward(ctx, nil) }, func() { pt.Run, refusal = c.analytic(ctx) })
	} else {
		err = pt.forward(ctx, func() (err error) { pt.Run, err = c.analytic(ctx); return err })
	}
	if err = cmp.Or(err, refusal); err != nil {
		return nil, err
	}
	return pt, nil
}

func (c Check) newPoint(ctx context.Context) *Point {
	pt := &Point{Check: c, unsteady: graph.None, scale: 1, goals: replay.Goals{Double: negligible * double.promised, Single: negligible * single.promised / 10}}
	if c.IsScalar() && c.RandomWeights {
		pt.scale = 1 / slices.Concat(c.Job.Weights...)[0]
	}
	pt.Trace = sync.OnceValue(func() (trace *backprop.Trace) {
		pt.replay.Exclusively(func() { trace, _ = backprop.TraceOps(ctx, c.Program, c.Job, pt.Base) })
		return trace
	})
	return pt
}

// IsScalar reports whether the outputs are one number in all.
func (c Check) IsScalar() bool {
	size := 0
	for _, w := range c.Job.Weights {
		size += len(w)
	}
	return size == 1
}

// forward evaluates the program, and prepares its replay. It calls between, if that is not nil,
// while an op that holds state has seen only its true operands.
func (pt *Point) forward(ctx context.Context, between func() error) (err error) {
	p := pt.Program
	if pt.Base, err = p.Evaluate(ctx); err != nil {
		return err
	}
	if err = p.CheckFinite(pt.Base); err != nil {
		return err
	}
	if between != nil {
		if err = between(); err != nil {
			return err
		}
	}
	if pt.unsteady, err = replay.Unsteady(ctx, p, pt.Base); err != nil || pt.unsteady != graph.None {
		return err
	}
	pt.replay = replay.New(ctx, p, pt.Base, pt.Weights(), pt.Seed, pt.goals)
	return ctx.Err()
}

func (pt *Point) scaled(x []float64) []float64 {
	if pt.scale == 1 || x == nil {
		return x
	}
	return floats.ScaleTo(make([]float64, len(x)), pt.scale, x)
}

func (c Check) analytic(ctx context.Context) (*backprop.Result, error) {
	if c.Source != nil {
		return c.Source.Gradients(ctx, c.Program)
	}
	return backprop.Run(ctx, c.Program, c.Job)
}

// gradient returns the k-th input's analytic gradient, which is empty if its shape does not fit.
func (pt *Point) gradient(k int) values.Numbers {
	shape, grad := pt.Base[pt.Program.Inputs[k]].Shape(), pt.Run.Grads[k]
	switch {
	case grad == nil:
		return values.Numbers{Double: make([]float64, values.Size(shape))}
	// Gorgonia's gradients drop and add axes of length 1, which does no harm.
	case !values.SameLayout(grad.Shape(), shape), !pt.UsesOpGradients() && !slices.Equal(grad.Shape(), shape):
		return values.Numbers{}
	case pt.scale != 1:
		return values.Numbers{Double: pt.scaled(values.Floats(grad))}
	}
	return values.NumbersOf(grad)
}

// Narrow returns the nodes that had to be differenced in float32.
func (pt *Point) Narrow() []int {
	if pt.replay == nil {
		return nil
	}
	return pt.replay.Narrow()
}

// Local returns a check of another program, with c's machine and registry. A nil upstream means
// random weights. If shared, the inputs are outputs too, so that they hold a gradient before an
// op adds its own.
func (c Check) Local(p *graph.Program, upstream []float64, shared bool) Check {
	if shared {
		p.Outputs = append(p.Outputs, p.FloatInputs()...)
	}
	job := backprop.Job{Lisp: c.Job.Lisp, Overrides: c.Job.Overrides, Weights: RandomWeights(p.WeightForms(), c.Seed)}
	if upstream != nil {
		job.Weights[0] = upstream
	}
	return Check{Program: p, Job: job, Seed: c.Seed}
}

// Alone returns the point of one node's op alone, at the values that it saw; see Local. operands
// gives the node behind each of its inputs.
func (pt *Point) Alone(ctx context.Context, node int, upstream []float64, shared bool) (alone *Point, operands []int, err error) {
	p, operands := pt.Program.Alone(node, pt.Base, pt.replay.Varies())
	alone = pt.Local(p, upstream, shared).newPoint(ctx)
	for i := range p.Nodes {
		alone.Base = append(alone.Base, p.Nodes[i].Value)
	}
	alone.Base[p.Outputs[0]] = pt.Base[node]
	alone.replay = pt.replay.Alone(node, p, alone.Base, alone.Job.Weights)
	pt.replay.Exclusively(func() { alone.Run, err = alone.analytic(ctx) })
	return alone, operands, err
}

// Weights returns those of the outputs in the sum whose derivatives are compared.
func (pt *Point) Weights() [][]float64 {
	weights := slices.Clone(pt.Job.Weights)
	for k, w := range weights {
		weights[k] = pt.scaled(w)
	}
	return weights
}
