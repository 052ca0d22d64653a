package proof

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var only64, only32 = []tensor.Dtype{f64}, []tensor.Dtype{f32}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
func inverse(x float64) float64  { return 1 / x }

// round32 makes f compute as a float32 program would, one rounding at the end.
func round32(x float64) float64 { return float64(float32(x)) }

// Users' ops, of which the checker knows nothing.
var (
	myLog  = opaque("log", math.Log, inverse)
	myInv  = opaque("inv", inverse, func(x float64) float64 { return -1 / (x * x) })
	mySqrt = opaque("sqrt", math.Sqrt, func(x float64) float64 { return 0.5 / math.Sqrt(x) })
	mySin  = opaque("sin", math.Sin, math.Cos)
	myExp  = opaque("exp", math.Exp, math.Exp)
	myTan  = opaque("tan", math.Tan, func(x float64) float64 { return 1 / (math.Cos(x) * math.Cos(x)) })
	myAsin = opaque("asin", math.Asin, func(x float64) float64 { return 1 / math.Sqrt((1-x)*(1+x)) })
	myTanh = opaque("tanh", math.Tanh, func(x float64) float64 { return 1 - math.Tanh(x)*math.Tanh(x) })
	myCube = opaque("cube", func(x float64) float64 { return x * x * x }, func(x float64) float64 { return 3 * x * x })
	tanh32 = opaque("tanh32", math.Tanh, func(x float64) float64 { return 1 - round32(round32(math.Tanh(x))*round32(math.Tanh(x))) })
)

// myRelu claims the slope atZero on its kink.
func myRelu(atZero float64) layer {
	return opaque("relu", func(x float64) float64 { return max(x, 0) }, func(x float64) float64 {
		if x == 0 {
			return atZero
		}
		return max(math.Copysign(1, x), 0)
	})
}

// curvedRelu has a kink too, but is not known by its straight sides.
func curvedRelu(atZero float64) layer {
	return opaque("relu", func(x float64) float64 { return math.Log1p(max(x, 0)) }, func(x float64) float64 {
		if x == 0 {
			return atZero
		}
		return max(math.Copysign(1, x), 0) / (1 + math.Abs(x))
	})
}

func narrow(name string, f, df func(float64) float64) layer {
	op := testop.Unary(name, f, df)
	op.Only32 = true
	return layerOf(op)
}

func fast(w float64) layer {
	return opaque("wave", func(x float64) float64 { return math.Sin(w * x) }, func(x float64) float64 { return w * math.Cos(w*x) })
}

func offset(c float64) layer {
	return opaque("offset", func(x float64) float64 { return c + math.Sin(x) }, math.Cos)
}

// selu is kinked at 0, and rounds on one side only.
func selu(x float64) float64 { return max(x, 0) + 1.7*(math.Exp(min(x, 0))-1) }

func seluSlope(x float64) float64 {
	if x > 0 {
		return 1
	}
	return 1.7 * math.Exp(x)
}

// narrowLogSumExp takes only float32. It puts its result first, and zeros after it.
var narrowLogSumExp = layerOf(testop.Op{
	Name: "logsumexp", Only32: true,
	Forward: func(x [][]float64) []float64 {
		return append([]float64{floats.LogSumExp(x[0])}, make([]float64, len(x[0])-1)...)
	},
	Backward: func(x [][]float64, up []float64) [][]float64 {
		total := floats.LogSumExp(x[0])
		return [][]float64{testop.Map(x[0], func(_ int, v float64) float64 { return up[0] * math.Exp(v-total) })}
	},
})

func sum(x *G.Node) (*G.Node, error)     { return G.Sum(x) }
func softmax(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }

var ordinary = []float64{0.3, -1.2, 0.8, 2.1}

