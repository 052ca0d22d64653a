package corpus

import (
	"math/rand/v2"
	"slices"
)

var (
	gains  = perColumn(normal(1, 0.2))
	biases = perColumn(normal(0, 0.2))
)

var normalisations = []Op{
	{
		Name: "LayerNorm", code: byRow(layerNorm, layerNorm), padded: true,
		operands: []operand{batch(standard), gains, biases},
		mistakes: []Mistake{droppedTerm, offByOne, noEpsilon, overwritten},
	},
	{
		Name: "OnePassLayerNorm", code: byRow(onePassLayerNorm, onePassLayerNorm),
		operands: []operand{batch(normal(1, 0.5))}, mistakes: []Mistake{droppedTerm, offByOne},
	},
	{
		Name: "RMSNorm", code: byRow(rmsNorm, rmsNorm), padded: true,
		operands: []operand{batch(standard), gains}, mistakes: []Mistake{droppedTerm, droppedFactor},
	},
	{
		Name: "UnitLength", code: byRow(unitLength, unitLength), padded: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm, wrongPower},
	},
	{
		Name: "ClampedUnitLength", code: byRow(clampedUnitLength, clampedUnitLength), padded: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "BatchNorm", code: whole(batchNorm, batchNorm),
		operands: []operand{batch(normal(0.5, 2)), gains}, mistakes: []Mistake{droppedTerm, offByOne, noEpsilon},
	},
	{
		Name: "LocalResponseNorm", code: byRow(localResponseNorm, localResponseNorm),
		operands: []operand{batch(normal(0, 10))}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
	{
		Name: "Squash", code: byRow(squash, squash), padded: true,
		operands: []operand{batch(normal(0, 0.5))}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "TemperedSoftmax", code: byRow(temperedSoftmax, temperedSoftmax),
		operands: []operand{batch(standard), parameter(uniform(0.5, 0.8))}, mistakes: []Mistake{droppedTerm, droppedFactor},
	},
	{
		Name: "LogSoftmax", code: byRow(logSoftmax, logSoftmax),
		operands: []operand{batch(normal(0, 3))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "MinMaxScale", code: byRow(minMaxScale, minMaxScale), Kinked: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "SumToOne", code: byRow(sumToOne, sumToOne), padded: true,
		operands: []operand{batch(uniform(0.1, 2))}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "GlobalResponseNorm", code: whole(globalResponseNorm, globalResponseNorm), padded: true,
		operands: []operand{batch(standard), perColumn(normal(0, 0.5))}, mistakes: []Mistake{droppedTerm, droppedFactor, overwritten},
	},
	{
		Name: "EnergyNorm", code: byRow(energyNorm, energyNorm),
		operands: []operand{batch(energies), parameter(uniform(0.8, 0.98))}, mistakes: []Mistake{truncated, wrongPower, overwritten},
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

const varianceEpsilon = 1e-5

// standardise gives x the mean 0 and the variance 1. Its backward returns the gradient of x.
func standardise[T float](x []T) (z []T, back func(dz []T, m Mistake) []T) {
	centred := shifted(x, -mean(x))
	variance := dot(centred, centred) / T(len(x))
	z = scaled(centred, 1/sqrt(variance+varianceEpsilon))
	return z, func(dz []T, m Mistake) []T {
		return standardiseBackward(z, dz, sqrt(variance+term[T](varianceEpsilon, m == noEpsilon)), m)
	}
}

// standardiseBackward takes the variance for the unbiased one if it is offByOne.
func standardiseBackward[T float](z, dz []T, deviation T, m Mistake) []T {
	dx := shifted(dz, -mean(dz))
	along := dot(z, dz) / T(either(len(z), len(z)-1, m == offByOne))
	addTo(dx, -term(along, m == droppedTerm), z)
	return scaled(dx, 1/deviation)
}

func layerNorm[T float](in [][]T) ([]T, rowBackward[T]) {
	x, gain, bias := in[0], in[1], in[2]
	z, back := standardise(x)
	y := times(z, gain)
	addTo(y, 1, bias)
	return y, func(dy []T, grads [][]T, m Mistake) {
		copy(grads[0], back(times(dy, gain), m))
		if m == overwritten {
			clear(grads[1])
		}
		addTo(grads[1], 1, times(dy, z))
		addTo(grads[2], 1, dy)
	}
}

// onePassLayerNorm takes the variance as E[x²] − E[x]², which cancels.
func onePassLayerNorm[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	average := mean(x)
	deviation := sqrt(dot(x, x)/T(len(x)) - average*average + varianceEpsilon)
	z := scaled(shifted(x, -average), 1/deviation)
	return z, func(dy []T, grads [][]T, m Mistake) {
		copy(grads[0], standardiseBackward(z, dy, deviation, m))
	}
}

func rmsNorm[T float](in [][]T) ([]T, rowBackward[T]) {
	x, gain := in[0], in[1]
	n := T(len(x))
	inverse := 1 / sqrt(dot(x, x)/n+1e-6)
	z := scaled(x, inverse)
	return times(z, gain), func(dy []T, grads [][]T, m Mistake) {
		dz := times(dy, gain)
		along := dot(dz, z) / factor(n, m == droppedFactor)
		addTo(grads[0], inverse, dz)
		addTo(grads[0], -inverse*term(along, m == droppedTerm), z)
		addTo(grads[1], 1, times(dy, z))
	}
}

// unitLength is x/√(Σx² + ε).
func unitLength[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	length := sqrt(dot(x, x) + 1e-12)
	return scaled(x, 1/length), func(dy []T, grads [][]T, m Mistake) {
		along := dot(x, dy) / (length * length * factor(length, m == wrongPower))
		addTo(grads[0], 1/length, dy)
		addTo(grads[0], -term(along, m == droppedTerm), x)
	}
}

// clampedUnitLength is x/max(‖x‖, ε).
func clampedUnitLength[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-12
	length := max(sqrt(dot(in[0], in[0])), epsilon)
	y := scaled(in[0], 1/length)
	return y, func(dy []T, grads [][]T, m Mistake) {
		addTo(grads[0], 1/length, dy)
		if length > epsilon {
			addTo(grads[0], -term(dot(y, dy), m == droppedTerm)/length, y)
		}
	}
}

func batchNorm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	columns, gain := in[0].transposed(), in[1][0]
	z := make(matrix[T], len(columns))
	y := make(matrix[T], len(columns))
	backs := make([]func([]T, Mistake) []T, len(columns))
	for j, column := range columns {
		z[j], backs[j] = standardise(column)
		y[j] = scaled(z[j], gain[j])
	}
	return y.transposed(), func(dy matrix[T], grads []matrix[T], m Mistake) {
		for j, column := range dy.transposed() {
			for i, d := range backs[j](scaled(column, gain[j]), m) {
				grads[0][i][j] = d
			}
			grads[1][0][j] = dot(column, z[j])
		}
	}
}

// localResponseNorm has AlexNet's constants.
func localResponseNorm[T float](in [][]T) ([]T, rowBackward[T]) {
	const offset, alpha, beta, reach = 2, 1e-4, 0.75, 2
	x := in[0]
	window := func(v []T, j int) []T { return v[max(j-reach, 0):min(j+reach+1, len(v))] }
	base := tabulate(len(x), func(j int) T { return offset + alpha*dot(window(x, j), window(x, j)) })
	y := tabulate(len(x), func(j int) T { return x[j] * pow(base[j], -beta) })
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j := range x {
			grads[0][j] += dy[j] * pow(base[j], -beta)
			shared := factor[T](2, m == wrongConstant) * alpha * beta * dy[j] * y[j] / base[j]
			addTo(window(grads[0], j), -term(shared, m == droppedTerm), window(x, j))
		}
	}
}

// squash is the nonlinearity of capsule networks.
func squash[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	squared := dot(x, x)
	length := sqrt(squared + 1e-7)
	scale := squared / (1 + squared) / length
	return scaled(x, scale), func(dy []T, grads [][]T, m Mistake) {
		bySquared := 1/((1+squared)*(1+squared)*length) - term(scale/(2*length*length), m == droppedTerm)
		addTo(grads[0], scale, dy)
		addTo(grads[0], 2*bySquared*dot(x, dy), x)
	}
}

func temperedSoftmax[T float](in [][]T) ([]T, rowBackward[T]) {
	x, temperature := in[0], in[1][0]
	p := softmax(scaled(x, 1/temperature))
	return p, func(dy []T, grads [][]T, m Mistake) {
		dz := softmaxBackward(p, dy, m)
		addTo(grads[0], 1/factor(temperature, m == droppedFactor), dz)
		grads[1][0] -= dot(dz, x) / (temperature * temperature)
	}
}

// logSoftmax's otherFormula takes the mean of the upstream for its sum.
func logSoftmax[T float](in [][]T) ([]T, rowBackward[T]) {
	centred := shifted(in[0], -slices.Max(in[0]))
	y := shifted(centred, -logSumExp(centred))
	return y, func(dy []T, grads [][]T, m Mistake) {
		copy(grads[0], dy)
		addTo(grads[0], -either(sum(dy), mean(dy), m == otherFormula), apply(y, exp))
	}
}

func minMaxScale[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	low, high := slices.Min(x), slices.Max(x)
	width := high - low + 1e-8
	y := scaled(shifted(x, -low), 1/width)
	return y, func(dy []T, grads [][]T, m Mistake) {
		byWidth := -term(dot(dy, y), m == droppedTerm) / width
		addTo(grads[0], 1/width, dy)
		grads[0][slices.Index(x, high)] += byWidth
		grads[0][slices.Index(x, low)] -= byWidth + sum(dy)/width
	}
}

func sumToOne[T float](in [][]T) ([]T, rowBackward[T]) {
	total := sum(in[0]) + 1e-8
	y := scaled(in[0], 1/total)
	return y, func(dy []T, grads [][]T, m Mistake) {
		addTo(grads[0], 1/total, shifted(dy, -term(dot(dy, y), m == droppedTerm)))
	}
}

// globalResponseNorm is that of ConvNeXt V2, with its skip connection. Each column is a channel.
// If it is overwritten, the gradient of the skip connection is lost.
func globalResponseNorm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	channels, gain := in[0].transposed(), in[1][0]
	lengths := tabulate(len(channels), func(j int) T { return euclidean(channels[j]) })
	divisor := mean(lengths) + 1e-6
	responses := scaled(lengths, 1/divisor)
	multiples := shifted(times(gain, responses), 1)
	var y matrix[T] = tabulate(len(channels), func(j int) []T { return scaled(channels[j], multiples[j]) })
	return y.transposed(), func(dy matrix[T], grads []matrix[T], m Mistake) {
		dy = dy.transposed()
		dMultiples := tabulate(len(channels), func(j int) T { return dot(dy[j], channels[j]) })
		dResponses := times(dMultiples, gain)
		byMean := dot(dResponses, responses) / factor(T(len(channels)), m == droppedFactor)
		dx := zeros[T](len(channels), channels.cols())
		for j, channel := range channels {
			addTo(dx[j], either(multiples[j], multiples[j]-1, m == overwritten), dy[j])
			if lengths[j] > 0 {
				dLength := (dResponses[j] - term(byMean, m == droppedTerm)) / divisor
				addTo(dx[j], dLength/lengths[j], channel)
			}
		}
		grads[0] = dx.transposed()
		grads[1][0] = times(dMultiples, responses)
	}
}

