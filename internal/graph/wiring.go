package graph

import (
	"reflect"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
)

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
