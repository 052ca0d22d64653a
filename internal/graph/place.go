package graph

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/evidence"
)

// definedOp is an op that knows the line which made it, as those from ops_extra.NewOp do.
type definedOp interface {
	DefinedAt() (file string, line int)
}

// Position returns "file.go:42", the line that made the node or else its op. It is empty if neither is known.
func (n *Node) Position() string { return n.placeInSource().Position() }

func (n *Node) placeInSource() evidence.Place {
	place := evidence.Place{Site: n.Site}
	if op, ok := adapter.Unwrap(n.Op).(definedOp); ok {
		file, line := op.DefinedAt()
		place.Defined = callsite.Frame{File: file, Line: line}
	}
	return place
}

// Place says where node i is, in the user's source and among the nodes that they named.
func (p *Program) Place(i int) evidence.Place {
	place := p.Nodes[i].placeInSource()
	place.After = p.nameOfNearestOperand(i)
	place.Before = p.nameOfNearestReader(i)
	return place
}

// hasUsersName reports whether the user would recognise the node's name. Gorgonia names a constant by its value.
func (n *Node) hasUsersName() bool { return n.Name != "" && n.Kind != Constant }

// nameOfNearestOperand searches back from node i, one layer of operands at a time.
func (p *Program) nameOfNearestOperand(i int) string {
	seen := make([]bool, len(p.Nodes))
	layer := []int{i}
	for len(layer) > 0 {
		var next []int
		for _, node := range layer {
			for _, operand := range p.Nodes[node].Operands {
				if !seen[operand] {
					seen[operand] = true
					next = append(next, operand)
				}
			}
		}
		if name := p.bestName(next); name != "" {
			return name
		}
		layer = next
	}
	return ""
}

// bestName returns the name of one of some nodes that are equally near, or "" if none has one. A weight
// is preferred, since it says more about the layer than data does, and then the node that was made last.
func (p *Program) bestName(nodes []int) string {
	named := slices.DeleteFunc(slices.Clone(nodes), func(i int) bool { return !p.Nodes[i].hasUsersName() })
	weights := slices.DeleteFunc(slices.Clone(named), func(i int) bool { return !slices.Contains(p.Inputs, i) })
	switch {
	case len(weights) > 0:
		return p.Nodes[slices.Max(weights)].Name
	case len(named) > 0:
		return p.Nodes[slices.Max(named)].Name
	}
	return ""
}

// nameOfNearestReader returns the name of the nearest node that depends on node i. Most users name only their
// weights, so a node with no name stands for a weight that it reads, unless node i depends on that too.
func (p *Program) nameOfNearestReader(i int) string {
	isEarlier := p.Upstream(i)
	isLaterWeight := make([]bool, len(p.Nodes))
	for _, input := range p.Inputs {
		isLaterWeight[input] = !isEarlier[input] && p.Nodes[input].hasUsersName()
	}

	unreached := len(p.Nodes) // further than any path is long
	distance := slices.Repeat([]int{unreached}, len(p.Nodes))
	distance[i] = 0
	nearest := unreached
	var name string
	for reader := i + 1; reader < len(p.Nodes); reader++ {
		n := &p.Nodes[reader]
		for _, operand := range n.Operands {
			distance[reader] = min(distance[reader], distance[operand]+1)
		}
		if distance[reader] >= nearest {
			continue
		}
		weight := slices.IndexFunc(n.Operands, func(operand int) bool { return isLaterWeight[operand] })
		switch {
		case n.hasUsersName():
			name = n.Name
		case weight >= 0:
			name = p.Nodes[n.Operands[weight]].Name
		default:
			continue
		}
		nearest = distance[reader]
	}
	return name
}
