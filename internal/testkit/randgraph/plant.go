package randgraph

import (
	"math"
	"math/rand/v2"
	"slices"
)

// faultTries is the number of faults that are tried in one graph.
const faultTries = 4

// plant finds a fault that counts. It returns the gradients that a plain machine then
// gives, and the inputs for which it counts.
func (g *graph) plant(rng *rand.Rand, base *baseline) (f fault, wrong [][]float64, counted []int, err error) {
	nodes := slices.DeleteFunc(slices.Clone(g.nodes), func(n *node) bool { return n.op == nil || n.op.faults == nil })
	for range faultTries {
		f = drawFault(rng, nodes)
		if wrong, err = g.backprop(base.at, f); err == nil && f.sized() && rng.IntN(3) > 0 {
			if size, ok := base.barely(rng, f, wrong); ok {
				f.size = size
				wrong, err = g.backprop(base.at, f)
			}
		}
		if err != nil {
			return f, nil, nil, err
		}
		if counted = g.counted(rng, base, f, wrong); counted != nil {
			return f, wrong, counted, nil
		}
	}
	return f, nil, nil, errNoFault
}

// barely returns the size at which a fault's error, in the input that shows it best, is from
// 1.1 to 30 times the least that counts, and mostly near the former.
func (b *baseline) barely(rng *rand.Rand, f fault, wrong [][]float64) (size float64, ok bool) {
	var excess float64
	for k := range wrong {
		excess = max(excess, b.shift(k, wrong)/max(b.promised[k]+b.rounding[k], clearance*b.rounding[k]))
	}
	size = f.size / excess * 1.1 * math.Pow(30/1.1, math.Pow(rng.Float64(), 2))
	return size, size != 0 && math.Abs(size) < 100
}

// counted returns the inputs whose gradients a fault puts off by the promised size. Where
// other slopes on kinks could explain the error, it must also be of that size on both sides
// of them.
func (g *graph) counted(rng *rand.Rand, base *baseline, f fault, wrong [][]float64) []int {
	var sure, onKinks []int
	for k, t := range base.truth {
		if base.counts(k, t.distance(wrong[k])) {
			sure = append(sure, k)
		} else if largest(t.Slack) > 0 && base.counts(k, base.shift(k, wrong)) {
			onKinks = append(onKinks, k)
		}
	}
	if sure != nil || onKinks == nil {
		return sure
	}
	for _, at := range g.eitherSide(rng, base.at) {
		beside, err := g.measure(at)
		if err != nil {
			return nil
		}
		if wrong, err = g.backprop(at, f); err != nil {
			return nil
		}
		onKinks = slices.DeleteFunc(onKinks, func(k int) bool { return !beside.counts(k, beside.truth[k].distance(wrong[k])) })
		if len(onKinks) == 0 {
			return nil
		}
	}
	return onKinks
}

// eitherSide returns two points close to at, in opposite directions.
func (g *graph) eitherSide(rng *rand.Rand, at point) (sides [2]point) {
	const distance = 1e-4 // relative to an input's largest element
	for k, move := range randomDirection(rng, at, distance) {
		x := at[k]
		for side, sign := range []float64{-1, 1} {
			sides[side] = append(sides[side], g.stored(tabulate(len(x), func(i int) float64 { return x[i] + sign*move[i] })))
		}
	}
	return sides
}
