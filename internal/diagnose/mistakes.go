package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file chooses the pattern of an op alone. Each usual mistake is a hypothesis that predicts the op's
// gradient. It is stated only if it predicts every element that it is tried on, and chance cannot explain that.

// usualMistakes lists the hypotheses, the most specific first. Each returns the zero pattern if it does not fit.
var usualMistakes = []func(*loneOp) pattern{
	(*loneOp).notRepeatable,
	(*loneOp).notLinearInUpstream,
	(*loneOp).inputForOutput,
	(*loneOp).outputForInput,
	(*loneOp).otherFormula,
	(*loneOp).factorOfAValue,
	(*loneOp).wrongSigns,
	(*loneOp).transposedOperand,
	(*loneOp).forwardForTranspose,
	(*loneOp).shifted,
	(*loneOp).keepsLastTerm,
	(*loneOp).keepsOwnTerm,
	(*loneOp).keepsFirstTerm,
	(*loneOp).lacksDerivatives,
	(*loneOp).wrongTerm,
}

// pattern improves on what the gradient alone shows, by experiments on the op. own is the op's own error.
func (o *loneOp) pattern(plain pattern, own ownError) pattern {
	if plain.factor != 0 && !o.keepsFactor(plain.factor) {
		plain = pattern{}
	}
	if plain.factor != 0 && plain.remedy != "" {
		plain.remedy = o.remedyForFactor(plain)
	}
	// The experiments give the op other values. That is safe only for an op whose panics can be recovered, and
	// Gorgonia's faults have their own advice.
	if plain.isSpecific || !o.isUsers() {
		return plain
	}
	for _, hypothesis := range usualMistakes {
		if found := hypothesis(o); found.text != "" {
			return found
		}
	}
	if where := o.whereWrong(); where.text != "" {
		where.isMistake = plain.isMistake
		return where
	}
	if o.skipsLastElement() {
		plain.remedy = "The last element gets no gradient. Look for a loop that ends one element early."
	}
	return cmp.Or(plain, own.pattern)
}

// keepsFactor reports whether the gradient is the same multiple of the true one for another upstream gradient.
// A gradient of one element is always some multiple.
func (o *loneOp) keepsFactor(factor float64) bool {
	if len(o.x.elements) > 1 || len(o.upstream) == 1 {
		return true
	}
	other := sample{all: o.compare(o.otherUpstream(), 0)}
	return other.fitsFactor(factor)
}

// remedyForFactor says which scalar or count a constant factor is, if it is one. An elementwise op counts
// nothing, and a count of 2 has too many other causes.
func (o *loneOp) remedyForFactor(p pattern) string {
	fitsFactor := o.sample.fitsFactor
	for _, scalar := range o.scalars() {
		switch {
		case fitsFactor(scalar.value):
			return fmt.Sprintf("The factor equals %s. Look for a missing division by it, or an extra multiplication.", scalar.name)
		case fitsFactor(1 / scalar.value):
			return fmt.Sprintf("The factor is 1 over %s. Look for a missing multiplication by it, or an extra division.", scalar.name)
		}
	}
	if o.isElementwise() {
		return p.remedy
	}
	for _, count := range o.counts() {
		n := float64(count.value)
		switch {
		case count.value <= 2:
		case fitsFactor(n):
			return fmt.Sprintf("The factor equals %s. If the forward pass takes a mean, divide by %d in the backward pass too.",
				count.name, count.value)
		case fitsFactor(1 / n):
			return fmt.Sprintf("The factor is 1/%d, and %[1]d is %s. If the backward pass divides by it, check that the "+
				"forward pass does so as often.", count.value, count.name)
		case count.value > 3 && (fitsFactor((n-1)/n) || fitsFactor(n/(n-1))):
			return fmt.Sprintf("The factor is a ratio of %d and %d, and %[2]d is %s. Check whether one pass divides by n, and "+
				"the other by n − 1.", count.value-1, count.value, count.name)
		}
	}
	return p.remedy
}

// scalar is a value of one element that an op reads or makes, such as a temperature or a norm.
type scalar struct {
	name  string
	value float64
}

