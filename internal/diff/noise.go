package diff

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/parallel"
)

// A function can round far more coarsely than its result suggests, as (1e6 + sin x) − 1e6 does.
// As in Moré and Wild's ECNoise, that noise is read from high-order differences. What tells
// it from the function's own features is that it is made of jumps (see stairs.go), and that it is the
// same at every larger step: a threshold or a kink is met once, and curvature keeps growing.

const (
	// aboveNoise is how many times the noise a quantity must be to count as more than noise.
	aboveNoise = 2
	// maxNoiseShare is the largest noise that is believed, as a share of the larger of the result and 1.
	maxNoiseShare = 1e-3
	// ordinaryNoiseUlps is the noise that is ordinary for a result, in units in its last place.
	ordinaryNoiseUlps = 16
	// plausibleNoiseUlps is the noise, in those units, that is believed of any function although the smallest
	// steps do not show it.
	plausibleNoiseUlps = 256

	// roughnessRungs is the number of rungs in a third difference.
	roughnessRungs = 4
	// maxStepRatio keeps the weights of a third difference from underflowing across the gap between two spans.
	maxStepRatio = 1e30

	// A plateau is three groups of plateauGroup rungs, in which the largest roughness is the same within
	// the factor plateauSpread. The smallest of the three, times plateauSafety, bounds the noise.
	plateauGroup  = 3
	plateauSpread = 16
	plateauSafety = 3
	// Two neighbouring rungs whose roughness is below holeShare of a plateau's are a hole in it.
	holeShare = 1.0 / 64
	// The other side of 0 must reach otherSideShare of it.
	otherSideShare = 1.0 / 8
)

// measuredNoise is what a ladder shows of its functions' rounding. They are named by their positions in it.
type measuredNoise struct {
	// bounds holds a bound on each function's rounding error.
	bounds []float64
	// usableRungs holds the number of rungs whose steps are short enough to follow each function.
	usableRungs []int
	// stairHeight is the height of the tallest stair of rounding.
	stairHeight float64
	// stairSlopes holds the slope on its stair for each function whose stairs may be its own, and not rounding.
	stairSlopes map[int]float64
}

func (l *ladder) measureNoise() measuredNoise {
	bounds, onsets := l.measurePlateaus()
	noise := measuredNoise{
		bounds:      bounds,
		usableRungs: slices.Repeat([]int{maxRungs}, len(bounds)),
		stairSlopes: map[int]float64{},
	}
	l.discountWaves(&noise, onsets)
	l.discountBends(&noise, onsets)

	var own []stair
	for _, sign := range []float64{-1, 1} {
		stairs := l.confirmJumps(l.findStairs(sign, &noise))
		for rank, origin := range l.origins(stairs) {
			if origin == fromFunction {
				own = append(own, stairs[rank])
			} else {
				noise.addStair(stairs[rank], origin)
			}
		}
	}
	for i := range l.functions {
		noise.bounds[i] = max(noise.bounds[i], l.lowestTread(i))
	}
	if !l.problem.Separate {
		l.shareNoise(noise.bounds)
	}
	for _, st := range own {
		// Whatever looked like noise was its stairs, unless the one on the other side leaves that in doubt.
		_, isInDoubt := noise.stairSlopes[st.position]
		switch {
		case isInDoubt:
		case st.isFlat(): // a quantiser hides no slope in its last place
			noise.bounds[st.position] = 0
		default:
			noise.bounds[st.position] = l.problem.resultRounding(l.functions[st.position])
		}
	}
	return noise
}

// addStair takes a stair for noise.
func (n *measuredNoise) addStair(st stair, from origin) {
	height := math.Abs(st.height)
	n.bounds[st.position] = max(n.bounds[st.position], height)
	if from == fromEither {
		n.stairSlopes[st.position] = st.slope
	} else {
		n.stairHeight = max(n.stairHeight, height)
	}
}

// isWave reports whether a function's plateau has proved to be free of jumps.
func (n *measuredNoise) isWave(i int) bool { return n.usableRungs[i] < maxRungs }

// measurePlateaus returns the noise that each function's roughness shows, and from where on it does.
func (l *ladder) measurePlateaus() (noise []float64, onsets []onset) {
	p := l.problem
	noise = make([]float64, len(l.functions))
	onsets = make([]onset, len(l.functions))
	parallel.Chunks(len(l.functions), functionsPerChunk, func(i int) {
		left, right := l.sides(i)
		var leftStorage, rightStorage [maxRungs]float64
		leftRoughness := left.roughness(leftStorage[:0], p.Eps)
		rightRoughness := right.roughness(rightStorage[:0], p.Eps)

		least := p.resultRounding(l.functions[i])
		most := p.maxNoise(l.functions[i])
		plausible := p.plausibleNoise(l.functions[i])
		leftNoise := plateauNoise(leftRoughness, rightRoughness, least, plausible, most)
		rightNoise := plateauNoise(rightRoughness, leftRoughness, least, plausible, most)
		noise[i] = max(leftNoise, rightNoise)
		if p.isFloat64() {
			ofSum := float64(p.Terms) * least
			noise[i] = max(noise[i], left.roughnessBelow(ofSum, leftRoughness), right.roughnessBelow(ofSum, rightRoughness))
		}
		onsets[i] = waveOnset(leftRoughness, rightRoughness, noise[i], least)
	})
	return noise, onsets
}

