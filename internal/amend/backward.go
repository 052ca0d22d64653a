package amend

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// backward is the symbolic gradient of one op, as a list of steps that serves as its DoDiff. Its
// integers are positions in nodes, or None for what the gradient does not use.
type backward struct {
	nodes    []graph.Node
	inputs   []int
	output   int
	upstream int
	grads    []int // of each input
}

// planBackward builds a's gradient on stand-ins for the nodes. It leaves out the gradients of
// constants, which Gorgonia would compute and drop.
func planBackward(a *amended, inputs G.Nodes, output *G.Node) (*backward, error) {
	g := G.NewGraph()
	count := len(inputs)
	standIns := make(G.Nodes, count+2) // the inputs, the output, and the upstream of the output's form
	for k, n := range slices.Concat(inputs, G.Nodes{output, output}) {
		node, err := graph.NodeOf(n)
		if err != nil {
			return nil, err
		}
		standIns[k] = node.StandIn(g, k, nil)
	}
	grads, err := a.gradients(standIns[:count], standIns[count], standIns[count+1])
	if err != nil {
		return nil, err
	}
	for k, in := range inputs {
		if !a.wrt[k] || isConstant(in) {
			grads[k] = nil
		}
	}
	p, order, err := graph.Outline(nil, grads)
	if err != nil {
		return nil, err
	}
	positions := make([]int, len(standIns))
	for k, n := range standIns {
		positions[k] = slices.Index(order, n)
	}
	return &backward{
		nodes:    p.Nodes,
		inputs:   positions[:count],
		output:   positions[count],
		upstream: positions[count+1],
		grads:    p.Outputs,
	}, nil
}

func isConstant(n *G.Node) bool {
	kind := adapter.KindOf(n.Op())
	return kind == adapter.OpScalarConstant || kind == adapter.OpTensorConstant || kind == adapter.OpSize
}

// run adds to the inputs' gradients on the LispMachine.
func (b *backward) run(inputs G.Nodes, output *G.Node) error {
	all := make([]G.Value, len(b.nodes))
	// The LispMachine's own backward steps do not keep values in the forms that their nodes declare.
	bind := func(i int, v G.Value) {
		if i != graph.None {
			all[i] = values.ViewAs(v, b.nodes[i].Form)
		}
	}
	upstream, err := output.Grad()
	if err != nil {
		return err
	}
	bind(b.upstream, upstream)
	bind(b.output, output.Value())
	for k, in := range inputs {
		bind(b.inputs[k], in.Value())
	}
	for i := range b.nodes {
		if err := b.step(i, all); err != nil {
			return err
		}
	}
	for k, i := range b.grads {
		if i == graph.None {
			continue
		}
		if err := addToGradient(inputs[k], all[i]); err != nil {
			return fmt.Errorf("adding to the gradient of %s: %w", inputs[k].Name(), err)
		}
	}
	return nil
}

// step computes node i. This is part of training, so unlike a Program's evaluation it copies
// nothing, and runs the ops themselves, whose state the forward pass has just set.
func (b *backward) step(i int, all []G.Value) error {
	n := &b.nodes[i]
	if n.Kind != graph.Apply {
		if all[i] == nil {
			all[i] = n.Value
		}
		return nil
	}
	operands := make([]G.Value, len(n.Operands))
	for k, operand := range n.Operands {
		operands[k] = values.ViewAs(all[operand], b.nodes[operand].Form)
	}
	result, err := n.Op.Do(operands...)
	if err != nil {
		return fmt.Errorf("%s: %w", adapter.OpName(n.Op), err)
	}
	all[i] = result
	return nil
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
	_, err = tensor.Add(sum, values.ViewAs(term, form), tensor.UseUnsafe())
	return err
}

// shareGradient spares a Reshape's backward step a pass over the elements, which in a convolution
// are many. If the Reshape is x's only reader, x's gradient becomes a view of the Reshape's, and
// from then on gets what that gets. It reports whether the two share memory.
func shareGradient(x, reshaped *G.Node) bool {
	target := denseGradient(x)
	source := denseGradient(reshaped)
	switch {
	case target == nil, source == nil, x.DataSize() == 1:
		return false
	case target.Uintptr() == source.Uintptr():
		return true
	case adapter.IsLeaf(x), adapter.ReaderCount(x) != 1:
		return false
	}
	return adapter.SetGradient(x, values.ViewAs(source, values.FormOf(x.Value())))
}

// denseGradient returns n's gradient, or nil if it has none that is a tensor.
func denseGradient(n *G.Node) *tensor.Dense {
	gradient, _ := n.Grad()
	dense, _ := gradient.(*tensor.Dense)
	return dense
}