// scalars leaves out round numbers such as 2 and 0.5, which a factor often equals by chance.
func (o *loneOp) scalars() []scalar {
	const roundDigits = 2
	var found []scalar
	for node, v := range o.point.Base {
		value := dataOf(v).elements
		if len(value) == 1 && float32(value[0]) != float32(vec.RoundToDigits(value[0], roundDigits)) {
			found = append(found, scalar{name: o.valueName(node), value: value[0]})
		}
	}
	return found
}

// count is a number of elements that an op may divide by.
type count struct {
	name  string
	value int
}

func (o *loneOp) counts() []count {
	operand := o.operandName(o.leaf())
	counts := []count{{name: "the number of elements in " + operand, value: len(o.x.elements)}}
	for axis, length := range o.x.shape {
		counts = append(counts, count{name: fmt.Sprintf("the length of axis %d of %s", axis, operand), value: length})
	}
	return counts
}

// minOdds is the least odds against a chance fit at which a hypothesis is stated.
const minOdds = 1e4

// slack returns how far a prediction may be from the gradient that the op gave an element.
func slack(e verify.Comparison) float64 {
	return fitMargin * (e.Allowed() + math.Abs(e.Shown) + e.Rtol*math.Abs(e.Analytic))
}

// logOdds returns the logarithm of the odds against a prediction that fits a wrong element by chance. A
// prediction that misses the true slope by as much as the op does has about the chance slack/gap.
func logOdds(e verify.Comparison) float64 { return max(math.Log(e.Gap()/slack(e)), 0) }

// predicts reports whether a hypothesis gives the op's gradient at all of some elements, against the odds.
func predicts(elements []verify.Comparison, predict func(e verify.Comparison) float64) bool {
	var total float64
	for _, e := range elements {
		isClose := math.Abs(predict(e)-e.Analytic) <= slack(e) // false for a NaN
		if !isClose {
			return false
		}
		total += logOdds(e)
	}
	return total >= math.Log(minOdds)
}

// isCorrectedTo reports whether another run of the op gave the true gradient, against the odds. gradient may be nil.
func (o *loneOp) isCorrectedTo(gradient []float64) bool {
	asItIs := func(e verify.Comparison) float64 { return e.Analytic }
	return gradient != nil && o.sample.hasPreciseSlope() &&
		o.sample.fits(func(e verify.Comparison) float64 { return gradient[e.Position] }) &&
		predicts(o.sample.wrong, asItIs) // which holds if the errors are large enough to tell
}

// isGross reports whether a difference in an element is beyond what an approximation or rounding makes.
func isGross(difference float64, e verify.Comparison) bool {
	return math.Abs(difference) > slack(e)+maxSmallError*max(math.Abs(e.Numeric), math.Abs(e.Analytic))
}

// notRepeatable is for a backward pass that gives another gradient on a second run. It is tried first, since
// the other hypotheses compare several runs.
func (o *loneOp) notRepeatable() pattern {
	again := o.backward(o.upstream)
	hasChanged := func(e verify.Comparison) bool { return isGross(again[e.Position]-e.Analytic, e) }
	if again == nil || !slices.ContainsFunc(o.sample.all, hasChanged) {
		return pattern{}
	}
	return mistake("changes from run to run, for the same inputs and the same upstream gradient").
		withRemedy("Clear any buffer that the backward pass keeps between calls. If it draws random numbers, " +
			"use those of the forward pass instead.")
}

// notLinearInUpstream tests a law of every gradient: a multiple of the upstream gives that multiple of the result.
func (o *loneOp) notLinearInUpstream() pattern {
	const multiple = -2 // it changes no digit, and both the sign and the size
	scaled := o.backward(floats.ScaleTo(make([]float64, len(o.upstream)), multiple, o.upstream))
	isNotScaled := func(e verify.Comparison) bool { return isGross(scaled[e.Position]/multiple-e.Analytic, e) }
	if scaled == nil || !slices.ContainsFunc(o.sample.wrong, isNotScaled) {
		return pattern{}
	}
	atZero := o.backward(make([]float64, len(o.upstream)))
	if atZero != nil && slices.ContainsFunc(o.sample.wrong, func(e verify.Comparison) bool { return isGross(atZero[e.Position], e) }) {
		return mistake("has a term without the upstream gradient: it is not zero when the upstream gradient is").
			withRemedy("Multiply every term by the upstream gradient. Check the parentheses.")
	}
	return mistake("is not proportional to the upstream gradient").
		withRemedy("Use the upstream gradient once in each term, as a factor. Do not clip it, test its sign or pass it to a function.")
}

