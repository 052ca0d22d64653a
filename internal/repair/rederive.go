package repair

import (
	"maps"
	"slices"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// rederivation repeats backprop on a draft whose ops have changed. What it builds for an
// unchanged op is the nodes that are already there. Where a gradient differs, the node that
// held the old one is made to compute the new, so whoever holds that node gets it.
type rederivation struct {
	*graph.Draft
	passes *passes

	used    map[int]bool // nodes that the new gradients need as they are
	movedTo map[int]int  // new gradients that an old node now computes
	claims  map[int]int  // what each gradient node of a variable must come to compute

	// displaced lists the variables whose old gradient node must go on computing something else.
	displaced []int
}

func rederive(d *graph.Draft, p *passes, upstreams map[int]int) (*rederivation, error) {
	if p.twice {
		return nil, failure.BadInput("the graph differentiates a gradient, and its nodes cannot be rebuilt; call Repair before G.Grad")
	}
	r := &rederivation{Draft: d, passes: p, used: map[int]bool{}, movedTo: map[int]int{}, claims: map[int]int{}}
	terms, owner := map[int][]int{}, map[int]int{}
	for i, upstream := range upstreams {
		if !p.broken[p.of(i)] {
			terms[i], owner[i] = []int{upstream}, p.of(i)
		}
		r.use(i)
		r.use(upstream)
	}
	forward, order := maps.Clone(r.used), d.Order()
	active := r.active(order)
	for _, i := range slices.Backward(order) {
		if len(terms[i]) == 0 {
			if p.of(i) != graph.None {
				d.Derivs[i] = graph.None
			}
			continue
		}
		shares, err := r.differentiate(i, terms[i])
		if err != nil {
			return nil, err
		}
		for k, share := range shares {
			operand := d.Nodes[i].Operands[k]
			if was := p.of(operand); share != graph.None && active[operand] && (was == graph.None || was == owner[i]) {
				terms[operand], owner[operand] = append(terms[operand], share), owner[i]
			}
		}
	}
	return r, r.honourClaims(forward)
}

// active marks the nodes that had a gradient, and those that an edit has put in its way.
func (r *rederivation) active(order []int) []bool {
	varies := varying(r.Draft, order, func(i int) bool { return r.passes.of(i) != graph.None })
	opened := slices.ContainsFunc(order, func(i int) bool {
		return i < r.Held && r.Edited(i) && varies[i] && r.used[i] && r.passes.of(i) == graph.None
	})
	active := make([]bool, len(r.Nodes))
	for _, i := range order {
		active[i] = r.passes.of(i) != graph.None || varies[i] && (i >= r.Held || opened || len(r.passes.costs) == 1)
	}
	return active
}

// differentiate gives node i the sum of its terms for a gradient, and returns its operands'.
func (r *rederivation) differentiate(i int, terms []int) ([]int, error) {
	sum, err := sumOf(r.Draft, terms)
	if err != nil {
		return nil, failure.NoGradient("the gradients that the readers of %s give it cannot be added: %w", r.Nodes[i].Label(), err)
	}
	r.use(sum)
	deriv := r.place(i, sum)
	if r.Derivs[i] = deriv; r.Nodes[i].Kind != graph.Apply {
		return nil, nil
	}
	shares, err := termsOf(r.Draft, i, r.Derivs[i])
	for _, share := range shares {
		r.use(share)
	}
	return shares, err
}

// place returns the node that is to hold i's new gradient: the old one, if that is free.
func (r *rederivation) place(i, gradient int) int {
	old := r.passes.deriv(i)
	if moved, ok := r.movedTo[gradient]; ok {
		gradient = moved
	}
	if old == graph.None {
		return gradient
	}
	if !r.used[old] && r.Nodes[old].Kind == graph.Apply {
		if r.Nodes[old].Form.Size() != r.Nodes[gradient].Form.Size() {
			r.Reform(old, gradient)
		}
		if r.Become(old, gradient) == nil {
			r.movedTo[gradient], gradient = old, old
			r.use(old)
		}
	}
	if _, claimed := r.claims[old]; !claimed && r.Nodes[i].Kind != graph.Apply {
		r.claims[old] = gradient
	}
	return gradient
}

// honourClaims sees to the variables whose gradient node was not free. Add passes its
// upstream on, so a bias has the very node that the sum has. If Add's gradient has changed,
// the variable keeps the node, and the sum gets a copy of it as it was.
func (r *rederivation) honourClaims(forward map[int]bool) error {
	copies := map[int]int{}
	var variables []int
	for _, i := range r.Order() {
		switch old := r.passes.deriv(i); {
		case r.Nodes[i].Kind == graph.Apply || old == graph.None || r.Derivs[i] == old || r.Derivs[i] == graph.None:
		case r.claims[old] != r.Derivs[i] || forward[old] || r.Nodes[old].Kind != graph.Apply:
			r.displaced = append(r.displaced, i)
		default:
			if variables = append(variables, i); copies[old] == 0 {
				copies[old] = r.Copy(old)
				r.Terms[copies[old]], r.used[copies[old]] = true, true
			}
		}
	}
	redirect := func(i int) int {
		if c, ok := copies[i]; ok {
			return c
		}
		return i
	}
	for i := range r.Nodes {
		r.Derivs[i] = redirect(r.Derivs[i])
		if operands := r.Nodes[i].Operands; r.used[i] && slices.ContainsFunc(operands, func(k int) bool { return redirect(k) != k }) {
			operands = slices.Clone(operands)
			for k := range operands {
				operands[k] = redirect(operands[k])
			}
			r.Set(i, r.Nodes[i].Op, operands)
		}
	}
	for _, i := range variables {
		if err := r.Become(r.passes.deriv(i), r.Derivs[i]); err != nil {
			return failure.Crash("the gradient node of %s cannot be rebuilt; call Repair before G.Grad: %w", r.Nodes[i].Label(), err)
		}
		r.Derivs[i] = r.passes.deriv(i)
	}
	return nil
}

func (r *rederivation) use(i int) {
	if i == graph.None || r.used[i] {
		return
	}
	r.used[i] = true
	for _, operand := range r.Nodes[i].Operands {
		r.use(operand)
	}
}