// Each case is right, and must pass. Unless its gradient is within rounding of zero or
// is too blunt, it must fail with an error of the target size.
func TestHardCases(t *testing.T) {
	const zero, blunt, none = 0, 1e-1, -1 // none: backprop's own rounding would hide any
	for _, c := range []struct {
		name  string
		f     layer
		x     []float64
		only  []tensor.Dtype
		fault []float64 // the smallest that is caught, if not the target
	}{
		{name: "log near 0", f: G.Log, x: []float64{1e-12, 1e-7, 3}},
		{name: "my log near 0", f: myLog, x: []float64{1e-12, 1e-7, 3}},
		{name: "sqrt near 0", f: G.Sqrt, x: []float64{1e-20, 1e-9, 4}},
		{name: "my sqrt near 0", f: mySqrt, x: []float64{1e-20, 1e-9, 4}},
		{name: "pole at 0", f: G.Inverse, x: []float64{1e-8, -1e-9, 2}},
		{name: "my pole at 0", f: myInv, x: []float64{1e-8, -1e-9, 2}},
		{name: "pole at 1", f: chain(plus(-1), G.Inverse), x: []float64{1 + 1e-13, 1 - 1e-9}, only: only64},
		{name: "my pole at 1", f: chain(plus(-1), myInv), x: []float64{1 + 1e-10, 1 - 1e-9}, only: only64},
		{name: "pole at 1 in float32", f: chain(plus(-1), myInv), x: []float64{1 + 2e-7, 1 - 1e-5}, only: only32},
		{name: "tan near its pole", f: myTan, x: []float64{math.Pi/2 - 1e-6, 1.5707}},
		{name: "tan very near its pole", f: myTan, x: []float64{math.Pi/2 - 1e-11}, only: only64},
		{name: "asin at the edge", f: myAsin, x: []float64{1 - 1e-6, -1 + 1e-5}},
		{name: "asin at the very edge", f: myAsin, x: []float64{1 - 1e-10}, only: only64},
		{name: "x·log x at the edge", f: opaque("xlogx", func(x float64) float64 { return x * math.Log(x) }, func(x float64) float64 { return math.Log(x) + 1 }), x: []float64{1e-30, 0.4}},
		{name: "my sqrt at the very edge", f: mySqrt, x: []float64{1e-200, 2}, only: only64},
		{name: "a square that underflows", f: G.Square, x: []float64{1e-170, 1e-150}, only: only64},
		{name: "huge inputs", f: G.Square, x: []float64{1e15, -3e12}},
		{name: "my huge inputs", f: myCube, x: []float64{1e10, -3e9}},
		{name: "vast inputs", f: myLog, x: []float64{1e200, 3e199}, only: only64},
		{name: "a slope that underflows", f: chain(G.Inverse, times(1e30)), x: []float64{1e25}, only: only32, fault: []float64{zero}},
		{name: "tiny inputs", f: G.Square, x: []float64{1e-15, -3e-12}},
		{name: "minute inputs", f: mySqrt, x: []float64{1e-250, 3e-251}, only: only64},
		{name: "exp of tiny inputs", f: myExp, x: []float64{1e-15, -3e-12, 0}},
		{name: "tiny beside ordinary", f: myExp, x: []float64{1e-30, 1}},
		{name: "log(1+x) done naively", f: opaque("log1p", func(x float64) float64 { return math.Log(1 + x) }, func(x float64) float64 { return 1 / (1 + x) }), x: []float64{1e-12, -1e-20}},
		{name: "sine of a large angle", f: G.Sin, x: []float64{1e9, 12345678.9}, only: only64},
		{name: "my sine of a large angle", f: mySin, x: []float64{1e6, 12345678.9}},
		{name: "fast oscillation", f: chain(times(1e8), G.Sin), x: ordinary, only: only64},
		{name: "oscillation", f: chain(times(1e3), G.Sin), x: ordinary},
		{name: "oscillation that float32 barely follows", f: chain(times(3e4), G.Sin), x: ordinary, only: only32, fault: []float64{blunt}},
		{name: "tiny input to terms that cancel", f: chain(times(1e7), myRelu(0), G.Sigmoid, func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 0) }, sum, times(1e-7)), x: []float64{1e-7, 3e-8, 2e-7}, fault: []float64{zero}},
		{name: "my relu before terms that cancel", f: chain(myRelu(0), softmax, sum), x: []float64{0, 0.3, 2}, fault: []float64{zero}},
		{name: "my fast oscillation", f: fast(1e6), x: ordinary},
		{name: "my faster oscillation at many points", f: fast(1e7), x: around(0, 1, 100), only: only64},
		{name: "my oscillation in step with powers of 2", f: fast(2 * math.Pi * (1 << 20)), x: ordinary},
		{name: "large constant", f: chain(G.Sin, plus(1e15)), x: ordinary},
		{name: "large constant after my op", f: chain(mySin, plus(1e12)), x: ordinary},
		{name: "large constant that cancels", f: chain(plus(1e12), plus(-1e12)), x: ordinary},
		{name: "large constant in my op", f: offset(1e6), x: ordinary},
		{name: "larger constant in my op", f: offset(1e10), x: ordinary, fault: []float64{1e-2}},
		{name: "large constant that cancels in my op", f: opaque("cancel", func(x float64) float64 { return (1e6 + math.Sin(x)) - 1e6 }, math.Cos), x: ordinary},
		{name: "float32 inside a float64 op", f: opaque("lossy", func(x float64) float64 { return round32(math.Sin(round32(x))) }, math.Cos), x: ordinary, fault: []float64{1e-2}},
		{name: "outputs of 1e-9", f: chain(myTanh, times(1e-9)), x: ordinary},
		{name: "outputs of 1e9", f: chain(myTanh, times(1e9)), x: ordinary},
		{name: "my outputs of 1e-9", f: opaque("small", func(x float64) float64 { return 1e-9 * math.Sin(x) }, func(x float64) float64 { return 1e-9 * math.Cos(x) }), x: ordinary},
		{name: "exp far down", f: myExp, x: []float64{-20, -21, -22}},
		{name: "tanh partly saturated", f: G.Tanh, x: []float64{10, -25, 0.5, 400}},
		{name: "tanh saturated", f: G.Tanh, x: []float64{10, -25, 17, 400}, fault: []float64{zero}},
		{name: "my tanh saturated", f: myTanh, x: []float64{18, -25, 17, 400}, fault: []float64{zero}},
		{name: "float32 tanh saturated", f: tanh32, x: []float64{10, -8, 9}, only: only32, fault: []float64{zero}},
		{name: "sigmoid saturated", f: G.Sigmoid, x: []float64{15.5, 19, 19.5, 40, 14.9}, fault: []float64{zero}},
		{name: "sigmoid far down", f: G.Sigmoid, x: []float64{-30, -31, -90, -800}},
		{name: "softplus past its cut-off", f: G.Softplus, x: []float64{14, 16, 16.5, 20, 800}},
		{name: "my softplus saturated", f: opaque("softplus", func(x float64) float64 { return math.Log(1 + math.Exp(x)) }, logistic), x: []float64{-30, -35, -40}, fault: []float64{zero}},
		{name: "my loss saturated", f: opaque("loss", func(x float64) float64 { return math.Log1p(math.Exp(-x)) }, func(x float64) float64 { return round32(logistic(x)) - 1 }), x: []float64{15, 20}, only: only32, fault: []float64{zero}},
		{name: "softmax saturated", f: softmax, x: []float64{50, 0, -20}, fault: []float64{zero}},
		{name: "terms that cancel on one side of a kink", f: chain(times(1e5), plus(1), func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, -1, 1) }, softmax, sum), x: []float64{0, -3e-6, -7e-6, 0, -1.1e-5}, only: only32, fault: []float64{none}},
		{name: "sum of a softmax", f: chain(softmax, sum), x: ordinary, fault: []float64{zero}},
		{name: "sum of ops_extra's softmax", f: chain(func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 0) }, sum), x: ordinary, fault: []float64{zero}},
		{name: "x over x", f: func(x *G.Node) (*G.Node, error) { return G.HadamardDiv(x, x) }, x: ordinary, fault: []float64{zero}},
		{name: "sin² + cos²", f: func(x *G.Node) (*G.Node, error) {
			return G.Add(must(G.Square(must(mySin(x)))), must(G.Square(must(G.Cos(x)))))
		}, x: ordinary, fault: []float64{zero}},
		{name: "stationary point", f: G.Cos, x: []float64{0, math.Pi}, fault: []float64{zero}},
		{name: "my stationary point", f: myCube, x: []float64{0, 0}, fault: []float64{zero}},
		{name: "my constant", f: opaque("const", func(float64) float64 { return 3 }, func(float64) float64 { return 0 }), x: ordinary, fault: []float64{zero}},
		{name: "my floor between jumps", f: opaque("floor", math.Floor, func(float64) float64 { return 0 }), x: []float64{0.5, 10.3, -2.999}, fault: []float64{zero}},
		{name: "dead relu", f: myRelu(0), x: []float64{-1, -1e-9}, fault: []float64{zero}},
		{name: "near a kink", f: G.Rectify, x: []float64{1e-30, -1e-12, 1e-5}},
		{name: "near my kink", f: myRelu(0), x: []float64{1e-30, -1e-12, 1e-5}},
		{name: "near my kink at 1", f: opaque("hinge", func(x float64) float64 { return max(x, 1) }, func(x float64) float64 { return max(math.Copysign(1, x-1), 0) }), x: []float64{1 + 1e-12, 1 - 1e-9, 1 + 1e-6}, only: only64},
		{name: "near my curved kink", f: curvedRelu(0), x: []float64{1e-30, -1e-12, 1e-5}},
		{name: "on my curved kink", f: curvedRelu(0.5), x: []float64{0, 1, -1}},
		{name: "on a kink that rounds on one side", f: opaque("selu", selu, seluSlope), x: make([]float64, 30)},
		{name: "on a curved kink beside huge elements", f: opaque("selu", selu, seluSlope), x: []float64{0, 1e12, 0, 3e11}},
		{name: "1 - cos(x) done naively", f: opaque("versine", func(x float64) float64 { return 1 - math.Cos(x) }, math.Sin), x: []float64{1e-9}, fault: []float64{1}},
		{name: "on a kink", f: G.Rectify, x: []float64{0, 1, -1}},
		{name: "on a kink of abs", f: G.Abs, x: []float64{0, 1, -1}},
		{name: "on my kink", f: myRelu(0.5), x: []float64{0, 1, -1}},
		{name: "only on my kink", f: myRelu(0), x: []float64{0, 0, 0, 0, 0, 0}},
		{name: "not widened", f: narrow("sin", math.Sin, math.Cos), x: ordinary, only: only32},
		{name: "not widened, near a pole", f: narrow("log", math.Log, inverse), x: []float64{1e-6, 1e-5}, only: only32},
		{name: "not widened, on a kink", f: narrow("abs", math.Abs, func(x float64) float64 { return math.Copysign(1, x) }), x: []float64{0, 1e-4, -1}, only: only32},
		{name: "not widened, on a curved kink", f: narrow("selu", selu, seluSlope), x: []float64{0, 4, 0, -3, 0, 2}, only: only32},
		{name: "not widened, with tiny inputs that it mixes", f: narrowLogSumExp, x: around(0, 1e-9, 9), only: only32},
		{name: "not widened, saturated", f: narrow("tanh", math.Tanh, func(x float64) float64 { return 1 - round32(math.Tanh(x)*math.Tanh(x)) }), x: []float64{8, 10, -20}, only: only32, fault: []float64{zero}},
		{name: "not widened, with a constant", f: narrow("offset", func(x float64) float64 { return 100 + math.Sin(x) }, math.Cos), x: ordinary, only: only32, fault: []float64{blunt}},
	} {
		eachSetting(t, c.name, c.only, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			inputs := []G.Value{value(dt, c.x)}
			expect(t, gradcheck.Pass, modelOf(c.f), inputs, machine)
			fault := append(c.fault, target[dt])[0]
			if fault == none {
				return
			}
			if fault == zero {
				// A gradient that is as good as zero must still not pass as something else.
				shifted := layerOf(testop.Hook("shifted", func(g []float64) { g[0] += 10 * target[dt] }))
				expect(t, gradcheck.Fail, modelOf(chain(shifted, c.f)), inputs, machine)
				return
			}
			for _, factor := range []float64{1 + fault, 1 - fault} {
				expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(factor)), c.f)), inputs, machine)
			}
			// What a Pass says that it would catch, it catches.
			r := expect(t, gradcheck.Pass, modelOf(chain(layerOf(testop.Scale(1)), c.f)), inputs, machine)
			if stated := r.Inputs[0].Resolution; stated > 0 {
				expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1+1.5*stated)), c.f)), inputs, machine)
			}
		})
	}
}

