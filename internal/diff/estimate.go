package diff

import (
	"math"
	"slices"
)

const (
	// A slope is infinite if it grows by divergenceFactor as the step shrinks by divergenceSpan.
	// That of a square root grows tenfold.
	divergenceFactor = 4
	divergenceSpan   = 100

	// An imprecise slope whose steps were held below shortStepShare of the wide scale may belong to a
	// function that goes on bending under the noise, as x·log x does. That is likely if the steps are above 1,
	// or above edgeStepShare of the way to an operand of 0 or to the edge of the domain. No sample can show it,
	// so the error bound is multiplied by hiddenBendSafety.
	shortStepShare   = 0x1p-10
	edgeStepShare    = 1.0 / 16
	hiddenBendSafety = 64

	// otherSideReach is how many times longer one side's best step can be than the other's, with no bend between them.
	otherSideReach = 16
	// meanUlps is the rounding of the mean of the two sides, in units in the last place of their slopes.
	meanUlps = 4
	// steadyFactor is the most that the slope of a line can grow from rung to rung by noise.
	steadyFactor = 2
	// slopingShare is the relative error below which a side has a slope, and has not just levelled off.
	slopingShare = 1.0 / 8
	// kinkContrast is how many times rougher a side is across a kink than before and beyond it.
	kinkContrast = 32
	// clearSlopeFactor is how many times the noise a change must be to show a slope beyond doubt.
	clearSlopeFactor = 16
)

// derivative is the outcome for one function.
type derivative struct {
	kind        Kind
	slope       float64
	bound       float64 // on the error of slope
	left, right float64 // the slopes of a Kink
	step        float64 // the smallest that the slope rests on; 0 if there is no slope
	mayBeBiased bool    // more samples at such steps need not reduce the error
	// operandStair is the height of the stairs that a rounded operand may make, if they are above the measured noise.
	operandStair float64
	// isPastOtherSide says that the slope rests on longer steps than a bend on one side allows there.
	isPastOtherSide bool
}

// estimate classifies a function from its samples on both sides, and returns its best slope: that from
// the left, from the right or from both sides.
func (p *Problem) estimate(fn int, leftSide, rightSide side, noise float64) derivative {
	eps := p.Eps
	left := extrapolate(leftSide, noise, eps, oneSided)
	right := extrapolate(rightSide, noise, eps, oneSided)
	switch {
	case leftSide.diverges(left, right.valid, noise), rightSide.diverges(right, left.valid, noise):
		return derivative{kind: Jump}
	case !left.valid && !right.valid:
		return derivative{kind: Undefined}
	case !left.valid:
		left = right
	case !right.valid:
		right = left
	case left.nearlyAgrees(right): // as they do where the noise almost hides a ripple
		gap := math.Abs(left.value - right.value)
		mean := left.value/2 + right.value/2
		return derivative{kind: Smooth, slope: mean, bound: gap, step: max(left.step, right.step), mayBeBiased: true}
	case !left.agrees(right):
		return kink(left, right)
	}

	best, other := left, right
	bestSide, otherSide := leftSide, rightSide
	if right.bound < left.bound {
		best, other = right, left
		bestSide, otherSide = rightSide, leftSide
	}
	// One side can level off, under the noise, at a bend that only the other side shows.
	isFlat := bestSide.changeAt(best.step) == 0
	isSloping := best.bound < slopingShare*math.Abs(best.value)
	isBesideKink := func() bool {
		return isFlat && otherSide.isFlatThenStraight(noise) || isSloping && otherSide.meetsKink(noise, eps)
	}
	if best.isImprecise() && !isBesideKink() {
		best = other
	}

	both := extrapolateCentral(leftSide, rightSide, noise, eps)
	// The two halves may be far larger than their mean, and their rounding with them.
	halves := math.Abs(leftSide.changeAt(both.step)) + math.Abs(rightSide.changeAt(both.step))
	meanRounding := meanUlps * eps * max(math.Abs(left.value)+math.Abs(right.value), halves/both.step)
	consistent := both.valid && both.agrees(left) && both.agrees(right)
	if consistent && both.bound+meanRounding < best.bound {
		best = both
		best.bound += meanRounding
	}
	if both.valid && both.step < best.step && !both.agrees(best) { // one side's long steps can agree by chance
		best.bound = math.Abs(both.value - best.value)
	}

	d := derivative{kind: Smooth, slope: best.value, bound: best.bound, step: best.step}
	d.isPastOtherSide = best.step > otherSideReach*min(left.step, right.step)
	isShort := best.step < shortStepShare*p.wideScale(fn)
	edge := min(p.operandScale(fn), edgeOfDomain(leftSide, rightSide))
	mayPassBend := best.step > min(edgeStepShare*edge, p.UnitStep)
	isBetweenKinks := func() bool { return leftSide.meetsKink(noise, eps) && rightSide.meetsKink(noise, eps) }
	if best.isImprecise() && isShort && mayPassBend && !isBetweenKinks() {
		d.bound *= hiddenBendSafety
		d.mayBeBiased = true
	}
	return d
}

