package render

import (
	"fmt"
	"math"
	"strings"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// This file holds the phrases that the renderings share. They are plain text.

// phraseItems is how many items of a list a phrase shows.
const phraseItems = 8

// headline gives the outcome in a sentence without its full stop.
func (r *Report) headline() string {
	failed := r.countInputs(Fail)
	unanswered := r.countInputs(Inconclusive)
	judged := len(r.Inputs) - r.countInputs(Skipped)
	worst := r.WorstInput()
	switch {
	case worst != nil && failed > 1:
		return fmt.Sprintf("%s; %d of %d inputs fail", worst.headline(), failed, judged)
	case worst != nil:
		return worst.headline()
	case r.Verdict == Fail && failed > 0:
		return fmt.Sprintf("Wrong gradient for %d of %s", failed, words.Count(judged, "input"))
	case r.Verdict == Fail:
		return "The check found a fault"
	case judged == 0:
		return "Nothing was compared"
	case r.Verdict == Pass:
		return "Backprop agrees with the numerical gradient"
	case unanswered > 0 && judged > 1:
		return fmt.Sprintf("No answer for %d of %d inputs", unanswered, judged)
	}
	return "The check reached no answer"
}

// headline says how wrong the gradient of an input with mismatches is.
func (in *Input) headline() string {
	line := fmt.Sprintf("The gradient of %s is %s", shortName(in.Name), in.errorSize().words)
	if 0 < in.Wrong && in.Wrong < in.Checked {
		line += fmt.Sprintf(", in %d of %s compared", in.Wrong, words.Count(in.Checked, "element"))
	}
	return line
}

// resolution says what error a passing input's check would have caught.
func (in *Input) resolution() string {
	const negligible = 1e-300
	switch {
	case in.Resolution > 0 && in.Resolution < 1:
		return fmt.Sprintf("a relative error of %s would have been caught", plot.Number(in.Resolution, 2))
	case in.AbsResolution < negligible:
		return "the gradient is zero, and any error, absolute or relative, would have been caught"
	}
	return fmt.Sprintf(
		"the gradient is too near zero for a relative error, but an absolute one of %s would have been caught",
		plot.Number(in.AbsResolution, 2))
}

// digits returns enough significant digits to see the two values differ.
func (m Mismatch) digits() int {
	const (
		usual    = 6
		most     = 17   // these tell any two float64 values apart
		extra    = 4    // shown after the digits that the values share
		smallGap = 1e-3 // the usual digits show a larger one
	)
	gap := math.Abs(m.Analytic/m.Numeric - 1)
	if gap > 0 && gap < smallGap {
		shared := int(-math.Log10(gap))
		return min(shared+extra, most)
	}
	return usual
}

// funcName is the op as the user typed it. A report that was stored has only the op's String.
func (c Culprit) funcName() string {
	for _, n := range c.Around {
		if n.Culprit {
			return n.Label
		}
	}
	return c.Op
}

// place says where the culprit is, and what it was given.
func (c Culprit) place() string {
	place := "node " + shortName(c.Node)
	// A node with no name is called by its op, which has been given already, and a number.
	number, unnamed := strings.CutPrefix(c.Node, c.Op+" #")
	if unnamed {
		place = "node #" + number
	}
	if len(c.Operands) > 0 {
		place += fmt.Sprintf(", for its %s %s", words.Plural(len(c.Operands), "input"), shortList(c.Operands))
	}
	if len(c.Shapes) > 0 {
		place += "; input " + words.Plural(len(c.Shapes), "shape")
	}
	for _, shape := range first(c.Shapes, phraseItems) {
		place += " " + values.ShapeString(first(shape, phraseItems))
	}
	return place
}

// shortList writes the first numbers of a list, with commas.
func shortList(list []int) string { return values.List(first(list, phraseItems)) }
