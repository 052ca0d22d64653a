// Package diagnose explains the verdicts of a check: which ops are at fault, in
// what way, and how to show it. It only reads, and only adds findings.
package diagnose

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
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
	Pattern    string
	Advice     string
	Reproducer string
	Around     evidence.Sketch
	Place      evidence.Place
	OwnError   *evidence.OwnError
	Remedy     string

	alone examination
}

// node returns the faulty op's node.
func (f *Fault) node() *graph.Node { return &f.At.Program.Nodes[f.Node] }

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
	if result.WrongDirection != nil || slices.ContainsFunc(result.Inputs, needsBlame) {
		d.blame(ctx, c, result)
	} else {
		d.Findings = rulesBehindSymptoms(ctx, pt, result.Inputs)
	}
	d.describeInputs(ctx, c, result.Inputs)
	d.accountForNonFinite(ctx, c, result.Inputs)
	d.Findings = slices.Concat(
		d.Findings,
		d.deliberateGradients(),
		d.smallError(ctx, c),
		hiddenFaults(c.Program, result.HiddenFaults),
		warnings(ctx, c, pt, result.Inputs),
		notes(c, pt, result.Inputs),
	)
	d.addRuleToWarning(ctx, pt)
	return d
}

// indexOf returns the position of the first finding of some kind, or -1.
func (d *Diagnosis) indexOf(kind finding.Kind) int {
	return slices.IndexFunc(d.Findings, func(f finding.Finding) bool { return f.Kind == kind })
}

// needsBlame reports whether an input is wrong, and not because of kinks that meet, for which no op
// is to blame.
func needsBlame(in verify.Input) bool { return in.Wrong && in.Meeting == nil }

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
		found.Pattern = patternOf(c.Program, inputs, k, func(k int) int { return k }).text
		found.Evidence = picture(in, shape)
		if found.Evidence != nil && curvesLeft > 0 {
			found.Evidence.Curve = curve(ctx, in.At, k, in.Worst()[0].Position, steps)
			curvesLeft--
		}
	}
}
