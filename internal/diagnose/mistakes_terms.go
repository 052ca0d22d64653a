package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file holds the mistakes in the sum that gives an element's gradient; see loneOp.

// forwardForTranspose is for a backward pass that multiplies by the Jacobian, and not by its transpose.
func (o *loneOp) forwardForTranspose() pattern {
	if len(o.upstream) != len(o.x.elements) || o.isElementwise() {
		return pattern{}
	}
	response, exists := o.point.Response(o.input, replay.Change{Values: o.upstream})
	if !exists || !predicts(o.sample.all, func(e verify.Comparison) float64 { return response.Change.At(e.Position) }) {
		return pattern{}
	}
	return mistake("runs in the forward direction: it multiplies by the op's Jacobian, and not by the transpose of that").
		withRemedy("Send each output's upstream gradient back to the inputs that it was computed from. " +
			"That reverses a scan, a shift or a rotation, and transposes a matrix.")
}

// keepsOneTerm reports whether each element's gradient is only the term of the output that choose picks.
func (o *loneOp) keepsOneTerm(choose func(outputs []int) int) bool {
	return !o.isElementwise() && predicts(o.smallSample(), func(e verify.Comparison) float64 {
		c := o.column(e.Position)
		switch {
		case !c.exists:
			return math.NaN()
		case len(c.feeds) == 0:
			return 0
		}
		output := choose(c.feeds)
		return o.upstream[output] * c.Change.At(output)
	})
}

func assignment(which string) pattern {
	return mistake("is not added up: an element that feeds several outputs gets only the term of the %s one", which).
		withRemedy("Add up the terms of all outputs. If the backward pass assigns each term, write += in place of =.")
}

func (o *loneOp) keepsLastTerm() pattern {
	if !o.keepsOneTerm(slices.Max[[]int]) {
		return pattern{}
	}
	return assignment("last")
}

// keepsFirstTerm is keepsLastTerm for a loop that runs backwards.
func (o *loneOp) keepsFirstTerm() pattern {
	if !o.keepsOneTerm(slices.Min[[]int]) {
		return pattern{}
	}
	return assignment("first")
}

// keepsOwnTerm is for a backward pass that treats the op as elementwise, when it is not. Its gradient divided
// by the upstream gradient is then the same for every upstream.
func (o *loneOp) keepsOwnTerm() pattern {
	if len(o.upstream) != len(o.x.elements) {
		return pattern{}
	}
	worst := o.sample.wrong[0].Position
	c := o.column(worst)
	if !c.exists || !slices.ContainsFunc(c.feeds, func(output int) bool { return output != worst }) {
		return pattern{}
	}
	upstream := o.otherUpstream()
	other := o.backward(upstream)
	ownTerm := func(e verify.Comparison) float64 {
		return other[e.Position] / upstream[e.Position] * o.upstream[e.Position]
	}
	if other == nil || !predicts(o.sample.all, ownTerm) {
		return pattern{}
	}
	return mistake("lacks the terms of the other outputs: each element uses only the upstream gradient at its own position").
		withRemedy("An element also changes other outputs, for example through a sum, a mean or a norm. Add the term of each of those.")
}

// maxRows is the most outputs of an op whose own Jacobian is worked out, at one backward pass for each.
const maxRows = 64

// lacksDerivatives is for an op each of whose derivatives is either right or 0.
func (o *loneOp) lacksDerivatives() pattern {
	if len(o.upstream) == 1 || len(o.upstream) > maxRows || o.isElementwise() {
		return pattern{}
	}
	elements := o.smallSample()
	keptTerms := map[int]float64{} // their sum, by position
	for output, upstream := range o.upstream {
		row := o.backward(o.oneHot(output))
		if row == nil {
			return pattern{}
		}
		for _, e := range elements {
			if row[e.Position] == 0 {
				continue
			}
			c := o.column(e.Position)
			isRight := math.Abs(row[e.Position]-c.Change.At(output)) <= slack(e) // false for a NaN
			if !c.exists || !isRight {
				return pattern{}
			}
			keptTerms[e.Position] += upstream * c.Change.At(output)
		}
	}
	// A gradient that is only 0 in places has a simpler description.
	isPartlyKept := slices.ContainsFunc(elements, func(e verify.Comparison) bool { return e.Wrong && !isDropped(e) })
	if !isPartlyKept || !predicts(elements, func(e verify.Comparison) float64 { return keptTerms[e.Position] }) {
		return pattern{}
	}
	return mistake("lacks some terms: the derivatives of some outputs are right, and those of the others are 0").
		withRemedy("Give each element a term for every output that depends on it. Look for a loop that ends early, " +
			"a path that is left out, or = in place of +=.")
}

// grouping divides the elements of x into groups.
type grouping struct {
	name    string // "row" or "column"; empty if all elements are one group
	groupOf func(position int) int
}

