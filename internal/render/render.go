// Package render writes the result of a check as plain text, Markdown, HTML or the text of an error.
//
// All of them are made from one description, a [Report]. It is plain data. It may come from a file or have been
// edited by a user, so no rendering assumes that its fields agree with each other, and none changes it.
package render

import "github.com/gradcheck/gradcheck/internal/evidence"

// Verdict is the name of an outcome, as it is shown.
type Verdict string

// The verdicts that the renderings tell apart. Any other is shown by its name alone.
const (
	Inconclusive Verdict = "Inconclusive"
	Pass         Verdict = "Pass"
	Fail         Verdict = "Fail"
	Skipped      Verdict = "Skipped"
)

// Report describes the page of one check. Fields without a comment, here and in the types below, mean what they
// do in gradcheck.Report.
type Report struct {
	Missing bool // there is no report, because the check returned an error
	Verdict Verdict
	Machine string
	Seed    uint64

	Inputs   []Input
	Culprits []Culprit
	Path     evidence.Sketch // from a failing input, through the first culprit, to an output

	NotFinite bool // a problem says that a gradient holds a NaN or an infinity

	Problems []string
	Warnings []string
	Notes    []string
	// CulpritNotes are the notes that may explain a culprit. They stand beside it, and not in Notes.
	CulpritNotes []string
}

// Input describes the result for one input.
type Input struct {
	Name    string
	Shape   []int
	Verdict Verdict
	Reason  string

	Directions int
	Checked    int
	Wrong      int
	Mismatches []Mismatch // worst first
	Pattern    string

	Resolution    float64
	AbsResolution float64
	Kinks         []string        // the nodes that sit on a kink, as a sentence calls them
	Evidence      *evidence.Input // for the pictures; may be nil
}

// Mismatch describes one wrong element of a gradient.
type Mismatch struct {
	Index       []int
	Analytic    float64
	Numeric     float64
	Uncertainty float64
}

// Culprit describes an op at which the error in a gradient enters.
type Culprit struct {
	Op         string
	Node       string
	Operands   []int
	Shapes     [][]int
	Pattern    string
	Advice     string
	Reproducer string
	Position   string

	// Any of the rest may be empty.
	Func       string           // the op as a user writes it: "G.Log2"
	Defined    string           // the line that made the op with NewOp
	CalledFrom []string         // the lines that led to Position, innermost first
	Neighbours string           // the nearest named nodes: "after w60, before logits"
	OwnError   string           // a sentence that gives one wrong derivative of the op
	Remedy     string           // what to change in the op's backward pass
	Slopes     *evidence.Slopes // of an elementwise op
	Around     evidence.Sketch  // the culprit and its neighbours
}

// countInputs returns how many inputs have a verdict.
func (r *Report) countInputs(v Verdict) int {
	n := 0
	for _, in := range r.Inputs {
		if in.Verdict == v {
			n++
		}
	}
	return n
}

// isUrgent reports whether an input keeps the check from passing.
func (in *Input) isUrgent() bool { return in.Verdict == Fail || in.Verdict == Inconclusive }

// wrongElements returns how many elements are wrong, whether they are listed or not.
func (in *Input) wrongElements() int {
	return max(in.Wrong, len(in.Mismatches))
}

// first returns the first n items of a list, or all of a shorter one.
func first[T any](list []T, n int) []T {
	n = min(n, len(list))
	return list[:n:n]
}
