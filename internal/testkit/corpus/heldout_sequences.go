package corpus

import "slices"

var heldOutSequences = []Op{
	{
		Name: "Entmax", code: byRow(entmax, entmax), Kinked: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm, wrongPower, otherFormula},
	},
	{
		Name: "CappedWindowAttention", code: whole(cappedWindowAttention, cappedWindowAttention), large: largeCubic, padded: true,
		operands: []operand{batch(normal(0, 2)), batch(normal(0, 2)), batch(standard)},
		mistakes: []Mistake{droppedFactor, droppedTerm, overwritten},
	},
	{
		Name: "DeltaRule", code: whole(deltaRule, deltaRule), large: extent{40, 16}, padded: true,
		operands: []operand{batch(standard), batch(standard), batch(standard), perRow(standard)},
		mistakes: []Mistake{truncated, droppedTerm, offByOne, droppedFactor},
	},
}

// entmaxThreshold returns the τ at which the squares of the positive parts of z − τ add up to 1.
func entmaxThreshold[T float](z []T) (threshold T) {
	var count, total, totalOfSquares T
	for _, v := range slices.Backward(slices.Sorted(slices.Values(z))) {
		count++
		total += v
		totalOfSquares += v * v
		average := total / count
		scatter := totalOfSquares - total*average
		candidate := average - sqrt(max(1-scatter, 0)/count)
		if candidate > v {
			break
		}
		threshold = candidate
	}
	return threshold
}

// entmax is 1.5-entmax, which gives sparse attention weights. Its wrongPower uses the weights in place of
// their roots, and its otherFormula centres the gradient as sparsemax does.
func entmax[T float](in [][]T) ([]T, rowBackward[T]) {
	z := scaled(shifted(in[0], -slices.Max(in[0])), 0.5)
	threshold := entmaxThreshold(z)
	roots := apply(z, func(v T) T { return max(v-threshold, 0) })
	y := times(roots, roots)
	return y, func(dy []T, grads [][]T, m Mistake) {
		slopes := either(roots, y, m == wrongPower)
		votes := either(slopes, apply(roots, sign), m == otherFormula)
		centre := term(dot(votes, dy)/sum(votes), m == droppedTerm)
		copy(grads[0], times(slopes, shifted(dy, -centre)))
	}
}

// cappedWindowAttention looks back over a sliding window, and bounds its scores by a tanh, as Gemma 2 does.
// Its droppedFactor is the slope of that tanh.
func cappedWindowAttention[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const window, highestScore = 8, 50
	queries, keys, values := in[0], in[1], in[2]
	scale := 1 / sqrt(T(queries.cols()))
	windowStart := func(t int) int { return max(t+1-window, 0) }
	squashed := make(matrix[T], len(queries))
	chances := make(matrix[T], len(queries))
	y := zeros[T](len(queries), values.cols())
	for t, query := range queries {
		start := windowStart(t)
		products := keys[start : t+1].mulVector(query)
		squashed[t] = apply(scaled(products, scale/highestScore), tanh)
		chances[t] = softmax(scaled(squashed[t], highestScore))
		for k, chance := range chances[t] {
			addTo(y[t], chance, values[start+k])
		}
	}
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for t, query := range queries {
			start := windowStart(t)
			dChances := values[start : t+1].mulVector(dy[t])
			for k, dScore := range softmaxBackward(chances[t], dChances, m) {
				capSlope := 1 - squashed[t][k]*squashed[t][k]
				dProduct := dScore * scale * factor(capSlope, m == droppedFactor)
				addTo(grads[0][t], dProduct, keys[start+k])
				if m == overwritten {
					clear(grads[1][start+k])
				}
				addTo(grads[1][start+k], dProduct, query)
				addTo(grads[2][start+k], chances[t][k], dy[t])
			}
		}
	}
}

// deltaRule is DeltaNet's memory, which moves what it recalls for each key towards that key's value. It takes
// queries, keys, values and the logits of the rates. Its droppedTerm takes what is recalled for a constant.
func deltaRule[T float](in []matrix[T]) (matrix[T], backward[T]) {
	queries, values := in[0], in[2]
	keys, keysBack := rowKernel[T](unitLength[T]).run(in[1:2])
	rates := apply(in[3][0], sigmoid)
	memories := []matrix[T]{zeros[T](values.cols(), keys.cols())}
	surprises := make(matrix[T], len(keys))
	y := make(matrix[T], len(keys))
	for t, key := range keys {
		surprises[t] = minus(values[t], memories[t].mulVector(key))
		update := outer(scaled(surprises[t], rates[t]), key)
		memories = append(memories, memories[t].plus(update))
		y[t] = memories[t+1].mulVector(queries[t])
	}
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dKeys := make(matrix[T], len(keys))
		carried := zeros[T](values.cols(), keys.cols())
		for t, key := range slices.Backward(keys) {
			queried := memories[either(t+1, t, m == offByOne)]
			grads[0][t] = queried.transposed().mulVector(dy[t])
			dMemory := carried.plus(outer(dy[t], queries[t]))
			dCorrection := dMemory.mulVector(key)
			rateSlope := factor(rates[t]*(1-rates[t]), m == droppedFactor)
			grads[3][0][t] = dot(dCorrection, surprises[t]) * rateSlope
			grads[2][t] = scaled(dCorrection, rates[t])
			dRecalled := scaled(dCorrection, -term(rates[t], m == droppedTerm))
			dKeys[t] = memories[t].transposed().mulVector(dRecalled)
			addTo(dKeys[t], rates[t], dMemory.transposed().mulVector(surprises[t]))
			if m != truncated {
				carried = dMemory.plus(outer(dRecalled, key))
			}
		}
		keysBack(dKeys, grads[1:2], Right)
	}
}
