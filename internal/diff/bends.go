package diff

import (
	"math"
	"slices"
)

// A narrow bend, such as that of √(x² + ε), or a wave on a large operand, can make a plateau of roughness too.
// Steps that are long enough to rise above such "noise" pass the bend, and agree on the slope beyond it.
// But rounding is made of jumps. So where the smallest steps are far smoother than a plateau, this file
// searches for a jump that could have made it.

const (
	// A function's noise may be up to fewTermsJumps of its tallest jumps. That of a sum of n terms, which round
	// independently, may be sumJumps·√n of them.
	fewTermsJumps = 12
	sumJumps      = 4
	// jumpPerRoughness is the tallest jump that can make a roughness of 1, among even steps.
	jumpPerRoughness = 4.5
	// mostSharedSearches is the most functions with a shared step that are searched, since each needs runs of its own.
	mostSharedSearches = 16
	// bracketSteps is the number of even steps in a bracket: its ends, its middle and its quarters.
	bracketSteps = 5
)

// jumpSearch is a place to search for a jump.
type jumpSearch struct {
	sign      float64 // of the side
	pastOnset int     // the number of rungs from the plateau's first
}

// All of these must show no jump. Among several jumps one search can lose them all, and the tallest may lie further out.
var jumpSearches = []jumpSearch{{sign: -1}, {sign: 1}, {sign: -1, pastOnset: 2}, {sign: 1, pastOnset: 2}}

// discountBends lowers the noise of the functions whose plateau has no jumps to explain it.
func (l *ladder) discountBends(noise *measuredNoise, onsets []onset) {
	p := l.problem
	mostJumps := max(fewTermsJumps, sumJumps*math.Sqrt(float64(p.Terms)))
	var suspects []int // positions in the ladder
	for i, start := range onsets {
		if start.rung > 0 && !noise.isWave(i) && noise.bounds[i] > mostJumps*p.resultRounding(l.functions[i]) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 {
		return
	}

	batchSize := len(suspects)
	if !p.Separate {
		batchSize = 1
		suspects = suspects[:min(len(suspects), mostSharedSearches)]
	}
	for batch := range slices.Chunk(suspects, batchSize) {
		jumps := map[int]float64{}
		nearJumps := map[int]float64{} // those at the onset, which the steps within a bend meet
		for _, search := range jumpSearches {
			for rank, jump := range l.tallestJumps(batch, onsets, search) {
				i := batch[rank]
				jumps[i] = max(jumps[i], jump, p.resultRounding(l.functions[i]))
				if search.pastOnset == 0 {
					nearJumps[i] = jumps[i]
				}
			}
			batch, _ = partition(batch, func(i int) bool { return noise.bounds[i] > mostJumps*jumps[i] })
			if len(batch) == 0 { // functions that share a step mostly share their rounding too
				return
			}
		}
		for _, i := range batch {
			noise.bounds[i] = nearJumps[i]
		}
	}
}

// bracket is a function's changes at even steps, which close in on its roughest place.
type bracket struct {
	sign   float64 // of the steps
	h      [bracketSteps]float64
	change [bracketSteps]float64
}

// tallestJumps returns the height of the tallest jump around the onsets of some functions, on one side. It halves the
// interval several times. A jump keeps its height, while the roughness of a bend shrinks eightfold each time. The height
// is NaN if the search leaves the domain.
func (l *ladder) tallestJumps(positions []int, onsets []onset, search jumpSearch) []float64 {
	functions := make([]int, len(positions))
	brackets := make([]bracket, len(positions))
	for rank, i := range positions {
		functions[rank] = l.functions[i]
		brackets[rank] = l.bracketAround(i, onsets[i].rung+search.pastOnset, search.sign)
	}

	sampler := l.problem.newSampler(functions)
	steps := make([]float64, len(positions))
	changes := make([]float64, len(positions))
	sampleBetween := func(from, to int) {
		for rank, b := range brackets {
			steps[rank] = b.sign * l.problem.exactStep(functions[rank], b.h[from]/2+b.h[to]/2)
		}
		sampler.changes(changes, steps, 1)
		for rank := range brackets {
			b := &brackets[rank]
			b.h[(from+to)/2] = b.sign * steps[rank]
			b.change[(from+to)/2] = b.sign * changes[rank]
		}
	}

	heights := make([]float64, len(positions))
	sampleBetween(0, 4)
	for range bisections {
		sampleBetween(0, 2)
		sampleBetween(2, 4)
		for rank := range brackets {
			if b := &brackets[rank]; b.hasRoom() {
				heights[rank] = jumpPerRoughness * b.keepRougherHalf(l.problem.Eps)
			}
		}
	}
	return heights
}

// bracketAround returns the ends of the rungs behind one roughness of the i-th function, or behind the last one.
func (l *ladder) bracketAround(i, first int, sign float64) bracket {
	s := l.side(i, sign)
	first = min(first, len(s.h)-roughnessRungs)
	last := first + roughnessRungs - 1
	return bracket{
		sign:   sign,
		h:      [bracketSteps]float64{0: s.h[first], 4: s.h[last]},
		change: [bracketSteps]float64{0: s.change[first], 4: s.change[last]},
	}
}

// roughnessAt returns the roughness of the rungs from one on.
func (s side) roughnessAt(rung int, eps float64) float64 {
	var storage [1]float64
	end := rung + roughnessRungs
	return side{h: s.h[rung:end], change: s.change[rung:end]}.roughness(storage[:0], eps)[0]
}

// hasRoom reports whether the steps still differ. They cannot be finer than the operand's last place.
func (b *bracket) hasRoom() bool {
	for step := 1; step < bracketSteps; step++ {
		if b.h[step] <= b.h[step-1] {
			return false
		}
	}
	return true
}

// keepRougherHalf returns the roughness of the rougher half, and makes that half the whole. Its quarters are left to sample.
func (b *bracket) keepRougherHalf(eps float64) float64 {
	whole := side{h: b.h[:], change: b.change[:]}
	lower := whole.roughnessAt(0, eps)
	upper := whole.roughnessAt(1, eps)
	first := 0
	if upper > lower {
		first = 2
	}
	*b = bracket{
		sign:   b.sign,
		h:      [bracketSteps]float64{0: b.h[first], 2: b.h[first+1], 4: b.h[first+2]},
		change: [bracketSteps]float64{0: b.change[first], 2: b.change[first+1], 4: b.change[first+2]},
	}
	return math.Max(lower, upper)
}
