package repair

import (
	"maps"
	"slices"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// rederivation repeats backprop on a draft whose ops have changed. What it builds for an unchanged
// op is the nodes that are already there. Where a gradient differs, the node that held the old one
// is made to compute the new, so whoever holds that node gets it.
type rederivation struct {
	draft  *Draft
	passes *passes

	used    map[int]bool // nodes that the new gradients need as they are
	movedTo map[int]int  // new gradients that an old node computes
	claims  map[int]int  // what each gradient node of a variable must come to compute

	// displaced lists the variables whose old gradient node must go on computing something else.
	displaced []int
}

// rederive repeats backprop from the nodes that upstreams gives an upstream gradient.
func rederive(d *Draft, p *passes, upstreams map[int]int) (*rederivation, error) {
	if p.twice {
		return nil, failure.BadInput(
			"the graph differentiates a gradient, and its nodes cannot be rebuilt; call Repair before G.Grad")
	}
	r := &rederivation{draft: d, passes: p, used: map[int]bool{}, movedTo: map[int]int{}, claims: map[int]int{}}
	terms := map[int][]int{}
	costOf := map[int]int{}
	for i, upstream := range upstreams {
		r.use(i)
		r.use(upstream)
		if !p.broken[p.costOf(i)] {
			terms[i] = []int{upstream}
			costOf[i] = p.costOf(i)
		}
	}
	inForward := maps.Clone(r.used)
	order := d.order()
	wanted := r.wantsGradient(order)

	for _, i := range slices.Backward(order) {
		if len(terms[i]) == 0 {
			if p.hadGradient(i) {
				d.derivs[i] = graph.None
			}
			continue
		}
		shares, err := r.differentiate(i, terms[i])
		if err != nil {
			return nil, err
		}
		for k, share := range shares {
			operand := d.nodes[i].Operands[k]
			ofAnotherCost := p.hadGradient(operand) && p.costOf(operand) != costOf[i]
			if share == graph.None || !wanted[operand] || ofAnotherCost {
				continue
			}
			terms[operand] = append(terms[operand], share)
			costOf[operand] = costOf[i]
		}
	}
	return r, r.honourClaims(inForward)
}

// wantsGradient marks the nodes that had a gradient, and those that an edit has put in its way.
func (r *rederivation) wantsGradient(order []int) []bool {
	d := r.draft
	// If backprop stopped, a second call of G.Grad cannot go on from there. It returns the gradients
	// that it finds, so each variable that it may ask for gets one.
	isSource := func(i int) bool {
		return r.passes.hadGradient(i) || (r.passes.mayHaveStopped && d.nodes[i].Kind == graph.Variable)
	}
	varies := d.varying(order, isSource)
	// An op that passed no gradient, as At does not, may pass one after its repair.
	pathOpened := slices.ContainsFunc(order, func(i int) bool {
		wasRepaired := !d.isNew(i) && d.edited[i]
		return wasRepaired && varies[i] && r.used[i] && !r.passes.hadGradient(i)
	})
	oldNodesToo := pathOpened || r.passes.mayHaveStopped || len(r.passes.costs) == 1

	wanted := make([]bool, len(d.nodes))
	for _, i := range order {
		switch {
		case r.passes.hadGradient(i):
			wanted[i] = true
		case varies[i]:
			wanted[i] = d.isNew(i) || oldNodesToo
		}
	}
	return wanted
}

// differentiate gives node i the sum of its terms for a gradient, and returns its operands' terms.
func (r *rederivation) differentiate(i int, terms []int) ([]int, error) {
	d := r.draft
	sum, err := d.sumOf(terms)
	if err != nil {
		return nil, failure.NoGradient("the ops that read %s give it gradients that cannot be added: %w",
			d.nodes[i].Label(), err)
	}
	r.use(sum)
	deriv := r.place(i, sum)
	d.derivs[i] = deriv
	if !d.isOp(i) {
		return nil, nil
	}
	// The old node keeps its shape for those who hold it. If that is wrong, it must not be passed on.
	upstream := deriv
	hasRightShape := func(j int) bool { return slices.Equal(d.nodes[j].Form.Shape, d.nodes[i].Form.Shape) }
	if !hasRightShape(deriv) && hasRightShape(sum) {
		upstream = sum
	}
	shares, err := d.termsOf(i, upstream)
	for _, share := range shares {
		r.use(share)
	}
	return shares, err
}

// place returns the node that is to hold i's new gradient: the old one, if that is free.
func (r *rederivation) place(i, gradient int) int {
	d := r.draft
	if moved, ok := r.movedTo[gradient]; ok {
		gradient = moved
	}
	old := r.passes.deriv(i)
	if old == graph.None {
		return gradient
	}
	if !r.used[old] && d.isOp(old) {
		if d.nodes[old].Form.Size() != d.nodes[gradient].Form.Size() {
			d.takeForm(old, gradient)
		}
		if err := d.become(old, gradient); err == nil {
			r.movedTo[gradient] = old
			r.use(old)
			gradient = old
		}
	}
	// Of two variables that share a node, one for which it is still right keeps it.
	_, claimed := r.claims[old]
	if !d.isOp(i) && (!claimed || gradient == old) {
		r.claims[old] = gradient
	}
	return gradient
}

// honourClaims handles the variables whose gradient node was not free. Add passes its upstream on,
// so a bias has the very node that the sum has. If Add's gradient has changed, the variable keeps
// the node, and the sum gets a copy of it as it was.
func (r *rederivation) honourClaims(inForward map[int]bool) error {
	d := r.draft
	copies := map[int]int{}
	var claimants []int
	for _, i := range d.order() {
		old := r.passes.deriv(i)
		hasMoved := old != graph.None && d.derivs[i] != graph.None && d.derivs[i] != old
		if d.isOp(i) || !hasMoved {
			continue
		}
		if r.claims[old] != d.derivs[i] || inForward[old] || !d.isOp(old) {
			r.displaced = append(r.displaced, i)
			continue
		}
		claimants = append(claimants, i)
		if _, copied := copies[old]; !copied {
			duplicate := d.duplicate(old)
			d.isTerm[duplicate] = true
			r.used[duplicate] = true
			copies[old] = duplicate
		}
	}
	r.redirect(copies)
	for _, i := range claimants {
		old := r.passes.deriv(i)
		if err := d.become(old, d.derivs[i]); err != nil {
			return failure.Crash("the gradient node of %s cannot be rebuilt; call Repair before G.Grad: %w",
				d.nodes[i].Label(), err)
		}
		d.derivs[i] = old
	}
	return nil
}

// redirect makes the new gradients use the copy of each node that has one.
func (r *rederivation) redirect(copies map[int]int) {
	d := r.draft
	copyOr := func(i int) int {
		if duplicate, ok := copies[i]; ok {
			return duplicate
		}
		return i
	}
	for i := range d.nodes {
		d.derivs[i] = copyOr(d.derivs[i])
		if !r.used[i] {
			continue
		}
		operands := slices.Clone(d.nodes[i].Operands)
		for k, operand := range operands {
			operands[k] = copyOr(operand)
		}
		if !slices.Equal(operands, d.nodes[i].Operands) {
			d.set(i, d.nodes[i].Op, operands)
		}
	}
}

// use marks node i, which may be None, and all that it reads.
func (r *rederivation) use(i int) {
	if i == graph.None || r.used[i] {
		return
	}
	r.used[i] = true
	for _, operand := range r.draft.nodes[i].Operands {
		r.use(operand)
	}
}
