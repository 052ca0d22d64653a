package diff

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// The four steps of a stencil. The three larger ones are neighbours in a geometric series, and give the slope.
// The tiny one shows the noise, and would show a feature too narrow for the others, such as a dead zone.
const (
	tinyStep = iota
	smallStep
	mediumStep
	largeStep
	stencilSteps
)

// stencilShape gives a stencil's steps, as shares of a scale.
type stencilShape struct {
	tiny, large float64
	ratio       float64 // of the large step to the medium one, and of that to the small one
	// minute is the size of an operand from which a dead zone around it is too tall to pass for rounding.
	minute float64
}

var (
	float64Stencil = stencilShape{tiny: 0x1p-24, large: 0x1p-7, ratio: 5.7, minute: 0x1p-30}
	float32Stencil = stencilShape{tiny: 0x1p-16, large: 0x1p-3, ratio: 2.7, minute: 0x1p-14}
)

const (
	// A minute operand gets a tiny step of minuteStepShare of itself, or tinyStepFromZero if it is 0.
	minuteStepShare  = 0.25
	tinyStepFromZero = 0x1p-100
	// stepJitter is the largest share by which a step is lengthened at random.
	stepJitter = 0.25
	// residualSafety scales the residual of a fit into a bound on its error.
	residualSafety = 2
	// fitUlps is the rounding of the arithmetic that forms a central slope, in units in the last place.
	fitUlps = 4
)

// stepPair is one function's changes for a step in both directions.
type stepPair struct {
	h     float64
	left  float64 // f(−h) − f(0)
	right float64 // f(h) − f(0)
}

func (s stepPair) odd() float64  { return (s.right - s.left) / (2 * s.h) }
func (s stepPair) even() float64 { return (s.right + s.left) / (2 * s.h) }

func (s stepPair) isUnchanged() bool { return s.left == 0 && s.right == 0 }

// stencil is one function's changes at the four steps.
type stencil struct {
	fn    int
	pairs [stencilSteps]stepPair
	fit   fit // of the present steps
}

// stencils holds those of several functions, which are sampled together.
type stencils struct {
	problem *Problem
	scale   func(fn int) float64
	level   int // how many places the three larger steps have slid down their series
	all     []stencil
}

func (p *Problem) stencilShape() stencilShape {
	if p.isFloat64() {
		return float64Stencil
	}
	return float32Stencil
}

// isMinute reports whether a function's operand is so small that the usual tiny step could pass a dead zone around it.
func (p *Problem) isMinute(fn int) bool {
	if !p.Separate {
		return p.operandScale(fn) == 0
	}
	return p.operandScale(fn) < p.stencilShape().minute
}

// sampleStencils takes the four steps at some scale.
func (p *Problem) sampleStencils(functions []int, scale func(fn int) float64) stencils {
	s := stencils{problem: p, scale: scale, all: make([]stencil, len(functions))}
	for i, fn := range functions {
		s.all[i].fn = fn
	}
	for step := range stencilSteps {
		s.sample(step)
	}
	s.refit()
	return s
}

// slideDown drops the large step, and takes a new small one.
func (s *stencils) slideDown() {
	for i := range s.all {
		pairs := &s.all[i].pairs
		copy(pairs[mediumStep:], pairs[smallStep:largeStep])
	}
	s.level++
	s.sample(smallStep)
	s.refit()
}

// slideUp drops the small step, and takes a new large one.
func (s *stencils) slideUp() {
	for i := range s.all {
		pairs := &s.all[i].pairs
		copy(pairs[smallStep:], pairs[mediumStep:])
	}
	s.level--
	s.sample(largeStep)
	s.refit()
}

func (s *stencils) refit() {
	for i := range s.all {
		s.all[i].fit = s.problem.fit(&s.all[i])
	}
}

