package gradcheck

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/render"
)

// String returns the report as plain text of at most 30 lines. It starts with the faulty op: where it
// is, what is wrong and what to do. Many inputs are summarised, and other long lists are cut.
func (r *Report) String() string { return r.describe().Text() }

// HTML returns the report as a fragment of HTML, which gophernotes shows by itself. It starts
// as String does. A failure comes with a plot of the faulty op's slope, the path through the graph,
// heat maps of the gradient, and the error against the step size. A pass shows the gradient.
//
// The fragment has no script and loads nothing, and it takes the text colour of
// the page around it. Long lists and names are cut to keep it under 200 KB.
func (r *Report) HTML() string { return r.describe().HTML() }

// SaveHTML writes what [Report.HTML] shows to a file, as a whole page. It
// replaces the file if there is one.
func (r *Report) SaveHTML(path string) error {
	return os.WriteFile(path, []byte(r.describe().Document()), 0o666)
}

// BugReport returns the report as Markdown that is ready to paste into an issue: what
// happened, what was expected, a reproducer and the graph around each of the first few
// culprits, and the versions of Go, Gorgonia and the OS.
func (r *Report) BugReport() string { return r.describe().Markdown() }

// Err returns nil for a Pass, and an error that is [ErrWrongGradient] for a Fail. For an
// Inconclusive or nil report it returns another error, so that nothing passes by default.
// The error's text has several lines, and gives the cause as String does.
func (r *Report) Err() error {
	switch {
	case r == nil:
		return errors.New("gradcheck: no report")
	case r.Verdict == Pass:
		return nil
	case r.Verdict == Fail:
		return r.explain(ErrWrongGradient)
	}
	return r.explain(errors.New("gradcheck: inconclusive"))
}

// explain returns err, followed by the cause that the report gives.
func (r *Report) explain(err error) error { return fmt.Errorf("%w%s", err, r.describe().ErrorText()) }

// ProgressBar returns a function for [WithProgress] that draws a bar on one line of a
// terminal, and ends the line when the work is done. It serves one check at a time, and
// draws a new bar for each. Given os.Stdout or os.Stderr, it follows that variable, which
// a notebook's kernel replaces for every cell.
func ProgressBar(w io.Writer) func(done, total int) { return render.ProgressBar(w) }

// describe returns the description from which every rendering is made. It is built anew for
// each call, because a report may have been loaded from JSON or edited by its user.
func (r *Report) describe() *render.Report {
	if r == nil {
		page := new(Report).describe()
		page.Missing = true
		page.Notes = []string{"There is no report. See the error that the check returned."}
		return page
	}
	page := &render.Report{
		Verdict:  render.Verdict(r.Verdict.String()),
		Machine:  r.Machine.String(),
		Seed:     r.Seed,
		Path:     r.path,
		Problems: r.Problems,
		Warnings: r.Warnings,
	}
	for _, problem := range r.Problems {
		if r.hasFinding(finding.NotFinite, problem) {
			page.NotFinite = true
		}
	}
	for _, note := range r.Notes {
		if r.isOnCulprit(note) {
			page.CulpritNotes = append(page.CulpritNotes, note)
		} else {
			page.Notes = append(page.Notes, note)
		}
	}
	for _, in := range r.Inputs {
		page.Inputs = append(page.Inputs, in.describe())
	}
	for _, c := range r.Culprits {
		page.Culprits = append(page.Culprits, c.describe())
	}
	return page
}

// isOnCulprit reports whether a note is of a kind which says that a culprit's error may be intended.
func (r *Report) isOnCulprit(note string) bool {
	return r.hasFinding(finding.SmallError, note) || r.hasFinding(finding.DeliberateGradient, note)
}

func (r *Report) hasFinding(kind finding.Kind, text string) bool {
	return slices.Contains(r.Findings, Finding{Kind: kind.String(), Text: text})
}

func (in *InputReport) describe() render.Input {
	input := render.Input{
		Name:          in.Name,
		Shape:         in.Shape,
		Verdict:       render.Verdict(in.Verdict.String()),
		Reason:        in.Reason,
		Directions:    in.Directions,
		Checked:       in.Checked,
		Wrong:         in.Wrong,
		Pattern:       in.Pattern,
		Resolution:    in.Resolution,
		AbsResolution: in.AbsResolution,
		Kinks:         in.kinks,
		Evidence:      in.evidence,
	}
	if len(in.kinks) != len(in.Kinks) {
		input.Kinks = in.Kinks // a report that was stored has only the exported names
	}
	for _, m := range in.Mismatches {
		input.Mismatches = append(input.Mismatches, render.Mismatch(m))
	}
	return input
}

func (c Culprit) describe() render.Culprit {
	return render.Culprit{
		Op:         c.Op,
		Node:       c.Node,
		Operands:   c.Operands,
		Shapes:     c.Shapes,
		Pattern:    c.Pattern,
		Advice:     c.Advice,
		Reproducer: c.Reproducer,
		Position:   c.Position,
		Func:       c.wording.Func,
		Defined:    c.wording.Defined,
		CalledFrom: c.wording.CalledFrom,
		Neighbours: c.wording.Neighbours,
		OwnError:   c.wording.OwnError,
		Remedy:     c.wording.Remedy,
		Slopes:     c.slopes,
		Around:     c.around,
	}
}
