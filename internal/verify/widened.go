package verify

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
)

// A float32 op that computes the same function in float64 has its backward run there too. A mistake in its
// formula stays, while its rounding goes.

// widen runs the backward in float64. It returns nil if that fails. The precision stays float32's,
// since the op may convert its operands or hold float32 constants.
func (b *backward) widen() *backward {
	wide := *b
	wide.program = b.program.InFloat64()
	if wide.program == nil {
		return nil
	}
	wide.trace = wide.run(unmoved, unmoved)
	if wide.trace == nil {
		return nil
	}
	wide.noise = sync.OnceValue(wide.measureNoise)
	wide.elementwiseNoise = sync.OnceValue(wide.measureElementwiseNoise)
	return &wide
}

// subFloat32Ulps is a move, in units in float32's last place, that only float64 can hold.
const subFloat32Ulps = 0x1p-12

// measureElementwiseNoise is measureNoise for an elementwise backward that is run in float64. An element that
// responds to a move below float32's last place is computed in float64, and rounds only as much as that does. Beside
// a pole this matters, since float32's last places change a right slope there by more than many a mistake does.
//
// The same would not hold for an op that mixes its elements, which may keep a shared term, such as a mean, in float32.
func (b *backward) measureElementwiseNoise() [][]float64 {
	noise := b.measureNoise()
	doubleScatter := sync.OnceValue(func() [][]float64 {
		double := *b
		double.precision = float64Precision
		scatter := b.newBounds()
		double.measureScatter(scatter)
		return scatter
	})
	moved := b.run(b.lastPlaces(subFloat32Ulps), unmoved)
	forEachElement(b.trace, moved, func(operand, position int, before, after float64) {
		if before != after {
			noise[operand][position] = min(noise[operand][position], doubleScatter()[operand][position])
		}
	})
	return noise
}

// departureShares are the relative moves over which the departure from float64 is measured. The first shows an op
// that is ill-conditioned. The second shows one that is nearly saturated, so that its last places change nothing.
var departureShares = []float64{0x1p-21, 0x1p-11}

// departureSamples is the number of points for each of those shares.
const departureSamples = 5

// measureNoiseAgainstFloat64 raises noise to the scatter of the departure, which is the float32 gradient less the
// float64 one. Rounding changes it from point to point, and a mistake that only float32 makes hardly does. The
// gradient's own change cancels in it, so the moves can be longer than those of measureScatter, and can break ties.
func (b *backward) measureNoiseAgainstFloat64() [][]float64 {
	noise := slices.Clone(b.noise())
	for operand := range noise {
		noise[operand] = slices.Clone(noise[operand])
	}
	if b.isRandom() {
		return noise
	}
	b.measureNearKinks(noise)
	for index, share := range departureShares {
		var previous *backprop.OpTrace
		for sample := range departureSamples {
			departure := b.departureAt(share, b.seed.Sub(index).Sub(sample))
			forEachElement(previous, departure, func(operand, position int, before, after float64) {
				raise(noise[operand], position, scatterFactor*math.Abs(after-before))
			})
			previous = departure
		}
	}
	return noise
}

// nearKinkUlps is the distance, in units in float32's last place, within which the two dtypes may put a kink on
// different sides of the point.
const nearKinkUlps = 8

// measureNearKinks raises noise to how far the float64 gradients move within that distance. Where rounding has taken
// float32 down another branch, its gradient is that of a point so close.
func (b *backward) measureNearKinks(noise [][]float64) {
	wide := b.inFloat64()
	for _, ulps := range []float64{-nearKinkUlps, nearKinkUlps} {
		forEachElement(wide.trace, wide.run(b.lastPlaces(ulps), unmoved), func(operand, position int, here, there float64) {
			raise(noise[operand], position, scatterFactor*math.Abs(there-here))
		})
	}
}

// departureAt returns the float32 gradients less the float64 ones at a random point, or nil outside the op's domain.
func (b *backward) departureAt(share float64, seed draw.Seed) *backprop.OpTrace {
	runMoved := func(op *backward) *backprop.OpTrace {
		count := 0
		move := func(x float64) float64 {
			count++
			return float64(float32(x + x*share*seed.Weight(count)))
		}
		return op.run(move, move)
	}
	single := runMoved(b)
	double := runMoved(b.inFloat64())
	if single == nil || double == nil {
		return nil
	}
	for operand, gradient := range single.Given {
		if len(gradient) != len(double.Given[operand]) {
			return nil
		}
		floats.Sub(gradient, double.Given[operand])
	}
	return single
}
