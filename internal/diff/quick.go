package diff

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// The four steps of the first stage. The slope comes from the two largest. The small one confirms it,
// and the tiny one would show a narrow dead zone around the point.
const (
	tinyStep = iota
	smallStep
	mediumStep
	largeStep
	quickStepCount
)

// quickSteps holds those steps, as shares of a scale.
var quickSteps = [quickStepCount]float64{
	tinyStep:   0x1p-36,
	smallStep:  0x1p-17,
	mediumStep: 0x1p-12,
	largeStep:  0x1p-7,
}

const (
	// tinyStepFromZero replaces the tiny step for an operand of 0, which can take a step of any size.
	tinyStepFromZero = 0x1p-100
	// stepJitter is the largest share by which a step is lengthened at random.
	stepJitter = 0.25
	// smallOperandShare is the share of the wide scale below which an operand's own scale is worth a second try.
	smallOperandShare = 0.25
	// tinyStepTolerance is the share of the slope by which the slope at the tiny step may differ from it.
	tinyStepTolerance = 1e-3
	// tinyStepUlps is the rounding allowed in the change at the tiny step, in units in the last place.
	tinyStepUlps = 16
	// typicalSlopeTolerance is the relative error below which a slope counts towards the typical slope.
	typicalSlopeTolerance = 1e-3
	// smallSlopeShare is the share of the typical slope below which the goal stops shrinking with the slope.
	// A slope near 0 could never reach a relative goal.
	smallSlopeShare = 1.0 / 16
	// residualSafety scales the residual of a fit into a bound on its error.
	residualSafety = 2
	// fitUlps is the rounding of the arithmetic that forms a central slope, in units in the last place.
	fitUlps = 4
)

// largestQuickStep returns about the largest step that the first stage takes for a function.
func (p *Problem) largestQuickStep(fn int) float64 { return quickSteps[largeStep] * p.wideScale(fn) }

// quick settles the functions that are smooth at the wide scale, and then those that are smooth at
// their operand's own scale, as beside a kink or a pole at 0. It returns, in order, the functions that it
// did not settle, and also those that it found flat.
func (p *Problem) quick(result *Derivatives, functions []int) (unsettled, flat []int) {
	wide := p.sampleStencil(functions, p.wideScale)
	hasFlatSide := make([]bool, len(p.Y))
	for i, fn := range functions {
		result.ErrorBounds[fn] = math.MaxFloat64
		hasFlatSide[fn] = wide.left[largeStep][i] == 0 || wide.right[largeStep][i] == 0
	}
	remaining, flat := p.accept(result, wide, hasFlatSide)

	var retry []int
	for _, fn := range remaining {
		scale := p.operandScale(fn)
		if scale > 0 && scale < smallOperandShare*p.wideScale(fn) {
			retry = append(retry, fn)
		} else {
			unsettled = append(unsettled, fn)
		}
	}
	if len(retry) == 0 {
		return unsettled, flat
	}

	remaining, alsoFlat := p.accept(result, p.sampleStencil(retry, p.operandScale), hasFlatSide)
	unsettled = append(unsettled, remaining...)
	slices.Sort(unsettled)
	return unsettled, append(flat, alsoFlat...)
}

// accept stores each of a stencil's estimates that is better than the one in result. It returns the
// functions that do not reach the goal, and those that are flat.
//
// A function that no small step changes may only be rounded coarsely. It counts as flat if one side
// is also unchanged at the largest step, by which rounding would have moved. hasFlatSide marks those.
func (p *Problem) accept(result *Derivatives, s *stencil, hasFlatSide []bool) (unsettled, flat []int) {
	var slopeSum, slopeCount float64
	for i, fn := range s.functions {
		slope, bound := s.centralSlope(i, p.resultRounding(fn))
		if bound <= result.ErrorBounds[fn] && !s.isUnchanged(i) {
			result.Slopes[fn] = slope
			result.ErrorBounds[fn] = bound
		}
		if bound < math.Abs(slope)*typicalSlopeTolerance {
			slopeSum += math.Abs(slope)
			slopeCount++
		}
	}
	smallSlope := smallSlopeShare * slopeSum / max(slopeCount, 1)

	for i, fn := range s.functions {
		var settled bool
		switch {
		case !s.isUnchanged(i):
			slope := result.Slopes[fn]
			size := max(math.Abs(slope), smallSlope)
			reachesGoal := result.ErrorBounds[fn] <= p.Goal*size
			settled = reachesGoal && s.tinyStepAgrees(i, slope, size, p.tinyStepNoise(fn))
		case hasFlatSide[fn]:
			result.Slopes[fn] = 0
			result.ErrorBounds[fn] = p.resultRounding(fn) / p.largestQuickStep(fn)
			flat = append(flat, fn)
			settled = true
		}
		if !settled {
			unsettled = append(unsettled, fn)
		}
	}
	return unsettled, flat
}

