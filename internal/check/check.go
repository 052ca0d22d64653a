// Package check takes a program to a verdict on each input: it gets the claimed
// gradients, has them judged against the replay, and settles kinks.
package check

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/engine"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Check is one check of a program.
type Check struct {
	Program    *engine.Program
	Job        engine.Job
	Seed       draw.Seed
	Exhaustive bool
	Tolerance  *judge.Tolerance
	Progress   func(done, total int) // may be nil; never called concurrently
	// Masks, if not nil, marks for each input the elements to check; nil for all.
	Masks [][]bool
	// RandomWeights says that Job.Weights are not the user's, nor ones.
	RandomWeights bool
	// Claims, if not nil, gives the gradients of a program in place of backprop.
	Claims func(ctx context.Context, p *engine.Program) ([]G.Value, error)

	mu     sync.Mutex
	inputs []Input

	progress    sync.Mutex
	done, total int
}

// Point is a program evaluated at its leaves' values.
type Point struct {
	Program *engine.Program
	Base    []G.Value   // every node's value, op by op
	Run     *engine.Run // what the machine made of it
	Nearby  bool        // it is not the user's point, but one close to it

	replay *replay.Replay
}

// Narrow returns the nodes that had to be differenced in float32.
func (pt *Point) Narrow() []int { return pt.replay.Narrow() }

// Moving returns, for the nodes between some leaves and the outputs, which elements
// change with those leaves. A node that is missing may change anywhere.
func (pt *Point) Moving(leaves []int) map[int][]bool { return pt.replay.Moving(leaves) }

// Input is the outcome for one input.
type Input struct {
	judge.Result
	At    *Point    // where the verdict was reached; nil if none was
	Claim []float64 // zeros if there is no gradient

	Skipped   bool
	Unreached bool // no output depends on the input
	Unsteady  *engine.Node
	NoNearby  bool  // it is on a kink, and no nearby point is in the domain
	Misshapen []int // the gradient's shape, if it is not the input's
	BadKinks  []KinkFault
}

// Inputs returns the outcomes so far. It may be called while Run is at work.
func (c *Check) Inputs() []Input {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inputs == nil {
		c.inputs = make([]Input, len(c.Program.Inputs))
		for k, i := range c.Program.Inputs {
			c.inputs[k].Skipped = !values.IsFloat(c.Program.Nodes[i].Form.Dtype)
			c.inputs[k].Doubt = judge.Cancelled
		}
	}
	return slices.Clone(c.inputs)
}

func (c *Check) publish(k int, in Input) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputs[k] = in
}

// Run carries out the check, and returns the user's point.
func (c *Check) Run(ctx context.Context) (*Point, error) {
	inputs := c.Inputs()
	var todo []int
	for k := range inputs {
		if !inputs[k].Skipped {
			todo = append(todo, k)
		}
	}
	if len(todo) == 0 {
		return nil, failure.BadInput("no input is float32 or float64, so there is no gradient to check; pass at least one")
	}
	pt, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	unsteady := pt.replay.Unsteady(2)
	if unsteady == engine.None {
		c.judgeAll(ctx, pt, todo, inputs)
		if err := c.settleKinks(ctx, pt, inputs); err != nil {
			return pt, err
		}
		if slices.ContainsFunc(inputs, func(in Input) bool { return !in.Skipped && in.Verdict != judge.Pass }) {
			unsteady = pt.replay.Unsteady(40)
		}
	}
	for _, k := range todo {
		if unsteady != engine.None {
			inputs[k] = Input{Unsteady: &c.Program.Nodes[unsteady]}
		}
		c.publish(k, inputs[k])
		if crash := pt.replay.Crash(); crash != nil && inputs[k].Verdict == judge.Inconclusive {
			err = crash
		}
	}
	if ctx.Err() != nil {
		return pt, ctx.Err()
	}
	return pt, err
}

