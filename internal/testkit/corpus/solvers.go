package corpus

import (
	"math/rand/v2"
	"slices"
)

// A solver that does not converge gives NaN.
var solvers = []Op{
	{
		Name: "KeplerEquation", code: byElement(keplerEquation, keplerEquation), large: largeCubic,
		operands: []operand{batch(uniform(-3, 3))}, mistakes: []Mistake{otherFormula, wrongSign},
	},
	{
		Name: "LambertW", code: byElement(lambertW, lambertW), large: largeCubic,
		operands: []operand{batch(uniform(0.1, 10))}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "NewtonCubic", code: byElement(newtonCubic, newtonCubic), Approximate: true,
		operands: []operand{batch(normal(0, 3))}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "Bisection", code: byElement(bisection, bisection), large: largeCubic,
		operands: []operand{batch(normal(0, 2))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "Sinkhorn", code: whole(sinkhorn, sinkhorn), large: largeCubic,
		operands: []operand{batch(uniform(0, 1))}, mistakes: []Mistake{truncated, droppedFactor},
	},
	{
		Name: "JacobiIteration", code: whole(jacobiIteration, jacobiIteration), large: largeCubic,
		operands: []operand{square(dominantDiagonal), perColumn(standard)}, mistakes: []Mistake{truncated, droppedTerm},
	},
	{
		Name: "RidgeByConjugateGradients", code: whole(ridge, ridge), large: largeCubic, Approximate: true,
		operands: []operand{square(dominantDiagonal), perColumn(standard)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "Equilibrium", code: whole(equilibrium, equilibrium), large: largeCubic, Approximate: true,
		operands: []operand{square(weights), perColumn(standard)}, mistakes: []Mistake{truncated, noTranspose},
	},
	{
		Name: "ISTA", code: whole(ista, ista), large: largeCubic, Kinked: true,
		operands: []operand{square(weights), perColumn(standard)}, mistakes: []Mistake{noMask, truncated},
	},
	{
		Name: "GeometricMedian", code: whole(geometricMedian, geometricMedian), large: largeCubic,
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm, truncated, wrongPower},
	},
	{
		Name: "ImpliedVolatility", code: byRow(impliedVolatility, impliedVolatility), large: largeCubic, Approximate: true,
		operands: []operand{batch(callPrices), parameter(uniform(0.02, 0.04)), data(perColumn(strikeLadder))},
		mistakes: []Mistake{droppedFactor, wrongSign, otherFormula},
	},
	{
		Name: "ValueIteration", code: whole(valueIteration, valueIteration), large: largeCubic, Kinked: true,
		operands: []operand{batch(standard), parameter(uniform(0.85, 0.95))},
		mistakes: []Mistake{overwritten, otherFormula, droppedFactor, offByOne},
	},
}

const mostIterations = 100

// newton takes steps from a start until one is as small as rounding.
func newton[T float](x T, step func(x T) T) T {
	for range mostIterations {
		change := step(x)
		x -= change
		if abs(change) <= 8*machineEpsilon[T]()*abs(x) {
			return x
		}
	}
	return nan[T]()
}

// keplerEquation solves M = E − e·sin E for E. Its otherFormula takes the slope at M.
func keplerEquation[T float](meanAnomaly T, m Mistake) (y, slope T) {
	const eccentricity = 0.4
	y = newton(meanAnomaly, func(e T) T { return (e - eccentricity*sin(e) - meanAnomaly) / (1 - eccentricity*cos(e)) })
	bend := eccentricity * cos(either(y, meanAnomaly, m == otherFormula))
	return y, 1 / (1 - either(bend, -bend, m == wrongSign))
}

// lambertW solves w·exp(w) = x.
func lambertW[T float](x T, m Mistake) (y, slope T) {
	y = newton(log1p(x), func(w T) T { return (w - x*exp(-w)) / (1 + w) })
	return y, exp(-y) / (1 + term(y, m == droppedTerm))
}

// newtonCubic solves y³ + y = x to a tolerance, and has the slope of the exact root.
func newtonCubic[T float](x T, m Mistake) (y, slope T) {
	const tolerance = 1e-6
	for range mostIterations {
		residual := y*y*y + y - x
		if abs(residual) < tolerance*max(abs(x), 1) {
			return y, 1 / (3*y*y + term[T](1, m == droppedTerm))
		}
		y -= residual / (3*y*y + 1)
	}
	return nan[T](), nan[T]()
}

// bisection inverts y + y/(1 + y²), to the last place. Its otherFormula forgets to invert the slope.
func bisection[T float](x T, m Mistake) (y, slope T) {
	const halvings = 60
	low, high := -abs(x), abs(x)
	for range halvings {
		y = (low + high) / 2
		if y+y/(1+y*y) < x {
			low = y
		} else {
			high = y
		}
	}
	forwardSlope := 1 + (1-y*y)/((1+y*y)*(1+y*y))
	return y, either(1/forwardSlope, forwardSlope, m == otherFormula)
}

// sinkhorn turns costs into a transport plan, by scaling rows and columns in turn.
func sinkhorn[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const scalings, temperature, epsilon = 10, 0.2, 1e-8
	kernel := in[0].apply(func(cost T) T { return exp(-cost / temperature) })
	plans := make([]matrix[T], scalings) // each has rows that add up to 1
	totals := make([][]T, scalings)
	plan := kernel
	for k := range plans {
		totals[k] = tabulate(len(plan), func(i int) T { return sum(plan[i]) + epsilon })
		plans[k] = tabulate(len(plan), func(i int) []T { return scaled(plan[i], 1/totals[k][i]) })
		plan = plans[k].transposed()
	}
	return plan, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for k := scalings - 1; k >= 0; k-- {
			dy = dy.transposed()
			isDetached := m == truncated && k < scalings-2
			for i, row := range dy {
				dy[i] = scaled(shifted(row, -term(dot(row, plans[k][i]), isDetached)), 1/totals[k][i])
			}
		}
		grads[0] = dy.times(kernel).scaled(-1 / factor[T](temperature, m == droppedFactor))
	}
}

