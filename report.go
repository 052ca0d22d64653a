package gradcheck

import (
	"fmt"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

// Verdict is the outcome of a check, or of one input.
type Verdict int

const (
	// Inconclusive means that differences cannot tell. It is the zero value, so
	// that nothing passes by default.
	Inconclusive Verdict = iota
	// Pass means that the gradient agrees with the differences.
	Pass
	// Fail means that the gradient is wrong by more than rounding can explain.
	Fail
	// Skipped marks an input that has no gradient to check, such as integer labels.
	Skipped
)

// String returns the name of the verdict's constant.
func (v Verdict) String() string {
	if v < Inconclusive || v > Skipped {
		return fmt.Sprintf("Verdict(%d)", int(v))
	}
	return [...]string{"Inconclusive", "Pass", "Fail", "Skipped"}[v]
}

// Report is the result of a check. Its fields are stable, though the wording of
// the sentences in them, and of String, HTML and BugReport, may change.
//
// The fields round-trip through encoding/json, with a figure that is not finite written
// as the string "NaN", "+Inf" or "-Inf". The pictures are not stored.
type Report struct {
	// Verdict is Fail if any input fails or there are Problems, Pass if every
	// input that is not skipped passes, and otherwise Inconclusive.
	Verdict Verdict
	Machine Machine // the machine whose gradient was judged
	Seed    uint64  // repeats the check, given to WithSeed

	Inputs   []InputReport // one for each input, in order
	Culprits []Culprit     // the faulty ops, if any were found

	// Problems are faults that belong to no one op's gradient: a machine that is
	// wrong though each op is right alone, or a rule that CheckOp found broken.
	Problems []string
	// Warnings point at likely mistakes that differences cannot see. They never
	// change the verdict.
	Warnings []string
	// Notes say what was unusual in how the check ran.
	Notes []string
	// Findings are the problems, the warnings and the notes, each with its kind. So is any other
	// thing that was found, which then stands in an input's Reason. They are empty in a report that
	// was stored without them.
	Findings []Finding `json:",omitempty"`

	path evidence.Sketch // from a failing input, through the first culprit, to an output
}

// Finding is something that a check has to say besides the comparison of the gradients.
type Finding struct {
	// Kind is a name that never changes, such as "unused-input". [Ignore] takes it, and
	// docs/findings.md explains each.
	Kind string
	Text string
}

// InputReport is the result for one input.
type InputReport struct {
	Name    string
	Shape   []int
	Verdict Verdict
	// Reason says why the input is Inconclusive or Skipped, and what to try, or
	// how it fails if no single element shows it.
	Reason string

	// Directions is the number of random directions along which the whole input
	// was checked. It is 0 for a check element by element.
	Directions int
	Checked    int        // elements that were compared one by one
	Wrong      int        // those of them that are wrong
	Mismatches []Mismatch // the wrong elements, worst first; at most 100
	Pattern    string     // the shape of the error in plain words, if one fits

	// Resolution is, for a Pass, the smallest error that the check would have
	// caught, relative to the Euclidean norm of this input's gradient. It is 0 if
	// that norm is 0. AbsResolution is the same error in absolute terms.
	Resolution, AbsResolution float64
	// Kinks names the nodes that sit exactly on a kink which this input moves.
	Kinks []string

	kinks    []string        // Kinks, as a sentence calls them
	evidence *evidence.Input // for the pictures; may be nil
}

// Mismatch is one wrong element of a gradient. The values are derivatives of
// the scalar that the outputs were reduced to.
type Mismatch struct {
	Index       []int   // the element's coordinates; empty for a scalar
	Analytic    float64 // backprop's value
	Numeric     float64 // the value from differences
	Uncertainty float64 // a bound on the error of Numeric
}

// Culprit is an op at which the error in a gradient enters.
type Culprit struct {
	Op       string  // the op's String()
	Node     string  // the name of its node
	Operands []int   // which of the op's inputs get a wrong gradient
	Shapes   [][]int // the shapes of all the op's inputs
	Pattern  string  // the shape of the error in plain words, if one fits
	Advice   string  // for a known fault of Gorgonia: what it is, and what to use instead

	// Reproducer is the source of a Go test file that checks the op alone.
	// Where the op or its gradient is the user's own, one line marked FILL IN is
	// left to complete.
	Reproducer string

	// Position is "file.go:42" where that is known. Under the gradcheck command it is the line that
	// made the node. Otherwise, for an op from ops_extra.NewOp, it is the line that made the op.
	Position string `json:",omitempty"`

	wording culpritWording
	slopes  *evidence.Slopes // for the plot of an elementwise op; may be nil
	around  evidence.Sketch  // the culprit and its neighbours
}

// culpritWording is what the text of a report says of a culprit besides its fields. It is stored in JSON,
// so that a report which is read back prints as it did. render.Culprit explains the fields.
type culpritWording struct {
	Func       string   `json:",omitempty"`
	Defined    string   `json:",omitempty"`
	CalledFrom []string `json:",omitempty"`
	Neighbours string   `json:",omitempty"`
	OwnError   string   `json:",omitempty"`
	Remedy     string   `json:",omitempty"`
}