// begin evaluates the user's point and gets its gradients, side by side if no op minds.
func (c *Check) begin(ctx context.Context) (pt *Point, err error) {
	p := c.Program
	if err := p.CheckInputs(); err != nil {
		return nil, err
	}
	var run *engine.Run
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
func (c *Check) evaluate(ctx context.Context, p *engine.Program) (*Point, error) {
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
func (c *Check) claim(ctx context.Context, p *engine.Program) (*engine.Run, error) {
	if c.Claims == nil {
		return p.Backprop(ctx, c.Job)
	}
	grads, err := c.Claims(ctx, p)
	return &engine.Run{Grads: grads}, err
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
		s.Float32, s.Exact, s.Narrow, s.Work, s.Fan = plan.Float32, plan.Exact, plan.Narrow, plan.Work, plan.Fan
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

// claimOf returns the k-th input's gradient, or its shape if that does not fit.
func (c *Check) claimOf(pt *Point, k int) (claim []float64, misshapen []int) {
	shape, grad := pt.Base[pt.Program.Inputs[k]].Shape(), pt.Run.Grads[k]
	switch {
	case grad == nil:
		return make([]float64, values.Size(shape)), nil
	// Gorgonia's gradients drop and add axes of length 1, which does no harm.
	case !values.SameLayout(grad.Shape(), shape), c.Claims != nil && !slices.Equal(grad.Shape(), shape):
		return nil, append([]int{}, grad.Shape()...)
	}
	return values.Floats(grad), nil
}

// judgeAll judges some inputs at a point, and stores the outcomes in inputs.
func (c *Check) judgeAll(ctx context.Context, pt *Point, todo []int, inputs []Input) {
	config := judge.Config{Exhaustive: c.Exhaustive, Tolerance: c.Tolerance, Generic: pt.Nearby}
	subjects, work := make([]judge.Subject, len(todo)), 0.0
	for j, k := range todo {
		subjects[j] = c.subject(pt, pt.Program.Inputs[k])
		work += subjects[j].Work*float64(subjects[j].Steps(config)) + float64(len(subjects[j].X))
		c.advance(ctx, 0, subjects[j].Steps(config))
	}
	if c.Progress != nil {
		config.Tick = func() { c.advance(ctx, 1, 0) }
	}
	parallel.For(len(todo), work > 1e5, func() func(int) {
		return func(j int) {
			k, s, config := todo[j], subjects[j], config
			in := Input{At: pt, Unreached: s.New == nil}
			if in.Claim, in.Misshapen = c.claimOf(pt, k); in.Misshapen != nil {
				in.Verdict = judge.Fail
				c.advance(ctx, s.Steps(config), 0)
			} else {
				if c.Masks != nil && c.Masks[k] != nil && s.New != nil {
					in.Claim, s.New = restrict(c.Masks[k], in.Claim, s.New)
				}
				s.Claim, config.Seed = in.Claim, c.Seed.Sub(draw.ForInputs).Sub(k)
				in.Result = judge.Check(ctx, s, config)
			}
			inputs[k] = in
			if !pt.Nearby && (in.Verdict == judge.Fail || !in.OnKink) {
				c.publish(k, in)
			}
		}
	})
}

// advance adds to the steps done and to do, and reports any that were done.
func (c *Check) advance(ctx context.Context, done, total int) {
	if c.Progress == nil {
		return
	}
	c.progress.Lock()
	defer c.progress.Unlock()
	c.done, c.total = c.done+done, c.total+total
	if done > 0 && ctx.Err() == nil {
		c.Progress(c.done, c.total)
	}
}

// Gradient returns the numerical gradient of the k-th input, or why an element has none.
func (c *Check) Gradient(ctx context.Context, k int) ([]float64, Input, error) {
	if err := c.Program.CheckInputs(); err != nil {
		return nil, Input{}, err
	}
	pt, err := c.evaluate(ctx, c.Program)
	if err != nil {
		return nil, Input{}, err
	}
	if i := pt.replay.Unsteady(8); i != engine.None {
		return nil, Input{Unsteady: &c.Program.Nodes[i]}, pt.replay.Crash()
	}
	s := c.subject(pt, c.Program.Inputs[k])
	c.advance(ctx, 0, len(s.X))
	var in Input
	var gradient []float64
	gradient, in.Doubt, in.Where = judge.Gradient(ctx, s, judge.Config{Seed: c.Seed, Tick: func() { c.advance(ctx, 1, 0) }})
	if ctx.Err() != nil {
		return nil, in, ctx.Err()
	}
	if gradient == nil {
		err = pt.replay.Crash()
	}
	return gradient, in, err
}
