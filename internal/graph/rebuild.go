package graph

import (
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"
)

// construct adds one node to g as the source graph had it, with no inference.
func construct(g *G.ExprGraph, n *Node, name string, op G.Op, operands G.Nodes, opts ...G.NodeConsOpt) *G.Node {
	opts = append(opts, G.WithType(n.typ), G.In(g), G.WithShape(n.Form.Shape...), G.WithName(name))
	if op != nil {
		opts = append(opts, G.WithOp(op), G.WithChildren(operands))
	}
	return G.NewUniqueNode(opts...)
}

// Pick returns the nodes at some positions.
func Pick(nodes G.Nodes, list []int) G.Nodes {
	picked := make(G.Nodes, len(list))
	for k, i := range list {
		picked[k] = nodes[i]
	}
	return picked
}

// Build adds a copy of n to g for a machine to run, with op in place of its own: nil for a
// leaf. No other node of g may have the same position.
func (n *Node) Build(g *G.ExprGraph, position int, op G.Op, operands G.Nodes) *G.Node {
	return construct(g, n, strconv.Itoa(position), op, operands, withHash(uint32(position)))
}

// IsScalarConstant reports whether n is a scalar constant, which Gorgonia treats apart.
func (n *Node) IsScalarConstant() bool { return n.constant != nil }

// RunnableOps returns a private copy of each node's op, nil where it has none. Each gives the
// same result on every run, and they share what the originals share.
func RunnableOps(nodes []Node) []G.Op {
	var c copier
	ops := make([]G.Op, len(nodes))
	for i := range nodes {
		if nodes[i].Kind == Apply {
			ops[i] = c.runnable(&nodes[i])
		}
	}
	return ops
}

// Copy is a program built anew, with bare ops and no values. SymDiff looks at its
// operands' ops and may rewrite them, so it needs such a copy.
type Copy struct {
	Nodes G.Nodes // for each node of the program

	graph   *G.ExprGraph
	program *Program
	sources map[*G.Node]*Node
}

// PlainCopy returns a copy to which gradient nodes can be added.
func (p *Program) PlainCopy() *Copy {
	c := &Copy{Nodes: make(G.Nodes, len(p.Nodes)), graph: G.NewGraph(), program: p, sources: make(map[*G.Node]*Node, len(p.Nodes))}
	var ops copier
	for i := range p.Nodes {
		switch n := &p.Nodes[i]; {
		case n.Kind == Apply:
			c.Nodes[i] = construct(c.graph, n, n.Name, ops.op(n.Op), Pick(c.Nodes, n.Operands))
		case n.constant != nil:
			c.Nodes[i] = construct(c.graph, n, "constant#"+strconv.Itoa(i), n.constant, nil)
		default:
			c.Nodes[i] = construct(c.graph, n, "leaf#"+strconv.Itoa(i), nil, nil, withHash(uint32(i)))
		}
		c.sources[c.Nodes[i]] = &p.Nodes[i]
	}
	return c
}

// Upstream adds a leaf that holds the upstream gradient of node i.
func (c *Copy) Upstream(i int, weights []float64) *G.Node {
	n := &c.program.Nodes[i]
	leaf := construct(c.graph, n, "upstream#"+strconv.Itoa(i), nil, nil, withHash(uint32(len(c.Nodes)+i)))
	c.sources[leaf] = &Node{Name: "upstream", Form: n.Form, typ: n.typ, Value: n.Form.New(weights)}
	return leaf
}

// Tape reads the copy back, given the gradient of each input and of every node that has one.
func (c *Copy) Tape(grads G.Nodes, derivs map[*G.Node]*G.Node) (*Tape, error) {
	order, err := ancestors(slices.Concat(c.graph.AllNodes(), grads))
	if err != nil {
		return nil, err
	}
	fresh := Reader{} // for leaves that a gradient function made
	nodes, at, err := flatten(order, func(n *G.Node) (Node, error) {
		source, ok := c.sources[n]
		if !ok && len(Operands(n)) == 0 {
			return fresh.node(n)
		}
		node, err := outline(n)
		if ok {
			node.Name, node.id, node.mask, node.Value = source.Name, source.id, source.mask, source.Value
		}
		return node, err
	})
	if err != nil {
		return nil, err
	}
	return newTape(nodes, at, c.Nodes, grads, func(n *G.Node) *G.Node { return derivs[n] }), nil
}

// Outline returns the program between some nodes, with its ops and values as they are: it is
// to be looked at, not run. order holds the source of each of its nodes.
func Outline(inputs, outputs G.Nodes) (p *Program, order G.Nodes, err error) {
	if order, err = ancestors(slices.Concat(inputs, outputs)); err != nil {
		return nil, nil, err
	}
	nodes, at, err := flatten(order, outline)
	if err != nil {
		return nil, nil, err
	}
	return &Program{Nodes: nodes, Inputs: positions(at, inputs), Outputs: positions(at, outputs), Weight: 1}, order, nil
}

// FromOutputs reads the nodes that outputs need into a program that has no inputs.
func (r *Reader) FromOutputs(outputs G.Nodes) (*Program, error) {
	p, _, err := r.program(nil, outputs)
	return p, err
}
