package graph

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// Limits are the most nodes that a graph may have, and the most elements in all their values. A
// limit of 0 is none.
type Limits struct{ Nodes, Elements int }

// check returns an error if g is past a limit. It reads only shapes.
func (l Limits) check(g *G.ExprGraph) error {
	nodes := g.AllNodes()
	if l.Nodes > 0 && len(nodes) > l.Nodes {
		return failure.BadInput("the graph has %d nodes, past the limit of %d; "+
			"check a part of it, or raise the limit with WithLimits", len(nodes), l.Nodes)
	}
	var elements float64 // which cannot overflow
	for _, n := range nodes {
		elements += sizeOf(n.Shape())
	}
	return l.checkElements(elements)
}

func (l Limits) checkElements(elements float64) error {
	if l.Elements > 0 && elements > float64(l.Elements) {
		return failure.BadInput("the graph's values have %.3g elements in all, past the limit of %d; "+
			"check a smaller batch or model, or raise the limit with WithLimits", elements, l.Elements)
	}
	return nil
}

func sizeOf(shape []int) float64 {
	size := 1.0
	for _, length := range shape {
		size *= float64(length)
	}
	return size
}