// edgeOfDomain returns the last step that the shorter of two sides could take, or +Inf if they are equally long.
func edgeOfDomain(left, right side) float64 {
	rungs := min(len(left.h), len(right.h))
	switch {
	case len(left.h) == len(right.h):
		return math.Inf(1)
	case rungs == 0:
		return 0
	}
	return left.h[rungs-1]
}

// extrapolateCentral returns the best slope of the central differences (f(h) − f(−h)) / 2h.
func extrapolateCentral(left, right side, noise, eps float64) slope {
	rungs := rungsWithinBend(left, right, noise)
	var mean [maxRungs]float64
	for rung := range rungs {
		mean[rung] = left.change[rung]/2 + right.change[rung]/2
	}
	return extrapolate(side{h: left.h[:rungs], change: mean[:rungs]}, noise/2, eps, central)
}

// rungsWithinBend returns the number of rungs up to the one at which the curvature has fallen to half. Near a turning
// point, as of √(x² + ε) near 0, central differences are all under the noise, and would agree on 0 far beyond the bend.
func rungsWithinBend(left, right side, noise float64) int {
	rungs := min(len(left.h), len(right.h))
	var steepest float64 // the largest curvature that is clear of the noise
	for rung := range rungs {
		even := math.Abs(right.change[rung] - left.change[rung])
		h := left.h[rung]
		if (even+noise)/h/h < steepest/2 {
			return rung + 1
		}
		if even > clearSlopeFactor*noise {
			steepest = max(steepest, even/h/h)
		}
	}
	return rungs
}

// kink returns two slopes with the smaller of their error bounds. The less precise slope is moved outwards
// by the rest of its own bound. That bound can be large, if another kink close by leaves it few rungs.
func kink(left, right slope) derivative {
	bound := min(left.bound, right.bound)
	outwards := math.Copysign(1, right.value-left.value)
	return derivative{
		kind:  Kink,
		slope: left.value/2 + right.value/2,
		bound: bound,
		step:  max(left.step, right.step),
		left:  left.value - outwards*(left.bound-bound),
		right: right.value + outwards*(right.bound-bound),
	}
}

// isFlatThenStraight reports whether a side is exactly flat and then at once a sloping line, as it is with
// a kink a little way off.
func (s side) isFlatThenStraight(noise float64) bool {
	first := slices.IndexFunc(s.change, func(change float64) bool { return change != 0 })
	end := first + roughnessRungs
	if first < 1 || end > len(s.h) {
		return false
	}
	beyond := side{h: s.h[first:end], change: s.change[first:end]}
	isStraight := beyond.roughness(nil, 0)[0] <= aboveNoise*noise
	isSloping := math.Abs(s.change[end-1]) > clearSlopeFactor*noise
	// Roughness hardly weighs the last rung, where the tail of a saturated function has only begun to rise.
	isSteady := beyond.slopeTo(roughnessRungs-1) <= steadyFactor*beyond.slopeTo(roughnessRungs-2)
	return isStraight && isSloping && isSteady
}

// meetsKink reports whether the first roughness of a side, beyond its noise, is that of a kink a little way off.
// That starts at once, and ends with the last difference that spans the kink. A bend's lasts longer.
func (s side) meetsKink(noise, eps float64) bool {
	var storage [maxRungs]float64
	roughness := s.roughness(storage[:0], eps)
	first := slices.IndexFunc(roughness, func(value float64) bool { return value > noise })
	beyond := first + roughnessRungs - 1
	if first < 1 || beyond >= len(roughness) {
		return false
	}
	peak := slices.Max(roughness[first:beyond])
	return peak > kinkContrast*max(noise, roughness[beyond])
}

// slopeTo returns the size of the slope from the rung before to a rung.
func (s side) slopeTo(rung int) float64 {
	return math.Abs(s.change[rung]-s.change[rung-1]) / (s.h[rung] - s.h[rung-1])
}

// diverges reports whether a side's slope rises without bound as the step shrinks. best is its best estimate.
//
// If the function has another side, the slope must rise down to the smallest step, by more than rounding.
// At the edge of the domain, it is enough that it rises down to the smallest step that is clear of the noise.
func (s side) diverges(best slope, hasOtherSide bool, noise float64) bool {
	if !best.valid || !best.isImprecise() {
		return false
	}
	near := slices.Index(s.h, best.step)
	if hasOtherSide && (near > 0 || best.onlyRounding) {
		return false
	}
	far := near
	for far < len(s.h)-1 && s.h[far] < divergenceSpan*s.h[near] {
		far++
	}
	isAboveNoise := math.Abs(s.change[near]) > aboveNoise*noise
	return isAboveNoise && math.Abs(s.quotient(near)) > divergenceFactor*math.Abs(s.quotient(far))
}
