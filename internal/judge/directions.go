package judge

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// unlucky[k-1] is how many times an error's norm can exceed the root mean square
// of what k random directions show of it, but for one time in 10,000: the
// reciprocal of that quantile of χₖ/√k.
var unlucky = [...]float64{8000, 100, 24, 12, 7.8, 5.9, 4.8, 4.2}

// byDirections checks the whole input along random directions. It goes on until
// the residuals rule out an error of four times the tolerance, so a sharp
// agreement needs one direction and a blunt one several.
func (t *trial) byDirections() (r Result) {
	defer t.tick()
	if len(t.broken) > 0 {
		r.Directions = 1
		t.compareAll(&r, t.broken[:min(len(t.broken), t.affordable(16))], func() {})
		if r.Verdict != Fail && r.Doubt == NoDoubt {
			r.Doubt = Cancelled
		}
		return r
	}
	f, v := t.New(), make([]float64, len(t.X))
	var residuals, allowed float64
	for searches := 0; r.Directions < len(unlucky) && r.Doubt == NoDoubt && r.Verdict != Fail; {
		l := t.direction(f, t.Seed.Sub(r.Directions), v)
		found := t.compare(f, l)
		if t.ctx.Err() != nil {
			return r
		}
		r.Directions++
		r.note(&found)
		residual := math.Abs(l.claim - found.Numeric)
		if found.Wrong {
			if searches++; searches <= 2 || residual > found.Tolerance+t.spread() {
				t.locate(&r, f, v, found)
			}
			if r.Verdict != Fail && residual > found.Tolerance+found.Width+t.spread() {
				r.Verdict, r.Along = Fail, &found.Element
			}
		}
		if found.OnKink && !t.Generic {
			break // a nearby point will decide
		}
		residuals, allowed = math.Hypot(residuals, residual), max(allowed, found.Tolerance)
		bound := unlucky[r.Directions-1] * residuals / math.Sqrt(float64(r.Directions))
		// Errors within the tolerance of each element are never failed.
		r.Resolution = max(bound, 2*allowed, t.spread())
		if bound <= 2*t.spread() || bound <= 2*allowed {
			break
		}
	}
	r.conclude()
	return r
}

// spread is how far a direction's slope can be off with every element right.
func (t *trial) spread() float64 {
	if t.Tolerance != nil {
		return 5 * (t.Tolerance.Abs*math.Sqrt(float64(len(t.X))) + t.Tolerance.Rel*t.norm)
	}
	return 2 * t.rel * t.norm
}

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
