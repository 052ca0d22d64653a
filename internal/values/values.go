// Package values converts between Gorgonia's values and flat float64 slices.
package values

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Form is all that there is to a value besides its elements.
type Form struct {
	Dtype  tensor.Dtype
	Shape  []int
	Scalar bool // a G.Scalar, not a tensor
}

// FormOf returns the form of v.
func FormOf(v G.Value) Form {
	_, scalar := v.(G.Scalar)
	return Form{v.Dtype(), slices.Clone([]int(v.Shape())), scalar}
}

// Size returns the number of elements.
func (f Form) Size() int { return Size(f.Shape) }

// As returns the form with another dtype.
func (f Form) As(dt tensor.Dtype) Form {
	f.Dtype = dt
	return f
}

// IsFloat reports whether dt is float32 or float64.
func IsFloat(dt tensor.Dtype) bool { return dt == tensor.Float64 || dt == tensor.Float32 }

// Supported reports whether values of dt can pass through a check.
func Supported(dt tensor.Dtype) bool {
	if dt.Type == nil {
		return false
	}
	k := dt.Kind()
	return k >= reflect.Bool && k <= reflect.Uint64 || IsFloat(dt)
}

// IsNil reports whether v is nil or holds a nil pointer.
func IsNil(v G.Value) bool {
	if v == nil {
		return true
	}
	r := reflect.ValueOf(v)
	return r.Kind() == reflect.Pointer && r.IsNil()
}

// Validate says why the other functions of this package cannot take v, if so.
// The message completes a sentence about v.
func Validate(v G.Value) error {
	if IsNil(v) {
		return errors.New("is nil")
	}
	if _, ok := v.(G.Scalar); ok {
		return nil
	}
	t, ok := v.(*tensor.Dense)
	switch {
	case !ok:
		return fmt.Errorf("is a %T, where a *tensor.Dense or one of Gorgonia's scalars is needed", v)
	case t.Dtype().Type == nil || t.MemSize() == 0 || Size(t.Shape()) <= 0:
		return fmt.Errorf("is empty (shape %v), where at least one element is needed", t.Shape())
	case !Supported(t.Dtype()):
		return fmt.Errorf("has the unsupported dtype %v, where float32, float64, an integer type or bool is needed", t.Dtype())
	}
	last := 0
	for axis, stride := range stridesOf(t) {
		last += stride * (t.Shape()[axis] - 1)
	}
	if held := int(t.MemSize() / t.Dtype().Size()); last >= held {
		return fmt.Errorf("has shape %s but only %d elements of data", ShapeString(t.Shape()), held)
	}
	return nil
}

