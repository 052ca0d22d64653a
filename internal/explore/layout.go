package explore

import (
	"fmt"
	"hash"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Layout is how the elements of a tensor lie in memory.
type Layout int

// The layouts. A graph gets a view when a user binds one to an input.
const (
	RowMajor   Layout = iota
	Transposed        // a tensor with its axes reversed, after T
	Sliced            // every second element along the last axis of a larger tensor
)

func (l Layout) String() string {
	return [...]string{"a row-major tensor", "a transposed view (tensor.Dense.T)", "a sliced view (tensor.Dense.Slice with a step of 2)"}[l]
}

// Views returns nodes that have the values of the given ones, laid out in this way if they
// are float tensors of more than one element.
func (l Layout) Views(nodes G.Nodes) (views G.Nodes, err error) {
	views = slices.Clone(nodes)
	for k, n := range nodes {
		if values.IsFloat(n.Dtype()) && values.Size(n.Shape()) > 1 {
			if views[k], err = G.ApplyOp(viewOp{layout: l}, n); err != nil {
				return nil, err
			}
		}
	}
	return views, nil
}

// view returns a view that holds v's elements, or a plain copy if its shape has no such view.
func (l Layout) view(v G.Value) (G.Value, error) {
	form, data := values.FormOf(v), values.Floats(v)
	shape, last := slices.Clone(form.Shape), len(form.Shape)-1
	if slices.Contains(shape, 1) { // T and Slice treat such axes in ways of their own
		return values.Clone(v), nil
	}
	if l == Transposed {
		slices.Reverse(form.Shape)
		stored := make([]float64, len(data))
		for i := range stored {
			position := 0
			for axis, at := range slices.Backward(values.Index(form.Shape, i)) {
				position = position*form.Shape[axis] + at
			}
			stored[i] = data[position]
		}
		t := form.New(stored).(*tensor.Dense)
		return t, t.T()
	}
	form.Shape[last] *= 2
	stored := slices.Repeat([]float64{7}, 2*len(data))
	for i, x := range data {
		stored[2*i] = x
	}
	return form.New(stored).(*tensor.Dense).Slice(append(make([]tensor.Slice, last), G.S(0, form.Shape[last], 2))...)
}

// viewOp is the identity, with its result in some layout.
type viewOp struct {
	G.Iop
	layout Layout
}

func (o viewOp) Do(in ...G.Value) (G.Value, error) { return o.layout.view(in[0]) }
func (o viewOp) String() string                    { return "view" }
func (o viewOp) WriteHash(h hash.Hash)             { _, _ = fmt.Fprint(h, o.layout) }
func (o viewOp) ReturnsPtr() bool                  { return false }
func (o viewOp) Stateless() bool                   { return true }
func (o viewOp) DiffWRT(int) []bool                { return []bool{true} }

func (o viewOp) SymDiff(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	return G.Nodes{upstream}, nil
}
