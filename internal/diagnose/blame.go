package diagnose

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
)

// blame repeats a check on each op between the failing inputs and the outputs,
// alone and at the values that it saw.
type blame struct {
	ctx     context.Context
	whole   *check.Check
	at      *check.Point
	failing []int          // the leaves
	on      []bool         // the nodes between them and the outputs
	moving  map[int][]bool // their elements that the failing inputs bear on
	broken  bool           // a gradient is not finite
	trace   func() *backprop.Result

	mu        sync.Mutex
	undecided map[int]bool // ops on which no verdict was reached
}

func newBlame(ctx context.Context, whole *check.Check, at *check.Point, inputs []check.Input) *blame {
	b := &blame{ctx: ctx, whole: whole, at: at, undecided: map[int]bool{}}
	for k, in := range inputs {
		if in.Verdict == judge.Fail && in.At == at {
			b.failing = append(b.failing, at.Program.Inputs[k])
			b.broken = b.broken || values.FirstNonFinite(in.Claim) >= 0
		}
	}
	b.on, b.moving = at.Program.Between(b.failing...), at.Moving(b.failing)
	b.trace = sync.OnceValue(func() *backprop.Result {
		job := whole.Job
		job.Trace = true
		run, err := backprop.Run(ctx, at.Program, job)
		if err != nil {
			n := len(at.Program.Nodes)
			return &backprop.Result{Upstreams: make([]G.Value, n), Shared: make([]bool, n)}
		}
		return run
	})
	return b
}

func (b *blame) find() []Culprit {
	if b.whole.Job.Lisp {
		b.trace() // now, since no op of the user's may run beside it
	}
	culprits := b.each(func(i int) *Culprit {
		if c := b.try(i, nil, false); c != nil || !b.whole.Job.Lisp || !b.trace().Shared[i] {
			return c
		}
		return b.try(i, nil, true)
	})
	// Tracing a TapeMachine means compiling it again, so it waits until needed.
	if len(culprits) == 0 {
		upstreams := b.trace().Upstreams
		culprits = b.each(func(i int) *Culprit {
			if upstreams[i] == nil || values.FirstNonFinite(values.Floats(upstreams[i])) >= 0 {
				return nil
			}
			return b.try(i, upstreams[i], false)
		})
	}
	if b.broken {
		culprits = b.markFirstNonFinite(culprits)
	}
	return culprits
}

// each tests the suspects, side by side where that is safe.
func (b *blame) each(test func(i int) *Culprit) (culprits []Culprit) {
	nodes := b.at.Program.Nodes
	found := make([]*Culprit, len(nodes))
	for _, trusted := range []bool{true, false} {
		parallel.For(len(nodes), trusted && b.whole.Job.Overrides == nil, func() func(int) {
			return func(i int) {
				n := &nodes[i]
				if b.on[i] && n.Kind == graph.Apply && values.IsFloat(n.Form.Dtype) && graph.Trusted(n.Op) == trusted && b.ctx.Err() == nil {
					found[i] = test(i)
				}
			}
		})
	}
	for _, c := range found {
		if c != nil {
			culprits = append(culprits, *c)
		}
	}
	return culprits
}

// alone returns a check of a program with the whole's machine and registry. A nil
// upstream means random weights. If shared, the inputs are outputs too, so that
// they hold a gradient before the op adds its own.
func alone(whole *check.Check, p *graph.Program, upstream G.Value, shared bool) *check.Check {
	if shared {
		p.Outputs = append(p.Outputs, p.FloatInputs()...)
	}
	local := whole.Local(p)
	if upstream != nil {
		local.Job.Weights[0] = values.Floats(upstream)
	}
	return local
}

// try checks node i alone, and returns it if it fails.
func (b *blame) try(i int, upstream G.Value, shared bool) *Culprit {
	p, operands := b.at.Program.Alone(i, b.at.Base, b.on)
	local := alone(b.whole, p, upstream, shared)
	local.Mask(operands, b.moving)
	_, err := local.Run(b.ctx)
	inputs := local.Inputs()
	var c *Culprit
	for k, in := range inputs {
		if in.Verdict == judge.Inconclusive && err != nil {
			b.mu.Lock()
			b.undecided[i] = true
			b.mu.Unlock()
		}
		if in.Verdict != judge.Fail || err != nil {
			continue
		}
		if c == nil {
			c = &Culprit{node: i, at: b.at, upstream: upstream, shared: shared, Pattern: b.localPattern(local, inputs, k, shared)}
			if worst := Worst(in); len(worst) > 0 {
				c.worst = values.Index(b.at.Base[operands[k]].Shape(), worst[0].Position)
			}
		}
		for position, operand := range b.at.Program.Nodes[i].Operands {
			if operand == operands[k] {
				c.Operands = append(c.Operands, position)
			}
		}
	}
	if c != nil {
		slices.Sort(c.Operands)
	}
	return c
}

