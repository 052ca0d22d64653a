package corpus

import (
	"math"
	"math/rand/v2"
)

var heldOutLosses = []Op{
	{
		Name: "ClippedSurrogate", code: meanLoss(clippedSurrogate, clippedSurrogate), Kinked: true,
		operands: []operand{batch(normal(0, 0.2)), data(batch(standard))}, mistakes: []Mistake{noMask, otherFormula, droppedFactor},
	},
	{
		Name: "DistortionLoss", code: byRow(distortionLoss, distortionLoss), large: longRows,
		operands: []operand{batch(tones(0.3)), data(batch(tones(0)))}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
}

// tones puts a sine wave in each row, with noise of some deviation.
func tones(deviation float64) distribution {
	return func(rng *rand.Rand, row, col int, _ extent) float64 {
		return sin(0.7*float64((row+1)*col)) + deviation*rng.NormFloat64()
	}
}

// clippedSurrogate is the loss of proximal policy optimisation. Its otherFormula has no slope wherever
// the ratio is clipped, even if the minimum takes the other term.
func clippedSurrogate[T float](logRatio, advantage T, m Mistake) (loss, slope T) {
	const reach = 0.2
	ratio := exp(logRatio)
	free := ratio * advantage
	clipped := clip(ratio, 1-reach, 1+reach) * advantage
	isFree := either(free <= clipped, free == clipped, m == otherFormula)
	if isFree || m == noMask {
		slope = -free
	}
	return -min(free, clipped), slope
}

// distortionLoss is minus the scale-invariant signal-to-distortion ratio (SI-SDR), in decibels.
// Its droppedTerm takes the target's scale for a constant, and its wrongConstant is a natural logarithm's.
func distortionLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-8
	estimate := shifted(in[0], -mean(in[0]))
	target := shifted(in[1], -mean(in[1]))
	targetEnergy := dot(target, target) + epsilon
	signal := scaled(target, dot(estimate, target)/targetEnergy)
	noise := minus(estimate, signal)
	noiseEnergy := dot(noise, noise) + epsilon
	ratio := dot(signal, signal) / noiseEnergy
	return []T{-10 * log(ratio+epsilon) / math.Ln10}, func(dy []T, grads [][]T, m Mistake) {
		dRatio := -10 * dy[0] / (ratio + epsilon) / factor[T](math.Ln10, m == wrongConstant)
		dNoise := scaled(noise, -2*dRatio*ratio/noiseEnergy)
		dSignal := minus(scaled(signal, 2*dRatio/noiseEnergy), dNoise)
		// Both terms have the mean 0 already, so the centring needs no step of its own.
		copy(grads[0], dNoise)
		addTo(grads[0], term(dot(dSignal, target)/targetEnergy, m == droppedTerm), target)
	}
}
