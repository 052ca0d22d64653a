package gradcheck_test

import (
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// wantNumericalGrad checks the gradient with respect to one input, and its form.
func wantNumericalGrad(t *testing.T, s setting, model gradcheck.Model, inputs []G.Value, index int, want numbers, opts ...gradcheck.Option) {
	t.Helper()
	got, err := gradcheck.NumericalGrad(model, inputs, index, s.with(opts...)...)
	must(t, err)
	gradcheck.CheckTensorValue(t, got, want, inputs[index].Shape(), s.near())
	if got.Dtype() != inputs[index].Dtype() {
		t.Errorf("the gradient is a %v, and its input a %v", got.Dtype(), inputs[index].Dtype())
	}
}

func TestNumericalGradIsAccurate(t *testing.T) {
	for _, c := range []struct {
		name string
		f    unaryFunc
		df   func(float64) float64
		at   numbers
	}{
		{"exp", G.Exp, math.Exp, numbers{-20, 0, 1, 20}},
		{"log", G.Log, func(x float64) float64 { return 1 / x }, numbers{1e-8, 1, 1e8}},
		{"a user's op", apply(sine), math.Cos, numbers{0, 1, 100}},
		{"Log2, whose own gradient is wrong", G.Log2, func(x float64) float64 { return 1 / x / math.Ln2 }, numbers{1, 2}},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				want := testop.Map(c.at, func(_ int, x float64) float64 { return c.df(x) })
				wantNumericalGrad(t, s, unary(c.f), []G.Value{s.value(c.at, len(c.at))}, 0, want)
			})
		})
	}
}

func TestNumericalGradHasItsInputsShape(t *testing.T) {
	for _, dims := range [][]int{{}, {1}, {1, 1}, {3, 1}, {2, 3}, {2, 1, 2, 1, 2}, {40, 40}} {
		t.Run(fmt.Sprint(dims), func(t *testing.T) {
			inBothDtypes(t, func(t *testing.T, s setting) {
				in := s.waves(2, dims...)
				wantNumericalGrad(t, s, binary(G.HadamardProd), in, 0, values.Floats(in[1]))
				wantNumericalGrad(t, s, binary(G.HadamardProd), in, 1, values.Floats(in[0]))
			})
		})
	}
}

func TestNumericalGradSumsAllOutputs(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{in[0], nil, sumOfSquares(in[0])}, nil }
	everywhere(t, func(t *testing.T, s setting) {
		in := []G.Value{s.value(numbers{1, 2}, 2), s.wave(0, 3)}
		wantNumericalGrad(t, s, model, in, 0, numbers{3, 5})
		wantNumericalGrad(t, s, model, in, 0, numbers{30, -20}, gradcheck.WithUpstreams(s.value(numbers{10, -60}, 2), nil, s.value(numbers{10})))
		wantNumericalGrad(t, s, model, in, 1, numbers{0, 0, 0})
	})
}

func TestNumericalGradOnAKinkIsTheMiddleSlope(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		wantNumericalGrad(t, s, unary(ops_extra.Relu), []G.Value{s.value(numbers{-1e-9, 0, 1e-9}, 3)}, 0, numbers{0, 0.5, 1})
	})
}

func TestNumericalGradErrors(t *testing.T) {
	inputs := []G.Value{tape64.value(numbers{0.5, 2}, 2), gradcheck.NewTensor([]int{1})}
	drift := 0.0
	restless := testop.Unary("restless", func(x float64) float64 { drift++; return x + drift }, math.Cos)
	for _, c := range []struct {
		name  string
		model gradcheck.Model
		index int
		words []string
	}{
		{"a negative index", unary(G.Exp), -1, []string{"index -1", "out of range"}},
		{"an index past the end", unary(G.Exp), 2, []string{"index 2", "out of range"}},
		{"an integer input", unary(G.Exp), 1, []string{"input 1", "int"}},
		{"a jump", unary(apply(floor)), 0, []string{"jump", "[1]"}},
		{"a forward that changes", unary(apply(restless)), 0, []string{"restless", "run to run"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := gradcheck.NumericalGrad(c.model, inputs, c.index)
			if wantError(t, err, gradcheck.ErrBadInput, c.words...); got != nil {
				t.Errorf("got %v with the error", got)
			}
		})
	}
}
