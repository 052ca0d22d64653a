package repair

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// varying marks the nodes from which a gradient can flow to a leaf that is a source.
func (d *Draft) varying(order []int, isSource func(i int) bool) []bool {
	varies := make([]bool, len(d.nodes))
	for _, i := range order {
		n := &d.nodes[i]
		if !values.IsFloat(n.Form.Dtype) {
			continue
		}
		if n.Kind != graph.Apply {
			varies[i] = isSource(i)
			continue
		}
		wrt := adapter.DiffWRT(n.Op, len(n.Operands))
		for k, operand := range n.Operands {
			if wrt[k] && varies[operand] {
				varies[i] = true
			}
		}
	}
	return varies
}

// sumOf adds up the terms of a gradient, as G.Grad does.
func (d *Draft) sumOf(terms []int) (int, error) {
	add := func(in G.Nodes) (*G.Node, error) { return G.Add(in[0], in[1]) }
	sum := terms[0]
	for _, term := range terms[1:] {
		next, err := d.buildOne([]int{sum, term}, add)
		if err != nil {
			return graph.None, err
		}
		d.isTerm[next] = true
		sum = next
	}
	return sum, nil
}

// termsOf builds what node i adds to the gradient of each operand, None for nothing.
func (d *Draft) termsOf(i, upstream int) ([]int, error) {
	n := d.nodes[i]
	op, ok := n.Op.(G.SDOp)
	if !ok || adapter.IsGradientOp(n.Op) {
		return nil, failure.NoGradient("%s has no SymDiff; register a gradient for it", n.OpLabel())
	}
	count := len(n.Operands)
	terms, err := d.build(append(slices.Clone(n.Operands), i, upstream), func(in G.Nodes) (G.Nodes, error) {
		grads, err := op.SymDiff(in[:count:count], in[count], in[count+1])
		if err != nil {
			return nil, err
		}
		return grads[:count], nil
	})
	if err != nil {
		return nil, failure.NoGradient("the gradient of %s cannot be built; register a gradient for it: %w", n.OpLabel(), err)
	}
	wrt := adapter.DiffWRT(n.Op, count)
	for k, term := range terms {
		if !wrt[k] {
			terms[k] = graph.None
		} else if term != graph.None {
			d.isTerm[term] = true
		}
	}
	return terms, nil
}

// anyMarked reports whether one of some nodes is marked.
func anyMarked(marks []bool, nodes []int) bool {
	return slices.ContainsFunc(nodes, func(i int) bool { return marks[i] })
}
