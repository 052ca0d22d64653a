package corpus

import (
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var heldOutAlgorithms = []Op{
	{
		Name: "TridiagonalSolve", code: byRow(tridiagonalSolve, tridiagonalSolve), large: extent{8, 200}, padded: true,
		operands: []operand{batch(standard), offDiagonal, perColumn(uniform(2, 3)), offDiagonal},
		mistakes: []Mistake{noTranspose, wrongSign, offByOne, overwritten},
	},
	{
		Name: "NewtonSchulz", code: whole(newtonSchulz, newtonSchulz), large: extent{16, 32},
		operands: []operand{batch(standard)}, mistakes: []Mistake{droppedTerm, noTranspose, truncated},
	},
	{
		Name: "SplineFlowSample", code: byRow(splineFlowSample, splineFlowSample), large: extent{48, 16}, Kinked: true, padded: true,
		operands: []operand{batch(standard), batch(standard), innerKnots, uniformNoise},
		mistakes: []Mistake{droppedTerm, droppedFactor, offByOne},
	},
	{
		Name: "NeoHookeanEnergy", code: byRow(neoHookeanEnergy, neoHookeanEnergy), large: extent{200, 9},
		operands: []operand{deformations, parameter(uniform(3e4, 4e4)), parameter(uniform(1e5, 1.5e5))},
		mistakes: []Mistake{noTranspose, droppedFactor, droppedTerm, wrongConstant},
	},
	{
		Name: "PageRank", code: whole(pageRank, pageRank), large: largeCubic, Approximate: true,
		operands: []operand{square(uniform(0.05, 2)), parameter(uniform(0.8, 0.9))},
		mistakes: []Mistake{truncated, noTranspose, droppedTerm, droppedFactor},
	},
}

var offDiagonal = operand{draw: uniform(-1, -0.3), shape: func(e extent) tensor.Shape { return tensor.Shape{e.cols - 1} }}

// thomas solves a tridiagonal system without pivoting.
func thomas[T float](lower, diagonal, upper, b []T) []T {
	pivots := slices.Clone(diagonal)
	x := slices.Clone(b)
	last := len(x) - 1
	for i := range last {
		multiple := lower[i] / pivots[i]
		pivots[i+1] -= multiple * upper[i]
		x[i+1] -= multiple * x[i]
	}
	x[last] /= pivots[last]
	for i := last - 1; i >= 0; i-- {
		x[i] = (x[i] - upper[i]*x[i+1]) / pivots[i]
	}
	return x
}

// tridiagonalSolve takes a right-hand side in each row, and the lower, main and upper diagonals.
func tridiagonalSolve[T float](in [][]T) ([]T, rowBackward[T]) {
	lower, diagonal, upper := in[1], in[2], in[3]
	x := thomas(lower, diagonal, upper, in[0])
	return x, func(dy []T, grads [][]T, m Mistake) {
		adjointLower := either(upper, lower, m == noTranspose)
		adjointUpper := either(lower, upper, m == noTranspose)
		db := thomas(adjointLower, diagonal, adjointUpper, dy)
		copy(grads[0], db)
		if m == overwritten {
			clear(grads[2])
		}
		addTo(grads[2], either[T](-1, 1, m == wrongSign), times(db, x))
		for i := range lower {
			grads[1][i] -= db[i+1] * x[either(i, i+1, m == offByOne)]
			grads[3][i] -= db[i] * x[i+1]
		}
	}
}

// quinticStep moves the singular values of x towards 1. Its backward returns the gradient of x.
func quinticStep[T float](x matrix[T]) (next matrix[T], back func(dNext matrix[T], m Mistake) matrix[T]) {
	const linear, cubic, quintic = 3.4445, -4.7750, 2.0315
	gram := x.mul(x.transposed())
	mixer := gram.scaled(cubic).plus(gram.mul(gram).scaled(quintic))
	next = x.scaled(linear).plus(mixer.mul(x))
	return next, func(dNext matrix[T], m Mistake) matrix[T] {
		dMixer := dNext.mul(x.transposed())
		bySquare := dMixer.mul(gram).plus(gram.mul(dMixer))
		dGram := dMixer.scaled(cubic).plus(bySquare.scaled(quintic))
		byGram := dGram.plus(adjoint(dGram, m)).mul(x)
		return dNext.scaled(linear).plus(mixer.mul(dNext)).plus(byGram)
	}
}

// newtonSchulz makes the rows of a matrix roughly orthonormal, as the Muon optimiser does, and is
// differentiated through its steps. Its droppedTerm takes the norm of the matrix for a constant.
func newtonSchulz[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const steps, epsilon = 5, 1e-7
	norm := euclidean(in[0].elements())
	start := in[0].scaled(1 / (norm + epsilon))
	y := start
	backs := make([]func(matrix[T], Mistake) matrix[T], steps)
	for t := range steps {
		y, backs[t] = quinticStep(y)
	}
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		carried := dy
		for _, back := range slices.Backward(backs) {
			carried = back(carried, m)
			if m == truncated {
				break
			}
		}
		grads[0] = carried.scaled(1 / (norm + epsilon))
		if norm > 0 && m != droppedTerm {
			dNorm := -dot(grads[0].elements(), start.elements())
			grads[0] = grads[0].plus(in[0].scaled(dNorm / norm))
		}
	}
}

