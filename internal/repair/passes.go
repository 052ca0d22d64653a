package repair

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// passes is what calls of G.Grad or G.Backpropagate have left in a graph.
type passes struct {
	derivs  []int        // as they were before any edit
	costs   []int        // the nodes that backprop started from
	owner   []int        // for each node with a gradient, the cost that it is the gradient of
	joined  map[int]int  // costs that were outputs of one call, each to another of them
	readers [][]int      // of each node, those through which it got its gradient
	made    []bool       // the gradient nodes, and all that was built on them
	broken  map[int]bool // the costs whose backprop stopped half way, with an error
	twice   bool         // a gradient node has a gradient itself
}

func findPasses(d *graph.Draft, order []int) *passes {
	p := &passes{
		derivs: slices.Clone(d.Derivs), owner: slices.Repeat([]int{graph.None}, d.Held),
		readers: make([][]int, d.Held), made: make([]bool, d.Held), broken: map[int]bool{}, joined: map[int]int{},
	}
	isDeriv, forward := make([]bool, d.Held), make([]bool, d.Held)
	for _, i := range slices.Backward(order) {
		if deriv := p.derivs[i]; deriv != graph.None {
			isDeriv[deriv], forward[i] = true, true
		}
		for _, operand := range d.Nodes[i].Operands {
			forward[operand] = forward[operand] || forward[i]
		}
	}
	// A node that backprop makes may merge with one that a cost needs, as Abs's Sign does.
	for _, i := range order {
		n := &d.Nodes[i]
		p.made[i] = !forward[i] && (n.Kind == graph.Apply && d.Terms[i] || slices.ContainsFunc(n.Operands, func(k int) bool { return p.made[k] }))
	}
	for _, i := range slices.Backward(order) {
		n := &d.Nodes[i]
		if p.derivs[i] == graph.None || n.Kind != graph.Apply && len(p.readers[i]) == 0 {
			continue
		}
		p.twice = p.twice || isDeriv[i] && n.Kind == graph.Apply
		if p.owner[i] = p.ownerOf(d, i, isDeriv); p.owner[i] == i {
			p.costs = append(p.costs, i)
		}
		if n.Kind != graph.Apply {
			continue
		}
		fed := false
		for k, open := range graph.DiffWRT(n.Op, len(n.Operands))[:len(n.Operands)] {
			if operand := n.Operands[k]; open && p.derivs[operand] != graph.None {
				p.readers[operand], fed = append(p.readers[operand], i), true
			}
		}
		p.broken[p.of(i)] = p.broken[p.of(i)] || !fed
	}
	return p
}

// ownerOf finds the cost whose gradient node i holds. A node has room for one, so where two
// costs read it, it holds one's alone, unless one call differentiated both.
func (p *passes) ownerOf(d *graph.Draft, i int, isDeriv []bool) int {
	readers := p.readers[i]
	if len(readers) == 0 {
		return i
	}
	first := p.of(readers[0])
	if _, all := p.descend(d, i, len(readers)-1); all {
		for _, r := range readers {
			if other := p.of(r); other != first {
				p.joined[other], p.broken[first] = first, p.broken[first] || p.broken[other]
			}
		}
	}
	if !slices.ContainsFunc(readers, func(r int) bool { return p.of(r) != first }) {
		return first
	}
	return p.of(p.sourceOf(d, i, isDeriv))
}

// sourceOf returns the reader of node i whose gradient its own is built on.
func (p *passes) sourceOf(d *graph.Draft, i int, isDeriv []bool) int {
	reached := map[int]bool{p.derivs[i]: true}
	for queue := []int{p.derivs[i]}; len(queue) > 0; queue = queue[1:] {
		for _, operand := range d.Nodes[queue[0]].Operands {
			if !reached[operand] && !isDeriv[operand] && p.derivs[operand] == graph.None {
				queue = append(queue, operand)
			}
			reached[operand] = true
		}
	}
	// Every cost has the same constant 1 for an upstream, so that tells least. Of several such
	// readers it is one whose result or other operands the gradient reads, or else the first.
	best, bestRank := graph.None, -1
	for _, r := range p.readers[i] {
		rank := 0
		switch upstream := p.derivs[r]; {
		case !reached[upstream]:
		case d.Nodes[upstream].Kind != graph.Constant:
			rank = 3
		case reached[r] || slices.ContainsFunc(d.Nodes[r].Operands, func(k int) bool { return k != i && reached[k] }):
			rank = 2
		default:
			rank = 1
		}
		if rank >= bestRank {
			best, bestRank = r, rank
		}
	}
	return best
}

// of returns the cost whose gradient node i had, or None.
func (p *passes) of(i int) int {
	if i >= len(p.owner) {
		return graph.None
	}
	owner := p.owner[i]
	for next, ok := p.joined[owner]; ok; next, ok = p.joined[owner] {
		owner = next
	}
	return owner
}

// deriv returns the gradient node that node i had, or None.
func (p *passes) deriv(i int) int {
	if p.of(i) == graph.None {
		return graph.None
	}
	return p.derivs[i]
}

// descend goes down some links of the chain of sums that is node i's gradient, towards its
// first term. It reports whether the chain is that long.
func (p *passes) descend(d *graph.Draft, i, links int) (term int, ok bool) {
	passedOn := map[int]bool{} // a sum that a reader handed down is one term
	for _, r := range p.readers[i] {
		passedOn[p.derivs[r]] = true
	}
	for term = p.derivs[i]; links > 0; links-- {
		if passedOn[term] || graph.Caller(d.Nodes[term].Op) != "Add" {
			return term, false
		}
		term = d.Nodes[term].Operands[0]
	}
	return term, true
}

// upstreamOf returns the upstream that backprop was given for node i, or None. An output that
// another output reads has it as one more term of its gradient than its readers account for.
func (p *passes) upstreamOf(d *graph.Draft, i int) int {
	switch p.owner[i] {
	case graph.None:
		return graph.None
	case i:
		return p.derivs[i]
	}
	terms := 0
	for _, r := range p.readers[i] {
		if p.of(r) == p.of(i) {
			terms++
		}
	}
	if first, ok := p.descend(d, i, terms); ok && !p.made[first] && !d.Terms[first] && p.derivs[first] == graph.None {
		return first
	}
	return graph.None
}
