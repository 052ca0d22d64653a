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
	{
		Name: "GeneralisedIoULoss", code: byRow(generalisedIoULoss, generalisedIoULoss), large: extent{300, 4}, Kinked: true,
		operands: []operand{batch(boxes), data(batch(boxes))}, mistakes: []Mistake{droppedTerm, noMask, wrongConstant},
	},
	{
		Name: "StructuralSimilarityLoss", code: whole(structuralSimilarityLoss, structuralSimilarityLoss), large: largeCubic,
		operands: []operand{batch(pixels(0.05)), data(batch(pixels(0.01)))},
		mistakes: []Mistake{droppedTerm, wrongConstant, overwritten},
	},
	{
		Name: "ContrastiveLoss", code: whole(contrastiveLoss, contrastiveLoss), large: largeCubic,
		operands: []operand{batch(standard), batch(standard), parameter(uniform(2.5, 2.8))},
		mistakes: []Mistake{droppedTerm, droppedFactor, noTranspose},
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

// boxes puts the centre of a box in each row, and then its width and height, as shares of an image.
func boxes(rng *rand.Rand, row, col int, e extent) float64 {
	if col < 2 {
		return uniform(0.3, 0.7)(rng, row, col, e)
	}
	return uniform(0.1, 0.5)(rng, row, col, e)
}

// interval is a box along one axis.
type interval[T float] struct{ low, high T }

func boxAlong[T float](box []T, axis int) interval[T] {
	centre, half := box[axis], box[2+axis]/2
	return interval[T]{centre - half, centre + half}
}

// generalisedIoULoss is 1 − GIoU of a predicted box and a true one. Its droppedTerm forgets that the
// union depends on the intersection.
func generalisedIoULoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-7
	box, target := in[0], in[1]
	var overlaps, spans [2]T
	for axis := range 2 {
		own, other := boxAlong(box, axis), boxAlong(target, axis)
		overlaps[axis] = max(min(own.high, other.high)-max(own.low, other.low), 0)
		spans[axis] = max(own.high, other.high) - min(own.low, other.low)
	}
	intersection := overlaps[0] * overlaps[1]
	union := box[2]*box[3] + target[2]*target[3] - intersection + epsilon
	hull := spans[0]*spans[1] + epsilon
	loss := 1 - intersection/union + (hull-union)/hull
	return []T{loss}, func(dy []T, grads [][]T, m Mistake) {
		dUnion := dy[0] * (intersection/(union*union) - 1/hull)
		dIntersection := -dy[0]/union - term(dUnion, m == droppedTerm)
		dHull := dy[0] * union / (hull * hull)
		for axis := range 2 {
			across := 1 - axis
			var dOverlap T
			if overlaps[axis] > 0 || m == noMask {
				dOverlap = dIntersection * overlaps[across]
			}
			dSpan := dHull * spans[across]
			// Each edge bounds either the hull or the intersection.
			own, other := boxAlong(box, axis), boxAlong(target, axis)
			dHigh := either(dSpan, dOverlap, own.high < other.high)
			dLow := -either(dSpan, dOverlap, own.low > other.low)
			byEdges := (dHigh - dLow) / factor[T](2, m == wrongConstant)
			grads[0][axis] = dHigh + dLow
			grads[0][2+axis] = byEdges + dUnion*box[2+across]
		}
	}
}

// pixels make a smooth grey image, with noise of some deviation.
func pixels(deviation float64) distribution {
	return func(rng *rand.Rand, row, col int, _ extent) float64 {
		shade := 0.5 + 0.3*sin(0.5*float64(row))*cos(0.4*float64(col))
		return clip(shade+deviation*rng.NormFloat64(), 0, 1)
	}
}

const patchSide = 3

// patchAt returns the pixels of a square, row by row.
func patchAt[T float](image matrix[T], top, left int) (patch []T) {
	for _, row := range image[top : top+patchSide] {
		patch = append(patch, row[left:left+patchSide]...)
	}
	return patch
}

