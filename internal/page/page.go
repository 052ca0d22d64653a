// Package page renders a finished report as HTML. It decides nothing.
//
// Jupyter strips style sheets and inline SVG from a notebook that it does not
// trust yet, so every style is an attribute and every drawing is an image in a
// data URI. An image cannot know the theme. Drawings are therefore translucent
// and hold no text, and all text takes the colour of its surroundings.
package page

import (
	"fmt"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

// Verdict is the name of a verdict.
type Verdict string

// The verdicts. Any other is shown like Inconclusive, under its own name.
const (
	Pass         Verdict = "Pass"
	Fail         Verdict = "Fail"
	Inconclusive Verdict = "Inconclusive"
	Skipped      Verdict = "Skipped"
)

// Report mirrors gradcheck.Report, as Input, Mismatch and Culprit mirror its
// parts. All their strings are plain text.
type Report struct {
	Verdict                   Verdict
	Machine                   string
	Seed                      uint64
	Inputs                    []Input
	Culprits                  []Culprit
	Problems, Warnings, Notes []string
	Path                      evidence.Sketch
}

// Input is the result for one input.
type Input struct {
	Name                       string
	Shape                      []int
	Verdict                    Verdict
	Reason, Pattern            string
	Directions, Checked, Wrong int
	Mismatches                 []Mismatch
	Resolution, AbsResolution  float64
	Kinks                      []string
	Evidence                   *evidence.Input
}

// Mismatch is one wrong element.
type Mismatch struct {
	Index                          []int
	Analytic, Numeric, Uncertainty float64
}

// Culprit is a faulty op.
type Culprit struct {
	Op, Node                    string
	Operands                    []int
	Shapes                      [][]int
	Pattern, Advice, Reproducer string
}

// The bytes that each part may take. The evidence on failing inputs gets what
// the others leave of the total, which keeps a whole page under 200 KB.
const (
	totalBudget    = 197_000
	tableBudget    = 50_000
	culpritsBudget = 42_000
	pathBudget     = 14_000
	messagesBudget = 9_000 // for each of the three kinds
)

// Fragment renders r as one element, which has no effect on the page around it.
func Fragment(r Report) string {
	// The classes keep MathJax away from names that hold dollar signs.
	const open = `<div class="tex2jax_ignore mathjax_ignore" style="` + frameStyle + `">`
	top := join(
		open,
		header(r),
		messages("Problems", r.Problems, red),
		inputTable(r.Inputs),
		messages("Warnings", r.Warnings, amber),
		culprits(r.Culprits),
		path(r.Path),
	)
	bottom := messages("Notes", r.Notes, hairline) + "</div>"
	return string(top + failures(r.Inputs, totalBudget-len(top)-len(bottom)) + bottom)
}

// Document renders r as a whole page, which follows the system's theme.
func Document(r Report) string {
	return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>gradcheck: ` + string(name(string(r.Verdict))) + `</title>
</head>
<body style="max-width:900px;margin:16px auto;padding:0 16px">
` + Fragment(r) + `
</body>
</html>
`
}

func header(r Report) markup {
	var origin markup = "gradcheck"
	if r.Machine != "" {
		origin += " · " + name(r.Machine) + " · seed " + markup(fmt.Sprint(r.Seed))
	}
	return div("display:flex;flex-wrap:wrap;align-items:center",
		span("font-size:17px;margin-right:12px", badge(r.Verdict)),
		span("font-size:17px;font-weight:600;margin-right:auto;padding-right:12px", headline(r)),
		span(quiet, origin),
	)
}

func headline(r Report) markup {
	tally := map[Verdict]int{}
	for _, in := range r.Inputs {
		tally[in.Verdict]++
	}
	judged := len(r.Inputs) - tally[Skipped]
	switch {
	case r.Verdict == Fail && tally[Fail] == 1 && judged == 1:
		return "The gradient is wrong"
	case r.Verdict == Fail && tally[Fail] > 0:
		return "Wrong gradient for " + count(tally[Fail]) + " of " + plural(judged, "input")
	case r.Verdict == Fail:
		return "The check found a fault"
	case judged == 0:
		return "Nothing was compared"
	case r.Verdict == Pass:
		return "Backprop agrees with the numerical gradient"
	case tally[Inconclusive] > 0 && judged > 1:
		return "No answer for " + count(tally[Inconclusive]) + " of " + plural(judged, "input")
	}
	return "The check reached no answer"
}

func messages(title markup, all []string, colour markup) markup {
	if len(all) == 0 {
		return ""
	}
	shown, left := within(messagesBudget, len(all), func(i int) markup {
		return div("margin:6px 0;padding:2px 10px;white-space:pre-wrap;border-left:3px solid "+colour, sentence(all[i]))
	})
	return heading(title) + shown + more(left)
}
