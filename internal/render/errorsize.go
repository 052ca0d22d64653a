package render

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// The size of an error has one measure: the ratio of backprop's value to the numerical one. For an
// input, it is taken at the worst element. So the words agree with the bars, with the table of
// elements, and with the pattern "off by a constant factor".

// ratio returns backprop's value over the numerical one. It is not finite if that has no meaning.
func (m Mismatch) ratio() float64 {
	if m.mayBeZero() || !vec.Finite(m.Numeric) {
		return math.NaN()
	}
	return m.Analytic / m.Numeric
}

// mayBeZero reports whether the numerical value is too uncertain to be told from zero.
func (m Mismatch) mayBeZero() bool { return math.Abs(m.Numeric) <= m.Uncertainty }

// ratioText writes the ratio with enough digits to tell it from 1.
func (m Mismatch) ratioText() string {
	const (
		usual   = 4
		most    = 15
		extra   = 3    // shown from the first digit that differs
		nearOne = 0.01 // the usual digits show a larger distance
	)
	ratio := m.ratio()
	if !vec.Finite(ratio) {
		return "–"
	}
	fromOne := math.Abs(ratio - 1)
	if fromOne > 0 && fromOne < nearOne {
		return plot.Number(ratio, min(extra+int(-math.Log10(fromOne)), most))
	}
	return plot.Number(ratio, usual)
}

// size compares backprop's value with the true one, in words that complete "Backprop gives".
func (m Mismatch) size() string {
	if m.Analytic != 0 && vec.Finite(m.ratio()) {
		return m.ratioText() + " times the true value"
	}
	truth := plot.Number(m.Numeric, 4)
	if m.Numeric != 0 && m.mayBeZero() {
		truth = "0 ± " + plot.Number(m.Uncertainty, 1)
	}
	return plot.Number(m.Analytic, 4) + " in place of " + truth
}

// errorSize says how wrong an input's gradient is. It is empty if no wrong element is listed.
func (in *Input) errorSize() string {
	if len(in.Mismatches) == 0 {
		return ""
	}
	worst := in.Mismatches[0]
	if len(worst.Index) == 0 {
		return worst.size()
	}
	return worst.size() + " at its worst element"
}

// gap is how far apart the two values are. That of a NaN is infinite. It orders wrong elements better
// than the ratio does, which is huge wherever the true value happens to be near zero.
func (m Mismatch) gap() float64 {
	gap := math.Abs(m.Analytic - m.Numeric)
	if math.IsNaN(gap) {
		return math.Inf(1)
	}
	return gap
}

// worstInput returns the input with the worst element of all, or nil if none lists a wrong element.
func (r *Report) worstInput() *Input {
	// Errors within this ratio count as equal, so that rounding does not choose the input.
	const tieRatio = 1.01
	var worst *Input
	for k := range r.Inputs {
		in := &r.Inputs[k]
		if len(in.Mismatches) == 0 {
			continue
		}
		if worst == nil || in.Mismatches[0].gap()/tieRatio > worst.Mismatches[0].gap() {
			worst = in
		}
	}
	return worst
}