// maxNoise returns the largest noise that is believed of a function.
func (p *Problem) maxNoise(fn int) float64 { return maxNoiseShare * max(1, math.Abs(p.Y[fn])) }

// plausibleNoise returns the largest noise that is believed although the smallest steps do not show it. A sum of
// n terms can be off by n·ε of one term, and its partial sums swallow the smallest steps whole.
func (p *Problem) plausibleNoise(fn int) float64 {
	ofSum := float64(p.Terms) * p.Eps * p.termSize(fn)
	return max(plausibleNoiseUlps*p.resultRounding(fn), ofSum)
}

// shareNoise raises each function's noise to the median of all, in which ordinary noise counts as 0.
// Functions that share a step may share a long sum too, whose stairs grow too gently for each to show.
func (l *ladder) shareNoise(noise []float64) {
	unusual := make([]float64, len(noise))
	for i, fn := range l.functions {
		if noise[i] > ordinaryNoiseUlps*l.problem.resultRounding(fn) {
			unusual[i] = noise[i]
		}
	}
	slices.Sort(unusual)
	median := unusual[(len(unusual)-1)/2]
	for i := range noise {
		noise[i] = max(noise[i], median)
	}
}

// roughness appends to out the third divided difference of each four neighbouring rungs, scaled so that it is
// about the size of independent errors in them:
//
//	|Σ wᵢ·changeᵢ| / √(Σ wᵢ²),  wᵢ = 1 / Π_{j≠i} (hᵢ − hⱼ)
//
// It does not use the point 0, so a feature near 0 does not show at larger steps. It also leaves out the
// rounding that a change has for its own size.
func (s side) roughness(out []float64, eps float64) []float64 {
	const n = roughnessRungs
	for first := 0; first+n <= len(s.h); first++ {
		h := [n]float64{1} // relative to the first
		for i := 1; i < n; i++ {
			h[i] = h[i-1] * min(s.h[first+i]/s.h[first+i-1], maxStepRatio)
		}
		var difference, termSizes, squaredWeights float64
		for i := range h {
			weight := 1 / ((h[i] - h[(i+1)%n]) * (h[i] - h[(i+2)%n]) * (h[i] - h[(i+3)%n]))
			term := weight * s.change[first+i]
			difference += term
			termSizes += math.Abs(term)
			squaredWeights += weight * weight
		}
		beyondRounding := max(math.Abs(difference)-changeUlps*eps*termSizes, 0)
		out = append(out, beyondRounding/math.Sqrt(squaredWeights))
	}
	return out
}

// roughnessBelow returns the greatest roughness of the first rungs, whose changes are below some size. A long sum
// swallows such changes in part. If its terms are alike they all round one way there, far more than at larger steps.
// In float32 those rungs would reach the function's own bends.
func (s side) roughnessBelow(size float64, roughness []float64) (greatest float64) {
	for first, value := range roughness {
		if math.Abs(s.change[first]) >= size || value > size { // the second is the end of a flat piece
			break
		}
		greatest = max(greatest, value)
	}
	return greatest
}

// hasHole reports whether a function is smooth somewhere on a plateau of some height. Rounding is rough
// everywhere, while a few kinks in a row leave smooth stretches between them.
func hasHole(plateau []float64, height float64) bool {
	for rung := 1; rung < len(plateau); rung++ {
		pair := max(plateau[rung-1], plateau[rung])
		if pair > 0 && pair < holeShare*height {
			return true
		}
	}
	return false
}

// lacksPlateau reports whether the other side is far smoother where a plateau of some height begins. Rounding
// does not keep to one side. But an exact side shows nothing, since it is another piece of the function.
func lacksPlateau(otherSide []float64, first int, height float64) bool {
	end := first + 2*plateauGroup
	if end > len(otherSide) {
		return false
	}
	roughest := slices.Max(otherSide[first:end])
	return roughest > 0 && roughest < otherSideShare*height
}

// plateauNoise returns the noise that the highest plateau of roughness shows, or least if that is more.
// A plateau above most is a feature of the function. So is one that the smallest steps lack, if it is above
// plausible or is not everywhere.
func plateauNoise(roughness, otherSide []float64, least, plausible, most float64) float64 {
	noise := least
	for first := 0; first+3*plateauGroup <= len(roughness); first++ {
		window := roughness[first:]
		lower := slices.Max(window[:plateauGroup])
		middle := slices.Max(window[plateauGroup : 2*plateauGroup])
		upper := slices.Max(window[2*plateauGroup : 3*plateauGroup])
		height := max(lower, middle)
		floor := min(lower, middle, upper)

		// The roughness of a bend dies away beyond it, and that of a root grows steadily, if slowly.
		isLevel := height <= plateauSpread*floor && !slices.IsSorted(window[:2*plateauGroup])
		isEverywhere := !hasHole(window[:3*plateauGroup], floor) && !lacksPlateau(otherSide, first, floor)
		isPlausible := first == 0 || height <= plausible && isEverywhere
		if isLevel && isPlausible && height <= most {
			noise = max(noise, plateauSafety*floor)
		}
	}
	return noise
}
