package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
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

// WiringOf inspects a graph that [graph.Reader.FromGraph] read into p.
func WiringOf(p *graph.Program, cost *G.Node, wrt G.Nodes, lisp bool) Wiring {
	var w Wiring
	needsMode := slices.ContainsFunc(p.Nodes, func(n graph.Node) bool { return hasUnknownMode(n.Op) })
	if needsMode && !hasRun(cost) {
		needed, _ := graph.Ancestors(G.Nodes{cost}) // it has been read
		w.Unset = filter(needed, func(n *G.Node) bool { return hasUnknownMode(n.Op()) })
	}
	if lisp {
		w.findRoots(cost, wrt)
	} else {
		w.findInInputs(p, cost, wrt)
	}
	return w
}

func hasRun(cost *G.Node) bool { return !adapter.IsLeaf(cost) && valid(cost.Value()) != nil }

// hasUnknownMode reports whether op has a mode, and may start in another than train mode.
func hasUnknownMode(op G.Op) bool {
	op = adapter.Unwrap(op)
	_, hasMode := op.(G.TrainModeOp)
	return hasMode && !adapter.IsGorgonias(op) && !adapter.IsFromOpsExtra(op)
}

func (w *Wiring) findInInputs(p *graph.Program, cost *G.Node, wrt G.Nodes) {
	ran := hasRun(cost)
	neverRan := !ran && !adapter.IsLeaf(cost) && !RanOnLisp(cost)
	flows := gradientPaths(p.Nodes, p.Inputs, p.Outputs[0])
	for k, n := range wrt {
		earlier := wrt[:k]
		if !flows[p.Inputs[k]] || slices.Contains(earlier, n) {
			continue
		}
		held := p.Held != nil && p.Held.Grads[k] != graph.None
		setAside := p.Rederived != "" && n.Deriv() != nil
		ownGradient := held || setAside
		sameGradient := func(other *G.Node) bool { return other.Deriv() == n.Deriv() }
		switch {
		case n.Deriv() == nil && cost.Deriv() != nil:
			w.Omitted = append(w.Omitted, n)
		case n.Deriv() != nil && !ownGradient:
			w.Foreign = append(w.Foreign, n)
		case adapter.HoldsGradient(n) && neverRan:
			w.Preset = append(w.Preset, n)
		case !ownGradient, !ran:
			continue
		case NodeGradientOf(n) == nil:
			w.Unrun = append(w.Unrun, n)
		case !adapter.HoldsGradient(n) && slices.ContainsFunc(earlier, sameGradient):
			w.Conflated = append(w.Conflated, n)
		}
	}
}

// gradientPaths marks the nodes through which a gradient flows from the cost to some inputs.
func gradientPaths(nodes []graph.Node, inputs []int, cost int) []bool {
	return graph.Between(nodes, inputs, []int{cost}, func(n *graph.Node, k int) bool {
		if n.Kind != graph.Apply || !values.IsFloat(nodes[n.Operands[k]].Form.Dtype) {
			return false
		}
		return adapter.DiffWRT(n.Op, len(n.Operands))[k]
	})
}

func (w *Wiring) findRoots(cost *G.Node, wrt G.Nodes) {
	w.OtherRoots = otherRoots(cost.Graph(), G.Nodes{cost}, wrt)
	if len(w.OtherRoots) == 0 && adapter.ReaderCount(cost) > 1 && cost.Deriv() == nil {
		w.Overread = G.Nodes{cost}
	}
}

// otherRoots returns the results besides the outputs that depend on an input, and that no op reads.
func otherRoots(g *G.ExprGraph, outputs, wrt G.Nodes) G.Nodes {
	all := g.AllNodes()
	// The machine refuses G.Grad's nodes unless all are scalars, so such a graph is not run on it.
	for _, n := range all {
		if n.Deriv() != nil && adapter.IsLeaf(n) && !n.IsScalar() {
			return nil
		}
	}
	varies := graph.SetOf(wrt)
	isRead := graph.NodeSet{}
	for _, n := range all {
		if varies.HasOperandOf(n) && !adapter.HoldsConstant(n.Op()) {
			varies[n] = true
		}
		if n.Type() == nil { // a statement
			continue
		}
		for _, operand := range adapter.Operands(n) {
			isRead[operand] = true
		}
	}
	return filter(all, func(n *G.Node) bool {
		isResult := n.Type() != nil && !adapter.IsLeaf(n)
		return isResult && varies[n] && !isRead[n] && !slices.Contains(outputs, n)
	})
}

// ModelRoots returns the scalars that a model made beside its outputs, and that a LispMachine of the
// whole graph would add to the cost without an error. It is nil if p was not read from a model:
// [Wiring] covers other graphs.
func ModelRoots(p *graph.Program) G.Nodes {
	if !p.Source.IsModel || p.Source.Graph == nil {
		return nil
	}
	outputs := slices.DeleteFunc(slices.Clone(p.Outputs), func(i int) bool { return i == graph.None })
	roots := otherRoots(p.Source.Graph, graph.Pick(p.Source.Nodes, outputs), graph.Pick(p.Source.Nodes, p.FloatInputs()))
	return filter(roots, (*G.Node).IsScalar)
}
