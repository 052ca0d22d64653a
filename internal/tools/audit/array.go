package audit

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// array is row-major numbers. The formulas work on it, without Gorgonia.
type array = golden.Tensor

// shape is the lengths of the axes. A scalar has none.
type shape []int

func (s shape) size() int {
	n := 1
	for _, length := range s {
		n *= length
	}
	return n
}

func (s shape) String() string {
	if len(s) == 0 {
		return "scalar"
	}
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(s)), "[]"), " ", ",") + ")"
}

// indices yields the coordinates of each element, in row-major order.
func (s shape) indices() iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for i := range s.size() {
			at := make([]int, len(s))
			for axis := len(s) - 1; axis >= 0; axis-- {
				at[axis], i = i%s[axis], i/s[axis]
			}
			if !yield(at) {
				return
			}
		}
	}
}

// offset broadcasts: it ignores the coordinate on an axis of length 1, and all
// coordinates for a scalar.
func (s shape) offset(at []int) (i int) {
	for axis, length := range s {
		i *= length
		if length > 1 {
			i += at[axis]
		}
	}
	return i
}

// with returns a copy of list in which the given positions hold v.
func with(list []int, v int, positions ...int) []int {
	list = slices.Clone(list)
	for _, i := range positions {
		list[i] = v
	}
	return list
}

func get(a array, at ...int) float64 { return a.Data[shape(a.Shape).offset(at)] }

func tabulate(s shape, f func(at []int) float64) array {
	a := array{Shape: s}
	for at := range s.indices() {
		a.Data = append(a.Data, f(at))
	}
	return a
}

// lane returns the elements that differ from the one at the coordinates only on
// the given axes.
func lane(a array, at []int, axes ...int) (elements []float64) {
	lengths := make(shape, len(axes))
	for i, axis := range axes {
		lengths[i] = a.Shape[axis]
	}
	at = slices.Clone(at)
	for step := range lengths.indices() {
		for i, axis := range axes {
			at[axis] = step[i]
		}
		elements = append(elements, get(a, at...))
	}
	return elements
}

func allAxes(s shape) []int {
	axes := make([]int, len(s))
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// sample makes an array of each shape. The numbers are odd hundredths between -2
// and 2, so none is whole, and no two of the first 199 are tied.
func sample(shapes ...shape) []array {
	k := 0
	arrays := make([]array, len(shapes))
	for i, s := range shapes {
		arrays[i] = tabulate(s, func([]int) float64 {
			k++
			return float64(k*123%199*2-199) / 100
		})
	}
	return arrays
}

// mapped applies f to every element of the arrays.
func mapped(f func(float64) float64, arrays ...array) []array {
	out := make([]array, len(arrays))
	for i, a := range arrays {
		out[i] = tabulate(a.Shape, func(at []int) float64 { return f(get(a, at...)) })
	}
	return out
}

func vector(data ...float64) array { return array{Shape: shape{len(data)}, Data: data} }

func integers(s shape, data ...float64) array { return array{Shape: s, Data: data, Integer: true} }
