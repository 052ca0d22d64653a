package corpus

import (
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var heldOutLayers = []Op{
	{
		Name: "GaborWavelet", code: byElement(gaborWavelet, gaborWavelet),
		operands: []operand{batch(normal(0, 0.2))}, mistakes: []Mistake{droppedTerm, wrongSign, wrongConstant},
	},
	{
		Name: "PadeActivation", code: byRow(padeActivation, padeActivation), Kinked: true, padded: true,
		operands: []operand{batch(standard), padeNumerator, padeDenominator},
		mistakes: []Mistake{droppedTerm, droppedFactor, overwritten},
	},
	{
		Name: "GeneralisedMeanPool", code: byRow(generalisedMeanPool, generalisedMeanPool), Kinked: true, padded: true,
		operands: []operand{batch(normal(0.5, 1)), parameter(uniform(2.5, 3.5))},
		mistakes: []Mistake{droppedTerm, droppedFactor, wrongPower},
	},
	{
		Name: "SpectralNorm", code: whole(spectralNorm, spectralNorm),
		operands: []operand{batch(weights), data(perColumn(standard))}, mistakes: []Mistake{truncated, droppedTerm, wrongPower},
	},
}

// gaborWavelet is the real activation of wavelet implicit representations (WIRE).
func gaborWavelet[T float](x T, m Mistake) (y, slope T) {
	const frequency, sharpness = 10, 5
	envelope := exp(-sharpness * sharpness * x * x)
	y = envelope * cos(frequency*x)
	byWave := -frequency * envelope * sin(frequency*x)
	byEnvelope := -factor[T](2, m == wrongConstant) * sharpness * sharpness * x * y
	return y, either(byWave, -byWave, m == wrongSign) + term(byEnvelope, m == droppedTerm)
}

// A Padé activation starts out close to a leaky ReLU.
var (
	padeNumerator   = coefficientsNear(0.03, 0.62, 2.32, 3.05, 1.49, 0.25)
	padeDenominator = coefficientsNear(1.14, 4.39, 0.87, 0.35)
)

// coefficientsNear is a vector that training has moved a little from its first values.
func coefficientsNear(first ...float64) operand {
	return operand{
		shape: func(extent) tensor.Shape { return tensor.Shape{len(first)} },
		draw: func(rng *rand.Rand, _, col int, _ extent) float64 {
			return first[col] * (1 + 0.05*rng.NormFloat64())
		},
	}
}

// padeActivation is the learnt quotient Σaₖxᵏ / (1 + Σ|bₖxᵏ|), which has no poles. Its droppedFactor
// is the sign that comes from each absolute value.
func padeActivation[T float](in [][]T) ([]T, rowBackward[T]) {
	x, a, b := in[0], in[1], in[2]
	powers := make(matrix[T], len(x))
	denominators := make([]T, len(x))
	y := make([]T, len(x))
	for j, v := range x {
		powers[j] = []T{1}
		for k := range len(a) - 1 {
			powers[j] = append(powers[j], powers[j][k]*v)
		}
		terms := times(b, powers[j][1:])
		denominators[j] = 1 + sum(apply(terms, abs))
		y[j] = dot(a, powers[j]) / denominators[j]
	}
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, power := range powers {
			dNumerator := dy[j] / denominators[j]
			dDenominator := -dNumerator * y[j]
			if m == overwritten {
				clear(grads[1])
			}
			addTo(grads[1], dNumerator, power)
			for k := 1; k < len(a); k++ {
				grads[0][j] += dNumerator * T(k) * a[k] * power[k-1]
			}
			for k, coefficient := range b {
				direction := sign(coefficient * power[k+1])
				dTerm := dDenominator * factor(direction, m == droppedFactor)
				grads[0][j] += term(dTerm*T(k+1)*coefficient*power[k], m == droppedTerm)
				grads[2][k] += dTerm * power[k+1]
			}
		}
	}
}

// generalisedMeanPool is GeM pooling, mean(xᵖ)^(1/p), with a learnt positive p. Its droppedTerm
// forgets the p of the root.
func generalisedMeanPool[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-6
	p := in[1][0]
	x := apply(in[0], func(v T) T { return max(v, epsilon) })
	powers := apply(x, func(v T) T { return pow(v, p) })
	average := mean(powers)
	y := pow(average, 1/p)
	if p <= 0 {
		y = nan[T]()
	}
	return []T{y}, func(dy []T, grads [][]T, m Mistake) {
		dAverage := dy[0] * y / (p * average)
		dPower := dAverage / factor(T(len(x)), m == droppedFactor)
		for j, v := range x {
			if v > epsilon {
				grads[0][j] = dPower * p * powers[j] / factor(v, m == wrongPower)
			}
			grads[1][0] += dPower * powers[j] * log(v)
		}
		byRoot := -dy[0] * y * log(average) / (p * p)
		grads[1][0] += term(byRoot, m == droppedTerm)
	}
}

// unitVector is clampedUnitLength as a step of a larger op. Its backward returns the gradient of x.
func unitVector[T float](x []T) (unit []T, back func(dUnit []T, m Mistake) []T) {
	unit, rowBack := clampedUnitLength([][]T{x})
	return unit, func(dUnit []T, m Mistake) []T {
		dx := make([]T, len(x))
		rowBack(dUnit, [][]T{dx}, m)
		return dx
	}
}

// spectralNorm divides a matrix by its largest singular value, as a few steps of power iteration from
// a given vector estimate it. Its truncated backward takes the singular vectors for constants, which
// is right only once they have converged.
func spectralNorm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const products = 6 // by the matrix and by its transpose in turn
	w := in[0]
	sides := []matrix[T]{w, w.transposed()}
	vectors := matrix[T]{in[1][0]}
	backs := make([]func([]T, Mistake) []T, products)
	for t := range products {
		unit, back := unitVector(sides[t%2].mulVector(vectors[t]))
		vectors = append(vectors, unit)
		backs[t] = back
	}
	left, right := vectors[products-1], vectors[products]
	sigma := dot(left, w.mulVector(right))
	y := w.scaled(1 / sigma)
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dSigma := -dot(dy.elements(), y.elements()) / factor(sigma, m == wrongPower)
		dSigma = term(dSigma, m == droppedTerm)
		grads[0] = dy.scaled(1 / sigma).plus(outer(left, right).scaled(dSigma))
		if m == truncated {
			return
		}
		// The last step makes σ stationary in the right vector, so only the left one passes a gradient on.
		dVector := scaled(w.mulVector(right), dSigma)
		for t, back := range slices.Backward(backs[:products-1]) {
			dProduct := back(dVector, Right)
			dSide := outer(dProduct, vectors[t])
			if t%2 == 1 {
				dSide = dSide.transposed()
			}
			grads[0] = grads[0].plus(dSide)
			dVector = sides[1-t%2].mulVector(dProduct)
		}
	}
}
