package graph

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// Tape is a program's nodes among their gradient nodes, for the TapeMachine.
type Tape struct {
	Nodes     []Node
	At        []int  // for each node of the program, its position here
	Derivs    []int  // for each node of the program, its gradient's position here
	Grads     []int  // the same for each input, if this tape is to supply it
	ReadsLate []bool // for each input: the user reads its gradient after the run
}

func newTape(nodes []Node, at Positions, forward, grads G.Nodes, derivOf func(*G.Node) *G.Node) *Tape {
	derivs := make(G.Nodes, len(forward))
	for i, n := range forward {
		derivs[i] = derivOf(n)
	}
	return &Tape{
		Nodes:     nodes,
		At:        at.Of(forward),
		Derivs:    at.Of(derivs),
		Grads:     at.Of(grads),
		ReadsLate: make([]bool, len(grads)),
	}
}

// Evaluate computes, op by op, the nodes that Grads need. base holds the values of the program's
// own nodes. An op that may keep state for its gradient is run again all the same.
func (t *Tape) Evaluate(ctx context.Context, base []G.Value) ([]G.Value, error) {
	all := make([]G.Value, len(t.Nodes))
	for i, position := range t.At {
		if position == None {
			continue
		}
		n := &t.Nodes[position]
		if n.Kind != Apply || adapter.IsPure(n.Op) {
			all[position] = base[i]
		}
	}
	needed := upstream(t.Nodes, slices.Concat(t.Grads, t.At))
	return all, evaluate(ctx, t.Nodes, all, needed)
}
