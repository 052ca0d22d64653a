package corpus

import (
	"math"
	"slices"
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
