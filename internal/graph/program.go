// Package graph reads a Gorgonia graph into an immutable Program, which it can evaluate op by
// op and build anew. It holds all knowledge of Gorgonia's unexported parts.
package graph

import (
	"fmt"
	"slices"

	"github.com/chewxy/hm"
	// Gorgonia panics at start-up with an older version of this module. The
	// import keeps our requirement direct, so that it reaches our users.
	_ "go4.org/unsafe/assume-no-moving-gc"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
)

// None stands in a list of node positions for a node that is not there.
const None = -1

// Kind is the role of a node.
type Kind int

// The kinds of node.
const (
	Variable Kind = iota // a leaf that the user binds a value to
	Constant             // a constant, or a random node frozen to one draw
	Apply                // an op applied to operands
	Read                 // a G.Read, which only keeps its operand alive on a tape
)

// Node is a node of a Program.
type Node struct {
	Kind     Kind
	Name     string      // as the user gave it; may be empty
	Form     values.Form // as the graph declares it
	Value    G.Value     // of a leaf; may be the user's memory, so never written
	Op       G.Op        // a template: it is copied before it runs, if it can be
	Operands []int       // positions of earlier nodes

	id       int64
	typ      hm.Type
	constant G.Op      // of a scalar constant, which Gorgonia's rewrites know by identity
	mask     draw.Seed // of Gorgonia's Dropout
}

// Label returns the node's name, or makes one from its op and its id.
func (n *Node) Label() string {
	switch {
	case n.Name != "":
		return n.Name
	case n.Kind == Apply:
		return fmt.Sprintf("%s #%d", OpName(n.Op), n.id)
	}
	return fmt.Sprintf("unnamed #%d", n.id)
}

// OpLabel names an op and its node in an error.
func (n *Node) OpLabel() string {
	if n.Name != "" {
		return fmt.Sprintf("op %s (node %s)", OpName(n.Op), n.Name)
	}
	return fmt.Sprintf("op %s (node #%d)", OpName(n.Op), n.id)
}

// Program is an immutable copy of the part of a graph that some outputs need.
type Program struct {
	Nodes   []Node // operands before their readers
	Inputs  []int  // the leaves whose gradients are wanted
	Outputs []int  // None for a nil output

	// Weight is the upstream gradient of the cost of a user's own graph.
	Weight float64
	// Switched lists the nodes whose ops were put in a mode, and cannot be put back.
	Switched []int
	// Hazards are what was seen in the graph that differences cannot see.
	Hazards Hazards

	// Held is the gradient nodes of a user's own graph, if it has any.
	Held *Tape

	source source
}

// WithValues returns the program with other values in some leaves.
func (p *Program) WithValues(leaves map[int]G.Value) *Program {
	q := *p
	q.Nodes = slices.Clone(p.Nodes)
	for i, v := range leaves {
		q.Nodes[i].Value = v
	}
	return &q
}

// Alone returns a program of node i's op alone, at the values in base. Its
// inputs are the distinct operands that vary; operands gives, for each of them,
// its node in p.
func (p *Program) Alone(i int, base []G.Value, varies []bool) (alone *Program, operands []int) {
	alone = &Program{}
	n := p.Nodes[i]
	n.Operands = slices.Clone(n.Operands)
	leaves := map[int]int{}
	for k, operand := range n.Operands {
		if _, ok := leaves[operand]; !ok {
			leaf := p.Nodes[operand]
			leaf.Name, leaf.Value, leaf.Op, leaf.Operands = leaf.Label(), base[operand], nil, nil
			if leaf.Kind == Apply {
				leaf.Kind = Variable
			}
			leaves[operand] = len(alone.Nodes)
			if varies[operand] && values.IsFloat(leaf.Form.Dtype) {
				alone.Inputs = append(alone.Inputs, len(alone.Nodes))
				operands = append(operands, operand)
			}
			alone.Nodes = append(alone.Nodes, leaf)
		}
		n.Operands[k] = leaves[operand]
	}
	alone.Outputs = []int{len(alone.Nodes)}
	alone.Nodes = append(alone.Nodes, n)
	return alone, operands
}

// Upstream marks some nodes and all that they read.
func (p *Program) Upstream(nodes ...int) []bool {
	marks := make([]bool, len(p.Nodes))
	for _, i := range nodes {
		marks[i] = true
	}
	for i, n := range slices.Backward(p.Nodes) {
		for _, operand := range n.Operands {
			marks[operand] = marks[operand] || marks[i]
		}
	}
	return marks
}

// Between marks the nodes through which a change in some leaves can reach an
// output, those leaves included.
func (p *Program) Between(leaves ...int) []bool {
	return Between(p.Nodes, leaves, p.Outputs, func(n *Node, _ int) bool { return !HoldsConstant(n.Op) })
}

// Between marks the nodes on a path from a source to a sink. A path may enter
// a node by its k-th operand if open says so.
func Between(nodes []Node, sources, sinks []int, open func(n *Node, k int) bool) []bool {
	below, on := make([]bool, len(nodes)), make([]bool, len(nodes))
	for _, i := range sources {
		below[i] = true
	}
	for i := range nodes {
		for k, operand := range nodes[i].Operands {
			below[i] = below[i] || below[operand] && open(&nodes[i], k)
		}
	}
	for _, i := range sinks {
		if i != None {
			on[i] = below[i]
		}
	}
	for i := len(nodes) - 1; i >= 0; i-- {
		for k, operand := range nodes[i].Operands {
			on[operand] = on[operand] || on[i] && below[operand] && open(&nodes[i], k)
		}
	}
	return on
}

// FloatInputs returns the inputs that can have a gradient.
func (p *Program) FloatInputs() []int {
	return slices.DeleteFunc(slices.Clone(p.Inputs), func(i int) bool { return !values.IsFloat(p.Nodes[i].Form.Dtype) })
}

// Trusted reports whether all of the program's ops are.
func (p *Program) Trusted() bool {
	return !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Kind == Apply && !Trusted(n.Op) })
}

// Readers counts the edges into each node.
func Readers(nodes []Node) []int {
	count := make([]int, len(nodes))
	for i := range nodes {
		for _, operand := range nodes[i].Operands {
			count[operand]++
		}
	}
	return count
}

// WeightForms returns the form of each output's weights; the zero Form for an
// output that takes none because it is nil or not a float.
func (p *Program) WeightForms() []values.Form {
	forms := make([]values.Form, len(p.Outputs))
	for k, i := range p.Outputs {
		if i != None && values.IsFloat(p.Nodes[i].Form.Dtype) {
			forms[k] = p.Nodes[i].Form
		}
	}
	return forms
}
