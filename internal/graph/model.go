package graph

import (
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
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
	adapter.WarmUp()
	adapter.EmptyTensorPool()
	r.readsModel = true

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

	g := G.NewGraph()
	leaves := make(G.Nodes, len(inputs))
	for i, v := range inputs {
		leaves[i] = newLeaf(g, fmt.Sprintf("input%d", i), v)
	}
	outputs, err := CallModel(model, leaves)
	if err != nil {
		return nil, err
	}
	p, err := r.program(leaves, outputs)
	if err != nil {
		return nil, err
	}
	p.Source.Graph = g
	p.Source.IsModel = true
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
		return nil, failure.Crash("the model panicked while it built its graph; check that it takes %s: %w",
			describeInputs(inputs), err)
	case err != nil:
		return nil, failure.BadInput("the model returned an error; check that it takes %s: %w", describeInputs(inputs), err)
	case len(outputs) == 0:
		return nil, failure.BadInput("the model returned no output; return at least one node")
	}
	for i, n := range outputs {
		if n == nil {
			continue
		}
		if n.Type() == nil {
			return nil, failure.BadInput(
				"output %d is a statement such as G.Read, which has no value; return the node that it reads", i)
		}
		if len(inputs) > 0 && n.Graph() != nil && n.Graph() != inputs[0].Graph() {
			return nil, failure.BadInput("output %d belongs to another graph; build every node in inputs[0].Graph()", i)
		}
	}
	return outputs, nil
}

// maxDescribedInputs is how many inputs an error lists.
const maxDescribedInputs = 12

func describeInputs(inputs G.Nodes) string {
	var forms []string
	for _, n := range inputs[:min(len(inputs), maxDescribedInputs)] {
		forms = append(forms, fmt.Sprintf("%v %s", n.Dtype(), values.ShapeString(n.Shape())))
	}
	if len(inputs) == 1 {
		return "1 input of this dtype and shape: " + forms[0]
	}
	if len(inputs) > maxDescribedInputs {
		forms = append(forms, "…")
	}
	return fmt.Sprintf("%d inputs of these dtypes and shapes: [%s]", len(inputs), strings.Join(forms, ", "))
}

// OwnVariables names the float variables that a model made for itself on the way from its inputs
// to its outputs. The upstream gradients of a gradient model are not among them.
func OwnVariables(inputs, outputs G.Nodes) (names []string) {
	for _, n := range FloatVariables(outputs...) {
		node := Node{Name: adapter.GivenName(n), ID: n.ID()}
		if !slices.Contains(inputs, n) && !strings.HasPrefix(node.Name, "upstream#") {
			names = append(names, node.Label()+" "+values.ShapeString(n.Shape()))
		}
	}
	return names
}

// NewLeaf adds a variable that holds a copy of v, under a name that no other node of g has.
func NewLeaf(g *G.ExprGraph, purpose string, v G.Value) *G.Node {
	return newLeaf(g, fmt.Sprintf("%s#%d", purpose, len(g.AllNodes())), v)
}

// newLeaf adds a variable that holds a copy of v. A tensor of no dimensions becomes a scalar,
// which is what Gorgonia's ops expect of a scalar node.
func newLeaf(g *G.ExprGraph, name string, v G.Value) *G.Node {
	form := values.FormOf(v)
	v = values.Clone(v)
	if len(form.Shape) == 0 {
		form.Scalar = true
		v = form.New(values.Floats(v))
	}
	n := G.NewTensor(g, form.Dtype, len(form.Shape), G.WithShape(form.Shape...), G.WithName(name))
	_ = G.Let(n, v) // n is a leaf of v's shape and dtype
	return n
}
