package proof

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var relus = map[string]layer{
	"Rectify": G.Rectify, "ops_extra": ops_extra.Relu, "curved": curvedRelu(0.5),
	"leaky": func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.1) },
}

// sparseNet is a convnet with zero biases on an image that is mostly zeros, so that
// most units sit on Relu's kink and most windows of the pool are tied.
func sparseNet(dt tensor.Dtype, relu, hook layer, side int) (gradcheck.Model, []G.Value) {
	rng, image := seeded(3), make([]float64, 2*side*side)
	for range 3 {
		image[rng.IntN(len(image))] = rng.Float64()
	}
	features := 3 * side * side / 4
	return func(in G.Nodes) (G.Nodes, error) {
			h := must(G.Conv2d(in[0], in[1], tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
			h = must(relu(must(hook(must(ops_extra.BiasAddChannelsFirst(h, in[2]))))))
			h = must(G.Reshape(must(G.MaxPool2D(h, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})), tensor.Shape{2, features}))
			h = must(relu(must(ops_extra.BiasAdd(must(G.Mul(h, in[3])), in[4]))))
			return G.Nodes{must(G.Mul(h, in[5]))}, nil
		}, []G.Value{
			value(dt, image, 2, 1, side, side), normal(rng, dt, 1, 3, 1, 3, 3), value(dt, make([]float64, 3)),
			normal(rng, dt, 1, features, 4), value(dt, make([]float64, 4)), normal(rng, dt, 1, 4, 2),
		}
}

func TestManyKinksAtOnce(t *testing.T) {
	skipUnlessLong(t)
	for name, relu := range relus {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			for _, side := range []int{4, 24} { // by element, and along directions
				model, inputs := sparseNet(dt, relu, chain(), side)
				if r := expect(t, gradcheck.Pass, model, inputs, machine); !strings.Contains(r.String(), "kink was met at") {
					t.Errorf("no kink is reported:\n%v", r)
				}
				model, inputs = sparseNet(dt, relu, layerOf(testop.Scale(1-target[dt])), side)
				r := expect(t, gradcheck.Fail, model, inputs, machine)
				if r.Inputs[2].Verdict != gradcheck.Fail || len(r.Culprits) != 1 || r.Culprits[0].Op != "scaled" {
					t.Errorf("want the bias to fail, and the hook blamed:\n%v", r)
				}
			}
		})
	}
}

func TestAnOpThatIsWrongOnlyOnItsKink(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for side, relu := range map[int]layer{4: myRelu(1.5), 24: curvedRelu(1.5)} {
			model, inputs := sparseNet(dt, relu, chain(), side)
			if r := expect(t, gradcheck.Fail, model, inputs, machine); len(r.Culprits) == 0 || r.Culprits[0].Op != "relu" {
				t.Errorf("want relu blamed:\n%v", r)
			}
		}
	})
}

// selection is an op that puts one chosen element everywhere. shares gives the part of the
// gradient that goes to each of n elements tied for it.
func selection(choose func(x []float64) float64, share func(i, n int) float64) layer {
	return layerOf(testop.Op{
		Name:    "select",
		Forward: func(x [][]float64) []float64 { return slices.Repeat([]float64{choose(x[0])}, len(x[0])) },
		Backward: func(x [][]float64, up []float64) [][]float64 {
			var total float64
			for _, u := range up {
				total += u
			}
			chosen, seen := choose(x[0]), 0
			tied := len(slices.DeleteFunc(slices.Clone(x[0]), func(v float64) bool { return v != chosen }))
			return [][]float64{testop.Map(x[0], func(_ int, v float64) float64 {
				if v != chosen {
					return 0
				}
				seen++
				return total * share(seen-1, tied)
			})}
		},
	})
}

