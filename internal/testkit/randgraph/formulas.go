package randgraph

import (
	"fmt"
	"math"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
)

// The custom ops. Each backward is written as its author would derive it, and passes its
// constants, terms and branches through a fault, which may change them.

// custom draws an op for the operand x.
func (b *builder) custom(x *node) custom {
	return pick(b.rng, pick(b.rng, b.smooth(), b.kinked(x), b.kinked(x), b.bounded(), b.twoFaced(), rowOps(), binaryOps())...)
}

func pointwise(name string, value func(x num) num, slope func(x num, f fault) num, faults ...faultKind) custom {
	return custom{
		name: name, faults: append(faults, wrongConstant), element: value,
		forward: func(x [][]num) []num { return each(x[0], value) },
		backward: func(x [][]num, up []num, f fault) [][]num {
			return [][]num{pairs(x[0], up, func(v, u num) num { return u.Mul(slope(v, f)) })}
		},
	}
}

func (c custom) kinkedAt(points ...float64) custom {
	c.kinks = points
	return c
}

func (c custom) on(d domain) custom {
	c.domain = d
	return c
}

func (c custom) inFloat32(other custom) custom {
	c.float32 = &other
	return c
}

func oneMinus(x num) num { return x.Neg().Plus(1) }

func choose(condition bool, yes, no num) num {
	if condition {
		return yes
	}
	return no
}

func linear(k float64) custom {
	return pointwise(fmt.Sprintf("linear(%g)", k), func(x num) num { return x.Times(k) }, func(x num, f fault) num { return x.Const(f.constant(k)) })
}

// swish is x·σ(kx).
func swish(k float64) custom {
	return pointwise("swish", func(x num) num { return x.Mul(x.Times(k).Sigmoid()) }, func(x num, f fault) num {
		s := x.Times(k).Sigmoid()
		return s.Add(f.term(x.Times(f.constant(k)).Mul(s).Mul(oneMinus(s))))
	}, droppedTerm)
}

// smooth includes ops that are nearly the identity, and nearly a hinge.
func (b *builder) smooth() []custom {
	frequency, offset, bend, rounding := b.magnitude(1, 40), b.magnitude(1, 1e3), b.magnitude(1e-7, 1e-2), b.magnitude(1e-10, 1e-2)
	return []custom{
		linear(1), linear(b.sign() * b.magnitude(0.1, 10)), swish(1),
		pointwise("tanh", num.Tanh, func(x num, f fault) num { return oneMinus(x.Tanh().Square()).Times(f.constant(1)) }),
		pointwise("softplus", func(x num) num { return x.Exp().Plus(1).Log() }, func(x num, f fault) num { return x.Times(f.constant(1)).Sigmoid() }),
		pointwise(fmt.Sprintf("wave(%g)", frequency), func(x num) num { return x.Times(frequency).Sin() },
			func(x num, f fault) num { return x.Times(frequency).Cos().Times(f.constant(frequency)) }),
		pointwise(fmt.Sprintf("sin+%g", offset), func(x num) num { return x.Sin().Plus(offset) }, func(x num, f fault) num { return x.Cos().Times(f.constant(1)) }),
		pointwise(fmt.Sprintf("x+%g·x³", bend), func(x num) num { return x.Add(x.Pow(3).Times(bend)) },
			func(x num, f fault) num { return f.term(x.Square().Times(f.constant(3) * bend)).Plus(1) }, droppedTerm),
		pointwise(fmt.Sprintf("squareplus(%g)", rounding), func(x num) num { return x.Add(x.Square().Plus(rounding).Sqrt()).Times(0.5) },
			func(x num, f fault) num {
				return x.Div(x.Square().Add(f.term(x.Const(rounding))).Sqrt()).Plus(1).Times(f.constant(0.5))
			}, droppedTerm),
	}
}

