package values

import (
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// Expect returns an error that lists the differences, unless got has a shape and, row-major, each
// of its elements is within abs + rel·|want| of the wanted one. want is rounded to got's dtype.
func Expect(got G.Value, want []float64, shape []int, abs, rel float64) error {
	if err := Validate(got); err != nil {
		return failure.BadInput("the value to check %v", err)
	}
	if len(want) != Size(shape) {
		return failure.BadInput("want has %d values for the shape %s; give one for each element", len(want), ShapeString(shape))
	}
	if !slices.Equal([]int(got.Shape()), shape) {
		return fmt.Errorf("gradcheck: got shape %s, want %s", ShapeString(got.Shape()), ShapeString(shape))
	}
	const mostListed = 8
	var lines strings.Builder
	dtype := got.Dtype()
	wrong := 0
	for i, x := range Floats(got) {
		wanted := roundTo(dtype, want[i])
		isNear := !math.IsInf(wanted, 0) && math.Abs(x-wanted) <= abs+rel*math.Abs(wanted)
		if x == wanted || isNear {
			continue
		}
		wrong++
		if wrong <= mostListed {
			fmt.Fprintf(&lines, "\n  %v: got %s, want %s", Index(shape, i), Format(x, dtype), Format(wanted, dtype))
		}
	}
	if wrong == 0 {
		return nil
	}
	if wrong > mostListed {
		fmt.Fprintf(&lines, "\n  and %d more", wrong-mostListed)
	}
	return fmt.Errorf("gradcheck: %d of %d elements differ (absolute tolerance %v, relative %v)%s",
		wrong, len(want), abs, rel, lines.String())
}

func roundTo(dtype tensor.Dtype, x float64) float64 {
	switch dtype {
	case tensor.Float64:
		return x
	case tensor.Float32:
		return float64(float32(x))
	}
	return math.Round(x)
}