// Each of these is 0 or x everywhere, so it has a derivative at 0, and backprop gives another.
func TestKinksThatCancelMustGiveTheDerivative(t *testing.T) {
	for name, f := range map[string]layer{
		"curved":     chain(curvedRelu(1), G.Neg, curvedRelu(1)),
		"Gorgonia's": chain(G.Rectify, G.Neg, G.Rectify),
		"mine": func(x *G.Node) (*G.Node, error) {
			return G.Sub(must(myRelu(0)(x)), must(myRelu(0)(must(G.Neg(x)))))
		},
	} {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			expect(t, gradcheck.Pass, modelOf(f), []G.Value{value(dt, []float64{-1, 1})}, machine)
			r := expect(t, gradcheck.Fail, modelOf(f), []G.Value{value(dt, []float64{0, 1})}, machine)
			if len(r.Culprits) > 0 || r.Findings[0].Kind != "kinks-meet" {
				t.Errorf("want the kinks named and no op blamed, got\n%v", r)
			}
		})
	}
}

func TestStructuralFaultsFail(t *testing.T) {
	backward := func(op testop.Op, b func(x, up []float64) []float64) layer {
		op.Backward = func(x [][]float64, up []float64) [][]float64 { return [][]float64{b(x[0], up)} }
		return layerOf(op)
	}
	square := testop.Unary("square", func(x float64) float64 { return x * x }, nil)
	gather := testop.Op{Name: "gather", Forward: func(x [][]float64) []float64 { return []float64{x[0][0], x[0][0], x[0][2], x[0][3]} }}
	gelu := func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 }
	step := func(x float64) float64 { return max(math.Copysign(1, x), 0) }
	relu := func(x float64) float64 { return max(x, 0) }
	for _, c := range []struct {
		name string
		f    layer
		x    []float64
		only []tensor.Dtype
	}{
		{name: "ignored upstream", f: backward(square, func(x, _ []float64) []float64 {
			return testop.Map(x, func(_ int, v float64) float64 { return 2 * v })
		}), x: []float64{1.5}},
		{name: "reordered upstream", f: layerOf(testop.Hook("reversed", slices.Reverse[[]float64])), x: []float64{1, 1}},
		{name: "missing transpose", f: layerOf(testop.Hook("transposed", func(g []float64) { g[1], g[2] = g[2], g[1] })), x: ordinary},
		{name: "scatter that overwrites", f: backward(gather, func(_, up []float64) []float64 { return []float64{up[1], 0, up[2], up[3]} }), x: ordinary},
		{name: "dropped term", f: opaque("swish", func(x float64) float64 { return x * logistic(x) }, logistic), x: ordinary},
		{name: "dropped fast term", f: opaque("ripple", func(x float64) float64 { return x + 1e-7*math.Sin(1e6*x) }, func(float64) float64 { return 1 }), x: ordinary},
		{name: "approximate derivative", f: opaque("gelu", gelu, func(x float64) float64 {
			th := math.Tanh(0.7978845608028654 * (x + 0.044715*x*x*x))
			return (1+th)/2 + x*(1-th*th)*0.7978845608028654*(1+3*0.044715*x*x)/2
		}), x: ordinary, only: only64},
		{name: "one NaN", f: layerOf(testop.Hook("nan", func(g []float64) { g[2] = math.NaN() })), x: ordinary},
		{name: "one infinity", f: layerOf(testop.Hook("inf", func(g []float64) { g[2] = math.Inf(1) })), x: ordinary},
		{name: "NaN on a kink", f: myRelu(math.NaN()), x: []float64{0, 1}},
		{name: "too steep on a kink", f: myRelu(1.01), x: []float64{0, 1}},
		{name: "backwards on a kink", f: myRelu(-0.01), x: []float64{0, 1}},
		{name: "too steep on a curved kink", f: curvedRelu(1.01), x: []float64{0, 1}},
		{name: "wrong where curved kinks meet", f: chain(curvedRelu(2), curvedRelu(0.25)), x: []float64{0, 0}},
		{name: "wrong only through kinks", f: chain(layerOf(testop.Scale(3)), G.Rectify, G.Neg, G.Rectify), x: []float64{0, 0}},
		{name: "wrong where kinks meet", f: chain(myRelu(2), myRelu(0.25)), x: []float64{0, 0}},
		{name: "wrong side of a kink", f: opaque("relu", relu, func(x float64) float64 { return step(x - 1e-6) }), x: []float64{1e-9, 1}},
		{name: "wrong side of a kink at 1", f: opaque("hinge", func(x float64) float64 { return max(x, 1) }, func(x float64) float64 { return step(x - 1.001) }), x: []float64{1 + 1e-6, 2}},
		{name: "wrong beside a kink", f: opaque("relu", relu, func(x float64) float64 { return 0.99 * step(x) }), x: []float64{0, 0, 0, 0, 0, 0}},
		{name: "zero for a large constant's signal", f: chain(layerOf(testop.Scale(0)), G.Sin, plus(1e20)), x: ordinary},
		{name: "zero for a tiny input", f: opaque("log1p", func(x float64) float64 { return math.Log(1 + x) }, func(float64) float64 { return 0 }), x: []float64{1e-18}},
		{name: "zero for a fast wave", f: chain(layerOf(testop.Scale(0)), fast(1e7)), x: ordinary},
		{name: "straight through a floor", f: opaque("floor", math.Floor, func(float64) float64 { return 1 }), x: ordinary},
		{name: "a small element beside a pole", f: chain(layerOf(testop.Hook("halved", func(g []float64) { g[1] /= 2 })), G.Log), x: []float64{1e-3, 2}},
	} {
		eachSetting(t, c.name, c.only, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			expect(t, gradcheck.Fail, modelOf(c.f), []G.Value{value(dt, c.x)}, machine)
		})
	}
}

