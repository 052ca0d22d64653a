package backprop

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// noteChangedLeaves fills in ChangedLeaves. valueOf gives a node's value after the run, or nil.
func (r *Result) noteChangedLeaves(p *graph.Program, valueOf func(node int) G.Value) {
	readByCustomOp := make([]bool, len(p.Nodes))
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if n.Kind != graph.Apply || adapter.Trusted(n.Op) {
			continue
		}
		for _, operand := range n.Operands {
			readByCustomOp[operand] = true
		}
	}
	for i, isRead := range readByCustomOp {
		if !isRead || p.Nodes[i].Kind == graph.Apply || slices.Contains(r.ChangedLeaves, i) {
			continue
		}
		after := valueOf(i)
		if after != nil && !values.Same(after, p.Nodes[i].Value) {
			r.ChangedLeaves = append(r.ChangedLeaves, i)
		}
	}
}
