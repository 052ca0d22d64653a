package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Costs returns the nodes that may be the cost from which some learnables of one graph have their
// gradients. Of a LispMachine's results it prefers those whose id is at least firstNew, since a loop
// may add a new cost to the graph on each step.
func Costs(learnables G.Nodes, firstNew int64) G.Nodes {
	g := learnables[0].Graph()
	if slices.ContainsFunc(learnables, hasGradientNode) {
		return differentiated(g, learnables)
	}
	results := scalarResults(g, learnables)
	results = prefer(results, adapter.HoldsGradient)
	return prefer(results, func(n *G.Node) bool { return n.ID() >= firstNew })
}

// prefer returns the nodes that are wanted, or all of them if none is.
func prefer(nodes G.Nodes, wanted func(*G.Node) bool) G.Nodes {
	if kept := filter(nodes, wanted); len(kept) > 0 {
		return kept
	}
	return nodes
}

// differentiated returns the costs that G.Grad was given together with the learnables.
func differentiated(g *G.ExprGraph, learnables G.Nodes) G.Nodes {
	// The gradient node of a cost is a constant, which a sum passes on to its terms.
	var costs G.Nodes
	for _, n := range g.AllNodes() {
		if n.Deriv() == nil || adapter.IsLeaf(n) {
			continue
		}
		costs = slices.DeleteFunc(costs, func(term *G.Node) bool { return slices.Contains(adapter.Operands(n), term) })
		if adapter.IsLeaf(n.Deriv()) && values.Size(n.Shape()) == 1 {
			costs = append(costs, n)
		}
	}
	if len(costs) <= 1 {
		return costs
	}
	withNodes := filter(learnables, hasGradientNode)
	return filter(costs, func(cost *G.Node) bool { return !slices.Contains(graph.GradientNodes(cost, withNodes), nil) })
}

// scalarResults returns the scalars that depend on a learnable, and that a LispMachine may have taken
// for a root because no op that it ran reads them.
func scalarResults(g *G.ExprGraph, learnables G.Nodes) G.Nodes {
	varies := graph.SetOf(learnables)
	isRead := graph.NodeSet{}
	for _, n := range g.AllNodes() {
		if n.Type() == nil || !varies.HasOperandOf(n) || adapter.KindOf(n.Op()) == adapter.OpSize {
			continue
		}
		varies[n] = true
		for _, operand := range adapter.Operands(n) {
			if adapter.IsBound(n) || !adapter.IsBound(operand) {
				isRead[operand] = true
			}
		}
	}
	return filter(g.AllNodes(), func(n *G.Node) bool {
		return varies[n] && !isRead[n] && !adapter.IsLeaf(n) && graph.ValidateCost(n) == nil
	})
}

// TrainsOnLisp reports whether the gradients of some learnables come from a LispMachine. known is
// false if the graph does not show which machine it is.
func TrainsOnLisp(cost *G.Node, learnables G.Nodes) (lisp, known bool) {
	hasRunNode := slices.ContainsFunc(learnables, func(n *G.Node) bool { return NodeGradientOf(n) != nil })
	switch {
	case adapter.HoldsGradient(cost) && !hasRunNode:
		return true, true
	case cost.Deriv() != nil:
		return false, true
	case !adapter.IsBound(cost) && slices.ContainsFunc(learnables, holdsNonZeroGradient): // after UnbindAll
		return true, true
	}
	return false, false
}

func holdsNonZeroGradient(n *G.Node) bool { return adapter.HoldsGradient(n) && !IsZero(GradientOf(n)) }
