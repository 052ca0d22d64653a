package graph

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// scratch is a small graph in which to call Gorgonia's functions on stand-ins for some nodes.
// In their own graph each call would take time in proportion to its size, and some would
// rewrite their operands.
type scratch struct {
	nodes []Node
	graph *G.ExprGraph
	made  map[int]*G.Node
	at    map[*G.Node]int // the node that each stands for
}

func newScratch(nodes []Node) *scratch {
	return &scratch{nodes, G.NewGraph(), map[int]*G.Node{}, map[*G.Node]int{}}
}

func (s *scratch) standIns(list []int) G.Nodes {
	all := make(G.Nodes, len(list))
	for k, i := range list {
		all[k] = s.standIn(i)
	}
	return all
}

// standIn shows the op of an elementwise function, so that Gorgonia still rewrites
// 1 − Sigmoid(x) and −(−x) as it does in the real graph.
func (s *scratch) standIn(i int) *G.Node {
	n := &s.nodes[i]
	if s.made[i] == nil && AmendmentOf(n.Op) == nil && typeName(n.Op) == "elemUnaryOp" {
		s.made[i] = n.Build(s.graph, i, n.Op, G.Nodes{s.leaf(n.Operands[0])})
		s.at[s.made[i]] = i
	}
	return s.leaf(i)
}

func (s *scratch) leaf(i int) *G.Node {
	if s.made[i] == nil {
		n := s.nodes[i].Build(s.graph, i, nil, nil)
		*boundField(n) = s.nodes[i].Value
		s.made[i], s.at[n] = n, i
	}
	return s.made[i]
}

// Compute returns the value of what build makes of some nodes, whose values are in all.
func (p *Program) Compute(operands []int, all []G.Value, build func(in G.Nodes) (*G.Node, error)) (G.Value, error) {
	g, in := G.NewGraph(), make(G.Nodes, len(operands))
	for k, i := range operands {
		in[k] = p.Nodes[i].Build(g, k, nil, nil)
		*boundField(in[k]) = viewAs(all[i], p.Nodes[i].Form)
	}
	var result *G.Node
	if err := failure.Catch(func() (err error) { result, err = build(in); return err }); err != nil {
		return nil, err
	}
	q, err := new(Reader).FromOutputs(G.Nodes{result})
	if err != nil {
		return nil, err
	}
	computed, err := q.Evaluate(context.Background())
	if err != nil {
		return nil, err
	}
	return computed[q.Outputs[0]], nil
}
