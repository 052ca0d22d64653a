package corpus

import (
	"math"
	"slices"
)

// A sampler takes its noise as data, as in the reparameterisation trick.
var (
	uniformNoise = data(batch(uniform(0.001, 0.999)))
	normalNoise  = data(batch(standard))
)

var samplers = []Op{
	{
		Name: "GaussianSample", code: byRow(gaussianSample, gaussianSample),
		operands: []operand{batch(standard), batch(normal(-1, 1)), normalNoise}, mistakes: []Mistake{wrongConstant},
	},
	{
		Name: "GumbelSoftmax", code: byRow(gumbelSoftmax, gumbelSoftmax),
		operands: []operand{batch(standard), uniformNoise}, mistakes: []Mistake{droppedFactor, droppedTerm},
	},
	{
		Name: "HardConcrete", code: byRow(hardConcrete, hardConcrete), Kinked: true,
		operands: []operand{batch(standard), uniformNoise}, mistakes: []Mistake{noMask, droppedFactor},
	},
	{
		Name: "KumaraswamySample", code: byRow(kumaraswamySample, kumaraswamySample),
		operands: []operand{batch(uniform(0.5, 3)), batch(uniform(0.5, 3)), uniformNoise},
		mistakes: []Mistake{wrongPower, wrongSign},
	},
	{
		Name: "SquashedLogDensity", code: byRow(squashedLogDensity, squashedLogDensity),
		operands: []operand{batch(standard), batch(normal(-1, 0.5)), normalNoise}, mistakes: []Mistake{noEpsilon, droppedTerm},
	},
	{
		Name: "LinearResample", code: byRow(linearResample, linearResample), Kinked: true,
		operands: []operand{batch(standard), batch(uniform(-1.1, 1.1))}, mistakes: []Mistake{overwritten, droppedFactor, noMask},
	},
	{
		Name: "StickBreaking", code: byRow(stickBreaking, stickBreaking),
		operands: []operand{batch(normal(-2, 1))}, mistakes: []Mistake{truncated},
	},
	{
		Name: "TruncatedNormalSample", code: byRow(truncatedNormalSample, truncatedNormalSample),
		operands: []operand{batch(uniform(-1, 1)), batch(normal(-1, 1)), uniformNoise},
		mistakes: []Mistake{droppedTerm, droppedFactor, wrongConstant},
	},
	{
		Name: "HistogramSample", code: byRow(histogramSample, histogramSample), large: extent{32, 64}, Kinked: true, padded: true,
		operands: []operand{batch(probabilities), uniformNoise}, mistakes: []Mistake{droppedTerm, offByOne, overwritten},
	},
}

// gaussianSample takes a mean and the logarithm of a variance.
func gaussianSample[T float](in [][]T) ([]T, rowBackward[T]) {
	means, logVariances, noise := in[0], in[1], in[2]
	offsets := times(apply(scaled(logVariances, 0.5), exp), noise)
	return tabulate(len(means), func(j int) T { return means[j] + offsets[j] }), func(dy []T, grads [][]T, m Mistake) {
		copy(grads[0], dy)
		addTo(grads[1], factor[T](0.5, m == wrongConstant), times(dy, offsets))
	}
}

func gumbelSoftmax[T float](in [][]T) ([]T, rowBackward[T]) {
	const temperature, epsilon = 0.5, 1e-20
	logits, noise := in[0], in[1]
	p := softmax(tabulate(len(logits), func(j int) T {
		return (logits[j] - log(-log(noise[j]+epsilon)+epsilon)) / temperature
	}))
	return p, func(dy []T, grads [][]T, m Mistake) {
		addTo(grads[0], 1/factor[T](temperature, m == droppedFactor), softmaxBackward(p, dy, m))
	}
}

// hardConcrete is the gate of L0 regularisation.
func hardConcrete[T float](in [][]T) ([]T, rowBackward[T]) {
	const temperature, low, high = 2.0 / 3, -0.1, 1.1
	logits, noise := in[0], in[1]
	soft := tabulate(len(logits), func(j int) T {
		return sigmoid((log(noise[j]) - log(1-noise[j]) + logits[j]) / temperature)
	})
	y := apply(soft, func(s T) T { return clip(low+s*(high-low), 0, 1) })
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, s := range soft {
			isOpen := 0 < y[j] && y[j] < 1
			if isOpen || m == noMask {
				grads[0][j] = dy[j] * factor[T](high-low, m == droppedFactor) * s * (1 - s) / temperature
			}
		}
	}
}

// kumaraswamySample is (1 − u^(1/b))^(1/a), for positive a and b.
func kumaraswamySample[T float](in [][]T) ([]T, rowBackward[T]) {
	a, b, noise := in[0], in[1], in[2]
	exponents := tabulate(len(a), func(j int) T { return log(noise[j]) / b[j] })
	y := tabulate(len(a), func(j int) T {
		if a[j] <= 0 || b[j] <= 0 {
			return nan[T]()
		}
		return pow(-expm1(exponents[j]), 1/a[j])
	})
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, exponent := range exponents {
			base := -expm1(exponent)
			grads[0][j] = -dy[j] * y[j] * log(base) / a[j] / factor(a[j], m == wrongPower)
			byB := y[j] / a[j] / base * exp(exponent) * exponent / b[j]
			grads[1][j] = dy[j] * either(byB, -byB, m == wrongSign)
		}
	}
}

