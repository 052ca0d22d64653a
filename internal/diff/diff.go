// Package diff estimates the derivatives at 0 of functions of one variable, each with a
// bound on its error. It takes many at once, since one run of an op gives all its results,
// and it knows only float64.
//
// The variable is called the step, h, and f(h) − f(0) is called the change. Solve works in two stages:
//
//  1. Central differences at four steps, a stencil, settle most functions (quick.go, stencil.go).
//  2. The others are surveyed (survey.go). They are sampled on a ladder, a geometric series of steps
//     that spans all scales (ladder.go); each of its steps is a rung. The samples show the noise, which
//     is the function's rounding error (noise.go, stairs.go), as opposed to its own fine features
//     (waves.go, bends.go, quantiser.go). Richardson extrapolation then gives the slope from the left and from the
//     right (richardson.go), and these give the result (estimate.go).
//
// On request, a slope that is limited by noise is then fitted to many more samples (polish.go).
package diff

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// The spacing at 1, and the smallest normal numbers, of the two precisions.
const (
	float64Eps       = 0x1p-52
	float64MinNormal = 0x1p-1022
	float32MinNormal = 0x1p-126
)

// Problem is a list of functions of a step. Either each has a step of its own, as the results
// of an elementwise op have, or they all share one.
type Problem struct {
	// Y holds the values at a step of 0.
	Y []float64
	// At returns the values after the steps, of which there are as many as WideScale has. Outside the
	// domain it returns nil, or NaN for single functions.
	At func(steps []float64) []float64
	// OperandScale is the step that doubles an operand, |x|. It is 0 for an operand of 0.
	// It has one element for each function, or one for all.
	OperandScale []float64
	// WideScale is the step that doubles an operand or moves it by 1, whichever is larger: max(|x|, 1).
	// It has as many elements as OperandScale.
	WideScale []float64
	// UnitStep is a step that moves the operand behind WideScale by 1.
	UnitStep float64
	// Terms is the most numbers that one function may add up. 0 stands for 1.
	Terms int
	// LargestOperand is the size of the largest number that the functions may be formed from, whether it moves or not.
	LargestOperand float64
	// Separate says that each function has its own operand, of the size OperandScale. Its steps are then
	// rounded so that the operand can take them exactly.
	Separate bool
	// Eps is the spacing at 1 of the numbers that the functions compute in.
	Eps float64
	// Goal is a relative error that is small enough to stop at.
	Goal float64
	// PolishGoal, if not 0, spends about a hundred more evaluations on the slopes whose relative error noise keeps
	// above it. The functions must be Separate, or only one.
	PolishGoal float64
}

// Kind is the behaviour of a function at 0.
type Kind int

// The kinds.
const (
	Smooth    Kind = iota // one slope, perhaps seen from one side only
	Kink                  // two finite slopes that differ
	Jump                  // a jump, or an infinite slope
	Undefined             // no step on either side stays in the domain
)

// Irregular is a function that is not Smooth.
type Irregular struct {
	Index       int
	Kind        Kind
	Left, Right float64 // the slopes of a Kink
}

// Derivatives is the result of Solve.
type Derivatives struct {
	// Slopes holds each function's slope. On a Kink it is the mean of the two, and where there is none it is 0.
	Slopes []float64
	// ErrorBounds bounds the absolute error of each slope.
	ErrorBounds []float64
	// Irregular lists, in order, the functions that are not Smooth.
	Irregular []Irregular
	// Surveyed lists, in order, the functions that the first stage did not settle.
	Surveyed []int
	// Step is the shortest step that the slope of a surveyed function rests on, or 0 if there is none.
	Step float64
}

