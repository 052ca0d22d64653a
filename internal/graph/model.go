package graph

import (
	"fmt"
	"strings"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Model builds outputs from inputs.
type Model = func(inputs G.Nodes) (G.Nodes, error)

// FromModel calls the model once, on copies of inputs in a new graph.
func (r *Reader) FromModel(model Model, inputs []G.Value) (*Program, error) {
	if model == nil {
		return nil, failure.BadInput("the model is nil; pass a function that builds the outputs")
	}
	warmUp()
	r.fresh = true
	g := G.NewGraph()
	leaves := make(G.Nodes, len(inputs))
	var elements float64
	for i, v := range inputs {
		if err := values.Validate(v); err != nil {
			return nil, failure.BadInput("input %d %v; make one with NewTensor", i, err)
		}
		elements += sizeOf(v.Shape())
	}
	if err := r.Limits.checkElements(elements); err != nil { // before they are copied
		return nil, err
	}
	for i, v := range inputs {
		leaves[i] = newLeaf(g, fmt.Sprintf("input%d", i), v)
	}
	outputs, err := CallModel(model, leaves)
	if err != nil {
		return nil, err
	}
	p, at, err := r.program(leaves, outputs)
	if err != nil {
		return nil, err
	}
	p.Hazards = findHazards(g, p, at)
	return p, nil
}

// CallModel calls a model and turns its failures into errors that have a kind.
func CallModel(model Model, inputs G.Nodes) (outputs G.Nodes, err error) {
	err = failure.Catch(func() (err error) {
		outputs, err = model(append(G.Nodes(nil), inputs...))
		return err
	})
	switch {
	case failure.HasKind(err):
		return nil, err
	case failure.IsPanic(err):
		return nil, failure.Crash("the model panicked while it built its graph; check that it takes %s: %w", describeInputs(inputs), err)
	case err != nil:
		return nil, failure.BadInput("the model returned an error; check that it takes %s: %w", describeInputs(inputs), err)
	case len(outputs) == 0:
		return nil, failure.BadInput("the model returned no output; return at least one node")
	}
	for i, n := range outputs {
		if n != nil && n.Type() == nil {
			return nil, failure.BadInput("output %d is a statement such as G.Read, which has no value; return the node that it reads", i)
		}
		if n != nil && n.Graph() != nil && len(inputs) > 0 && n.Graph() != inputs[0].Graph() {
			return nil, failure.BadInput("output %d belongs to another graph; build every node in inputs[0].Graph()", i)
		}
	}
	return outputs, nil
}

func describeInputs(inputs G.Nodes) string {
	const most = 12
	var words []string
	for _, n := range inputs[:min(len(inputs), most)] {
		words = append(words, fmt.Sprintf("%v %s", n.Dtype(), values.ShapeString(n.Shape())))
	}
	if len(inputs) > most {
		words = append(words, "…")
	}
	if len(inputs) == 1 {
		return fmt.Sprintf("1 input of this dtype and shape: %s", words[0])
	}
	return fmt.Sprintf("%d inputs of these dtypes and shapes: [%s]", len(inputs), strings.Join(words, ", "))
}

// newLeaf adds a variable that holds a copy of v. A tensor of no dimensions
// becomes a scalar, which is what Gorgonia's ops expect of a scalar node.
func newLeaf(g *G.ExprGraph, name string, v G.Value) *G.Node {
	form := values.FormOf(v)
	if v = values.Clone(v); len(form.Shape) == 0 {
		form.Scalar = true
		v = form.New(values.Floats(v))
	}
	n := G.NewTensor(g, form.Dtype, len(form.Shape), G.WithShape(form.Shape...), G.WithName(name))
	_ = G.Let(n, v) // n is a leaf of v's shape and dtype
	return n
}

// NewLeaf adds a variable that holds a copy of v, under a name that no other
// node of g has.
func NewLeaf(g *G.ExprGraph, purpose string, v G.Value) *G.Node {
	return newLeaf(g, fmt.Sprintf("%s#%d", purpose, len(g.AllNodes())), v)
}

// warmUp makes Gorgonia hash its shared constants. It does so lazily and with
// no lock, so the first graphs that are built side by side would race.
var warmUp = sync.OnceFunc(func() {
	for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		x := G.NewScalar(G.NewGraph(), dt, G.WithName("x"))
		y := G.Must(G.Rectify(G.Must(G.Log2(G.Must(G.Cube(G.Must(G.Square(x))))))))
		_, _ = G.Grad(G.Must(G.BinaryXent(y, x)), x)
	}
})