func (b *blame) localPattern(local *check.Check, inputs []check.Input, k int, shared bool) string {
	in := inputs[k]
	if shared {
		return "overwrites its input's gradient where it should add to it, so what other readers gave is lost"
	}
	op := local.Program.Nodes[local.Program.Outputs[0]].Op
	if _, ok := op.(G.ADOp); !ok && local.Job.Lisp && !local.Job.Overrides.Has(op) {
		return "is all zeros: the op has no DoDiff, which the LispMachine needs"
	}
	if slices.ContainsFunc(in.Claim, func(g float64) bool { return g != 0 && !math.IsNaN(g) }) && len(in.BadOps) == 0 {
		job := local.Job
		job.Weights = check.RandomWeights(local.Program.WeightForms(), local.Seed.Sub(1))
		if run, err := backprop.Run(b.ctx, in.At.Program, job); err == nil && run.Grads[k] != nil && in.At.Run.Grads[k] != nil &&
			slices.Equal(values.Floats(run.Grads[k]), values.Floats(in.At.Run.Grads[k])) {
			return "ignores its upstream gradient: the result is the same whatever comes in"
		}
	}
	return patternOf(local.Program, inputs, k)
}

// markFirstNonFinite finds the op that is first on the way back to turn a finite
// gradient into NaN or an infinity. It may pass alone, as a square root at 0 does.
func (b *blame) markFirstNonFinite(culprits []Culprit) []Culprit {
	upstreams := b.trace().Upstreams
	isBroken := func(i int) bool {
		return upstreams[i] != nil && values.FirstNonFinite(values.Floats(upstreams[i])) >= 0
	}
	const first = "is the first node on the way back that gives NaN or Inf"
	for i := range culprits {
		if c := &culprits[i]; c.Pattern == nonFinitePattern {
			if !isBroken(c.node) {
				c.Pattern = first
			}
			return culprits
		}
	}
	// Of the readers of a broken gradient, the last may be innocent; each is tried.
	for i, n := range slices.Backward(b.at.Program.Nodes) {
		if !b.on[i] || upstreams[i] == nil || isBroken(i) || slices.ContainsFunc(culprits, func(c Culprit) bool { return c.node == i }) {
			continue
		}
		if !slices.ContainsFunc(n.Operands, func(operand int) bool {
			return b.on[operand] && (isBroken(operand) || b.at.Program.Nodes[operand].Kind != graph.Apply)
		}) {
			continue
		}
		if operands := b.nonFiniteOperands(i, upstreams[i]); operands != nil {
			return append(culprits, Culprit{node: i, at: b.at, upstream: upstreams[i], Operands: operands, Pattern: first})
		}
	}
	return culprits
}

// nonFiniteOperands returns the operands to which node i alone gives such a gradient.
func (b *blame) nonFiniteOperands(i int, upstream G.Value) (positions []int) {
	p, operands := b.at.Program.Alone(i, b.at.Base, b.on)
	run, err := backprop.Run(b.ctx, p, alone(b.whole, p, upstream, false).Job)
	if err != nil {
		return nil
	}
	for k, grad := range run.Grads {
		if grad != nil && values.FirstNonFinite(values.Floats(grad)) >= 0 {
			positions = append(positions, slices.Index(b.at.Program.Nodes[i].Operands, operands[k]))
		}
	}
	return positions
}

// acquittal says what is left when no op is to blame.
func (b *blame) acquittal() string {
	for i := range b.at.Program.Nodes {
		if b.undecided[i] {
			return fmt.Sprintf("No op is wrong alone, but %d could not be checked alone, starting with %s. Look at those first.",
				len(b.undecided), b.at.Program.Nodes[i].Label())
		}
	}
	cause := "the TapeMachine may have overwritten a value that was still needed, an op may be wrong only when it runs in place, " +
		"or the graph's gradient nodes may not be this cost's, as after a second G.Grad. Try WithMachine(Lisp), and CheckOp on your own ops"
	if b.whole.Job.Lisp {
		cause = "an op's DoDiff may change a value or a gradient that another op still needs. Try the TapeMachine, and CheckOp on your own ops"
	}
	if clobbers := b.trace().Clobbers; len(clobbers) > 0 {
		cause = fmt.Sprintf("the DoDiff of %s changes the value of one of its inputs, which another op's DoDiff may still read. Try the TapeMachine",
			b.at.Program.Nodes[clobbers[0]].Label())
	}
	return "Every op is right alone, yet the machine's result is wrong: " + cause + "."
}
