package gradcheck

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// newReport puts a check's result and its diagnosis in the user's terms.
func (cfg *config) newReport(p *graph.Program, result verify.Result, d diagnose.Diagnosis) *Report {
	r := &Report{Machine: cfg.machine, Seed: cfg.seed, Problems: d.Problems, Warnings: d.Warnings, Notes: d.Notes, path: d.Path}
	for k := range result.Inputs {
		r.Inputs = append(r.Inputs, newInputReport(p, k, &result.Inputs[k], d.Inputs[k]))
	}
	has := func(v Verdict) bool {
		return slices.ContainsFunc(r.Inputs, func(in InputReport) bool { return in.Verdict == v })
	}
	switch {
	case has(Fail) || result.Unplaced != nil:
		r.Verdict = Fail
	case has(Pass) && !has(Inconclusive):
		r.Verdict = Pass
	}
	for _, f := range d.Faults {
		n := &p.Nodes[f.Node]
		r.Culprits = append(r.Culprits, Culprit{
			Op: graph.OpName(n.Op), Node: n.Label(), Operands: f.Operands, Shapes: diagnose.Shapes(p, f.Node),
			Pattern: f.Pattern, Advice: f.Advice, Reproducer: f.Reproducer, around: f.Around,
		})
	}
	return r
}

// maxMismatches is the most that an InputReport lists.
const maxMismatches = 100

func newInputReport(p *graph.Program, k int, in *verify.Input, found diagnose.Input) InputReport {
	node := &p.Nodes[p.Inputs[k]]
	r := InputReport{
		Name: node.Label(), Shape: slices.Clone(node.Form.Shape), Reason: found.Reason,
		Directions: in.Directions, Checked: len(in.Elements), Pattern: found.Pattern, evidence: found.Evidence,
	}
	for _, i := range in.Kinks {
		r.Kinks, r.kinks = append(r.Kinks, p.Nodes[i].Label()), append(r.kinks, p.Nodes[i].Mention())
	}
	switch {
	case in.Skipped:
		r.Verdict = Skipped
	case in.Right():
		r.Verdict, r.AbsResolution = Pass, in.Resolution
		if in.Norm > 0 {
			r.Resolution = in.Resolution / in.Norm
		}
	case in.Wrong:
		wrong := in.Worst()
		r.Verdict, r.Wrong = Fail, len(wrong)
		for _, e := range wrong[:min(len(wrong), maxMismatches)] {
			// +0 turns -0 into 0.
			r.Mismatches = append(r.Mismatches, Mismatch{values.Index(r.Shape, e.Position), e.Analytic + 0, e.Numeric + 0, e.Uncertainty + e.Slack})
		}
	}
	return r
}
