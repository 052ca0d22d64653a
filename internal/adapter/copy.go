package adapter

import (
	"reflect"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Copier makes private copies of Gorgonia's ops, which keep masks, statistics and modes inside
// them. What two ops share, as a gradient op shares its forward op's state, their copies share too.
// Custom ops are not copied, because their closures could still point at the original.
type Copier struct {
	Widen bool // turn float32 state into float64

	copies map[any]reflect.Value // by the original pointer
}

// Copy returns a copy of op, or op itself if it is a custom op or has no state.
func (c *Copier) Copy(op G.Op) G.Op {
	if wrapper, ok := op.(Wrapper); ok {
		return wrapper.AmendAlike(c.Copy(wrapper.AmendedOp()))
	}
	v := reflect.ValueOf(op)
	if v.Kind() != reflect.Pointer || !IsGorgonias(op) {
		return op
	}
	return c.copyPointer(v).Interface().(G.Op)
}

// copyPointer copies the op or the tensor that original points to, once.
func (c *Copier) copyPointer(original reflect.Value) reflect.Value {
	if done, ok := c.copies[original.Interface()]; ok {
		return done
	}
	var result reflect.Value
	if t, ok := original.Interface().(*tensor.Dense); ok {
		result = reflect.ValueOf(c.copyTensor(t))
	} else {
		result = reflect.New(original.Type().Elem())
		result.Elem().Set(original.Elem())
		c.detach(result.Elem())
	}
	if c.copies == nil {
		c.copies = map[any]reflect.Value{}
	}
	c.copies[original.Interface()] = result
	return result
}

func (c *Copier) copyTensor(t *tensor.Dense) G.Value {
	if c.Widen && t.Dtype() == tensor.Float32 {
		return values.FormOf(t).As(tensor.Float64).New(values.Floats(t))
	}
	return values.Clone(t)
}

// detach replaces the ops and tensors that v points to with copies.
func (c *Copier) detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		if dtype, ok := v.Interface().(tensor.Dtype); ok {
			if c.Widen && dtype == tensor.Float32 {
				v.Set(reflect.ValueOf(tensor.Float64))
			}
			return
		}
		for i := range v.NumField() {
			c.detach(unlock(v.Field(i)))
		}
	case reflect.Pointer, reflect.Interface:
		switch inner := v.Interface().(type) {
		case *tensor.Dense:
			if inner != nil {
				v.Set(c.copyPointer(reflect.ValueOf(inner)))
			}
		case G.Op:
			if !v.IsNil() {
				v.Set(reflect.ValueOf(c.Copy(inner)))
			}
		}
	}
}

// SetDropoutSource makes a copy of Gorgonia's Dropout draw its uniform numbers from next.
func SetDropoutSource(dropout G.Op, next func() float64) {
	source := fieldsOf(Unwrap(dropout)).dropoutSource()
	source.Set(reflect.ValueOf(next).Convert(source.Type()))
}

// wrappingDepth is how many structs deep a custom op is searched for one of Gorgonia's.
const wrappingDepth = 4

// MayTakeFloat64 reports whether it is safe to try float64 operands on an op that a Copier has
// widened. The op may still fail on them, or give float32.
func MayTakeFloat64(op G.Op) bool {
	if mentionsFloat32(op.Type()) {
		return false
	}
	switch KindOf(op) {
	case OpYolo:
		return false
	case OpCustom:
		return !holdsTypedOp(reflect.ValueOf(op), wrappingDepth)
	}
	return true
}

// holdsTypedOp reports whether v holds one of Gorgonia's ops that keep state in a dtype. Given the
// other dtype, those panic in a goroutine of their own, which kills the process.
func holdsTypedOp(v reflect.Value, depth int) bool {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || depth == 0 {
		return false
	}
	if kind := lookUp(v.Type()).kind; kind != OpCustom {
		return kind == OpBatchNorm || kind == OpGroupNorm || kind == OpCTCLoss
	}
	for i := range v.NumField() {
		if holdsTypedOp(v.Field(i), depth-1) {
			return true
		}
	}
	return false
}

func mentionsFloat32(t hm.Type) bool {
	switch t := t.(type) {
	case tensor.Dtype:
		return t == tensor.Float32
	case *hm.FunctionType:
		return mentionsFloat32(t.Arg()) || mentionsFloat32(t.Ret(false))
	case G.TensorType:
		return mentionsFloat32(t.Of)
	case *G.TensorType:
		return mentionsFloat32(t.Of)
	}
	return false
}
