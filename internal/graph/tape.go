package graph

import G "gorgonia.org/gorgonia"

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
