package graph

import (
	"fmt"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Label returns the node's name, or makes one from its op and its id.
func (n *Node) Label() string {
	switch {
	case n.Name != "":
		return n.Name
	case n.Kind == Apply:
		return fmt.Sprintf("%s #%d", adapter.OpName(n.Op), n.ID)
	}
	return fmt.Sprintf("unnamed #%d", n.ID)
}

// OpLabel names an op and its node in an error.
func (n *Node) OpLabel() string {
	if n.Name != "" {
		return fmt.Sprintf("op %s (node %s)", adapter.OpName(n.Op), n.Name)
	}
	return fmt.Sprintf("op %s (node #%d)", adapter.OpName(n.Op), n.ID)
}

// FuncName returns what the user typed to apply n's op, such as G.HadamardProd.
func (n *Node) FuncName() string { return adapter.FuncName(n.Op, len(n.Operands)) }

// Mention names the node in a sentence. It is Label, with FuncName for the op.
func (n *Node) Mention() string {
	if n.Name != "" || n.Kind != Apply {
		return n.Label()
	}
	return fmt.Sprintf("%s #%d", n.FuncName(), n.ID)
}

// MentionAll names some nodes in a sentence: "a", "a and b", "a, b, … and 5 more".
func (p *Program) MentionAll(nodes []int) string {
	names := make([]string, len(nodes))
	for k, i := range nodes {
		names[k] = p.Nodes[i].Mention()
	}
	return words.Enumerate(names)
}
