package ops_extra

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// This file holds the ops whose gradient differs on purpose from the derivative of their value.
//
// Both are made of the true function y₀ + (x − x₀), where x₀ and y₀ come from StopGradient. In every
// run x₀ equals x, so the value is y₀. A gradient checker holds the result of StopGradient constant
// while it moves x, so it finds the slope 1, and needs no knowledge of these ops.

// StraightThrough returns the value of y, and hands its upstream gradient unchanged to x. This is
// the straight-through estimator, for a y such as the sign or the rounding of x, whose true slope is 0.
// x and y need one shape and dtype.
//
// No gradient goes to y. As with [StopGradient], G.Grad returns an error for an input that reaches
// the cost only through y.
func StraightThrough(x, y *G.Node) (*G.Node, error) {
	const name = "StraightThrough"
	if err := checkFloats(name, x, y); err != nil {
		return nil, err
	}
	if err := checkSameShape(name, x, y); err != nil {
		return nil, err
	}
	if x.Graph() != nil && y.Graph() != nil && x.Graph() != y.Graph() {
		return nil, invalid(name, "%s and %s are in different graphs; make both in one", x.Name(), y.Name())
	}
	return passThrough(name, x, y)
}

// ScaleGradient returns a copy of x, and multiplies the gradient that passes through it by factor.
// A factor of −1 reverses the gradient, as in domain-adversarial training.
func ScaleGradient(x *G.Node, factor float64) (*G.Node, error) {
	name := fmt.Sprintf("ScaleGradient(%v)", factor)
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	if math.IsNaN(factor) || math.IsInf(factor, 0) {
		return nil, invalid(name, "the factor is not finite; give a number, such as -1 to reverse the gradient")
	}
	// The factor is an op of its own, since a very small slope would be lost in the rounding of y₀.
	scaled, err := apply(timesOp(name, factor, x.Shape()), x)
	if err != nil {
		return nil, err
	}
	return passThrough(name, scaled, x)
}

// passThrough adds the nodes for y₀ + (x − x₀).
func passThrough(name string, x, y *G.Node) (*G.Node, error) {
	// A constant joins a graph only with its first reader, which must have another operand there.
	switch {
	case y.Graph() == nil && x.Graph() != nil:
		y = x.Graph().AddNode(y)
	case x.Graph() == nil && y.Graph() != nil:
		x = y.Graph().AddNode(x)
	}
	heldX, err := StopGradient(x)
	if err != nil {
		return nil, err
	}
	heldY, err := StopGradient(y)
	if err != nil {
		return nil, err
	}
	return apply(passThroughOp(name, x.Shape()), x, heldX, heldY)
}

// passThroughOp gives y₀ + (x − x₀) from the operands x, x₀ and y₀.
func passThroughOp(name string, shape tensor.Shape) *op {
	return &op{
		name: name,
		in:   slices.Repeat(shapes(shape), 3),
		out:  shape,
		forward: total(func(out []float64, in [][]float64) {
			copy(out, in[2])
			for i, x := range in[0] {
				// Where x has not moved the value is y₀ exactly, even if x is infinite or NaN.
				heldX := in[1][i]
				if math.Float64bits(x) != math.Float64bits(heldX) {
					out[i] += x - heldX
				}
			}
		}),
		gradient: func(_ []*term, _, up *term) []*term {
			return []*term{identityOp(shape).of(up), nil, nil}
		},
		fixed: []int{1, 2},
	}
}

// timesOp multiplies its operand by a factor. A factor of 0 gives zeros, even from an infinity.
func timesOp(name string, factor float64, shape tensor.Shape) *op {
	o := &op{
		name: name,
		in:   shapes(shape),
		out:  shape,
		forward: total(func(out []float64, in [][]float64) {
			if factor == 0 {
				return
			}
			for i, x := range in[0] {
				out[i] = factor * x
			}
		}),
	}
	o.gradient = func(_ []*term, _, up *term) []*term { return []*term{o.of(up)} }
	return o
}
