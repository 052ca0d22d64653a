package values

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
)

// The largest differences that count as rounding, relative to a value's largest element.
const (
	float64Rounding = 1e-9
	float32Rounding = 1e-4
)

// Close reports whether two results of one computation differ only by rounding.
func Close(got, want G.Value) bool {
	tolerance := float64Rounding
	if want.Dtype() == G.Float32 {
		tolerance = float32Rounding
	}
	wanted := Floats(want)
	var largest float64
	for _, v := range wanted {
		largest = max(largest, math.Abs(v))
	}
	return slices.EqualFunc(Floats(got), wanted, func(a, b float64) bool {
		return a == b || math.Abs(a-b) <= tolerance*largest
	})
}