// jacobiIteration takes a fixed number of steps towards the x of a·x = b, and is differentiated through them.
func jacobiIteration[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const steps = 8
	a, b := in[0], in[1][0]
	states := zeros[T](steps+1, len(b))
	for t := range steps {
		for i, x := range states[t] {
			states[t+1][i] = x + (b[i]-dot(a[i], states[t]))/a[i][i]
		}
	}
	return states[steps:], func(dy matrix[T], grads []matrix[T], m Mistake) {
		carried := slices.Clone(dy[0])
		for t := steps - 1; t >= either(0, steps-2, m == truncated); t-- {
			dResidual := tabulate(len(b), func(i int) T { return carried[i] / a[i][i] })
			for i, d := range dResidual {
				addTo(grads[0][i], -d, states[t])
				grads[0][i][i] -= term(d*(states[t+1][i]-states[t][i]), m == droppedTerm)
				grads[1][0][i] += d
				addTo(carried, -d, a[i])
			}
		}
	}
}

// conjugateGradients solves multiply(x) = b to a tolerance.
func conjugateGradients[T float](multiply func([]T) []T, b []T) []T {
	const tolerance = 1e-5
	x := make([]T, len(b))
	residual := slices.Clone(b)
	direction := slices.Clone(b)
	for range mostIterations {
		squared := dot(residual, residual)
		if squared <= tolerance*tolerance*dot(b, b) {
			return x
		}
		image := multiply(direction)
		step := squared / dot(direction, image)
		addTo(x, step, direction)
		addTo(residual, -step, image)
		direction = scaled(direction, dot(residual, residual)/squared)
		addTo(direction, 1, residual)
	}
	return scaled(x, nan[T]())
}

// ridge solves (AᵀA + I)·x = b, and has the gradient of the exact solution.
func ridge[T float](in []matrix[T]) (matrix[T], backward[T]) {
	a, transposed := in[0], in[0].transposed()
	multiply := func(v []T) []T {
		image := transposed.mulVector(a.mulVector(v))
		addTo(image, 1, v)
		return image
	}
	x := conjugateGradients(multiply, in[1][0])
	return matrix[T]{x}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		db := conjugateGradients(multiply, dy[0])
		grads[0] = outer(a.mulVector(x), db).scaled(-1)
		if m != droppedTerm {
			grads[0] = grads[0].plus(outer(a.mulVector(db), x).scaled(-1))
		}
		grads[1][0] = db
	}
}

// fixedPoint repeats a step, from zeros, until it changes no element by more than a tolerance.
func fixedPoint[T float](n int, step func([]T) []T) []T {
	const tolerance = 1e-5
	x := make([]T, n)
	for range mostIterations {
		next := step(x)
		if slices.Max(apply(minus(next, x), abs)) < tolerance {
			return next
		}
		x = next
	}
	return scaled(x, nan[T]())
}

// equilibrium is the z = tanh(W·z + x) of a deep equilibrium model, with the implicit gradient.
func equilibrium[T float](in []matrix[T]) (matrix[T], backward[T]) {
	w, x := in[0], in[1][0]
	z := fixedPoint(len(x), func(z []T) []T {
		total := w.mulVector(z)
		addTo(total, 1, x)
		return apply(total, tanh)
	})
	return matrix[T]{z}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		slopes := apply(z, func(v T) T { return 1 - v*v })
		back := adjoint(w, m)
		dx := fixedPoint(len(x), func(d []T) []T {
			total := slices.Clone(dy[0])
			addTo(total, term[T](1, m == truncated), back.mulVector(d))
			return times(total, slopes)
		})
		grads[0] = outer(dx, z)
		grads[1][0] = dx
	}
}