func TestTies(t *testing.T) {
	largest := slices.Max[[]float64]
	median := func(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
	first := func(i, _ int) float64 { return 1 - math.Min(float64(i), 1) }
	fixed := func(s float64) func(_, n int) float64 {
		return func(_, n int) float64 {
			if n == 1 {
				return 1
			}
			return s
		}
	}
	for _, c := range []struct {
		name string
		f    layer
		want gradcheck.Verdict
	}{
		{"the first takes all", selection(largest, first), gradcheck.Pass},
		{"even shares", selection(largest, func(_, n int) float64 { return 1 / float64(n) }), gradcheck.Pass},
		{"a median", selection(median, first), gradcheck.Pass},
		{"each takes all", selection(largest, fixed(1)), gradcheck.Fail},
		{"each takes half, as central differences do", selection(largest, fixed(0.5)), gradcheck.Fail},
		{"none takes any", selection(largest, fixed(0)), gradcheck.Fail},
	} {
		eachSetting(t, c.name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			expect(t, c.want, modelOf(c.f), []G.Value{value(dt, []float64{2, 2, 2})}, machine)
		})
	}
}

func TestGorgoniasMaxOnATie(t *testing.T) {
	rows := modelOf(func(x *G.Node) (*G.Node, error) { return G.Max(x, 1) })
	for _, dt := range dtypes {
		expect(t, gradcheck.Pass, rows, []G.Value{value(dt, []float64{1, 2, 2 + 1e-6, 5, 4, 4}, 2, 3)})
		expect(t, gradcheck.Fail, rows, []G.Value{value(dt, []float64{1, 2, 2, 5, 4, 3}, 2, 3)})

		// One tie among thousands of rows, made by unequal inputs.
		large := normal(seeded(1), dt, 1, 3000, 4).(*tensor.Dense)
		squares := modelOf(chain(G.Square, func(x *G.Node) (*G.Node, error) { return G.Max(x, 1) }))
		expect(t, gradcheck.Pass, squares, []G.Value{large})
		large.Set(400, value(dt, []float64{7}).(*tensor.Dense).Get(0))
		large.Set(401, value(dt, []float64{-7}).(*tensor.Dense).Get(0))
		if r := expect(t, gradcheck.Fail, squares, []G.Value{large}); len(r.Culprits) != 1 || !strings.Contains(r.Culprits[0].Op, "Max") {
			t.Errorf("want Max blamed:\n%v", r)
		}
	}
}

func TestTiesBetweenTwoInputs(t *testing.T) {
	pair := func(op testop.Op) gradcheck.Model {
		return func(in G.Nodes) (G.Nodes, error) { return G.Nodes{must(op.Apply(in...))}, nil }
	}
	larger := func(share float64) testop.Op {
		return testop.Op{
			Name: "larger",
			Forward: func(x [][]float64) []float64 {
				return testop.Map(x[0], func(i int, v float64) float64 { return max(v, x[1][i]) })
			},
			Backward: func(x [][]float64, up []float64) (grads [][]float64) {
				for k := range 2 {
					grads = append(grads, testop.Map(up, func(i int, u float64) float64 {
						if x[k][i] == x[1-k][i] {
							return share * u
						}
						return u * max(math.Copysign(1, x[k][i]-x[1-k][i]), 0)
					}))
				}
				return grads
			},
		}
	}
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		inputs := []G.Value{value(dt, []float64{1, 2, 3}), value(dt, []float64{1, 0, 3})}
		expect(t, gradcheck.Pass, pair(larger(0.5)), inputs, machine)
		expect(t, gradcheck.Fail, pair(larger(1)), inputs, machine)
	})
}

// ramp is min(max(x, 0), top), with the slopes that it claims below 0 and on its rising part. At 0 it
// claims ½, which is valid.
func ramp(top, below, rising float64) layer {
	slope := func(x float64) float64 {
		switch {
		case x < 0:
			return below
		case x == 0:
			return 0.5
		case x < top:
			return rising
		}
		return 0
	}
	return opaque("ramp", func(x float64) float64 { return min(max(x, 0), top) }, slope)
}

func TestAGradientThatIsWrongOnOneSideOfItsKink(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		inputs := []G.Value{value(dt, []float64{0})}
		// The second ramp ends long before the first point nearby.
		for _, top := range []float64{6, 1e-4} {
			for seed := range uint64(3) {
				opts := []gradcheck.Option{machine, gradcheck.WithSeed(seed)}
				expect(t, gradcheck.Pass, modelOf(ramp(top, 0, 1)), inputs, opts...)
				for _, wrong := range []layer{ramp(top, 0.1, 1), ramp(top, 0, 0.9)} {
					r := expect(t, gradcheck.Fail, modelOf(wrong), inputs, opts...)
					if !blames(r, "ramp") {
						t.Errorf("want the ramp blamed:\n%v", r)
					}
				}
			}
		}
	})
}

