package proof

import (
	"fmt"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Verdicts that a guess about an op, or a loose account of rounding, would get wrong.

type curve = func(x float64) float64

func identity(x float64) float64 { return x }

func level(c float64) curve { return func(float64) float64 { return c } }

func scaledBy(factor float64, f curve) curve { return func(x float64) float64 { return factor * f(x) } }

// when is yes where a condition holds, and no elsewhere.
func when(condition func(x float64) bool, yes, no curve) curve {
	return func(x float64) float64 {
		if condition(x) {
			return yes(x)
		}
		return no(x)
	}
}

func within(low, high float64) func(float64) bool {
	return func(x float64) bool { return low <= x && x <= high }
}

// mine is a custom op of that name.
func mine(f, df curve, stateless bool) layer {
	op := testop.Unary("mine", f, df)
	op.Pure = stateless
	return layerOf(op)
}

// eachPromise runs a subtest for an op that says that it is Stateless, and for one that does not.
func eachPromise(t *testing.T, name string, only []tensor.Dtype, test func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option, stateless bool)) {
	for _, stateless := range []bool{false, true} {
		eachSetting(t, fmt.Sprint(name, "/stateless=", stateless), only, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			test(t, dt, machine, stateless)
		})
	}
}

func passes(t *testing.T, l layer, x G.Value, opts ...gradcheck.Option) {
	t.Helper()
	expect(t, gradcheck.Pass, modelOf(l), []G.Value{x}, opts...)
}

// failsOn wants a Fail that blames one op, whose String holds some text.
func failsOn(t *testing.T, op string, l layer, x G.Value, opts ...gradcheck.Option) {
	t.Helper()
	expectCulprit(t, op, modelOf(l), []G.Value{x}, opts...)
}

func TestTheFloat32PathIsTheOneChecked(t *testing.T) {
	ripple := func(height, frequency float64) [2]curve {
		return [2]curve{
			func(x float64) float64 { return x + height*math.Sin(frequency*x) },
			func(x float64) float64 { return 1 + height*frequency*math.Cos(frequency*x) },
		}
	}
	straight := [2]curve{identity, level(1)}
	for _, c := range []struct {
		name         string
		wide, narrow [2]curve // the function and its slope, in float64 and in float32
		x            []float64
	}{
		{"a ripple", straight, ripple(0.01, 15), []float64{0.4, 1, -2}},
		{"a faint, fast ripple", straight, ripple(1e-4, 100), []float64{0.4, 1, -2}},
		{"a ripple that is 0 at each input", straight, ripple(0.01, 2*math.Pi), []float64{0.5, 1, -2}},
		{"a ripple in float64", ripple(0.01, 15), straight, []float64{0.4, 1, -2}},
		{"a ripple on many elements", straight, ripple(0.01, 15), draws(1, 3000)},
		{"a series for the sine", [2]curve{math.Sin, math.Cos}, [2]curve{
			func(x float64) float64 { return x - x*x*x/6 }, func(x float64) float64 { return 1 - x*x/2 },
		}, []float64{0.1, -0.5, 0.7}},
		{"a clamp that one element meets", straight, [2]curve{
			func(x float64) float64 { return min(x, 6) }, when(within(-10, 6), level(1), level(0)),
		}, []float64{0.4, -1, 6.01}},
	} {
		eachPromise(t, c.name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option, stateless bool) {
			claiming := func(slope curve) layer {
				op := testop.Unary("mine", c.wide[0], slope)
				op.Forward32, op.Pure = testop.Unary("", c.narrow[0], nil).Forward, stateless
				return layerOf(op)
			}
			right, wrong := c.wide[1], c.narrow[1]
			if dt == f32 {
				right, wrong = wrong, right
			}
			passes(t, claiming(right), value(dt, c.x), machine)
			failsOn(t, "mine", claiming(wrong), value(dt, c.x), machine)
		})
	}
}

