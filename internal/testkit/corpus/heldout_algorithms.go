package corpus

import (
	"math"
	"slices"
)

var heldOutAlgorithms = []Op{
	{
		Name: "GramSchmidt", code: whole(gramSchmidt, gramSchmidt), large: extent{24, 40},
		operands: []operand{batch(standard)}, mistakes: []Mistake{truncated, droppedTerm, wrongSign},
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
		Name: "ParticleDensity", code: whole(particleDensity, particleDensity), large: extent{120, 3},
		operands: []operand{batch(uniform(0, 1)), parameter(uniform(0.5, 0.6))}, mistakes: []Mistake{droppedTerm, droppedFactor, noMask},
	},
	{
		Name: "GeometricMedian", code: whole(geometricMedian, geometricMedian), large: largeCubic,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm, truncated, wrongPower},
	},
}

// gramSchmidt makes the rows orthonormal, by the modified method. Its truncated backward takes the
// earlier rows for constants.
func gramSchmidt[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const epsilon = 1e-8
	q := make(matrix[T], len(in[0]))
	rests := make([]matrix[T], len(q)) // rests[i][k] is row i without its parts along the first k rows
	for i, row := range in[0] {
		rests[i] = matrix[T]{row}
		for _, unit := range q[:i] {
			row = minus(row, scaled(unit, dot(row, unit)))
			rests[i] = append(rests[i], row)
		}
		q[i] = scaled(row, 1/(euclidean(row)+epsilon))
	}
	return q, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dq := dy.clone()
		for i := len(q) - 1; i >= 0; i-- {
			dRest := grads[0][i]
			size := euclidean(rests[i][i])
			addTo(dRest, 1/(size+epsilon), dq[i])
			if size > 0 && m != droppedTerm {
				addTo(dRest, -dot(q[i], dq[i])/size, q[i])
			}
			for k := i - 1; k >= 0; k-- {
				dAlong := -dot(dRest, q[k])
				if m != truncated {
					addTo(dq[k], -dot(rests[i][k], q[k]), dRest)
					addTo(dq[k], dAlong, rests[i][k])
				}
				addTo(dRest, either(dAlong, -dAlong, m == wrongSign), q[k])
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

// cubicSpline is the usual kernel of smoothed-particle hydrodynamics, which ends at 2.
func cubicSpline[T float](q T, m Mistake) (y, slope T) {
	if q < 1 {
		return 1 - 1.5*q*q + 0.75*q*q*q, 2.25*q*q - 3*q
	}
	rest := max(2-q, 0)
	return rest * rest * rest / 4, -0.75 * either(rest*rest, (2-q)*(2-q), m == noMask)
}

// particleDensity is the density at each particle of a fluid, up to a constant. It takes a position
// in each row, and the smoothing length.
func particleDensity[T float](in []matrix[T]) (matrix[T], backward[T]) {
	x, h := in[0], in[1][0][0]
	dimensions := T(x.cols())
	volume := pow(h, dimensions)
	densities := make([]T, len(x))
	for i := range x {
		for j := range x {
			weight, _ := cubicSpline(euclidean(minus(x[i], x[j]))/h, Right)
			densities[i] += weight / volume
		}
	}
	return matrix[T]{densities}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for i, dDensity := range dy[0] {
			grads[1][0][0] -= dDensity * dimensions * densities[i] / h
			for j := range x {
				offset := minus(x[i], x[j])
				distance := euclidean(offset)
				if distance == 0 {
					continue
				}
				_, slope := cubicSpline(distance/h, m)
				dDistance := dDensity * slope / volume / factor(h, m == droppedFactor)
				addTo(grads[0][i], dDistance/distance, offset)
				addTo(grads[0][j], -term(dDistance/distance, m == droppedTerm), offset)
				grads[1][0][0] -= dDistance * distance / h
			}
		}
	}
}

// geometricMedian takes steps of Weiszfeld's method from the mean of the rows, and is differentiated
// through them. Its droppedTerm takes the weights for constants.
func geometricMedian[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const steps, epsilon = 6, 1e-6
	x, columns := in[0], in[0].transposed()
	centres := matrix[T]{tabulate(len(columns), func(j int) T { return mean(columns[j]) })}
	distances := make(matrix[T], steps)
	portions := make(matrix[T], steps)
	for t := range steps {
		distances[t] = tabulate(len(x), func(i int) T { return max(euclidean(minus(x[i], centres[t])), epsilon) })
		nearness := apply(distances[t], func(d T) T { return 1 / d })
		portions[t] = scaled(nearness, 1/sum(nearness))
		centres = append(centres, columns.mulVector(portions[t]))
	}
	return centres[steps:], func(dy matrix[T], grads []matrix[T], m Mistake) {
		carried := dy[0]
		for t := steps - 1; t >= 0; t-- {
			earlier := make([]T, len(carried))
			for i, distance := range distances[t] {
				addTo(grads[0][i], portions[t][i], carried)
				if distance > epsilon && m != droppedTerm {
					dDistance := -portions[t][i] * dot(carried, minus(x[i], centres[t+1])) / factor(distance, m == wrongPower)
					offset := minus(x[i], centres[t])
					addTo(grads[0][i], dDistance/distance, offset)
					addTo(earlier, -term(dDistance/distance, m == truncated), offset)
				}
			}
			carried = earlier
		}
		for _, grad := range grads[0] {
			addTo(grad, 1/T(len(x)), carried)
		}
	}
}
