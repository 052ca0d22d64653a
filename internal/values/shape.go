package values

import (
	"slices"
	"strconv"
	"strings"
)

// Size returns the number of elements of a shape.
func Size(shape []int) int {
	size := 1
	for _, d := range shape {
		size *= d
	}
	return size
}

// Index returns the coordinates of the element at a row-major position.
func Index(shape []int, position int) []int {
	index := make([]int, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		index[axis] = position % shape[axis]
		position /= shape[axis]
	}
	return index
}

// SameLayout reports whether two shapes differ only in axes of length 1, which
// Gorgonia's gradients drop and add freely.
func SameLayout(a, b []int) bool {
	squeeze := func(s []int) []int {
		return slices.DeleteFunc(slices.Clone(s), func(d int) bool { return d == 1 })
	}
	return slices.Equal(squeeze(a), squeeze(b))
}

// List writes integers with commas between them.
func List(ints []int) string {
	words := make([]string, len(ints))
	for i, d := range ints {
		words[i] = strconv.Itoa(d)
	}
	return strings.Join(words, ", ")
}

// ShapeString writes a shape as Gorgonia does: (2, 3), or () for a scalar.
func ShapeString(shape []int) string { return "(" + List(shape) + ")" }
