// Package vec holds the measures of float64 slices that the numerics share.
package vec

import (
	"math"
	"strconv"

	"gonum.org/v1/gonum/floats"
)

// Finite reports whether x is neither NaN nor infinite.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// Norm is the Euclidean norm. The plain sum of squares is several times faster than the scaled
// one, and right unless it overflows or underflows.
func Norm(x []float64) float64 {
	if sum := floats.Dot(x, x); sum > 1e-280 && sum < math.MaxFloat64 || math.IsNaN(sum) {
		return math.Sqrt(sum)
	}
	return floats.Norm(x, 2)
}

// RMS is the root mean square.
func RMS(x []float64) float64 { return Norm(x) / math.Sqrt(float64(len(x))) }

// Largest returns the largest finite size in x.
func Largest(x []float64) (m float64) {
	for _, v := range x {
		if a := math.Abs(v); a > m && a <= math.MaxFloat64 {
			m = a
		}
	}
	return m
}

// RoundToDigits returns x with a number of significant decimal digits.
func RoundToDigits(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64) // past the largest number, it gives ±Inf
	return rounded
}
