package corpus

import (
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"
)

var heldOutLayers = []Op{
	{
		Name: "GlobalResponseNorm", code: whole(globalResponseNorm, globalResponseNorm), padded: true,
		operands: []operand{batch(standard), perColumn(normal(0, 0.5))}, mistakes: []Mistake{droppedTerm, droppedFactor, overwritten},
	},
	{
		Name: "EnergyNorm", code: byRow(energyNorm, energyNorm),
		operands: []operand{batch(energies), parameter(uniform(0.8, 0.98))}, mistakes: []Mistake{truncated, wrongPower, overwritten},
	},
	{
		Name: "GraphAttention", code: whole(graphAttention, graphAttention), large: largeCubic, Kinked: true,
		operands: []operand{batch(standard), edgeScorer, adjacency}, mistakes: []Mistake{droppedFactor, droppedTerm, noTranspose},
	},
	{
		Name: "AdditiveAttention", code: whole(additiveAttention, additiveAttention), large: largeCubic, padded: true,
		operands: []operand{batch(standard), batch(standard), perColumn(normal(0, 0.5))},
		mistakes: []Mistake{droppedFactor, droppedTerm, overwritten},
	},
	{
		Name: "TruncatedNormalSample", code: byRow(truncatedNormalSample, truncatedNormalSample),
		operands: []operand{batch(uniform(-1, 1)), batch(normal(-1, 1)), uniformNoise},
		mistakes: []Mistake{droppedTerm, droppedFactor, wrongConstant},
	},
}

var (
	// edgeScorer has weights for the features of both ends of an edge.
	edgeScorer = operand{draw: normal(0, 0.3), shape: func(e extent) tensor.Shape { return tensor.Shape{2 * e.cols} }}
	adjacency  = data(operand{draw: edges, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows, e.rows} }})
)

// edges join each node to itself, to the next one, and to some others.
func edges(rng *rand.Rand, row, col int, e extent) float64 {
	return indicator[float64](col == row || col == (row+1)%e.rows || rng.Float64() < 0.2)
}

// energies span several orders of magnitude, as those of a spectrogram do.
func energies(rng *rand.Rand, _, _ int, _ extent) float64 { return exp(1.5 * rng.NormFloat64()) }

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

// graphAttention is one head of a graph attention network. Each row holds the features of a node.
func graphAttention[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const leak, masked = 0.2, -9e15
	x, joined := in[0], in[2]
	cols := x.cols()
	ownWeights, otherWeights := in[1][0][:cols], in[1][0][cols:]
	own, other := x.mulVector(ownWeights), x.mulVector(otherWeights)
	slope := func(i, j int) T { return factor[T](leak, own[i]+other[j] > 0) }
	p := zeros[T](len(x), len(x))
	for i, scores := range p {
		for j := range scores {
			scores[j] = masked
			if joined[i][j] > 0 {
				scores[j] = slope(i, j) * (own[i] + other[j])
			}
		}
		p[i] = softmax(scores)
	}
	return p.mul(x), func(dy matrix[T], grads []matrix[T], m Mistake) {
		grads[0] = adjoint(p, m).mul(dy)
		for i := range x {
			for j, dScore := range softmaxBackward(p[i], x.mulVector(dy[i]), m) {
				d := dScore * indicator[T](joined[i][j] > 0) * factor(slope(i, j), m == droppedFactor)
				addTo(grads[0][i], d, ownWeights)
				addTo(grads[0][j], d, otherWeights)
				addTo(grads[1][0][:cols], d, x[i])
				addTo(grads[1][0][cols:], d, x[j])
			}
		}
	}
}

// additiveAttention is Bahdanau's, with the scores v·tanh(query + key). The keys are also the values.
func additiveAttention[T float](in []matrix[T]) (matrix[T], backward[T]) {
	queries, keys, v := in[0], in[1], in[2][0]
	hidden := make([]matrix[T], len(queries))
	p := make(matrix[T], len(queries))
	for i, query := range queries {
		hidden[i] = tabulate(len(keys), func(j int) []T {
			return tabulate(len(v), func(k int) T { return tanh(query[k] + keys[j][k]) })
		})
		p[i] = softmax(hidden[i].mulVector(v))
	}
	return p.mul(keys), func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i := range queries {
			for j, dScore := range softmaxBackward(p[i], keys.mulVector(dy[i]), m) {
				slopes := apply(hidden[i][j], func(h T) T { return factor(1-h*h, m == droppedFactor) })
				bySum := times(v, slopes)
				addTo(grads[0][i], dScore, bySum)
				addTo(grads[1][j], term(dScore, m == overwritten), bySum)
				addTo(grads[1][j], p[i][j], dy[i])
				addTo(grads[2][0], dScore, hidden[i][j])
			}
		}
	}
}

func normalCDF[T float](z T) T      { return (1 + erf(z/math.Sqrt2)) / 2 }
func normalDensity[T float](z T) T  { return exp(-z*z/2) / (math.Sqrt2 * math.SqrtPi) }
func normalQuantile[T float](p T) T { return math.Sqrt2 * T(math.Erfinv(float64(2*p-1))) }

// truncatedNormalSample draws an action between −1 and 1, by inverting the distribution function. It takes
// a mean, and a deviation before its softplus. Its droppedTerm is that of a normal with no bounds.
func truncatedNormalSample[T float](in [][]T) ([]T, rowBackward[T]) {
	const leastDeviation, epsilon = 0.1, 1e-6
	means, noise := in[0], in[2]
	deviations := shifted(apply(in[1], softplus), leastDeviation)
	lows := tabulate(len(means), func(j int) T { return (-1 - means[j]) / deviations[j] })
	highs := tabulate(len(means), func(j int) T { return (1 - means[j]) / deviations[j] })
	p := tabulate(len(means), func(j int) T {
		below := normalCDF(lows[j])
		return below + noise[j]*(normalCDF(highs[j])-below)
	})
	z := apply(p, func(p T) T { return normalQuantile(clip(p, epsilon, 1-epsilon)) })
	y := times(deviations, z)
	addTo(y, 1, means)
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, u := range noise {
			var byLow, byHigh T
			if epsilon < p[j] && p[j] < 1-epsilon && m != droppedTerm {
				byP := either(1, 1/sqrt[T](2), m == wrongConstant) / normalDensity(z[j])
				byLow = byP * (1 - u) * normalDensity(lows[j])
				byHigh = byP * u * normalDensity(highs[j])
			}
			byDeviation := z[j] - byLow*lows[j] - byHigh*highs[j]
			grads[0][j] = dy[j] * (1 - byLow - byHigh)
			grads[1][j] = dy[j] * byDeviation * factor(sigmoid(in[1][j]), m == droppedFactor)
		}
	}
}
