package graph

import (
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// Construct adds a node to g with n's type and shape, and no inference. op is nil for a variable.
// Gorgonia hashes the node as it does any other, unless opts say otherwise.
func (n *Node) Construct(g *G.ExprGraph, name string, op G.Op, operands G.Nodes, opts ...G.NodeConsOpt) *G.Node {
	opts = append(opts, G.WithType(n.Type), G.In(g), G.WithShape(n.Form.Shape...), G.WithName(name))
	if op != nil {
		opts = append(opts, G.WithOp(op), G.WithChildren(operands))
	}
	return G.NewUniqueNode(opts...)
}

// Build adds a copy of n to g for a machine to run, with op in place of its own: nil for a leaf.
// The position is its name and its hash, so no other node of g may have the same.
func (n *Node) Build(g *G.ExprGraph, position int, op G.Op, operands G.Nodes) *G.Node {
	return n.Construct(g, strconv.Itoa(position), op, operands, adapter.WithHash(uint32(position)))
}

// StandIn adds a variable to g that has n's form and holds v, which may be nil. Gorgonia's
// functions can be called on it without touching the graph that n came from.
func (n *Node) StandIn(g *G.ExprGraph, position int, v G.Value) *G.Node {
	leaf := n.Build(g, position, nil, nil)
	adapter.Bind(leaf, v)
	return leaf
}

// Copy is a list of nodes built anew, with private ops and no values, to which gradient nodes can
// be added. SymDiff looks at its operands' ops and may rewrite them, so it needs such a copy.
type Copy struct {
	Graph *G.ExprGraph
	Nodes G.Nodes // for each node of the list

	list      []Node
	originals map[*G.Node]*Node
}

// A Builder adds the copy of node i to c.Graph. op is the op for the copy, or nil. The copies of
// the earlier nodes are in c.Nodes.
type Builder func(c *Copy, i int, op G.Op) *G.Node

// Rebuild makes a Copy of some nodes. build decides each one's name and hash.
func Rebuild(nodes []Node, build Builder) *Copy {
	c := &Copy{
		Graph:     G.NewGraph(),
		Nodes:     make(G.Nodes, len(nodes)),
		list:      nodes,
		originals: make(map[*G.Node]*Node, len(nodes)),
	}
	var copier adapter.Copier
	for i := range nodes {
		op := nodes[i].ConstantOp
		if nodes[i].Kind == Apply {
			op = copier.Copy(nodes[i].Op)
		}
		c.Nodes[i] = build(c, i, op)
		c.originals[c.Nodes[i]] = &nodes[i]
	}
	return c
}

// PlainCopy returns a Copy of p in which no two leaves merge. Gorgonia hashes the ops as usual, so
// that what a SymDiff builds merges with them as it does in the user's graph.
func (p *Program) PlainCopy() *Copy {
	return Rebuild(p.Nodes, func(c *Copy, i int, op G.Op) *G.Node {
		n := &p.Nodes[i]
		switch {
		case n.Kind == Apply:
			return n.Construct(c.Graph, n.Name, op, Pick(c.Nodes, n.Operands))
		case n.IsScalarConstant():
			return n.Construct(c.Graph, "constant#"+strconv.Itoa(i), op, nil)
		}
		return n.Construct(c.Graph, "leaf#"+strconv.Itoa(i), nil, nil, adapter.WithHash(uint32(i)))
	})
}

// Upstream adds a leaf that holds the upstream gradient of node i.
func (c *Copy) Upstream(i int, weights []float64) *G.Node {
	n := &c.list[i]
	hash := uint32(len(c.Nodes) + i)
	leaf := n.Construct(c.Graph, "upstream#"+strconv.Itoa(i), nil, nil, adapter.WithHash(hash))
	c.originals[leaf] = &Node{Name: "upstream", Form: n.Form, Type: n.Type, Value: n.Form.New(weights)}
	return leaf
}

// ReadBack is the inverse of Rebuild, for [Flatten]. A copy gets back what Rebuild left out of it,
// and keeps its own op, which its gradient ops may share.
func (c *Copy) ReadBack(n *G.Node) (Node, error) {
	original, isCopy := c.originals[n]
	if !isCopy && adapter.IsLeaf(n) { // a gradient function made it
		return new(Reader).Node(n)
	}
	node, err := NodeOf(n)
	if err != nil || !isCopy {
		return node, err
	}
	node.Name = original.Name
	node.ID = original.ID
	node.Value = original.Value
	node.maskSeed = original.maskSeed
	if original.Kind == Constant {
		node.Kind = Constant
	}
	return node, nil
}

// Tape reads the copy back, given the gradient of each input and of every node that has one.
func (c *Copy) Tape(grads G.Nodes, derivs map[*G.Node]*G.Node) (*Tape, error) {
	order, err := Ancestors(slices.Concat(c.Graph.AllNodes(), grads))
	if err != nil {
		return nil, err
	}
	nodes, at, err := Flatten(order, c.ReadBack)
	if err != nil {
		return nil, err
	}
	return newTape(nodes, at, c.Nodes, grads, func(n *G.Node) *G.Node { return derivs[n] }), nil
}
