// Package graph reads a Gorgonia graph into an immutable Program, which it can evaluate op by op
// and build anew. It writes to no graph but those that it builds.
package graph

import (
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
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
	Read                 // a statement, which has no value: a G.Read, or with two operands a G.Set
)

// Node is a node of a Program.
type Node struct {
	Kind     Kind
	Name     string      // as the user gave it; may be empty
	Form     values.Form // as the graph declares it
	Value    G.Value     // of a leaf; may be the user's memory, so never written
	Op       G.Op        // a template: it is copied before it runs, if it can be
	Operands []int       // positions of earlier nodes

	ID   int64   // in the graph that it was read from
	Type hm.Type // in that graph
	// Site is the user's call that made the node, if the gradcheck command has recorded it.
	Site callsite.Site
	// ConstantOp is the op of a scalar constant, which Gorgonia's rewrites know by identity.
	ConstantOp G.Op
	// IsRandom marks a Constant that is one of Gorgonia's random nodes.
	IsRandom bool

	maskSeed draw.Seed // of Gorgonia's Dropout
}

// IsScalarConstant reports whether n is a scalar constant, which Gorgonia treats apart.
func (n *Node) IsScalarConstant() bool { return n.ConstantOp != nil }

// IsSet reports whether n is a G.Set. Its operands are the target and the source.
func (n *Node) IsSet() bool { return n.Kind == Read && len(n.Operands) == 2 }

// Describe returns the mathematics of n's op.
func (n *Node) Describe() adapter.Info { return adapter.Decode(n.Op).Describe(n.Form.Shape) }

// Program is an immutable copy of the part of a graph that some outputs need.
type Program struct {
	Nodes   []Node // operands before their readers
	Inputs  []int  // the leaves whose gradients are wanted
	Outputs []int  // None for a nil output

	// Weight is the upstream gradient of the cost of a user's own graph.
	Weight float64
	// Held is the gradient nodes of a user's own graph, if it has any.
	Held *Tape
	// Rederived names a random op because of which the graph's gradient nodes are not in Held.
	Rederived string
	// Switched lists the nodes whose ops were put in a mode, and cannot be put back.
	Switched []int

	Source Source
}

// Source is where a Program was read from, and how. It is zero if no Reader made the Program.
type Source struct {
	Graph   *G.ExprGraph // nil if only some outputs were read
	IsModel bool         // a model built the graph for the check
	Nodes   G.Nodes      // for each node of the program
	At      Positions    // the inverse of Nodes

	Seed     draw.Seed
	Training *bool
}

// WithValues returns the program with other values in some leaves.
func (p *Program) WithValues(leaves map[int]G.Value) *Program {
	changed := *p
	changed.Nodes = slices.Clone(p.Nodes)
	for i, v := range leaves {
		changed.Nodes[i].Value = v
	}
	return &changed
}

// Alone returns a program of node i's op alone, at the values in base. Its inputs are the distinct
// operands that vary; operands gives, for each of them, its node in p.
func (p *Program) Alone(i int, base []G.Value, varies []bool) (alone *Program, operands []int) {
	alone = &Program{}
	n := p.Nodes[i]
	n.Operands = slices.Clone(n.Operands)
	leafOf := map[int]int{}
	for k, operand := range n.Operands {
		if _, seen := leafOf[operand]; !seen {
			leaf := p.Nodes[operand].asLeaf(base[operand])
			leafOf[operand] = len(alone.Nodes)
			alone.Nodes = append(alone.Nodes, leaf)
			if varies[operand] && values.IsFloat(leaf.Form.Dtype) {
				alone.Inputs = append(alone.Inputs, leafOf[operand])
				operands = append(operands, operand)
			}
		}
		n.Operands[k] = leafOf[operand]
	}
	alone.Outputs = []int{len(alone.Nodes)}
	alone.Nodes = append(alone.Nodes, n)
	return alone, operands
}

// asLeaf returns a leaf that holds v, with n's label and form.
func (n *Node) asLeaf(v G.Value) Node {
	leaf := *n
	leaf.Name = n.Label()
	leaf.Value = v
	leaf.Op = nil
	leaf.Operands = nil
	if leaf.Kind == Apply {
		leaf.Kind = Variable
	}
	return leaf
}

// FloatInputs returns the inputs that can have a gradient.
func (p *Program) FloatInputs() []int {
	return slices.DeleteFunc(slices.Clone(p.Inputs), func(i int) bool { return !values.IsFloat(p.Nodes[i].Form.Dtype) })
}

// Trusted reports whether [adapter.Trusted] is true of all of the program's ops.
func (p *Program) Trusted() bool {
	return !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Kind == Apply && !adapter.Trusted(n.Op) })
}

// WeightForms returns the form of each output's weights. It is the zero Form for an output that
// takes none, because it is nil or not a float.
func (p *Program) WeightForms() []values.Form {
	forms := make([]values.Form, len(p.Outputs))
	for k, i := range p.Outputs {
		if i != None && values.IsFloat(p.Nodes[i].Form.Dtype) {
			forms[k] = p.Nodes[i].Form
		}
	}
	return forms
}
