// Package check takes a program to a verdict on each input: it gets the claimed
// gradients, has them judged against the replay, and settles kinks.
package check

import (
	"context"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Check is one check of a program.
type Check struct {
	Program    *graph.Program
	Job        backprop.Job
	Seed       draw.Seed
	Exhaustive bool
	Tolerance  *judge.Tolerance
	Progress   func(done, total int) // may be nil; never called concurrently
	// RandomWeights says that Job.Weights are not the user's, nor ones.
	RandomWeights bool
	// Claims, if not nil, gives the gradients of a program in place of backprop.
	Claims func(ctx context.Context, p *graph.Program) ([]G.Value, error)

	local bool     // it is of one op of a larger check
	masks [][]bool // if not nil, marks for each input the elements to check; nil for all

	mu     sync.Mutex
	inputs []Input

	progress    sync.Mutex
	done, total int
}

// Local returns a check of one op's program, with c's machine and registry and random weights.
func (c *Check) Local(p *graph.Program) *Check {
	job := backprop.Job{Lisp: c.Job.Lisp, Overrides: c.Job.Overrides, Weights: RandomWeights(p.WeightForms(), c.Seed)}
	return &Check{Program: p, Job: job, Seed: c.Seed, local: true}
}

// Mask limits the check of an op alone to the elements of its operands that move in the
// whole. An op that is wrong only where nothing moves, as behind dead units, does no harm.
func (c *Check) Mask(operands []int, moving map[int][]bool) {
	for _, operand := range operands {
		c.masks = append(c.masks, moving[operand])
	}
}

// Input is the outcome for one input.
type Input struct {
	judge.Result
	At    *Point    // where the verdict was reached; nil if none was
	Claim []float64 // zeros if there is no gradient

	Skipped   bool
	Unreached bool // no output depends on the input
	Unsteady  *graph.Node
	NoNearby  bool  // it is on a kink, and no nearby point is in the domain
	Misshapen []int // the gradient's shape, if it is not the input's
	BadOps    []OpFault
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
	if unsteady == graph.None {
		c.judgeAll(ctx, pt, todo, inputs)
		if err := c.settleKinks(ctx, pt, inputs); err != nil {
			return pt, err
		}
		c.testStrangers(ctx, pt, inputs)
		if slices.ContainsFunc(inputs, func(in Input) bool { return !in.Skipped && in.Verdict != judge.Pass }) {
			unsteady = pt.replay.Unsteady(40)
		}
	}
	for _, k := range todo {
		if unsteady != graph.None {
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

// judgeAll judges some inputs at a point, and stores the outcomes in inputs.
func (c *Check) judgeAll(ctx context.Context, pt *Point, todo []int, inputs []Input) {
	subjects, work := make([]judge.Subject, len(todo)), 0.0
	for j, k := range todo {
		subjects[j] = c.subject(pt, pt.Program.Inputs[k])
		steps := subjects[j].Steps(c.config(pt, k))
		work += subjects[j].Work*float64(steps) + float64(len(subjects[j].X))
		c.advance(ctx, 0, steps)
	}
	parallel.For(len(todo), work > 1e5, func() func(int) {
		return func(j int) {
			k := todo[j]
			s, config := c.withClaim(subjects[j], pt, k), c.config(pt, k)
			if c.Progress != nil {
				config.Tick = func() { c.advance(ctx, 1, 0) }
			}
			in := Input{At: pt, Claim: s.Claim, Unreached: s.New == nil}
			if s.Claim == nil {
				in.Verdict, in.Misshapen = judge.Fail, append([]int{}, pt.Run.Grads[k].Shape()...)
				c.advance(ctx, s.Steps(config), 0)
			} else {
				in.Result = judge.Check(ctx, s, config)
			}
			inputs[k] = in
			if !pt.Nearby && (in.Verdict == judge.Fail || !in.OnKink) {
				c.publish(k, in)
			}
		}
	})
	c.reconsider(ctx, pt, todo, inputs)
}

// config returns the choices for the k-th input at a point.
func (c *Check) config(pt *Point, k int) judge.Config {
	return judge.Config{Seed: c.Seed.Sub(draw.ForInputs).Sub(k), Exhaustive: c.Exhaustive, Tolerance: c.Tolerance, Generic: pt.Nearby}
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
	if i := pt.replay.Unsteady(8); i != graph.None {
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
