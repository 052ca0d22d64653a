package corpus

import (
	"math"
	"math/rand/v2"
)

var losses = []Op{
	{
		Name: "ClippedCrossEntropy", code: meanLoss(clippedCrossEntropy, clippedCrossEntropy), Kinked: true,
		large:    extent{100, 100},
		operands: []operand{batch(probabilities), data(batch(coinFlips))}, mistakes: []Mistake{otherFormula, droppedFactor},
	},
	{
		Name: "CrossEntropyOfLogits", code: meanLoss(crossEntropyOfLogits, crossEntropyOfLogits), padded: true,
		operands: []operand{batch(normal(0, 3)), data(batch(coinFlips))}, mistakes: []Mistake{droppedFactor},
	},
	{
		Name: "FocalLoss", code: meanLoss(focalLoss, focalLoss),
		operands: []operand{batch(probabilities), data(batch(coinFlips))}, mistakes: []Mistake{droppedTerm, droppedFactor},
	},
	{
		Name: "HuberLoss", code: meanLoss(huberLoss, huberLoss), Kinked: true,
		operands: []operand{batch(standard), data(batch(standard))}, mistakes: []Mistake{noMask, droppedFactor},
	},
	{
		Name: "LogCoshLoss", code: meanLoss(logCoshLoss, logCoshLoss),
		operands: []operand{batch(standard), data(batch(standard))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "PoissonLoss", code: meanLoss(poissonLoss, poissonLoss),
		operands: []operand{batch(uniform(0.2, 5)), data(batch(counts))}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "SmoothedCrossEntropy", code: byRow(smoothedCrossEntropy, smoothedCrossEntropy),
		operands: []operand{batch(normal(0, 2)), data(batch(oneHot))}, mistakes: []Mistake{otherFormula},
	},
	{
		Name: "KLDivergence", code: byRow(klDivergence, klDivergence),
		operands: []operand{batch(shares), batch(shares)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "DiceLoss", code: byRow(diceLoss, diceLoss),
		operands: []operand{batch(probabilities), data(batch(coinFlips))}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
	{
		Name: "CosineSimilarity", code: byRow(cosineSimilarity, cosineSimilarity), padded: true,
		operands: []operand{batch(standard), batch(standard)}, mistakes: []Mistake{droppedTerm},
	},
	{
		Name: "TripletLoss", code: byRow(tripletLoss, tripletLoss), Kinked: true,
		operands: []operand{batch(standard), batch(normal(0, 1.2)), batch(standard)}, mistakes: []Mistake{noMask, wrongSign},
	},
	{
		Name: "GaussianLoss", code: byRow(gaussianLoss, gaussianLoss), Kinked: true,
		operands: []operand{batch(standard), batch(uniform(0.1, 2)), data(batch(standard))},
		mistakes: []Mistake{droppedTerm, wrongConstant},
	},
	{
		Name: "ClippedSurrogate", code: meanLoss(clippedSurrogate, clippedSurrogate), Kinked: true,
		operands: []operand{batch(normal(0, 0.2)), data(batch(standard))}, mistakes: []Mistake{noMask, otherFormula, droppedFactor},
	},
	{
		Name: "DistortionLoss", code: byRow(distortionLoss, distortionLoss), large: longRows,
		operands: []operand{batch(tones(0.3)), data(batch(tones(0)))}, mistakes: []Mistake{droppedTerm, wrongConstant},
	},
}

// clippedCrossEntropy's otherFormula is the slope by the logit.
func clippedCrossEntropy[T float](prediction, target T, m Mistake) (loss, slope T) {
	const epsilon = 1e-7
	p := clip(prediction, epsilon, 1-epsilon)
	if p == prediction {
		slope = (p - target) / factor(p*(1-p), m == otherFormula)
	}
	return -target*log(p) - (1-target)*log(1-p), slope
}

func crossEntropyOfLogits[T float](z, target T, _ Mistake) (loss, slope T) {
	return max(z, 0) - z*target + log1p(exp(-abs(z))), sigmoid(z) - target
}

// focalLoss has the exponent 2.
func focalLoss[T float](prediction, target T, m Mistake) (loss, slope T) {
	const alpha, epsilon = 0.25, 1e-8
	p := target*prediction + (1-target)*(1-prediction)
	miss := 1 - p
	byP := term(2*miss*log(p+epsilon), m == droppedTerm) - miss*miss/(p+epsilon)
	return -alpha * miss * miss * log(p+epsilon), alpha * byP * (2*target - 1)
}

func huberLoss[T float](prediction, target T, m Mistake) (loss, slope T) {
	residual := prediction - target
	if abs(residual) <= 1 {
		return residual * residual / 2, residual
	}
	return abs(residual) - 0.5, either(sign(residual), residual, m == noMask)
}

// logCoshLoss's otherFormula is the slope of the Huber loss.
func logCoshLoss[T float](prediction, target T, m Mistake) (loss, slope T) {
	residual := prediction - target
	return residual + softplus(-2*residual) - math.Ln2, either(tanh(residual), clip(residual, -1, 1), m == otherFormula)
}

func poissonLoss[T float](rate, count T, m Mistake) (loss, slope T) {
	const epsilon = 1e-8
	return rate - count*log(rate+epsilon), term[T](1, m == droppedTerm) - count/(rate+epsilon)
}

// smoothedCrossEntropy's otherFormula forgets that the labels are smoothed.
func smoothedCrossEntropy[T float](in [][]T) ([]T, rowBackward[T]) {
	const smoothing = 0.1
	z, labels := in[0], in[1]
	targets := shifted(scaled(labels, 1-smoothing), smoothing/T(len(z)))
	return []T{logSumExp(z) - dot(targets, z)}, func(dy []T, grads [][]T, m Mistake) {
		addTo(grads[0], dy[0], minus(softmax(z), either(targets, labels, m == otherFormula)))
	}
}

func klDivergence[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-10
	p, q := in[0], in[1]
	logRatios := tabulate(len(p), func(j int) T { return log((p[j] + epsilon) / (q[j] + epsilon)) })
	return []T{dot(p, logRatios)}, func(dy []T, grads [][]T, m Mistake) {
		for j := range p {
			grads[0][j] = dy[0] * (logRatios[j] + term(p[j]/(p[j]+epsilon), m == droppedTerm))
			grads[1][j] = -dy[0] * p[j] / (q[j] + epsilon)
		}
	}
}

func diceLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const smoothing = 1e-6
	p, target := in[0], in[1]
	overlap := 2*dot(p, target) + smoothing
	total := sum(p) + sum(target) + smoothing
	return []T{1 - overlap/total}, func(dy []T, grads [][]T, m Mistake) {
		for j := range p {
			byOverlap := factor[T](2, m == wrongConstant) * target[j] / total
			grads[0][j] = dy[0] * (term(overlap/(total*total), m == droppedTerm) - byOverlap)
		}
	}
}

func cosineSimilarity[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-8
	a, b := in[0], in[1]
	squaredA := dot(a, a) + epsilon
	squaredB := dot(b, b) + epsilon
	lengths := sqrt(squaredA) * sqrt(squaredB)
	cosine := dot(a, b) / lengths
	return []T{cosine}, func(dy []T, grads [][]T, m Mistake) {
		addTo(grads[0], dy[0]/lengths, b)
		addTo(grads[0], -term(dy[0]*cosine/squaredA, m == droppedTerm), a)
		addTo(grads[1], dy[0]/lengths, a)
		addTo(grads[1], -dy[0]*cosine/squaredB, b)
	}
}

func tripletLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const margin, epsilon = 1, 1e-6
	toPositive := shifted(minus(in[0], in[1]), epsilon)
	toNegative := shifted(minus(in[0], in[2]), epsilon)
	near := sqrt(dot(toPositive, toPositive))
	far := sqrt(dot(toNegative, toNegative))
	loss := max(near-far+margin, 0)
	return []T{loss}, func(dy []T, grads [][]T, m Mistake) {
		if loss == 0 && m != noMask {
			return
		}
		addTo(grads[0], dy[0]/near, toPositive)
		addTo(grads[0], -dy[0]/far, toNegative)
		addTo(grads[1], -dy[0]/near, toPositive)
		addTo(grads[2], either(dy[0], -dy[0], m == wrongSign)/far, toNegative)
	}
}

// gaussianLoss is the negative log-likelihood of a mean and a variance.
func gaussianLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const leastVariance = 1e-6
	residuals := minus(in[0], in[2])
	variances := apply(in[1], func(v T) T { return max(v, leastVariance) })
	var loss T
	for j, v := range variances {
		loss += (log(v) + residuals[j]*residuals[j]/v) / 2
	}
	return []T{loss}, func(dy []T, grads [][]T, m Mistake) {
		for j, v := range variances {
			ratio := residuals[j] / v
			grads[0][j] = dy[0] * ratio
			if v > leastVariance {
				grads[1][j] = dy[0] * (term(1/v, m == droppedTerm) - ratio*ratio) / factor[T](2, m == wrongConstant)
			}
		}
	}
}

