package graph

import (
	"maps"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// FromGraph reads a user's own graph, with the cost's gradient nodes if it has them.
func (r *Reader) FromGraph(cost *G.Node, wrt G.Nodes) (*Program, error) {
	if err := validateGraph(cost, wrt); err != nil {
		return nil, err
	}
	warmUp()
	p, at, err := r.program(wrt, G.Nodes{cost})
	if err != nil {
		return nil, err
	}
	p.Hazards = findHazards(cost.Graph(), p, at)
	if err := r.readGradients(p, at, cost, wrt); err != nil {
		return nil, err
	}
	p.addLoopHazards(at, cost, wrt)
	return p, nil
}

// ValidateCost returns an error unless cost is one float in a graph.
func ValidateCost(cost *G.Node) error {
	switch {
	case cost == nil:
		return failure.BadInput("the cost is nil; pass the node that you minimise")
	case cost.Graph() == nil:
		return failure.BadInput("the cost %s is in no graph; pass the node that you minimise", cost.Name())
	}
	n, err := outline(cost)
	switch {
	case err != nil:
		return err
	case !values.IsFloat(n.Form.Dtype):
		return failure.BadInput("the cost %s is not a float32 or float64 number; pass the node that you minimise", cost.Name())
	case n.Form.Size() != 1:
		return failure.BadInput("the cost has shape %s, not one number; reduce it with G.Sum or G.Mean", values.ShapeString(n.Form.Shape))
	}
	return nil
}

func validateGraph(cost *G.Node, wrt G.Nodes) error {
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
		case n.Op() != nil && typeName(n.Op()) != "randomOp":
			return failure.BadInput("input %d, %s, is a constant or the result of an op; Gorgonia differentiates only by input nodes, so pass those", i, n.Name())
		case n.Graph() != cost.Graph():
			return failure.BadInput("input %d, %s, belongs to another graph than the cost; pass the cost's own learnables", i, givenName(n))
		}
	}
	return nil
}

// readGradients keeps the gradient nodes that the user trains with, among all
// the rest of the graph, which decides what the tape overwrites.
func (r *Reader) readGradients(p *Program, at map[*G.Node]int, cost *G.Node, wrt G.Nodes) error {
	grads := ownGradients(cost, wrt)
	if !slices.ContainsFunc(grads, func(n *G.Node) bool { return n != nil }) {
		return nil
	}
	if n := sharesFrozenState(slices.Collect(maps.Keys(at))); n != nil {
		p.Hazards.Rederived = OpName(n.Op())
		return nil
	}
	needed, err := ancestors(append(G.Nodes{cost}, grads...))
	if err != nil {
		return err
	}
	order, err := ancestors(slices.Concat(needed, wrt, bystanders(cost.Graph(), needed, false)))
	if err != nil {
		return err
	}
	nodes, whole, err := flatten(order, r.node)
	if err != nil {
		return err
	}
	forward := make(G.Nodes, len(p.Nodes))
	for n, i := range at {
		forward[i] = n
	}
	p.Held = newTape(nodes, whole, forward, grads, (*G.Node).Deriv)
	if seed := cost.Deriv(); seed != nil && len(Operands(seed)) == 0 && values.Validate(seed.Value()) == nil {
		p.Weight = values.Floats(seed.Value())[0]
	}
	for i, n := range wrt {
		p.Held.ReadsLate[i] = grads[i] != nil && !hasDual(n) && grads[i].Op() != nil && boundTo(grads[i]) != nil
	}
	return nil
}

// sharesFrozenState returns a node whose gradient nodes may share state with its op, which they
// cannot with a frozen copy of it; or nil.
func sharesFrozenState(nodes G.Nodes) *G.Node {
	for _, n := range nodes {
		if _, ok := n.Op().(freezer); ok && n.Deriv() != nil && slices.Contains(DiffWRT(n.Op(), len(Operands(n))), true) {
			return n
		}
	}
	return nil
}

// bystanders returns the other nodes of g that can run without harm, and G.Set if sets is true.
func bystanders(g *G.ExprGraph, needed G.Nodes, sets bool) (others G.Nodes) {
	ok := setOf(needed)
	for _, n := range g.AllNodes() {
		harmless := n.Op() != nil && Trusted(n.Op()) && (sets || !isSet(n)) || n.Op() == nil && values.Validate(n.Value()) == nil
		if !ok[n] && harmless && !slices.ContainsFunc(Operands(n), func(c *G.Node) bool { return !ok[c] }) {
			ok[n] = true
			others = append(others, n)
		}
	}
	return others
}

// ownGradients returns each input's gradient node if that belongs to cost, and
// otherwise nil. A node has one slot for a gradient, whichever cost filled it.
func ownGradients(cost *G.Node, wrt G.Nodes) G.Nodes {
	grads := make(G.Nodes, len(wrt))
	costs := differentiatedCosts(cost.Graph())
	if len(costs) > 0 && !slices.Contains(costs, cost) {
		return grads
	}
	mine := reach(cost)
	theirs := reach(slices.DeleteFunc(costs, func(n *G.Node) bool { return n == cost })...)
	marks := map[*G.Node]bool{} // ops that only this cost needs, and their gradients
	for n := range mine {
		if !theirs[n] && n.Op() != nil && len(Operands(n)) > 0 {
			marks[n] = true
			if d := n.Deriv(); d != nil && len(Operands(d)) > 0 {
				marks[d] = true
			}
		}
	}
	for i, n := range wrt {
		if !mine[n] || n.Deriv() == nil {
			continue
		}
		if !theirs[n] || overlaps(reach(n.Deriv()), marks) {
			grads[i] = n.Deriv()
		}
	}
	return grads
}

// differentiatedCosts returns the nodes from which backprop was started: those
// that have a gradient though none of their readers has.
func differentiatedCosts(g *G.ExprGraph) (costs G.Nodes) {
	fed := map[*G.Node]bool{}
	for _, n := range g.AllNodes() {
		for _, operand := range Operands(n) {
			fed[operand] = fed[operand] || n.Deriv() != nil
		}
	}
	for _, n := range g.AllNodes() {
		if n.Deriv() != nil && !fed[n] && len(Operands(n)) > 0 {
			costs = append(costs, n)
		}
	}
	return costs
}

// reach returns the roots and all that they read; nothing for a broken graph.
func reach(roots ...*G.Node) map[*G.Node]bool {
	all, _ := ancestors(roots)
	return setOf(all)
}

func setOf(nodes G.Nodes) map[*G.Node]bool {
	set := make(map[*G.Node]bool, len(nodes))
	for _, n := range nodes {
		set[n] = true
	}
	return set
}

func overlaps(a, b map[*G.Node]bool) bool {
	for n := range a {
		if b[n] {
			return true
		}
	}
	return false
}

// dual is Gorgonia's pair of a value and its gradient.
type dual interface{ SetDeriv(G.Value) error }

// hasDual reports whether a gradient value is bound to n beside its value.
func hasDual(n *G.Node) bool {
	_, ok := boundTo(n).(dual)
	return ok
}

// SetGradient replaces the gradient value that is bound to n, if there is one.
func SetGradient(n *G.Node, grad G.Value) {
	if d, ok := boundTo(n).(dual); ok {
		_ = d.SetDeriv(grad) // it never fails
	}
}
