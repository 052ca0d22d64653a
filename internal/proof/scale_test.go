package proof

import (
	"flag"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var long = flag.Bool("long", false, "also run the tests that take seconds each")

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

func skipUnlessLong(t *testing.T) {
	if !*long {
		t.Skip("runs with -long")
	}
}

func TestOneElementInAMillionIsLocated(t *testing.T) {
	skipUnlessLong(t)
	for name, activation := range map[string]layer{"tanh": G.Tanh, "my tanh": myTanh, "rectify": G.Rectify, "relu": ops_extra.Relu} {
		n, planted := largeNet, -1
		n.activation = activation
		n.hook = layerOf(testop.Hook("one", func(g []float64) {
			if typical := euclid(g) / math.Sqrt(float64(len(g))); planted < 0 {
				planted = 500000 + slices.IndexFunc(g[500000:], func(v float64) bool { return math.Abs(math.Abs(v)/typical-0.6) < 0.1 })
			}
			if planted < len(g) {
				g[planted] *= 1.01
			}
		}))
		w := n.workload(name)
		r := expect(t, gradcheck.Fail, w.model, w.inputs)
		in := r.Inputs[0]
		if len(in.Mismatches) != 1 || !slices.Equal(in.Mismatches[0].Index, values.Index(in.Shape, planted)) || in.Directions == 0 {
			t.Errorf("%s: want only element %d, found along a direction:\n%v", name, planted, r)
		}
		if len(r.Culprits) != 1 || r.Culprits[0].Op != "one" || r.Inputs[1].Verdict != gradcheck.Pass {
			t.Errorf("%s: want only the hook blamed:\n%v", name, r)
		}
	}
}

func TestSeveralElementsAreLocated(t *testing.T) {
	planted := []int{3, 4000, 4001, 19999}
	hook := layerOf(testop.Hook("few", func(g []float64) {
		for _, i := range planted {
			g[i%len(g)] *= -1
		}
	}))
	for _, dt := range dtypes {
		r := expect(t, gradcheck.Fail, modelOf(chain(hook, mySin)), []G.Value{normal(seeded(1), dt, 0.5, 20000)})
		var found []int
		for _, m := range r.Inputs[0].Mismatches {
			found = append(found, m.Index[0])
		}
		if slices.Sort(found); !slices.Equal(found, planted) {
			t.Errorf("found %v, want %v:\n%v", found, planted, r)
		}
	}
}

func TestLargeReluNetsRaiseNoFalseAlarm(t *testing.T) {
	skipIfShort(t)
	for name, relu := range map[string]layer{"rectify": G.Rectify, "relu": ops_extra.Relu, "curved": curvedRelu(0)} {
		for _, dt := range dtypes {
			for seed := range uint64(3) {
				n := largeNet
				n.activation, n.dtype, n.seed = relu, dt, seed
				w := n.workload(name)
				r := expect(t, gradcheck.Pass, w.model, w.inputs, gradcheck.WithSeed(seed))
				if in := r.Inputs[0]; in.Resolution > target[dt] || !strings.Contains(r.String(), "random direction") {
					t.Errorf("%s is checked too bluntly:\n%v", name, r)
				}
			}
		}
	}
}

func TestALargeNetThatCannotBeWidened(t *testing.T) {
	skipIfShort(t)
	relu := narrow("relu", func(x float64) float64 { return max(x, 0) }, func(x float64) float64 { return max(math.Copysign(1, x), 0) })
	tanh := narrow("tanh", math.Tanh, func(x float64) float64 { return 1 - math.Tanh(x)*math.Tanh(x) })
	for name, activation := range map[string]layer{"relu": relu, "tanh": tanh} {
		n := net{widths: []int{200, 200, 10}, batch: 16, dtype: f32, activation: activation}
		w := n.workload(name)
		expect(t, gradcheck.Pass, w.model, w.inputs)
		n.hook = layerOf(testop.Scale(1.2))
		w = n.workload(name)
		expect(t, gradcheck.Fail, w.model, w.inputs)
	}
}

// Steps that float32 can feel would cross many of this net's kinks, if all units took the same.
func TestAKinkedNetThatCannotBeWidened(t *testing.T) {
	skipIfShort(t)
	scaled := func(factor float64, seed uint64) workload {
		activation := narrow("selu", selu, func(x float64) float64 { return factor * seluSlope(x) })
		return net{widths: []int{6, 40, 40, 4}, batch: 36, dtype: f32, activation: activation, seed: seed}.workload("")
	}
	for seed := range 2 {
		w, option := scaled(1, uint64(seed)), gradcheck.WithSeed(uint64(seed))
		expect(t, gradcheck.Pass, w.model, w.inputs, option)
		w = scaled(1+target[f32], uint64(seed))
		if r := expect(t, gradcheck.Fail, w.model, w.inputs, option); !slices.Contains(culprits(r), "selu") {
			t.Errorf("want selu blamed:\n%v", r)
		}
	}
}

func TestAnErrorOfTheTargetSizeInALargeInput(t *testing.T) {
	skipIfShort(t)
	for _, dt := range dtypes {
		for seed := range uint64(4) {
			n := net{widths: []int{100, 200, 10}, batch: 8, dtype: dt, activation: myTanh, seed: seed}
			n.hook = layerOf(testop.Scale(1 + target[dt]))
			w := n.workload("")
			expect(t, gradcheck.Fail, w.model, w.inputs, gradcheck.WithSeed(seed))
		}
	}
}

// A sum of many terms is off by far more than one rounding, and a bias before a
// normalisation has a gradient that is nothing but such rounding.
func TestLongSums(t *testing.T) {
	skipUnlessLong(t)
	centred := func(x []float64) []float64 { // by column
		var sums [2]float64
		for i, v := range x {
			sums[i%2] += v
		}
		return testop.Map(x, func(i int, v float64) float64 { return v - 2*sums[i%2]/float64(len(x)) })
	}
	for _, after := range map[string]layer{
		"mean":    func(h *G.Node) (*G.Node, error) { return G.Mean(h) },
		"softmax": chain(func(h *G.Node) (*G.Node, error) { return G.SoftMax(h, 0) }, G.Sin, sum),
		"my centring": chain(layerOf(testop.Op{
			Name:     "centre",
			Forward:  func(x [][]float64) []float64 { return centred(x[0]) },
			Backward: func(_ [][]float64, up []float64) [][]float64 { return [][]float64{centred(up)} },
		}), G.Sigmoid, func(h *G.Node) (*G.Node, error) { return G.Mean(h) }),
		"batch norm": func(h *G.Node) (*G.Node, error) {
			ones := G.NodeFromAny(h.Graph(), value(h.Dtype(), []float64{1, 1}, 1, 2), G.WithName("ones"))
			y, _, _, _, err := G.BatchNorm(h, ones, ones, 0.9, 1e-5)
			return G.Mean(must(G.Sigmoid(must(y, err))))
		},
	} {
		for _, dt := range dtypes {
			x := normal(seeded(1), dt, 1, 20000, 2)
			expect(t, gradcheck.Pass, func(in G.Nodes) (G.Nodes, error) {
				h := must(G.BroadcastAdd(G.NodeFromAny(in[0].Graph(), x, G.WithName("x")), in[0], nil, []byte{0}))
				return G.Nodes{must(after(h))}, nil
			}, []G.Value{value(dt, []float64{0.1, -3}, 1, 2)})
		}
	}
}

func TestExhaustiveChecksEveryElement(t *testing.T) {
	inputs := []G.Value{normal(seeded(1), f64, 1, 50000)}
	if in := expect(t, gradcheck.Pass, modelOf(G.Tanh), inputs).Inputs[0]; in.Directions == 0 || in.Checked != 0 {
		t.Errorf("by default: %+v", in)
	}
	if in := expect(t, gradcheck.Pass, modelOf(G.Tanh), inputs, gradcheck.Exhaustive()).Inputs[0]; in.Directions != 0 || in.Checked != 50000 {
		t.Errorf("exhaustive: %+v", in)
	}
}

func TestAGraphOfFiveThousandNodes(t *testing.T) {
	skipUnlessLong(t)
	deep := func(hook layer) gradcheck.Model {
		return modelOf(func(x *G.Node) (*G.Node, error) {
			for i := range 1667 {
				if x = must(G.Add(x, must(times(1e-3)(must(G.Sin(x)))))); i == 900 {
					x = must(hook(x))
				}
			}
			return x, nil
		})
	}
	inputs := []G.Value{value(f64, ordinary)}
	expect(t, gradcheck.Pass, deep(chain()), inputs, gradcheck.WithMachine(gradcheck.Lisp))
	for _, m := range machines {
		r := expect(t, gradcheck.Fail, deep(layerOf(testop.Scale(1.001))), inputs, gradcheck.WithMachine(m))
		if len(r.Culprits) != 1 || r.Culprits[0].Op != "scaled" {
			t.Errorf("want only the hook blamed:\n%v", r)
		}
	}
}

func TestLargeInputsOfMixedSizes(t *testing.T) {
	skipIfShort(t)
	for name, c := range map[string]struct {
		f       layer
		element func(i int, normal float64) float64
	}{
		"near the edge of the domain": {mySqrt, func(_ int, u float64) float64 { return math.Exp(6 * u) }},
		"very near a kink":            {curvedRelu(0), func(i int, u float64) float64 { return u * math.Pow(1e-14, float64(i%2)) }},
		"very near a kink at 1": {func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, -1, 1) }, func(i int, u float64) float64 {
			return []float64{u, 1 + 1e-13*u}[i%2]
		}},
		"near a pole": {myInv, func(_ int, u float64) float64 { return u }},
	} {
		for _, dt := range dtypes {
			t.Run(name+"/"+dt.String(), func(t *testing.T) {
				x := []G.Value{value(dt, testop.Map(draws(1, 3000), c.element))}
				for seed := range uint64(10) {
					expect(t, gradcheck.Pass, modelOf(c.f), x, gradcheck.WithSeed(seed))
				}
				expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1+target[dt])), c.f)), x)
			})
		}
	}
}

