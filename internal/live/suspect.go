package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Suspect reports whether the user's own machine might give another gradient than a copy of p does,
// or write over an input. p is from [graph.Reader.FromGraph].
//
// This only decides whether the graph's [Whole] is run, and that run gives the answer. So it must
// miss nothing, be cheap, and be false for an ordinary graph.
func Suspect(p *graph.Program, lisp bool) bool {
	if slices.ContainsFunc(p.Source.Nodes, isStoredOddly) {
		return true
	}
	if lisp {
		return slices.ContainsFunc(p.Nodes, func(n graph.Node) bool {
			return n.Kind == graph.Apply && !adapter.RepeatsOnLisp(n.Op)
		})
	}
	all := p.Source.Graph.AllNodes()
	beforeGrad := p.Held == nil
	if first, _ := collision(all); first != graph.None {
		return true
	}
	if slices.ContainsFunc(all, adapter.IsSet) || exposesLeaf(all, beforeGrad) {
		return true
	}
	// A copy leaves out the side results, and they change which values the tape overwrites.
	return beforeGrad && hasSideResult(p) && slices.ContainsFunc(all, mayShare)
}

// mayShare reports whether n's result may be its operand's memory.
func mayShare(n *G.Node) bool {
	return adapter.SharingOf(n.Op(), len(adapter.Operands(n))) != adapter.NeverShares
}

// exposesLeaf reports whether an op that works in place is given memory that may be a leaf's. If
// the gradient nodes are still to come, they may work in place on any operand of such an op.
func exposesLeaf(all G.Nodes, beforeGrad bool) bool {
	viewsLeaf := graph.NodeSet{}
	for _, n := range all {
		operands := adapter.Operands(n)
		if len(operands) == 0 || n.Type() == nil {
			continue
		}
		for k, operand := range operands {
			if !viewsLeaf[operand] || !adapter.MayOverwrite(n.Op()) {
				continue
			}
			if beforeGrad || k == n.Op().OverwritesInput() {
				return true
			}
		}
		readsLeaf := viewsLeaf[operands[0]] || adapter.IsLeaf(operands[0])
		if readsLeaf && mayShare(n) {
			viewsLeaf[n] = true
		}
	}
	return false
}

// hasSideResult reports whether the graph has an op that the cost does not need. A Read of the
// cost does not count, since it changes neither the order of work nor what is overwritten.
func hasSideResult(p *graph.Program) bool {
	cost := p.Source.Nodes[p.Outputs[0]]
	for _, n := range p.Source.Graph.AllNodes() {
		if p.Source.At.Has(n) || adapter.IsLeaf(n) {
			continue
		}
		isReadOfCost := n.Type() == nil && adapter.Operands(n)[0] == cost
		if !isReadOfCost {
			return true
		}
	}
	return false
}
