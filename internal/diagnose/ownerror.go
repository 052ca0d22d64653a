package diagnose

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
	"github.com/gradcheck/gradcheck/internal/words"
)

// ownError is one derivative that an op gets wrong, which the user can work out by hand.
type ownError struct {
	shown   *evidence.OwnError
	pattern pattern // what that derivative alone shows
}

// ownError finds a wrong derivative. Its error exceeds the tolerance that verdicts use.
func (o *loneOp) ownError() ownError {
	var found ownError
	if o.isElementwise() {
		found.shown = o.wrongSlope()
	} else {
		found.shown = o.wrongDerivative()
		if found.shown != nil && len(o.upstream) > 1 { // with one output, a term is the whole gradient
			found.pattern = missingOrExtraTerm(found.shown)
		}
	}
	if found.shown == nil {
		found.shown = o.wrongElement()
	}
	return found
}

// missingOrExtraTerm describes a wrong entry of the Jacobian, if one of its two values is 0.
func missingOrExtraTerm(derivative *evidence.OwnError) pattern {
	switch {
	case derivative.Given == 0:
		return pattern{text: "lacks a term: an output that depends on an element gives it no gradient"}.
			withRemedy("Give each element a term for every output that depends on it. A wrong index can also lose a term.")
	case derivative.True == 0:
		return pattern{text: "has an extra term: an output gives a gradient to an element that it does not depend on"}.
			withRemedy("Check the indices, and apply any mask or branch of the forward pass in the backward pass too.")
	}
	return pattern{}
}

// wrongSlope returns the worst slope of an elementwise op.
func (o *loneOp) wrongSlope() *evidence.OwnError {
	compared := o.compareSlopes()
	worst, found := worstElement(compared)
	if !found {
		return nil
	}
	n := numbersOf(worst)
	text := fmt.Sprintf("At x = %s %s gives slope %s, and the true slope is %s.",
		o.formatOperand(o.leaf(), worst.Position, n.digits), o.backwardName(), n.given, n.truth)
	if len(o.node().Operands) > 1 {
		text = fmt.Sprintf("Where %s, %s gives slope %s for %s, and the true slope is %s.",
			o.operandValues(worst.Position, n.digits), o.backwardName(), n.given, o.operandName(o.leaf()), n.truth)
	}
	own := n.ownError(text)
	own.Slopes = o.plot(compared, worst)
	return own
}

// compareSlopes turns the compared elements of an elementwise op into comparisons of its slopes, at the cost of
// one backward pass. With an upstream gradient of ones, the gradient is the slope.
func (o *loneOp) compareSlopes() []verify.Comparison {
	given := o.backward(slices.Repeat([]float64{1}, len(o.upstream)))
	if given == nil {
		return nil
	}
	var slopes []verify.Comparison
	for _, e := range o.sample.all {
		upstream := o.upstream[e.Position]
		if upstream == 0 {
			continue
		}
		slope := verify.Comparison{Position: e.Position, Uncertainty: e.Uncertainty / math.Abs(upstream)}
		slope.Analytic = given[e.Position]
		slope.Numeric = e.Numeric / upstream
		slope.Error = (e.Allowed() + math.Abs(e.Shown)) / math.Abs(upstream)
		slope.Wrong = e.Wrong && !slope.Holds()
		slopes = append(slopes, slope)
	}
	return slopes
}

// plot returns the plot of the worst slope and of others that are spread evenly over the sorted values of x. It
// returns nil if the slopes are not a function of x alone, or are all at one x.
func (o *loneOp) plot(slopes []verify.Comparison, worst verify.Comparison) *evidence.Slopes {
	slopes = slices.DeleteFunc(o.sortedByX(slopes), func(e verify.Comparison) bool {
		return !vec.Finite(o.xOf(e)) || !vec.Finite(e.Analytic)
	})
	if !o.isFunctionOfX() || len(slopes) == 0 || o.xOf(slopes[0]) == o.xOf(slopes[len(slopes)-1]) {
		return nil
	}
	isShown := map[int]bool{worst.Position: true}
	count := min(len(slopes), evidence.MaxSlopes-1)
	for rank := range count {
		isShown[slopes[rank*(len(slopes)-1)/(count-1)].Position] = true
	}
	var plot evidence.Slopes
	for _, e := range slopes {
		if isShown[e.Position] {
			plot.X = append(plot.X, o.xOf(e))
			plot.Given = append(plot.Given, e.Analytic)
			plot.True = append(plot.True, trueValue(e))
		}
	}
	return &plot
}

// operandValues returns "input 0 is 0.7 and input 1 is 2", for one position of an elementwise op.
func (o *loneOp) operandValues(position, digits int) string {
	var clauses []string
	for k, leaf := range o.node().Operands {
		size := values.Size(o.point.Base[leaf].Shape())
		if size == 1 || size == len(o.x.elements) {
			clauses = append(clauses, fmt.Sprintf("input %d is %s", k, o.formatOperand(leaf, min(position, size-1), digits)))
		}
	}
	return words.And(clauses)
}

