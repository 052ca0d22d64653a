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
	return [...]string{
		RowMajor:   "a row-major tensor",
		Transposed: "a transposed view (tensor.Dense.T)",
		Sliced:     "a sliced view (tensor.Dense.Slice with a step of 2)",
	}[l]
}

// Views returns nodes that have the values of the given ones, laid out in this way if they
// are float tensors of more than one element.
func (l Layout) Views(nodes G.Nodes) (views G.Nodes, err error) {
	views = slices.Clone(nodes)
	for k, n := range nodes {
		if !values.IsFloat(n.Dtype()) || values.Size(n.Shape()) <= 1 {
			continue
		}
		views[k], err = G.ApplyOp(viewOp{layout: l}, n)
		if err != nil {
			return nil, err
		}
	}
	return views, nil
}

// view returns a view that holds v's elements, or a plain copy if its shape has no such view.
func (l Layout) view(v G.Value) (G.Value, error) {
	switch {
	case slices.Contains(v.Shape(), 1): // T and Slice treat such axes in ways of their own
		return values.Clone(v), nil
	case l == Transposed:
		return transposedView(values.FormOf(v), values.Floats(v))
	}
	return slicedView(values.FormOf(v), values.Floats(v))
}

// transposedView stores data with its axes reversed, and returns the view that turns them back.
func transposedView(form values.Form, data []float64) (G.Value, error) {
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

// slicedView stores data with a filler after each element, and returns the view that skips those.
func slicedView(form values.Form, data []float64) (G.Value, error) {
	const filler = 7
	stored := slices.Repeat([]float64{filler}, 2*len(data))
	for i, x := range data {
		stored[2*i] = x
	}
	last := len(form.Shape) - 1
	form.Shape[last] *= 2
	ranges := make([]tensor.Slice, len(form.Shape)) // nil takes a whole axis
	ranges[last] = G.S(0, form.Shape[last], 2)
	return form.New(stored).(*tensor.Dense).Slice(ranges...)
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
