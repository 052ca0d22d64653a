package gradcheck

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
)

// newReport puts an outcome in the user's terms. It is the only place that makes a Report, and the
// last step of every check. A nil outcome gives nil.
func (cfg *config) newReport(outcome *check.Outcome) *Report {
	if outcome == nil {
		return nil
	}
	r := &Report{Verdict: Verdict(outcome.Verdict()), Seed: uint64(outcome.Seed), path: outcome.Path}
	if outcome.Lisp {
		r.Machine = Lisp
	}
	for k := range outcome.Inputs {
		r.Inputs = append(r.Inputs, newInputReport(outcome, k))
	}
	for _, culprit := range outcome.Culprits {
		r.Culprits = append(r.Culprits, newCulprit(culprit))
	}
	for _, f := range finding.Shown(slices.Concat(outcome.Findings, cfg.unused), cfg.ignored) {
		r.list(f)
	}
	return r
}

// list adds a finding to Findings, and to the list of its severity.
func (r *Report) list(f finding.Finding) {
	r.Findings = append(r.Findings, Finding{Kind: f.Kind.String(), Text: f.Text})
	switch {
	case f.Input != finding.NoInput: // it stands in the Reason of its inputs
	case f.Severity() == finding.Failure:
		r.Problems = append(r.Problems, f.Text)
	case f.Severity() == finding.Warning:
		r.Warnings = append(r.Warnings, f.Text)
	default:
		r.Notes = append(r.Notes, f.Text)
	}
}

func newInputReport(outcome *check.Outcome, k int) InputReport {
	in := &outcome.Inputs[k]
	r := InputReport{
		Name:       in.Name,
		Shape:      in.Shape,
		Verdict:    Verdict(outcome.InputVerdict(k)),
		Reason:     outcome.Reason(k),
		Directions: in.Directions,
		Checked:    in.Checked,
		Wrong:      in.Wrong,
		Pattern:    in.Pattern,
		Kinks:      in.Kinks,
		kinks:      in.KinkMentions,
	}
	for _, mismatch := range in.Mismatches {
		r.Mismatches = append(r.Mismatches, Mismatch(mismatch))
	}
	if r.Verdict == Pass {
		r.Resolution = in.Resolution
		r.AbsResolution = in.AbsResolution
	}
	// Where a finding overrules a comparison that agreed, its figures would mislead.
	if r.Verdict == Fail && in.Comparison != check.Differs {
		return InputReport{Name: r.Name, Shape: r.Shape, Verdict: r.Verdict, Reason: r.Reason}
	}
	r.evidence = in.Evidence
	return r
}

func newCulprit(c check.Culprit) Culprit {
	culprit := Culprit{
		Op:         c.Op,
		Node:       c.Node,
		Operands:   c.Operands,
		Shapes:     c.Shapes,
		Pattern:    c.Pattern,
		Advice:     c.Advice,
		Reproducer: c.Reproducer,
		Position:   c.Place.Position(),
		around:     c.Around,
		wording: culpritWording{
			Func:       c.Func,
			Defined:    c.Place.Defined.String(),
			Neighbours: c.Place.Neighbours(),
			Remedy:     c.Remedy,
		},
	}
	for _, caller := range c.Place.Site.Callers {
		culprit.wording.CalledFrom = append(culprit.wording.CalledFrom, caller.String())
	}
	if c.OwnError != nil {
		culprit.wording.OwnError = c.OwnError.Text
		culprit.slopes = c.OwnError.Slopes
	}
	return culprit
}
