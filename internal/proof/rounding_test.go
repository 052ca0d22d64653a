package proof

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// These are users' ops whose rounding is far larger than their results or slopes suggest.

// myLayerNorm rounds the mean in its backward, as float32 arithmetic does.
var myLayerNorm = layerOf(testop.Op{
	Name: "layernorm",
	Forward: func(x [][]float64) []float64 {
		mean, deviation := stat.PopMeanStdDev(x[0], nil)
		return testop.Map(x[0], func(_ int, v float64) float64 { return (v - mean) / deviation })
	},
	Backward: func(x [][]float64, up []float64) [][]float64 {
		mean, deviation := stat.PopMeanStdDev(x[0], nil)
		y := testop.Map(x[0], func(_ int, v float64) float64 { return (v - round32(mean)) / deviation })
		level, along := stat.Mean(up, nil), floats.Dot(up, y)/float64(len(y))
		return [][]float64{testop.Map(up, func(i int, u float64) float64 { return (u - level - y[i]*along) / deviation })}
	},
})

func TestABackwardThatRoundsCoarsely(t *testing.T) {
	for seed := range uint64(20) {
		x := []G.Value{value(f32, testop.Map(draws(seed, 4), func(_ int, u float64) float64 { return 3000 + u }))}
		expect(t, gradcheck.Pass, modelOf(myLayerNorm), x, gradcheck.WithSeed(seed))
		expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1.01)), myLayerNorm)), x, gradcheck.WithSeed(seed))
	}
}

func TestARandomBackwardIsNotRounding(t *testing.T) {
	rng := seeded(1)
	shaky := opaque("sin", math.Sin, func(x float64) float64 { return math.Cos(x) * (1 + 3e-3*rng.NormFloat64()) })
	for seed := range uint64(5) {
		expect(t, gradcheck.Fail, modelOf(shaky), []G.Value{value(f32, ordinary)}, gradcheck.WithSeed(seed))
	}
}

func TestAFaultAtOneExactValueIsNotRounding(t *testing.T) {
	special := opaque("sin", math.Sin, func(x float64) float64 {
		if x == 1 {
			return 0.535
		}
		return math.Cos(x)
	})
	expect(t, gradcheck.Fail, modelOf(special), []G.Value{value(f32, []float64{0.3, 1, -0.2})})
}

// The larger probability is rounded to 1, so its share of the slope cannot be seen.
func TestASaturatedSoftmaxOfTwo(t *testing.T) {
	probabilities := func(x []float64) []float64 {
		p := testop.Map(x, func(_ int, v float64) float64 { return math.Exp(v - slices.Max(x)) })
		floats.Scale(1/floats.Sum(p), p)
		return p
	}
	mine := layerOf(testop.Op{
		Name:    "softmax",
		Forward: func(x [][]float64) []float64 { return probabilities(x[0]) },
		Backward: func(x [][]float64, up []float64) [][]float64 {
			p := probabilities(x[0])
			return [][]float64{testop.Map(p, func(i int, v float64) float64 { return v * (up[i] - floats.Dot(up, p)) })}
		},
	})
	shifted := layerOf(testop.Hook("shifted", func(g []float64) { g[0] += 1e-3 }))
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for seed := range uint64(12) {
			x := []G.Value{value(dt, []float64{22, -30})}
			expect(t, gradcheck.Pass, modelOf(mine), x, machine, gradcheck.WithSeed(seed))
			expect(t, gradcheck.Fail, modelOf(chain(shifted, mine)), x, machine, gradcheck.WithSeed(seed))
		}
	})
}

// Far down, 1 + tanh is a staircase in float32, and x times it has another slope on each stair.
func TestAFloat32GELUInItsTail(t *testing.T) {
	tanh := func(x float64) float64 { return round32(math.Tanh(0.7978845608028654 * (x + 0.044715*x*x*x))) }
	gelu := narrow("gelu", func(x float64) float64 { return x / 2 * (1 + tanh(x)) }, func(x float64) float64 {
		return (1+tanh(x))/2 + x/2*(1-tanh(x)*tanh(x))*0.7978845608028654*(1+3*0.044715*x*x)
	})
	x := []G.Value{value(f32, []float64{-4.3, -4.4, -4.47, -4.5, -4.6, -4.8, 0.5})}
	expect(t, gradcheck.Pass, modelOf(gelu), x)
	expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1+target[f32])), gelu)), x)
}

func TestASaturatedLargeInputStatesWhatItResolves(t *testing.T) {
	sigmoid := opaque("sigmoid", logistic, func(x float64) float64 { return logistic(x) * (1 - logistic(x)) })
	x := []G.Value{value(f32, around(-12, 1, 1200))}
	stated := expect(t, gradcheck.Pass, modelOf(sigmoid), x).Inputs[0].Resolution
	expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1+stated)), sigmoid)), x)
}
