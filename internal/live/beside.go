package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Beside finds the nodes of p's graph that its outputs do not need, such as metrics, and whose op
// is wanted. Gradient nodes are left out. It returns them as a [graph.Outline], nil if there are
// none, with a function that reads one of its nodes into a program that can be run.
func Beside(p *graph.Program, wanted func(G.Op) bool) (*graph.Program, func(i int) (*graph.Program, error)) {
	variable := slices.IndexFunc(p.Source.Nodes, (*G.Node).IsVar) // a constant may be in no graph
	if variable < 0 {
		return nil, nil
	}
	var found G.Nodes
	inGradient := graph.NodeSet{}
	for _, n := range p.Source.Nodes[variable].Graph().AllNodes() {
		switch {
		case p.Source.At.Has(n), adapter.IsLeaf(n):
			continue
		case adapter.IsGradientTerm(n), inGradient.HasOperandOf(n):
			inGradient[n] = true
		case wanted(n.Op()):
			found = append(found, n)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	outline, order, err := graph.Outline(nil, found)
	if err != nil {
		return nil, nil
	}
	read := func(i int) (*graph.Program, error) {
		r := graph.Reader{Seed: p.Source.Seed, Training: p.Source.Training}
		return r.FromOutputs(order[i : i+1])
	}
	return outline, read
}
