package repair_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/ops_extra"
)

const k = 1 / math.Ln2 // the slope of Log2 at 1

func TestHeldNodesGiveTheRightValues(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, "x", []float64{1, 2})
	h := must(G.Square(x))
	y := must(G.Log2(h))
	cost := sum(y)
	dx := grad(t, cost, x)[0]
	dh := h.Deriv()
	var readY, readDH, readDX G.Value
	G.Read(y, &readY)
	G.Read(dh, &readDH)
	G.Read(dx, &readDX)
	norm := sum(must(G.Square(dx)))
	held := G.Nodes{x, h, y, cost, dx, dh, norm}
	var ids []int64
	for _, n := range held {
		ids = append(ids, n.ID())
	}

	repair(t, g, 1)
	for i, n := range held {
		if n.ID() != ids[i] || g.Node(ids[i]) != n || !slices.Contains(g.AllNodes(), n) {
			t.Errorf("%v is no longer in the graph under its id", n)
		}
	}
	if x.Deriv() != dx || h.Deriv() != dh {
		t.Error("the gradient nodes are not those that G.Grad made")
	}
	runTape(t, g, G.BindDualValues(x))
	wantValue(t, "y", readY, 0, 2)
	wantValue(t, "h's gradient", readDH, k, k/4)
	wantValue(t, "what was read of x's gradient", readDX, 2*k, k)
	wantValue(t, "x's gradient node", dx.Value(), 2*k, k)
	wantValue(t, "its squared norm", norm.Value(), 5*k*k)
	ok(t, G.NewVanillaSolver(G.WithLearnRate(0.1)).Step(G.NodesToValueGrads(G.Nodes{x})))
	wantValue(t, "x after a step", x.Value(), 1-0.2*k, 2-0.1*k)
}

// Gorgonia cancels two negations, so x's gradient reads past the one that ends InverseSqrt's.
func TestAGradientThatReadsInsideAWrongOne(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{-1, -4})
	dx := grad(t, sum(must(G.InverseSqrt(must(G.Neg(x))))), x)[0]
	repair(t, x.Graph(), 1)
	runTape(t, x.Graph())
	wantValue(t, "x's gradient node", dx.Value(), 0.5, 0.0625)
}

func TestTwoCostsKeepTheirOwnGradients(t *testing.T) {
	for _, firstIsFirst := range []bool{true, false} {
		g := G.NewGraph()
		a, b := variable(g, "a", []float64{1, 2}), variable(g, "b", []float64{4, 8})
		first := sum(must(G.HadamardProd(must(G.Log2(a)), b)))
		second := must(G.Mean(must(G.HadamardDiv(must(G.Square(b)), a))))
		if firstIsFirst {
			grad(t, first, a)
		}
		if grad(t, second, b); !firstIsFirst {
			grad(t, first, a)
		}
		repair(t, g, 2) // the second is the division, whose divisor could be 0
		runTape(t, g)
		wantGradient(t, a, 4*k, 4*k)
		wantGradient(t, b, 4, 4)
	}
}

func TestBackpropagateWithSeveralOutputs(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, "x", []float64{1, 2})
	inner := must(G.Log2(x))
	outputs := G.Nodes{inner, must(G.Square(inner)), must(G.Cube(x))}
	upstreams := G.Nodes{variable(g, "u", []float64{1, 10}), variable(g, "v", []float64{2, 20}), variable(g, "w", []float64{3, 30})}
	grads, err := G.Backpropagate(outputs, upstreams, G.Nodes{x})
	ok(t, err)
	repair(t, g, 1)
	runTape(t, g)
	wantValue(t, "x's gradient node", grads[0].Value(), k+9, (10+2*20)*k/2+360)
}

func TestAGradientThatTheUserHasSetStays(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 2})
	halved := must(G.HadamardProd(grad(t, sum(must(G.Log2(x))), x)[0], G.NewConstant(0.5)))
	G.SetDerivOf(halved, x)
	repair(t, x.Graph(), 1)
	runTape(t, x.Graph())
	wantGradient(t, x, k/2, k/4)
}

func TestGradCanBeCalledAgainAfterItFailed(t *testing.T) {
	g := G.NewGraph()
	a, b := variable(g, "a", []float64{1, 2}), variable(g, "b", []float64{1, 2, 3})
	cost := sum(must(G.OuterProd(must(G.Square(a)), b)))
	if _, err := G.Grad(cost, a, b); err == nil {
		t.Fatal("G.Grad did not fail")
	}
	repair(t, g, 1)
	grad(t, cost, a, b)
	runTape(t, g)
	wantGradient(t, a, 12, 24)
	wantGradient(t, b, 5, 5, 5)
}

