package search

import (
	"fmt"
	"math"
	"math/rand/v2"
)

const (
	// noisyPasses is how often the formulas are evaluated with noise.
	noisyPasses = 4
	// noiseFactor scales what the noise moved, since a few passes see less than the worst case,
	// and another right algorithm rounds in other places.
	noiseFactor = 30
)

// relativeSlack is allowed beyond the measured noise, relative to 1 or to the number if that is larger.
func (p precision) relativeSlack() float64 { return math.Sqrt(p.epsilon) }

// quantity is a list of numbers that a run gives: an output or a gradient.
type quantity struct {
	name string
	data []float64
}

// expectation is what the formulas give, and how far from it each number may be.
type expectation struct {
	want  []quantity
	slack [][]float64
}

// quantities names a pass's outputs and the gradients of its variables.
//
// At a tie no single element has one right gradient. So it adds the slope along a direction that
// moves equal elements alike and leaves zeros, which keeps the ties.
func (n *network) quantities(outputs, gradients [][]float64) (all []quantity) {
	for i, position := range n.outputs {
		all = append(all, quantity{fmt.Sprint("the value of v", position), outputs[i]})
	}
	alongTies := 0.0
	for i, position := range n.inputs(variable) {
		all = append(all, quantity{fmt.Sprint("the gradient of v", position), gradients[i]})
		for k, x := range n.values[position].data {
			if k < len(gradients[i]) {
				alongTies += gradients[i][k] * math.Tanh(x)
			}
		}
	}
	return append(all, quantity{"the gradient along the ties", []float64{alongTies}})
}

// inputs returns the values of one kind.
func (n *network) inputs(kind valueKind) (positions []int) {
	for i, v := range n.values {
		if v.kind == kind {
			positions = append(positions, i)
		}
	}
	return positions
}

// pass evaluates the formulas and their gradient. It returns nil if they are undefined.
func (n *network) pass(l *ledger, seen [][]float64) []quantity {
	grids := n.evaluate(l, seen)
	var terms []term
	outputs := make([][]float64, len(n.outputs))
	for i, g := range at(grids, n.outputs) {
		for k, y := range g.data {
			terms = append(terms, term{y, n.upstreams[i][k]})
			outputs[i] = append(outputs[i], y.value)
		}
	}
	slopes := l.slopes(l.record(0, terms...))
	if l.undefined {
		return nil
	}
	var gradients [][]float64
	for _, g := range at(grids, n.inputs(variable)) {
		gradient := make([]float64, len(g.data))
		for k, x := range g.data {
			gradient[k] = slopes[x.entry]
		}
		gradients = append(gradients, gradient)
	}
	return n.quantities(outputs, gradients)
}

// expect returns what a run must give, or nil if the formulas are undefined. seen holds the
// outputs of that run, from which Dropout's masks are read.
func (n *network) expect(seen [][]float64) *expectation {
	e := &expectation{want: n.pass(&ledger{precision: n.precision()}, seen)}
	if e.want == nil {
		return nil
	}
	for _, q := range e.want {
		e.slack = append(e.slack, make([]float64, len(q.data)))
	}
	noise := rand.New(rand.NewPCG(1, 2))
	for pass := range noisyPasses {
		noisy := n.pass(&ledger{precision: n.precision(), noise: noise, firstWinsTies: pass == 0}, seen)
		if noisy == nil {
			return nil
		}
		for i, q := range e.want {
			for k, want := range q.data {
				moved := math.Abs(noisy[i].data[k] - want)
				slack := noiseFactor*moved + n.precision().relativeSlack()*max(1, math.Abs(want))
				e.slack[i][k] = max(e.slack[i][k], slack)
			}
		}
	}
	return e
}

// mismatch describes the first number that is wrong, or is empty.
func (e *expectation) mismatch(got []quantity) string {
	for i, q := range e.want {
		if len(got[i].data) != len(q.data) {
			return fmt.Sprintf("%s has %d elements, want %d", q.name, len(got[i].data), len(q.data))
		}
		for k, want := range q.data {
			isNear := math.Abs(got[i].data[k]-want) <= e.slack[i][k]
			if !isNear {
				return fmt.Sprintf("%s is %s from element %d on, want %s within %.2g",
					q.name, abridged(got[i].data[k:]), k, abridged(q.data[k:]), e.slack[i][k])
			}
		}
	}
	return ""
}