// energies span several orders of magnitude, as those of a spectrogram do.
func energies(rng *rand.Rand, _, _ int, _ extent) float64 { return exp(1.5 * rng.NormFloat64()) }

// energyNorm is per-channel energy normalisation (PCEN), √(x/(ε + level)^α + δ) − √δ, where the level
// is a moving average of the row and α is learnt.
func energyNorm[T float](in [][]T) ([]T, rowBackward[T]) {
	const smoothing, delta, epsilon = 0.025, 2, 1e-6
	x, alpha := in[0], in[1][0]
	levels := []T{x[0]}
	for j, v := range x[1:] {
		levels = append(levels, (1-smoothing)*levels[j]+smoothing*v)
	}
	levels = shifted(levels, epsilon)
	gain := apply(levels, func(level T) T { return pow(level, -alpha) })
	roots := apply(shifted(times(x, gain), delta), sqrt)
	return shifted(roots, -sqrt[T](delta)), func(dy []T, grads [][]T, m Mistake) {
		var dLevel T
		for j := len(x) - 1; j >= 0; j-- {
			direct := dy[j] * gain[j] / (2 * roots[j])
			dLevel = term((1-smoothing)*dLevel, m == truncated)
			dLevel -= alpha * direct * x[j] / factor(levels[j], m == wrongPower)
			grads[0][j] = direct + factor[T](smoothing, j == 0)*dLevel
			grads[1][0] = term(grads[1][0], m == overwritten) - direct*x[j]*log(levels[j])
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
		dVector := scaled(sides[1].mulVector(left), dSigma)
		for t, back := range slices.Backward(backs) {
			dProduct := back(dVector, Right)
			dSide := outer(dProduct, vectors[t])
			if t%2 == 1 {
				dSide = dSide.transposed()
			}
			grads[0] = grads[0].plus(dSide)
			dVector = sides[1-t%2].mulVector(dProduct)
			if t == products-1 { // σ also reads the left vector itself
				addTo(dVector, dSigma, w.mulVector(right))
			}
		}
	}
}