// Format writes an element with the digits that its dtype needs.
func Format(x float64, dt tensor.Dtype) string {
	switch dt {
	case tensor.Float32:
		return strconv.FormatFloat(x, 'g', -1, 32)
	case tensor.Float64:
		return strconv.FormatFloat(x, 'g', -1, 64)
	case tensor.Bool:
		return strconv.FormatBool(x != 0)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

// FirstNonFinite returns the position of the first NaN or infinity, or -1.
func FirstNonFinite(data []float64) int {
	for i, x := range data {
		if !(math.Abs(x) <= math.MaxFloat64) {
			return i
		}
	}
	return -1
}

// Floats returns v's elements in row-major order. The result may share memory
// with v.
func Floats(v G.Value) []float64 {
	if t, ok := v.(*tensor.Dense); ok && t.Dtype() == tensor.Float64 && isPlain(t) {
		return t.Float64s()[:Size(t.Shape())] // the common case, with no reflection
	}
	switch data := elements(v).(type) {
	case []float64:
		return data
	case []float32:
		return convert[float64](data)
	default:
		r := reflect.ValueOf(data)
		out := make([]float64, r.Len())
		for i := range out {
			switch e := r.Index(i); {
			case e.CanInt():
				out[i] = float64(e.Int())
			case e.CanUint():
				out[i] = float64(e.Uint())
			case e.Bool():
				out[i] = 1
			}
		}
		return out
	}
}

// New makes a value of the form from data, rounding to its dtype. A float64
// tensor shares memory with data.
func (f Form) New(data []float64) G.Value {
	switch f.Dtype {
	case tensor.Float64:
		return f.Wrap(data)
	case tensor.Float32:
		return f.Wrap(convert[float32](data))
	}
	r := reflect.MakeSlice(reflect.SliceOf(f.Dtype.Type), len(data), len(data))
	for i, x := range data {
		switch e := r.Index(i); {
		case e.CanInt():
			e.SetInt(int64(x))
		case e.CanUint():
			e.SetUint(uint64(x))
		default:
			e.SetBool(x != 0)
		}
	}
	return f.Wrap(r.Interface())
}

// Zero returns a value of the form that is all zeros.
func (f Form) Zero() G.Value { return f.New(make([]float64, f.Size())) }

// Wrap makes a value of the form around a slice of its dtype.
func (f Form) Wrap(slice any) G.Value {
	if f.Scalar {
		switch s := slice.(type) {
		case []float64:
			return G.NewF64(s[0])
		case []float32:
			return G.NewF32(s[0])
		case []int:
			return G.NewI(s[0])
		case []int64:
			return G.NewI64(s[0])
		case []int32:
			return G.NewI32(s[0])
		case []uint8:
			return G.NewU8(s[0])
		case []bool:
			return G.NewB(s[0])
		}
	}
	if len(f.Shape) == 0 {
		return tensor.New(tensor.FromScalar(reflect.ValueOf(slice).Index(0).Interface()))
	}
	return tensor.New(tensor.WithShape(f.Shape...), tensor.WithBacking(slice))
}

// View returns a plain row-major value with v's elements, which it may share.
// Transposing or reshaping it leaves v alone.
func View(v G.Value) G.Value { return FormOf(v).Wrap(elements(v)) }

// Plain returns v if it is a plain row-major value, and otherwise its View.
func Plain(v G.Value) G.Value {
	if t, ok := v.(*tensor.Dense); ok && !isPlain(t) {
		return View(v)
	}
	return v
}

func isPlain(t *tensor.Dense) bool {
	return t.Dims() > 0 && !t.IsMaterializable() && isRowMajor(t.Shape(), stridesOf(t))
}

// Clone returns a plain row-major copy of v.
func Clone(v G.Value) G.Value { return CloneAs(v, FormOf(v)) }

// CloneAs is Clone into a form of v's dtype and size.
func CloneAs(v G.Value, f Form) G.Value {
	switch data := elements(v).(type) {
	case []float64:
		return f.Wrap(slices.Clone(data))
	case []float32:
		return f.Wrap(slices.Clone(data))
	default:
		r := reflect.ValueOf(data)
		return f.Wrap(reflect.AppendSlice(reflect.Zero(r.Type()), r).Interface())
	}
}

// AddTo adds data to the plain float value v, in place.
func AddTo(v G.Value, data []float64) {
	switch v := v.(type) {
	case *G.F64:
		*v += G.F64(data[0])
	case *G.F32:
		*v += G.F32(data[0])
	case *tensor.Dense:
		if v.Dtype() == tensor.Float64 {
			add(v.Float64s(), data)
		} else {
			add(v.Float32s(), data)
		}
	}
}

func add[T float32 | float64](to []T, data []float64) {
	for i, x := range data {
		to[i] += T(x)
	}
}

func convert[To, From float32 | float64](from []From) []To {
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = To(x)
	}
	return to
}

// elements returns v's elements as a row-major slice of its dtype. Gorgonia's
// ops misread views, and Materialize keeps column-major order, so the strides
// are followed here.
func elements(v G.Value) any {
	data := reflect.ValueOf(v.Data())
	if data.Kind() != reflect.Slice {
		return reflect.Append(reflect.Zero(reflect.SliceOf(data.Type())), data).Interface()
	}
	t := v.(*tensor.Dense)
	shape, size := t.Shape(), Size(t.Shape())
	strides := stridesOf(t)
	if isRowMajor(shape, strides) {
		return data.Slice(0, size).Interface()
	}
	out := reflect.MakeSlice(data.Type(), size, size)
	index, at := make([]int, len(shape)), 0
	for i := range size {
		out.Index(i).Set(data.Index(at))
		for axis := len(shape) - 1; axis >= 0; axis-- {
			at += strides[axis]
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			at -= strides[axis] * shape[axis]
			index[axis] = 0
		}
	}
	return out.Interface()
}

// stridesOf returns one stride an axis. Vector-like tensors may keep only one.
func stridesOf(t *tensor.Dense) []int {
	strides := t.Strides()
	if len(strides) == t.Dims() {
		return strides
	}
	stride := 1
	if len(strides) > 0 {
		stride = strides[0]
	}
	return slices.Repeat([]int{stride}, t.Dims())
}

func isRowMajor(shape, strides []int) bool {
	want := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] > 1 && strides[axis] != want {
			return false
		}
		want *= shape[axis]
	}
	return true
}