// wrongSigns is for a gradient whose sign is wrong in some elements only.
func (o *loneOp) wrongSigns() pattern {
	if len(o.sample.wrong) < 2 || !predicts(o.sample.wrong, func(e verify.Comparison) float64 { return -e.Numeric }) {
		return pattern{}
	}
	return mistake("has the right size, but the wrong sign in some elements").
		withRemedy("Look for a missing sign(x), an absolute value, or a branch with the wrong sign.")
}

// shifted is for a gradient each of whose elements belongs to its neighbour. An element whose neighbour was not
// compared, or lies in another row, can be anything.
func (o *loneOp) shifted() pattern {
	if len(o.x.shape) == 0 {
		return pattern{}
	}
	rowLength := o.x.shape[len(o.x.shape)-1]
	truth := map[int]float64{}
	for _, e := range o.sample.all {
		truth[e.Position] = e.Numeric
	}
	for _, step := range []struct {
		offset int
		name   string
	}{{1, "next"}, {-1, "previous"}} {
		paired := slices.DeleteFunc(slices.Clone(o.sample.all), func(e verify.Comparison) bool {
			_, isCompared := truth[e.Position+step.offset]
			return !isCompared || (e.Position+step.offset)/rowLength != e.Position/rowLength
		})
		ofNeighbour := func(e verify.Comparison) float64 { return truth[e.Position+step.offset] }
		if countDistinct(paired, ofNeighbour) >= minDistinct && predicts(paired, ofNeighbour) {
			return mistake("is shifted: each element has the true gradient of the %s one", step.name).
				withRemedy("Look for an index or a loop bound that is off by one.")
		}
	}
	return pattern{}
}

// minDistinct is the fewest different values at which a formula must fit. At one value, such as x = 1, many agree.
const minDistinct = 2

// countDistinct counts the different values other than 0 that some wrong elements have.
func countDistinct(elements []verify.Comparison, value func(e verify.Comparison) float64) int {
	seen := map[float64]bool{}
	for _, e := range elements {
		if e.Wrong && value(e) != 0 {
			seen[value(e)] = true
		}
	}
	return len(seen)
}

// transposedOperand tries the backward pass on the transpose of each square matrix that it reads.
func (o *loneOp) transposedOperand() pattern {
	const text = "has a missing or an extra transpose of %s"
	const remedy = "Add or remove a transpose in the backward pass. For Y = A·B, the gradients are U·Bᵀ and Aᵀ·U, " +
		"where U is the upstream gradient."
	for leaf, v := range o.point.Base[:o.point.Program.Outputs[0]] {
		if isSquare(v.Shape()) && o.isCorrectedTo(o.backwardWith(leaf, transposed(dataOf(v)))) {
			return mistake(text, o.operandName(leaf)).withRemedy(remedy)
		}
	}
	upstream := tensorData{shape: o.output.shape, elements: o.upstream}
	if isSquare(upstream.shape) && o.isCorrectedTo(o.backward(transposed(upstream))) {
		return mistake(text, "the upstream gradient").withRemedy(remedy)
	}
	return pattern{}
}

// isSquare reports whether a shape is that of one or more square matrices.
func isSquare(shape []int) bool {
	last := len(shape) - 1
	return last >= 1 && shape[last] > 1 && shape[last] == shape[last-1]
}

// transposed swaps the last two axes of square matrices.
func transposed(t tensorData) []float64 {
	side := t.shape[len(t.shape)-1]
	swapped := make([]float64, len(t.elements))
	for position := range swapped {
		swapped[position] = t.elements[transposedPosition(position, side, side)]
	}
	return swapped
}