// squashedLogDensity is that of the action tanh(μ + σ·noise) in soft actor-critic, less a constant.
func squashedLogDensity[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-6
	means, logDeviations, noise := in[0], in[1], in[2]
	offsets := times(apply(logDeviations, exp), noise)
	actions := tabulate(len(means), func(j int) T { return tanh(means[j] + offsets[j]) })
	var density T
	for j, a := range actions {
		density -= noise[j]*noise[j]/2 + logDeviations[j] + log(1-a*a+epsilon)
	}
	return []T{density}, func(dy []T, grads [][]T, m Mistake) {
		for j, a := range actions {
			slope := 2 * a * (1 - a*a) / (1 - a*a + term[T](epsilon, m == noEpsilon))
			grads[0][j] = dy[0] * slope
			grads[1][j] = dy[0] * (term(slope*offsets[j], m == droppedTerm) - 1)
		}
	}
}

// linearResample reads a signal at places from −1 to 1, as a spatial transformer does. Beyond those
// it repeats the border.
func linearResample[T float](in [][]T) ([]T, rowBackward[T]) {
	signal, places := in[0], in[1]
	scale := T(len(signal)-1) / 2
	locate := func(place T) (left int, share T) {
		position := (clip(place, -1, 1) + 1) * scale
		left = max(min(int(position), len(signal)-2), 0)
		return left, position - T(left)
	}
	y := apply(places, func(place T) T {
		left, share := locate(place)
		return (1-share)*signal[left] + share*signal[left+1]
	})
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, place := range places {
			left, share := locate(place)
			grads[0][left] = term(grads[0][left], m == overwritten) + dy[j]*(1-share)
			grads[0][left+1] += dy[j] * share
			if abs(place) < 1 || m == noMask {
				grads[1][j] = dy[j] * (signal[left+1] - signal[left]) * factor(scale, m == droppedFactor)
			}
		}
	}
}

// stickBreaking turns n logits into n + 1 shares that add up to 1.
func stickBreaking[T float](in [][]T) ([]T, rowBackward[T]) {
	fractions := apply(in[0], sigmoid)
	rests := []T{1}
	for j, f := range fractions {
		rests = append(rests, rests[j]*(1-f))
	}
	n := len(fractions)
	return append(times(fractions, rests), rests[n]), func(dy []T, grads [][]T, m Mistake) {
		dRest := dy[n]
		for j := n - 1; j >= 0; j-- {
			f := fractions[j]
			grads[0][j] = (dy[j] - term(dRest, m == truncated)) * rests[j] * f * (1 - f)
			dRest = dy[j]*f + dRest*(1-f)
		}
	}
}

func normalCDF[T float](z T) T      { return (1 + erf(z/math.Sqrt2)) / 2 }
func normalDensity[T float](z T) T  { return exp(-z*z/2) / (math.Sqrt2 * math.SqrtPi) }
func normalQuantile[T float](p T) T { return math.Sqrt2 * T(math.Erfinv(float64(2*p-1))) }

// truncatedNormalSample draws an action between −1 and 1, by inverting the distribution function. It takes
// a mean, and a deviation before its softplus. Its droppedTerm is that of a normal with no bounds.
func truncatedNormalSample[T float](in [][]T) ([]T, rowBackward[T]) {
	const leastDeviation, epsilon = 0.1, 1e-6
	means, noise := in[0], in[2]
	deviations := shifted(apply(in[1], softplus), leastDeviation)
	lows := tabulate(len(means), func(j int) T { return (-1 - means[j]) / deviations[j] })
	highs := tabulate(len(means), func(j int) T { return (1 - means[j]) / deviations[j] })
	p := tabulate(len(means), func(j int) T {
		below := normalCDF(lows[j])
		return below + noise[j]*(normalCDF(highs[j])-below)
	})
	z := apply(p, func(p T) T { return normalQuantile(clip(p, epsilon, 1-epsilon)) })
	y := times(deviations, z)
	addTo(y, 1, means)
	return y, func(dy []T, grads [][]T, m Mistake) {
		for j, u := range noise {
			var byLow, byHigh T
			if epsilon < p[j] && p[j] < 1-epsilon && m != droppedTerm {
				byP := either(1, 1/sqrt[T](2), m == wrongConstant) / normalDensity(z[j])
				byLow = byP * (1 - u) * normalDensity(lows[j])
				byHigh = byP * u * normalDensity(highs[j])
			}
			byDeviation := z[j] - byLow*lows[j] - byHigh*highs[j]
			grads[0][j] = dy[j] * (1 - byLow - byHigh)
			grads[1][j] = dy[j] * byDeviation * factor(sigmoid(in[1][j]), m == droppedFactor)
		}
	}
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
