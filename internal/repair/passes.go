package repair

import (
	"maps"
	"slices"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// passes is what calls of G.Grad or G.Backpropagate have left in a graph. It is found before any
// edit, and covers only the draft's original nodes.
type passes struct {
	derivs     []int        // the gradient node of each node, or None
	isDeriv    []bool       // the node is some node's gradient
	inGradient []bool       // the gradient nodes, and all that was built on them
	costs      []int        // the nodes that backprop started from
	owner      []int        // for each node with a gradient, the cost that it is the gradient of
	readers    [][]int      // of each node, those through which it got its gradient
	joined     map[int]int  // costs that were outputs of one call, each to another of them
	broken     map[int]bool // the costs whose backprop stopped half way, with an error
	twice      bool         // a gradient node has a gradient itself

	// servesGradient marks the nodes that only gradient nodes read, such as the x^(y−1) of Pow's.
	servesGradient []bool
	// mayHaveStopped says that backprop may have failed in a way that looks like success.
	mayHaveStopped bool
}

func findPasses(d *Draft, order []int) *passes {
	p := &passes{
		derivs:     slices.Clone(d.derivs),
		isDeriv:    make([]bool, d.originals),
		inGradient: make([]bool, d.originals),
		owner:      slices.Repeat([]int{graph.None}, d.originals),
		readers:    make([][]int, d.originals),
		joined:     map[int]int{},
		broken:     map[int]bool{},
	}
	p.markGradientNodes(d, order)
	p.markServants(d, order)
	for _, i := range slices.Backward(order) {
		p.follow(d, i)
	}
	return p
}

func (p *passes) markGradientNodes(d *Draft, order []int) {
	inForward := make([]bool, d.originals)
	for _, i := range slices.Backward(order) {
		if deriv := p.derivs[i]; deriv != graph.None {
			p.isDeriv[deriv] = true
			inForward[i] = true
		}
		if inForward[i] {
			for _, operand := range d.nodes[i].Operands {
				inForward[operand] = true
			}
		}
	}
	for _, i := range order {
		if inForward[i] {
			continue // a node that backprop makes may merge with one that a cost needs, as Abs's Sign does
		}
		isTerm := d.isOp(i) && d.isTerm[i]
		p.inGradient[i] = isTerm || anyMarked(p.inGradient, d.nodes[i].Operands)
	}
}

func (p *passes) markServants(d *Draft, order []int) {
	p.servesGradient = make([]bool, d.originals)
	readByGradient := make([]bool, d.originals)
	readByOther := make([]bool, d.originals)
	for _, i := range slices.Backward(order) {
		p.servesGradient[i] = readByGradient[i] && !readByOther[i] && p.derivs[i] == graph.None
		readBy := readByOther
		if p.inGradient[i] || p.servesGradient[i] {
			readBy = readByGradient
		}
		for _, operand := range d.nodes[i].Operands {
			readBy[operand] = true
		}
	}
}

// findStops sets mayHaveStopped. Backprop goes from the last node to the first, and stops with an
// error at a node whose terms have different shapes. If each op that it reached has passed its
// gradient to another operand, the graph is also what a call leaves that asked only for those.
func (p *passes) findStops(d *Draft, order []int) {
	readers := map[int][]int{} // of the nodes that come before every node with a gradient
	isBefore := make([]bool, d.originals)
	for _, i := range order {
		if p.hadGradient(i) {
			break
		}
		isBefore[i] = true
	}
	for _, i := range order {
		if !p.hadGradient(i) || p.broken[p.costOf(i)] {
			continue
		}
		for _, operand := range d.nodes[i].Operands {
			if isBefore[operand] {
				readers[operand] = append(readers[operand], i)
			}
		}
	}
	maps.DeleteFunc(readers, func(_ int, list []int) bool { return len(list) < 2 })
	if len(readers) == 0 {
		return
	}
	trial := d.clone()
	for i, list := range readers {
		if !p.termsAddUp(trial, i, list) {
			p.mayHaveStopped = true
		}
	}
}

// termsAddUp reports whether the terms that some readers give node i can be added. It adds nodes to d.
func (p *passes) termsAddUp(d *Draft, i int, readers []int) bool {
	var terms []int
	for _, reader := range slices.Backward(readers) { // as backprop does: (1, 1) + (1) builds, (1) + (1, 1) does not
		shares, _ := d.termsOf(reader, p.derivs[reader]) // backprop has built these once
		for k, share := range shares {
			if share != graph.None && d.nodes[reader].Operands[k] == i {
				terms = append(terms, share)
			}
		}
	}
	if len(terms) == 0 {
		return true
	}
	_, err := d.sumOf(terms)
	return err == nil
}

// follow finds the cost of node i's gradient, and notes the operands that i passed it to. The
// readers of i have been followed.
func (p *passes) follow(d *Draft, i int) {
	isUnreadLeaf := !d.isOp(i) && len(p.readers[i]) == 0
	if p.derivs[i] == graph.None || isUnreadLeaf {
		return
	}
	p.owner[i] = p.findOwner(d, i)
	if p.owner[i] == i {
		p.costs = append(p.costs, i)
	}
	if !d.isOp(i) {
		return
	}
	if p.isDeriv[i] {
		p.twice = true
	}
	n := &d.nodes[i]
	wrt := adapter.DiffWRT(n.Op, len(n.Operands))
	passedOn := false
	for k, operand := range n.Operands {
		if wrt[k] && p.derivs[operand] != graph.None {
			p.readers[operand] = append(p.readers[operand], i)
			passedOn = true
		}
	}
	if !passedOn {
		p.broken[p.costOf(i)] = true
	}
}

// findOwner finds the cost whose gradient node i holds. A node has room for one, so where two costs
// read it, it holds one's alone, unless one call differentiated both.
func (p *passes) findOwner(d *Draft, i int) int {
	readers := p.readers[i]
	if len(readers) == 0 {
		return i
	}
	first := p.costOf(readers[0])
	_, hasEveryTerm := p.descend(d, i, len(readers)-1)
	if hasEveryTerm {
		for _, reader := range readers {
			p.join(p.costOf(reader), first)
		}
	}
	ofAnotherCost := func(reader int) bool { return p.costOf(reader) != first }
	if !slices.ContainsFunc(readers, ofAnotherCost) {
		return first
	}
	return p.costOf(p.sourceOf(d, i))
}

// join notes that one call differentiated both costs.
func (p *passes) join(cost, into int) {
	if cost == into {
		return
	}
	p.joined[cost] = into
	if p.broken[cost] {
		p.broken[into] = true
	}
}

// How strongly a gradient shows that it came through some reader. Every cost has the same constant
// 1 for an upstream, so reading that tells least.
const (
	readsNothing = iota
	readsConstantUpstream
	readsConstantUpstreamAndValues // the reader's result, or its other operands
	readsOwnUpstream
)

// sourceOf returns the reader of node i whose gradient its own is built on. Of equally likely
// ones it is the first in the graph.
func (p *passes) sourceOf(d *Draft, i int) int {
	// What i's gradient reads, as far as the next gradients and the forward nodes.
	reached := map[int]bool{p.derivs[i]: true}
	for queue := []int{p.derivs[i]}; len(queue) > 0; queue = queue[1:] {
		for _, operand := range d.nodes[queue[0]].Operands {
			isBoundary := p.isDeriv[operand] || p.derivs[operand] != graph.None
			if !reached[operand] && !isBoundary {
				queue = append(queue, operand)
			}
			reached[operand] = true
		}
	}
	isOtherReached := func(operand int) bool { return operand != i && reached[operand] }

	best := graph.None
	bestEvidence := readsNothing
	for _, reader := range p.readers[i] {
		upstream := p.derivs[reader]
		var evidence int
		switch {
		case !reached[upstream]:
			evidence = readsNothing
		case d.nodes[upstream].Kind != graph.Constant:
			evidence = readsOwnUpstream
		case reached[reader], slices.ContainsFunc(d.nodes[reader].Operands, isOtherReached):
			evidence = readsConstantUpstreamAndValues
		default:
			evidence = readsConstantUpstream
		}
		if evidence >= bestEvidence {
			best = reader
			bestEvidence = evidence
		}
	}
	return best
}

// costOf returns the cost whose gradient node i had, or None.
func (p *passes) costOf(i int) int {
	if i >= len(p.owner) {
		return graph.None
	}
	cost := p.owner[i]
	for {
		next, isJoined := p.joined[cost]
		if !isJoined {
			return cost
		}
		cost = next
	}
}

func (p *passes) hadGradient(i int) bool { return p.costOf(i) != graph.None }

// deriv returns the gradient node that node i had, or None.
func (p *passes) deriv(i int) int {
	if !p.hadGradient(i) {
		return graph.None
	}
	return p.derivs[i]
}

// descend goes down some links of the chain of sums that is node i's gradient, towards its first
// term. It reports whether the chain is that long.
func (p *passes) descend(d *Draft, i, links int) (term int, ok bool) {
	passedOn := map[int]bool{} // a sum that a reader handed down is one term
	for _, reader := range p.readers[i] {
		passedOn[p.derivs[reader]] = true
	}
	term = p.derivs[i]
	for range links {
		if passedOn[term] || adapter.Decode(d.nodes[term].Op).Func != "Add" {
			return term, false
		}
		term = d.nodes[term].Operands[0]
	}
	return term, true
}

// upstreamOf returns the upstream that backprop was given for node i, or None. An output that
// another output reads has it as one more term of its gradient than its readers account for.
func (p *passes) upstreamOf(d *Draft, i int) int {
	switch p.owner[i] {
	case graph.None:
		return graph.None
	case i:
		return p.derivs[i]
	}
	terms := 0
	for _, reader := range p.readers[i] {
		if p.costOf(reader) == p.costOf(i) {
			terms++
		}
	}
	first, hasExtraTerm := p.descend(d, i, terms)
	madeByBackprop := p.inGradient[first] || d.isTerm[first]
	if !hasExtraTerm || madeByBackprop || p.derivs[first] != graph.None {
		return graph.None
	}
	return first
}
