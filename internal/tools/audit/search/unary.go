package search

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/known"
)

type unaryOp = func(x *G.Node) (*G.Node, error)

func unaryFunctions() []function {
	return []function{
		unary("Abs", G.Abs, abs),
		unary("Cos", G.Cos, cos).faultyWhere(hugeAngle, isHugeAngle),
		unary("Cube", G.Cube, power(3)),
		unary("Exp", G.Exp, exp).withMasks(),
		unary("Expm1", G.Expm1, expm1),
		unary("Inverse", G.Inverse, power(-1)),
		unary("InverseSqrt", G.InverseSqrt, power(-0.5)).on(math.Abs),
		unary("Log", G.Log, ln).on(math.Abs),
		unary("Log1p", G.Log1p, log1p).on(math.Abs),
		unary("Log2", G.Log2, func(x number) number { return ln(x).times(math.Log2E) }).on(math.Abs),
		unary("Mish", G.Mish, func(x number) number { return mul(x, tanh(softplus(x))) }),
		unary("Neg", G.Neg, neg),
		unary("Rectify", G.Rectify, func(x number) number { return bent(x, 0) }),
		unary("Sigmoid", G.Sigmoid, sigmoid).withMasks().faultyWhere(earlyOne, isRoundedToOneEarly),
		unary("Sin", G.Sin, sin).faultyWhere(hugeAngle, isHugeAngle),
		unary("Softplus", G.Softplus, softplus).withMasks(),
		unary("Sqrt", G.Sqrt, power(0.5)).on(math.Abs),
		unary("Square", G.Square, power(2)),
		unary("Tanh", G.Tanh, tanh),
		stairs("Ceil", G.Ceil, math.Ceil),
		stairs("Floor", G.Floor, math.Floor),
		stairs("Sign", G.Sign, sign),
		{name: "LeakyRelu", ranks: anyRank, draw: drawLeakyRelu},
		{name: "ConvType", ranks: anyRank, draw: drawConvType},
	}
}

func (f function) on(values domain) function {
	f.domain = values
	return f
}

func (f function) withMasks() function {
	f.takesMasks = true
	return f
}

// faultyWhere notes a fault that the function has at some values.
func (f function) faultyWhere(fault *known.Fault, holds func(number) bool) function {
	draw := f.draw
	f.draw = func(d *drawer, x shape) *call {
		c := draw(d, x)
		c.unseen = func(in []grid) *known.Fault {
			if slices.ContainsFunc(in[0].data, holds) {
				return fault
			}
			return nil
		}
		return c
	}
	return f
}

func isHugeAngle(x number) bool { return x.ledger.precision == single && math.Abs(x.value) >= 1<<26 }

// isRoundedToOneEarly tells where Gorgonia's Sigmoid gives 1, though the dtype can tell the result from 1.
func isRoundedToOneEarly(x number) bool {
	if x.ledger.precision == single {
		return x.value > 15 && float32(logistic(x.value)) < 1
	}
	return x.value > 19 && logistic(x.value) < 1
}

func power(exponent float64) func(number) number {
	return func(x number) number { return x.toThe(exponent) }
}

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

func unaryCall(arguments string, op unaryOp, formula func(number) number) *call {
	return newCall(arguments,
		func(in G.Nodes) (*G.Node, error) { return op(in[0]) },
		func(in []grid) grid { return in[0].mapped(formula) })
}

func unary(name string, op unaryOp, formula func(number) number) function {
	draw := func(*drawer, shape) *call { return unaryCall("", op, formula) }
	return function{name: name, ranks: anyRank, draw: draw}
}

// stairs tries a function that has no gradient as it is used: as a factor, in x·f(x).
func stairs(name string, op unaryOp, formula func(float64) float64) function {
	return unary(name,
		func(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, G.Must(op(x))) },
		func(x number) number {
			x.jumpsAt(x.ledger.constant(math.Round(x.value)))
			return x.times(formula(x.value))
		})
}

func drawLeakyRelu(d *drawer, _ shape) *call {
	alpha := oneOf(d, 0, 0.125, 0.25, 1)
	return unaryCall(fmt.Sprint("alpha ", alpha),
		func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, alpha) },
		func(x number) number { return bent(x, alpha) })
}

// drawConvType converts float32 to float64 and back. The other way round would lose digits.
func drawConvType(d *drawer, _ shape) *call {
	if !d.isFloat32 {
		return nil
	}
	return unaryCall("there and back",
		func(x *G.Node) (*G.Node, error) {
			wide := G.Must(G.ConvType(x, G.Float32, G.Float64))
			return G.ConvType(wide, G.Float64, G.Float32)
		},
		func(x number) number { return x })
}
