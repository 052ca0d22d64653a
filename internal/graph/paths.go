package graph

import "github.com/gradcheck/gradcheck/internal/adapter"

// Upstream marks some nodes and all that they read.
func (p *Program) Upstream(nodes ...int) []bool { return upstream(p.Nodes, nodes) }

func upstream(nodes []Node, roots []int) []bool {
	marks := make([]bool, len(nodes))
	for _, i := range roots {
		if i != None {
			marks[i] = true
		}
	}
	for i := len(nodes) - 1; i >= 0; i-- {
		if !marks[i] {
			continue
		}
		for _, operand := range nodes[i].Operands {
			marks[operand] = true
		}
	}
	return marks
}

// Between marks the nodes through which a change in some leaves can reach an output, those leaves
// included.
func (p *Program) Between(leaves ...int) []bool {
	return Between(p.Nodes, leaves, p.Outputs, func(n *Node, _ int) bool { return !adapter.HoldsConstant(n.Op) })
}

// Between marks the nodes on a path from a source to a sink. A path may enter a node by its k-th
// operand if open says so. A source or a sink may be None.
func Between(nodes []Node, sources, sinks []int, open func(n *Node, k int) bool) []bool {
	reached := make([]bool, len(nodes))
	for _, i := range sources {
		if i != None {
			reached[i] = true
		}
	}
	for i := range nodes {
		for k, operand := range nodes[i].Operands {
			if !reached[i] && reached[operand] && open(&nodes[i], k) {
				reached[i] = true
			}
		}
	}

	onPath := make([]bool, len(nodes))
	for _, i := range sinks {
		if i != None {
			onPath[i] = reached[i]
		}
	}
	for i := len(nodes) - 1; i >= 0; i-- {
		if !onPath[i] {
			continue
		}
		for k, operand := range nodes[i].Operands {
			if !onPath[operand] && reached[operand] && open(&nodes[i], k) {
				onPath[operand] = true
			}
		}
	}
	return onPath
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
