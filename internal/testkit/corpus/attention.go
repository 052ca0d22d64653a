package corpus

import (
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var queriesKeysValues = []operand{batch(standard), batch(standard), batch(standard)}

var attentions = []Op{
	{
		Name: "Attention", code: whole(plainAttention, plainAttention), large: largeCubic, padded: true,
		operands: queriesKeysValues, mistakes: []Mistake{droppedFactor, droppedTerm, noTranspose},
	},
	{
		Name: "CausalAttention", code: whole(causalAttention, causalAttention), large: largeCubic,
		operands: queriesKeysValues, mistakes: []Mistake{noMask, droppedFactor},
	},
	{
		Name: "LinearAttention", code: whole(linearAttention, linearAttention), large: largeCubic, Kinked: true,
		operands: queriesKeysValues, mistakes: []Mistake{droppedTerm, droppedFactor},
	},
	{
		Name: "RotaryEmbedding", code: whole(rotaryEmbedding, rotaryEmbedding),
		operands: []operand{batch(standard)}, mistakes: []Mistake{noTranspose, offByOne},
	},
	{
		Name: "AttentionPool", code: whole(attentionPool, attentionPool), padded: true,
		operands: []operand{batch(standard), perColumn(normal(0, 0.3))}, mistakes: []Mistake{overwritten, droppedTerm},
	},
	{
		Name: "Sparsemax", code: byRow(sparsemax, sparsemax), Kinked: true,
		operands: []operand{batch(normal(0, 0.5))}, mistakes: []Mistake{noMask, droppedTerm},
	},
	{
		Name: "TopTwoGate", code: byRow(topTwoGate, topTwoGate), Kinked: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm},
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
}

func plainAttention[T float](in []matrix[T]) (matrix[T], backward[T])  { return attention(in, false) }
func causalAttention[T float](in []matrix[T]) (matrix[T], backward[T]) { return attention(in, true) }

// attention is softmax(Q·Kᵀ/√d)·V. Its backward computes the weights again, to save memory.
func attention[T float](in []matrix[T], causal bool) (matrix[T], backward[T]) {
	q, k, v := in[0], in[1], in[2]
	scale := 1 / sqrt(T(q.cols()))
	weigh := func(masked bool) matrix[T] {
		scores := q.mul(k.transposed()).scaled(scale)
		for i, row := range scores {
			if masked {
				copy(row[i+1:], shifted(row[i+1:], -1e9))
			}
			scores[i] = softmax(row)
		}
		return scores
	}
	return weigh(causal).mul(v), func(dy matrix[T], grads []matrix[T], m Mistake) {
		p := weigh(causal && m != noMask)
		dScores := dy.mul(v.transposed())
		for i, dp := range dScores {
			dScores[i] = scaled(softmaxBackward(p[i], dp, m), factor(scale, m == droppedFactor))
		}
		grads[0] = dScores.mul(k)
		grads[1] = either(dScores.transposed(), dScores, m == noTranspose).mul(q)
		grads[2] = p.transposed().mul(dy)
	}
}

// linearAttention has the feature map elu(x) + 1.
func linearAttention[T float](in []matrix[T]) (matrix[T], backward[T]) {
	featureSlope := func(x T) T { return exp(min(x, 0)) }
	feature := func(x T) T { return max(x, 0) + featureSlope(x) }
	q, k, v := in[0].apply(feature), in[1].apply(feature), in[2]
	p := q.mul(k.transposed())
	totals := tabulate(len(p), func(i int) T { return sum(p[i]) + 1e-6 })
	for i := range p {
		p[i] = scaled(p[i], 1/totals[i])
	}
	return p.mul(v), func(dy matrix[T], grads []matrix[T], m Mistake) {
		dScores := dy.mul(v.transposed())
		for i, dp := range dScores {
			dScores[i] = scaled(shifted(dp, -term(dot(dp, p[i]), m == droppedTerm)), 1/totals[i])
		}
		grads[0] = dScores.mul(k).times(in[0].apply(featureSlope))
		grads[1] = dScores.transposed().mul(q)
		if m != droppedFactor {
			grads[1] = grads[1].times(in[1].apply(featureSlope))
		}
		grads[2] = p.transposed().mul(dy)
	}
}

// rotaryEmbedding turns each pair of columns by an angle that grows with the row.
func rotaryEmbedding[T float](in []matrix[T]) (matrix[T], backward[T]) {
	rotate := func(x matrix[T], direction T, firstPosition int) matrix[T] {
		y := x.clone()
		for i, row := range x {
			for j := 0; j+1 < len(row); j += 2 {
				angle := direction * T(firstPosition+i) * pow(10000, -T(j)/T(len(row)))
				s, c := sin(angle), cos(angle)
				y[i][j] = c*row[j] - s*row[j+1]
				y[i][j+1] = s*row[j] + c*row[j+1]
			}
		}
		return y
	}
	return rotate(in[0], 1, 0), func(dy matrix[T], grads []matrix[T], m Mistake) {
		grads[0] = rotate(dy, either[T](-1, 1, m == noTranspose), either(0, 1, m == offByOne))
	}
}

// attentionPool averages the rows, with weights from a learnt query.
func attentionPool[T float](in []matrix[T]) (matrix[T], backward[T]) {
	x, query := in[0], in[1][0]
	p := softmax(x.mulVector(query))
	return matrix[T]{p}.mul(x), func(dy matrix[T], grads []matrix[T], m Mistake) {
		dScores := softmaxBackward(p, x.mulVector(dy[0]), m)
		for i := range x {
			addTo(grads[0][i], term(dScores[i], m == overwritten), query)
			addTo(grads[0][i], p[i], dy[0])
			addTo(grads[1][0], dScores[i], x[i])
		}
	}
}

// sparsemax projects a row on the simplex.
func sparsemax[T float](in [][]T) ([]T, rowBackward[T]) {
	x := shifted(in[0], -slices.Max(in[0]))
	sorted := slices.Sorted(slices.Values(x))
	slices.Reverse(sorted)
	var total, threshold T
	for k, v := range sorted {
		total += v
		if 1+T(k+1)*v > total {
			threshold = (total - 1) / T(k+1)
		}
	}
	y := apply(x, func(v T) T { return max(v-threshold, 0) })
	return y, func(dy []T, grads [][]T, m Mistake) {
		support := apply(y, sign)
		centred := shifted(dy, -term(dot(dy, support)/sum(support), m == droppedTerm))
		copy(grads[0], either(times(centred, support), centred, m == noMask))
	}
}

// topTwoGate is the router of a mixture of experts: the softmax of the two largest scores, larger first.
func topTwoGate[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	first := slices.Index(x, slices.Max(x))
	second := (first + 1) % len(x)
	for j, v := range x {
		if j != first && v > x[second] {
			second = j
		}
	}
	p := softmax([]T{x[first], x[second]})
	return p, func(dy []T, grads [][]T, m Mistake) {
		d := softmaxBackward(p, dy, m)
		grads[0][first] += d[0]
		grads[0][second] += d[1]
	}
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