// Solve estimates the derivatives. A function whose value is not finite, as under a mask of −Inf, gets the slope 0.
func Solve(p Problem) Derivatives {
	result := Derivatives{
		Slopes:      make([]float64, len(p.Y)),
		ErrorBounds: make([]float64, len(p.Y)),
	}
	pending := make([]int, 0, len(p.Y))
	for fn, y := range p.Y {
		if vec.Finite(y) {
			pending = append(pending, fn)
		}
	}

	pending, flat := p.quick(&result, pending)
	result.Surveyed = pending
	if len(pending) > 0 {
		stairHeight := p.survey(&result, pending)
		// A function that looked flat may lie on one stair of the rounding that the others showed.
		for _, fn := range flat {
			result.ErrorBounds[fn] += stairHeight / p.largestQuickStep(fn)
		}
	}
	p.allowForSaturation(&result)
	return result
}

// saturatedUlps is the slope, in units in the last place of 1, that a result may have whose terms have cancelled.
const saturatedUlps = 16

// allowForSaturation widens the bounds if no function has a slope. Their results may be those
// of log(1 + eˣ) far down, whose slope is lost in the rounding of 1. Beside a real slope that would not matter.
func (p *Problem) allowForSaturation(result *Derivatives) {
	if vec.Largest(result.Slopes) > 0 {
		return
	}
	// Functions that share a step are often all flat by design, and float32's rounding would then blur their sum.
	hiddenSlope := saturatedUlps * float64Eps / p.UnitStep
	if p.Separate {
		hiddenSlope = saturatedUlps * p.Eps
	}
	for fn, bound := range result.ErrorBounds {
		result.ErrorBounds[fn] = max(bound, hiddenSlope)
	}
}

func (p *Problem) isFloat64() bool { return p.Eps == float64Eps }

// stepIndex returns the position of a function's step in the argument of At.
func (p *Problem) stepIndex(fn int) int {
	if p.Separate {
		return fn
	}
	return 0
}

func (p *Problem) wideScale(fn int) float64    { return p.WideScale[p.stepIndex(fn)] }
func (p *Problem) operandScale(fn int) float64 { return p.OperandScale[p.stepIndex(fn)] }

// exactStep returns the step near h that a function's operand x can take both ways with no rounding:
// (|x| + h) − |x|, in the function's precision.
func (p *Problem) exactStep(fn int, h float64) float64 {
	if !p.Separate {
		return h
	}
	x := p.OperandScale[fn]
	if p.isFloat64() {
		return (x + h) - x
	}
	return float64(float32(x+h)) - x
}

// resultRounding returns the least noise that a function has: the rounding of its result, ε·|y|.
func (p *Problem) resultRounding(fn int) float64 {
	minNormal := float64MinNormal
	if !p.isFloat64() {
		minNormal = float32MinNormal
	}
	size := math.Abs(p.Y[fn])
	if size > 0 {
		return p.Eps * max(size, minNormal) // subnormal numbers are evenly spaced
	}
	return 0
}

// operandRounding returns what half a unit in the operand's last place does to a function with some slope.
// An op may round its operand, as 1 − x² does near 1, in stairs that its curvature hides.
func (p *Problem) operandRounding(fn int, slope float64) float64 {
	return p.Eps * p.operandScale(fn) * math.Abs(slope) / 2
}

// sampler evaluates some of a problem's functions.
type sampler struct {
	problem   *Problem
	functions []int
	steps     []float64 // the argument of At; zero between calls
}

func (p *Problem) newSampler(functions []int) sampler {
	return sampler{problem: p, functions: functions, steps: make([]float64, len(p.WideScale))}
}

// changes sets out[i] to f(sign·h[i]) − f(0) for the i-th function, or to NaN if the step leaves the domain.
func (s sampler) changes(out, h []float64, sign float64) {
	p := s.problem
	for i, fn := range s.functions {
		s.steps[p.stepIndex(fn)] = sign * h[i]
	}
	y := p.At(s.steps)
	clear(s.steps)
	for i, fn := range s.functions {
		if y != nil && vec.Finite(y[fn]) {
			out[i] = y[fn] - p.Y[fn]
		} else {
			out[i] = math.NaN()
		}
	}
}
