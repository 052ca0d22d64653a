package live

import (
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// Stamp tells one state of a graph from another, cheaply. It holds addresses as numbers, so it does
// not keep the graph in memory. A new graph may get the address of one that is gone.
type Stamp struct {
	Graph  uintptr
	NextID int64
	Nodes  int
	list   uintptr // of the list of nodes, which Repair replaces
}

// StampOf returns the stamp of g as it is.
func StampOf(g *G.ExprGraph) Stamp {
	nodes := g.AllNodes()
	stamp := Stamp{Graph: reflect.ValueOf(g).Pointer(), NextID: adapter.NextID(g), Nodes: len(nodes)}
	if len(nodes) > 0 {
		stamp.list = reflect.ValueOf(&nodes[0]).Pointer() // the slice itself would be copied to the heap
	}
	return stamp
}

// Modes sums up the modes of a graph's ops.
type Modes struct {
	Training int // how many ops are known to be in train mode
	Eval     int // the same for eval mode

	flags uint64 // of the users' own ops
}

// OpsWithModes returns the positions, among all of g's nodes, of those whose op has a mode.
func OpsWithModes(g *G.ExprGraph) (positions []int) {
	for i, n := range g.AllNodes() {
		if _, mayHaveMode := n.Op().(G.TrainModeOp); !mayHaveMode { // a repaired op always has the method
			continue
		}
		_, hasMode := adapter.Unwrap(n.Op()).(G.TrainModeOp)
		if hasMode && !adapter.IsGradientOp(n.Op()) {
			positions = append(positions, i)
		}
	}
	return positions
}

// ModesOf reads the ops at the positions that [OpsWithModes] gave.
func ModesOf(g *G.ExprGraph, positions []int) (modes Modes) {
	const mix = 1099511628211 // a large prime, so that each op's flags count
	for _, i := range positions {
		op := g.AllNodes()[i].Op()
		eval, known := adapter.InEvalMode(op)
		switch {
		case !known:
			modes.flags = modes.flags*mix + adapter.Flags(op)
		case eval:
			modes.Eval++
		default:
			modes.Training++
		}
	}
	return modes
}

// InEvalMode returns the nodes of g whose op is known to be in eval mode.
func InEvalMode(g *G.ExprGraph) G.Nodes {
	return filter(g.AllNodes(), func(n *G.Node) bool {
		eval, _ := adapter.InEvalMode(n.Op())
		return eval
	})
}