// innerKnots has an element between each two bins of a row.
var innerKnots = operand{draw: standard, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows, e.cols - 1} }}

// splineBins divides the unit interval by a softmax, and keeps every bin from vanishing.
// Its backward returns the gradient of the logits.
func splineBins[T float](logits []T) (sizes, knots []T, back func(dSizes []T) []T) {
	const smallestBin = 1e-3
	free := 1 - smallestBin*T(len(logits))
	portions := softmax(logits)
	sizes = shifted(scaled(portions, free), smallestBin)
	knots = append([]T{0}, prefixSums(sizes)...)
	return sizes, knots, func(dSizes []T) []T { return softmaxBackward(portions, scaled(dSizes, free), Right) }
}

// splinePiece holds what fixes a value of a rational quadratic in its bin, or the gradient of each.
type splinePiece[T float] struct{ position, secant, leftSlope, rightSlope T }

// rise returns the share of the bin's height that the curve has reached.
func (p splinePiece[T]) rise() (share T, back func(dShare T) splinePiece[T]) {
	bump := p.position * (1 - p.position)
	bend := p.leftSlope + p.rightSlope - 2*p.secant
	numerator := p.secant*p.position*p.position + p.leftSlope*bump
	denominator := p.secant + bend*bump
	share = numerator / denominator
	return share, func(dShare T) splinePiece[T] {
		dNumerator := dShare / denominator
		dDenominator := -dNumerator * share
		dBump := dNumerator*p.leftSlope + dDenominator*bend
		return splinePiece[T]{
			position:   2*dNumerator*p.secant*p.position + dBump*(1-2*p.position),
			secant:     dNumerator*p.position*p.position + dDenominator*(1-2*bump),
			leftSlope:  (dNumerator + dDenominator) * bump,
			rightSlope: dDenominator * bump,
		}
	}
}

// splineFlowSample sends uniform noise through the rational quadratic spline of a neural spline flow. It takes
// the unconstrained widths, heights and inner slopes. Its droppedTerm takes each bin's secant for a constant.
func splineFlowSample[T float](in [][]T) ([]T, rowBackward[T]) {
	const smallestSlope = 1e-3
	widths, lefts, widthsBack := splineBins(in[0])
	heights, bottoms, heightsBack := splineBins(in[1])
	innerSlopes := shifted(apply(in[2], softplus), smallestSlope)
	slopes := slices.Concat([]T{1}, innerSlopes, []T{1})
	noise := in[3]
	locate := func(u T) (int, splinePiece[T]) {
		bin, _ := slices.BinarySearch(lefts[1:len(widths)], u)
		return bin, splinePiece[T]{
			position:   (u - lefts[bin]) / widths[bin],
			secant:     heights[bin] / widths[bin],
			leftSlope:  slopes[bin],
			rightSlope: slopes[bin+1],
		}
	}
	y := apply(noise, func(u T) T {
		bin, piece := locate(u)
		share, _ := piece.rise()
		return bottoms[bin] + heights[bin]*share
	})
	return y, func(dy []T, grads [][]T, m Mistake) {
		dWidths := make([]T, len(widths))
		dHeights := make([]T, len(heights))
		dSlopes := make([]T, len(slopes))
		for j, u := range noise {
			bin, piece := locate(u)
			share, back := piece.rise()
			dPiece := back(dy[j] * heights[bin])
			dSecant := term(dPiece.secant, m == droppedTerm)
			dWidths[bin] -= (dSecant*piece.secant + dPiece.position*piece.position) / widths[bin]
			dHeights[bin] += dy[j]*share + dSecant/widths[bin]
			dSlopes[bin] += dPiece.leftSlope
			dSlopes[bin+1] += dPiece.rightSlope
			for earlier := range either(bin, bin+1, m == offByOne) {
				dWidths[earlier] -= dPiece.position / widths[bin]
				dHeights[earlier] += dy[j]
			}
		}
		copy(grads[0], widthsBack(dWidths))
		copy(grads[1], heightsBack(dHeights))
		for k, raw := range in[2] {
			grads[2][k] = dSlopes[k+1] * factor(sigmoid(raw), m == droppedFactor)
		}
	}
}