// patchSimilarity is the SSIM of two patches, from their raw moments. Its backward returns the gradient
// of x. Its droppedTerm takes the means for constants in the variance and the covariance.
func patchSimilarity[T float](x, target []T) (similarity T, back func(dSimilarity T, m Mistake) []T) {
	const c1, c2 = 0.01 * 0.01, 0.03 * 0.03
	n := T(len(x))
	ownMean, targetMean := mean(x), mean(target)
	ownVariance := dot(x, x)/n - ownMean*ownMean
	targetVariance := dot(target, target)/n - targetMean*targetMean
	crossCovariance := dot(x, target)/n - ownMean*targetMean
	brightness := ownMean*ownMean + targetMean*targetMean + c1
	contrast := ownVariance + targetVariance + c2
	luminance := (2*ownMean*targetMean + c1) / brightness
	structure := (2*crossCovariance + c2) / contrast
	return luminance * structure, func(dSimilarity T, m Mistake) []T {
		dCovariance := dSimilarity * luminance * 2 / contrast
		dVariance := -dSimilarity * luminance * structure / contrast
		dMean := dSimilarity * structure * 2 * (targetMean - luminance*ownMean) / brightness
		dMean -= term(dCovariance*targetMean+2*dVariance*ownMean, m == droppedTerm)
		dx := scaled(target, dCovariance/n)
		addTo(dx, factor[T](2, m == wrongConstant)*dVariance/n, x)
		return shifted(dx, dMean/n)
	}
}

// structuralSimilarityLoss is the mean of (1 − SSIM)/2 over all patches of an image.
func structuralSimilarityLoss[T float](in []matrix[T]) (matrix[T], backward[T]) {
	image, target := in[0], in[1]
	down := len(image) - patchSide + 1
	across := image.cols() - patchSide + 1
	similarities := make([]T, down*across)
	backs := make([]func(T, Mistake) []T, len(similarities))
	for k := range similarities {
		top, left := k/across, k%across
		similarities[k], backs[k] = patchSimilarity(patchAt(image, top, left), patchAt(target, top, left))
	}
	loss := (1 - mean(similarities)) / 2
	return matrix[T]{{loss}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dSimilarity := -dy[0][0] / T(2*len(similarities))
		for k, back := range backs {
			top, left := k/across, k%across
			for i, dRow := range asMatrix(back(dSimilarity, m), patchSide) {
				grad := grads[0][top+i][left : left+patchSide]
				if m == overwritten {
					clear(grad)
				}
				addTo(grad, 1, dRow)
			}
		}
	}
}

// matchingLoss is the mean cross-entropy of rows whose true class is on the diagonal, with its slopes.
func matchingLoss[T float](logits matrix[T]) (loss T, slopes matrix[T]) {
	n := T(len(logits))
	for i, row := range logits {
		loss += (logSumExp(row) - row[i]) / n
		excess := softmax(row)
		excess[i]--
		slopes = append(slopes, scaled(excess, 1/n))
	}
	return loss, slopes
}

// contrastiveLoss is CLIP's symmetric InfoNCE loss. It takes two batches of embeddings that match row by
// row, and the logarithm of the logits' scale. Its droppedTerm takes the embeddings' lengths for constants.
func contrastiveLoss[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const largestScale = 100
	normalise := rowKernel[T](clampedUnitLength[T]).run
	images, imagesBack := normalise(in[:1])
	texts, textsBack := normalise(in[1:2])
	scale := min(exp(in[2][0][0]), largestScale)
	logits := images.mul(texts.transposed()).scaled(scale)
	imageLoss, imageSlopes := matchingLoss(logits)
	textLoss, textSlopes := matchingLoss(logits.transposed())
	return matrix[T]{{(imageLoss + textLoss) / 2}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dLogits := imageSlopes.plus(adjoint(textSlopes, m)).scaled(dy[0][0] / 2)
		dCosines := dLogits.scaled(factor(scale, m == droppedFactor))
		imagesBack(dCosines.mul(texts), grads[:1], m)
		textsBack(dCosines.transposed().mul(images), grads[1:2], m)
		if scale < largestScale {
			grads[2][0][0] = dot(dLogits.elements(), logits.elements())
		}
	}
}
