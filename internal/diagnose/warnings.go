package diagnose

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
)

// Warnings returns the likely mistakes that differences cannot see.
func Warnings(c *check.Check, pt *check.Point, inputs []check.Input) (warnings []string) {
	p := c.Program
	warn := func(format string, nodes []int) {
		if len(nodes) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, p.MentionAll(nodes)))
		}
	}
	var unreached, zero, differing, overwritten []int
	for k, in := range inputs {
		switch {
		case in.Verdict != judge.Pass:
		case in.Unreached:
			unreached = append(unreached, p.Inputs[k])
		case !slices.ContainsFunc(in.Claim, func(g float64) bool { return g != 0 }):
			zero = append(zero, p.Inputs[k])
		}
	}
	warn("The result does not depend on %s, so training would not change it. Check that the model uses it.", unreached)
	warn("The gradient of %s is all zeros. That is right here, but training would not change it: look for dead or saturated units, or a term that cancels.", zero)
	var run *backprop.Result
	if pt != nil {
		run = pt.Run
	}
	warnings = append(warnings, hazards(p, c.Job.Lisp, run)...)
	if pt == nil {
		return warnings
	}
	for k, got := range pt.Run.Outputs {
		if got != nil && !graph.Close(got, pt.Base[p.Outputs[k]]) && !slices.ContainsFunc(inputs, func(in check.Input) bool { return in.Unsteady != nil }) {
			differing = append(differing, p.Outputs[k])
		}
	}
	for _, k := range pt.Run.Overwritten {
		overwritten = append(overwritten, p.Inputs[k])
	}
	warn("The machine's forward value of %s differs from the one computed op by op. An op may overwrite a value that is still needed; try CheckOp on your own ops.", differing)
	warn("The TapeMachine writes over the gradient of %s after computing it. Make the machine with G.BindDualValues, which saves it in time.", overwritten)
	warnings = append(warnings, WrongValues(context.Background(), p, pt.Base)...)
	if !slices.ContainsFunc(inputs, func(in check.Input) bool { return !in.Skipped && in.Verdict != judge.Pass }) {
		if warning := UninstalledGradients(context.Background(), p, c.Job); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// Notes returns what was unusual in how the check ran.
func Notes(c *check.Check, pt *check.Point) (notes []string) {
	if op := c.Program.Hazards.Rederived; op != "" && !c.Job.Lisp {
		notes = append(notes, fmt.Sprintf("The gradient was built anew from a frozen copy of %s; the graph's own gradient nodes were not run.", op))
	}
	if pt == nil {
		return notes
	}
	if narrow := pt.Narrow(); len(narrow) > 0 {
		notes = append(notes, fmt.Sprintf("%s%s could not be widened to float64, and was differenced in float32 with its noise measured. A method Widen() G.Op would sharpen the check.",
			c.Program.Nodes[narrow[0]].Label(), andMore(len(narrow)-1)))
	}
	return notes
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}
