package diff

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/parallel"
)

const (
	// functionsPerChunk is how many functions are worth handing to one goroutine.
	functionsPerChunk = 512

	// A noise is absent if the first quietRungs rungs show less than quietShare of it.
	quietRungs = 5
	quietShare = 1.0 / 64
	// A dropped term of second order costs a slope the more, the further its pole is, and a rounded operand
	// costs it the less. The product of the two relative errors is at most secondOrderUlps·ε.
	secondOrderUlps = 4096
)

// survey is the second stage. It stores the derivatives of some functions in result, and returns the
// height of the tallest stair of rounding that it found in any of them.
func (p *Problem) survey(result *Derivatives, functions []int) (stairHeight float64) {
	l := p.newLadder(functions)
	unmoved := l.removeUnmoved()
	noise := l.measureNoise()
	for _, flat := range unmoved { // it may lie on one stair of the rounding that the others showed
		result.Slopes[flat.fn] = 0
		result.ErrorBounds[flat.fn] = (p.resultRounding(flat.fn) + noise.stairHeight) / flat.longestStep
	}

	found := make([]derivative, len(l.functions))
	parallel.Chunks(len(l.functions), functionsPerChunk, func(i int) {
		found[i] = l.differentiate(i, noise.bounds[i], noise.usableRungs[i])
	})

	if p.PolishGoal > 0 {
		l.polish(found, noise)
	}

	for i, d := range found {
		if stairSlope, isInDoubt := noise.stairSlopes[i]; isInDoubt {
			d.bound = max(d.bound, math.Abs(d.slope-stairSlope))
		}
		fn := l.functions[i]
		result.Slopes[fn] = d.slope
		result.ErrorBounds[fn] = d.bound
		if d.step > 0 && (result.Step == 0 || d.step < result.Step) {
			result.Step = d.step
		}
		if d.kind != Smooth {
			result.Irregular = append(result.Irregular, Irregular{Index: fn, Kind: d.kind, Left: d.left, Right: d.right})
		}
	}
	return noise.stairHeight
}

// differentiate returns the derivative of the ladder's i-th function from its first rungs.
func (l *ladder) differentiate(i int, noise float64, rungs int) derivative {
	p := l.problem
	fn := l.functions[i]
	left, right := l.sides(i)
	left = left.firstRungs(rungs)
	right = right.firstRungs(rungs)
	d := p.estimate(fn, left, right, noise)

	operandNoise := p.operandRounding(fn, d.slope)
	if operandNoise <= aboveNoise*noise {
		return d
	}
	rounded := p.estimate(fn, left, right, operandNoise)
	d.operandStair = operandNoise
	rounded.operandStair = operandNoise

	// If the smallest steps show no trace of that rounding, the op takes its operand exactly, as 1 − x does
	// near 1, or it loses only a term of second order, as 1 − x² does.
	isExact := left.isQuiet(operandNoise, p.Eps) && right.isQuiet(operandNoise, p.Eps)
	if !isExact || d.kind != Smooth {
		return rounded
	}
	relativeBound := rounded.bound / math.Abs(d.slope)
	d.bound = max(d.bound, secondOrderUlps*p.Eps/relativeBound*math.Abs(d.slope))
	if rounded.isPastOtherSide { // it may have levelled off under a noise that is not there
		rounded.bound = max(rounded.bound, math.Abs(rounded.slope-d.slope))
	}
	if rounded.bound < d.bound {
		return rounded
	}
	return d
}

// isQuiet reports whether a side's smallest steps are far smoother than some noise would make them.
func (s side) isQuiet(noise, eps float64) bool {
	var storage [maxRungs]float64
	roughness := s.firstRungs(quietRungs).roughness(storage[:0], eps)
	return len(s.h) >= quietRungs && slices.Max(roughness) < quietShare*noise
}