func TestWhatCannotBeToldIsInconclusive(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	zero := func(float64) float64 { return 0 }
	for _, c := range []struct {
		name, says string
		f          layer
		x          []float64
	}{
		{"Gorgonia's jump", "jump", func(x *G.Node) (*G.Node, error) { return G.Add(x, must(G.Gt(x, constant(x, 1), true))) }, []float64{1, 2}},
		{"my jump", "jump", opaque("floor", math.Floor, zero), []float64{1, 2.5}},
		{"my jump at 0", "jump", opaque("floor", math.Floor, zero), []float64{0}},
		{"a pole made 0", "jump", func(x *G.Node) (*G.Node, error) { return ops_extra.DivNoNan(must(plus(2)(x)), x) }, []float64{0}},
		{"infinite slope", "infinite slope", G.Sqrt, []float64{0, 1}},
		{"noise", "run to run", opaque("noisy", func(x float64) float64 { return x + 1e-3*rng.Float64() }, func(float64) float64 { return 1 }), ordinary},
		{"lost signal", "lost in rounding", offset(1e20), ordinary},
		{"lost signal of a large input", "lost in rounding", offset(1e20), slices.Repeat(ordinary, 500)},
		{"jump in a large input", "jump", opaque("floor", math.Floor, zero), append(slices.Repeat(ordinary, 500), 1)},
		{"an edge below the rounding of a sum", "lost in rounding", layerOf(testop.Op{
			Name: "entropy",
			Forward: func(x [][]float64) []float64 {
				return slices.Repeat([]float64{x[0][0]*math.Log(x[0][0]) + x[0][1]*math.Log(x[0][1])}, 2)
			},
			Backward: func(x [][]float64, up []float64) [][]float64 {
				return [][]float64{testop.Map(x[0], func(_ int, v float64) float64 { return (up[0] + up[1]) * (math.Log(v) + 1) })}
			},
		}), []float64{1e-36, 0.9}},
		{"lost signal, claimed as zero", "lost in rounding", chain(layerOf(testop.Scale(0)), offset(1e20)), ordinary},
	} {
		eachSetting(t, c.name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			r := expect(t, gradcheck.Inconclusive, modelOf(c.f), []G.Value{value(dt, c.x)}, machine)
			if !strings.Contains(r.Inputs[0].Reason, c.says) {
				t.Errorf("the reason does not say %q:\n%v", c.says, r)
			}
		})
	}
}

