package values

import (
	"math"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// FirstNonFinite returns the position of the first NaN or infinity, or -1.
func FirstNonFinite(data []float64) int {
	for i, x := range data {
		if !(math.Abs(x) <= math.MaxFloat64) {
			return i
		}
	}
	return -1
}

// LeastFinite returns the position of the first NaN, or else of the first +Inf, or else of the
// first −Inf; -1 if there is none.
func LeastFinite(data []float64) int {
	at := -1
	for i, x := range data {
		switch {
		case x != x:
			return i
		case math.IsInf(x, 0) && (at < 0 || x > data[at]):
			at = i
		}
	}
	return at
}

// IsFinite reports whether v holds no NaN and no infinity.
func IsFinite(v G.Value) bool {
	return !IsFloat(v.Dtype()) || sumOfSquares(v) <= math.MaxFloat64 || FirstNonFinite(Floats(v)) < 0
}

// Norm returns the Euclidean norm of a float value, which is not finite if an element is not.
func Norm(v G.Value) float64 {
	if data, ok := singles(v); ok {
		return norm32(data)
	}
	return norm64(Floats(v))
}

func norm32(data []float32) float64 {
	if sum := sumOfSquares32(data); isSafeSum(sum) {
		return math.Sqrt(sum)
	}
	return Numbers{Single: data}.Norm()
}

func norm64(data []float64) float64 {
	if sum := floats.Dot(data, data); isSafeSum(sum) {
		return math.Sqrt(sum)
	}
	return floats.Norm(data, 2)
}

// isSafeSum reports whether a sum of squares has not overflowed, and is so large that the squares which
// underflow in float32 do not count.
func isSafeSum(sum float64) bool { return sum > 1e-25 && sum <= math.MaxFloat64 }

// singles returns the elements of a float32 value. A Watcher calls it for every learnable on every step,
// so an ordinary tensor is spared the reflection in Data.
func singles(v G.Value) (data []float32, isFloat32 bool) {
	if v.Dtype() != tensor.Float32 {
		return nil, false
	}
	if data, ok := plainSingles(v); ok {
		return data, true
	}
	return elements(v).([]float32), true
}

// sumOfSquares works in v's own dtype, with no copy, so it is fast and may overflow.
func sumOfSquares(v G.Value) float64 {
	if data, ok := singles(v); ok {
		return sumOfSquares32(data)
	}
	data := Floats(v)
	return floats.Dot(data, data)
}

func sumOfSquares32(data []float32) float64 {
	return float64(blas32.Dot(vector32(data), vector32(data)))
}

func vector32(data []float32) blas32.Vector { return blas32.Vector{N: len(data), Inc: 1, Data: data} }
