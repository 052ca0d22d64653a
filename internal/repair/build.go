package repair

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// build calls makeNodes on stand-ins for some nodes, adds the nodes that it makes, and returns the
// positions of its results, None for nil. As in Gorgonia, a node that does what another does is
// that node.
func (d *Draft) build(operands []int, makeNodes func(in G.Nodes) (G.Nodes, error)) ([]int, error) {
	s := newScratch(d.nodes)
	var results G.Nodes
	err := failure.Catch(func() (err error) {
		results, err = makeNodes(s.standIns(operands))
		return err
	})
	if err != nil {
		return nil, err
	}
	order, err := graph.Ancestors(results)
	if err != nil {
		return nil, err
	}
	for _, n := range order {
		if s.at.Has(n) {
			continue
		}
		if n.Graph() != nil && n.Graph() != s.graph {
			return nil, fmt.Errorf("%s is not built from the nodes that were given", n.Name())
		}
		node, err := graph.NodeOf(n)
		if err != nil {
			return nil, err
		}
		node.Operands = s.at.Of(adapter.Operands(n))
		s.at[n] = d.findOrAdd(node, n)
	}
	return s.at.Of(results), nil
}

// buildOne is build for one result.
func (d *Draft) buildOne(operands []int, makeNode func(in G.Nodes) (*G.Node, error)) (int, error) {
	results, err := d.build(operands, func(in G.Nodes) (G.Nodes, error) {
		result, err := makeNode(in)
		return G.Nodes{result}, err
	})
	if err != nil {
		return graph.None, err
	}
	return results[0], nil
}

// nodeKey is equal for two nodes that do the same.
type nodeKey struct {
	op   adapter.Identity
	rest string
}

func keyOf(n *graph.Node) nodeKey {
	if n.Kind != graph.Apply {
		return nodeKey{rest: fmt.Sprint(n.Kind, n.Name, n.Form)}
	}
	return nodeKey{adapter.IdentityOf(n.Op), fmt.Sprint(n.Operands, n.Form.Shape)}
}

// findOrAdd returns the position of a node that does what n does. n was read from made.
func (d *Draft) findOrAdd(n graph.Node, made *G.Node) int {
	if d.index == nil {
		d.index = make(map[nodeKey]int, len(d.nodes))
		for i := range d.nodes {
			if !d.removed[i] {
				d.index[keyOf(&d.nodes[i])] = i
			}
		}
	}
	key := keyOf(&n)
	if i, found := d.index[key]; found {
		if n.Kind != graph.Constant {
			return i
		}
		if n.Value != nil && values.Same(d.nodes[i].Value, n.Value) { // a constant's key has only its name
			return i
		}
	}
	switch {
	case n.Kind == graph.Apply:
		made = nil
	case made.Graph() == nil: // a constant that other graphs may share
		made = made.Clone().(*G.Node)
	}
	i := d.add(n, made)
	d.index[key] = i
	return i
}

// unindex stops findOrAdd from finding node i.
func (d *Draft) unindex(i int) {
	if d.index == nil {
		return
	}
	key := keyOf(&d.nodes[i])
	if d.index[key] == i {
		delete(d.index, key)
	}
}

// scratch is a small graph in which to call Gorgonia's functions on stand-ins for some nodes. In
// their own graph each call would take time in proportion to its size, and some would rewrite
// their operands.
type scratch struct {
	nodes []graph.Node
	graph *G.ExprGraph
	made  map[int]*G.Node
	at    graph.Positions // the node that each stands for
}

func newScratch(nodes []graph.Node) *scratch {
	return &scratch{nodes: nodes, graph: G.NewGraph(), made: map[int]*G.Node{}, at: graph.Positions{}}
}

func (s *scratch) standIns(positions []int) G.Nodes {
	all := make(G.Nodes, len(positions))
	for k, i := range positions {
		all[k] = s.standIn(i)
	}
	return all
}

// standIn shows the op of an elementwise function, so that Gorgonia still rewrites 1 − Sigmoid(x)
// and −(−x) as it does in the real graph.
func (s *scratch) standIn(i int) *G.Node {
	n := &s.nodes[i]
	showsOp := adapter.KindOf(n.Op) == adapter.OpUnary && amend.Of(n.Op) == nil
	if showsOp && s.made[i] == nil {
		s.keep(i, n.Build(s.graph, i, n.Op, G.Nodes{s.leaf(n.Operands[0])}))
	}
	return s.leaf(i)
}

// leaf returns the stand-in for node i, and makes it a leaf if there is none yet.
func (s *scratch) leaf(i int) *G.Node {
	if s.made[i] == nil {
		n := &s.nodes[i]
		s.keep(i, n.StandIn(s.graph, i, n.Value))
	}
	return s.made[i]
}

func (s *scratch) keep(i int, standIn *G.Node) {
	s.made[i] = standIn
	s.at[standIn] = i
}
