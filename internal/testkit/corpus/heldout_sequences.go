package corpus

import (
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var heldOutSequences = []Op{
	{
		Name: "LSTM", code: whole(lstm, lstm), large: extent{32, 12},
		operands: []operand{gateInputs, gateWeights}, mistakes: []Mistake{truncated, offByOne, droppedFactor, overwritten},
	},
	{
		Name: "WeightedKeyValue", code: whole(weightedKeyValue, weightedKeyValue), large: extent{128, 16}, padded: true,
		operands: []operand{batch(standard), batch(standard), perColumn(decayRates), perColumn(normal(-1, 0.5))},
		mistakes: []Mistake{truncated, droppedTerm, wrongSign},
	},
}

const gateCount = 4

var (
	gateInputs  = operand{draw: standard, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows, gateCount * e.cols} }}
	gateWeights = operand{draw: weights, shape: func(e extent) tensor.Shape { return tensor.Shape{gateCount * e.cols, e.cols} }}
)

// lstmGates holds a value of each gate, for each unit.
type lstmGates[T float] struct{ input, forget, candidate, output []T }

// splitGates shares the elements of a row.
func splitGates[T float](row []T) lstmGates[T] {
	parts := asMatrix(row, len(row)/gateCount)
	return lstmGates[T]{parts[0], parts[1], parts[2], parts[3]}
}

// lstm is a fused layer of long short-term memory. It takes the projected inputs, one row for each step,
// and the recurrent weights. Its truncated backward goes back through the cells only, and if it is
// overwritten, through the hidden states only.
func lstm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const forgetBias = 1
	x, w := in[0], in[1]
	units := w.cols()
	hidden := zeros[T](len(x)+1, units)
	cells := zeros[T](len(x)+1, units)
	gates := make([]lstmGates[T], len(x))
	for t, row := range x {
		totals := w.mulVector(hidden[t])
		addTo(totals, 1, row)
		g := splitGates(totals)
		for j := range units {
			g.input[j] = sigmoid(g.input[j])
			g.forget[j] = sigmoid(g.forget[j] + forgetBias)
			g.candidate[j] = tanh(g.candidate[j])
			g.output[j] = sigmoid(g.output[j])
			cells[t+1][j] = g.forget[j]*cells[t][j] + g.input[j]*g.candidate[j]
			hidden[t+1][j] = g.output[j] * tanh(cells[t+1][j])
		}
		gates[t] = g
	}
	return hidden[1:], func(dy matrix[T], grads []matrix[T], m Mistake) {
		transposed := w.transposed()
		dHidden := make([]T, units)
		dCells := make([]T, units)
		for t, g := range slices.Backward(gates) {
			addTo(dHidden, 1, dy[t])
			dTotals := splitGates(grads[0][t])
			before := cells[either(t, t+1, m == offByOne)]
			for j := range units {
				squashed := tanh(cells[t+1][j])
				byHidden := dHidden[j] * g.output[j] * factor(1-squashed*squashed, m == droppedFactor)
				dCell := term(dCells[j], m == overwritten) + byHidden
				dTotals.input[j] = dCell * g.candidate[j] * g.input[j] * (1 - g.input[j])
				dTotals.forget[j] = dCell * before[j] * g.forget[j] * (1 - g.forget[j])
				dTotals.candidate[j] = dCell * g.input[j] * (1 - g.candidate[j]*g.candidate[j])
				dTotals.output[j] = dHidden[j] * squashed * g.output[j] * (1 - g.output[j])
				dCells[j] = dCell * g.forget[j]
			}
			for k, dTotal := range grads[0][t] {
				addTo(grads[1][k], dTotal, hidden[t])
			}
			dHidden = transposed.mulVector(grads[0][t])
			if m == truncated {
				clear(dHidden)
			}
		}
	}
}

// decayRates give some channels a memory of about one step, and others of about a hundred.
func decayRates(rng *rand.Rand, row, col int, e extent) float64 {
	return exp(uniform(-5, 1)(rng, row, col, e))
}

// weightedKeyValue is the attention of RWKV, with one row for each step. It takes keys and values, and for
// each channel a rate of decay and a bonus for the present step.
func weightedKeyValue[T float](in []matrix[T]) (matrix[T], backward[T]) {
	byChannel := func(operands []matrix[T]) []matrix[T] {
		return tabulate(len(operands), func(k int) matrix[T] { return operands[k].transposed() })
	}
	y, back := rowKernel[T](keyValueChannel[T]).run(byChannel(in))
	return y.transposed(), func(dy matrix[T], grads []matrix[T], m Mistake) {
		channelGrads := byChannel(grads)
		back(dy.transposed(), channelGrads, m)
		copy(grads, byChannel(channelGrads))
	}
}

// softPair returns eᵃ and eᵇ over the larger of the two, and the exponent of that.
func softPair[T float](a, b T) (first, second, top T) {
	top = max(a, b)
	return exp(a - top), exp(b - top), top
}

// keyValueChannel keeps its sums relative to their largest exponent, so that they cannot overflow.
// That exponent cancels in the output, so the backward takes it for a constant. Its droppedTerm
// forgets that the earlier keys are in the denominator too.
func keyValueChannel[T float](in [][]T) ([]T, rowBackward[T]) {
	type memory struct{ numerator, denominator, exponent T }
	keys, values := in[0], in[1]
	rate, bonus := in[2][0], in[3][0]
	memories := []memory{{exponent: -1e38}}
	y := make([]T, len(keys))
	for t, key := range keys {
		old := memories[t]
		past, present, _ := softPair(old.exponent, bonus+key)
		y[t] = (past*old.numerator + present*values[t]) / (past*old.denominator + present)
		kept, added, exponent := softPair(old.exponent-rate, key)
		memories = append(memories, memory{
			numerator:   kept*old.numerator + added*values[t],
			denominator: kept*old.denominator + added,
			exponent:    exponent,
		})
	}
	return y, func(dy []T, grads [][]T, m Mistake) {
		var dNumerator, dDenominator T
		for t, key := range slices.Backward(keys) {
			old := memories[t]
			past, present, _ := softPair(old.exponent, bonus+key)
			kept, added, _ := softPair(old.exponent-rate, key)
			dWeightedSum := dy[t] / (past*old.denominator + present)
			dBonus := dWeightedSum * present * (values[t] - y[t])
			dRate := -kept * (dNumerator*old.numerator + dDenominator*old.denominator)
			grads[0][t] = dBonus + added*(dNumerator*values[t]+dDenominator)
			grads[1][t] = dWeightedSum*present + added*dNumerator
			grads[2][0] += either(dRate, -dRate, m == wrongSign)
			grads[3][0] += dBonus
			dNumerator = term(kept*dNumerator, m == truncated) + past*dWeightedSum
			dDenominator = term(kept*dDenominator, m == truncated) - term(past*dWeightedSum*y[t], m == droppedTerm)
		}
	}
}
