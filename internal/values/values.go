// Package values converts between Gorgonia's values and flat float64 slices.
package values

import (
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

// Floats returns v's elements in row-major order. The result may share memory
// with v.
func Floats(v G.Value) []float64 {
	if t, ok := v.(*tensor.Dense); ok && t.Dtype() == tensor.Float64 && isPlain(t) {
		return t.Float64s()[:Size(t.Shape())] // the common case, with no reflection
	}
	switch scalar := v.(type) {
	case *G.F64:
		return []float64{float64(*scalar)}
	case *G.F32:
		return []float64{float64(*scalar)}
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

// Same reports whether a is a valid value with the elements of b. NaN equals NaN.
func Same(a, b G.Value) bool {
	return Validate(a) == nil && slices.EqualFunc(Floats(a), Floats(b), func(x, y float64) bool {
		return x == y || x != x && y != y
	})
}

// IsZero reports whether every element of v is 0.
func IsZero(v G.Value) bool {
	if data, ok := elements(v).([]float32); ok {
		return !slices.ContainsFunc(data, func(x float32) bool { return x != 0 })
	}
	return !slices.ContainsFunc(Floats(v), func(x float64) bool { return x != 0 })
}
