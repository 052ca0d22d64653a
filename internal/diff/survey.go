package diff

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/parallel"
)

const (
	// functionsPerChunk is how many functions are worth handing to one goroutine.
	functionsPerChunk = 512
	// quickBoundSafety scales the bound of a first-stage estimate that is kept although it missed the goal.
	quickBoundSafety = 16
)

// survey is the second stage. It stores the derivatives of some functions in result, and returns the
// height of the tallest stair of rounding that it found in any of them.
func (p *Problem) survey(result *Derivatives, functions []int) (stairHeight float64) {
	l := p.newLadder(functions)
	noise, stairHeight := l.measureNoise()

	found := make([]Irregular, len(functions))
	parallel.Chunks(len(functions), functionsPerChunk, func(i int) {
		fn := functions[i]
		d := l.differentiate(i, noise[i])
		found[i] = Irregular{Index: fn, Kind: d.kind, Left: d.left, Right: d.right}

		// The first stage's estimate stands if it is much the more precise, and the survey does not contradict it.
		quickBound := quickBoundSafety * result.ErrorBounds[fn]
		hasBoth := p.isFloat64() && d.kind == Smooth
		consistent := math.Abs(d.slope-result.Slopes[fn]) <= d.bound
		if hasBoth && consistent && quickBound < d.bound {
			result.ErrorBounds[fn] = quickBound
			return
		}
		result.Slopes[fn] = d.slope
		result.ErrorBounds[fn] = d.bound
	})

	for _, f := range found {
		if f.Kind != Smooth {
			result.Irregular = append(result.Irregular, f)
		}
	}
	return stairHeight
}

// differentiate returns the derivative of the ladder's i-th function, whose measured noise is given.
func (l *ladder) differentiate(i int, noise float64) derivative {
	p := l.problem
	fn := l.functions[i]
	left, right := l.sides(i)
	d := estimate(left, right, noise, p.Eps, p.wideScale(fn))

	// An op may round its operand, as 1 − x² does near 1, in stairs that its curvature hides.
	// Half a unit in the operand's last place moves the result by ε·|x|·|slope|/2.
	operandNoise := p.Eps * p.operandScale(fn) * math.Abs(d.slope) / 2
	if operandNoise > aboveNoise*noise {
		return estimate(left, right, operandNoise, p.Eps, p.wideScale(fn))
	}
	return d
}
