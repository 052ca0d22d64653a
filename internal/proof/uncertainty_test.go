package proof

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// elementary holds functions whose derivatives are known as formulas.
var elementary = []struct {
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

// elementaryCase draws one of those at an odd scale, as Gorgonia's op or as a custom one,
// with an input and the true gradient of its sum. A custom op adds a constant.
func elementaryCase(seed uint64, dt tensor.Dtype, constant float64) (l layer, x G.Value, truth []float64) {
	rng := seeded(seed)
	fn, scale := elementary[rng.IntN(len(elementary))], math.Ldexp(1, rng.IntN(41)-20)
	switch kind := rng.IntN(3); {
	case kind == 0:
		l = fn.theirs
	case kind == 1 && dt == f32:
		l = narrow(fn.name, fn.f, fn.df)
	default:
		l = opaque(fn.name, func(x float64) float64 { return fn.f(x) + constant }, fn.df)
	}
	x = normal(rng, dt, 2/scale, 6)
	return chain(times(scale), l), x, testop.Map(values.Floats(x), func(_ int, v float64) float64 { return scale * fn.df(scale*v) })
}

// A hook that zeroes the gradient makes every element a mismatch, which states its uncertainty.
func TestPropertyUncertaintyCoversTheTruth(t *testing.T) {
	var elements, missed int
	for i := range uint64(*seedCount) {
		seed, constant := *firstSeed+i, 0.0
		if seed%5 == 0 {
			constant = math.Pow(10, float64(seed/5%10))
		}
		l, x, truth := elementaryCase(seed, dtypes[seed%2], constant)
		ones := gradcheck.WithUpstreams(value(x.Dtype(), slices.Repeat([]float64{1}, len(truth))))
		r, err := gradcheck.Check(modelOf(chain(layerOf(testop.Scale(0)), l)), []G.Value{x}, ones, gradcheck.WithSeed(seed))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, m := range r.Inputs[0].Mismatches {
			if elements++; math.Abs(m.Numeric-truth[m.Index[0]]) > m.Uncertainty {
				missed++
				t.Logf("seed %d: the derivative is %v, not %v ± %.2g", seed, truth[m.Index[0]], m.Numeric, m.Uncertainty)
			}
		}
	}
	t.Logf("the stated uncertainty covers the truth in %d of %d mismatches", elements-missed, elements)
	if elements < 5**seedCount || float64(missed) > math.Ceil(0.001*float64(elements)) {
		t.Error("most elements are to be mismatches, and 99.9% of those covered")
	}
}

func TestPropertyNumericalGradIsAccurate(t *testing.T) {
	var worst float64
	for i := range uint64(*seedCount) {
		l, x, truth := elementaryCase(*firstSeed+i, f64, 0)
		got, err := gradcheck.NumericalGrad(modelOf(l), []G.Value{x}, 0)
		if err != nil {
			t.Fatalf("seed %d: %v", *firstSeed+i, err)
		}
		worst = max(worst, floats.Distance(values.Floats(got), truth, 2)/euclid(truth))
	}
	if t.Logf("worst relative error of NumericalGrad: %.1e", worst); !(worst <= 1e-9) {
		t.Error("NumericalGrad is to be within 1e-9")
	}
}
