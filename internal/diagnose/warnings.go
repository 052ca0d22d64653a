package diagnose

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// warnings returns the likely mistakes that differences cannot see, and where a Pass says less than
// it should. Each comes once, however many nodes it holds for.
func warnings(ctx context.Context, c *verify.Check, pt *verify.Point, inputs []verify.Input) []finding.Finding {
	p := c.Program
	found := slices.Concat(meetings(p, inputs), weakPasses(c, inputs))
	found = append(found, aboutNodes(p, p.Switched, finding.ModeNotRestored,
		"The mode of %s cannot be read, so it was left in the mode of this check. "+
			"Make a machine, or call SetTraining, before you run it again.")...)
	if pt == nil {
		return append(found, hazards(p, c.Job.Lisp, nil)...)
	}
	found = append(found, hazards(p, c.Job.Lisp, pt.Run)...)
	found = append(found, machineWarnings(pt, inputs)...)
	found = append(found, finding.Each(finding.WrongValue, WrongValues(ctx, p, pt.Base))...)
	if slices.ContainsFunc(inputs, isUnconfirmed) {
		return found
	}
	if text := UninstalledGradients(ctx, p, c.Job); text != "" {
		found = append(found, finding.New(finding.UninstalledGradient, "%s", text))
	}
	return found
}

func isUnconfirmed(in verify.Input) bool { return !in.Skipped && !in.Right() }

// aboutNodes returns a finding whose %s names some nodes, or none if there is no node.
func aboutNodes(p *graph.Program, nodes []int, kind finding.Kind, format string) []finding.Finding {
	if len(nodes) == 0 {
		return nil
	}
	return []finding.Finding{finding.New(kind, format, p.MentionAll(nodes))}
}

// hiddenFaults tells of the ops that are wrong alone, though every gradient that passes through them is right.
func hiddenFaults(p *graph.Program, nodes []int) []finding.Finding {
	return aboutNodes(p, nodes, finding.HiddenFault,
		"The backward pass of %s is wrong. That does not show here, because the gradients that depend on it are 0 or only rounding. "+
			"It will show at other values. Check the op alone with CheckOp, which says what is wrong.")
}

// weakPasses tells of the inputs whose Pass says less than usual.
func weakPasses(c *verify.Check, inputs []verify.Input) []finding.Finding {
	p := c.Program
	var unused, zero, cancelling []int // nodes
	var coarse, rounded []int          // positions among the inputs
	for k, in := range inputs {
		switch {
		case !in.Right():
		case in.Unreached:
			unused = append(unused, p.Inputs[k])
		case in.Cancels:
			cancelling = append(cancelling, p.Inputs[k])
		case in.IsZero():
			zero = append(zero, p.Inputs[k])
		case in.IsCoarse():
			coarse = append(coarse, k)
		case in.IsRounded():
			rounded = append(rounded, k)
		}
	}
	return slices.Concat(
		lowResolution(p, inputs, coarse),
		roundedGradient(p, inputs, rounded),
		aboutNodes(p, cancelling, finding.TermsCancel,
			"The terms of the gradient of %s cancel, so a small change there has no effect, and the true gradient is 0. "+
				"That is normal for a bias before a normalisation or on attention's keys, and at a minimum."),
		aboutNodes(p, unused, finding.UnusedInput, fmt.Sprintf(
			"The result does not depend on %%s, so training would not change %s. Check that the model uses %[1]s.",
			itOrThem(unused))),
		aboutNodes(p, zero, finding.ZeroGradient, fmt.Sprintf(
			"The gradient of %%s is all zeros. That is right here, but training would not change %s, and the check "+
				"cannot detect a wrong factor in the ops that follow. Look for dead or saturated units, or weights that start at zero.",
			itOrThem(zero))),
	)
}

func itOrThem(nodes []int) string {
	if len(nodes) > 1 {
		return "them"
	}
	return "it"
}

// machineWarnings tells of the values that the machine wrote over.
func machineWarnings(pt *verify.Point, inputs []verify.Input) []finding.Finding {
	p := pt.Program
	isRandom := slices.ContainsFunc(inputs, func(in verify.Input) bool { return in.Doubt == verify.Nondeterministic })
	var differing, overwritten []int
	for k, got := range pt.Run.Outputs {
		if got != nil && !isRandom && !values.Close(got, pt.Base[p.Outputs[k]]) {
			differing = append(differing, p.Outputs[k])
		}
	}
	for _, k := range pt.Run.Overwritten {
		overwritten = append(overwritten, p.Inputs[k])
	}
	return slices.Concat(
		aboutNodes(p, differing, finding.MachineValue,
			"The machine's forward value of %s differs from the one computed op by op. "+
				"An op may overwrite a value that is still needed; try CheckOp on your own ops."),
		aboutNodes(p, overwritten, finding.OverwrittenGradient,
			"The TapeMachine writes over the gradient of %s after computing it. "+
				"Make the machine with G.BindDualValues, which saves it in time."),
	)
}

// notes returns what was unusual in how the check ran.
func notes(c *verify.Check, pt *verify.Point, inputs []verify.Input) (found []finding.Finding) {
	if op := c.Program.Rederived; op != "" && !c.Job.Lisp {
		found = append(found, finding.New(finding.RebuiltGradient,
			"The check derived the gradient again, from a frozen copy of %s. It did not run the graph's own gradient nodes.", op))
	}
	if pt != nil {
		found = append(found, aboutNodes(c.Program, pt.Float32Ops(), finding.Float32Differences,
			"The check had to use float32 for the finite differences of %s, which cannot compute the same function in float64. "+
				"To detect smaller errors, give the op a method Widen() G.Op that returns a float64 version.")...)
	}
	showsValues := slices.ContainsFunc(inputs, func(in verify.Input) bool { return len(in.Worst()) > 0 })
	if showsValues && c.RandomWeights && !c.IsScalar() {
		found = append(found, finding.New(finding.RandomWeights,
			"The values are derivatives of the outputs summed with random weights. WithUpstreams sets the weights."))
	}
	return found
}
