package randgraph

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// The ops of Gorgonia and ops_extra, each only where the audit finds it right.

func builtin(name string, build func(x G.Nodes) (*G.Node, error), formula func(x [][]num) []num) op {
	return op{name: name, formula: formula, build: func(x G.Nodes, _ fault) (*G.Node, error) { return build(x) }}
}

func whole(name string, build func(*G.Node) (*G.Node, error), formula func(x []num) []num) op {
	return builtin(name, func(x G.Nodes) (*G.Node, error) { return build(x[0]) }, func(x [][]num) []num { return formula(x[0]) })
}

func unary(name string, build func(*G.Node) (*G.Node, error), f func(num) num) op {
	return whole(name, build, func(x []num) []num { return each(x, f) })
}

func binary(name string, build func(x, y *G.Node) (*G.Node, error), f func(x, y num) num) op {
	return builtin(name, func(x G.Nodes) (*G.Node, error) { return build(x[0], x[1]) }, func(x [][]num) []num { return pairs(x[0], x[1], f) })
}

func withConstant(name string, c float64, build func(x, y *G.Node) (*G.Node, error), f func(num, float64) num) op {
	return unary(fmt.Sprint(name, " ", c), func(x *G.Node) (*G.Node, error) {
		return build(x, G.NewConstant(values.Form{Dtype: x.Dtype(), Scalar: true}.New([]float64{c})))
	}, func(x num) num { return f(x, c) })
}

func plus(c float64) op  { return withConstant("plus", c, G.Add, num.Plus) }
func times(c float64) op { return withConstant("times", c, G.HadamardProd, num.Times) }

func total(name string, build func(*G.Node, ...int) (*G.Node, error), f func([]num) num) op {
	return whole(name, func(x *G.Node) (*G.Node, error) { return build(x) }, func(x []num) []num { return []num{f(x)} })
}

func gelu(x num) num     { return x.Mul(x.NormalCDF()) }
func softplus(x num) num { return x.Exp().Log1p() }
func larger(x, y num) num {
	return oracle.Max([]num{x, y})
}

var (
	square   = unary("G.Square", G.Square, num.Square)
	abs      = unary("G.Abs", G.Abs, num.Abs)
	rectify  = unary("G.Rectify", G.Rectify, func(x num) num { return x.Join(0, x.Const(0), x, 1) })
	relu     = unary("ops_extra.Relu", ops_extra.Relu, num.Relu)
	add      = binary("G.Add", G.Add, num.Add)
	subtract = binary("G.Sub", G.Sub, num.Sub)
	multiply = binary("G.HadamardProd", G.HadamardProd, num.Mul)
	biasAdd  = binary("ops_extra.BiasAdd", ops_extra.BiasAdd, num.Add)
	sum      = total("G.Sum", G.Sum, oracle.Sum)
	mean     = total("G.Mean", G.Mean, oracle.Mean)
)

var unaries = map[domain][]op{
	anywhere: {
		square, abs, relu, rectify, unary("G.Sin", G.Sin, num.Sin),
		unary("G.Tanh", G.Tanh, num.Tanh), unary("G.Sigmoid", G.Sigmoid, num.Sigmoid), unary("G.Cos", G.Cos, num.Cos),
		unary("G.Neg", G.Neg, num.Neg), unary("G.Softplus", G.Softplus, softplus),
		unary("G.Cube", G.Cube, func(x num) num { return x.Pow(3) }),
		unary("G.LeakyRelu", func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.125) }, func(x num) num { return x.Join(0, x.Times(0.125), x, 1) }),
		unary("G.Mish", G.Mish, func(x num) num { return x.Mul(softplus(x).Tanh()) }),
		unary("ops_extra.GELU", ops_extra.GELU, gelu),
		unary("ops_extra.Clip", func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, -1, 1) }, func(x num) num { return x.Clip(-1, 1) }),
	},
	modest: {unary("G.Exp", G.Exp, num.Exp), unary("G.Expm1", G.Expm1, num.Expm1)},
	positive: {
		unary("G.Log", G.Log, num.Log), unary("G.Log1p", G.Log1p, num.Log1p), unary("G.Sqrt", G.Sqrt, num.Sqrt), unary("G.Inverse", G.Inverse, num.Inv),
	},
}

// twins are ops of ops_extra whose namesakes in Gorgonia have a wrong gradient on the TapeMachine.
var twins = []op{
	twin("Log2", "log2", ops_extra.Log2, G.Log2, func(x num) num { return x.Log().Times(1 / math.Ln2) }),
	twin("InverseSqrt", "invSqrt", ops_extra.InverseSqrt, G.InverseSqrt, func(x num) num { return x.Pow(-0.5) }),
}