// deformations has a 3×3 deformation gradient in each row, at a moderate strain.
var deformations = operand{
	shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows, 9} },
	draw: func(rng *rand.Rand, _, col int, _ extent) float64 {
		return indicator[float64](col/3 == col%3) + 0.1*rng.NormFloat64()
	},
}

// neoHookeanEnergy is the strain energy density of a compressible solid. It takes a deformation gradient and
// Lamé's μ and λ, in pascals. An inverted element gives NaN. Its droppedFactor is the slope of the logarithm.
func neoHookeanEnergy[T float](in [][]T) ([]T, rowBackward[T]) {
	f, mu, lambda := asMatrix(in[0], 3), in[1][0], in[2][0]
	cofactors := matrix[T]{cross(f[1], f[2]), cross(f[2], f[0]), cross(f[0], f[1])}
	volume := dot(f[0], cofactors[0])
	logVolume := log(volume)
	shear := (dot(in[0], in[0])-3)/2 - logVolume
	dilation := logVolume * logVolume / 2
	return []T{mu*shear + lambda*dilation}, func(dy []T, grads [][]T, m Mistake) {
		byDilation := either[T](1, 2, m == wrongConstant) * lambda * logVolume
		dLogVolume := dy[0] * (byDilation - term(mu, m == droppedTerm))
		dVolume := dLogVolume / factor(volume, m == droppedFactor)
		volumeSlopes := either(cofactors, cofactors.transposed(), m == noTranspose)
		addTo(grads[0], dy[0]*mu, in[0])
		addTo(grads[0], dVolume, volumeSlopes.elements())
		grads[1][0] += dy[0] * shear
		grads[2][0] += dy[0] * dilation
	}
}

// stationaryRanks uses power iteration, to a tolerance. It gives NaN if that does not converge.
func stationaryRanks[T float](transitions matrix[T], damping T) []T {
	const tolerance = 1e-6
	count := T(len(transitions))
	incoming := transitions.transposed()
	ranks := slices.Repeat([]T{1 / count}, len(transitions))
	for range mostIterations {
		next := shifted(scaled(incoming.mulVector(ranks), damping), (1-damping)/count)
		change := mean(apply(minus(next, ranks), abs))
		if change < tolerance {
			return next
		}
		ranks = next
	}
	return scaled(ranks, nan[T]())
}

// pageRank takes the weights of the links from each row to each column, and the damping. It has the gradient
// of the exact fixed point. A negative weight, or a damping outside [0, 1), gives NaN. Its droppedTerm takes
// the total of each node's links for a constant.
func pageRank[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const epsilon = 1e-12
	links, damping := in[0], in[1][0][0]
	totals := tabulate(len(links), func(i int) T { return sum(links[i]) + epsilon })
	transitions := make(matrix[T], len(links))
	for i, row := range links {
		transitions[i] = scaled(row, 1/totals[i])
	}
	ranks := stationaryRanks(transitions, damping)
	if slices.Min(links.elements()) < 0 || damping < 0 || damping >= 1 {
		ranks = scaled(ranks, nan[T]())
	}
	return matrix[T]{ranks}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		system := identity[T](len(links)).plus(transitions.scaled(-damping))
		resolvent, _ := gaussJordan(either(system, system.transposed(), m == noTranspose))
		dStep := either(resolvent.mulVector(dy[0]), dy[0], m == truncated)
		expected := transitions.mulVector(dStep)
		for i, rank := range ranks {
			flow := rank * factor(damping, m == droppedFactor) / totals[i]
			addTo(grads[0][i], flow, shifted(dStep, -term(expected[i], m == droppedTerm)))
		}
		grads[1][0][0] = dot(ranks, expected) - mean(dStep)
	}
}
