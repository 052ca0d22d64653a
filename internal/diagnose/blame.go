package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/spell"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// The culprits are the ops that did not conserve the derivative along a direction that failed. Each
// is then checked alone (examine.go), to say how it is wrong and to reproduce it.

// blame finds the ops behind a wrong gradient, and the rules that they break.
func (d *Diagnosis) blame(ctx context.Context, c *verify.Check, result verify.Result) {
	if !c.UsesOpGradients() {
		return // a gradient model has no ops to blame
	}
	d.Faults = describeFaults(ctx, withUnbalanced(result))
	var rules brokenRules
	if k := slices.IndexFunc(result.Inputs, needsBlame); k >= 0 {
		rules = findBrokenRules(ctx, result.Inputs[k].At, d.Faults)
	}
	d.Faults = slices.DeleteFunc(d.Faults, rules.explain)
	for k := range d.Faults {
		f := &d.Faults[k]
		f.Advice = Advice(f.At.Program, f.Node, c.Job)
		if f.Advice == "" {
			f.Remedy = f.remedy()
		}
		f.Place = f.At.Program.Place(f.Node)
		f.Around = around(f.At.Program.Nodes, f.Node)
	}
	d.Path = path(c.Program, result.Inputs, d.Faults)
	d.Findings = append(d.Findings, rules.harmful...)

	isExplained := len(d.Faults) > 0 || len(rules.harmful) > 0
	if isExplained || c.Tolerance != nil || !c.RunsBackprop() || ctx.Err() != nil {
		return
	}
	d.Guesses = rules.others
	if len(d.Guesses) == 0 {
		d.Guesses = append(d.Guesses, finding.New(finding.MachineFault, "%s", machineProblem(result.Inputs)))
	}
	d.Guesses = append(d.Guesses, finding.Each(finding.KnownSuspect, Suspects(c.Program, c.Job))...)
}

// remedy says what to change for a culprit that is no known fault, or returns "".
func (f *Fault) remedy() string {
	if trace := f.At.Trace(); trace != nil {
		if cause := nonfinite.CauseOfGradient(f.At.Program, f.At.Base, f.Node, trace.Ops[f.Node].Given); cause.Cure != "" {
			return cause.Cure
		}
	}
	if !hasUsersBackward(f.node(), f.At.Job) {
		return ""
	}
	if replacement := f.alone.deliberate.replacement(); replacement != "" {
		return strings.TrimSpace(fmt.Sprintf("%s If this gradient is intended, use %s instead.", f.alone.pattern.remedy, replacement))
	}
	return f.alone.pattern.remedy
}

// maxExamined is the number of suspects that are each checked alone. Later ones borrow from an
// earlier one that is alike.
const maxExamined = 8

// describeFaults gives each suspect its pattern and its reproducer.
func describeFaults(ctx context.Context, suspects []verify.Suspect) []Fault {
	var faults []Fault
	examined := map[string]Fault{} // by likeness
	for position, suspect := range suspects {
		key := likeness(suspect)
		earlier, seen := examined[key]
		if seen && position >= maxExamined {
			earlier.Suspect = suspect
			earlier.OwnError = nil // it was measured at the other node's values
			faults = append(faults, earlier)
			continue
		}

		f := Fault{Suspect: suspect, Reproducer: earlier.Reproducer}
		f.alone = f.examine(ctx)
		f.Pattern = f.alone.pattern.text
		f.OwnError = f.alone.ownError
		if f.alone.isRight && len(f.At.Trace().Clobbers) > 0 {
			continue // it only read a value that another op had changed
		}
		if !seen || f.Pattern != earlier.Pattern {
			op := f.node().Op
			f.Reproducer = f.smallest(ctx).source(adapter.OpName(op), f.At.Check, f.At.Job.Overrides.Has(op))
		}
		examined[key] = f
		faults = append(faults, f)
	}
	return faults
}

// likeness is the same for suspects that one reproducer can stand for.
func likeness(s verify.Suspect) string {
	node := &s.At.Program.Nodes[s.Node]
	spelling := spell.Of(node, slices.Clone).String()
	return fmt.Sprint(adapter.Key(node.Op), spelling, Shapes(s.At.Program, s.Node), s.Operands)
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
	byNode := func(s verify.Suspect, node int) int { return s.Node - node }
	for k, in := range result.Inputs {
		isUnbalanced := in.Misshapen != nil || in.NonFinite
		if !in.Wrong || !isUnbalanced || in.At.Trace() == nil {
			continue
		}
		node := unbalancedNode(in, k)
		at, isListed := slices.BinarySearchFunc(suspects, node, byNode)
		if isListed || node == graph.None {
			continue
		}
		suspect := verify.Suspect{At: in.At, Node: node}
		op := in.At.Trace().Ops[node]
		for position, given := range op.Given {
			if isNonFinite(given) || slices.Contains(op.Misshapen, position) {
				suspect.Operands = append(suspect.Operands, position)
			}
		}
		suspects = slices.Insert(suspects, at, suspect)
	}
	return suspects
}

// unbalancedNode returns the first node on the way back to the k-th input that gives a gradient of
// the wrong shape, or else one that is not finite; or graph.None.
func unbalancedNode(in verify.Input, k int) int {
	p := in.At.Program
	trace := in.At.Trace()
	if in.Misshapen != nil {
		onTheWay := p.Between(p.Inputs[k])
		for i, op := range slices.Backward(trace.Ops) {
			if onTheWay[i] && op.Misshapen != nil {
				return i
			}
		}
	}
	return trace.Source(p, p.Inputs[k])
}

// machineProblem says what is left when no op is to blame.
func machineProblem(inputs []verify.Input) string {
	const start = "Every op is right alone, yet the machine's result is wrong: "
	pt := inputs[slices.IndexFunc(inputs, needsBlame)].At
	trace := pt.Trace()
	switch {
	case trace == nil:
		return "No op can be blamed, since the backward pass fails when it is run op by op. Try CheckOp on your own ops."
	case len(trace.Clobbers) > 0:
		return start + fmt.Sprintf("the DoDiff of %s changes the value of one of its inputs, which another op's "+
			"DoDiff may still read. Try the TapeMachine.", pt.Program.Nodes[trace.Clobbers[0]].Mention())
	case pt.Job.Lisp:
		return start + "an op's DoDiff may change a value or a gradient that another op still needs. " +
			"Try the TapeMachine, and CheckOp on your own ops."
	}
	return start + "the TapeMachine may have overwritten a value that was still needed, an op may be wrong only when " +
		"it runs in place, or the graph's gradient nodes may not be this cost's, as after a second G.Grad. " +
		"Try WithMachine(Lisp), and CheckOp on your own ops."
}
