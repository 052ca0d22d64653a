package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Unrecorded returns the inputs that a gradient node depends on, and of which the backward pass has
// left no result apart from the given gradients. If such an input is bound anew and the forward pass
// is run again, [Leftovers.BackwardDiffers] cannot see it.
func (l *Leftovers) Unrecorded(gradient *G.Node, given []G.Value) G.Nodes {
	backward := graph.Reach(gradient)
	records := filter(l.apartFrom(given), func(n *G.Node) bool {
		return backward[n] && !l.program.Source.At.Has(n) && l.isIntact(n)
	})
	recorded := valueSources(records...)
	sources := valueSources(gradient)
	return filter(l.program.Source.Nodes, func(n *G.Node) bool { return n.Op() == nil && sources[n] && !recorded[n] })
}

// valueSources returns some nodes and all whose values they depend on. An op that reads only the
// shape of its operand does not depend on that operand's value.
func valueSources(roots ...*G.Node) graph.NodeSet {
	sources := graph.SetOf(roots)
	order, _ := graph.Ancestors(roots) // a check reports a broken graph
	for _, n := range slices.Backward(order) {
		if !sources[n] || adapter.KindOf(n.Op()) == adapter.OpSize {
			continue
		}
		for _, operand := range adapter.Operands(n) {
			sources[operand] = true
		}
	}
	return sources
}
