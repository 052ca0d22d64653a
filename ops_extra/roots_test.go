package ops_extra_test

import (
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// backprop runs a graph in the plainest way that each machine allows.
func backprop(t *testing.T, machine golden.Machine, g *G.ExprGraph, cost *G.Node, wrt ...*G.Node) {
	t.Helper()
	var vm G.VM
	if machine == golden.Lisp {
		vm = G.NewLispMachine(g)
	} else {
		if _, err := G.Grad(cost, wrt...); err != nil {
			t.Fatal(err)
		}
		vm = G.NewTapeMachine(cost.Graph(), G.BindDualValues(wrt...))
	}
	if err := vm.RunAll(); err != nil {
		t.Fatal(err)
	}
}

func TestCrossEntropyWithItsBackpropIgnored(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		in := golden.Nodes(zeros(dtype, 2, 2), vector(tensor.Int, 1, 0))
		cost := G.Must(G.Mean(G.Must(crossEntropy(in[0], in[1]))))
		backprop(t, machine, cost.Graph(), cost, in[0])
		golden.Near(t, "gradient", gradient(t, in[0]), []float64{0.25, -0.25, -0.25, 0.25}, 0)
	})
}

func TestIdentityNWithACopyIgnored(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		in := golden.Nodes(vector(dtype, 1, 2), vector(dtype, 3, 4))
		copies, err := ops_extra.IdentityN(in...)
		if err != nil {
			t.Fatal(err)
		}
		cost := G.Must(G.Sum(copies[1]))
		backprop(t, machine, cost.Graph().ExactSubgraphRoots(cost), cost, in[1])
		golden.Near(t, "gradient", gradient(t, in[1]), []float64{1, 1}, 0)
		if grad, err := in[0].Grad(); err == nil {
			t.Errorf("the ignored input has the gradient %v, want none", grad)
		}
	})
}

func TestAScalarOpAsTheCost(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		x := golden.Nodes(vector(dtype, 1, 1))[0]
		cost := G.Must(ops_extra.Relu(G.Must(ops_extra.LogSumExp(x, 0))))
		backprop(t, machine, cost.Graph(), cost, x)
		golden.Near(t, "gradient", gradient(t, x), []float64{0.5, 0.5}, 0)
	})
}

func TestStopGradientShieldsAnInput(t *testing.T) {
	x := golden.Nodes(vector(tensor.Float64, 1, 2))[0]
	_, err := G.Grad(G.Must(G.Sum(G.Must(ops_extra.StopGradient(x)))), x)
	wantError(t, err, "Non Differentiable")
}

// The LispMachine's own ops replace a scalar's gradient, where ours add to it in place.
func TestScalarsSharedWithGorgoniasOps(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		scalar := func(v float64) G.Value { return golden.Tensor{Data: []float64{v}}.Value(dtype, golden.Plain) }
		in := golden.Nodes(scalar(3), scalar(2))
		x, y := in[0], in[1]
		both := add(add(x, y), must(ops_extra.Relu(x)))
		cost := add(sub(both, y), times(must(ops_extra.DivNoNan(both, y)), x)) // 2x + (2x+y)·x/y
		backprop(t, machine, cost.Graph(), cost, x, y)
		golden.Near(t, "dx", gradient(t, x), []float64{9}, 0)
		golden.Near(t, "dy", gradient(t, y), []float64{-4.5}, 0)
	})
}
