package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// FromGraph reads a user's own graph, with the cost's gradient nodes if it has them.
func (r *Reader) FromGraph(cost *G.Node, wrt G.Nodes) (*Program, error) {
	if err := ValidateGraph(cost, wrt); err != nil {
		return nil, err
	}
	adapter.WarmUp()
	adapter.EmptyTensorPool()
	p, err := r.program(wrt, G.Nodes{cost})
	if err != nil {
		return nil, err
	}
	p.Source.Graph = cost.Graph()
	if err := r.readGradients(p, cost, wrt); err != nil {
		return nil, err
	}
	return p, nil
}

// ValidateCost returns an error unless cost is one float in a graph.
func ValidateCost(cost *G.Node) error {
	const remedy = "pass the node that you minimise"
	switch {
	case cost == nil:
		return failure.BadInput("the cost is nil; %s", remedy)
	case cost.Graph() == nil:
		return failure.BadInput("the cost %s is in no graph; %s", cost.Name(), remedy)
	}
	n, err := NodeOf(cost)
	switch {
	case err != nil:
		return err
	case !values.IsFloat(n.Form.Dtype):
		return failure.BadInput("the cost %s is not a float32 or float64 number; %s", cost.Name(), remedy)
	case n.Form.Size() != 1:
		return failure.BadInput("the cost has shape %s, not one number; reduce it with G.Sum or G.Mean",
			values.ShapeString(n.Form.Shape))
	}
	return nil
}

// ValidateGraph returns an error unless cost is valid and wrt holds inputs of its graph.
func ValidateGraph(cost *G.Node, wrt G.Nodes) error {
	if err := ValidateCost(cost); err != nil {
		return err
	}
	if len(wrt) == 0 {
		return failure.BadInput("there is no input to check; pass the learnables")
	}
	for i, n := range wrt {
		switch {
		case n == nil:
			return failure.BadInput("input %d is nil; pass the learnables", i)
		case n.Op() != nil && adapter.KindOf(n.Op()) != adapter.OpRandom:
			return failure.BadInput("input %d, %s, is a constant or the result of an op; "+
				"Gorgonia differentiates only by input nodes, so pass those", i, n.Name())
		case n.Graph() != cost.Graph():
			return failure.BadInput("input %d, %s, belongs to another graph than the cost; pass the cost's own learnables",
				i, adapter.GivenName(n))
		}
	}
	return nil
}

// readGradients keeps the gradient nodes that the user trains with. It keeps the rest of the graph
// too, which decides what the tape overwrites.
func (r *Reader) readGradients(p *Program, cost *G.Node, wrt G.Nodes) error {
	grads := GradientNodes(cost, wrt)
	if !slices.ContainsFunc(grads, func(n *G.Node) bool { return n != nil }) {
		return nil
	}
	if random := DifferentiatedRandomOp(p.Source.Nodes); random != nil {
		p.Rederived = adapter.OpName(random)
		return nil
	}
	needed, err := Ancestors(append(G.Nodes{cost}, grads...))
	if err != nil {
		return err
	}
	others := Bystanders(cost.Graph(), needed, false)
	order, err := Ancestors(slices.Concat(needed, wrt, others))
	if err != nil {
		return err
	}
	nodes, at, err := Flatten(order, r.Node)
	if err != nil {
		return err
	}
	p.Held = newTape(nodes, at, p.Source.Nodes, grads, (*G.Node).Deriv)
	for k, grad := range grads {
		hasRun := grad != nil && grad.Op() != nil && adapter.IsBound(grad)
		p.Held.ReadsLate[k] = hasRun && !adapter.HoldsGradient(wrt[k])
	}

	upstream := cost.Deriv()
	if upstream != nil && adapter.IsLeaf(upstream) && values.Validate(upstream.Value()) == nil {
		p.Weight = values.Floats(upstream.Value())[0]
	}
	return nil
}

// DifferentiatedRandomOp returns the op of one of the nodes that is random and has gradient nodes,
// or nil. Those may share state with the op, which they cannot with a frozen copy of it.
func DifferentiatedRandomOp(nodes G.Nodes) G.Op {
	for _, n := range nodes {
		_, random := n.Op().(adapter.Freezer)
		if random && n.Deriv() != nil && adapter.PassesGradient(n.Op(), len(adapter.Operands(n))) {
			return n.Op()
		}
	}
	return nil
}

// Bystanders returns the nodes of g, besides the needed ones, that a copy can run without harm.
// G.Set is among them only if withSets is true.
func Bystanders(g *G.ExprGraph, needed G.Nodes, withSets bool) (others G.Nodes) {
	runnable := SetOf(needed)
	notRunnable := func(n *G.Node) bool { return !runnable[n] }
	for _, n := range g.AllNodes() {
		if adapter.IsSet(n) && !withSets {
			continue
		}
		if runnable[n] || !isHarmless(n) || slices.ContainsFunc(adapter.Operands(n), notRunnable) {
			continue
		}
		runnable[n] = true
		others = append(others, n)
	}
	return others
}

func isHarmless(n *G.Node) bool {
	if n.Op() == nil {
		return values.Validate(n.Value()) == nil
	}
	return adapter.Trusted(n.Op())
}

// GradientNodes returns each input's gradient node if that belongs to cost, and otherwise nil. A
// node has one slot for a gradient, whichever cost filled it.
func GradientNodes(cost *G.Node, wrt G.Nodes) G.Nodes {
	grads := make(G.Nodes, len(wrt))
	costs := differentiatedCosts(cost.Graph())
	if len(costs) > 0 && !slices.Contains(costs, cost) {
		return grads
	}
	otherCosts := slices.DeleteFunc(costs, func(n *G.Node) bool { return n == cost })
	ours := Reach(cost)
	theirs := Reach(otherCosts...)

	// The gradient of an input that both use is ours if it reads an op that only this cost needs,
	// or that op's gradient.
	oursAlone := NodeSet{}
	for n := range ours {
		if theirs[n] || n.Op() == nil || adapter.IsLeaf(n) {
			continue
		}
		oursAlone[n] = true
		if n.Deriv() != nil && !adapter.IsLeaf(n.Deriv()) {
			oursAlone[n.Deriv()] = true
		}
	}
	for k, n := range wrt {
		if !ours[n] || n.Deriv() == nil {
			continue
		}
		if !theirs[n] || overlap(Reach(n.Deriv()), oursAlone) {
			grads[k] = n.Deriv()
		}
	}
	return grads
}

// differentiatedCosts returns the nodes from which backprop was started: those that have a
// gradient although none of their readers has.
func differentiatedCosts(g *G.ExprGraph) (costs G.Nodes) {
	getsGradient := NodeSet{}
	for _, n := range g.AllNodes() {
		if n.Deriv() == nil {
			continue
		}
		for _, operand := range adapter.Operands(n) {
			getsGradient[operand] = true
		}
	}
	for _, n := range g.AllNodes() {
		if n.Deriv() != nil && !getsGradient[n] && !adapter.IsLeaf(n) {
			costs = append(costs, n)
		}
	}
	return costs
}

func overlap(a, b NodeSet) bool {
	for n := range a {
		if b[n] {
			return true
		}
	}
	return false
}
