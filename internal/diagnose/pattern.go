package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// patternOf describes the k-th input's error, or returns "". A pattern must fit
// every element that was compared, the right ones too.
func patternOf(p *graph.Program, inputs []verify.Input, k int) string {
	in := inputs[k]
	shape := p.Nodes[p.Inputs[k]].Form.Shape
	sure := slices.DeleteFunc(slices.Clone(in.Elements), func(e verify.Comparison) bool { return e.Shift != 0 || e.Doubt != verify.NoDoubt })
	wrong := slices.DeleteFunc(slices.Clone(sure), func(e verify.Comparison) bool { return !e.Wrong })
	fits := func(analytic func(e verify.Comparison) float64) bool {
		return !slices.ContainsFunc(sure, func(e verify.Comparison) bool { return !(math.Abs(analytic(e)-e.Numeric) <= 2*e.Allowed()) })
	}
	switch {
	case in.Misshapen != nil:
		return fmt.Sprintf("has shape %s for an input of shape %s", values.ShapeString(in.Misshapen), values.ShapeString(shape))
	case in.NonFinite:
		return "gives NaN or Inf where the true gradient is finite"
	case len(wrong) == 0 && len(in.Kinks) > 0:
		return "is wrong on a kink or a tie: no point nearby has the slope that it gives there"
	case len(wrong) == 0:
		return ""
	case in.Norm == 0:
		return "is all zeros where the true gradient is not"
	}
	for j, other := range inputs {
		if j != k && other.Wrong && other.Analytic.Len() == in.Analytic.Len() && fits(func(e verify.Comparison) float64 { return other.Analytic.At(e.Position) }) {
			return fmt.Sprintf("is swapped between inputs %d and %d", min(j, k), max(j, k))
		}
	}
	if fits(func(e verify.Comparison) float64 { return -e.Analytic }) && math.Abs(wrong[0].Analytic) > 4*wrong[0].Allowed() {
		return "has a flipped sign"
	}
	// One element fits any factor, so it counts only if it is the whole input.
	scaled := slices.DeleteFunc(slices.Clone(wrong), func(e verify.Comparison) bool { return e.Analytic == 0 || e.Numeric == 0 })
	if len(scaled) > 1 || len(scaled) == in.Analytic.Len() {
		top := slices.MaxFunc(scaled, func(a, b verify.Comparison) int { return cmp.Compare(math.Abs(a.Numeric), math.Abs(b.Numeric)) })
		f := top.Analytic / top.Numeric
		words := "is off by a constant factor: " + factor(f) + " times the true gradient"
		if fits(func(e verify.Comparison) float64 { return e.Analytic / f }) {
			return words
		}
		if fits(func(e verify.Comparison) float64 { return cmp.Or(e.Analytic/f, e.Numeric) }) {
			return words + ", where it is not wrongly zero"
		}
	}
	if len(shape) >= 2 && len(wrong) > 1 {
		rows, cols := shape[len(shape)-2], shape[len(shape)-1]
		for _, side := range [][2]int{{rows, cols}, {cols, rows}} {
			if fits(func(e verify.Comparison) float64 {
				within := e.Position % (rows * cols)
				return in.Analytic.At(e.Position - within + within%side[1]*side[0] + within/side[1])
			}) {
				return "is transposed"
			}
		}
	}
	dropped := func(e verify.Comparison) bool { return e.Analytic == 0 }
	// Values that are only misplaced leave a zero only if there is a true zero to move.
	hasZero := slices.ContainsFunc(wrong, func(e verify.Comparison) bool { return math.Abs(e.Numeric) <= e.Allowed() })
	if (hasZero || !slices.ContainsFunc(wrong, dropped)) && misplaced(in.Analytic, wrong) {
		return "has the right values, but misplaced"
	}
	if n := len(wrong); n <= 8 && 4*n <= len(sure) || n == 1 && len(sure) > 2 {
		if n == 1 {
			return "has one bad element among right ones"
		}
		return fmt.Sprintf("has a few bad elements (%d found) among right ones", n)
	}
	if !slices.ContainsFunc(wrong, func(e verify.Comparison) bool { return !dropped(e) }) {
		return "is right in some elements and wrongly zero in the others"
	}
	return ""
}

// factor writes f with enough digits to tell it from 1.
func factor(f float64) string {
	digits := 4
	if gap := math.Abs(f - 1); gap < 0.01 {
		digits = min(15, 3+int(-math.Log10(gap)))
	}
	return fmt.Sprintf("%.*g", digits, f)
}

// misplaced reports whether each wrong element's true value is analyticed elsewhere,
// and chance is not enough to explain that.
func misplaced(analytic values.Numbers, wrong []verify.Comparison) bool {
	if len(wrong) < 2 {
		return false
	}
	sample, around := wrong[:min(len(wrong), 32)], 0
	for _, e := range sample {
		window, found := e.Uncertainty+e.RoundingBound+1e-6*math.Abs(e.Numeric), false
		for j := range analytic.Len() {
			if gap := math.Abs(analytic.At(j) - e.Numeric); gap <= window {
				found = true
			} else if gap <= 2*window {
				around++
			}
		}
		if !found {
			return false
		}
	}
	if 2*around > len(sample) {
		return false
	}
	return slices.ContainsFunc(wrong, func(e verify.Comparison) bool { return math.Abs(e.Numeric) > e.Allowed() })
}
