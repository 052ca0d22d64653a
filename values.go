package gradcheck

import (
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
)

// NewTensor makes a value from a copy of a number or of a row-major slice. The element
// type, such as float32, float64 or int, gives the dtype. Without dims, a number makes a
// scalar and a slice makes a vector.
//
// Like mat.NewDense, it panics if elements and dims disagree. It also panics on an empty
// slice, and on a type that is not a float, an integer or bool.
func NewTensor(elements any, dims ...int) G.Value {
	data := reflect.ValueOf(elements)
	if !data.IsValid() {
		panic("gradcheck: NewTensor was given nil; pass a number or a slice of numbers")
	}
	form := values.Form{Shape: slices.Clone(dims)}
	if data.Kind() == reflect.Slice {
		data = reflect.AppendSlice(reflect.Zero(reflect.SliceOf(data.Type().Elem())), data)
		if len(dims) == 0 {
			form.Shape = []int{data.Len()}
		}
	} else {
		data = reflect.Append(reflect.Zero(reflect.SliceOf(data.Type())), data)
		form.Scalar = len(dims) == 0
	}
	form.Dtype = tensor.Dtype{Type: data.Type().Elem()}
	if !values.Supported(form.Dtype) || form.Dtype.PkgPath() != "" {
		panic(fmt.Sprintf("gradcheck: NewTensor cannot take a %T; pass a float, an integer or a bool, or a slice of them", elements))
	}
	if data.Len() != form.Size() || slices.ContainsFunc(form.Shape, func(d int) bool { return d <= 0 }) {
		panic(fmt.Sprintf("gradcheck: NewTensor has %d values for the shape %s; give a positive size for each axis and one value for each element",
			data.Len(), values.ShapeString(form.Shape)))
	}
	return form.Wrap(data.Interface())
}

// RandomInputs returns a value of each shape; an empty shape gives a scalar. The elements
// have both signs and sizes between 0.1 and 2, which keeps them off the kinks and poles at 0.
// No two are alike, within a value or across them, and every call gives the same ones.
//
// Like [NewTensor], it panics on a length that is not positive. It also panics unless dt is
// float32 or float64, and for more than 15 million elements in float32.
func RandomInputs(dt tensor.Dtype, shapes ...[]int) []G.Value {
	if !values.IsFloat(dt) {
		panic(fmt.Sprintf("gradcheck: RandomInputs cannot make the dtype %v; pass G.Float32 or G.Float64, and make other values with NewTensor", dt))
	}
	total := 0
	for _, shape := range shapes {
		if slices.ContainsFunc(shape, func(length int) bool { return length <= 0 }) {
			panic(fmt.Sprintf("gradcheck: RandomInputs was given the shape %s; give a positive size for each axis", values.ShapeString(shape)))
		}
		total += values.Size(shape)
	}
	data := distinct(total, dt)
	inputs := make([]G.Value, len(shapes))
	for k, shape := range shapes {
		form := values.Form{Dtype: dt, Shape: slices.Clone(shape), Scalar: len(shape) == 0}
		inputs[k] = form.New(slices.Clip(data[:form.Size()]))
		data = data[form.Size():]
	}
	return inputs
}

// distinct returns n numbers in random order. Each size comes from a stretch of the range
// that is its own, so they lie far apart, and the signs alternate from the largest down.
func distinct(n int, dt tensor.Dtype) []float64 {
	const low, high, seed = 0.1, 2, draw.Seed(1)
	const mostInFloat32 = 15_000_000 // for neighbours of one sign to be two float32 numbers apart
	if dt == tensor.Float32 && n > mostInFloat32 {
		panic(fmt.Sprintf("gradcheck: RandomInputs cannot make %d different float32 values; use G.Float64, or smaller shapes", n))
	}
	data := make([]float64, n)
	for rank, i := range seed.Rand().Perm(n) {
		data[i] = high - (high-low)*(float64(rank)+0.25+0.5*seed.Uniform(rank))/float64(n)
		if rank%2 == 1 {
			data[i] = -data[i]
		}
	}
	return data
}
