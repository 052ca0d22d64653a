package verify

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A saturated op's slope, such as 1 − 1/(1 + eˣ) at x = −40, is the difference of terms that round to the same numbers
// over a wide range. So it lies on a stair, and does not scatter. Those terms are as large as the slope gets nearer to 0.

// unsaturatedShare is the share of its operands at which a saturated op is taken to be in its
// working range again. Both signs are tried, since a ramp is saturated on one side only.
const unsaturatedShare = 1.0 / 8

// measureStairs raises noise where a gradient is too coarse to scatter. An element that does respond to the last
// places of the operands is not on a stair, and gets nothing here, however steep the op is elsewhere.
func (b *backward) measureStairs(noise [][]float64) {
	onStair := b.newBounds() // 1 for an element that is
	forEachElement(b.run(b.lastPlaces(-scatterMoves[0]), unmoved), b.run(b.lastPlaces(-scatterMoves[2]), unmoved),
		func(operand, position int, near, far float64) {
			if near == far && position < len(onStair[operand]) {
				onStair[operand][position] = 1
			}
		})
	if vec.Largest(slices.Concat(onStair...)) == 0 {
		return
	}
	for _, share := range []float64{unsaturatedShare, -unsaturatedShare} {
		terms := b.newBounds()
		sample := b.run(func(x float64) float64 { return share * x }, unmoved)
		forEachElement(b.trace, sample, func(operand, position int, _, term float64) {
			raise(terms[operand], position, onStair[operand][position]*math.Abs(term))
		})
		for operand := range terms {
			if b.isElementwise && !hasManyElements(terms) {
				b.dropTermsBeyondKinks(terms[operand], operand, share)
			}
			for position, term := range terms[operand] {
				raise(noise[operand], position, roundingUlps*b.precision.eps*term)
			}
		}
	}
}

const (
	// edgeBisections find the edge of a stair to float32's last place.
	edgeBisections = 24
	// tallestStairUlps is the tallest edge that rounding can make, in units in the last place of the terms.
	tallestStairUlps = 1 << 10
)

// dropTermsBeyondKinks clears the terms of one operand's gradient where that is constant because the op is a line,
// as a leaky ReLU is. On the way to some share of the operands, such a gradient first changes by a jump that is far
// taller than a stair of rounding.
func (b *backward) dropTermsBeyondKinks(terms []float64, operand int, share float64) {
	if len(terms) != len(b.trace.Upstream) || vec.Largest(terms) == 0 { // a fixed operand may have any size
		return
	}
	here := b.run(unmoved, unmoved)
	// The gradient is the same as here at the near share of each element, and differs by edge at the far one.
	near := slices.Repeat([]float64{1}, len(terms))
	far := slices.Repeat([]float64{share}, len(terms))
	middle := make([]float64, len(terms))
	edge := make([]float64, len(terms))
	for range edgeBisections {
		floats.Scale(0.5, floats.AddTo(middle, near, far))
		forEachElement(here, b.runScaled(middle), func(changed, position int, before, after float64) {
			switch {
			case changed != operand:
			case after == before:
				near[position] = middle[position]
			default:
				far[position] = middle[position]
				edge[position] = math.Abs(after - before)
			}
		})
	}
	for position, term := range terms {
		termSize := max(term, math.Abs(b.trace.Upstream[position]))
		if edge[position] > tallestStairUlps*b.precision.eps*termSize {
			terms[position] = 0
		}
	}
}

// runScaled returns what an elementwise backward gives with the operands at each position multiplied by a share.
func (b *backward) runScaled(shares []float64) *backprop.OpTrace {
	leaves := b.mapOperands(func(elements []float64) []float64 {
		return floats.MulTo(make([]float64, len(elements)), elements, shares)
	})
	return b.runAt(leaves, b.trace.Upstream)
}
