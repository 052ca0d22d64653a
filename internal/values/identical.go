package values

import (
	"bytes"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Identical is [Same] for two valid values, at the speed of memory if they are the same bit for bit.
func Identical(a, b G.Value) bool {
	x, isTensor := a.(*tensor.Dense)
	y, isTensorToo := b.(*tensor.Dense)
	sameLayout := isTensor && isTensorToo && isPlain(x) && isPlain(y) && x.Dtype() == y.Dtype()
	if sameLayout && bytes.Equal(x.Raw, y.Raw) {
		return true
	}
	first := NumbersOf(a)
	second := NumbersOf(b)
	if first.Len() != second.Len() {
		return false
	}
	for j := range first.Len() {
		u := first.At(j)
		v := second.At(j)
		if u != v && (u == u || v == v) {
			return false
		}
	}
	return true
}

// Rounding returns the largest difference that [Close] allows in a dtype, relative to the largest element.
func Rounding(dtype tensor.Dtype) float64 {
	if dtype == tensor.Float32 {
		return float32Rounding
	}
	return float64Rounding
}
