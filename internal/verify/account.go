package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// account splits one op's residual (see balance.go) into three parts:
//
//	residual = kinkShift + explained + excess
type account struct {
	residual  float64
	kinkShift float64 // the part that is another choice of subgradient than the replay's
	explained float64 // the part that is within the bounds on error and rounding

	// correction is what a second estimate adds to the replay's slope. The residual is taken after it.
	correction float64
	// shownRounding is as much of explained as is known to be rounding. No mistake can hide in it.
	shownRounding float64
	termSquares   float64 // the sum of the squares of the terms that the op adds up

	uncertainty   float64 // the bound on the error of the op's differences
	hiddenKinks   float64 // the part of that bound which only its backward tells of
	roundingBound float64 // the bound on the rounding of its backward pass
	excessSquares float64 // the sum of the squares of its elements' excesses, which may cancel in excess

	// firstExcesses holds the first listedExcesses elements of an elementwise op that have one.
	firstExcesses []elementExcess
}

// elementExcess is the excess of one element of an elementwise op.
type elementExcess struct {
	position int
	excess   float64
}

// listedExcesses is small, since an estimate that misleads does so at rare elements.
const listedExcesses = 8

// excess is the part of the residual that nothing explains.
func (a account) excess() float64 { return a.residual - a.kinkShift - a.explained }

// ownRounding bounds the excess that comes from computing the account itself.
func (a account) ownRounding() float64 { return ownRoundingShare * math.Abs(a.residual) }

// add adds a residual. As much of it as lies in kink is a choice of subgradient, and as much of
// the rest as lies within ±bound is explained. It returns what is left.
func (a *account) add(residual float64, kink interval, bound float64) (excess float64) {
	shift := clamp(residual, kink.lo, kink.hi)
	explained := clamp(residual-shift, -bound, bound)
	excess = residual - shift - explained

	a.residual += residual
	a.kinkShift += shift
	a.explained += explained
	a.excessSquares += excess * excess
	return excess
}

// interval is the numbers from lo to hi.
type interval struct{ lo, hi float64 }

// clamp returns the number in [lo, hi] that is nearest to x.
func clamp(x, lo, hi float64) float64 { return min(max(x, lo), hi) }

// kinkInterval returns the residuals that the valid slopes of one result on a kink would give.
func kinkInterval(step *replay.Step, kink replay.Sides, upstream []float64) interval {
	weight := upstream[kink.Position]
	chosen := step.Out.At(kink.Position)
	ahead := weight * (kink.Ahead - chosen)
	behind := weight * (kink.Behind - chosen)
	return interval{lo: min(ahead, behind, 0), hi: max(ahead, behind, 0)}
}

const (
	// customErrorFactor scales a custom op's finite-difference error bound, because the rounding
	// in its forward pass also affects its backward pass.
	customErrorFactor = 3

	// independentSigmas is the number of standard deviations that bounds a sum of independent errors.
	independentSigmas = 3
)

// boundOfSum bounds a sum of errors, given the sum of their bounds and of the squares of those.
// The first is the worst case. The second gives a smaller bound where the errors are many.
func boundOfSum(bounds, squares float64) float64 {
	return min(bounds, independentSigmas*math.Sqrt(squares))
}

// movedRange returns the positions at which an elementwise op's operands change.
func movedRange(step *replay.Step) (from, to int) {
	from = math.MaxInt
	for _, change := range step.In {
		if change.Values != nil {
			from = min(from, change.Start)
			to = max(to, change.End())
		}
	}
	return from, to
}

