package render

import (
	"fmt"
	"math"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// This file holds the phrases that the renderings share. They are plain text.

// phraseItems is how many items of a list a phrase shows.
const phraseItems = 8

// headline gives the outcome in a sentence without its full stop. It names the cause, if that is known.
func (r *Report) headline() string {
	faults := r.faults()
	failed := r.countInputs(Fail)
	unanswered := r.countInputs(Inconclusive)
	judged := len(r.Inputs) - r.countInputs(Skipped)
	switch {
	case len(faults) == 1:
		return faultNames(faults) + " has a wrong gradient"
	case len(faults) > 1:
		return faultNames(faults) + " have wrong gradients"
	case r.NotFinite:
		return "A gradient is NaN or infinite"
	case r.Verdict == Fail && failed == 1:
		return "The gradient of " + r.namesWith(Fail) + " is wrong"
	case r.Verdict == Fail && failed > 1:
		return fmt.Sprintf("The gradient is wrong for %d of %d inputs", failed, judged)
	case r.Verdict == Fail:
		return "The check found a problem"
	case judged == 0:
		return "Nothing was compared"
	case r.Verdict == Pass && len(r.Warnings) > 0:
		return "The check passed, with " + words.Count(len(r.Warnings), "warning")
	case r.Verdict == Pass:
		return "Backprop agrees with the numerical gradient"
	case unanswered > 0 && judged > 1:
		return fmt.Sprintf("The check has no answer for %d of %d inputs", unanswered, judged)
	}
	return "The check has no answer"
}

// run names the machine and the seed, which are what it takes to repeat a check.
func (r *Report) run() string { return fmt.Sprintf("on the %s, seed %d", r.Machine, r.Seed) }

// result says how large the input's error is, how it was checked, and what came of that. It is empty
// if nothing was compared.
func (in *Input) result() string {
	how := in.method()
	switch {
	case how == "":
		return in.errorSize()
	case len(in.Mismatches) > 0:
		return in.errorSize() + "; " + how
	case in.Verdict == Pass:
		return how + "; " + in.resolution()
	}
	return how
}

// method says how an input was checked and, if it fails, how many elements are wrong.
func (in *Input) method() string {
	elements := words.Count(values.Size(in.Shape), "element")
	switch {
	case in.Checked == 0 && in.Directions == 0:
		return ""
	case in.Wrong > 0 && in.Checked < values.Size(in.Shape):
		return fmt.Sprintf("%d of %s checked, %d wrong", in.Checked, elements, in.Wrong)
	case in.Wrong > 0:
		return fmt.Sprintf("%s checked, %d wrong", words.Count(in.Checked, "element"), in.Wrong)
	case in.Directions > 0:
		return elements + " checked along " + words.Count(in.Directions, "random direction")
	}
	return words.Count(in.Checked, "element") + " checked"
}

// resolution says what error the check of a passing input can detect.
func (in *Input) resolution() string {
	const negligible = 1e-300
	switch {
	case in.hasRelativeResolution():
		return "detects a relative error of " + plot.Number(in.Resolution, 2)
	case in.AbsResolution < negligible:
		return "the gradient is zero, so any error would be detected"
	}
	return "the gradient is near zero; detects an absolute error of " + plot.Number(in.AbsResolution, 2)
}

// hasRelativeResolution is false if the gradient is too near zero for a relative error to mean anything.
func (in *Input) hasRelativeResolution() bool { return in.Resolution > 0 && in.Resolution < 1 }

// kinkSentence names the nodes that sit on a kink. It is empty if there are none.
func kinkSentence(nodes []string) string {
	if len(nodes) == 0 {
		return ""
	}
	return "A kink was met at " + words.Enumerate(nodes) + "."
}

// patternSentence gives the shape of an input's error. It is empty if a culprit has the same, which
// has then been said.
func (r *Report) patternSentence(in *Input) string {
	isSaid := len(r.Culprits) > 0 && r.Culprits[0].Pattern == in.Pattern
	if in.Pattern == "" || isSaid {
		return ""
	}
	return "The gradient " + in.Pattern + "."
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

// shortList writes the first numbers of a list, with commas.
func shortList(list []int) string { return values.List(first(list, phraseItems)) }