// sample fills in one step of every stencil, with two evaluations of all functions. Separate functions get
// steps in unequal proportions, so one that also depends on another's operand does not converge.
func (s *stencils) sample(step int) {
	p := s.problem
	shape := p.stencilShape()
	place := s.level + largeStep - step // in the series
	share := shape.large / math.Pow(shape.ratio, float64(place))
	if step == tinyStep {
		share = shape.tiny
	}

	functions := s.functions()
	h := make([]float64, len(functions))
	for i, fn := range functions {
		jitter := 1 + stepJitter*draw.Seed(place).Uniform(p.stepIndex(fn))
		h[i] = share * s.scale(fn) * jitter
		if step == tinyStep && p.isMinute(fn) {
			h[i] = min(h[i], max(minuteStepShare*p.operandScale(fn), tinyStepFromZero*s.scale(fn)))
		}
		h[i] = p.exactStep(fn, h[i])
	}

	sampler := p.newSampler(functions)
	left := make([]float64, len(functions))
	right := make([]float64, len(functions))
	sampler.changes(left, h, -1)
	sampler.changes(right, h, 1)
	for i := range s.all {
		s.all[i].pairs[step] = stepPair{h: h[i], left: left[i], right: right[i]}
	}
}

func (s *stencils) functions() []int {
	functions := make([]int, len(s.all))
	for i := range s.all {
		functions[i] = s.all[i].fn
	}
	return functions
}

// remove takes out the stencils that pass a test, and returns them.
func (s *stencils) remove(test func(*stencil) bool) stencils {
	removed := *s
	removed.all = nil
	kept := s.all[:0]
	for i := range s.all {
		if test(&s.all[i]) {
			removed.all = append(removed.all, s.all[i])
		} else {
			kept = append(kept, s.all[i])
		}
	}
	s.all = kept
	return removed
}

// isUnchanged reports whether the two smallest steps leave the function as it is, on both sides.
func (s *stencil) isUnchanged() bool {
	return s.pairs[tinyStep].isUnchanged() && s.pairs[smallStep].isUnchanged()
}

// fit is the slope that a stencil gives.
type fit struct {
	slope    float64
	misfit   float64 // the part of its error bound that shows in the three larger steps
	rounding float64 // the part that the noise accounts for
	tinyMiss float64 // how far the changes at the tiny step are from the fitted curve
}

func (f fit) bound() float64 { return f.misfit + f.rounding }

// fit returns the slope of a stencil's function. For a smooth function, with t = h/h_large,
//
//	odd(t)  = (f(h) − f(−h)) / 2h         ≈ slope + cubic·t²
//	even(t) = (f(h) + f(−h) − 2f(0)) / 2h ≈ quadratic·t + quartic·t³
//
// Both are fitted at the two largest steps, and the error follows from what they miss at the small one.
// A kink shows in the even part, which then does not shrink with t.
func (p *Problem) fit(s *stencil) fit {
	tiny := s.pairs[tinyStep]
	small := s.pairs[smallStep]
	medium := s.pairs[mediumStep]
	large := s.pairs[largeStep]
	tTiny := tiny.h / large.h
	tSmall := small.h / large.h
	tMedium := medium.h / large.h

	cubic := (large.odd() - medium.odd()) / (1 - tMedium*tMedium)
	slope := large.odd() - cubic
	quartic := (large.even() - medium.even()/tMedium) / (1 - tMedium*tMedium)
	quadratic := large.even() - quartic

	oddResidual := small.odd() - slope - cubic*tSmall*tSmall
	evenResidual := small.even() - tSmall*(quadratic+quartic*tSmall*tSmall)

	// A term in t⁴ that passes through the small step too takes most of the remaining error out of the slope.
	smallShare := tSmall / tMedium
	slope += oddResidual / ((1 - smallShare*smallShare) * (1 - tSmall*tSmall))

	oddMiss := tiny.odd() - slope - cubic*tTiny*tTiny
	evenMiss := tiny.even() - tTiny*(quadratic+quartic*tTiny*tTiny)
	tinyMiss := (math.Abs(oddMiss) + math.Abs(evenMiss)) * tiny.h
	noise := max(p.resultRounding(s.fn), p.operandRounding(s.fn, slope), tinyMiss)

	// Each change is rounded as a whole, so a large even part can swallow the odd one.
	fitRounding := fitUlps * float64Eps * (math.Abs(slope) + math.Abs(medium.even()))
	return fit{
		slope:    slope,
		misfit:   residualSafety * (math.Abs(oddResidual) + math.Abs(evenResidual)),
		rounding: noise/small.h + fitRounding,
		tinyMiss: tinyMiss,
	}
}
