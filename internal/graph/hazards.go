package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Hazards are signs of mistakes that leave a gradient right for a graph that is
// not the one its author meant. Nodes are given by their position in the program.
type Hazards struct {
	Merged        []int  // variables that were made twice and became one node
	Unnamed       []int  // other variables that have no name
	SharedLog     []int  // log-softmaxes with several readers
	LispGradients bool   // inputs hold gradient values but have no gradient nodes
	Rederived     string // a random op for which the user's gradient nodes were set aside

	// Unfilled holds, for each input whose own gradient is all zeros, the value of its gradient
	// node. If that and LastCost are those of the present values, no solver has used them.
	Unfilled []G.Value
	LastCost G.Value

	suspectOnTape, suspectOnLisp bool
}

// Suspect reports whether the user's machine might not do as a copy of the program does, so that
// the graph's Whole should be run.
func (h Hazards) Suspect(lisp bool) bool { return lisp && h.suspectOnLisp || !lisp && h.suspectOnTape }

// findHazards inspects g, from which p was read.
func findHazards(g *G.ExprGraph, p *Program, at map[*G.Node]int) (h Hazards) {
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
	gradient, _ := backpropNodes(g)
	for _, n := range g.AllNodes() {
		_, inside := at[n]
		for _, operand := range Operands(n) {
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
	return h
}

// addLoopHazards adds what bears on a training loop, for a user's own graph.
func (p *Program) addLoopHazards(at map[*G.Node]int, cost *G.Node, wrt G.Nodes) {
	h := &p.Hazards
	h.suspectOnTape, h.suspectOnLisp = suspect(cost.Graph(), p, at)
	h.LispGradients = RanOnLisp(cost)
	h.Unfilled, h.LastCost = make([]G.Value, len(wrt)), valid(cost.Value())
	for k, n := range wrt {
		if grad := GradientOf(n); hasDual(n) && grad != nil && values.IsFloat(grad.Dtype()) && values.IsZero(grad) {
			h.Unfilled[k] = NodeGradientOf(n)
		}
	}
}

// backpropNodes marks the nodes that backprop made in g, with all that they read; and, apart,
// those that it made and those that read them.
func backpropNodes(g *G.ExprGraph) (withOperands, made map[*G.Node]bool) {
	made = map[*G.Node]bool{}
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
	return reach(list...), made
}
