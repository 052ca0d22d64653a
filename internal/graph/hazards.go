package graph

import (
	"reflect"
	"slices"
	"strings"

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

// Wiring is what a graph shows of where a solver's gradients come from.
type Wiring struct {
	// On the TapeMachine, the inputs that the cost's gradient should reach and:
	Omitted   G.Nodes // that G.Grad was not given, though it was called
	Foreign   G.Nodes // whose gradient node is another cost's
	Preset    G.Nodes // that hold a gradient of their own though no machine has run
	Unrun     G.Nodes // whose gradient node has no value though the cost has
	Conflated G.Nodes // that were run without BindDualValues, and share their gradient with an earlier one

	// OtherRoots are the results besides the cost that a LispMachine differentiates.
	OtherRoots G.Nodes
	// Overread holds the cost if it has several Reads, so that a LispMachine takes it for no root.
	Overread G.Nodes
	// Unset are the nodes of users' ops that have a mode, if no machine has run to set it.
	Unset G.Nodes
}

// WiringOf inspects a graph that [Reader.FromGraph] read into p.
func WiringOf(p *Program, cost *G.Node, wrt G.Nodes, lisp bool) (w Wiring) {
	ran := valid(cost.Value()) != nil && len(Operands(cost)) > 0
	if !ran && slices.ContainsFunc(p.Nodes, func(n Node) bool { return hasUnknownMode(n.Op) }) {
		order, _ := ancestors(G.Nodes{cost})
		w.Unset = slices.DeleteFunc(order, func(n *G.Node) bool { return !hasUnknownMode(n.Op()) })
	}
	if lisp {
		w.OtherRoots = otherRoots(cost, wrt)
		if len(w.OtherRoots) == 0 && readerCount(cost) > 1 && cost.Deriv() == nil {
			w.Overread = G.Nodes{cost}
		}
		return w
	}
	active := flowing(p.Nodes, p.Inputs, p.Outputs[0])
	for k, n := range wrt {
		own := p.Held != nil && p.Held.Grads[k] != None || p.Hazards.Rederived != "" && n.Deriv() != nil
		switch {
		case !active[p.Inputs[k]] || slices.Contains(wrt[:k], n):
		case n.Deriv() == nil && cost.Deriv() != nil:
			w.Omitted = append(w.Omitted, n)
		case n.Deriv() != nil && !own:
			w.Foreign = append(w.Foreign, n)
		case hasDual(n) && !ran && !p.Hazards.LispGradients && len(Operands(cost)) > 0:
			w.Preset = append(w.Preset, n)
		case own && ran && valid(n.Deriv().Value()) == nil:
			w.Unrun = append(w.Unrun, n)
		case own && ran && !hasDual(n) && slices.ContainsFunc(wrt[:k], func(m *G.Node) bool { return m.Deriv() == n.Deriv() }):
			w.Conflated = append(w.Conflated, n)
		}
	}
	return w
}

// hasUnknownMode reports whether op has a mode, and may start in another than train mode.
func hasUnknownMode(op G.Op) bool {
	op = Unamended(op)
	_, moded := op.(G.TrainModeOp)
	return moded && typeName(op) == "" && !isOurs(op)
}

// isOurs reports whether op is from ops_extra.
func isOurs(op G.Op) bool {
	t := reflect.TypeOf(op)
	return t.Kind() == reflect.Pointer && strings.HasSuffix(t.Elem().PkgPath(), "/gradcheck/ops_extra")
}

// otherRoots returns the results besides the cost that depend on an input, and that no op reads.
func otherRoots(cost *G.Node, wrt G.Nodes) (roots G.Nodes) {
	all := cost.Graph().AllNodes()
	varies, read := setOf(wrt), map[*G.Node]bool{}
	for _, n := range all {
		for _, operand := range Operands(n) {
			varies[n] = varies[n] || varies[operand] && !HoldsConstant(n.Op())
			read[operand] = read[operand] || n.Type() != nil
		}
	}
	for _, n := range all {
		if n != cost && varies[n] && !read[n] && n.Type() != nil && len(Operands(n)) > 0 {
			roots = append(roots, n)
		}
	}
	// The machine refuses G.Grad's nodes unless all are scalars, so such a graph is not run on it.
	if slices.ContainsFunc(all, func(n *G.Node) bool { return n.Deriv() != nil && len(Operands(n)) == 0 && !n.IsScalar() }) {
		return nil
	}
	return roots
}
