package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Worst returns an input's wrong elements, worst first. Where the fault shows only
// on elements that move together, it returns those that sit on the kink.
func Worst(in check.Input) []judge.Element {
	wrong := slices.DeleteFunc(slices.Clone(in.Elements), func(e judge.Element) bool { return !e.Wrong })
	if len(wrong) == 0 && in.Verdict == judge.Fail {
		wrong = slices.DeleteFunc(slices.Clone(in.Elements), func(e judge.Element) bool {
			return !e.OnKink || !(math.Abs(e.Claim-e.Numeric) > e.Tolerance)
		})
	}
	gap := func(e judge.Element) float64 {
		if math.IsNaN(e.Claim) {
			return math.Inf(1)
		}
		return math.Abs(e.Claim - e.Numeric)
	}
	slices.SortFunc(wrong, func(a, b judge.Element) int {
		return cmp.Or(cmp.Compare(gap(b), gap(a)), cmp.Compare(a.Position, b.Position))
	})
	return wrong
}

const nonFinitePattern = "gives NaN or Inf where the true gradient is finite"

// patternOf describes the k-th input's error, or returns "". A pattern must fit
// every element that was compared, the right ones too.
func patternOf(p *graph.Program, inputs []check.Input, k int) string {
	in := inputs[k]
	shape := p.Nodes[p.Inputs[k]].Form.Shape
	sure := slices.DeleteFunc(slices.Clone(in.Elements), func(e judge.Element) bool { return e.OnKink || math.IsNaN(e.Numeric) })
	wrong := slices.DeleteFunc(slices.Clone(sure), func(e judge.Element) bool { return !e.Wrong })
	fits := func(claim func(e judge.Element) float64) bool {
		return !slices.ContainsFunc(sure, func(e judge.Element) bool { return !(math.Abs(claim(e)-e.Numeric) <= 2*e.Tolerance) })
	}
	switch {
	case in.Misshapen != nil:
		return fmt.Sprintf("has shape %s for an input of shape %s", values.ShapeString(in.Misshapen), values.ShapeString(shape))
	case values.FirstNonFinite(in.Claim) >= 0:
		return nonFinitePattern
	case len(wrong) == 0 && in.OnKink:
		return "is wrong on a kink or a tie: no point nearby has the slope that it claims there"
	case len(wrong) == 0:
		return ""
	case !slices.ContainsFunc(in.Claim, func(g float64) bool { return g != 0 }):
		return "is all zeros where the true gradient is not"
	}
	for j, other := range inputs {
		if j != k && other.Verdict == judge.Fail && len(other.Claim) == len(in.Claim) && fits(func(e judge.Element) float64 { return other.Claim[e.Position] }) {
			return fmt.Sprintf("is swapped between inputs %d and %d", min(j, k), max(j, k))
		}
	}
	if fits(func(e judge.Element) float64 { return -e.Claim }) && math.Abs(wrong[0].Claim) > 4*wrong[0].Tolerance {
		return "has a flipped sign"
	}
	// One element fits any factor, so it counts only if it is the whole input.
	scaled := slices.DeleteFunc(slices.Clone(wrong), func(e judge.Element) bool { return e.Claim == 0 || e.Numeric == 0 })
	if len(scaled) > 1 || len(scaled) == len(in.Claim) {
		top := slices.MaxFunc(scaled, func(a, b judge.Element) int { return cmp.Compare(math.Abs(a.Numeric), math.Abs(b.Numeric)) })
		f := top.Claim / top.Numeric
		words := "is off by a constant factor: " + factor(f) + " times the true gradient"
		if fits(func(e judge.Element) float64 { return e.Claim / f }) {
			return words
		}
		if fits(func(e judge.Element) float64 { return cmp.Or(e.Claim/f, e.Numeric) }) {
			return words + ", where it is not wrongly zero"
		}
	}
	if len(shape) >= 2 && len(wrong) > 1 {
		rows, cols := shape[len(shape)-2], shape[len(shape)-1]
		for _, side := range [][2]int{{rows, cols}, {cols, rows}} {
			if fits(func(e judge.Element) float64 {
				within := e.Position % (rows * cols)
				return in.Claim[e.Position-within+within%side[1]*side[0]+within/side[1]]
			}) {
				return "is transposed"
			}
		}
	}
	dropped := func(e judge.Element) bool { return e.Claim == 0 }
	// Values that are only misplaced leave a zero only if there is a true zero to move.
	hasZero := slices.ContainsFunc(wrong, func(e judge.Element) bool { return math.Abs(e.Numeric) <= e.Tolerance })
	if (hasZero || !slices.ContainsFunc(wrong, dropped)) && misplaced(in.Claim, wrong) {
		return "has the right values, but misplaced"
	}
	if n := len(wrong); n <= 8 && 4*n <= len(sure) || n == 1 && len(sure) > 2 {
		if n == 1 {
			return "has one bad element among right ones"
		}
		return fmt.Sprintf("has a few bad elements (%d found) among right ones", n)
	}
	if !slices.ContainsFunc(wrong, func(e judge.Element) bool { return !dropped(e) }) {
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

// misplaced reports whether each wrong element's true value is claimed elsewhere,
// and chance is not enough to explain that.
func misplaced(claim []float64, wrong []judge.Element) bool {
	if len(wrong) < 2 {
		return false
	}
	sample, around := wrong[:min(len(wrong), 32)], 0
	for _, e := range sample {
		window, found := e.Err+1e-6*math.Abs(e.Numeric), false
		for _, g := range claim {
			if gap := math.Abs(g - e.Numeric); gap <= window {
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
	return slices.ContainsFunc(wrong, func(e judge.Element) bool { return math.Abs(e.Numeric) > e.Tolerance })
}
