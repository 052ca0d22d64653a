package loop

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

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
	if factor := multiple(given, right); factor != 0 {
		return factor > 0 && factor <= 1
	}
	if !bothNonZero(given, right) {
		return false
	}
	limit := floats.Norm(values.Floats(given), math.Inf(1))
	cut := slices.Clone(values.Floats(right))
	for i, x := range cut {
		cut[i] = min(max(x, -limit), limit)
	}
	return same(given, values.FormOf(right).New(cut))
}

// multiple returns the factor by which given is right, or 0 if there is none.
func multiple(given, right G.Value) float64 {
	if !bothNonZero(given, right) {
		return 0
	}
	scaled := slices.Clone(values.Floats(right))
	sign := floats.Dot(values.Floats(given), scaled)
	factor := math.Copysign(values.Norm(given)/values.Norm(right), sign)
	floats.Scale(factor, scaled)
	if !same(given, values.FormOf(right).New(scaled)) {
		return 0
	}
	return factor
}

func bothNonZero(a, b G.Value) bool {
	return !isZero(a) && !isZero(b) && values.Size(a.Shape()) == values.Size(b.Shape())
}
