package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/spell"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// The culprits are the ops that did not conserve the derivative along a direction that failed. Each
// is then checked alone, only to say how it is wrong and to reproduce it.

// examined culprits are each checked alone. Later ones borrow from an earlier one that is alike.
const examined = 8

func (d *Diagnosis) blame(ctx context.Context, c *verify.Check, result verify.Result) {
	if !c.UsesOpGradients() {
		return // a gradient model has no ops to blame
	}
	alike := map[string]Fault{}
	for n, s := range withUnbalanced(result) {
		node := &s.At.Program.Nodes[s.Node]
		key := fmt.Sprint(adapter.Key(node.Op), spell.Of(node, slices.Clone).String(), Shapes(s.At.Program, s.Node), s.Operands)
		f, known := alike[key]
		if f.Suspect = s; !known || n < examined {
			found := Fault{Suspect: s, Reproducer: f.Reproducer}
			if !found.examine(ctx) && ctx.Err() == nil && len(s.At.Trace().Clobbers) > 0 {
				continue // it only read a value that another op had spoiled
			}
			if !known || found.Pattern != f.Pattern {
				found.Reproducer = found.smallest(ctx).source(adapter.OpName(node.Op), s.At.Check, s.At.Job.Overrides.Has(node.Op))
			}
			f, alike[key] = found, found
		}
		f.Advice, f.Around = Advice(s.At.Program, s.Node, c.Job), around(s.At.Program.Nodes, s.Node)
		d.Faults = append(d.Faults, f)
	}
	d.Path = path(c.Program, result.Inputs, d.Faults)
	if len(d.Faults) == 0 && c.Tolerance == nil && c.RunsBackprop() && ctx.Err() == nil {
		d.Guesses = append(d.Guesses, finding.New(finding.MachineFault, "%s", machineProblem(result.Inputs)))
		d.Guesses = append(d.Guesses, finding.Each(finding.KnownSuspect, Suspects(c.Program, c.Job))...)
	}
}

// Shapes returns the shapes of a node's operands.
func Shapes(p *graph.Program, node int) (shapes [][]int) {
	for _, operand := range p.Nodes[node].Operands {
		shapes = append(shapes, slices.Clone(p.Nodes[operand].Form.Shape))
	}
	return shapes
}

func isNonFinite(gradient []float64) bool { return values.FirstNonFinite(gradient) >= 0 }

// withUnbalanced adds to the suspects the ops that no balance can show: those that give a gradient
// of the wrong shape, or make a NaN or an infinity from a finite upstream.
func withUnbalanced(result verify.Result) []verify.Suspect {
	suspects := slices.Clone(result.Suspects)
	for k, in := range result.Inputs {
		if !in.Wrong || in.Misshapen == nil && !in.NonFinite || in.At.Trace() == nil {
			continue
		}
		p, trace := in.At.Program, in.At.Trace()
		s := verify.Suspect{At: in.At, Node: trace.Source(p, p.Inputs[k])}
		if in.Misshapen != nil {
			below := p.Between(p.Inputs[k])
			for i, op := range trace.Ops {
				if below[i] && op.Misshapen != nil {
					s.Node = i // the first on the way back
				}
			}
		}
		at, found := slices.BinarySearchFunc(suspects, s.Node, func(s verify.Suspect, node int) int { return s.Node - node })
		if found || s.Node == graph.None {
			continue
		}
		for position, given := range trace.Ops[s.Node].Given {
			if isNonFinite(given) || slices.Contains(trace.Ops[s.Node].Misshapen, position) {
				s.Operands = append(s.Operands, position)
			}
		}
		suspects = slices.Insert(suspects, at, s)
	}
	return suspects
}

