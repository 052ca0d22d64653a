package graph

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Positions gives the position in a list of each node of a Gorgonia graph.
type Positions map[*G.Node]int

// Of returns the position of each node, or None.
func (at Positions) Of(nodes G.Nodes) []int {
	list := make([]int, len(nodes))
	for k, n := range nodes {
		position, ok := at[n]
		if !ok {
			position = None
		}
		list[k] = position
	}
	return list
}

// Has reports whether n has a position.
func (at Positions) Has(n *G.Node) bool {
	_, ok := at[n]
	return ok
}

// Pick returns the nodes at some positions.
func Pick(nodes G.Nodes, positions []int) G.Nodes {
	picked := make(G.Nodes, len(positions))
	for k, i := range positions {
		picked[k] = nodes[i]
	}
	return picked
}

// Ancestors returns the non-nil roots and all that they read. Operands come first, and otherwise
// the nodes are in the order in which they were made, as the machines run them.
func Ancestors(roots G.Nodes) (G.Nodes, error) {
	type progress int
	const (
		unseen progress = iota
		found
		waiting // for its operands to be placed
		placed
	)
	state := map[*G.Node]progress{}
	var all G.Nodes
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if n != nil && state[n] == unseen {
			state[n] = found
			all = append(all, n)
			queue = append(queue, adapter.Operands(n)...)
		}
	}
	SortByID(all)

	// A recycled node is blank, or has been used again, which may close a cycle.
	order := make(G.Nodes, 0, len(all))
	var place func(n *G.Node) bool
	place = func(n *G.Node) bool {
		if state[n] != found {
			return state[n] == placed
		}
		state[n] = waiting
		if n.Type() == nil && n.Op() == nil {
			return false
		}
		for _, operand := range adapter.Operands(n) {
			if !place(operand) {
				return false
			}
		}
		state[n] = placed
		order = append(order, n)
		return true
	}
	for _, n := range all {
		if !place(n) {
			return nil, failure.Crash("the graph reads a node that Gorgonia has recycled, as it does when Log, " +
				"or Pow's gradient, is applied to 1+x or 1-x; give that sum no other reader, or add the 1 as a variable")
		}
	}
	return order, nil
}

// SortByID puts nodes in the order in which they were made.
func SortByID(nodes G.Nodes) {
	slices.SortStableFunc(nodes, func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
}

// NodeSet is a set of nodes of a Gorgonia graph.
type NodeSet map[*G.Node]bool

// SetOf returns the set of some nodes.
func SetOf(nodes G.Nodes) NodeSet {
	set := make(NodeSet, len(nodes))
	for _, n := range nodes {
		set[n] = true
	}
	return set
}

// Reach returns the roots and all that they read. It is empty for a broken graph, which reading
// the graph reports.
func Reach(roots ...*G.Node) NodeSet {
	all, _ := Ancestors(roots)
	return SetOf(all)
}

// HasOperandOf reports whether n reads a node of the set.
func (set NodeSet) HasOperandOf(n *G.Node) bool {
	return slices.ContainsFunc(adapter.Operands(n), func(operand *G.Node) bool { return set[operand] })
}

// Flatten turns nodes that are in the order of [Ancestors] into a list that refers by position.
// convert, such as [NodeOf], gives each but for its operands.
func Flatten(order G.Nodes, convert func(*G.Node) (Node, error)) ([]Node, Positions, error) {
	nodes := make([]Node, len(order))
	at := make(Positions, len(order))
	for i, n := range order {
		node, err := convert(n)
		if err != nil {
			return nil, nil, err
		}
		node.Operands = at.Of(adapter.Operands(n))
		nodes[i] = node
		at[n] = i
	}
	return nodes, at, nil
}

// NodeOf returns what n says of itself, with its op and its value as they are, and no operands.
func NodeOf(n *G.Node) (Node, error) {
	node := Node{Name: adapter.GivenName(n), ID: n.ID(), Type: n.Type(), Site: callsite.Of(n)}
	if err := adapter.Validate(n.Op()); err != nil {
		return node, err
	}
	kind := adapter.KindOf(n.Op())
	if kind == adapter.OpRead {
		node.Kind = Read
		return node, nil
	}
	err := failure.Catch(func() error {
		node.Form = values.Form{Dtype: n.Dtype(), Shape: slices.Clone([]int(n.Shape())), Scalar: n.IsScalar()}
		return nil
	})
	if err != nil {
		return node, failure.BadInput("node %s has no value type (%v); use a node that computes a number or a tensor",
			n.Name(), err)
	}
	switch {
	case kind == adapter.OpScalarConstant:
		node.Kind = Constant
		node.Value = n.Value()
		node.ConstantOp = n.Op()
	case kind == adapter.OpTensorConstant, kind == adapter.OpRandom:
		node.Kind = Constant
		node.Value = n.Value()
		node.IsRandom = kind == adapter.OpRandom
	case n.Op() == nil:
		node.Kind = Variable
		node.Value = n.Value()
	default:
		node.Kind = Apply
		node.Op = n.Op()
	}
	return node, nil
}

// Outline returns the program between some nodes, with its ops and values as they are: it is to be
// looked at, not run. order holds the source of each of its nodes.
func Outline(inputs, outputs G.Nodes) (p *Program, order G.Nodes, err error) {
	order, err = Ancestors(slices.Concat(inputs, outputs))
	if err != nil {
		return nil, nil, err
	}
	nodes, at, err := Flatten(order, NodeOf)
	if err != nil {
		return nil, nil, err
	}
	return &Program{Nodes: nodes, Inputs: at.Of(inputs), Outputs: at.Of(outputs), Weight: 1}, order, nil
}

// FloatVariables returns the float leaves that some roots read and that a user can bind a value
// to, in the order in which they were made.
func FloatVariables(roots ...*G.Node) G.Nodes {
	all, _ := Ancestors(roots) // a check reports a broken graph
	variables := slices.DeleteFunc(all, func(n *G.Node) bool {
		if n.Op() != nil {
			return true
		}
		node, err := NodeOf(n)
		return err != nil || !values.IsFloat(node.Form.Dtype)
	})
	SortByID(variables)
	return variables
}
