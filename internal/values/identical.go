package values

import (
	"bytes"
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Identical is [Same] for two valid values, at the speed of memory if they are the same bit for bit.
func Identical(a, b G.Value) bool {
	if x, y, alike := memoryOf(a, b); alike && bytes.Equal(x, y) {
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

// memoryOf returns the bytes of two values, if both are row-major tensors of one dtype and size.
func memoryOf(a, b G.Value) (first, second []byte, alike bool) {
	x, isTensor := a.(*tensor.Dense)
	y, isTensorToo := b.(*tensor.Dense)
	if !isTensor || !isTensorToo || !isPlain(x) || !isPlain(y) {
		return nil, nil, false
	}
	return x.Raw, y.Raw, x.Dtype() == y.Dtype() && Size(x.Shape()) == Size(y.Shape())
}

// NormAndIdentical returns the [Norm] of a float value, and whether it is [Identical] to another. It does
// both for one small block after another, so that the processor squares one block while it fetches the next.
func NormAndIdentical(v, other G.Value) (norm float64, identical bool) {
	const block = 1024 // elements
	x, y, alike := memoryOf(v, other)
	if !alike {
		return Norm(v), Identical(v, other)
	}
	numbers := NumbersOf(v)
	width := int(v.Dtype().Size())
	sameBits := true
	var sum float64
	for lo := 0; lo < numbers.Len(); lo += block {
		hi := min(lo+block, numbers.Len())
		sameBits = sameBits && bytes.Equal(x[lo*width:hi*width], y[lo*width:hi*width])
		if numbers.Single != nil {
			sum += sumOfSquares32(numbers.Single[lo:hi])
		} else {
			sum += floats.Dot(numbers.Double[lo:hi], numbers.Double[lo:hi])
		}
	}
	identical = sameBits || Identical(v, other) // 0 and −0 differ in their bits, and so may two NaNs
	if !isSafeSum(sum) {
		return Norm(v), identical
	}
	return math.Sqrt(sum), identical
}

// Rounding returns the largest difference that [Close] allows in a dtype, relative to the largest element.
func Rounding(dtype tensor.Dtype) float64 {
	if dtype == tensor.Float32 {
		return float32Rounding
	}
	return float64Rounding
}
