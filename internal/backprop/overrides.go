package backprop

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// GradientFunc builds the gradients of an op's operands, nil for none.
type GradientFunc = func(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error)

// Overrides finds the user's gradient for an op. A nil function with ok set
// marks the op as not differentiable. A nil Overrides has no entries.
type Overrides func(op G.Op) (f GradientFunc, ok bool)

func (o Overrides) find(op G.Op) (GradientFunc, bool) {
	if o == nil || op == nil {
		return nil, false
	}
	return o(op)
}

// Has reports whether the op's gradient is overridden.
func (o Overrides) Has(op G.Op) bool {
	_, ok := o.find(op)
	return ok
}

// flowsTo reports whether n passes a gradient to its k-th operand.
func (o Overrides) flowsTo(n *graph.Node, k int) bool {
	f, overridden := o.find(n.Op)
	if overridden {
		return f != nil
	}
	return n.Kind == graph.Apply && adapter.DiffWRT(n.Op, len(n.Operands))[k]
}

// flowsToAny reports whether n passes a gradient to some operand.
func (o Overrides) flowsToAny(n *graph.Node) bool {
	for k := range n.Operands {
		if o.flowsTo(n, k) {
			return true
		}
	}
	return false
}

// active marks the nodes that a gradient flows through, on its way from the outputs to the nodes in wrt.
func (o Overrides) active(nodes []graph.Node, wrt, outputs []int) []bool {
	return graph.Between(nodes, wrt, outputs, func(n *graph.Node, k int) bool {
		operand := &nodes[n.Operands[k]]
		return values.IsFloat(operand.Form.Dtype) && o.flowsTo(n, k)
	})
}