// tinyStepNoise returns the rounding that is allowed at the tiny step: that of terms of size 1, unless
// the operand is 0. The step from 0 is so small that such an allowance would accept anything.
func (p *Problem) tinyStepNoise(fn int) float64 {
	if p.operandScale(fn) == 0 {
		return tinyStepUlps * p.resultRounding(fn)
	}
	return tinyStepUlps * max(p.resultRounding(fn), p.Eps)
}

// stencil holds the changes of some functions at the four quick steps, on both sides.
// The arrays are indexed by step, and then by position in functions.
type stencil struct {
	functions []int
	h         [quickStepCount][]float64
	left      [quickStepCount][]float64 // f(−h) − f(0)
	right     [quickStepCount][]float64 // f(h) − f(0)
}

// sampleStencil takes the quick steps at some scale. Separate functions get steps in unequal proportions,
// so one that also depends on another's operand does not converge.
func (p *Problem) sampleStencil(functions []int, scale func(fn int) float64) *stencil {
	s := &stencil{functions: functions}
	sampler := p.newSampler(functions)
	n := len(functions)
	for step, share := range quickSteps {
		storage := make([]float64, 3*n)
		s.h[step] = storage[:n]
		s.left[step] = storage[n : 2*n]
		s.right[step] = storage[2*n:]
		for i, fn := range functions {
			jitter := 1 + stepJitter*draw.Seed(step).Uniform(p.stepIndex(fn))
			h := share * scale(fn) * jitter
			if step == tinyStep && p.operandScale(fn) == 0 {
				h = tinyStepFromZero * scale(fn)
			}
			s.h[step][i] = p.exactStep(fn, h)
		}
		sampler.changes(s.left[step], s.h[step], -1)
		sampler.changes(s.right[step], s.h[step], 1)
	}
	return s
}

// isUnchanged reports whether the two smallest steps leave the i-th function as it is, on both sides.
func (s *stencil) isUnchanged(i int) bool {
	return s.left[tinyStep][i] == 0 && s.right[tinyStep][i] == 0 &&
		s.left[smallStep][i] == 0 && s.right[smallStep][i] == 0
}

// centralSlope returns the i-th slope and a bound on its error. For a smooth function, with t = h/h_large,
//
//	odd(t)  = (f(h) − f(−h)) / 2h         ≈ slope + cubic·t²
//	even(t) = (f(h) + f(−h) − 2f(0)) / 2h ≈ quadratic·t + quartic·t³
//
// Both are fitted at the two largest steps, and the error follows from what they miss at the small one.
// A kink shows in the even part, which then does not shrink with t.
func (s *stencil) centralSlope(i int, noise float64) (slope, bound float64) {
	var odd, even [quickStepCount]float64
	for step := smallStep; step <= largeStep; step++ {
		perWidth := 0.5 / s.h[step][i]
		odd[step] = (s.right[step][i] - s.left[step][i]) * perWidth
		even[step] = (s.right[step][i] + s.left[step][i]) * perWidth
	}
	tSmall := s.h[smallStep][i] / s.h[largeStep][i]
	tMedium := s.h[mediumStep][i] / s.h[largeStep][i]

	cubic := (odd[largeStep] - odd[mediumStep]) / (1 - tMedium*tMedium)
	slope = odd[largeStep] - cubic
	quartic := (even[largeStep] - even[mediumStep]/tMedium) / (1 - tMedium*tMedium)
	quadratic := even[largeStep] - quartic

	oddResidual := math.Abs(odd[smallStep] - slope - cubic*tSmall*tSmall)
	evenResidual := math.Abs(even[smallStep] - tSmall*(quadratic+quartic*tSmall*tSmall))
	// Each change is rounded as a whole, so a large even part can swallow the odd one.
	fitRounding := fitUlps * float64Eps * (math.Abs(slope) + math.Abs(even[mediumStep]))
	return slope, residualSafety*(oddResidual+evenResidual) + noise/s.h[smallStep][i] + fitRounding
}

// tinyStepAgrees reports whether the i-th function changes by ±slope·h at the tiny step.
// size is what the tolerance is relative to.
func (s *stencil) tinyStepAgrees(i int, slope, size, noise float64) bool {
	h := s.h[tinyStep][i]
	limit := tinyStepTolerance*size*h + noise
	rightAgrees := math.Abs(s.right[tinyStep][i]-slope*h) <= limit
	leftAgrees := math.Abs(s.left[tinyStep][i]+slope*h) <= limit
	return rightAgrees && leftAgrees
}
