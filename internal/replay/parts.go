package replay

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// All elements along a direction share one step. Where no step suits them all, the direction is split into
// parts, which are differenced one by one. The slopes along the parts add up to that along the whole.

// impreciseShare is the relative error above which a direction is worth more runs of the op.
const impreciseShare = 1e-3

// sizeRatio is how many times larger than the smallest one an element can be and still share its steps, by the
// precision in which the op runs. The steps that follow the smallest one must move it by many last places.
func (op *custom) sizeRatio() float64 { return 1 / math.Sqrt(op.eps()) }

// alongParts is like along, and splits the direction where that may help.
func (op *custom) alongParts(direction []Change) diff.Derivatives {
	whole := op.along(direction)
	if slices.ContainsFunc(whole.Irregular, isUndefined) {
		return op.alongEachSign(direction)
	}
	smallest, largest := op.sizesMoved(direction)
	if largest <= op.sizeRatio()*smallest || !op.isWorthSplitting(whole, smallest, largest) {
		return whole
	}
	limit := largest / op.sizeRatio()
	small, large := op.split(direction, func(x, _ float64) bool { return math.Abs(x) < limit })
	return bestOfBoth(whole, op.alongParts(small), op.along(large))
}

// isWorthSplitting reports whether a direction may have missed something because of the sizes of its elements.
func (op *custom) isWorthSplitting(whole diff.Derivatives, smallest, largest float64) bool {
	leavesHugeBehind := largest > op.sizeRatio()*max(smallest, 1)
	isImprecise := vec.Norm(whole.ErrorBounds) > impreciseShare*vec.Norm(whole.Slopes)
	mayHaveNarrowBend := slices.ContainsFunc(whole.Irregular, isJump) || smallest == 0 && isImprecise // as in padding
	isCheapToImprove := len(whole.Surveyed) > 0 && op.operandElements() <= smallOpElements
	return leavesHugeBehind || mayHaveNarrowBend || isCheapToImprove
}

// alongEachSign differences the op along the positive and the negative part of a direction, and adds the two.
// If the domain ends at the operands, each part leaves it on one side only, where the whole leaves it on both.
func (op *custom) alongEachSign(direction []Change) diff.Derivatives {
	positive, negative := op.split(direction, func(_, change float64) bool { return change > 0 })
	sum := sumOfParts(op.along(negative), op.along(positive))
	// The two slopes of a kink along one part are not those along the whole.
	sum.Irregular = slices.DeleteFunc(sum.Irregular, isKink)
	return sum
}

// split returns the part of a direction whose elements x and their changes pass a test, and the rest.
func (op *custom) split(direction []Change, test func(x, change float64) bool) (passed, rest []Change) {
	passed = make([]Change, len(direction))
	rest = make([]Change, len(direction))
	for operand, c := range direction {
		if op.x[operand] == nil || !c.moves() {
			continue
		}
		passed[operand] = Change{Start: c.Start, Values: make([]float64, len(c.Values))}
		rest[operand] = Change{Start: c.Start, Values: make([]float64, len(c.Values))}
		for offset, change := range c.Values {
			if test(op.x[operand][c.Start+offset], change) {
				passed[operand].Values[offset] = change
			} else {
				rest[operand].Values[offset] = change
			}
		}
	}
	return passed, rest
}

// sizesMoved returns the least and the greatest size of the finite elements that a direction moves.
func (op *custom) sizesMoved(direction []Change) (smallest, largest float64) {
	smallest = math.Inf(1)
	for operand, c := range direction {
		if op.x[operand] == nil {
			continue
		}
		for offset, change := range c.Values {
			size := math.Abs(op.x[operand][c.Start+offset])
			if change != 0 && vec.Finite(size) {
				smallest = min(smallest, size)
				largest = max(largest, size)
			}
		}
	}
	return smallest, largest
}

// sumOfParts adds the slopes along two parts of a direction, and their error bounds. It overwrites the first.
func sumOfParts(a, b diff.Derivatives) diff.Derivatives {
	for position := range a.Slopes {
		a.Slopes[position] += b.Slopes[position]
		a.ErrorBounds[position] += b.ErrorBounds[position]
	}
	a.Irregular = slices.Concat(a.Irregular, b.Irregular)
	return a
}

// bestOfBoth replaces what the whole direction gave for a result by the sum of two parts, if that is smooth
// and is more precise, or contradicts it. It overwrites its arguments.
func bestOfBoth(whole, small, large diff.Derivatives) diff.Derivatives {
	sum := sumOfParts(small, large)
	isIrregular := markIrregular(whole)
	partIsIrregular := markIrregular(sum)
	for position, slope := range sum.Slopes {
		bound := sum.ErrorBounds[position]
		wholeBound := whole.ErrorBounds[position]
		contradicts := math.Abs(slope-whole.Slopes[position]) > bound+wholeBound
		isBetter := isIrregular[position] || bound < wholeBound || contradicts
		if isBetter && !partIsIrregular[position] {
			whole.Slopes[position] = slope
			whole.ErrorBounds[position] = bound
		}
	}
	whole.Irregular = slices.DeleteFunc(whole.Irregular, func(f diff.Irregular) bool { return !partIsIrregular[f.Index] })
	return whole
}

// markIrregular marks the results that are not smooth.
func markIrregular(d diff.Derivatives) []bool {
	marks := make([]bool, len(d.Slopes))
	for _, f := range d.Irregular {
		marks[f.Index] = true
	}
	return marks
}
