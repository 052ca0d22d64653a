package values

import (
	"errors"
	"fmt"
	"reflect"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
)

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
func IsNil(v G.Value) bool { return failure.IsNil(v) }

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
