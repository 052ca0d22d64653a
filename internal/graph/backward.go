package graph

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// backward is the symbolic gradient of one op, as a list of steps that serves as its DoDiff.
type backward struct {
	nodes            []Node
	inputs           []int // the place among nodes of each operand, the output and the upstream
	output, upstream int
	grads            []int // None for an operand that gets none
}

// planBackward builds a's gradient on stand-ins for the nodes. It leaves out the gradients of
// constants, which Gorgonia would compute and drop.
func planBackward(a *amended, inputs G.Nodes, output *G.Node) (*backward, error) {
	g := G.NewGraph()
	leaves := make(G.Nodes, len(inputs)+2)
	for k, n := range slices.Concat(inputs, G.Nodes{output, output}) {
		node, err := outline(n)
		if err != nil {
			return nil, err
		}
		leaves[k] = node.Build(g, k, nil, nil)
	}
	grads, err := a.gradients(leaves[:len(inputs)], leaves[len(inputs)], leaves[len(inputs)+1])
	if err != nil {
		return nil, err
	}
	for k, in := range inputs {
		if kind := typeName(in.Op()); !a.wrt[k] || kind == "constantScalar" || kind == "constantTensor" || kind == "sizeOp" {
			grads[k] = nil
		}
	}
	order, err := ancestors(grads)
	if err != nil {
		return nil, err
	}
	nodes, at, err := flatten(order, outline)
	places := positions(at, leaves)
	return &backward{nodes, places[:len(inputs)], places[len(inputs)], places[len(inputs)+1], positions(at, grads)}, err
}

// run adds to the inputs' gradients on the LispMachine.
func (b *backward) run(inputs G.Nodes, output *G.Node) error {
	all := make([]G.Value, len(b.nodes))
	give := func(i int, v G.Value) {
		if i != None {
			all[i] = viewAs(v, b.nodes[i].Form)
		}
	}
	upstream, err := output.Grad()
	if err != nil {
		return err
	}
	give(b.upstream, upstream)
	give(b.output, output.Value())
	for k, in := range inputs {
		give(b.inputs[k], in.Value())
	}
	for i := range b.nodes {
		if err := b.step(i, all); err != nil {
			return err
		}
	}
	for k, i := range b.grads {
		if i == None {
			continue
		}
		if err := addToGradient(inputs[k], all[i]); err != nil {
			return fmt.Errorf("adding to the gradient of %s: %w", inputs[k].Name(), err)
		}
	}
	return nil
}

func (b *backward) step(i int, all []G.Value) error {
	n := &b.nodes[i]
	if n.Kind != Apply {
		if all[i] == nil {
			all[i] = n.Value
		}
		return nil
	}
	operands := make([]G.Value, len(n.Operands))
	for k, operand := range n.Operands {
		operands[k] = viewAs(all[operand], b.nodes[operand].Form)
	}
	var err error
	if all[i], err = n.Op.Do(operands...); err != nil {
		return fmt.Errorf("%s: %w", OpName(n.Op), err)
	}
	return nil
}

// viewAs returns v in the form that its node declares, which the LispMachine's own backward
// steps do not keep. A single element is copied, since Gorgonia may work in place on one.
func viewAs(v G.Value, form values.Form) G.Value {
	if form.Size() == 1 {
		return values.CloneAs(v, form)
	}
	return form.Wrap(values.View(v).Data())
}

func addToGradient(n *G.Node, term G.Value) error {
	sum, err := n.Grad()
	if err != nil {
		return err
	}
	form := values.FormOf(sum)
	if size := values.Size(term.Shape()); size != form.Size() {
		return fmt.Errorf("it has %d elements, and the op gives %d", form.Size(), size)
	}
	if form.Size() == 1 {
		values.AddTo(sum, values.Floats(term))
		return nil
	}
	_, err = tensor.Add(sum, viewAs(term, form), tensor.UseUnsafe())
	return err
}

// shareGradient spares a Reshape's backward step a pass over the elements, which in a
// convolution are many. If the Reshape is x's only reader, x's gradient becomes a view of the
// Reshape's, and from then on gets what that gets. It reports whether the two share memory.
func shareGradient(x, reshaped *G.Node) bool {
	to, _ := x.Grad()
	from, _ := reshaped.Grad()
	mine, isTensor := to.(*tensor.Dense)
	theirs, bothTensors := from.(*tensor.Dense)
	switch {
	case !isTensor || !bothTensors || x.DataSize() == 1:
		return false
	case mine.Uintptr() == theirs.Uintptr():
		return true
	case len(Operands(x)) == 0 || len((*readersField(x.Graph()))[x]) != 1:
		return false
	}
	return boundTo(x).(dual).SetDeriv(viewAs(theirs, values.FormOf(x.Value()))) == nil
}