func twin(name, wrongName string, right, wrong func(*G.Node) (*G.Node, error), f func(num) num) op {
	o := unary("ops_extra."+name, right, f)
	o.twin, o.faults = wrongName, []faultKind{wrongTwin}
	o.build = func(x G.Nodes, f fault) (*G.Node, error) {
		if f.kind == wrongTwin {
			return wrong(x[0])
		}
		return right(x[0])
	}
	return o
}

// builtinStep adds a few of those ops to the matrix x, and returns a matrix.
func (b *builder) builtinStep(x *node) *node {
	steps := []func(*node) *node{b.unary, b.unary, b.unary, b.unary, b.binary, b.binary, b.binary, b.affine, b.spread, b.spread, b.normalise, b.pool}
	if len(x.values) < wideSize {
		steps = append(steps, b.dense, b.dense, b.dense, b.rare)
	}
	return pick(b.rng, steps...)(x)
}

func (b *builder) unary(x *node) *node {
	d := pick(b.rng, anywhere, anywhere, anywhere, anywhere, anywhere, modest, positive, positive)
	return b.apply(pick(b.rng, unaries[d]...), b.into(d, x))
}

func (b *builder) affine(x *node) *node {
	return b.apply(pick(b.rng, plus, times)(b.sign()*b.magnitude(0.1, 10)), x)
}

func (b *builder) binary(x *node) *node {
	ops, y := []op{add, add, subtract, multiply, multiply}, b.partner(x)
	if !b.lisp {
		ops = append(ops, binary("G.MaxBetween", G.MaxBetween, larger))
	}
	if b.chance(0.15) {
		ops = []op{binary("G.HadamardDiv", G.HadamardDiv, num.Div), binary("ops_extra.DivNoNan", ops_extra.DivNoNan, num.Div)}
		y = b.into(positive, y)
	}
	return b.apply(pick(b.rng, ops...), x, y)
}

// spread combines x with a scalar or a row, whose gradient is then a sum of many terms.
func (b *builder) spread(x *node) *node {
	switch {
	case b.chance(0.3):
		return b.apply(biasAdd, x, b.input(1, x.shape[1]))
	case !b.lisp && b.chance(0.3):
		broadcastAdd := func(x, y *G.Node) (*G.Node, error) { return G.BroadcastAdd(x, y, nil, []byte{0}) }
		return b.apply(binary("G.BroadcastAdd", broadcastAdd, num.Add), x, b.input(1, 1, x.shape[1]))
	case !b.lisp && b.chance(0.5):
		return b.apply(multiply, x, b.input(1))
	}
	broadcast := whole("ops_extra.BroadcastTo", func(s *G.Node) (*G.Node, error) { return ops_extra.BroadcastTo(s, x.shape) },
		func(s []num) []num { return slices.Repeat(s, len(x.values)) })
	return b.apply(multiply, x, b.applyAs(x.shape, broadcast, b.input(1)))
}

func (b *builder) transpose(x *node) *node {
	o := whole("G.Transpose", func(x *G.Node) (*G.Node, error) { return G.Transpose(x) }, func(v []num) []num { return transposed(v, x.shape[1]) })
	return b.applyAs([]int{x.shape[1], x.shape[0]}, o, x)
}

// dense multiplies x by new weights, or by a transposed node as attention does.
func (b *builder) dense(x *node) *node {
	var w *node
	if inner := x.shape[1]; b.chance(0.25) {
		w = b.transpose(b.partner(x))
	} else {
		w = b.input(1/math.Sqrt(float64(inner)), inner, pick(b.rng, inner, b.side()))
	}
	formula := func(v [][]num) []num { return product(v[0], v[1], w.shape[1]) }
	o := builtin("G.Mul", func(v G.Nodes) (*G.Node, error) { return G.Mul(v[0], v[1]) }, formula)
	if b.chance(0.3) {
		o = builtin("ops_extra.MatMul", func(v G.Nodes) (*G.Node, error) { return ops_extra.MatMul(v[0], v[1], false, false) }, formula)
	}
	return b.applyAs([]int{x.shape[0], w.shape[1]}, o, x, w)
}

