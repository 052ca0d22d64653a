package diagnose

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file holds the mistakes in the formula of a slope.

// hasFormula reports whether the op is elementwise, and wrong at enough values of x to tell formulas apart.
func (o *loneOp) hasFormula() bool {
	return o.isElementwise() && countDistinct(o.sample.wrong, o.xOf) >= minDistinct
}

// inputForOutput is for a slope that is written in terms of the output, as sigmoid's y(1 − y) is, but computed
// from the input. Given the output as its input, such a backward pass is right.
func (o *loneOp) inputForOutput() pattern {
	if !o.hasFormula() || !values.IsFinite(o.point.Base[o.point.Program.Outputs[0]]) {
		return pattern{}
	}
	if !o.isCorrectedTo(o.backwardWith(o.leaf(), o.output.elements)) {
		return pattern{}
	}
	return mistake("uses the op's input where its formula needs the output").
		withRemedy("Compute the slope from the op's output.")
}

// outputForInput is for a backward pass that gives the true slope, but at x = output.
func (o *loneOp) outputForInput() pattern {
	if !o.hasFormula() {
		return pattern{}
	}
	slopes := o.trueGradientAtOutput(o.smallSample())
	known := slices.DeleteFunc(o.smallSample(), func(e verify.Comparison) bool {
		_, isKnown := slopes[e.Position]
		return !isKnown
	})
	atOutput := func(e verify.Comparison) float64 { return slopes[e.Position] }
	if countDistinct(known, o.xOf) < minDistinct || !predicts(known, atOutput) {
		return pattern{}
	}
	return mistake("uses the op's output where its formula needs the input").
		withRemedy("Compute the slope from the op's input. If the forward pass works in place, keep a copy of the input.")
}

// trueGradientAtOutput returns, by position, the true gradient of some elements if the op's output is its input.
// It leaves out the outputs that are outside the op's domain.
func (o *loneOp) trueGradientAtOutput(elements []verify.Comparison) map[int]float64 {
	all, err := o.programWith(o.leaf(), o.output.elements).Evaluate(o.ctx)
	if err != nil {
		return nil
	}
	twice := values.Floats(all[o.point.Program.Outputs[0]])
	moved := slices.Clone(o.x.elements)
	for position, y := range o.output.elements {
		if vec.Finite(twice[position]) {
			moved[position] = y
		}
	}
	var positions []int
	for _, e := range elements {
		if vec.Finite(twice[e.Position]) {
			positions = append(positions, e.Position)
		}
	}

	pt, err := o.pointWith(moved)
	if err != nil {
		return nil
	}
	gradient := map[int]float64{}
	for _, e := range certain(pt.CompareElements(o.ctx, o.input, positions)) {
		gradient[e.Position] = e.Numeric
	}
	return gradient
}

// slopeFormulas are wrong slopes of an elementwise op, in terms of its input x, its output y and its true slope.
var slopeFormulas = []struct {
	slope  func(x, y, truth float64) float64
	text   string
	remedy string
}{
	{
		slope:  func(_, _, _ float64) float64 { return 1 },
		text:   "is the upstream gradient unchanged: the op's slope is left out",
		remedy: "Multiply the upstream gradient by the derivative of the forward pass.",
	},
	{
		slope:  func(_, y, _ float64) float64 { return y },
		text:   "uses the op's output as its slope",
		remedy: "Multiply the upstream gradient by the derivative of the forward pass, not by its value.",
	},
	{
		slope:  func(x, y, _ float64) float64 { return y / x },
		text:   "lacks a term of the product rule: for an output x·h(x), it gives only h(x) as the slope",
		remedy: "Add the term x·h′(x): the slope of x·h(x) is h(x) + x·h′(x).",
	},
	{
		slope:  func(x, y, truth float64) float64 { return truth - y/x },
		text:   "lacks a term of the product rule: for an output x·h(x), it gives only x·h′(x) as the slope",
		remedy: "Add the term h(x): the slope of x·h(x) is h(x) + x·h′(x).",
	},
	{
		slope:  func(_, _, truth float64) float64 { return 1 / truth },
		text:   "uses the reciprocal of the true slope",
		remedy: "Look for a division that should be a multiplication, or the reverse.",
	},
}

// otherFormula tries each of slopeFormulas.
func (o *loneOp) otherFormula() pattern {
	if !o.hasFormula() {
		return pattern{}
	}
	// Some of the formulas divide by x, and all by the upstream gradient.
	elements := slices.DeleteFunc(slices.Clone(o.sample.all), func(e verify.Comparison) bool {
		return !e.Wrong && (o.xOf(e) == 0 || o.upstream[e.Position] == 0)
	})
	for _, formula := range slopeFormulas {
		fits := predicts(elements, func(e verify.Comparison) float64 {
			upstream := o.upstream[e.Position]
			return upstream * formula.slope(o.xOf(e), o.output.elements[e.Position], e.Numeric/upstream)
		})
		if fits {
			return mistake("%s", formula.text).withRemedy(formula.remedy)
		}
	}
	return pattern{}
}

// namedValue is something that has one number for each element of x.
type namedValue struct {
	name string
	at   func(e verify.Comparison) float64
}

func byPosition(name string, elements []float64) namedValue {
	return namedValue{name: name, at: func(e verify.Comparison) float64 { return elements[e.Position] }}
}

// valuesLikeX returns the float operands and the output, as far as they have the shape of x.
func (o *loneOp) valuesLikeX() []namedValue {
	var found []namedValue
	for node, v := range o.point.Base {
		if values.IsFloat(v.Dtype()) && values.SameLayout(v.Shape(), o.x.shape) {
			found = append(found, byPosition(o.valueName(node), values.Floats(v)))
		}
	}
	return found
}

// factorOfAValue is for a gradient with one factor too many or too few, as after a wrong exponent.
func (o *loneOp) factorOfAValue() pattern {
	powers := []struct {
		exponent float64
		text     string
		remedy   string
	}{
		{1, "is the true gradient times %s", "Look for an extra factor, a missing division, or an exponent that is off by 1."},
		{-1, "is the true gradient divided by %s", "Look for a missing factor, an extra division, or an exponent that is off by 1."},
	}
	for _, value := range o.valuesLikeX() {
		if countDistinct(o.sample.wrong, value.at) < minDistinct {
			continue
		}
		// Where the value is 0, a gradient that lacks it as a factor can be anything.
		elements := slices.DeleteFunc(slices.Clone(o.sample.all), func(e verify.Comparison) bool { return value.at(e) == 0 })
		for _, power := range powers {
			if predicts(elements, func(e verify.Comparison) float64 { return e.Numeric * math.Pow(value.at(e), power.exponent) }) {
				return mistake(power.text, value.name).withRemedy(power.remedy)
			}
		}
	}
	return pattern{}
}
