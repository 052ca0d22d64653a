package graph

import (
	"reflect"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
)

// copier makes private copies of Gorgonia's ops, which keep masks, statistics
// and modes inside them. What two ops share, as a gradient op shares its
// forward op's state, their copies share too. Other people's ops are not
// copied: their closures could still point at the original.
type copier struct {
	copies map[any]reflect.Value // by the original pointer
	widen  bool                  // turn float32 state into float64
}

func (c *copier) op(op G.Op) G.Op {
	if a := amendedOf(op); a != nil {
		return a.around(c.op(a.Op))
	}
	if v := reflect.ValueOf(op); v.Kind() == reflect.Pointer && isGorgonias(v.Type()) {
		return c.pointer(v).Interface().(G.Op)
	}
	return op
}

// runnable returns a copy of n's op whose result is the same on every run.
func (c *copier) runnable(n *Node) G.Op {
	op := c.op(n.Op)
	if typeName(op) == "dropoutOp" {
		setOpField(op, "rndGen", cycle(n.mask, n.Form.Size()))
	}
	return op
}

// cycle repeats n numbers. Dropout draws one an element, so it gets one mask.
func cycle(seed draw.Seed, n int) func() float64 {
	i := -1
	return func() float64 {
		i = (i + 1) % n
		return seed.Uniform(i)
	}
}

func (c *copier) pointer(p reflect.Value) reflect.Value {
	if done, ok := c.copies[p.Interface()]; ok {
		return done
	}
	var q reflect.Value
	if t, ok := p.Interface().(*tensor.Dense); ok {
		state := values.Clone(t)
		if c.widen && t.Dtype() == tensor.Float32 {
			state = values.FormOf(t).As(tensor.Float64).New(values.Floats(t))
		}
		q = reflect.ValueOf(state)
	} else {
		q = reflect.New(p.Type().Elem())
		q.Elem().Set(p.Elem())
		c.detach(q.Elem())
	}
	if c.copies == nil {
		c.copies = map[any]reflect.Value{}
	}
	c.copies[p.Interface()] = q
	return q
}

// detach replaces the ops and tensors that v points to with copies.
func (c *copier) detach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		if dt, ok := v.Interface().(tensor.Dtype); ok {
			if c.widen && dt == tensor.Float32 {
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
				v.Set(c.pointer(reflect.ValueOf(inner)))
			}
		case G.Op:
			if !v.IsNil() {
				v.Set(reflect.ValueOf(c.op(inner)))
			}
		}
	}
}
