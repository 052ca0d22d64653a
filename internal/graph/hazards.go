package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"
)

// Hazards are signs of mistakes that leave a gradient right for a graph that is
// not the one its author meant. Nodes are given by their position in the program.
type Hazards struct {
	Merged        []int    // variables that were made twice and became one node
	Unnamed       []int    // other variables that have no name
	SharedLog     []int    // log-softmaxes with several readers
	OtherRoots    []string // results besides the cost, which a LispMachine adds to it
	LispGradients bool     // inputs hold gradient values but have no gradient nodes
	Rederived     string   // a random op for which the user's gradient nodes were set aside
}

// findHazards inspects g, from which p was read. cost is nil for a model.
func findHazards(g *G.ExprGraph, p *Program, at map[*G.Node]int, cost *G.Node) (h Hazards) {
	made := make([]int, len(p.Nodes))
	for _, n := range leavesOf(g) {
		if i, ok := at[n]; ok {
			made[i]++
		}
	}
	read := Readers(p.Nodes)
	for _, i := range p.Outputs {
		if i != None {
			read[i]++
		}
	}
	gradient := gradientNodes(g)
	hasReader := map[*G.Node]bool{}
	for _, n := range g.AllNodes() {
		_, inside := at[n]
		for _, operand := range Operands(n) {
			hasReader[operand] = true
			if i, ok := at[operand]; ok && !inside && !gradient[n] {
				read[i]++
			}
		}
	}
	for i := range p.Nodes {
		switch n := &p.Nodes[i]; {
		case n.Kind == Variable && made[i] > 1:
			h.Merged = append(h.Merged, i)
		case n.Kind == Variable && n.Name == "":
			h.Unnamed = append(h.Unnamed, i)
		case typeName(n.Op) == "softmaxOp" && opField(n.Op, "isLog").Bool() && read[i] > 1:
			h.SharedLog = append(h.SharedLog, i)
		}
	}
	if cost == nil || len(gradient) > 0 {
		return h
	}
	for _, n := range g.AllNodes() {
		if i, ok := at[n]; ok {
			h.LispGradients = h.LispGradients || hasDual(n) && slices.Contains(p.Inputs, i)
		} else if !hasReader[n] && n.Type() != nil && len(Operands(n)) > 0 {
			h.OtherRoots = append(h.OtherRoots, n.Name())
		}
	}
	return h
}

// gradientNodes returns the nodes that backprop made in g, with all that they read.
func gradientNodes(g *G.ExprGraph) map[*G.Node]bool {
	made := map[*G.Node]bool{}
	var list G.Nodes
	for _, n := range g.AllNodes() {
		if d := n.Deriv(); d != nil {
			// A constant upstream may be one of the forward's constants too.
			made[d], list = len(Operands(d)) > 0, append(list, d)
		}
	}
	for _, n := range g.AllNodes() {
		if slices.ContainsFunc(Operands(n), func(c *G.Node) bool { return made[c] }) {
			made[n], list = true, append(list, n)
		}
	}
	return reach(list...)
}
