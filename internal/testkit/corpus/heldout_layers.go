package corpus

import "math/rand/v2"

var heldOutLayers = []Op{
	{
		Name: "FilterResponseNorm", code: whole(filterResponseNorm, filterResponseNorm), Kinked: true, padded: true,
		operands: []operand{batch(standard), gains, biases, perColumn(normal(-0.5, 0.2))},
		mistakes: []Mistake{noMask, droppedTerm, overwritten},
	},
	{
		Name: "DivisiveNorm", code: whole(divisiveNorm, divisiveNorm), large: largeCubic, Kinked: true, padded: true,
		operands: []operand{batch(normal(0, 2)), perColumn(uniform(0.5, 1.5)), square(couplings)},
		mistakes: []Mistake{droppedTerm, noTranspose, wrongConstant, noMask},
	},
	{
		Name: "ACON", code: byRow(acon, acon), padded: true,
		operands: []operand{batch(normal(0, 2)), gains, biases, perColumn(uniform(0.5, 2))},
		mistakes: []Mistake{droppedTerm, droppedFactor, wrongSign},
	},
	{
		Name: "MuLawEncoding", code: byElement(muLawEncoding, muLawEncoding), Kinked: true, padded: true,
		operands: []operand{batch(normal(0, 0.5))}, mistakes: []Mistake{noMask, wrongConstant, droppedFactor},
	},
}

// filterResponseNorm takes a channel in each column, and its gain, bias and learnt threshold.
// Its droppedTerm takes the channel's mean square for a constant.
func filterResponseNorm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const epsilon = 1e-6
	channels := in[0].transposed()
	gain, bias, threshold := in[1][0], in[2][0], in[3][0]
	count := T(channels.cols())
	roots := make([]T, len(channels))
	normalised := make(matrix[T], len(channels))
	y := make(matrix[T], len(channels))
	for c, x := range channels {
		roots[c] = sqrt(dot(x, x)/count + epsilon)
		normalised[c] = scaled(x, 1/roots[c])
		y[c] = apply(normalised[c], func(z T) T { return max(gain[c]*z+bias[c], threshold[c]) })
	}
	return y.transposed(), func(dy matrix[T], grads []matrix[T], m Mistake) {
		for c, z := range normalised {
			dAffine := make([]T, len(z))
			for i := range z {
				isAbove := y[c][i] > threshold[c]
				if isAbove || m == noMask {
					dAffine[i] = dy[i][c]
				}
				if !isAbove {
					grads[3][0][c] = term(grads[3][0][c], m == overwritten) + dy[i][c]
				}
			}
			grads[1][0][c] = dot(dAffine, z)
			grads[2][0][c] = sum(dAffine)
			along := term(dot(dAffine, z)/count, m == droppedTerm)
			for i := range z {
				grads[0][i][c] = gain[c] * (dAffine[i] - along*z[i]) / roots[c]
			}
		}
	}
}

// couplings start as a tenth of the identity. Training has pushed some of them below 0.
func couplings(rng *rand.Rand, row, col int, _ extent) float64 {
	return 0.1*indicator[float64](row == col) + 0.01 + 0.02*rng.NormFloat64()
}

// divisiveNorm is the xᵢ/√(βᵢ + Σγᵢⱼxⱼ²) of learnt image compression (GDN). It clips β and γ from below,
// so that the root is real. Its noMask forgets the clip of γ.
func divisiveNorm[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const lowestOffset = 1e-6
	x := in[0]
	offsets := apply(in[1][0], func(v T) T { return max(v, lowestOffset) })
	coupling := in[2].apply(func(v T) T { return max(v, 0) })
	squares := x.times(x)
	pooled := squares.mul(coupling.transposed())
	for _, row := range pooled {
		addTo(row, 1, offsets)
	}
	scales := pooled.apply(func(v T) T { return 1 / sqrt(v) })
	y := x.times(scales)
	return y, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dPooled := dy.times(y).times(scales).times(scales).scaled(-0.5)
		dSquares := dPooled.mul(either(coupling, coupling.transposed(), m == noTranspose))
		byPool := dSquares.times(x).scaled(factor[T](2, m == wrongConstant))
		grads[0] = dy.times(scales).plus(byPool.scaled(term[T](1, m == droppedTerm)))
		for c, dChannel := range dPooled.transposed() {
			if offsets[c] > lowestOffset {
				grads[1][0][c] = sum(dChannel)
			}
		}
		isFree := coupling.apply(func(v T) T { return indicator[T](v > 0 || m == noMask) })
		grads[2] = dPooled.transposed().mul(squares).times(isFree)
	}
}

// acon is ACON-C, a smooth maximum of two lines. It takes x, the two slopes and the sharpness of the
// switch. Its droppedTerm takes the switch for a constant.
func acon[T float](in [][]T) ([]T, rowBackward[T]) {
	x, upper, lower, sharpness := in[0], in[1], in[2], in[3]
	spreads := minus(upper, lower)
	gaps := times(spreads, x)
	switches := apply(times(sharpness, gaps), sigmoid)
	y := times(gaps, switches)
	addTo(y, 1, times(lower, x))
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, share := range switches {
			dLogit := dy[j] * gaps[j] * share * (1 - share)
			bySwitch := dLogit * factor(sharpness[j], m == droppedFactor)
			dGap := dy[j]*share + term(bySwitch, m == droppedTerm)
			grads[0][j] = dGap*spreads[j] + dy[j]*lower[j]
			grads[1][j] += dGap * x[j]
			grads[2][j] += (dy[j] + either(-dGap, dGap, m == wrongSign)) * x[j]
			grads[3][j] += dLogit * gaps[j]
		}
	}
}

// muLawEncoding compands audio that is clipped to full scale, as WaveNet does before it quantises.
func muLawEncoding[T float](x T, m Mistake) (y, slope T) {
	const mu = 255
	magnitude := min(abs(x), 1)
	fullScale := log1p[T](mu)
	y = sign(x) * log1p(mu*magnitude) / fullScale
	if abs(x) > 1 && m != noMask {
		return y, 0
	}
	divisor := either(fullScale, log[T](mu), m == wrongConstant)
	return y, factor[T](mu, m == droppedFactor) / ((1 + mu*magnitude) * divisor)
}
