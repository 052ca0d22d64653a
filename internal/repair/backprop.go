package repair

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// varying marks the nodes that a gradient can flow from to a source.
func varying(d *graph.Draft, order []int, source func(i int) bool) []bool {
	varies := make([]bool, len(d.Nodes))
	for _, i := range order {
		n := &d.Nodes[i]
		varies[i] = n.Kind != graph.Apply && values.IsFloat(n.Form.Dtype) && source(i)
		if n.Kind == graph.Apply && values.IsFloat(n.Form.Dtype) {
			wrt := graph.DiffWRT(n.Op, len(n.Operands))
			for k, operand := range n.Operands {
				varies[i] = varies[i] || varies[operand] && wrt[k]
			}
		}
	}
	return varies
}

// sumOf adds up the terms of a gradient, as G.Grad does.
func sumOf(d *graph.Draft, terms []int) (int, error) {
	sum := terms[0]
	for _, term := range terms[1:] {
		var err error
		if sum, err = d.BuildOne([]int{sum, term}, func(in G.Nodes) (*G.Node, error) { return G.Add(in[0], in[1]) }); err != nil {
			return graph.None, err
		}
		d.Terms[sum] = true
	}
	return sum, nil
}

// termsOf builds what node i adds to the gradient of each operand, None for nothing.
func termsOf(d *graph.Draft, i, upstream int) ([]int, error) {
	n := d.Nodes[i]
	op, ok := n.Op.(G.SDOp)
	if !ok || graph.IsGradientOp(n.Op) {
		return nil, failure.NoGradient("%s has no SymDiff; register a gradient for it", n.OpLabel())
	}
	count := len(n.Operands)
	terms, err := d.Build(append(slices.Clone(n.Operands), i, upstream), func(in G.Nodes) (G.Nodes, error) {
		grads, err := op.SymDiff(in[:count:count], in[count], in[count+1])
		if err != nil {
			return nil, err
		}
		return grads[:count], nil
	})
	if err != nil {
		return nil, failure.NoGradient("the gradient of %s cannot be built; register a gradient for it: %w", n.OpLabel(), err)
	}
	for k, open := range graph.DiffWRT(n.Op, count)[:count] {
		if !open {
			terms[k] = graph.None
		} else if terms[k] != graph.None {
			d.Terms[terms[k]] = true
		}
	}
	return terms, nil
}
