package verify

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// budgets says which inputs are checked element by element: from the smallest on, those of up to
// some size for as long as the nanoseconds for the whole graph last.
var budgets = []struct {
	size        int
	nanoseconds float64
}{{64, 2e7}, {1024, 1.5e6}}

// fewElements in all cost no more than directions would.
const fewElements = 4

// divide splits some inputs into those to check element by element, and the others.
func (v *verifier) divide(open []int) (tiny, large []int) {
	total, spent := 0, 0.0
	for _, k := range open {
		total += v.Inputs[k].size
	}
	for _, k := range slices.SortedStableFunc(slices.Values(open), func(a, b int) int { return cmp.Compare(v.Inputs[a].size, v.Inputs[b].size) }) {
		in := &v.Inputs[k]
		cost, affordable := float64(in.size)*v.replay.Work(in.node), v.Exhaustive || total <= fewElements || in.Unreached
		for _, b := range budgets {
			// In a large graph, even a tiny input may not cost more than a direction does.
			affordable = affordable || in.size <= b.size && spent+cost <= b.nanoseconds && (v.replay.FullWork() < budgets[1].nanoseconds || cost < v.replay.FullWork()/8)
		}
		if affordable {
			tiny, spent = append(tiny, k), spent+cost
		} else {
			large = append(large, k)
		}
	}
	slices.Sort(tiny)
	slices.Sort(large)
	return tiny, large
}

var one = []float64{1}

// element returns the question about one element of an input.
func (v *verifier) element(in *Input, position int) question {
	typical := in.Norm / math.Sqrt(float64(in.size))
	q := question{
		Terms: Terms{Analytic: in.Analytic.At(position), Rtol: in.rtol(), Floor: in.floor * typical}, Scale: Scale{typical, v.flat},
		position: position, precision: in.precision,
	}
	if t := v.Tolerance; t != nil {
		q.Rtol, q.Floor, q.Flat = t.Rel, t.Abs, max(q.Flat, t.Abs)
	}
	if vec.Finite(v.replay.Element(in.node, position)) { // a mask of −Inf is held still
		q.moves = []replay.Move{{Node: in.node, Change: replay.Change{Lo: position, V: one}}}
	}
	return q
}

// compareElements compares the k-th input's elements at some positions, and records those that
// were done before the context ended.
func (v *verifier) compareElements(k int, positions []int, recheck bool, tick func()) {
	in, found := &v.Inputs[k], make([]Comparison, len(positions))
	v.each(len(positions), v.replay.Work(in.node), func(w *replay.Walker, i int) {
		if found[i].Doubt = Cancelled; v.ctx.Err() == nil {
			q := v.element(in, positions[i])
			q.recheck = recheck
			found[i] = v.compare(w, q)
			tick()
		}
	})
	in.Elements = slices.Grow(in.Elements, len(found))
	for i := range found {
		v.record(in, &found[i])
	}
}

// record adds the comparison of an element to its input.
func (v *verifier) record(in *Input, c *Comparison) {
	if in.note(c); c.Doubt != Cancelled {
		in.Elements = append(in.Elements, *c)
	}
	if c.Wrong {
		in.Wrong = true
		v.suspect(c.suspects...)
	}
}

// unseen returns the positions that have not been compared yet, once each.
func (in *Input) unseen(positions []int) []int {
	seen := map[int]bool{}
	for _, e := range in.Elements {
		seen[e.Position] = true
	}
	return slices.DeleteFunc(positions, func(i int) bool {
		was := seen[i]
		seen[i] = true
		return was
	})
}

// byElements compares every element of the k-th input.
func (v *verifier) byElements(k int, counted bool) {
	in := &v.Inputs[k]
	in.Doubt, in.Cause, in.Directions, in.Elements = NoDoubt, graph.None, 0, nil
	positions := make([]int, in.size)
	for i := range positions {
		positions[i] = i
	}
	// An op that is differenced anew for each element is too slow to walk through twice.
	v.compareElements(k, positions, v.replay.HasBlackBox(), func() {
		if counted {
			v.progress.advance(v.ctx, 1, 0)
		}
	})
	// An error is caught if it exceeds the tolerance, what was allowed, and what may have hidden it.
	sizes, coarsest := make([]float64, len(in.Elements)), 0.0
	for i, e := range in.Elements {
		blur := e.Uncertainty + e.Error + 2*e.Rounding
		if sizes[i] = e.Tolerance() + blur; blur > coarsest && in.Doubt == NoDoubt {
			in.Cause, coarsest = e.Cause, blur
		}
	}
	in.Resolution = vec.Norm(sizes)
	if in.Right() && in.size > 1 && v.replay.HasBlackBox() {
		// A tie can look smooth along every axis. A direction shows it.
		v.noteKinks(k, v.along([]int{k}, v.Seed.Sub(draw.ForInputs), 1, false)[0])
	}
}
