package check

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
)

// Verdict is the judgement on a check, or on one input. It is numbered as gradcheck.Verdict is.
type Verdict int

// The verdicts.
const (
	Inconclusive Verdict = iota
	Pass
	Fail
	Skipped
)

// Verdict is the only place that computes the verdict of a check. Inputs and findings can only be
// added to an outcome, so no later stage can turn a Fail into anything else, or a doubt into a Pass.
func (o *Outcome) Verdict() Verdict {
	inputs := make([]Verdict, len(o.Inputs))
	for k := range inputs {
		inputs[k] = o.InputVerdict(k)
	}
	severity := gravest(o.Findings, func(finding.Finding) bool { return true })
	switch {
	case slices.Contains(inputs, Fail), severity == finding.Failure:
		return Fail
	case slices.Contains(inputs, Inconclusive), severity == finding.Doubt:
		return Inconclusive
	case slices.Contains(inputs, Pass):
		return Pass
	}
	return Inconclusive // nothing was checked
}

// InputVerdict returns what the comparison and the findings together say of the k-th input.
func (o *Outcome) InputVerdict(k int) Verdict {
	compared := o.Inputs[k].Comparison
	severity := gravest(o.Findings, func(f finding.Finding) bool { return f.Concerns(k) })
	switch {
	case compared == NotFloat:
		return Skipped
	case compared == Differs, severity == finding.Failure:
		return Fail
	case compared == Agrees && severity < finding.Doubt:
		return Pass
	}
	return Inconclusive
}

// gravest returns the highest severity among the chosen findings, which is Note if there are none.
func gravest(findings []finding.Finding, chosen func(finding.Finding) bool) finding.Severity {
	severity := finding.Note
	for _, f := range findings {
		if chosen(f) {
			severity = max(severity, f.Severity())
		}
	}
	return severity
}
