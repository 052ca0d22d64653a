package verify

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// This file finds the wrong elements behind a direction that disagrees.

const (
	// sampleSize elements are compared at random, in case many are wrong; manyWrong of them are.
	sampleSize, manyWrong = 24, 3
	// maxSearches is the most elements that are found by bisection.
	maxSearches = 8
	// spare is the nanoseconds, beyond one walk of the whole graph, that a search may take to
	// find more than one wrong element, and that a picture may take.
	spare = 4e6
)

// affordable returns how many elements of an input, up to most, can be compared in some time.
func (v *verifier) affordable(in *Input, most int, nanoseconds float64) int {
	return int(min(float64(in.size), float64(most), nanoseconds/max(v.replay.Work(in.node), 1)))
}

func (v *verifier) spareTime() float64 { return spare + v.replay.FullWork() }

// guess compares the largest element of each input that lies behind a suspect, or of all if there
// is none. A fault that reaches many inputs mostly shows there. It returns those of them that are
// still open, and the inputs that lie behind no suspect.
func (v *verifier) guess(group []int, suspects []Suspect) (behind, others []int) {
	var nodes []int
	for _, s := range suspects {
		for _, position := range s.Operands {
			nodes = append(nodes, v.Program.Nodes[s.Node].Operands[position])
		}
	}
	reaches := v.Program.Upstream(nodes...)
	for _, k := range slices.Backward(group) { // the last are the cheapest
		if reaches[v.Inputs[k].node] || len(suspects) == 0 {
			behind = append(behind, k)
		} else {
			others = append(others, k)
		}
	}
	found := make([]Comparison, len(behind))
	v.each(len(behind), v.replay.FullWork(), func(w *replay.Walker, i int) {
		in := &v.Inputs[behind[i]]
		q := v.element(in, in.Analytic.Largest())
		q.recheck = true
		if found[i].Doubt = Cancelled; v.ctx.Err() == nil {
			found[i] = v.compare(w, q)
		}
	})
	for i, k := range behind {
		if in := &v.Inputs[k]; found[i].Wrong {
			in.Doubt, in.Directions = NoDoubt, 1
			v.record(in, &found[i])
			v.progress.advance(v.ctx, 1, 0)
		}
	}
	behind = slices.DeleteFunc(behind, func(k int) bool { return v.Inputs[k].Wrong })
	slices.Reverse(behind)
	slices.Reverse(others)
	return behind, others
}

// sample compares the k-th input's largest element and up to n others, at random.
func (v *verifier) sample(k, n int) {
	in, rng := &v.Inputs[k], v.Seed.Sub(draw.ForInputs).Sub(-1-k).Rand()
	positions := []int{in.Analytic.Largest()}
	for range n {
		positions = append(positions, rng.IntN(in.size))
	}
	v.compareElements(k, in.unseen(positions), true, func() {})
}

func (in *Input) wrongElements() (n int) {
	for _, e := range in.Elements {
		if e.Wrong {
			n++
		}
	}
	return n
}

// locate looks for wrong elements among a few, and then by bisection of the survey's lead.
func (v *verifier) locate(k int, s survey) {
	in := &v.Inputs[k]
	v.sample(k, max(1, v.affordable(in, sampleSize, v.spareTime())))
	if s.lead == nil || !s.lead.Wrong || in.wrongElements() >= min(manyWrong, len(in.Elements)) {
		return
	}
	q, excess := v.direction([]int{k}, s.leadSeed), s.lead.excess
	d, steps := q.moves[0].V, math.Log2(float64(in.size))
	if d == nil {
		d = make([]float64, in.size)
		q.moves[0].Fill(d)
	}
	for range max(1, v.affordable(in, maxSearches, v.spareTime()/steps)) {
		i, share := v.bisect(in, q, d, excess)
		v.compareElements(k, in.unseen([]int{i}), true, func() {})
		found := slices.ContainsFunc(in.Elements, func(e Comparison) bool { return e.Position == i && e.Wrong })
		if d[i], excess = 0, excess-share; !found || math.Abs(excess) <= 2*s.lead.Allowed() {
			return
		}
	}
}