func (o *loneOp) groupings() []grouping {
	groupings := []grouping{{groupOf: func(int) int { return 0 }}}
	if len(o.x.shape) < 2 || o.isFunctionOfX() { // which treats all rows and columns alike
		return groupings
	}
	rowLength := o.x.shape[len(o.x.shape)-1]
	return append(groupings,
		grouping{name: "row", groupOf: func(position int) int { return position / rowLength }},
		grouping{name: "column", groupOf: func(position int) int { return position % rowLength }},
	)
}

// scope returns the words that follow a statement on each group.
func (g grouping) scope() string {
	if g.name == "" {
		return ""
	}
	return " within each " + g.name
}

// centred returns x minus the mean of its group.
func (g grouping) centred(x []float64) func(e verify.Comparison) float64 {
	sums := make([]float64, len(x))
	sizes := make([]float64, len(x))
	for position, element := range x {
		sums[g.groupOf(position)] += element
		sizes[g.groupOf(position)]++
	}
	return func(e verify.Comparison) float64 {
		group := g.groupOf(e.Position)
		return x[e.Position] - sums[group]/sizes[group]
	}
}

// wrongTerm is for an error that is a multiple of something known. Such a term is what is lost when the
// derivative of a sum, a mean or a norm is left out. An ε that one pass lacks can give one too, so none of these
// patterns rules out an approximation.
func (o *loneOp) wrongTerm() pattern {
	const text = "has a missing or wrong term: its error is %s%s"
	const remedy = "Derive the gradient again, and compare the term that is %s%s."
	for _, g := range o.groupings() {
		if g.name != "" && o.errorIsMultipleOf(g, func(e verify.Comparison) float64 { return e.Numeric }) {
			return pattern{text: fmt.Sprintf("is off by a factor that is constant%s", g.scope())}.
				withRemedy(fmt.Sprintf("Look for a missing or wrong factor that has one value for each %s.", g.name))
		}
		for _, term := range o.termShapes(g) {
			if o.errorIsMultipleOf(g, term.at) {
				return pattern{text: fmt.Sprintf(text, term.name, g.scope())}.withRemedy(fmt.Sprintf(remedy, term.name, g.scope()))
			}
		}
	}
	return pattern{}
}

// termShapes returns what a term of the gradient is often a multiple of. Each name completes "the term is".
func (o *loneOp) termShapes(g grouping) []namedValue {
	shapes := []namedValue{{name: "the same for all elements", at: func(verify.Comparison) float64 { return 1 }}}
	if values.SameLayout(o.output.shape, o.x.shape) {
		shapes = append(shapes, byPosition("a constant times the upstream gradient", o.upstream))
	}
	for _, value := range o.valuesLikeX() {
		shape := namedValue{name: "proportional to " + value.name, at: value.at}
		if o.isElementwise() { // each of its terms has the upstream gradient as a factor
			shape.at = func(e verify.Comparison) float64 { return value.at(e) * o.upstream[e.Position] }
		}
		shapes = append(shapes, shape)
	}
	return append(shapes, namedValue{
		name: "proportional to " + o.operandName(o.leaf()) + " minus its mean",
		at:   g.centred(o.x.elements),
	})
}

// minGroup is the fewest wrong elements that some group must have. The errors of two often have a fixed ratio, as
// in a softmax, where they add up to 0.
const minGroup = 3

// errorIsMultipleOf reports whether the error is, within each group, one multiple of a shape.
func (o *loneOp) errorIsMultipleOf(g grouping, shape func(e verify.Comparison) float64) bool {
	// Each group's multiple is taken from its pivot, the element that gives it most precisely.
	precision := func(e verify.Comparison) float64 { return math.Abs(shape(e)) / slack(e) }
	pivots := map[int]verify.Comparison{}
	wrongCounts := map[int]int{}
	largestGroup := 0
	for _, e := range o.sample.all {
		group := g.groupOf(e.Position)
		if pivot, has := pivots[group]; !has || precision(e) > precision(pivot) {
			pivots[group] = e
		}
		if e.Wrong {
			wrongCounts[group]++
			largestGroup = max(largestGroup, wrongCounts[group])
		}
	}
	// A pivot fits any shape, and so does an element that only repeats it.
	isVacuous := func(e verify.Comparison) bool {
		pivot := pivots[g.groupOf(e.Position)]
		return shape(e) != 0 && e.Analytic == pivot.Analytic && shape(e) == shape(pivot) && o.xOf(e) == o.xOf(pivot)
	}
	others := slices.DeleteFunc(slices.Clone(o.sample.all), isVacuous)
	return largestGroup >= minGroup && predicts(others, func(e verify.Comparison) float64 {
		if shape(e) == 0 {
			return e.Numeric
		}
		pivot := pivots[g.groupOf(e.Position)]
		return e.Numeric + (pivot.Analytic-pivot.Numeric)*shape(e)/shape(pivot)
	})
}
