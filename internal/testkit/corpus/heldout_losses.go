package corpus

import "math/rand/v2"

var heldOutLosses = []Op{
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