func TestAToleranceHoldsForEachElementOfALargeInput(t *testing.T) {
	skipIfShort(t)
	x := []G.Value{normal(seeded(1), f64, 1, 50000)}
	shifted := func(all, one float64) gradcheck.Model {
		return modelOf(chain(layerOf(testop.Hook("shifted", func(g []float64) {
			copy(g, testop.Map(g, func(_ int, v float64) float64 { return v + all }))
			g[len(g)/3] += one
		})), G.Sin))
	}
	abs := gradcheck.WithAbsError(1e-2)
	expect(t, gradcheck.Pass, shifted(0, 9e-3), x, abs)
	expect(t, gradcheck.Fail, shifted(0, 11e-3), x, abs)
	expect(t, gradcheck.Pass, shifted(9e-3, 0), x, abs)
	expect(t, gradcheck.Fail, shifted(11e-3, 0), x, abs)
	scaled := func(factor float64) gradcheck.Model { return modelOf(chain(layerOf(testop.Scale(factor)), G.Sin)) }
	expect(t, gradcheck.Pass, scaled(1.009), x, gradcheck.WithRelError(1e-2))
	expect(t, gradcheck.Fail, scaled(1.011), x, gradcheck.WithRelError(1e-2))
}

func TestOneNaNInALargeInput(t *testing.T) {
	model := modelOf(chain(layerOf(testop.Hook("nan", func(g []float64) { g[len(g)-1] = math.NaN() })), G.Tanh))
	r := expect(t, gradcheck.Fail, model, []G.Value{normal(seeded(1), f32, 1, 300, 300)})
	if m := r.Inputs[0].Mismatches; len(m) != 1 || !slices.Equal(m[0].Index, []int{299, 299}) {
		t.Errorf("want the last element:\n%v", r)
	}
}
