package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// source is where a Program was read from.
type source struct {
	seed     draw.Seed
	training *bool
	at       map[*G.Node]int
}

// Beside finds the nodes of p's graph that its outputs do not need, such as metrics, and whose
// op is wanted. Gradient nodes are left out. It returns them as an [Outline], nil if there are
// none, with a function that reads one of its nodes into a program that can be run.
func (p *Program) Beside(wanted func(G.Op) bool) (outline *Program, read func(i int) (*Program, error)) {
	var found G.Nodes
	gradient := map[*G.Node]bool{}
	for _, n := range p.source.nodes() {
		if _, inside := p.source.at[n]; inside || len(Operands(n)) == 0 {
			continue
		}
		if *groupField(n) == gradientGroup || slices.ContainsFunc(Operands(n), func(c *G.Node) bool { return gradient[c] }) {
			gradient[n] = true
		} else if wanted(n.Op()) {
			found = append(found, n)
		}
	}
	outline, order, err := Outline(nil, found)
	if err != nil || len(found) == 0 {
		return nil, nil
	}
	return outline, func(i int) (*Program, error) {
		r := Reader{Seed: p.source.seed, Training: p.source.training}
		defer r.Close()
		return r.FromOutputs(order[i : i+1])
	}
}

func (s source) nodes() G.Nodes {
	for n := range s.at {
		if n.IsVar() {
			return n.Graph().AllNodes()
		}
	}
	return nil
}