func TestAnOpIsNotTakenForOneThatItResembles(t *testing.T) {
	zero, one := level(0), level(1)
	step := when(within(math.Inf(-1), 0), zero, one)
	relu := func(x float64) float64 { return max(x, 0) }
	for _, c := range []struct {
		name            string
		f, right, wrong curve // wrong is the slope of what f resembles
		x               []float64
	}{
		{"a dead zone", when(within(-1e-4, 1e-4), zero, identity), when(within(-1e-4, 1e-4), zero, one), one, []float64{0, 1, -2}},
		{"a narrow dead zone", when(within(-1e-9, 1e-9), zero, identity), when(within(-1e-9, 1e-9), zero, one), one, []float64{0, 1, -2}},
		{"an element inside a dead zone", when(within(-1e-4, 1e-4), zero, identity), when(within(-1e-4, 1e-4), zero, one), one, []float64{3e-5, 1, -2}},
		{"a dead zone among many elements", when(within(-1e-4, 1e-4), zero, identity), when(within(-1e-4, 1e-4), zero, one), one, append(around(3, 0.5, 3000), 0)},
		{"a plateau away from 0", when(within(0.999, 1.001), one, identity), when(within(0.999, 1.001), zero, one), one, []float64{0.3, 1, -2}},
		{"a relu with a threshold", when(within(math.Inf(-1), 1e-4), zero, identity), when(within(math.Inf(-1), 1e-4), zero, one), step, []float64{5e-5, 1, -2}},
		{"a relu with a cap", func(x float64) float64 { return min(relu(x), 1e3) }, when(within(0, 1e3), one, zero), step, []float64{1, -2, 1000.5}},
		{
			"a relu with a rounded corner", func(x float64) float64 { return (x + math.Hypot(x, 1e-5)) / 2 },
			func(x float64) float64 { return (1 + x/math.Hypot(x, 1e-5)) / 2 }, step, []float64{1e-5, 1, -2},
		},
	} {
		eachPromise(t, c.name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option, stateless bool) {
			x := value(dt, c.x)
			passes(t, mine(c.f, c.right, stateless), x, machine)
			failsOn(t, "mine", mine(c.f, c.wrong, stateless), x, machine)
			got, err := gradcheck.NumericalGrad(modelOf(mine(c.f, c.wrong, stateless)), []G.Value{x}, 0, machine)
			if err != nil {
				t.Fatal(err)
			}
			for i, slope := range values.Floats(got) {
				if want := c.right(values.Floats(x)[i]); !(math.Abs(slope-want) <= target[dt]) {
					t.Errorf("NumericalGrad gives %v for element %d, want %v", slope, i, want)
				}
			}
		})
	}
}

func TestTheEdgeOfADomainOnEverySeed(t *testing.T) {
	asinSlope := func(x float64) float64 { return 1 / math.Sqrt((1-x)*(1+x)) }
	for _, c := range []struct {
		name  string
		f, df curve
		x     []float64
	}{
		{"asin", math.Asin, asinSlope, []float64{1 - 1e-6}},
		{"asin with a slope that cancels", math.Asin, func(x float64) float64 { return 1 / math.Sqrt(1-x*x) }, []float64{1 - 1e-6}},
		{"acos", math.Acos, scaledBy(-1, asinSlope), []float64{-1 + 1e-6, 0.3}},
		{"atanh", math.Atanh, func(x float64) float64 { return 1 / ((1 - x) * (1 + x)) }, []float64{1 - 1e-5}},
		{"acosh", math.Acosh, func(x float64) float64 { return 1 / math.Sqrt((x-1)*(x+1)) }, []float64{1 + 1e-6}},
		{"a circle", func(x float64) float64 { return math.Sqrt(1 - x*x) }, func(x float64) float64 { return -x * asinSlope(x) }, []float64{1 - 1e-5}},
		{"log(3 − x)", func(x float64) float64 { return math.Log(3 - x) }, func(x float64) float64 { return 1 / (x - 3) }, []float64{3 - 1e-5}},
	} {
		for _, dt := range dtypes {
			t.Run(c.name+"/"+dt.String(), func(t *testing.T) {
				for seed := range uint64(10) {
					opts := []gradcheck.Option{gradcheck.WithSeed(seed), gradcheck.WithMachine(machines[seed%2])}
					passes(t, mine(c.f, c.df, seed%3 == 0), value(dt, c.x), opts...)
					wrong := mine(c.f, scaledBy(1.01, c.df), false)
					if seed < 2 && dt == f64 {
						failsOn(t, "mine", wrong, value(dt, c.x), opts...)
					} else if seed < 2 {
						// So near the edge, one rounding of x in float32 moves the slope by about 1%.
						if r, err := gradcheck.Check(modelOf(wrong), []G.Value{value(dt, c.x)}, opts...); err != nil || r.Verdict != gradcheck.Fail && !unresolved(r, 0) {
							t.Errorf("an error of 1%% passes in silence:\n%v %v", r, err)
						}
					}
				}
			})
		}
	}
}

