// Package diagnose explains the verdicts of a check: which ops are at fault, in
// what way, and how to show it. It only reads, and changes no verdict.
package diagnose

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Diagnosis is the explanation of a check.
type Diagnosis struct {
	Inputs                    []Input // one for each input
	Faults                    []Fault
	Problems, Warnings, Notes []string
	Path                      evidence.Sketch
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
	if result.Unplaced != nil {
		d.Problems = append(d.Problems, "The gradient is wrong along a direction that moves several inputs. The check ended before it found in which.")
	}
	if result.Unplaced != nil || slices.ContainsFunc(result.Inputs, func(in verify.Input) bool { return in.Wrong }) {
		d.blame(ctx, c, result)
	}
	curves, steps := curveBudget(c.Program)
	for k, in := range slices.Backward(result.Inputs) { // the last are the cheapest
		shape := c.Program.Nodes[c.Program.Inputs[k]].Form.Shape
		if in.Right() {
			d.Inputs[k].Evidence = evidence.Passed(shape, in.Analytic)
		} else if in.Wrong {
			d.Inputs[k].Pattern, d.Inputs[k].Evidence = patternOf(c.Program, result.Inputs, k), picture(in, shape)
		}
		if found := d.Inputs[k].Evidence; in.Wrong && found != nil && curves > 0 {
			found.Curve, curves = curve(ctx, in.At, k, in.Worst()[0].Position, steps), curves-1
		}
	}
	d.accountForNonFinite(ctx, c, result.Inputs)
	d.Warnings, d.Notes = warnings(ctx, c, pt, result.Inputs), notes(c, pt, result.Inputs)
	return d
}