// kinked has ops with kinks, dead zones and jumps.
func (b *builder) kinked(x *node) []custom {
	t, leak := b.threshold(x), pick(b.rng, 0, 0.25, b.magnitude(1e-5, 0.1))
	jump := t
	if size := math.Abs(pick(b.rng, x.values...)); size > 1e-10 && b.chance(0.2) {
		t = size // an element may sit on a kink, but not on a jump
	}
	outside := func(t float64) func(num, fault) num {
		return func(x num, f fault) num { return x.Const(f.constant(1) * indicator(f.branch(math.Abs(x.V) > t))) }
	}
	named := func(name string) string { return fmt.Sprintf("%s(%g)", name, t) }
	return []custom{
		pointwise(fmt.Sprintf("leaky(%g)", leak), func(x num) num { return x.Join(0, x.Times(leak), x, 0) },
			func(x num, f fault) num {
				return choose(f.branch(x.V > 0), x.Const(f.constant(1)), f.term(x.Const(leak)))
			}, wrongBranch, droppedTerm).kinkedAt(0),
		pointwise("selu", func(x num) num { return x.Join(0, x.Exp().Plus(-1).Times(1.75), x, 0) },
			func(x num, f fault) num {
				return choose(f.branch(x.V > 0), x.Const(1), x.Exp().Times(f.constant(1.75)))
			}, wrongBranch).kinkedAt(0),
		pointwise(named("capped"), func(x num) num { return x.Clip(0, t) },
			func(x num, f fault) num { return x.Const(f.constant(1) * indicator(x.V >= 0 && f.branch(x.V <= t))) }, wrongBranch).kinkedAt(0, t),
		pointwise(named("softshrink"), func(x num) num { return x.Sub(x.Clip(-t, t)) }, outside(t), wrongBranch).kinkedAt(-t, t),
		pointwise(fmt.Sprintf("hardshrink(%g)", jump), func(x num) num { return choose(math.Abs(x.V) > jump, x, x.Const(0)) },
			outside(jump), wrongBranch).kinkedAt(-jump, jump),
		pointwise(named("huber"), func(x num) num { return choose(math.Abs(x.V) < t, x.Square().Times(0.5/t), x.Abs().Plus(-t/2)) },
			func(x num, f fault) num {
				return choose(f.branch(math.Abs(x.V) >= t), x.Const(math.Copysign(1, x.V)), x.Times(f.constant(1)/t))
			}, wrongBranch).kinkedAt(-t, t),
		pointwise("hardswish", func(x num) num { return x.Mul(x.Plus(1.5).Clip(0, 3)).Times(1.0 / 3) }, func(x num, f fault) num {
			return x.Plus(1.5).Clip(0, 3).Add(f.term(x.Times(indicator(f.branch(math.Abs(x.V) <= 1.5))))).Times(f.constant(1.0 / 3))
		}, wrongBranch, droppedTerm).kinkedAt(-1.5, 1.5),
		pointwise("softsign", func(x num) num { return x.Div(x.Abs().Plus(1)) },
			func(x num, f fault) num {
				return choose(f.branch(x.V > 0), x, x.Neg()).Plus(f.constant(1)).Square().Inv()
			}, wrongBranch).kinkedAt(0),
	}
}

