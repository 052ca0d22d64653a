package audit

import (
	"math"

	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"
)

var anyShapes = []shape{{2}, {}, {1}, {1, 1}, {3, 1}, {1, 3}, {2, 2}, {2, 3}, {2, 3, 2}, {1, 1, 1, 1}, {1, 2, 3, 2}}

// The domains move samples to where a function is smooth.
func anywhere(x float64) float64    { return x }
func positive(x float64) float64    { return math.Abs(x) + 0.25 }
func probability(x float64) float64 { return (x + 2.5) / 5 }

type (
	unaryOp  = func(x *G.Node) (*G.Node, error)
	binaryOp = func(a, b *G.Node) (*G.Node, error)
)

func elementwise() []function {
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	leaky := func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.1) }
	list := []function{
		unary("Abs", G.Abs, anywhere, math.Abs).andAtZero(),
		unary("ConvType", thereAndBack, anywhere, anywhere),
		unary("Cos", G.Cos, anywhere, math.Cos),
		unary("Cube", G.Cube, anywhere, func(x float64) float64 { return x * x * x }),
		unary("Exp", G.Exp, anywhere, math.Exp),
		unary("Expm1", G.Expm1, anywhere, math.Expm1),
		unary("Inverse", G.Inverse, positive, func(x float64) float64 { return 1 / x }),
		unary("InverseSqrt", G.InverseSqrt, positive, func(x float64) float64 { return 1 / math.Sqrt(x) }),
		unary("LeakyRelu", leaky, anywhere, func(x float64) float64 { return max(x, 0.1*x) }).andAtZero(),
		unary("Log", G.Log, positive, math.Log).and(besideSoftMax("of a SoftMax that is an output too",
			func(_, softMax *G.Node) (*G.Node, error) { return G.Log(softMax) })),
		unary("Log1p", G.Log1p, positive, math.Log1p),
		unary("Log2", G.Log2, positive, math.Log2),
		unary("Mish", G.Mish, anywhere, func(x float64) float64 { return x * math.Tanh(softplus(x)) }),
		unary("Neg", G.Neg, anywhere, func(x float64) float64 { return -x }),
		unary("Rectify", G.Rectify, anywhere, func(x float64) float64 { return max(x, 0) }).andAtZero(),
		unary("Sigmoid", G.Sigmoid, anywhere, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
		unary("Sin", G.Sin, anywhere, math.Sin),
		unary("Softplus", G.Softplus, anywhere, softplus),
		unary("Sqrt", G.Sqrt, positive, math.Sqrt),
		unary("Square", G.Square, anywhere, func(x float64) float64 { return x * x }),
		unary("Tanh", G.Tanh, anywhere, math.Tanh),
		step("Ceil", G.Ceil, math.Ceil),
		step("Floor", G.Floor, math.Floor),
		step("Sign", G.Sign, func(x float64) float64 { return math.Copysign(1, x) }),
		binary("Div", G.Div, positive, func(a, b float64) float64 { return a / b }).andWithScalars(positive),
		binary("ReduceAdd", ofThree(G.ReduceAdd), anywhere, func(a, b float64) float64 { return a + b + a }),
		binary("MaxBetween", G.MaxBetween, anywhere, math.Max).andOnATie(),
		binary("MinBetween", G.MinBetween, anywhere, math.Min).andOnATie(),
		binaryXent(),
	}
	for _, o := range operators() {
		f := binary(o.name, o.plain, o.domain, o.formula).andWithScalars(o.domain)
		if o.name == "Pow" {
			f = f.and(powerOfSoftMax()).and(f.trials[0].at("of 0", vector(0, 1.5), vector(2, 3)))
		}
		list = append(list, f)
	}
	return list
}

// powerOfSoftMax is as in a focal loss.
func powerOfSoftMax() trial {
	t := call("of a SoftMax", []array{sample(shape{2})[0], vector(2, 3)},
		func(in G.Nodes) (*G.Node, error) { return G.Pow(G.Must(G.SoftMax(in[0])), in[1]) },
		func(in []array) array {
			return combine(func(x, power float64) float64 { return math.Exp(power * logSoftMax(x, in[0].Data)) }, in[0], in[1])
		})
	t.unseenFrom = afterGrad
	return t
}

func unary(name string, op unaryOp, domain, formula func(float64) float64) function {
	f := function{name: name, takes: "any"}
	for _, s := range anyShapes {
		f.trials = append(f.trials, call("", mapped(domain, sample(s)...),
			func(in G.Nodes) (*G.Node, error) { return op(in[0]) },
			func(in []array) array { return mapped(formula, in[0])[0] }))
	}
	return f
}

// step tries a function that is constant in pieces as it is used: as a factor,
// in x·f(x). On its own it has no gradient to ask for.
func step(name string, op unaryOp, formula func(float64) float64) function {
	return unary(name, func(x *G.Node) (*G.Node, error) {
		y, err := op(x)
		if err != nil {
			return nil, err
		}
		return G.HadamardProd(x, y)
	}, anywhere, func(x float64) float64 { return x * formula(x) })
}

func binary(name string, op binaryOp, domain func(float64) float64, formula func(a, b float64) float64) function {
	f := function{name: name, takes: "two of one shape"}
	for _, s := range anyShapes {
		f.trials = append(f.trials, call("", mapped(domain, sample(s, s)...),
			func(in G.Nodes) (*G.Node, error) { return op(in[0], in[1]) },
			func(in []array) array { return combine(formula, in[0], in[1]) }))
	}
	return f
}

// combine applies f to two arrays, of which one may be a scalar or have axes of length 1.
func combine(f func(a, b float64) float64, a, b array) array {
	s := with(a.Shape, 0)
	if len(s) == 0 {
		s = b.Shape
	} else {
		for axis, length := range b.Shape {
			s[axis] = max(s[axis], length)
		}
	}
	return tabulate(s, func(at []int) float64 { return f(get(a, at...), get(b, at...)) })
}

func (f function) andAtZero() function {
	return f.and(f.trials[0].at("at 0", vector(0, 1)))
}

func (f function) andOnATie() function {
	return f.and(f.trials[0].at("tied", vector(1, 2, 3), vector(1, 3, 2)))
}

func (f function) andWithScalars(domain func(float64) float64) function {
	f.takes += ", or a scalar"
	for _, s := range []shape{{2}, {1}, {2, 3}, {1, 2, 3, 2}} {
		for _, pair := range [][]shape{{s, {}}, {{}, s}} {
			t := f.trials[0]
			t.inputs = mapped(domain, sample(pair...)...)
			f.trials = append(f.trials, t)
		}
	}
	return f
}

// thereAndBack converts to the other float type and back.
func thereAndBack(x *G.Node) (*G.Node, error) {
	other := G.Float32
	if x.Dtype() == other {
		other = G.Float64
	}
	y, err := G.ConvType(x, x.Dtype(), other)
	if err != nil {
		return nil, err
	}
	return G.ConvType(y, other, x.Dtype())
}

func ofThree(fold func(G.Nodes, ...G.NodeConsOpt) (*G.Node, error)) binaryOp {
	return func(a, b *G.Node) (*G.Node, error) { return fold(G.Nodes{a, b, a}) }
}

func binaryXent() function {
	f := binary("BinaryXent", G.BinaryXent, probability, func(p, y float64) float64 {
		return stat.CrossEntropy([]float64{y, 1 - y}, []float64{p, 1 - p})
	})
	return f.and(f.trials[0].at("sure and right", vector(0, 1), vector(0, 1)).unseen())
}