// elementwiseAccount balances each element of an elementwise op by itself, so that the rounding
// of a large element cannot hide the fault of a small one. An element's residual is explained within
//
//	roundingUlps·eps·Σ|term| + underflow + Σ noise·|change| + customErrorFactor·|upstream|·error
//
// The loop is hot, so it is kept in one function.
func elementwiseAccount(allowed allowance, step *replay.Step, op *backprop.OpTrace) account {
	var a account
	p := allowed.precision
	var errorSum, errorSquares, roundingSquares float64
	kinks := step.Kinks // those not yet passed
	from, to := movedRange(step)
	for position := from; position < to; position++ {
		var analytic float64 // Σ gradient·change, over the operands
		var termSize float64 // Σ |term|, over all that the backward pass adds up
		var moved float64    // Σ |change|
		var noise float64    // Σ noise·|change|
		for operand := range step.In {
			change := step.In[operand].At(position)
			if change == 0 {
				continue
			}
			moved += math.Abs(change)
			noise += allowed.noiseAt(operand, position) * math.Abs(change)
			if op.Given[operand] != nil {
				term := op.Given[operand][position] * change
				analytic += term
				a.termSquares += term * term
				termSize += math.Abs(term)
			}
			if op.Held[operand] != nil { // the gradient was added to this, and rounded with it
				termSize += math.Abs(op.Held[operand][position] * change)
			}
		}
		var kink *replay.Sides
		if len(kinks) > 0 && kinks[0].Position == position {
			kink = &kinks[0]
			kinks = kinks[1:]
		}
		upstream := op.Upstream[position]
		if moved == 0 || !vec.Finite(termSize+upstream) {
			continue
		}

		numeric := upstream * step.Out.At(position)
		a.termSquares += numeric * numeric
		termSize += math.Abs(numeric)
		if allowed.innerTerms != nil {
			termSize += math.Abs(upstream) * allowed.innerTerms[position-step.Out.Start]
		}
		var errorBound float64
		if step.ErrorBounds != nil {
			errorBound = math.Abs(upstream) * step.ErrorBounds[position-step.Out.Start]
		}
		rounding := roundingUlps*p.eps*termSize + noise + p.underflow(moved*(1+math.Abs(upstream)), termSize)

		residual := analytic - numeric
		bound := rounding + customErrorFactor*errorBound
		switch {
		case kink != nil:
			a.add(residual, kinkInterval(step, *kink, op.Upstream), bound)
		case math.Abs(residual) <= bound: // as add would find, but far faster
			a.residual += residual
			a.explained += residual
		default:
			excess := a.add(residual, interval{}, bound)
			if len(a.firstExcesses) < listedExcesses {
				a.firstExcesses = append(a.firstExcesses, elementExcess{position: position, excess: excess})
			}
		}
		errorSum += errorBound
		errorSquares += errorBound * errorBound
		roundingSquares += rounding * rounding
	}
	a.uncertainty = boundOfSum(errorSum, errorSquares)
	a.roundingBound = math.Sqrt(roundingSquares)
	return a
}

// wholeAccount balances an op that mixes its elements, as a whole.
func wholeAccount(allowed allowance, step *replay.Step, op *backprop.OpTrace) account {
	operands := sumOperands(step, op)
	upstream := op.Upstream[step.Out.Start:step.Out.End()]
	result := sumProducts(upstream, step.Out.Values)
	inner := sumProducts(upstream, allowed.innerTerms)
	errorBounds := sumProducts(upstream, step.ErrorBounds)

	var a account
	a.termSquares = operands.terms.squares + result.squares
	a.roundingBound = wholeRoundingBound(allowed, step, vec.Norm(upstream), operands, result, inner)
	a.roundingBound += measuredRoundingBound(allowed.noise, step)

	// The sums above, and those of the replay, are rounded too.
	sumRounding := float64Eps * math.Sqrt(operands.elements) * (operands.terms.sizes + result.sizes)
	likelyError := boundOfSum(errorBounds.sizes, errorBounds.squares)
	worstError := errorBounds.sizes
	switch second := allowed.weighted; {
	case second == nil || second.ErrorBound >= likelyError:
	case math.Abs(second.Correction) <= worstError:
		a.correction = second.Correction
		likelyError = second.ErrorBound
		worstError = second.ErrorBound
	default: // the two estimates contradict each other, so the truth is taken to be between them
		a.correction = second.Correction / 2
		likelyError = math.Abs(a.correction)
		worstError = math.Abs(a.correction)
	}
	likelyError += allowed.hiddenKinks
	worstError += allowed.hiddenKinks
	a.uncertainty = likelyError + sumRounding
	a.hiddenKinks = allowed.hiddenKinks

	var kinks interval
	for _, kink := range step.Kinks {
		valid := kinkInterval(step, kink, op.Upstream)
		kinks.lo += valid.lo
		kinks.hi += valid.hi
	}
	residual := operands.terms.sum - result.sum - a.correction
	a.add(residual, kinks, a.roundingBound+customErrorFactor*worstError+sumRounding)
	return a
}