// ista takes steps z = shrink(S·z + b) of sparse coding, and is differentiated through them.
func ista[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const steps, threshold = 5, 0.4
	s, b := in[0], in[1][0]
	states := zeros[T](steps+1, len(b))
	for t := range steps {
		for i := range b {
			v := dot(s[i], states[t]) + b[i]
			states[t+1][i] = sign(v) * max(abs(v)-threshold, 0)
		}
	}
	return states[steps:], func(dy matrix[T], grads []matrix[T], m Mistake) {
		carried := dy[0]
		for t := steps - 1; t >= either(0, steps-1, m == truncated); t-- {
			earlier := make([]T, len(b))
			for i, d := range carried {
				if states[t+1][i] != 0 || m == noMask {
					addTo(grads[0][i], d, states[t])
					grads[1][0][i] += d
					addTo(earlier, d, s[i])
				}
			}
			carried = earlier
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

// All options are on one share, and expire on one day.
const (
	spotPrice     = 100
	yearsToExpiry = 0.5
)

// strikeLadder rises evenly from a little below the spot price to a little above it.
func strikeLadder(_ *rand.Rand, _, col int, e extent) float64 {
	return spotPrice * (0.9 + 0.3*float64(col)/float64(e.cols))
}

func callPrices(rng *rand.Rand, row, col int, e extent) float64 {
	volatility := uniform(0.15, 0.5)(rng, row, col, e)
	price, _, _ := blackScholes(volatility, 0.03, strikeLadder(rng, row, col, e), Right)
	return price
}

// blackScholes is the price of a European call, with its slopes by the volatility and by the interest rate.
// Its otherFormula takes the density at d₂ in place of d₁.
func blackScholes[T float](volatility, rate, strike T, m Mistake) (price, vega, rho T) {
	rootOfTime := sqrt[T](yearsToExpiry)
	spread := volatility * rootOfTime
	discountedStrike := strike * exp(-rate*yearsToExpiry)
	d1 := log(spotPrice/discountedStrike)/spread + spread/2
	d2 := d1 - spread
	payment := discountedStrike * normalCDF(d2)
	price = spotPrice*normalCDF(d1) - payment
	vega = spotPrice * normalDensity(either(d1, d2, m == otherFormula)) * factor(rootOfTime, m == droppedFactor)
	return price, vega, yearsToExpiry * payment
}

// volatilityOf uses Newton's method, to a tolerance. A price that no volatility explains gives NaN.
func volatilityOf[T float](price, rate, strike T) T {
	const guess, lowest, highest, tolerance = 0.3, 1e-4, 5, 1e-5
	volatility := T(guess)
	for range mostIterations {
		modelled, vega, _ := blackScholes(volatility, rate, strike, Right)
		change := (modelled - price) / vega
		volatility = clip(volatility-change, lowest, highest)
		if abs(change) < tolerance {
			return volatility
		}
	}
	return nan[T]()
}

// impliedVolatility takes prices of calls, the interest rate and the strikes. It has the gradient of the exact root.
func impliedVolatility[T float](in [][]T) ([]T, rowBackward[T]) {
	prices, rate, strikes := in[0], in[1][0], in[2]
	y := tabulate(len(prices), func(j int) T { return volatilityOf(prices[j], rate, strikes[j]) })
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, volatility := range y {
			_, vega, rho := blackScholes(volatility, rate, strikes[j], m)
			grads[0][j] = dy[j] / vega
			grads[1][0] += either(-rho, rho, m == wrongSign) * grads[0][j]
		}
	}
}

// bestMove returns the neighbour of a cell that has the highest value. A move into a wall stays in the cell.
func bestMove[T float](values []T, cell int, grid extent) int {
	row, col := cell/grid.cols, cell%grid.cols
	up := max(row-1, 0)*grid.cols + col
	down := min(row+1, grid.rows-1)*grid.cols + col
	left := row*grid.cols + max(col-1, 0)
	right := row*grid.cols + min(col+1, grid.cols-1)
	best := up
	for _, next := range [...]int{down, left, right} {
		if values[next] > values[best] {
			best = next
		}
	}
	return best
}

// valueIteration plans on a grid, as a value iteration network does, and is differentiated through its sweeps.
// It takes the rewards and the discount. Its otherFormula keeps only the moves of the last sweep.
func valueIteration[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const sweeps = 10
	grid := extent{len(in[0]), in[0].cols()}
	rewards, discount := in[0].elements(), in[1][0][0]
	values := zeros[T](sweeps+1, len(rewards))
	moves := make([][]int, sweeps)
	for t := range sweeps {
		moves[t] = tabulate(len(rewards), func(cell int) int { return bestMove(values[t], cell, grid) })
		for cell, next := range moves[t] {
			values[t+1][cell] = rewards[cell] + discount*values[t][next]
		}
	}
	return asMatrix(values[sweeps], grid.cols), func(dy matrix[T], grads []matrix[T], m Mistake) {
		dRewards := make([]T, len(rewards))
		carried := dy.elements()
		for t := sweeps - 1; t >= 0; t-- {
			addTo(dRewards, 1, carried)
			before := values[either(t, t+1, m == offByOne)]
			earlier := make([]T, len(rewards))
			for cell, next := range moves[either(t, sweeps-1, m == otherFormula)] {
				dNext := carried[cell] * factor(discount, m == droppedFactor)
				earlier[next] = term(earlier[next], m == overwritten) + dNext
				grads[1][0][0] += carried[cell] * before[next]
			}
			carried = earlier
		}
		grads[0] = asMatrix(dRewards, grid.cols)
	}
}