func TestTrainingThatHasConverged(t *testing.T) {
	for name, predict := range map[string]layer{
		"gelu": ops_extra.GELU, "tanh": G.Tanh, "my tanh": myTanh, "exp of a sine": chain(G.Sin, G.Exp), "softmax": softmax,
		"a custom op in float32": narrow("sin", math.Sin, math.Cos), "a large offset": chain(G.Sigmoid, plus(100)),
	} {
		only := dtypes
		if name == "a custom op in float32" {
			only = only32
		}
		eachSetting(t, name, only, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			w := value(dt, testop.Map(draws(2, 50), func(_ int, u float64) float64 { return 2 * math.Tanh(u) }))
			outputs, err := gradcheck.RunModel(modelOf(predict), []G.Value{w}, machine)
			if err != nil {
				t.Fatal(err)
			}
			loss := func(residual float64) layer {
				noise := draws(3, 50)
				targets := value(dt, testop.Map(values.Floats(outputs[0]), func(i int, y float64) float64 { return y * (1 + residual*noise[i]) }))
				return chain(predict, func(y *G.Node) (*G.Node, error) {
					return G.Sub(y, G.NodeFromAny(y.Graph(), targets, G.WithName("targets")))
				}, G.Square, sum)
			}
			ulp := map[tensor.Dtype]float64{f32: 0x1p-23, f64: 0x1p-52}[dt]
			for _, ulps := range []float64{0, 1, 30, 1e3, 1e5} {
				passes(t, loss(ulps*ulp), w, machine)
			}
			// The gradient is still good to about a thousandth.
			failsOn(t, "scaled", chain(layerOf(testop.Scale(1.5)), loss(1e3*ulp)), w, machine)
		})
	}
}

// besideAbs returns Σ l(x) + Σ|x|.
func besideAbs(l layer) layer {
	return func(x *G.Node) (*G.Node, error) { return G.Add(must(chain(l, sum)(x)), must(chain(G.Abs, sum)(x))) }
}

// everyOtherZero returns n values, of which those at even positions are 0.
func everyOtherZero(dt tensor.Dtype, n int) G.Value {
	return value(dt, testop.Map(draws(1, n), func(i int, u float64) float64 { return float64(i%2) * u }))
}

func gorgoniasDropout(p float64) layer {
	return func(x *G.Node) (*G.Node, error) { return G.Dropout(x, p) }
}

func rightDropout(p float64) layer {
	return func(x *G.Node) (*G.Node, error) { return ops_extra.Dropout(x, p, 1) }
}

func TestAnOpThatIsWrongOnlyWhereAnotherHasAKink(t *testing.T) {
	triple := scaledBy(3, identity)
	for _, n := range []int{16, 2000} {
		for _, dt := range dtypes {
			t.Run(fmt.Sprint("Dropout/", n, "/", dt), func(t *testing.T) { // at p = 0.5 it is wrong only at 0
				passes(t, besideAbs(rightDropout(0.5)), everyOtherZero(dt, n))
				failsOn(t, "Dropout", besideAbs(gorgoniasDropout(0.5)), everyOtherZero(dt, n))
			})
		}
		eachPromise(t, fmt.Sprint("mine/", n), nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option, stateless bool) {
			x, lostAtZero := everyOtherZero(dt, n), when(within(0, 0), level(0), level(3))
			passes(t, besideAbs(mine(triple, level(3), stateless)), x, machine)
			failsOn(t, "mine", besideAbs(mine(triple, lostAtZero, stateless)), x, machine)

			// One element lies just beside the kink, where the op is wrong, and the zeros on it.
			data := slices.Clone(values.Floats(x))
			data[5] = 1e-7
			x = value(dt, data)
			passes(t, besideAbs(mine(triple, level(3), stateless)), x, machine)
			failsOn(t, "mine", besideAbs(mine(triple, when(within(1e-9, 1e-6), level(0), level(3)), stateless)), x, machine)
		})
	}
}

func TestAnInputWithAVeryWideFan(t *testing.T) {
	skipUnlessLong(t)
	byScalar := func(s, x *G.Node) (*G.Node, error) { return G.HadamardProd(s, x) }
	for _, c := range []struct {
		name    string
		dt      tensor.Dtype
		s       G.Value
		shape   []int
		combine func(s, x *G.Node) (*G.Node, error)
		factor  float64
	}{
		{"a scalar times a million", f32, G.NewF32(0.8), []int{1_000_000}, byScalar, 1.01},
		{"a scalar times many in float64", f64, G.NewF64(0.8), []int{100_000}, byScalar, 1 + 1.1e-6},
		{"a scalar plus many", f32, G.NewF32(0.8), []int{100_000}, G.Add, 1.01},
		{"a bias of many rows", f32, value(f32, []float64{0.8, -0.3}), []int{50_000, 2}, func(s, x *G.Node) (*G.Node, error) { return ops_extra.BiasAdd(x, s) }, 1.002},
	} {
		t.Run(c.name, func(t *testing.T) {
			rng := seeded(1)
			x := value(c.dt, testop.Map(make([]float64, values.Size(c.shape)), func(int, float64) float64 { return 0.5 + rng.Float64() }), c.shape...)
			mean := func(factor float64) layer {
				return func(s *G.Node) (*G.Node, error) {
					return G.Mean(must(testop.Scale(factor).Apply(must(c.combine(s, G.NodeFromAny(s.Graph(), x, G.WithName("x")))))))
				}
			}
			passes(t, mean(1), c.s)
			failsOn(t, "scaled", mean(c.factor), c.s)
		})
	}
}