// ulpsPerAddition is the rounding that each addition leaves in a sum whose terms have one sign, in
// units in the last place of the sum. It is at most half a unit of the partial sum, and that is on
// average half of the whole.
const ulpsPerAddition = 0.25

// wholeRoundingBound bounds the rounding of a backward pass that adds up allowed.depth terms for each
// element. The rounding of a sum of n terms grows as √n times their typical size if they have random
// signs, and as n times the sum if they have one sign.
func wholeRoundingBound(
	allowed allowance, step *replay.Step, upstreamNorm float64, operands operandSums, result, inner productSums,
) float64 {
	p := allowed.precision
	depth := allowed.depth
	sumUlps := roundingUlps + depth*ulpsPerAddition

	// The rounding on the way, judged by the terms that go into the sums, whatever their signs.
	randomSigns := math.Sqrt(result.squares + inner.squares)
	oneSign := (result.sizes + inner.sizes) / math.Sqrt(operands.elements)
	ofTerms := math.Sqrt(depth) * (roundingUlps*randomSigns + oneSign*ulpsPerAddition)
	// The same, judged by the gradients that come out of them.
	ofGradients := sumUlps * math.Sqrt(operands.terms.squares)
	bound := p.eps * (ofTerms + ofGradients)

	// The error of a mean is the same in all elements, so it adds up where they move one way.
	if coherence := step.Coherence(); coherence > 0 {
		bound += p.eps * sumUlps * coherence * inner.sizes
	}
	return bound + p.underflow(depth*operands.changeNorms*(1+upstreamNorm), randomSigns)
}

// measuredRoundingBound bounds what the noise in an op's gradients does to its residual. The noise of
// each element is already a generous bound, so independent ones add in squares. That of a mean is the
// same in all elements, and its measured size adds up where they move one way.
func measuredRoundingBound(noise [][]float64, step *replay.Step) float64 {
	var squares, sizes float64
	for operand, bounds := range noise {
		change := step.In[operand]
		if len(bounds) >= change.End() {
			sums := sumProducts(bounds[change.Start:], change.Values)
			squares += sums.squares
			sizes += sums.sizes
		}
	}
	if sizes == 0 {
		return 0
	}
	return math.Sqrt(squares) + step.Coherence()*sizes/scatterFactor
}

// operandSums sums up the operands' side of an op's balance.
type operandSums struct {
	// terms are the products of gradient and change. Its squares include those of the gradients
	// that the operands held before, since the op's are added to those and rounded with them.
	terms       productSums
	changeNorms float64 // the sum of the norms of the changes
	elements    float64 // the number of elements that change
}

func sumOperands(step *replay.Step, op *backprop.OpTrace) operandSums {
	var sums operandSums
	for operand, change := range step.In {
		if change.Values == nil {
			continue
		}
		if op.Given[operand] != nil {
			given := sumProducts(op.Given[operand][change.Start:], change.Values)
			sums.terms.sum += given.sum
			sums.terms.squares += given.squares
			sums.terms.sizes += given.sizes
		}
		if op.Held[operand] != nil {
			held := sumProducts(op.Held[operand][change.Start:], change.Values)
			sums.terms.squares += held.squares
		}
		sums.changeNorms += vec.Norm(change.Values)
		sums.elements += float64(len(change.Values))
	}
	return sums
}

// productSums are three sums over some products t.
type productSums struct {
	sum     float64 // Σ t
	squares float64 // Σ t²
	sizes   float64 // Σ |t|
}

// sumProducts sums gradient[i]·change[i] over the length of change. A change of 0 counts for
// nothing, even beside an infinite gradient.
func sumProducts(gradient, change []float64) productSums {
	var sums productSums
	gradient = gradient[:len(change)]
	for i, d := range change {
		if d == 0 {
			continue
		}
		product := gradient[i] * d
		sums.sum += product
		sums.squares += product * product
		sums.sizes += math.Abs(product)
	}
	return sums
}
