package ops_extra_test

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func wantSameBits(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
	for i := range want {
		bothNaN := math.IsNaN(got[i]) && math.IsNaN(want[i])
		if math.Float64bits(got[i]) != math.Float64bits(want[i]) && !bothNaN {
			t.Errorf("%s = %v, want %v", what, got, want)
		}
	}
}

// throughTo returns the model of StraightThrough from its one input to a constant.
func throughTo(y G.Value) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) {
		return ops_extra.StraightThrough(x, G.NewConstant(y, G.WithName("y")))
	})
}

func scaledBy(factor float64) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.ScaleGradient(x, factor) })
}

func TestDeliberateGradientsGiveExactValues(t *testing.T) {
	inf := math.Inf(1)
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		x := vector(dtype, 1e30, inf, -inf, math.NaN(), 0.1, math.Copysign(0, -1))
		y := vector(dtype, 1e-30, 1, 2, 3, -inf, math.Copysign(0, -1))

		got := run(t, throughTo(y), machine, x)
		wantSameBits(t, "StraightThrough", got.Outputs[0].Data, golden.Elements(y))
		wantSameBits(t, "its gradient", got.Gradients[0], []float64{1, 1, 1, 1, 1, 1})

		for _, f := range []float64{-1, 0, 0.25, 0x1p100} {
			got = run(t, scaledBy(f), machine, x)
			wantSameBits(t, "ScaleGradient", got.Outputs[0].Data, golden.Elements(x))
			wantSameBits(t, "its gradient", got.Gradients[0], []float64{f, f, f, f, f, f})
		}
	})
}

// The gradient of (y + x)² for y = x³ is 2(y + x)·(1 + 1), since y passes its gradient on as x does.
func TestStraightThroughAddsToOtherReadersAndSkipsY(t *testing.T) {
	model := unary(func(x *G.Node) (*G.Node, error) {
		cube := G.Must(G.HadamardProd(x, G.Must(G.Square(x))))
		y := G.Must(ops_extra.StraightThrough(x, cube))
		return G.Square(G.Must(G.Add(y, x)))
	})
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		golden.Near(t, "the gradient", run(t, model, machine, vector(dtype, 2, -1)).Gradients[0], []float64{40, -8}, 0)
		scalar := golden.Tensor{Data: []float64{2}}.Value(dtype, golden.Plain)
		golden.Near(t, "that of a scalar", run(t, model, machine, scalar).Gradients[0], []float64{40}, 0)
	})
}

func TestScaleGradientsWithOtherFactorsStayApart(t *testing.T) {
	model := unary(func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(G.Must(ops_extra.ScaleGradient(x, -1)), G.Must(ops_extra.ScaleGradient(x, 0.5)))
	})
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		got := run(t, model, machine, vector(dtype, 2, -6))
		golden.Near(t, "the value", got.Outputs[0].Data, []float64{4, 36}, 0)
		golden.Near(t, "the gradient", got.Gradients[0], []float64{-1, 3}, 0)
	})
}

func TestDeliberateGradientsRefuseBadOperands(t *testing.T) {
	in := golden.Nodes(zeros(tensor.Float64, 2), zeros(tensor.Float64, 2, 1), zeros(tensor.Float32, 2), zeros(tensor.Int, 2))
	x := in[0]
	for want, y := range map[string]*G.Node{
		"is nil":                 nil,
		"one shape":              in[1],
		"one dtype":              in[2],
		"use float32 or float64": in[3],
		"different graphs":       golden.Nodes(zeros(tensor.Float64, 2))[0],
	} {
		_, err := ops_extra.StraightThrough(x, y)
		wantError(t, err, "StraightThrough", want)
		_, err = ops_extra.StraightThrough(y, x)
		wantError(t, err, "StraightThrough", want)
	}
	for _, factor := range []float64{math.NaN(), math.Inf(-1)} {
		_, err := ops_extra.ScaleGradient(x, factor)
		wantError(t, err, "ScaleGradient", "not finite")
	}
	_, err := ops_extra.ScaleGradient(nil, 1)
	wantError(t, err, "ScaleGradient", "is nil")
	_, err = ops_extra.ScaleGradient(in[3], 1)
	wantError(t, err, "ScaleGradient", "use float32 or float64")
}
