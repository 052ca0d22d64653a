package ops_extra

import (
	"fmt"
	"slices"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

type number interface {
	float | int | int32 | int64 | uint8
}

// newValue64 returns zeros of the given shape, and their storage.
func newValue64(shape tensor.Shape) (G.Value, []float64) {
	if len(shape) == 0 {
		v := G.NewF64(0)
		return v, unsafe.Slice((*float64)(v), 1)
	}
	t := tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(shape...))
	return t, t.Float64s()
}

// newValue32 is newValue64 for float32.
func newValue32(shape tensor.Shape) (G.Value, []float32) {
	if len(shape) == 0 {
		v := G.NewF32(0)
		return v, unsafe.Slice((*float32)(v), 1)
	}
	t := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
	return t, t.Float32s()
}

func fresh[T float](n int) []T { return make([]T, n) }

func readAll[T float](values []G.Value, alloc func(int) []T) ([][]T, error) {
	all := make([][]T, len(values))
	for i, v := range values {
		var err error
		if all[i], err = read(v, alloc); err != nil {
			return nil, fmt.Errorf("operand %d: %w", i, err)
		}
	}
	return all, nil
}

// read returns v's elements in row-major order. The result is v's own storage
// where that will do, and otherwise comes from alloc.
func read[T float](v G.Value, alloc func(int) []T) ([]T, error) {
	switch v := v.(type) {
	case *G.F64:
		return []T{T(*v)}, nil
	case *G.F32:
		return []T{T(*v)}, nil
	case *G.I:
		return []T{T(*v)}, nil
	case *G.I32:
		return []T{T(*v)}, nil
	case *G.I64:
		return []T{T(*v)}, nil
	case *G.U8:
		return []T{T(*v)}, nil
	case *tensor.Dense:
		switch v.Dtype() {
		case tensor.Float64:
			return readDense(v, v.Float64s(), alloc), nil
		case tensor.Float32:
			return readDense(v, v.Float32s(), alloc), nil
		case tensor.Int:
			return readDense(v, v.Ints(), alloc), nil
		case tensor.Int32:
			return readDense(v, v.Int32s(), alloc), nil
		case tensor.Int64:
			return readDense(v, v.Int64s(), alloc), nil
		case tensor.Uint8:
			return readDense(v, v.Uint8s(), alloc), nil
		}
	}
	return nil, fmt.Errorf("cannot read a %T of %v; use a scalar or a *tensor.Dense of floats or integers", v, v.Dtype())
}

func readDense[T float, S number](t *tensor.Dense, storage []S, alloc func(int) []T) []T {
	n := t.Shape().TotalSize()
	if !rowMajor(t) {
		out := alloc(n)
		eachOffset(t, func(i, offset int) { out[i] = T(storage[offset]) })
		return out
	}
	if same, ok := any(storage).([]T); ok {
		return same[:n:n]
	}
	out := alloc(n)
	convert(out, storage[:n])
	return out
}

func convert[T float, S number](dst []T, src []S) {
	// Four at a time, because the processor's conversion waits for the last
	// value in its register.
	for ; len(src) >= 4 && len(dst) >= 4; dst, src = dst[4:], src[4:] {
		dst[0], dst[1], dst[2], dst[3] = T(src[0]), T(src[1]), T(src[2]), T(src[3])
	}
	for i, v := range src {
		dst[i] = T(v)
	}
}

// addInto adds v to sum in place. It is the only way for an op outside Gorgonia
// to change a gradient on the LispMachine.
func addInto(sum, v G.Value) error {
	if sum == nil || sum.Shape().TotalSize() != v.Shape().TotalSize() {
		return fmt.Errorf("the machine holds no gradient of shape %v", v.Shape())
	}
	switch sum := sum.(type) {
	case *G.F64:
		return addFlat(unsafe.Slice((*float64)(sum), 1), v)
	case *G.F32:
		return addFlat(unsafe.Slice((*float32)(sum), 1), v)
	case *tensor.Dense:
		switch sum.Dtype() {
		case tensor.Float64:
			return addDense(sum, sum.Float64s(), v)
		case tensor.Float32:
			return addDense(sum, sum.Float32s(), v)
		}
	}
	return fmt.Errorf("cannot add to a %T of %v; use a scalar or a *tensor.Dense of floats", sum, sum.Dtype())
}

func addFlat[T float](sum []T, v G.Value) error {
	terms, err := read(v, fresh[T])
	for i, x := range terms {
		sum[i] += x
	}
	return err
}

// addDense minds the layout, because the gradient of a view has the view's strides.
func addDense[T float](sum *tensor.Dense, storage []T, v G.Value) error {
	if rowMajor(sum) {
		return addFlat(storage, v)
	}
	terms, err := read(v, fresh[T])
	if err == nil {
		eachOffset(sum, func(i, offset int) { storage[offset] += terms[i] })
	}
	return err
}

func allZero(v G.Value) bool {
	if v.Dtype() == tensor.Float32 {
		return allZeroAs[float32](v)
	}
	return allZeroAs[float64](v)
}

func allZeroAs[T float](v G.Value) bool {
	data, err := read(v, fresh[T])
	return err == nil && !slices.ContainsFunc(data, func(x T) bool { return x != 0 })
}
