package corpus

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

// longRows is the large extent of a scan.
var longRows = extent{4, 1000}

var scans = []Op{
	{
		Name: "CumulativeSum", code: byRow(cumulativeSum, cumulativeSum), large: extent{2, 5000},
		operands: []operand{batch(uniform(0, 1))}, mistakes: []Mistake{offByOne, noTranspose},
	},
	{
		Name: "CumulativeProduct", code: byRow(cumulativeProduct, cumulativeProduct), padded: true,
		operands: []operand{batch(uniform(0.8, 1.2))}, mistakes: []Mistake{truncated},
	},
	{
		Name: "LogCumSumExp", code: byRow(logCumSumExp, logCumSumExp), large: longRows,
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{truncated, droppedFactor},
	},
	{
		Name: "MovingAverage", code: byRow(movingAverage, movingAverage), large: longRows,
		operands: []operand{batch(standard), parameter(uniform(0.85, 0.95))}, mistakes: []Mistake{droppedTerm, droppedFactor},
	},
	{
		Name: "Advantages", code: byRow(advantages, advantages), large: longRows,
		operands: []operand{batch(standard), batch(standard)}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
	{
		Name: "SelectiveScan", code: byRow(selectiveScan, selectiveScan), large: longRows, padded: true,
		operands: []operand{batch(standard), batch(normal(-1, 1))}, mistakes: []Mistake{offByOne, droppedTerm},
	},
	{
		Name: "ElmanRNN", code: whole(elmanRNN, elmanRNN), large: largeCubic, padded: true,
		operands: []operand{batch(standard), square(weights)}, mistakes: []Mistake{truncated, noTranspose},
	},
	{
		Name: "RunningMaximum", code: byRow(runningMaximum, runningMaximum), Kinked: true,
		operands: []operand{batch(standard)}, mistakes: []Mistake{overwritten},
	},
	{
		Name: "CRFPartition", code: whole(crfPartition, crfPartition), large: extent{40, 16},
		operands: []operand{batch(standard), square(standard)}, mistakes: []Mistake{noTranspose, overwritten},
	},
	{
		Name: "SoftTimeWarping", code: whole(softTimeWarping, softTimeWarping), large: largeCubic,
		operands: []operand{batch(uniform(0, 1))}, mistakes: []Mistake{overwritten, otherFormula},
	},
	{
		Name: "KalmanFilter", code: byRow(kalmanFilter, kalmanFilter), large: longRows, padded: true,
		operands: []operand{batch(standard), parameter(uniform(-4, -2)), parameter(uniform(-1, 0))},
		mistakes: []Mistake{truncated, droppedTerm, droppedFactor},
	},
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

func prefixSums[T float](x []T) []T {
	var total T
	return apply(x, func(v T) T {
		total += v
		return total
	})
}

func cumulativeSum[T float](in [][]T) ([]T, rowBackward[T]) {
	return prefixSums(in[0]), func(dy []T, grads [][]T, m Mistake) {
		if m == noTranspose {
			copy(grads[0], prefixSums(dy))
			return
		}
		var total T
		for j := len(dy) - 1; j >= 0; j-- {
			grads[0][j] = total + term(dy[j], m == offByOne)
			total += dy[j]
		}
	}
}

func cumulativeProduct[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	products := []T{1}
	for j, v := range x {
		products = append(products, products[j]*v)
	}
	return products[1:], func(dy []T, grads [][]T, m Mistake) {
		var carried T
		for j := len(x) - 1; j >= 0; j-- {
			carried = dy[j] + term(carried, m == truncated)
			grads[0][j] = carried * products[j]
			carried *= x[j]
		}
	}
}

func logCumSumExp[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	y := []T{x[0]}
	for j, v := range x[1:] {
		y = append(y, max(y[j], v)+log1p(exp(-abs(y[j]-v))))
	}
	return y, func(dy []T, grads [][]T, m Mistake) {
		var carried T
		for j := len(x) - 1; j > 0; j-- {
			carried = dy[j] + term(carried, m == truncated)
			grads[0][j] = carried * sigmoid(x[j]-y[j-1])
			carried *= factor(sigmoid(y[j-1]-x[j]), m == droppedFactor)
		}
		grads[0][0] = dy[0] + carried
	}
}

// movingAverage is the exponential one, with a learnt decay.
func movingAverage[T float](in [][]T) ([]T, rowBackward[T]) {
	x, decay := in[0], in[1][0]
	states := []T{0}
	for j, v := range x {
		states = append(states, decay*states[j]+(1-decay)*v)
	}
	return states[1:], func(dy []T, grads [][]T, m Mistake) {
		var carried T
		for j := len(x) - 1; j >= 0; j-- {
			carried = dy[j] + decay*carried
			grads[0][j] = carried * factor(1-decay, m == droppedFactor)
			grads[1][0] += carried * (states[j] - term(x[j], m == droppedTerm))
		}
	}
}

// advantages is generalised advantage estimation, from rewards and values.
func advantages[T float](in [][]T) ([]T, rowBackward[T]) {
	const gamma, lambda = 0.99, 0.95
	rewards, values := in[0], in[1]
	y := make([]T, len(rewards))
	var nextValue, nextAdvantage T
	for j := len(y) - 1; j >= 0; j-- {
		y[j] = rewards[j] + gamma*nextValue - values[j] + gamma*lambda*nextAdvantage
		nextValue = values[j]
		nextAdvantage = y[j]
	}
	return y, func(dy []T, grads [][]T, m Mistake) {
		var previous T
		for j := range dy {
			current := dy[j] + factor[T](gamma, m == wrongConstant)*lambda*previous
			grads[0][j] = current
			grads[1][j] = term(gamma*previous, m == droppedTerm) - current
			previous = current
		}
	}
}

// selectiveScan is the recurrence h = exp(−Δ)·h + Δ·x of a state-space model, where Δ is a softplus.
func selectiveScan[T float](in [][]T) ([]T, rowBackward[T]) {
	x, steps := in[0], apply(in[1], softplus)
	states := []T{0}
	for j, step := range steps {
		states = append(states, exp(-step)*states[j]+step*x[j])
	}
	return states[1:], func(dy []T, grads [][]T, m Mistake) {
		var carried T
		for j := len(x) - 1; j >= 0; j-- {
			carried += dy[j]
			decay := exp(-steps[j])
			before := states[either(j, j+1, m == offByOne)]
			grads[0][j] = carried * steps[j]
			grads[1][j] = carried * (x[j] - term(decay*before, m == droppedTerm)) * sigmoid(in[1][j])
			carried *= decay
		}
	}
}

// elmanRNN is h = tanh(x + W·h), with one row for each step. Its truncated backward goes back 4 steps at most.
func elmanRNN[T float](in []matrix[T]) (matrix[T], backward[T]) {
	x, w := in[0], in[1]
	states := zeros[T](1, x.cols())
	for t, row := range x {
		total := w.mulVector(states[t])
		addTo(total, 1, row)
		states = append(states, apply(total, tanh))
	}
	return states[1:], func(dy matrix[T], grads []matrix[T], m Mistake) {
		back := adjoint(w, m)
		carried := make([]T, x.cols())
		for t := len(x) - 1; t >= 0; t-- {
			addTo(carried, 1, dy[t])
			for j, h := range states[t+1] {
				grads[0][t][j] = carried[j] * (1 - h*h)
				addTo(grads[1][j], grads[0][t][j], states[t])
			}
			carried = back.mulVector(grads[0][t])
			if m == truncated && t%4 == 1 {
				clear(carried)
			}
		}
	}
}

func runningMaximum[T float](in [][]T) ([]T, rowBackward[T]) {
	x := in[0]
	winners := make([]int, len(x))
	for j := 1; j < len(x); j++ {
		winners[j] = winners[j-1]
		if x[j] > x[winners[j]] {
			winners[j] = j
		}
	}
	return tabulate(len(x), func(j int) T { return x[winners[j]] }), func(dy []T, grads [][]T, m Mistake) {
		for j, winner := range winners {
			grads[0][winner] = term(grads[0][winner], m == overwritten) + dy[j]
		}
	}
}

// crfPartition is the forward algorithm of a linear-chain CRF, in logarithms. transitions[j][i] scores
// the step from tag i to tag j.
func crfPartition[T float](in []matrix[T]) (matrix[T], backward[T]) {
	emissions, transitions := in[0], in[1]
	alpha := emissions.clone()
	arrivals := func(step, tag int, scores matrix[T]) []T {
		return tabulate(len(scores), func(i int) T { return alpha[step-1][i] + scores[tag][i] })
	}
	for step := 1; step < len(alpha); step++ {
		for tag := range transitions {
			alpha[step][tag] += logSumExp(arrivals(step, tag, transitions))
		}
	}
	last := len(alpha) - 1
	return matrix[T]{{logSumExp(alpha[last])}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		scores := either(transitions, transitions.transposed(), m == noTranspose)
		grads[0][last] = scaled(softmax(alpha[last]), dy[0][0])
		for step := last; step > 0; step-- {
			for tag, d := range grads[0][step] {
				origins := softmax(arrivals(step, tag, scores))
				addTo(grads[0][step-1], d, origins)
				if m == overwritten {
					clear(grads[1][tag])
				}
				addTo(grads[1][tag], d, origins)
			}
		}
	}
}

// softTimeWarping is soft-DTW: the soft minimum of the costs of all paths through a matrix.
// Its otherFormula follows only the best path.
func softTimeWarping[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const gamma = 0.1
	rows, cols := len(in[0]), in[0].cols()
	// The table has a border above and to the left, which a path can leave only at the corner.
	totals := zeros[T](rows+1, cols+1).apply(func(T) T { return T(math.Inf(1)) })
	totals[0][0] = 0
	arrivals := func(i, j int) []T { return scaled([]T{totals[i][j], totals[i][j+1], totals[i+1][j]}, -1/gamma) }
	for i, costs := range in[0] {
		for j, cost := range costs {
			totals[i+1][j+1] = cost - gamma*logSumExp(arrivals(i, j))
		}
	}
	return matrix[T]{{totals[rows][cols]}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dTotals := zeros[T](rows+1, cols+1)
		dTotals[rows][cols] = dy[0][0]
		for i := rows - 1; i >= 0; i-- {
			for j := cols - 1; j >= 0; j-- {
				d := dTotals[i+1][j+1]
				grads[0][i][j] = d
				origins := softmax(arrivals(i, j))
				if m == otherFormula {
					best := slices.Max(origins)
					origins = apply(origins, func(p T) T { return indicator[T](p == best) })
				}
				dTotals[i][j] += d * origins[0]
				dTotals[i][j+1] += d * origins[1]
				dTotals[i+1][j] = term(dTotals[i+1][j], m == overwritten) + d*origins[2]
			}
		}
	}
}

// kalmanFilter tracks a random walk. It takes readings, and the logarithms of the variances of a step
// and of a reading. Its truncated backward does not go through the variance of the estimate.
func kalmanFilter[T float](in [][]T) ([]T, rowBackward[T]) {
	readings := in[0]
	stepVariance, readingVariance := exp(in[1][0]), exp(in[2][0])
	estimates := []T{0}
	priors := make([]T, len(readings))
	variance := T(1)
	for t, reading := range readings {
		priors[t] = variance + stepVariance
		gain := priors[t] / (priors[t] + readingVariance)
		estimates = append(estimates, estimates[t]+gain*(reading-estimates[t]))
		variance = (1 - gain) * priors[t]
	}
	return estimates[1:], func(dy []T, grads [][]T, m Mistake) {
		var dEstimate, dVariance T
		for t := len(readings) - 1; t >= 0; t-- {
			total := priors[t] + readingVariance
			gain := priors[t] / total
			dEstimate += dy[t]
			dGain := dEstimate*(readings[t]-estimates[t]) - dVariance*priors[t]
			dPrior := dVariance*(1-gain) + dGain*(1-term(gain, m == droppedTerm))/total
			grads[0][t] = dEstimate * gain
			grads[1][0] += dPrior * stepVariance
			grads[2][0] -= dGain * gain / total * factor(readingVariance, m == droppedFactor)
			dEstimate *= 1 - gain
			dVariance = term(dPrior, m == truncated)
		}
	}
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
