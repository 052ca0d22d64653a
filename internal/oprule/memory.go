package oprule

import (
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

func cloneAll(all []G.Value) []G.Value {
	copies := make([]G.Value, len(all))
	for k, v := range all {
		copies[k] = values.Clone(v)
	}
	return copies
}

// overlap reports whether two values share memory. The caller holds both, so neither can have been
// given the memory of the other by the garbage collector.
func overlap(a, b G.Value) bool {
	return a.Uintptr() < b.Uintptr()+b.MemSize() && b.Uintptr() < a.Uintptr()+a.MemSize()
}

// agree reports whether two values, which may be nil, differ by rounding at most.
func agree(a, b G.Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return values.Same(a, b) || values.Close(a, b)
}

// overwrite fills the memory of a float value with x. The memory may be an op's own, so the caller
// must restore it.
func overwrite(v G.Value, x float64) (restore func()) {
	switch v := v.(type) {
	case *G.F64:
		return set(v, G.F64(x))
	case *G.F32:
		return set(v, G.F32(x))
	case *tensor.Dense:
		switch v.Dtype() {
		case tensor.Float64:
			return fill(v.Float64s(), x)
		case tensor.Float32:
			return fill(v.Float32s(), float32(x))
		}
	}
	return func() {}
}

func set[T G.F32 | G.F64](scalar *T, x T) (restore func()) {
	saved := *scalar
	*scalar = x
	return func() { *scalar = saved }
}

func fill[T float32 | float64](data []T, x T) (restore func()) {
	saved := slices.Clone(data)
	for i := range data {
		data[i] = x
	}
	return func() { copy(data, saved) }
}
