package loop

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// This file tells how the gradient that a solver is given relates to that of one run. A loop that
// clips asks on every step, so nothing here copies a gradient.

// unclip returns given, with each gradient that is a clipped one of unclipped replaced by that.
func unclip(given, unclipped []G.Value) []G.Value {
	restored := slices.Clone(given)
	for k := range given {
		if isClipped(given[k], unclipped[k]) {
			restored[k] = unclipped[k]
		}
	}
	return restored
}

// isClipped reports whether given is right scaled down, as clipping by norm leaves it, or with its
// largest elements cut to one size, as clipping by value does. Zeros are neither.
func isClipped(given, right G.Value) bool {
	if !canCompare(given, right) {
		return false
	}
	if factor := multiple(given, right); factor != 0 {
		return factor > 0 && factor <= 1+values.Rounding(given.Dtype())
	}
	return isScaledAndCut(given, right, 1, largest(given))
}

// looksEdited reports whether given is right after one of the usual edits: scaling, clipping, weight
// decay, or a change to a few elements. The gradient of another batch is none of these.
func looksEdited(given, right, weight G.Value) bool {
	if !canCompare(given, right) {
		return true
	}
	got := values.Floats(given)
	if len(got) == 1 { // any single number is some other one scaled
		return false
	}
	change := floats.SubTo(make([]float64, len(got)), got, values.Floats(right))
	var unchanged int
	for j := range got {
		if got[j] != 0 && change[j] == 0 {
			unchanged++
		}
	}
	isDecay := !values.IsZero(weight) && multiple(values.FormOf(given).New(change), weight) != 0
	return isDecay || 2*unchanged >= len(got) || multiple(given, right) != 0 || isClipped(given, right)
}

// wholeMultiple returns the whole number by which given is right, or 0 if there is none.
func wholeMultiple(given, right G.Value) int {
	const most, tolerance = 1e6, 1e-3
	if !canCompare(given, right) {
		return 0
	}
	factor := multiple(given, right)
	if factor < 0 || factor > most || math.Abs(factor-math.Round(factor)) > tolerance {
		return 0
	}
	return int(math.Round(factor))
}

// multiple returns the factor by which given is right, or 0 if there is none.
func multiple(given, right G.Value) float64 {
	reference := values.NumbersOf(right)
	j := reference.Largest()
	factor := values.NumbersOf(given).At(j) / reference.At(j)
	if !isScaledAndCut(given, right, factor, math.Inf(1)) {
		return 0
	}
	return factor
}

// isScaledAndCut reports whether given is factor·right cut to ±limit, but for rounding.
func isScaledAndCut(given, right G.Value, factor, limit float64) bool {
	got := values.NumbersOf(given)
	reference := values.NumbersOf(right)
	tolerance := values.Rounding(given.Dtype()) * largest(given)
	for j := range got.Len() {
		want := factor * reference.At(j)
		if math.Abs(want) > limit {
			want = math.Copysign(limit, want)
		}
		if !(math.Abs(got.At(j)-want) <= tolerance) {
			return false
		}
	}
	return true
}

func largest(v G.Value) float64 {
	numbers := values.NumbersOf(v)
	return math.Abs(numbers.At(numbers.Largest()))
}

// canCompare reports whether two gradients have one size, and neither is missing or all zeros.
func canCompare(a, b G.Value) bool {
	if a == nil || b == nil {
		return false
	}
	return values.Size(a.Shape()) == values.Size(b.Shape()) && !values.IsZero(a) && !values.IsZero(b)
}

// isOfAnEarlierRun reports whether some gradients owe nothing to the last run. That is how a right
// step looks after a prediction on a second machine of the whole graph: without BindDualValues, that
// machine fills the gradient nodes and leaves the solver's gradients alone.
//
// A sum of runs is ruled out by an element that is no sum with the last run's. An edit is ruled out
// by the signs: scaling, clipping and normalising keep them all or turn them all. An edit of a
// few elements leaves the others equal.
func isOfAnEarlierRun(params []*param) bool {
	const unchangedShare = 10 // two batches may give one element in ten alike, by chance
	var noSum, mixedSigns bool
	for _, p := range params {
		if !canCompare(p.Grad, p.Computed) {
			continue
		}
		given := values.NumbersOf(p.Grad)
		last := values.NumbersOf(p.Computed)
		equal := 0
		kept := false
		turned := false
		for j := range given.Len() {
			product := given.At(j) * last.At(j)
			if product > 0 && given.At(j) == last.At(j) {
				equal++
			}
			kept = kept || product > 0
			turned = turned || product < 0
			noSum = noSum || !mayBeSum(given.At(j), last.At(j), p.Grad.Dtype())
		}
		if equal > given.Len()/unchangedShare {
			return false
		}
		mixedSigns = mixedSigns || kept && turned
	}
	return noSum && mixedSigns
}

// mayBeSum reports whether total can be the rounded sum of term and some other number of a dtype. A
// total that is much smaller than term can be only if its last digits are zeros.
func mayBeSum(total, term float64, dtype tensor.Dtype) bool {
	if !(math.Abs(total) < math.Abs(term)/2) {
		return true
	}
	// The other number is within a factor of 2 of −term, so both subtractions are exact for a true sum.
	other := total - term
	if dtype == tensor.Float32 {
		other = float64(float32(other))
	}
	return other+term == total
}
