package corpus

import (
	"math/rand/v2"
	"slices"
)

var heldOutAlgorithms = []Op{
	{
		Name: "HistogramSample", code: byRow(histogramSample, histogramSample), large: extent{32, 64}, Kinked: true, padded: true,
		operands: []operand{batch(probabilities), uniformNoise}, mistakes: []Mistake{droppedTerm, offByOne, overwritten},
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

// histogramSample draws places from 0 to 1 by the weights of equal bins, as NeRF's hierarchical sampling
// does. Its droppedTerm takes the total of the weights for a constant.
func histogramSample[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-5
	masses, noise := shifted(in[0], epsilon), in[1]
	binCount := T(len(masses))
	total := sum(masses)
	chances := scaled(masses, 1/total)
	below := append([]T{0}, prefixSums(chances)...)
	locate := func(u T) (bin int, share, chance T) {
		above, _ := slices.BinarySearch(below, u)
		bin = min(max(above-1, 0), len(chances)-1)
		chance = max(chances[bin], epsilon)
		return bin, (u - below[bin]) / chance, chance
	}
	y := apply(noise, func(u T) T {
		bin, share, _ := locate(u)
		return (T(bin) + share) / binCount
	})
	return y, func(dy []T, grads [][]T, m Mistake) {
		dChances := make([]T, len(chances))
		for j, u := range noise {
			bin, share, chance := locate(u)
			dBelow := -dy[j] / (binCount * chance)
			for k := range either(bin, bin+1, m == offByOne) {
				dChances[k] += dBelow
			}
			if chance > epsilon {
				dChances[bin] = term(dChances[bin], m == overwritten) + dBelow*share
			}
		}
		byTotal := term(dot(dChances, chances), m == droppedTerm)
		addTo(grads[0], 1/total, shifted(dChances, -byTotal))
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
