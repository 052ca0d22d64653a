package gradcheck

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gradcheck/gradcheck/internal/render"
)

// String returns the report as plain text, with long lists cut.
func (r *Report) String() string { return r.describe().Text() }

// HTML returns the report as a fragment of HTML, which gophernotes shows by itself. A
// failure comes with the size of the error, heat maps of the gradient, the error against the
// step size, and the path through the graph to the culprit. A pass shows the gradient.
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
func (r *Report) Err() error { return r.errorAt("") }

// errorAt is Err, with the place of a failure after its first words.
func (r *Report) errorAt(place string) error {
	switch {
	case r == nil:
		return errors.New("gradcheck: no report")
	case r.Verdict == Pass:
		return nil
	case r.Verdict == Fail:
		return fmt.Errorf("%w%s%s", ErrWrongGradient, place, r.describe().Grounds(render.Fail))
	}
	return fmt.Errorf("gradcheck: inconclusive%s", r.describe().Grounds(render.Inconclusive))
}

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
		Notes:    r.Notes,
	}
	for _, in := range r.Inputs {
		page.Inputs = append(page.Inputs, in.describe())
	}
	for _, c := range r.Culprits {
		page.Culprits = append(page.Culprits, c.describe())
	}
	return page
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
		Around:     c.around,
	}
}
