package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// warnings returns the likely mistakes that differences cannot see, and where a Pass says less than
// it should. Each comes once, however many nodes it holds for.
func warnings(ctx context.Context, c *verify.Check, pt *verify.Point, inputs []verify.Input) (list []string) {
	p := c.Program
	warn := func(format string, nodes []int) {
		if len(nodes) > 0 {
			list = append(list, fmt.Sprintf(format, p.MentionAll(nodes)))
		}
	}
	var unreached, zero, differing, overwritten []int
	var coarse []int // positions among the inputs
	for k, in := range inputs {
		switch {
		case !in.Right():
		case in.Unreached:
			unreached = append(unreached, p.Inputs[k])
		case in.Norm == 0 && in.Vanishes:
			zero = append(zero, p.Inputs[k])
		case c.Tolerance == nil && !(in.Resolution <= in.Promised):
			coarse = append(coarse, k)
		}
	}
	if len(coarse) > 0 {
		list = append(list, unresolved(p, inputs, coarse))
	}
	warn("The result does not depend on %s, so training would not change "+itOrThem(unreached)+". Check that the model uses "+itOrThem(unreached)+".", unreached)
	warn("The gradient of %s is all zeros. That is right here, but training would not change "+itOrThem(zero)+", and the check could not resolve a wrong factor: look for dead or saturated units, or a term that cancels.", zero)
	warn("The mode of %s cannot be read, so it was left in the mode of this check. Make a machine, or call SetTraining, before you run it again.", p.Switched)
	if pt == nil {
		return append(list, hazards(p, c.Job.Lisp, nil)...)
	}
	list = append(list, hazards(p, c.Job.Lisp, pt.Run)...)
	steady := !slices.ContainsFunc(inputs, func(in verify.Input) bool { return in.Doubt == verify.Unsteady })
	for k, got := range pt.Run.Outputs {
		if got != nil && steady && !graph.Close(got, pt.Base[p.Outputs[k]]) {
			differing = append(differing, p.Outputs[k])
		}
	}
	for _, k := range pt.Run.Overwritten {
		overwritten = append(overwritten, p.Inputs[k])
	}
	warn("The machine's forward value of %s differs from the one computed op by op. An op may overwrite a value that is still needed; try CheckOp on your own ops.", differing)
	warn("The TapeMachine writes over the gradient of %s after computing it. Make the machine with G.BindDualValues, which saves it in time.", overwritten)
	list = append(list, WrongValues(ctx, p, pt.Base)...)
	if !slices.ContainsFunc(inputs, func(in verify.Input) bool { return !in.Skipped && !in.Right() }) {
		if warning := UninstalledGradients(ctx, p, c.Job); warning != "" {
			list = append(list, warning)
		}
	}
	return list
}

func itOrThem(nodes []int) string {
	if len(nodes) > 1 {
		return "them"
	}
	return "it"
}

// unresolved warns of inputs that pass at a coarser resolution than is promised, with the figures of
// the coarsest.
func unresolved(p *graph.Program, inputs []verify.Input, coarse []int) string {
	var names []string // in full, since a Pass of any other input means what it says
	worst := inputs[coarse[0]]
	for _, k := range coarse {
		if names = append(names, p.Nodes[p.Inputs[k]].Mention()); inputs[k].Resolution*worst.Norm > worst.Resolution*inputs[k].Norm {
			worst = inputs[k]
		}
	}
	missed := "an error as large as the gradient itself could have passed"
	if share := worst.Resolution / worst.Norm; share < 1 {
		missed = fmt.Sprintf("a relative error of up to %.1g could have passed, where %.0g should fail", share, worst.Promised/worst.Norm)
	}
	why := "The gradient is that far from the differences, though each element is within its tolerance. Try Exhaustive()."
	switch {
	case worst.Cause == graph.None && worst.Directions == 0:
		why = "The cause is rounding, as where terms cancel. Try values at which the gradient is larger."
	case worst.Cause == graph.None:
	case slices.Contains(worst.At.Narrow(), worst.Cause):
		why = fmt.Sprintf("The cause is %s, which can be differenced only in float32. Let it compute the same in float64, or check it alone.", mention(p, worst.Cause))
	default:
		why = fmt.Sprintf("The cause is rounding, most of it in %s, as where units saturate, terms cancel or a sum is very long. Try float64, or values at which the gradient is larger.", mention(p, worst.Cause))
	}
	return fmt.Sprintf("The check could not resolve a gradient as finely as it should: %s. %s It concerns %s.", missed, why, strings.Join(names, ", "))
}

// notes returns what was unusual in how the check ran.
func notes(c *verify.Check, pt *verify.Point, inputs []verify.Input) (list []string) {
	if op := c.Program.Hazards.Rederived; op != "" && !c.Job.Lisp {
		list = append(list, fmt.Sprintf("The gradient was built anew from a frozen copy of %s; the graph's own gradient nodes were not run.", op))
	}
	if pt != nil && len(pt.Narrow()) > 0 {
		list = append(list, fmt.Sprintf("An op that does not compute the same in float64 is differenced in float32, with its noise measured: %s. A method Widen() G.Op that does would sharpen the check.",
			c.Program.MentionAll(pt.Narrow())))
	}
	if c.RandomWeights && !c.IsScalar() && slices.ContainsFunc(inputs, func(in verify.Input) bool { return len(in.Worst()) > 0 }) {
		list = append(list, "The values are derivatives of the outputs summed with random weights. WithUpstreams sets the weights.")
	}
	return list
}