// formatOperand writes an element of an operand, precisely enough to compute a slope of so many digits.
func (o *loneOp) formatOperand(leaf, position, digits int) string {
	const extraDigits = 2
	v := o.point.Base[leaf]
	x := values.NumbersOf(v).At(position) + 0 // +0 turns -0 into 0
	exact := values.Format(x, v.Dtype())
	rounded := strconv.FormatFloat(x, 'g', digits+extraDigits, 64)
	isTooLong := v.Dtype() == tensor.Float32 && len(rounded) > len(exact) // 0.699999988 for 0.7
	if isTooLong || !values.IsFloat(v.Dtype()) {
		return exact
	}
	return rounded
}

// wrongDerivative returns a wrong entry of the op's Jacobian, in the column of the worst element.
func (o *loneOp) wrongDerivative() *evidence.OwnError {
	worst := o.sample.wrong[0]
	c := o.column(worst.Position)
	if !c.exists {
		return nil
	}
	// The largest derivative is the easiest to work out by hand, and most mistakes change it.
	output := c.Change.Start
	if len(c.Change.Values) > 0 {
		output += values.Numbers{Double: c.Change.Values}.Largest()
	}
	entry, found := worstElement(o.compare(o.oneHot(output), worst.Position))
	const leastShare = 1e-2 // of the element's error; a smaller one would hide the real mistake
	if !found || entry.Gap() < leastShare*worst.Gap() {
		output = o.bisectOutputs(worst, c)
		entry, found = worstElement(o.compare(o.oneHot(output), worst.Position))
	}
	if !found {
		return nil
	}
	n := numbersOf(entry)
	return n.ownError(fmt.Sprintf("For the derivative of %s with respect to %s, %s gives %s, and the true value is %s.",
		elementName("the output", o.output.shape, output), o.elementOfX(worst.Position), o.backwardName(), n.given, n.truth))
}

// bisectOutputs finds an output whose term is a large part of the error in an element. Each step runs the
// backward pass with half of the upstream gradient that is left.
func (o *loneOp) bisectOutputs(e verify.Comparison, c column) int {
	start := 0
	end := len(o.upstream)
	gap := e.Analytic - e.Numeric // of the outputs from start to end
	for end-start > 1 {
		middle := (start + end) / 2
		half := make([]float64, len(o.upstream))
		copy(half[start:middle], o.upstream[start:middle])
		gradient := o.backward(half)
		if gradient == nil {
			break
		}
		firstGap := gradient[e.Position]
		for output := start; output < middle; output++ {
			firstGap -= o.upstream[output] * c.Change.At(output)
		}
		if math.Abs(firstGap) >= math.Abs(gap-firstGap) {
			end = middle
			gap = firstGap
		} else {
			start = middle
			gap -= firstGap
		}
	}
	return start
}

// wrongElement is for an op with no wrong derivative, whose error depends on the upstream gradient.
func (o *loneOp) wrongElement() *evidence.OwnError {
	worst := o.sample.wrong[0]
	n := numbersOf(worst)
	if o.isElementwise() && len(o.node().Operands) == 1 {
		return n.ownError(fmt.Sprintf("At x = %s, with an upstream gradient of %.*g, %s gives %s, and the true gradient is %s.",
			o.formatOperand(o.leaf(), worst.Position, n.digits), n.digits, o.upstream[worst.Position],
			o.backwardName(), n.given, n.truth))
	}
	return n.ownError(fmt.Sprintf("With a test value for the upstream gradient, %s gives %s for %s, and the true gradient is %s.",
		o.backwardName(), n.given, o.elementOfX(worst.Position), n.truth))
}

func (o *loneOp) backwardName() string {
	if o.isUsers() {
		return "your backward"
	}
	return "Gorgonia's backward"
}

func (o *loneOp) elementOfX(position int) string {
	return elementName(o.operandName(o.leaf()), o.x.shape, position)
}

// elementName returns "the output at [1 2]", or just the name if the tensor has one element.
func elementName(name string, shape []int, position int) string {
	if values.Size(shape) == 1 {
		return name
	}
	return fmt.Sprintf("%s at %v", name, values.Index(shape, position))
}

// worstElement returns the wrong element with the largest error, if there is one. A NaN is the largest.
func worstElement(compared []verify.Comparison) (worst verify.Comparison, found bool) {
	wrong := (&verify.Input{Elements: compared}).Worst()
	if len(wrong) == 0 {
		return verify.Comparison{}, false
	}
	return wrong[0], true
}

// trueValue returns an element's numeric slope, or 0 if it cannot be told from that.
func trueValue(e verify.Comparison) float64 {
	if math.Abs(e.Numeric) <= e.Uncertainty {
		return 0
	}
	return e.Numeric
}

// shownNumbers are the two sides of a wrong element, written with enough digits to show how they differ.
type shownNumbers struct {
	element verify.Comparison
	digits  int
	given   string
	truth   string
}

func numbersOf(e verify.Comparison) shownNumbers {
	const leastDigits, mostDigits = 3, 15
	digits := leastDigits
	if equalDigits := math.Log10(math.Abs(e.Numeric) / e.Gap()); equalDigits > 0 { // false for a NaN
		digits = min(max(int(equalDigits)+2, leastDigits), mostDigits)
	}
	return shownNumbers{
		element: e,
		digits:  digits,
		given:   strconv.FormatFloat(e.Analytic+0, 'g', digits, 64),
		truth:   strconv.FormatFloat(trueValue(e), 'g', digits, 64),
	}
}

func (n shownNumbers) ownError(text string) *evidence.OwnError {
	return &evidence.OwnError{Text: text, Given: n.element.Analytic, True: trueValue(n.element)}
}