// These are right, but float32 cannot follow them.
func TestWhatFloat32CannotFollowIsInconclusive(t *testing.T) {
	const w = 1e6
	wave := narrow("wave", func(x float64) float64 { return math.Sin(w * x) }, func(x float64) float64 { return w * math.Cos(w*x) })
	for seed := range uint64(3) {
		expect(t, gradcheck.Inconclusive, modelOf(wave), []G.Value{value(f32, around(0, 1, 49))}, gradcheck.WithSeed(seed))
		expect(t, gradcheck.Inconclusive, modelOf(narrowLogSumExp), []G.Value{value(f32, around(1e4, 1, 49))}, gradcheck.WithSeed(seed))
	}
}

func TestAnInputWithAFarSmallerGradient(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1 + target[dt]: gradcheck.Fail} {
			r := expect(t, want, func(in G.Nodes) (G.Nodes, error) {
				big, small := must(chain(mySin, times(1e9))(in[0])), must(chain(layerOf(testop.Scale(factor)), mySin, times(1e-9))(in[1]))
				return G.Nodes{must(G.Sum(must(G.Add(big, small))))}, nil
			}, []G.Value{value(dt, ordinary), value(dt, ordinary)}, machine)
			if r.Inputs[0].Verdict != gradcheck.Pass {
				t.Errorf("the large input is right:\n%v", r)
			}
		}
	})
}

