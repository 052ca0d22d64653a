package corpus

// Mistake is a fault in a backward. It never changes the forward.
type Mistake string

// Right is no mistake.
const Right Mistake = "right"

// The mistakes that an op's own code makes.
const (
	droppedTerm   Mistake = "dropped-term"   // of a product, a quotient or a sum
	droppedFactor Mistake = "dropped-factor" // of the chain rule, or the 1/n of a mean
	wrongConstant Mistake = "wrong-constant"
	wrongSign     Mistake = "wrong-sign" // of one term
	wrongPower    Mistake = "wrong-power"
	noEpsilon     Mistake = "no-epsilon"
	noMask        Mistake = "no-mask" // a clip or a branch is forgotten
	otherFormula  Mistake = "other-formula"
	noTranspose   Mistake = "no-transpose"
	offByOne      Mistake = "off-by-one"
	overwritten   Mistake = "overwritten" // = in place of +=
	truncated     Mistake = "truncated"   // the gradient does not flow through all steps
)

// The mistakes that fit any op. They are made in the gradient of the first operand.
const (
	flippedSign Mistake = "flipped-sign"
	lastMissed  Mistake = "last-missed" // the loop ends one element early
	twoPercent  Mistake = "two-percent"
	barelyWrong Mistake = "barely-wrong" // off by twice the promised size
)

var commonMistakes = []Mistake{flippedSign, lastMissed, twoPercent, barelyWrong}

// plantCommon makes a mistake in a gradient, if it is one of those that fit any op.
func plantCommon[T float](grad []T, m Mistake, promised float64) {
	switch m {
	case flippedSign:
		copy(grad, scaled(grad, -1))
	case lastMissed:
		grad[len(grad)-1] = 0
	case twoPercent:
		copy(grad, scaled(grad, 1.02))
	case barelyWrong:
		copy(grad, scaled(grad, T(1+2*promised)))
	}
}

// term returns a term of a sum, or 0 if it is forgotten.
func term[T float](value T, forgotten bool) T { return either(value, 0, forgotten) }

// factor returns a factor of a product, or 1 if it is forgotten.
func factor[T float](value T, forgotten bool) T { return either(value, 1, forgotten) }

// either returns the right value, or the wrong one if the author is mistaken.
func either[V any](right, wrong V, mistaken bool) V {
	if mistaken {
		return wrong
	}
	return right
}
