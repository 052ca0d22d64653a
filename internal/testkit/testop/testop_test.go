package testop

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// run returns Σ op(x) at [1 2], and its gradient, from a plain machine.
func run(t *testing.T, op Op, dt tensor.Dtype, lisp bool) []float64 {
	t.Helper()
	g := G.NewGraph()
	x := G.NodeFromAny(g, values.Form{Dtype: dt, Shape: []int{2}}.New([]float64{1, 2}), G.WithName("x"))
	cost := G.Must(G.Sum(G.Must(op.Apply(x))))
	var err error
	if lisp {
		err = G.NewLispMachine(g).RunAll()
	} else if _, err = G.Grad(cost, x); err == nil {
		err = G.NewTapeMachine(g).RunAll()
	}
	if err != nil {
		t.Fatal(err)
	}
	grad, err := x.Grad()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(values.Floats(cost.Value()), values.Floats(grad))
}

func TestMachinesGetWhatAnOpClaims(t *testing.T) {
	square := Unary("square", func(x float64) float64 { return x * x }, func(x float64) float64 { return 2 * x })
	twoFaced := Scale(3)
	twoFaced.Forward32, twoFaced.Backward32 = square.Forward, square.Backward
	for _, c := range []struct {
		op   Op
		dt   tensor.Dtype
		want []float64 // the cost, then the gradient
	}{
		{square, tensor.Float64, []float64{5, 2, 4}},
		{Hook("one", func(g []float64) { g[1] = 7 }), tensor.Float32, []float64{3, 1, 7}},
		{twoFaced, tensor.Float64, []float64{3, 3, 3}},
		{twoFaced, tensor.Float32, []float64{5, 2, 4}},
	} {
		for _, lisp := range []bool{false, true} {
			if got := run(t, c.op, c.dt, lisp); !slices.Equal(got, c.want) {
				t.Errorf("%s in %v, LispMachine %v: got %v, want %v", c.op.Name, c.dt, lisp, got, c.want)
			}
		}
	}
}
