// Package diagnose explains the verdicts of a check: which ops are at fault, in
// what way, and how to show it. It only reads, and changes no verdict.
package diagnose

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Diagnosis is the explanation of a check.
type Diagnosis struct {
	Inputs   []Input // one for each input
	Faults   []Fault
	Findings []finding.Finding
	// Guesses say what may be the cause of a wrong gradient for which no op can be blamed.
	Guesses []finding.Finding
	Path    evidence.Sketch
}

// Input is what was found on one input.
type Input struct {
	Reason, Pattern string
	Evidence        *evidence.Input
}

// Fault is what was found on an op whose error reaches a wrong gradient.
type Fault struct {
	verify.Suspect
	Pattern, Advice, Reproducer string
	Around                      evidence.Sketch

	upstream []float64 // if only the one that it really got shows the fault
	shared   bool      // it is wrong only where its operand has another reader
	worst    []int     // the index of a wrong element in its first wrong operand
}

// Explain looks into a check's result. pt is nil if the check ended before it had a point. Once the
// context has ended it runs nothing, but still names the ops that were found.
func Explain(ctx context.Context, c *verify.Check, pt *verify.Point, result verify.Result) Diagnosis {
	d := Diagnosis{Inputs: make([]Input, len(result.Inputs))}
	for k, in := range result.Inputs {
		d.Inputs[k].Reason = Reason(c.Program, k, in)
	}
	if c.VerdictOnly {
		return d
	}
	if result.WrongDirection != nil || slices.ContainsFunc(result.Inputs, isWrong) {
		d.blame(ctx, c, result)
	}
	d.describeInputs(ctx, c, result.Inputs)
	d.accountForNonFinite(ctx, c, result.Inputs)
	d.Findings = slices.Concat(warnings(ctx, c, pt, result.Inputs), notes(c, pt, result.Inputs))
	return d
}

func isWrong(in verify.Input) bool { return in.Wrong }

// describeInputs gives each input its pattern and the evidence for its pictures.
func (d *Diagnosis) describeInputs(ctx context.Context, c *verify.Check, inputs []verify.Input) {
	curvesLeft, steps := curveBudget(c.Program)
	for k, in := range slices.Backward(inputs) { // the last are the cheapest
		found := &d.Inputs[k]
		shape := c.Program.Nodes[c.Program.Inputs[k]].Form.Shape
		if in.Right() {
			found.Evidence = evidence.Passed(shape, in.Analytic)
		}
		if !in.Wrong {
			continue
		}
		found.Pattern = patternOf(c.Program, inputs, k)
		found.Evidence = picture(in, shape)
		if found.Evidence != nil && curvesLeft > 0 {
			found.Evidence.Curve = curve(ctx, in.At, k, in.Worst()[0].Position, steps)
			curvesLeft--
		}
	}
}
