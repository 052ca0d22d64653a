package gradcheck

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file holds the phrases that the renderings of a Report share. They are plain text.

// errorSize is how wrong a gradient is, over the elements that a report lists.
type errorSize struct {
	words    string  // they complete "The gradient is"; empty if no element is listed
	relative float64 // the norm of the error over that of the true gradient
}

const (
	// From minFactor on, the ratio of the norms is given in place of a share, if the cosine
	// between the gradients is minCosine or more. From plainFactor on, it is given anyway.
	minFactor, minCosine, plainFactor = 1.5, 0.5, 5
	// Within this share of its negative, a gradient has only the wrong sign.
	signSlack = 0.05
	// Below this share, a percentage is harder to read than a power of ten.
	minPercentage = 1e-5
)

func (in *InputReport) errorSize() errorSize {
	if len(in.Mismatches) == 0 {
		return errorSize{}
	}
	var analytic, numeric, difference, sum, uncertainty float64 // Euclidean norms
	for _, m := range in.Mismatches {
		analytic, numeric = math.Hypot(analytic, m.Analytic), math.Hypot(numeric, m.Numeric)
		difference, sum = math.Hypot(difference, m.Analytic-m.Numeric), math.Hypot(sum, m.Analytic+m.Numeric)
		uncertainty = math.Hypot(uncertainty, m.Uncertainty)
	}
	var cosine float64
	for _, m := range in.Mismatches {
		cosine += m.Analytic / analytic * (m.Numeric / numeric)
	}
	factor := minFactor
	if cosine < minCosine {
		factor = plainFactor
	}
	switch relative := difference / numeric; {
	case !(analytic <= math.MaxFloat64):
		return errorSize{"NaN or infinite", math.Inf(1)}
	case !(numeric <= math.MaxFloat64):
		return errorSize{"wrong", 0}
	case analytic == 0:
		return errorSize{"zero where it should not be", 1}
	case numeric <= uncertainty:
		return errorSize{plot.Number(in.Mismatches[0].Analytic, 3) + " where it should be zero", math.MaxFloat64}
	case analytic >= factor*numeric:
		return errorSize{plot.Number(analytic/numeric, 3) + " times too large", relative}
	case numeric >= factor*analytic:
		return errorSize{plot.Number(numeric/analytic, 3) + " times too small", relative}
	case sum <= signSlack*numeric:
		return errorSize{"of the wrong sign", relative}
	case relative < minPercentage:
		return errorSize{"off by " + plot.Number(relative, 2) + " of its size", relative}
	default:
		return errorSize{"off by " + plot.Number(100*relative, 3) + "%", relative}
	}
}

// worstInput returns the input with the largest relative error, or nil if none lists a
// wrong element. Errors within a percent count as equal, so that rounding does not choose.
func (r *Report) worstInput() (worst *InputReport) {
	for k := range r.Inputs {
		if in := &r.Inputs[k]; len(in.Mismatches) > 0 && (worst == nil || in.errorSize().relative/1.01 > worst.errorSize().relative) {
			worst = in
		}
	}
	return worst
}

// headline gives the outcome in a sentence without its full stop.
func (r *Report) headline() string {
	tally := map[Verdict]int{}
	for _, in := range r.Inputs {
		tally[in.Verdict]++
	}
	judged := len(r.Inputs) - tally[Skipped]
	switch worst := r.worstInput(); {
	case worst != nil:
		line := fmt.Sprintf("The gradient of %s is %s", plainText(worst.Name, maxName, ""), worst.errorSize().words)
		if 0 < worst.Wrong && worst.Wrong < worst.Checked {
			line += fmt.Sprintf(", in %d of %s compared", worst.Wrong, count(worst.Checked, "element"))
		}
		if tally[Fail] > 1 {
			line += fmt.Sprintf("; %d of %d inputs fail", tally[Fail], judged)
		}
		return line
	case r.Verdict == Fail && tally[Fail] > 0:
		return fmt.Sprintf("Wrong gradient for %d of %s", tally[Fail], count(judged, "input"))
	case r.Verdict == Fail:
		return "The check found a fault"
	case judged == 0:
		return "Nothing was compared"
	case r.Verdict == Pass:
		return "Backprop agrees with the numerical gradient"
	case tally[Inconclusive] > 0 && judged > 1:
		return fmt.Sprintf("No answer for %d of %d inputs", tally[Inconclusive], judged)
	}
	return "The check reached no answer"
}

// resolution says what error a passing input's check would have caught.
func (in *InputReport) resolution() string {
	switch {
	case in.Resolution > 0 && in.Resolution < 1:
		return fmt.Sprintf("a relative error of %s would have been caught", plot.Number(in.Resolution, 2))
	case in.AbsResolution < 1e-300:
		return "the gradient is zero, and any error, absolute or relative, would have been caught"
	}
	return fmt.Sprintf("the gradient is too near zero for a relative error, but an absolute one of %s would have been caught", plot.Number(in.AbsResolution, 2))
}

// kinkList names the nodes on a kink. A report that was stored has only the exported names.
func (in *InputReport) kinkList() string {
	if len(in.kinks) == len(in.Kinks) {
		return graph.Enumerate(in.kinks)
	}
	return graph.Enumerate(in.Kinks)
}

// digits returns enough significant digits to see the two values differ.
func (m Mismatch) digits() int {
	if gap := math.Abs(m.Analytic/m.Numeric - 1); gap > 0 && gap < 1e-3 {
		return min(17, 4+int(-math.Log10(gap)))
	}
	return 6
}

// funcName is the op as the user typed it. A report that was stored has only its String.
func (c Culprit) funcName() string {
	for _, n := range c.around {
		if n.Culprit {
			return n.Label
		}
	}
	return c.Op
}

// place says where the culprit is, and what it was given.
func (c Culprit) place() string {
	// A node with no name is called by its op, which has been given already, and a number.
	place := "node " + plainText(c.Node, maxName, "")
	if number, ok := strings.CutPrefix(c.Node, c.Op+" #"); ok {
		place = "node #" + number
	}
	if len(c.Operands) > 0 {
		place += fmt.Sprintf(", for its %s %s", plural(len(c.Operands), "input"), values.List(head(c.Operands)))
	}
	if len(c.Shapes) > 0 {
		place += "; input " + plural(len(c.Shapes), "shape")
		for _, shape := range head(c.Shapes) {
			place += " " + values.ShapeString(head(shape))
		}
	}
	return place
}

// head returns as many of a list's first items as a phrase takes.
func head[T any](list []T) []T { return slices.Clip(list[:min(len(list), textItems)]) }

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

func count(n int, noun string) string { return strconv.Itoa(n) + " " + plural(n, noun) }

// maxName is the most bytes that are shown of a name inside a phrase.
const maxName = 160

// plainText cuts s to about limit bytes, and spells out the characters that are invisible or
// would reorder the text around them, except those in keep.
func plainText(s string, limit int, keep string) string {
	var b strings.Builder
	for _, c := range s {
		switch {
		case b.Len() >= limit:
			return b.String() + "…"
		case unicode.IsGraphic(c) || strings.ContainsRune(keep, c):
			b.WriteRune(c)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return b.String()
}