func TestAnOpThatIsNotWidenedIsReported(t *testing.T) {
	inputs := []G.Value{value(f32, ordinary)}
	if r := expect(t, gradcheck.Pass, modelOf(narrow("sin", math.Sin, math.Cos)), inputs); !strings.Contains(r.String(), "use float32 for the finite differences") {
		t.Errorf("no note:\n%v", r)
	}
	if r := expect(t, gradcheck.Pass, modelOf(mySin), inputs); len(r.Notes) > 0 {
		t.Errorf("an op that takes float64 is widened:\n%v", r)
	}
}

// Gorgonia's BatchNorm would kill the process if it were tried in float64.
func TestAWrappedBatchNormIsNotWidened(t *testing.T) {
	r := expect(t, gradcheck.Pass, modelOf(func(x *G.Node) (*G.Node, error) {
		elsewhere := G.NodeFromAny(G.NewGraph(), x.Value(), G.WithName("x"))
		_, _, _, op, err := G.BatchNorm(elsewhere, elsewhere, elsewhere, 0.9, 1e-5)
		if err != nil {
			return nil, err
		}
		return G.ApplyOp(struct{ G.SDOp }{op}, x)
	}), []G.Value{normal(seeded(1), f32, 1, 5, 2)})
	if len(r.Notes) != 1 {
		t.Errorf("want a note on float32:\n%v", r)
	}
}