// examine checks the op alone, in ever more of its circumstances until it fails, and reports
// whether it did.
func (f *Fault) examine(ctx context.Context) bool {
	trace := f.At.Trace()
	if trace == nil {
		return true
	}
	op := trace.Ops[f.Node]
	if slices.ContainsFunc(op.Given, isNonFinite) && !isNonFinite(op.Upstream) {
		defer func() { f.Pattern = "is the first node on the way back that gives NaN or Inf" }()
	}
	tries := []Fault{{}}
	if slices.ContainsFunc(op.Held, func(held []float64) bool { return held != nil }) {
		tries = append(tries, Fault{shared: true})
	}
	if op.Upstream != nil && !isNonFinite(op.Upstream) {
		tries = append(tries, Fault{upstream: op.Upstream})
	}
	for _, try := range tries {
		if ctx.Err() != nil {
			break
		}
		alone, operands, err := f.At.Alone(ctx, f.Node, try.upstream, try.shared)
		if err != nil {
			continue
		}
		inputs := verify.Verify(ctx, alone).Inputs
		k := slices.Index(operands, f.At.Program.Nodes[f.Node].Operands[f.Operands[0]])
		if k < 0 || !fails(inputs[k]) {
			if k = slices.IndexFunc(inputs, fails); k < 0 {
				continue
			}
		}
		f.upstream, f.shared = try.upstream, try.shared
		if worst := inputs[k].Worst(); len(worst) > 0 {
			f.worst = values.Index(f.At.Base[operands[k]].Shape(), worst[0].Position)
		}
		f.Pattern = f.localPattern(ctx, alone, inputs, k)
		return true
	}
	return false
}

// fails reports whether an op alone is wrong, or gives a NaN where it has no derivative.
func fails(in verify.Input) bool { return in.Wrong || in.NonFinite }

func (f *Fault) localPattern(ctx context.Context, alone *verify.Point, inputs []verify.Input, k int) string {
	in, p, job := inputs[k], alone.Program, alone.Job
	if f.shared {
		return "overwrites its input's gradient where it should add to it, so what other readers gave is lost"
	}
	if op := p.Nodes[p.Outputs[0]].Op; job.Lisp && !hasDoDiff(op) && !job.Overrides.Has(op) {
		return "is all zeros: the op has no DoDiff, which the LispMachine needs"
	}
	pattern := patternOf(p, inputs, k)
	if in.Tie != nil || in.At != alone || in.Norm == 0 {
		return pattern
	}
	job.Weights = verify.RandomWeights(p.WeightForms(), alone.Seed.Sub(1))
	if run, err := backprop.Run(ctx, p, job); err == nil && run.Grads[k] != nil && values.Same(run.Grads[k], alone.Run.Grads[k]) {
		return "ignores its upstream gradient: the result is the same whatever comes in"
	}
	return pattern
}

func hasDoDiff(op G.Op) bool {
	_, ok := op.(G.ADOp)
	return ok
}

// machineProblem says what is left when no op is to blame.
func machineProblem(inputs []verify.Input) string {
	pt := inputs[slices.IndexFunc(inputs, isWrong)].At
	trace := pt.Trace()
	cause := "the TapeMachine may have overwritten a value that was still needed, an op may be wrong only when it runs in place, " +
		"or the graph's gradient nodes may not be this cost's, as after a second G.Grad. Try WithMachine(Lisp), and CheckOp on your own ops"
	switch {
	case trace == nil:
		return "No op can be blamed, since the backward pass fails when it is run op by op. Try CheckOp on your own ops."
	case len(trace.Clobbers) > 0:
		cause = fmt.Sprintf("the DoDiff of %s changes the value of one of its inputs, which another op's DoDiff may still read. Try the TapeMachine",
			pt.Program.Nodes[trace.Clobbers[0]].Mention())
	case pt.Job.Lisp:
		cause = "an op's DoDiff may change a value or a gradient that another op still needs. Try the TapeMachine, and CheckOp on your own ops"
	}
	return "Every op is right alone, yet the machine's result is wrong: " + cause + "."
}

// accountForNonFinite adds, to the first input whose gradient holds a NaN or an infinity, where that
// comes from.
func (d *Diagnosis) accountForNonFinite(ctx context.Context, c *verify.Check, inputs []verify.Input) {
	k := slices.IndexFunc(inputs, func(in verify.Input) bool { return in.NonFinite })
	if k < 0 || !c.UsesOpGradients() || ctx.Err() != nil {
		return
	}
	if at := inputs[k].At; at.Trace() != nil {
		d.Inputs[k].Reason = strings.TrimSpace(d.Inputs[k].Reason + " " + at.Trace().Origin(at.Program, at.Base, at.Program.Inputs[k]))
	}
}
