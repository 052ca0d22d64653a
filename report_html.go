package gradcheck

import (
	"os"

	"github.com/gradcheck/gradcheck/internal/page"
)

// HTML returns the report as a fragment of HTML, which gophernotes shows by
// itself. A failure comes with heat maps of the gradient, the error against the
// step size, and the path through the graph to the culprit.
//
// The fragment has no script and loads nothing, and it takes the text colour of
// the page around it. Long lists and names are cut to keep it under 200 KB.
func (r *Report) HTML() string { return page.Fragment(r.page()) }

// SaveHTML writes what [Report.HTML] shows to a file, as a whole page. It
// replaces the file if there is one.
func (r *Report) SaveHTML(path string) error {
	return os.WriteFile(path, []byte(page.Document(r.page())), 0o666)
}

func (r *Report) page() page.Report {
	if r == nil {
		return page.Report{Verdict: page.Inconclusive, Notes: []string{"There is no report. See the error that the check returned."}}
	}
	p := page.Report{
		Verdict: page.Verdict(r.Verdict.String()), Machine: r.Machine.String(), Seed: r.Seed,
		Problems: r.Problems, Warnings: r.Warnings, Notes: r.Notes, Path: r.path,
	}
	for _, in := range r.Inputs {
		mismatches := make([]page.Mismatch, len(in.Mismatches))
		for i, m := range in.Mismatches {
			mismatches[i] = page.Mismatch(m)
		}
		p.Inputs = append(p.Inputs, page.Input{
			Name: in.Name, Shape: in.Shape, Verdict: page.Verdict(in.Verdict.String()),
			Reason: in.Reason, Pattern: in.Pattern, Kinks: in.Kinks,
			Directions: in.Directions, Checked: in.Checked, Wrong: in.Wrong,
			Resolution: in.Resolution, AbsResolution: in.AbsResolution,
			Mismatches: mismatches, Evidence: in.evidence,
		})
	}
	for _, c := range r.Culprits {
		p.Culprits = append(p.Culprits, page.Culprit{
			Op: c.Op, Node: c.Node, Operands: c.Operands, Shapes: c.Shapes,
			Pattern: c.Pattern, Advice: c.Advice, Reproducer: c.Reproducer,
		})
	}
	return p
}
