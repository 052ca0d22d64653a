package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"
)

// suspect reports whether the user's own machine might give another gradient than a copy of p
// does, or write over an input. It must be cheap, and false for an ordinary graph: only a suspect
// pays for a run of its Whole. at gives the position in p of each node that p has.
func suspect(g *G.ExprGraph, p *Program, at map[*G.Node]int) (onTape, onLisp bool) {
	for n := range at {
		if storedOddly(n) {
			return true, true
		}
	}
	first, _ := collision(g.AllNodes())
	onTape = first != None || slices.ContainsFunc(g.AllNodes(), isSet) || exposesLeaf(g, p.Held == nil) ||
		p.Held == nil && hasSideResult(g, p, at) && slices.ContainsFunc(g.AllNodes(), func(n *G.Node) bool { return mayShare(n.Op()) })
	return onTape, slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Kind == Apply && !repeatsOnLisp(n.Op) })
}

// mayShare reports whether op's result may be its operand's memory, unknown to the TapeMachine.
func mayShare(op G.Op) bool {
	switch typeName(op) {
	case "reshapeOp", "sliceOp", "transposeOp", "Iop":
		return true
	}
	return op != nil && !Trusted(op)
}

// exposesLeaf reports whether an op that works in place is given memory that may be a leaf's.
// If the gradient nodes are still to come, they may work in place on any operand of such an op.
func exposesLeaf(g *G.ExprGraph, beforeGrad bool) bool {
	shared := map[*G.Node]bool{}
	for _, n := range g.AllNodes() {
		operands := Operands(n)
		if len(operands) == 0 || n.Type() == nil {
			continue
		}
		for k, operand := range operands {
			if shared[operand] && worksInPlace(n.Op()) && (beforeGrad || k == n.Op().OverwritesInput()) {
				return true
			}
		}
		if mayShare(n.Op()) && (shared[operands[0]] || len(Operands(operands[0])) == 0) {
			shared[n] = true
		}
	}
	return false
}

// worksInPlace reports whether op writes its result over an operand if the TapeMachine lets it.
// Some of Gorgonia's ops claim an operand and leave it alone.
func worksInPlace(op G.Op) bool {
	return op.OverwritesInput() >= 0 && !slices.Contains([]string{"reshapeOp", "repeatOp", "sumOp", "maxOp"}, typeName(op))
}

// hasSideResult reports whether g has an op that the cost does not need. A Read of the cost
// does not count, since it changes neither the order of work nor what is overwritten.
func hasSideResult(g *G.ExprGraph, p *Program, at map[*G.Node]int) bool {
	return slices.ContainsFunc(g.AllNodes(), func(n *G.Node) bool {
		_, needed := at[n]
		if needed || len(Operands(n)) == 0 {
			return false
		}
		read, ok := at[Operands(n)[0]]
		return n.Type() != nil || !ok || read != p.Outputs[0]
	})
}

// repeatsOnLisp reports whether op is known to leave nothing behind that spoils the next run of a
// LispMachine.
func repeatsOnLisp(op G.Op) bool {
	switch typeName(op) {
	case "elemUnaryOp", "elemBinOp", "linAlgBinOp", "sumOp", "sizeOp", "repeatOp":
		return true
	case "":
		return Trusted(op)
	}
	return false
}
