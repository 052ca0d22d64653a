package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/vec"
)

const (
	// The ratios of neighbouring steps are not whole numbers, or a fast oscillation that one
	// rung mistook for a slow one would fool all above it. float32 has fewer scales to cover.
	float64Ratio = 3.7
	float32Ratio = 2.17

	// No step is smaller than these, which leave a little room above underflow.
	float64MinStep = 0x1p-1000
	float32MinStep = 0x1p-140

	// firstStepUlps is the smallest step, in units in the last place of the operand.
	firstStepUlps = 2
	// spanUlps is where a span starts: it covers the steps from this many units in the last place of
	// some size up to that size.
	spanUlps = 4
	// zeroOperandShare is the largest size, as a share of the wide scale, that an operand of 0 is taken to have.
	// Its steps then start far below the ε of log(x + 1e-12).
	zeroOperandShare = 0x1p-36
	// maxRungs holds a span for the operand's own scale, and the steps of an operand of 0.
	maxRungs = 84
)

// side is one function's samples on one side of 0, from the smallest step up to the last that stays
// in the domain. Left of 0 the changes are negated, so that change/h is a slope on both sides.
type side struct {
	h      []float64
	change []float64
}

// quotient returns the difference quotient on a rung.
func (s side) quotient(rung int) float64 { return s.change[rung] / s.h[rung] }

// changeAt returns the change at a step, or 0 if the side does not have that step.
func (s side) changeAt(h float64) float64 {
	rung := slices.Index(s.h, h)
	if rung < 0 {
		return 0
	}
	return s.change[rung]
}

// flatUpTo returns the longest step up to which nothing changes, or 0.
func (s side) flatUpTo() (h float64) {
	for rung := 0; rung < len(s.h) && s.change[rung] == 0; rung++ {
		h = s.h[rung]
	}
	return h
}

// firstRungs returns the side with no more than n rungs.
func (s side) firstRungs(n int) side {
	n = min(n, len(s.h))
	return side{h: s.h[:n], change: s.change[:n]}
}

// ladder holds the changes of some functions on every rung.
type ladder struct {
	problem   *Problem
	functions []int
	ratio     float64 // of neighbouring steps
	spanRungs int     // the number of rungs in a span

	// These are indexed by position in functions, and then by rung.
	h     [][]float64
	left  [][]float64 // f(0) − f(−h)
	right [][]float64 // f(h) − f(0)
}

// newLadder samples some functions on every rung.
func (p *Problem) newLadder(functions []int) *ladder {
	l := &ladder{
		problem:   p,
		functions: slices.Clone(functions),
		ratio:     float64Ratio,
		h:         make([][]float64, len(functions)),
		left:      make([][]float64, len(functions)),
		right:     make([][]float64, len(functions)),
	}
	if !p.isFloat64() {
		l.ratio = float32Ratio
	}
	l.spanRungs = int(math.Log(1/(spanUlps*p.Eps))/math.Log(l.ratio)) + 1

	mostRungs := 0
	for i, fn := range functions {
		if p.Separate || i == 0 {
			l.h[i] = l.steps(fn)
		} else {
			l.h[i] = l.h[0]
		}
		rungs := len(l.h[i])
		storage := make([]float64, 2*rungs)
		l.left[i] = storage[:rungs]
		l.right[i] = storage[rungs:]
		mostRungs = max(mostRungs, rungs)
	}
	l.sample(mostRungs)
	return l
}

// sample fills in the changes, with two evaluations of all functions for each rung.
func (l *ladder) sample(rungs int) {
	sampler := l.problem.newSampler(l.functions)
	h := make([]float64, len(l.functions))
	changes := make([]float64, len(l.functions))
	sampleSide := func(into [][]float64, rung int, sign float64) {
		sampler.changes(changes, h, sign)
		for i, change := range changes {
			if rung < len(into[i]) {
				into[i][rung] = sign * change
			}
		}
	}
	for rung := range rungs {
		for i, steps := range l.h {
			h[i] = 0 // for a function whose ladder has ended
			if rung < len(steps) {
				h[i] = steps[rung]
			}
		}
		sampleSide(l.left, rung, -1)
		sampleSide(l.right, rung, 1)
	}
}

// steps returns a function's steps, from the last places of its operand up to half the wide scale.
// A minute operand has a span of its own, and then skips to the steps of an operand of 0. Those show the stairs
// of a term that swallows it, as in log(1 + x/w).
func (l *ladder) steps(fn int) []float64 {
	p := l.problem
	wide := p.wideScale(fn)
	zeroOperand := min(spanUlps*p.Eps, zeroOperandShare) * wide // 0 has no last place
	operand := cmp.Or(p.operandScale(fn), zeroOperand)
	minStep := float64MinStep
	if !p.isFloat64() {
		minStep = float32MinStep
	}

	const spareRungs = 4 // enough for most operands that are somewhat below 1
	steps := make([]float64, 0, l.spanRungs+spareRungs)
	h := max(firstStepUlps*p.Eps*operand, minStep)
	for h <= wide/2 && len(steps) < maxRungs {
		if len(steps) == l.spanRungs {
			h = max(h, firstStepUlps*p.Eps*zeroOperand)
		}
		steps = append(steps, p.exactStep(fn, h))
		h *= l.ratio
	}
	return steps
}

// unmovedFunction is one that no step has changed.
type unmovedFunction struct {
	fn          int
	longestStep float64
}

// removeUnmoved takes out the functions that no step has changed, and returns them. Along one element
// of an operand those are most of an op's results. If none has changed they all stay, and get the usual estimate.
func (l *ladder) removeUnmoved() (unmoved []unmovedFunction) {
	isChange := func(change float64) bool { return change != 0 }
	kept := 0
	for i, fn := range l.functions {
		if !slices.ContainsFunc(l.left[i], isChange) && !slices.ContainsFunc(l.right[i], isChange) {
			unmoved = append(unmoved, unmovedFunction{fn: fn, longestStep: vec.Largest(l.h[i])})
			continue
		}
		l.functions[kept] = fn
		l.h[kept] = l.h[i]
		l.left[kept] = l.left[i]
		l.right[kept] = l.right[i]
		kept++
	}
	if kept == 0 {
		return nil
	}
	l.functions = l.functions[:kept]
	return unmoved
}

// sides returns the i-th function's samples that lie in its domain.
func (l *ladder) sides(i int) (left, right side) {
	return l.side(i, -1), l.side(i, 1)
}

// side returns one of those: the left one for a negative sign.
func (l *ladder) side(i int, sign float64) side {
	if sign < 0 {
		return withinDomain(l.h[i], l.left[i])
	}
	return withinDomain(l.h[i], l.right[i])
}

// withinDomain returns the samples below the first whose difference quotient is not finite.
func withinDomain(h, change []float64) side {
	n := 0
	for n < len(change) && vec.Finite(change[n]/h[n]) {
		n++
	}
	return side{h: h[:n], change: change[:n]}
}