// clippedSurrogate is the loss of proximal policy optimisation. Its otherFormula has no slope wherever
// the ratio is clipped, even if the minimum takes the other term.
func clippedSurrogate[T float](logRatio, advantage T, m Mistake) (loss, slope T) {
	const reach = 0.2
	ratio := exp(logRatio)
	free := ratio * advantage
	clipped := clip(ratio, 1-reach, 1+reach) * advantage
	isFree := either(free <= clipped, free == clipped, m == otherFormula)
	if isFree || m == noMask {
		slope = -free
	}
	return -min(free, clipped), slope
}

// tones puts a sine wave in each row, with noise of some deviation.
func tones(deviation float64) distribution {
	return func(rng *rand.Rand, row, col int, _ extent) float64 {
		return sin(0.7*float64((row+1)*col)) + deviation*rng.NormFloat64()
	}
}

// distortionLoss is minus the scale-invariant signal-to-distortion ratio (SI-SDR), in decibels.
// Its droppedTerm takes the target's scale for a constant, and its wrongConstant is a natural logarithm's.
func distortionLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-8
	estimate := shifted(in[0], -mean(in[0]))
	target := shifted(in[1], -mean(in[1]))
	targetEnergy := dot(target, target) + epsilon
	signal := scaled(target, dot(estimate, target)/targetEnergy)
	noise := minus(estimate, signal)
	noiseEnergy := dot(noise, noise) + epsilon
	ratio := dot(signal, signal) / noiseEnergy
	return []T{-10 * log(ratio+epsilon) / math.Ln10}, func(dy []T, grads [][]T, m Mistake) {
		dRatio := -10 * dy[0] / (ratio + epsilon) / factor[T](math.Ln10, m == wrongConstant)
		dNoise := scaled(noise, -2*dRatio*ratio/noiseEnergy)
		dSignal := minus(scaled(signal, 2*dRatio/noiseEnergy), dNoise)
		// Both terms have the mean 0 already, so the centring needs no step of its own.
		copy(grads[0], dNoise)
		addTo(grads[0], term(dot(dSignal, target)/targetEnergy, m == droppedTerm), target)
	}
}
