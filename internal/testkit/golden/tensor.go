package golden

import (
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Tensor is row-major numbers with a shape. An empty shape is a scalar's.
type Tensor struct {
	Shape   []int
	Data    []float64
	Integer bool
}

// Layout is a way to store a tensor.
type Layout string

// The layouts.
const (
	Plain      Layout = "plain"
	Transposed Layout = "transposed" // a view of storage whose axes are reversed
	Sliced     Layout = "sliced"     // a view that leaves out both ends of the last axis
)

// Value returns the tensor in the given dtype, or in int if it is of integers
// and dtype is a float. A shape that tensor's views cannot keep is stored plainly.
func (x Tensor) Value(dtype tensor.Dtype, layout Layout) G.Value {
	if x.Integer && (dtype == tensor.Float32 || dtype == tensor.Float64) {
		dtype = tensor.Int
	}
	element := func(v float64) any { return reflect.ValueOf(v).Convert(dtype.Type).Interface() }
	if len(x.Shape) == 0 {
		return G.NewConstant(element(x.Data[0])).Value()
	}
	t := blank(x.Shape, dtype, layout)
	for i, v := range x.Data {
		must(t.SetAt(element(v), coordinates(x.Shape, i)...))
	}
	return t
}

func blank(shape []int, dtype tensor.Dtype, layout Layout) *tensor.Dense {
	stored, last := slices.Clone(shape), len(shape)-1
	switch {
	case layout == Transposed && last > 0:
		slices.Reverse(stored)
		t := tensor.New(tensor.Of(dtype), tensor.WithShape(stored...))
		must(t.T())
		return t
	case layout == Sliced && shape[last] > 1:
		stored[last] += 2
		cuts := make([]tensor.Slice, len(shape))
		cuts[last] = G.S(1, 1+shape[last])
		view, err := tensor.New(tensor.Of(dtype), tensor.WithShape(stored...)).Slice(cuts...)
		must(err)
		return view.(*tensor.Dense)
	}
	return tensor.New(tensor.Of(dtype), tensor.WithShape(stored...))
}

// Elements returns a value's elements in row-major order.
func Elements(v G.Value) []float64 {
	widen := func(element any) float64 {
		return reflect.ValueOf(element).Convert(tensor.Float64.Type).Float()
	}
	t, ok := v.(*tensor.Dense)
	if !ok || t.IsScalar() {
		return []float64{widen(v.Data())}
	}
	data := make([]float64, t.Shape().TotalSize())
	for i := range data {
		element, err := t.At(coordinates(t.Shape(), i)...)
		must(err)
		data[i] = widen(element)
	}
	return data
}

func coordinates(shape []int, i int) []int {
	at := make([]int, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		at[axis], i = i%shape[axis], i/shape[axis]
	}
	return at
}

// must is for calls that can fail only if this package is wrong.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