func TestATinyWrongGradientDoesNotPassInSilence(t *testing.T) {
	tripled := layerOf(testop.Scale(3))
	for _, c := range []struct {
		name         string
		dt           tensor.Dtype
		mean         float64
		right, wrong layer
	}{
		{"Dropout before tanh", f32, 6.5, chain(rightDropout(0.25), G.Tanh), chain(gorgoniasDropout(0.25), G.Tanh)},
		{"tanh", f32, 8, G.Tanh, chain(tripled, G.Tanh)},
		{"tanh in float64", f64, 17.5, G.Tanh, chain(tripled, G.Tanh)},
		{"my tanh", f32, 8, tanh32, chain(tripled, tanh32)},
		{"sigmoid", f32, 14, G.Sigmoid, chain(tripled, G.Sigmoid)},
		{"1% behind tanh", f32, 6, G.Tanh, chain(layerOf(testop.Scale(1.01)), G.Tanh)},
		{"an op that adds a huge constant", f64, 0, offset(1e13), chain(layerOf(testop.Scale(1.01)), offset(1e13))},
	} {
		t.Run(c.name, func(t *testing.T) {
			x := []G.Value{value(c.dt, around(c.mean, 0.02, 40))}
			if r, err := gradcheck.Check(modelOf(c.right), x); err != nil || r.Verdict == gradcheck.Fail {
				t.Errorf("the right gradient gives:\n%v %v", r, err)
			}
			if r, err := gradcheck.Check(modelOf(c.wrong), x); err != nil || r.Verdict == gradcheck.Pass && !unresolved(r, 0) {
				t.Errorf("the wrong gradient gives:\n%v %v", r, err)
			}
		})
	}
	eachSetting(t, "no warning where all is resolved", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		if r := expect(t, gradcheck.Pass, modelOf(chain(times(1e-12), G.Tanh)), []G.Value{value(dt, draws(1, 40))}, machine); unresolved(r, 0) {
			t.Errorf("a tiny but sharp gradient gives:\n%v", r)
		}
	})
}

func TestAnInputMayHoldAnInfiniteMask(t *testing.T) {
	inf := math.Inf(1)
	for name, c := range map[string]struct {
		combine func(x, mask *G.Node) (*G.Node, error)
		then    layer
		mask    []float64
	}{
		"softmax":        {G.Add, func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 1) }, []float64{0, -inf, 0, 0, 0, -inf}},
		"Gorgonia's":     {G.Add, softmax, []float64{0, -inf, 0, 0, 0, -inf}},
		"a log of a sum": {G.Add, func(x *G.Node) (*G.Node, error) { return ops_extra.LogSumExp(x, 1) }, []float64{-inf, 0, 0, 0, -inf, -inf}},
		"exp":            {G.Add, G.Exp, []float64{0, -inf, 0, -1, 0, -inf}},
	} {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			inputs := []G.Value{value(dt, draws(1, 6), 2, 3), value(dt, c.mask, 2, 3)}
			for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1 + 1.1*target[dt]: gradcheck.Fail} {
				model := func(in G.Nodes) (G.Nodes, error) {
					return G.Nodes{must(c.then(must(c.combine(must(testop.Scale(factor).Apply(in[0])), in[1]))))}, nil
				}
				if r := expect(t, want, model, inputs, machine); r.Inputs[0].Verdict != want || r.Inputs[1].Verdict == gradcheck.Fail {
					t.Errorf("Check, with the gradient of x times %v:\n%v", factor, r)
				}
				g := G.NewGraph()
				in := G.Nodes{G.NodeFromAny(g, values.Clone(inputs[0]), G.WithName("x")), G.NodeFromAny(g, values.Clone(inputs[1]), G.WithName("mask"))}
				outputs, _ := model(in)
				if r, err := gradcheck.CheckGraph(must(chain(G.Square, sum)(outputs[0])), in[:1], machine); err != nil || r.Verdict != want {
					t.Errorf("CheckGraph, with the gradient of x times %v:\n%v %v", factor, r, err)
				}
			}
		})
	}
}