func TestAtOpensAPathThatGradPassedOver(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{2, 3})
	cost := must(G.Add(must(G.Square(must(G.At(must(G.Square(x)), 1)))), sum(x)))
	dx := grad(t, cost, x)[0]
	repair(t, x.Graph(), 1)
	runTape(t, x.Graph())
	wantValue(t, "x's gradient node", dx.Value(), 1, 1+4*27)
}

func TestAWrongValueInAGradient(t *testing.T) {
	g := G.NewGraph()
	x := wave(g, G.Float64, "x", 1, 2, 3, 1)
	dx := grad(t, sum(must(G.HadamardProd(x, variable(g, "c", []float64{1, 2, 3, 4, 5, 6}, 1, 2, 3, 1)))), x)[0]
	rows := must(G.Sum(dx, 2))
	repair(t, g, 1)
	runTape(t, g)
	wantValue(t, "the sums of the gradient", rows.Value(), 6, 15)
}

func TestOneGradientNodeForTwoVariablesIsReported(t *testing.T) {
	g := G.NewGraph()
	a, b, c := wave(g, G.Float64, "a", 256), wave(g, G.Float64, "b", 256), wave(g, G.Float64, "c", 512)
	grads := grad(t, must(G.Mul(must(G.Concat(0, a, b)), c)), a, b)
	if grads[0] != grads[1] {
		t.Fatal("Gorgonia no longer merges the two slices")
	}
	faults, err := gradcheck.Repair(g)
	if err != nil || len(faults) != 2 || !faults[0].Repaired || faults[1].Repaired {
		t.Fatalf("want Concat repaired and the shared node not, got %v, %v", faults, err)
	}
	runTape(t, g)
	want := c.Value().Data().([]float64)
	wantGradient(t, a, want[:256]...)
	wantGradient(t, b, want[256:]...)
}

// G.Grad gives a and b one node, and Repair then opens a path through At to only one of them.
func TestASharedGradientNodeStaysRightForTheVariableThatDidNotChange(t *testing.T) {
	for changed := range 2 {
		g := G.NewGraph()
		wrt := G.Nodes{variable(g, "a", []float64{1, 2}), variable(g, "b", []float64{3, 4})}
		cost := must(G.Add(sum(must(G.Square(must(G.Add(wrt[0], wrt[1]))))), must(G.At(wrt[changed], 1))))
		grads := grad(t, cost, wrt...)
		faults, err := gradcheck.Repair(g)
		ok(t, err)
		if !slices.ContainsFunc(faults, func(f gradcheck.Fault) bool { return !f.Repaired }) {
			t.Errorf("the shared node is not reported: %v", faults)
		}
		runTape(t, g, G.BindDualValues(wrt...))
		wantValue(t, "the shared node", grads[1-changed].Value(), 8, 12)
		wantGradient(t, wrt[1-changed], 8, 12)
		wantGradient(t, wrt[changed], 8, 13)
	}
}

func TestAGradientOfAGradientIsRefused(t *testing.T) {
	g := G.NewGraph()
	x, w := variable(g, "x", []float64{1, 2}), variable(g, "w", []float64{3, 4})
	dx := grad(t, must(G.Mul(must(G.Log2(x)), w)), x)[0]
	grad(t, must(G.Mul(dx, dx)), w)
	before := picture(g)
	if _, err := gradcheck.Repair(g); !errors.Is(err, gradcheck.ErrBadInput) {
		t.Errorf("got %v, want bad input", err)
	}
	wantPicture(t, g, before)
}

// Whether it comes before G.Grad or after, Repair must lead to the same training.
func TestTrainingIsTheSameBeforeAndAfterGrad(t *testing.T) {
	train := func(s setting) []float32 {
		g := G.NewGraph()
		x, w := wave(g, G.Float32, "x", 2, 2, 6, 6), wave(g, G.Float32, "w", 3, 2, 3, 3)
		y := must(G.Conv2d(x, w, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
		y = must(G.AveragePool2D(must(G.Sigmoid(must(ops_extra.Clip(must(G.Sin(y)), -0.9, 0.9)))), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
		cost := must(G.Mean(must(G.Square(must(G.Mean(must(G.Dropout(y, 0.3)), 2))))))
		s.prepare(t, cost, G.Nodes{w}, 3, gradcheck.WithSeed(1))
		vm, solver := G.NewTapeMachine(g, G.BindDualValues(w)), G.NewAdamSolver()
		for range 5 {
			vm.Reset()
			ok(t, vm.RunAll())
			ok(t, solver.Step(G.NodesToValueGrads(G.Nodes{w})))
		}
		gradcheck.AssertGraph(t, cost, G.Nodes{w})
		return w.Value().Data().([]float32)
	}
	if before, after := train(setting{}), train(setting{afterGrad: true}); !slices.Equal(before, after) {
		t.Errorf("the weights are\n%v, and\n%v", before, after)
	}
}
