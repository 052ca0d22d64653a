package judge

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// affordable returns how many wrong elements, up to most, can be compared in a
// fraction of a second.
func (t *trial) affordable(most int) int {
	budget := 1e8
	if !t.Exact { // which takes several times the evaluations
		budget = 1.5e7
	}
	return min(len(t.X), most, max(4, int(budget/max(t.Work, 1))))
}

// unseen returns the positions that r has not compared yet.
func (r *Result) unseen(positions []int) []int {
	seen := map[int]bool{}
	for _, e := range r.Elements {
		seen[e.Position] = true
	}
	return slices.DeleteFunc(positions, func(i int) bool {
		was := seen[i]
		seen[i] = true
		return was
	})
}

// locate looks for the wrong elements behind a direction that disagrees: among
// a random few, in case there are many, and otherwise by bisection.
func (t *trial) locate(r *Result, f Function, v []float64, direction finding) {
	rng := t.Seed.Sub(-3).Sub(r.Directions).Rand()
	sample := make([]int, t.affordable(24))
	for i := range sample {
		sample[i] = rng.IntN(len(t.X))
	}
	t.compareAll(r, r.unseen(sample), func() {})
	if wrong := len(slices.DeleteFunc(slices.Clone(r.Elements), func(e Element) bool { return !e.Wrong })); wrong >= 3 {
		return
	}
	v, residual := slices.Clone(v), direction.Claim-direction.Numeric
	for range t.affordable(8) {
		i, share := t.bisect(f, v, residual, direction.step)
		t.compareAll(r, r.unseen([]int{i}), func() {})
		if !slices.ContainsFunc(r.Elements, func(e Element) bool { return e.Position == i && e.Wrong }) {
			return
		}
		if v[i], residual = 0, residual-share; math.Abs(residual) <= 2*direction.Tolerance {
			return
		}
	}
}

// bisect follows the larger half of a direction's residual down to one element,
// and returns it with its share of the residual.
func (t *trial) bisect(f Function, v []float64, residual, h float64) (int, float64) {
	lo, hi := 0, len(v)
	for hi-lo > 1 && t.ctx.Err() == nil {
		mid := (lo + hi) / 2
		f.Aim(lo, v[lo:mid])
		first := floats.Dot(t.Claim[lo:mid], v[lo:mid]) - (f.At(h)-f.At(-h))/(2*h)
		if math.Abs(first) > math.Abs(residual-first) {
			hi, residual = mid, first
		} else {
			lo, residual = mid, residual-first
		}
	}
	return lo, residual
}