func (b *builder) normalise(x *node) *node {
	rows, cols := x.shape[0], x.shape[1]
	softmaxes := func(v []num) []num { return byRow(v, cols, softmax) }
	rescaled := func(z []num, v [][]num) []num { return pairs(pairs(z, v[1], num.Mul), v[2], num.Add) }
	switch b.rng.IntN(4) {
	case 0:
		return b.apply(whole("G.SoftMax", func(v *G.Node) (*G.Node, error) { return G.SoftMax(v) }, softmaxes), x)
	case 1:
		return b.apply(whole("ops_extra.SoftMax", func(v *G.Node) (*G.Node, error) { return ops_extra.SoftMax(v, 1) }, softmaxes), x)
	case 2:
		if !b.lisp {
			return b.apply(builtin("G.BatchNorm", func(v G.Nodes) (*G.Node, error) {
				y, _, _, _, err := G.BatchNorm(v[0], v[1], v[2], 0.9, epsilon)
				return y, err
			}, func(v [][]num) []num {
				return rescaled(transposed(byRow(transposed(v[0], cols), rows, standardise), rows), v)
			}), x, b.input(1, 1, cols), b.input(1, 1, cols))
		}
	}
	return b.apply(builtin("ops_extra.LayerNorm", func(v G.Nodes) (*G.Node, error) { return ops_extra.LayerNorm(v[0], v[1], v[2], epsilon) },
		func(v [][]num) []num { return rescaled(byRow(v[0], cols, standardise), v) }), x, b.input(1, cols), b.input(1, cols))
}

// pool reduces each column of x to a number, and adds that row to a matrix.
func (b *builder) pool(x *node) *node {
	reduction := func(name string, build func(*G.Node, ...int) (*G.Node, error), f func([]num) num) op {
		return whole(name+" of columns", func(v *G.Node) (*G.Node, error) { return build(v, 0) }, func(v []num) []num { return byColumn(v, x.shape[1], f) })
	}
	o := pick(b.rng,
		reduction("ops_extra.Max", ops_extra.Max, oracle.Max), reduction("ops_extra.Max", ops_extra.Max, oracle.Max),
		reduction("G.Sum", G.Sum, oracle.Sum), reduction("G.Mean", G.Mean, oracle.Mean),
		reduction("ops_extra.LogSumExp", func(v *G.Node, axis ...int) (*G.Node, error) { return ops_extra.LogSumExp(v, axis[0]) }, logSumExp),
	)
	return b.apply(biasAdd, b.partner(x), b.applyAs(x.shape[1:], o, x))
}

// rare holds the steps that are slow to build, or that only the TapeMachine gets right.
func (b *builder) rare(x *node) *node {
	if b.lisp {
		return pick(b.rng, b.fan, b.transpose)(x)
	}
	return pick(b.rng, b.fan, b.transpose, b.convolve, b.maxPool)(x)
}

// fan gives x many readers, whose gradients partly cancel.
func (b *builder) fan(x *node) *node {
	y := x
	for range b.between(4, 8) {
		y = b.apply(add, y, b.apply(times(b.sign()*b.magnitude(0.5, 2)), x))
	}
	return y
}

// asImage applies a layer to a matrix, as one image of one channel.
func asImage(x *G.Node, layer func(image *G.Node) (*G.Node, error)) (*G.Node, error) {
	y := G.Must(layer(G.Must(G.Reshape(x, append(tensor.Shape{1, 1}, x.Shape()...)))))
	return G.Reshape(y, y.Shape()[2:].Clone())
}

func (b *builder) convolve(x *node) *node {
	ones := []int{1, 1}
	return b.apply(builtin("G.Conv2d", func(v G.Nodes) (*G.Node, error) {
		return asImage(v[0], func(image *G.Node) (*G.Node, error) {
			return G.Conv2d(image, v[1], tensor.Shape{3, 3}, ones, ones, ones)
		})
	}, func(v [][]num) []num {
		return windows(v[0], x.shape[1], v[0][0].Const(0), func(window []num) num { return oracle.Dot(window, v[1]) })
	}), x, b.input(1.0/3, 1, 1, 3, 3))
}

func (b *builder) maxPool(x *node) *node {
	ones := []int{1, 1}
	return b.apply(whole("G.MaxPool2D", func(v *G.Node) (*G.Node, error) {
		return asImage(v, func(image *G.Node) (*G.Node, error) { return G.MaxPool2D(image, tensor.Shape{3, 3}, ones, ones) })
	}, func(v []num) []num { return windows(v, x.shape[1], v[0].Const(math.Inf(-1)), oracle.Max) }), x)
}