// largerOfTwo is max(a, b). On a tie a takes the gradient. Where a wins at exactly 0, its gradient is
// multiplied by factorAtZero.
func largerOfTwo(factorAtZero float64) testop.Op {
	return testop.Op{
		Name: "larger",
		Forward: func(x [][]float64) []float64 {
			return testop.Map(x[0], func(i int, a float64) float64 { return max(a, x[1][i]) })
		},
		Backward: func(x [][]float64, upstream []float64) [][]float64 {
			grads := [][]float64{make([]float64, len(upstream)), make([]float64, len(upstream))}
			for i, u := range upstream {
				switch {
				case x[0][i] < x[1][i]:
					grads[1][i] = u
				case x[0][i] == 0:
					grads[0][i] = factorAtZero * u
				default:
					grads[0][i] = u
				}
			}
			return grads
		},
	}
}

func pairModel(op testop.Op) gradcheck.Model {
	return func(in G.Nodes) (G.Nodes, error) { return G.Nodes{must(op.Apply(in...))}, nil }
}

func TestTheTiesOfAnOpDoNotHideItsOtherResults(t *testing.T) {
	sizes := []int{4}
	if *long {
		sizes = append(sizes, 2000)
	}
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for _, size := range sizes {
			a := draws(1, size)
			b := draws(2, size)
			copy(b, a[:size/2])
			a[size-1] = 0
			b[size-1] = -1
			inputs := []G.Value{value(dt, a), value(dt, b)}
			expect(t, gradcheck.Pass, pairModel(largerOfTwo(1)), inputs, machine)
			r := expect(t, gradcheck.Fail, pairModel(largerOfTwo(0.5)), inputs, machine)
			if !blames(r, "larger") {
				t.Errorf("want the op blamed:\n%v", r)
			}
		}
	})
}

// failureLog keeps what an assertion reports.
type failureLog struct {
	testing.TB
	failures []string
}

func (l *failureLog) Errorf(format string, args ...any) {
	l.failures = append(l.failures, fmt.Sprintf(format, args...))
}

// Two kinks among so many results count as chance. But a gradient model is allowed any slope along a
// direction that meets several, so the point nearby must still be checked.
func TestStrayKinksDoNotHideAWrongGradientModel(t *testing.T) {
	x := draws(1, 4000)
	clear(x[:2])
	inputs := []G.Value{value(f64, x)}
	gradcheck.CompareNumericalAndAutodiffGradients(t, modelOf(G.Abs), modelOf(G.Sign), inputs)

	log := &failureLog{TB: t}
	gradcheck.CompareNumericalAndAutodiffGradients(log, modelOf(G.Abs), modelOf(chain(G.Sign, times(2))), inputs)
	if len(log.failures) != 1 {
		t.Errorf("want one failure, got %q", log.failures)
	}
}

func TestOpsOnValuesThatDifferOnlyByRounding(t *testing.T) {
	firstTakesAll := func(i, _ int) float64 { return 1 - math.Min(float64(i), 1) }
	largest := selection(slices.Max[[]float64], firstTakesAll)
	sorted := ranked(func(j, _ int) int { return j })
	for dt, eps := range map[tensor.Dtype]float64{f64: 0x1p-52, f32: 0x1p-23} {
		for _, ulps := range []float64{1, 4, 64} {
			x := testop.Map(draws(10, 12), func(_ int, u float64) float64 { return 1.3 * (1 + eps*ulps*math.Round(u)) })
			inputs := []G.Value{value(dt, x)}
			expect(t, gradcheck.Pass, modelOf(largest), inputs)
			expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1.01)), largest)), inputs)

			// So many kinks so close may leave no slope to measure, but are no fault.
			r, err := gradcheck.Check(modelOf(sorted), inputs)
			if err != nil || r.Verdict == gradcheck.Fail {
				t.Errorf("a sort of values %v ulps apart: %v, %v", ulps, r, err)
			}
		}
	}
}
