package replay

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// The spacing at 1, and the smallest normal numbers, of the two precisions.
const (
	float32Eps       = 0x1p-23
	float32MinNormal = 0x1p-126
	float64Eps       = 0x1p-52
	float64MinNormal = 0x1p-1022
)

// kernelUlps is how many units in the last place (ulps) of its terms a kernel's value may differ from the
// op's. Gorgonia's float32 functions are good to two or three.
const kernelUlps = 8

// precision is the rounding of one dtype.
type precision struct {
	eps       float64
	minNormal float64
}

func precisionOf(dtype tensor.Dtype) precision {
	if dtype == tensor.Float32 {
		return precision{eps: float32Eps, minNormal: float32MinNormal}
	}
	return precision{eps: float64Eps, minNormal: float64MinNormal}
}

func (r *Replay) precisionAt(node int) precision { return precisionOf(r.base[node].Dtype()) }

// matches reports whether a kernel's value is the op's, to the rounding of terms of some size.
func (p precision) matches(kernelValue, opValue, termSize float64) bool {
	if math.Abs(kernelValue-opValue) <= kernelUlps*(p.eps*termSize+p.minNormal) || kernelValue == opValue {
		return true
	}
	// The op may overflow where the kernel, in float64, does not. The range ends near 1/minNormal.
	isInRange := math.Abs(kernelValue)*p.minNormal < 1
	return !vec.Finite(opValue) && !isInRange
}

// sumGrowth returns the factor for the size of the terms in a sum of n. With it, matches allows
// another half a unit in the last place for each addition.
func sumGrowth(n int) float64 { return 1 + float64(n)/(2*kernelUlps) }

// sizeOrOne returns |x|, or 1 for 0, so that it can be divided by.
func sizeOrOne(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Abs(x)
}