// zoom is how many times a guess at a lone wrong element narrows the search.
const zoom = 64

// bisect follows the larger part of a direction's excess down to one element, and returns it with its
// share of the excess. If one element has most of it, then weighing the direction by position shows
// about where that is, which saves most of the halvings.
func (v *verifier) bisect(in *Input, whole question, d []float64, excess float64) (position int, share float64) {
	lo, hi := 0, in.size
	v.each(1, 0, func(w *replay.Walker, _ int) {
		excessOf := func(from int, part []float64) float64 {
			q := whole
			q.moves, q.Analytic = []replay.Move{{Node: in.node, Change: replay.Change{Lo: from, V: part}}}, in.Analytic.Dot(from, part)
			return v.recheck(w, q).excess
		}
		for lone := true; hi-lo > 1 && v.ctx.Err() == nil; {
			from, to := lo, (lo+hi)/2
			if lone = lone && hi-lo > 4; lone {
				ramp := slices.Clone(d[lo:hi])
				for j := range ramp {
					ramp[j] *= float64(j)
				}
				width := (hi-lo)/zoom + 1
				from = lo + int(min(max(excessOf(lo, ramp)/excess+1-float64(width)/2, 0), float64(hi-lo-width)))
				from = min(max(from, lo), hi-width) // for a NaN
				to = from + width
			}
			switch part := excessOf(from, d[from:to]); {
			case math.Abs(part) > math.Abs(excess-part):
				lo, hi, excess = from, to, part
			case lone:
				lone = false
			default:
				lo, excess = to, excess-part
			}
		}
	})
	return lo, excess
}

// nonFinite compares some of the k-th input's elements that are NaN or infinite.
func (v *verifier) nonFinite(k int) {
	in := &v.Inputs[k]
	var positions []int
	most := max(2, v.affordable(in, sampleSize, v.spareTime()/float64(len(v.Inputs))))
	for i := 0; i < in.size && len(positions) < most; i++ {
		if !vec.Finite(in.Analytic.At(i)) {
			positions = append(positions, i)
		}
	}
	in.Doubt, in.Directions = NoDoubt, 1
	v.compareElements(k, positions, true, func() {})
	v.progress.advance(v.ctx, 1, 0)
}

// illustrate compares more elements of the first large inputs that are wrong, and of the last, which
// is the cheapest: some at random, which show a pattern, and a block around the worst for a picture.
func (v *verifier) illustrate(large []int) {
	const first = 2
	wrong := slices.DeleteFunc(slices.Clone(large), func(k int) bool { return v.Inputs[k].Directions == 0 || len(v.Inputs[k].Worst()) == 0 })
	for n, k := range wrong {
		in, time := &v.Inputs[k], 0.0
		if n < first || n == len(wrong)-1 {
			time = v.spareTime()
		}
		if n := v.affordable(in, sampleSize, time/4); len(in.Elements) < n {
			v.sample(k, n)
		}
		shape := v.Program.Nodes[in.node].Form.Shape
		block := evidence.Around(shape, in.Worst()[0].Position, v.affordable(in, evidence.MaxElements, time))
		v.compareElements(k, in.unseen(block.Positions(shape)), true, func() {})
		in.Block = &block
	}
}

// Worst returns an input's wrong elements, worst first. Where the fault shows only on elements
// that move together, it returns those that sit on the tie.
func (in *Input) Worst() []Comparison {
	var wrong, tied []Comparison
	for _, e := range in.Elements {
		if e.Wrong {
			wrong = append(wrong, e)
		} else if in.Tie != nil && math.Abs(e.Shift) > e.Allowed() {
			e.Numeric -= e.Shift
			tied = append(tied, e)
		}
	}
	if wrong == nil {
		wrong = tied
	}
	gap := func(e Comparison) float64 {
		if math.IsNaN(e.Gap()) {
			return math.Inf(1)
		}
		return e.Gap()
	}
	slices.SortFunc(wrong, func(a, b Comparison) int {
		return cmp.Or(cmp.Compare(gap(b), gap(a)), cmp.Compare(a.Position, b.Position))
	})
	return wrong
}