func indicator(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// bounded has ops whose domains end.
func (b *builder) bounded() []custom {
	power := pick(b.rng, 1.5, 2.5)
	return []custom{
		pointwise("log", num.Log, func(x num, f fault) num { return x.Inv().Times(f.constant(1)) }).on(positive),
		pointwise("sqrt", num.Sqrt, func(x num, f fault) num { return x.Sqrt().Inv().Times(f.constant(0.5)) }).on(positive),
		pointwise("x·log x", func(x num) num { return x.Mul(x.Log()) },
			func(x num, f fault) num { return x.Log().Add(f.term(x.Const(f.constant(1)))) }, droppedTerm).on(positive),
		pointwise(fmt.Sprint("x^", power), func(x num) num { return x.Pow(power) },
			func(x num, f fault) num { return x.Pow(power - 1).Times(f.constant(power)) }).on(nonNegative),
		pointwise("asin", num.Asin, func(x num, f fault) num { return oneMinus(x).Mul(x.Plus(1)).Sqrt().Inv().Times(f.constant(1)) }).on(withinOne),
		pointwise("atanh", func(x num) num { return x.Plus(1).Div(oneMinus(x)).Log().Times(0.5) },
			func(x num, f fault) num { return oneMinus(x).Inv().Add(f.term(x.Plus(1).Inv())).Times(f.constant(0.5)) }, droppedTerm).on(withinOne),
	}
}

// twoFaced has ops whose float32 path is another function, as a fast kernel may be.
func (b *builder) twoFaced() []custom {
	const frequency, halvings = 15, 64
	height := b.magnitude(1e-5, 1e-2)
	return []custom{
		pointwise(fmt.Sprintf("ripple(%g)", height), func(x num) num { return x }, func(x num, f fault) num { return x.Const(f.constant(1)) }).
			inFloat32(pointwise("", func(x num) num { return x.Add(x.Times(frequency).Sin().Times(height)) },
				func(x num, f fault) num {
					return x.Times(frequency).Cos().Times(f.constant(frequency) * height).Plus(1)
				})),
		pointwise("fast gelu", gelu, func(x num, f fault) num {
			return x.NormalCDF().Add(f.term(x.Mul(x.Square().Times(-0.5).Exp()).Times(f.constant(1 / math.Sqrt(2*math.Pi)))))
		}, droppedTerm).inFloat32(swish(1.702)),
		pointwise("fast exp", num.Exp, func(x num, f fault) num { return x.Exp().Times(f.constant(1)) }).on(modest).
			inFloat32(pointwise("", func(x num) num { return x.Times(1.0 / halvings).Plus(1).Pow(halvings) },
				func(x num, f fault) num {
					return x.Times(1.0 / halvings).Plus(1).Pow(halvings - 1).Times(f.constant(1))
				})),
	}
}

func rowOp(name string, forward func(x []num) []num, backward func(x, up []num, f fault) []num) custom {
	return custom{
		name: name, faults: []faultKind{wrongConstant, droppedTerm},
		forward:  func(x [][]num) []num { return forward(x[0]) },
		backward: func(x [][]num, up []num, f fault) [][]num { return [][]num{backward(x[0], up, f)} },
	}
}

// rowOps mix the elements of a row.
func rowOps() []custom {
	return []custom{
		rowOp("softmax", softmax, func(x, up []num, f fault) []num {
			p := softmax(x)
			mean := f.term(oracle.Dot(p, up).Times(f.constant(1)))
			return pairs(p, up, func(p, u num) num { return p.Mul(u.Sub(mean)) })
		}),
		rowOp("layernorm", standardise, func(x, up []num, f fault) []num {
			z, deviation := standardised(x)
			mean, along := f.term(oracle.Mean(up)), oracle.Dot(z, up).Times(f.constant(1)/float64(len(x)))
			return pairs(z, up, func(z, u num) num { return u.Sub(mean).Sub(z.Mul(along)).Div(deviation) })
		}),
		unitLength("unit length", epsilon),
		rowOp("moving average", func(x []num) []num {
			y := []num{x[0]}
			for i, v := range x[1:] {
				y = append(y, v.Add(y[i].Times(0.75)))
			}
			return y
		}, func(x, up []num, f fault) []num {
			grad, carried := make([]num, len(x)), x[0].Const(0)
			for i := len(x) - 1; i >= 0; i-- {
				grad[i] = up[i].Add(f.term(carried.Times(f.constant(0.75))))
				carried = grad[i]
			}
			return grad
		}),
	}
}

func binaryOp(name string, value func(x, y num) num, slopes func(x, y num, f fault) (dx, dy num), faults ...faultKind) custom {
	return custom{
		name: name, binary: true, faults: append(faults, wrongConstant),
		forward: func(x [][]num) []num { return pairs(x[0], x[1], value) },
		backward: func(x [][]num, up []num, f fault) [][]num {
			grads := [][]num{make([]num, len(up)), make([]num, len(up))}
			for i, u := range up {
				dx, dy := slopes(x[0][i], x[1][i], f)
				grads[0][i], grads[1][i] = u.Mul(dx), u.Mul(dy)
			}
			return grads
		},
	}
}

func binaryOps() []custom {
	hypot := func(x, y num) num { return x.Square().Add(y.Square()).Plus(epsilon).Sqrt() }
	return []custom{
		binaryOp("gate", func(x, y num) num { return x.Mul(y.Sigmoid()) }, func(x, y num, f fault) (num, num) {
			s := y.Sigmoid()
			return s, x.Mul(s.Sub(f.term(s.Square()))).Times(f.constant(1))
		}, droppedTerm),
		binaryOp("hypot", hypot, func(x, y num, f fault) (num, num) {
			return x.Div(hypot(x, y)).Times(f.constant(1)), f.term(y.Div(hypot(x, y)))
		}, droppedTerm),
		binaryOp("larger", larger, func(x, y num, f fault) (num, num) {
			return x.Const(f.constant(1) * indicator(x.V >= y.V)), x.Const(indicator(f.branch(x.V < y.V)))
		}, wrongBranch),
	}
}
