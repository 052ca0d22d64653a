package graph

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"
)

// Tape is a program's nodes among their gradient nodes, for the TapeMachine.
type Tape struct {
	Nodes     []Node
	At        []int  // for each node of the program, its position here
	Derivs    []int  // for each node of the program, its gradient's position here
	Grads     []int  // the same for each input, if this tape is to supply it
	ReadsLate []bool // for each input: the user reads its gradient after the run
}

func newTape(nodes []Node, at map[*G.Node]int, forward, grads G.Nodes, deriv func(*G.Node) *G.Node) *Tape {
	derivs := make(G.Nodes, len(forward))
	for i, n := range forward {
		derivs[i] = deriv(n)
	}
	return &Tape{nodes, positions(at, forward), positions(at, derivs), positions(at, grads), make([]bool, len(grads))}
}

// Evaluate computes, op by op, the nodes that Grads need. base holds the values of the program's
// own nodes; an op that may keep state for its gradient is run again all the same.
func (t *Tape) Evaluate(ctx context.Context, base []G.Value) ([]G.Value, error) {
	all, needed := make([]G.Value, len(t.Nodes)), make([]bool, len(t.Nodes))
	for i, j := range t.At {
		if j != None && (t.Nodes[j].Kind != Apply || isPure(t.Nodes[j].Op)) {
			all[j] = base[i]
		}
	}
	for _, j := range slices.Concat(t.Grads, t.At) {
		if j != None {
			needed[j] = true
		}
	}
	for j, n := range slices.Backward(t.Nodes) {
		for _, operand := range n.Operands {
			needed[operand] = needed[operand] || needed[j]
		}
	}
	return all, evaluate(ctx, t.Nodes, all, needed)
}
