package live

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Hazards are signs of mistakes that leave a gradient right for a graph that is not the one its
// author meant. Nodes are given by their position in the program.
type Hazards struct {
	Merged        []int // variables that were made twice and became one node
	Unnamed       []int // other variables that have no name
	SharedLog     []int // log-softmaxes with several readers
	LispGradients bool  // inputs hold gradient values but have no gradient nodes

	// Unfilled holds, for each input whose own gradient is all zeros, the value of its gradient
	// node. If that and LastCost are those of the present values, no solver has used them.
	Unfilled []G.Value
	LastCost G.Value
}

// HazardsOf inspects the graph from which p was read, which must not have run since.
func HazardsOf(p *graph.Program) Hazards {
	var h Hazards
	if p.Source.Graph == nil {
		return h
	}
	h.findInLeaves(p)
	h.findSharedLogs(p)
	if !p.Source.IsModel {
		h.findInGradients(p)
	}
	return h
}

func (h *Hazards) findInLeaves(p *graph.Program) {
	timesMade := make([]int, len(p.Nodes))
	for _, n := range adapter.Leaves(p.Source.Graph) {
		if i, ok := p.Source.At[n]; ok {
			timesMade[i]++
		}
	}
	for i, n := range p.Nodes {
		switch {
		case n.Kind != graph.Variable:
			continue
		case timesMade[i] > 1:
			h.Merged = append(h.Merged, i)
		case n.Name == "":
			h.Unnamed = append(h.Unnamed, i)
		}
	}
}

func (h *Hazards) findSharedLogs(p *graph.Program) {
	var readers []int
	for i, n := range p.Nodes {
		if adapter.KindOf(n.Op) != adapter.OpSoftmax || adapter.Decode(n.Op).Func != "LogSoftMax" {
			continue
		}
		if readers == nil {
			readers = countReaders(p)
		}
		if readers[i] > 1 {
			h.SharedLog = append(h.SharedLog, i)
		}
	}
}

// countReaders counts the uses of each node of p: in p, as an output, and elsewhere in the graph
// except by the gradient.
func countReaders(p *graph.Program) []int {
	readers := graph.Readers(p.Nodes)
	for _, i := range p.Outputs {
		if i != graph.None {
			readers[i]++
		}
	}
	_, inGradient := backpropNodes(p.Source.Graph)
	for _, n := range p.Source.Graph.AllNodes() {
		if p.Source.At.Has(n) || inGradient[n] {
			continue
		}
		for _, operand := range adapter.Operands(n) {
			if i, ok := p.Source.At[operand]; ok {
				readers[i]++
			}
		}
	}
	return readers
}

func (h *Hazards) findInGradients(p *graph.Program) {
	cost := p.Source.Nodes[p.Outputs[0]]
	h.LispGradients = RanOnLisp(cost)
	h.LastCost = valid(cost.Value())
	h.Unfilled = make([]G.Value, len(p.Inputs))
	for k, n := range graph.Pick(p.Source.Nodes, p.Inputs) {
		if !adapter.HoldsGradient(n) {
			continue
		}
		grad := GradientOf(n)
		if grad != nil && values.IsFloat(grad.Dtype()) && values.IsZero(grad) {
			h.Unfilled[k] = NodeGradientOf(n)
		}
	}
}
