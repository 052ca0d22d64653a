package proof

import (
	"context"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/draw"
	program "github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// TestMain makes rapid's default a quick, seeded slice that writes no files.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true", "rapid.shrinktime": "1s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// backprop returns the gradients that Check would judge, or nil if there are none.
func (g graph) backprop(model gradcheck.Model, inputs []G.Value) (grads [][]float64) {
	p, err := new(program.Reader).FromModel(model, inputs)
	if err != nil {
		return nil
	}
	weights := check.RandomWeights(p.WeightForms(), draw.Seed(g.seed))
	run, err := backprop.Run(context.Background(), p, backprop.Job{Lisp: g.machine == gradcheck.Lisp, Weights: weights})
	if err != nil || values.FirstNonFinite(values.Floats(run.Outputs[0])) >= 0 {
		return nil
	}
	for k, grad := range run.Grads {
		if grads = append(grads, make([]float64, inputs[k].Shape().TotalSize())); grad != nil {
			copy(grads[k], values.Floats(grad))
		}
	}
	return grads
}

// sound returns the graph's right gradients, and rejects a graph that overflows.
func (g graph) sound(t *rapid.T) [][]float64 {
	grads := g.backprop(g.model(-1, nil), g.inputs())
	if grads == nil || slices.ContainsFunc(grads, func(grad []float64) bool { return values.FirstNonFinite(grad) >= 0 }) {
		t.Skip("overflow")
	}
	return grads
}

func logShare(t *testing.T, what string, n, of int, most float64) {
	t.Helper()
	t.Logf("%s: %d of %d", what, n, of)
	if float64(n) > math.Ceil(most*float64(of)) {
		t.Errorf("%s: %d of %d is more than %g%%", what, n, of, 100*most)
	}
}

func TestPropertyRightGradientsPass(t *testing.T) {
	var cases, unsure int
	rapid.Check(t, func(rt *rapid.T) {
		g := graphs.Draw(rt, "graph")
		g.sound(rt)
		r, err := gradcheck.Check(g.model(-1, nil), g.inputs(), g.options()...)
		if err != nil || r.Verdict == gradcheck.Fail {
			t.Errorf("false alarm on %v\n%v %v", g, r, err)
		} else if r.Verdict == gradcheck.Inconclusive {
			unsure++
			t.Logf("%v\n%v", g, r)
		}
		cases++
	})
	logShare(t, "Inconclusive", unsure, cases, 0.01)
}

// wobble measures backprop's own rounding in each gradient, apart from the checker: it is
// how far the gradient moves when each node's gradient, and each saturating value, is
// off by a unit in the last place. The former comes from hooks, and the latter is
// bounded by what a unit in the last place of the upstream adds to each node's.
func (g graph) wobble(right [][]float64) []float64 {
	eps := map[tensor.Dtype]float64{f64: 0x1p-52, f32: 0x1p-23}[g.dtype]
	const amplified = 1 << 10 // so that the disturbance is not itself rounded away
	rng, most := rand.New(rand.NewPCG(g.seed, 3)), make([]float64, len(right))
	nodes := len(g.scales) + len(g.steps)
	for at := range nodes {
		// The terms of a node's gradient are as large as the gradient of its reader.
		var above []float64
		g.backprop(g.model(min(at+1, nodes-1), layerOf(testop.Hook("read", func(grad []float64) { above = slices.Clone(grad) }))), g.inputs())
		moved := g.backprop(g.model(at, layerOf(testop.Hook("wobble", func(grad []float64) {
			for i := range grad {
				size := math.Abs(grad[i])
				if above != nil {
					size = max(size, math.Abs(above[i]))
				}
				grad[i] += amplified * eps * size * rng.NormFloat64()
			}
		}))), g.inputs())
		for k := range moved {
			most[k] = math.Hypot(most[k], floats.Distance(moved[k], right[k], 2)/amplified)
		}
	}
	return most
}

func TestPropertyWrongGradientsFail(t *testing.T) {
	skipIfShort(t)
	var cases, unsure, drowned int
	rapid.Check(t, func(rt *rapid.T) {
		g := graphs.Draw(rt, "graph")
		right, rng := g.sound(rt), rand.New(rand.NewPCG(g.seed, 2))
		wobble := g.wobble(right)
		for range 20 {
			name, edit := fault(rng, g.dtype)
			at := rng.IntN(len(g.scales) + len(g.steps))
			model := g.model(at, layerOf(testop.Hook("fault", edit)))
			// A fault counts if it puts some input's gradient off by the target, and by
			// twenty times backprop's own rounding.
			var large, counts bool
			for k, wrong := range g.backprop(model, g.inputs()) {
				off := floats.Distance(wrong, right[k], 2)
				if !(off < target[g.dtype]*floats.Norm(right[k], 2)) && off != 0 {
					large, counts = true, counts || !(off <= 20*wobble[k]+1e-35)
				}
			}
			if !counts {
				if large {
					drowned++
				}
				continue
			}
			r, err := gradcheck.Check(model, g.inputs(), g.options()...)
			if err != nil || r.Verdict == gradcheck.Pass {
				t.Errorf("missed %q at node %d of %v\n%v %v", name, at, g, r, err)
			} else if r.Verdict == gradcheck.Inconclusive {
				unsure++
			}
			cases++
			return
		}
		rt.Skip("no fault shows in the gradient")
	})
	t.Logf("faults drawn again for being within twenty times backprop's rounding: %d", drowned)
	logShare(t, "Inconclusive", unsure, cases, 0.01)
}

// The truth here is a formula. A hook that zeroes the gradient makes every element a
// mismatch, which states its uncertainty.
func TestPropertyUncertaintyCoversTheTruth(t *testing.T) {
	functions := []struct {
		name   string
		theirs layer
		f, df  func(float64) float64
	}{
		{"sin", G.Sin, math.Sin, math.Cos},
		{"exp", G.Exp, math.Exp, math.Exp},
		{"tanh", G.Tanh, math.Tanh, func(x float64) float64 { return 1 / (math.Cosh(x) * math.Cosh(x)) }},
		{"inverse", G.Inverse, inverse, func(x float64) float64 { return -1 / (x * x) }},
		{"cube", G.Cube, func(x float64) float64 { return x * x * x }, func(x float64) float64 { return 3 * x * x }},
		{"log|x|", chain(G.Abs, G.Log), func(x float64) float64 { return math.Log(math.Abs(x)) }, inverse},
		{"softplus", G.Softplus, func(x float64) float64 { return math.Log1p(math.Exp(x)) }, logistic},
	}
	var elements, outside int
	var worst float64
	rapid.Check(t, func(rt *rapid.T) {
		g := graphs.Draw(rt, "graph")
		rng := seeded(g.seed + 1)
		fn, mine := functions[rng.IntN(len(functions))], rng.IntN(3) > 0
		scale, l := math.Ldexp(1, rng.IntN(41)-20), fn.theirs
		if mine {
			l = opaque(fn.name, func(x float64) float64 { return fn.f(x) + g.bias/g.gain }, fn.df)
		}
		if mine && g.dtype == f32 && rng.IntN(2) == 0 {
			l = narrow(fn.name, fn.f, fn.df)
		}
		x := normal(rng, g.dtype, 2/scale, 6)
		ones := gradcheck.WithUpstreams(value(g.dtype, slices.Repeat([]float64{1}, 6)))
		r, err := gradcheck.Check(modelOf(chain(layerOf(testop.Scale(0)), times(scale), l)), []G.Value{x}, append(g.options(), ones)...)
		if err != nil {
			rt.Fatal(err)
		}
		for _, m := range r.Inputs[0].Mismatches {
			truth := scale * fn.df(scale*values.Floats(x)[m.Index[0]])
			if elements++; math.Abs(m.Numeric-truth) > m.Uncertainty {
				outside++
			}
		}
		if g.dtype == f64 && g.bias == 0 {
			got, err := gradcheck.NumericalGrad(modelOf(chain(times(scale), l)), []G.Value{x}, 0)
			if err != nil {
				rt.Fatalf("%s of %g × %v: %v", fn.name, scale, x, err)
			}
			want := testop.Map(values.Floats(x), func(_ int, v float64) float64 { return scale * fn.df(scale*v) })
			worst = max(worst, floats.Distance(values.Floats(got), want, 2)/floats.Norm(want, 2))
		}
	})
	logShare(t, "truth outside the uncertainty", outside, elements, 0.001)
	if t.Logf("worst relative error of NumericalGrad: %.1e", worst); worst > 1e-9 {
		t.Error("NumericalGrad is to be within 1e-9")
	}
}
