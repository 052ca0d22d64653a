package backprop_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestGradientOfAProduct(t *testing.T) {
	// The outputs are x·y, listed twice, and x², which has no weights.
	p := programOf(t, func(in G.Nodes) G.Nodes {
		product := G.Must(G.HadamardProd(in[0], in[1]))
		return G.Nodes{G.Must(G.Square(in[0])), product, product}
	}, vector(2, 3), vector(5, 7), vector(1, 1), tensor.New(tensor.WithBacking([]int{1, 2})))
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		job = seeded(job, nil, numbers{1, 2}, numbers{10, 20})
		result := run(t, p, job)
		wantValue(t, "x²", result.Outputs[0], 4, 9)
		wantValue(t, "x·y", result.Outputs[2], 10, 21)
		wantValue(t, "the gradient of x", result.Grads[0], 11*5, 22*7)
		wantValue(t, "the gradient of y", result.Grads[1], 11*2, 22*3)
		wantNumbers(t, "the caller's weight", job.Weights[1], 1, 2)
		wantInts(t, "Overwritten", result.Overwritten)
		if result.Grads[2] != nil || result.Grads[3] != nil {
			t.Errorf("an unused input and an integer one have the gradients %v", result.Grads[2:])
		}
	})
}

func TestGradientOfAMatrixProduct(t *testing.T) {
	matrix := values.Form{Dtype: G.Float64, Shape: []int{2, 2}}
	p := programOf(t, func(in G.Nodes) G.Nodes {
		return G.Nodes{G.Must(G.Mul(in[0], in[1]))}
	}, matrix.New(numbers{1, 2, 3, 4}), matrix.New(numbers{5, 6, 7, 8}))
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		result := run(t, p, seeded(job, numbers{1, 0, 0, 1}))
		wantValue(t, "AB", result.Outputs[0], 19, 22, 43, 50)
		wantValue(t, "the gradient of A", result.Grads[0], 5, 7, 6, 8)
		wantValue(t, "the gradient of B", result.Grads[1], 1, 3, 2, 4)
	})
}

func TestOutputsAreKeptThoughALaterOpOverwritesThem(t *testing.T) {
	p := programOf(t, func(in G.Nodes) G.Nodes {
		squared := G.Must(G.Square(in[0]))
		return G.Nodes{squared, G.Must(apply(overwriting())(squared)), in[0]}
	}, vector(2, 3))
	p.Outputs = append(p.Outputs, graph.None)
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		outputs, err := backprop.Forward(background, p, job.Lisp)
		faulttest.Must(t, err)
		wantValue(t, "x²", outputs[0], 4, 9)
		wantValue(t, "its copy", outputs[1], 4, 9)
		wantValue(t, "x", outputs[2], 2, 3)
		if outputs[3] != nil {
			t.Errorf("a missing output is %v", outputs[3])
		}
		wantValue(t, "after backprop, x²", run(t, p, seeded(job, nil, numbers{1, 1})).Outputs[0], 4, 9)
	})
}

func TestARunLeavesTheProgramsValuesAlone(t *testing.T) {
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		p := chain(t, vector(2, 3), apply(overwriting()))
		run(t, p, seeded(job, numbers{1, 1}))
		wantValue(t, "x", p.Nodes[p.Inputs[0]].Value, 2, 3)
	})
}

func TestTwiceReportsTheSecondRun(t *testing.T) {
	calls := 0.0
	counting := testop.Hook("counting", func(grad []float64) {
		calls++
		fill(grad, calls)
	})
	p := chain(t, vector(2, 3), apply(counting.Bound(1)))
	job := backprop.Job{Weights: []numbers{{1, 1}}}
	wantValue(t, "the gradient of one run", run(t, p, job).Grads[0], 1, 1)
	calls = 0
	job.Twice = true
	wantValue(t, "the gradient of a second run", run(t, p, job).Grads[0], 2, 2)
}

func TestAFailingOpIsNamedWithItsPass(t *testing.T) {
	failures := map[string]func(){
		"boom":                func() { panic("boom") },
		"ended its goroutine": runtime.Goexit,
	}
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		job = seeded(job, numbers{1, 1})
		for phrase, fail := range failures {
			op := testop.Hook("faulty", func([]float64) { fail() })
			_, err := backprop.Run(background, chain(t, vector(2, 3), apply(op.Bound(1)), G.Square), job)
			wantError(t, err, failure.ErrCrash, "faulty", "backward pass", phrase)

			op.Forward = func(x [][]float64) []float64 {
				fail()
				return x[0]
			}
			_, err = backprop.Run(background, chain(t, vector(2, 3), apply(op.Bound(1)), G.Square), job)
			wantError(t, err, failure.ErrCrash, "faulty", "forward pass", phrase)
		}
	})
}

func TestCancellingStopsTheRunAtTheNextOp(t *testing.T) {
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		calls := 0
		op := testop.Scale(1)
		op.Forward = func(x [][]float64) []float64 {
			calls++
			cancel()
			return slices.Clone(x[0])
		}
		p := chain(t, vector(2, 3), apply(op.Bound(1)), apply(op.Bound(1)))
		for range 2 { // the second time, it is cancelled from the start
			_, err := backprop.Run(ctx, p, seeded(job, numbers{1, 1}))
			if !errors.Is(err, context.Canceled) || failure.HasKind(err) || calls != 1 {
				t.Errorf("got %v after %d ops, want a plain cancellation after one", err, calls)
			}
		}
	})
}

func TestAnOpWithoutAGradient(t *testing.T) {
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		p := chain(t, vector(2, 3), apply(&forwardOnly{scaled(1)}))
		_, err := backprop.Run(background, p, seeded(job, numbers{1, 1}))
		wantError(t, err, failure.ErrNoGradient, "op scaled", "SymDiff")
	})
}

func TestAnOpWithoutAGradientWhereNoneFlows(t *testing.T) {
	p := programOf(t, func(in G.Nodes) G.Nodes {
		data := G.Must(G.ApplyOp(&forwardOnly{scaled(1)}, in[1]))
		return G.Nodes{G.Must(G.HadamardProd(in[0], data))}
	}, vector(2, 3), vector(5, 7))
	p.Inputs = p.Inputs[:1]
	job := backprop.Job{Weights: []numbers{{1, 1}}}
	_, err := backprop.Run(background, p, job)
	wantError(t, err, failure.ErrNoGradient, "op scaled", "even where no gradient flows")
	job.Lisp = true
	wantValue(t, "the LispMachine's gradient", run(t, p, job).Grads[0], 5, 7)
}

func TestTheLispMachineSkipsAnOpWithSymDiffAlone(t *testing.T) {
	p := chain(t, vector(2, 3), withSymDiff(scaled(3).SymDiff))
	job := backprop.Job{Weights: []numbers{{1, 2}}}
	wantValue(t, "the TapeMachine's gradient", run(t, p, job).Grads[0], 3, 6)
	job.Lisp = true
	wantValue(t, "the LispMachine's gradient", run(t, p, job).Grads[0], 0, 0)
}

func TestAFailingDoDiff(t *testing.T) {
	job := backprop.Job{Lisp: true, Weights: []numbers{{1, 1}}}
	runWith := func(doDiff func(in G.Nodes) error) error {
		_, err := backprop.Run(background, chain(t, vector(2, 3), apply(&withDoDiff{scaled(1), doDiff})), job)
		return err
	}
	err := runWith(func(G.Nodes) error { return errors.New("boom") })
	wantError(t, err, failure.ErrCrash, "backward pass", "boom")

	err = runWith(func(G.Nodes) error { return G.AutoDiffError{} })
	wantError(t, err, failure.ErrNoGradient, "has no gradient on the LispMachine")

	err = runWith(func(in G.Nodes) error {
		adapter.SetGradient(in[0], tensor.New(tensor.WithBacking([]complex128{1, 2})))
		return nil
	})
	wantError(t, err, failure.ErrCrash, "the gradient of its input 0")
}

func TestTheUsersOwnGradientNodesAreRun(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	y := faulttest.Input(g, "y", 5, 7)
	cost := G.Must(G.Sum(G.Must(G.HadamardProd(x, y))))
	_, err := G.Grad(cost, x)
	faulttest.Must(t, err)
	p, err := new(graph.Reader).FromGraph(cost, G.Nodes{x, y})
	faulttest.Must(t, err)
	p = p.WithValues(map[int]G.Value{p.Inputs[1]: vector(6, 8)})

	// The user's nodes have a seed of 1. The job's seed of 10 shows which nodes were built anew.
	job := backprop.Job{Weights: []numbers{{10}}}
	result := run(t, p, job)
	wantValue(t, "the gradient of x", result.Grads[0], 6, 8)
	wantValue(t, "the gradient of y", result.Grads[1], 20, 30)

	job.Overrides = overriding("another op", nil)
	wantValue(t, "with overrides, the gradient of x", run(t, p, job).Grads[0], 60, 80)
}

// overwriteUpstream is a backward function that passes its upstream gradient on, and then fills it with 99.
func overwriteUpstream(_ [][]float64, upstream []float64) [][]float64 {
	grad := slices.Clone(upstream)
	fill(upstream, 99)
	return [][]float64{grad}
}

func TestAGradientThatIsOverwrittenAfterItIsMade(t *testing.T) {
	// In Σ (x + f(y))², the gradient of x is also the upstream gradient of f, whose backward writes to it.
	f := testop.Scale(1)
	f.Backward = overwriteUpstream
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	y := faulttest.Input(g, "y", 5, 7)
	cost := G.Must(G.Sum(G.Must(G.Square(G.Must(G.Add(x, G.Must(f.Apply(y))))))))
	_, err := G.Grad(cost, x, y)
	faulttest.Must(t, err)
	p, err := new(graph.Reader).FromGraph(cost, G.Nodes{x, y})
	faulttest.Must(t, err)

	job := backprop.Job{Weights: []numbers{{1}}}
	result := run(t, p, job)
	wantInts(t, "Overwritten", result.Overwritten, 0)
	wantValue(t, "the gradient as it was made", result.Grads[0], 14, 20)

	p.Held.ReadsLate[0] = true
	wantValue(t, "the gradient after the run", run(t, p, job).Grads[0], 99, 99)
}

func TestAnOutputThatNoInputReachesNeedsNoGradient(t *testing.T) {
	p := programOf(t, func(in G.Nodes) G.Nodes {
		return G.Nodes{G.Must(G.Square(in[0])), G.Must(G.Square(in[1]))}
	}, vector(2, 3), vector(5, 7))
	p.Inputs = p.Inputs[:1]
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		wantValue(t, "2x", run(t, p, seeded(job, numbers{1, 1}, numbers{1, 1})).Grads[0], 4, 6)
	})
}

func TestADoDiffSeesAScalarConstantAsOne(t *testing.T) {
	isConstant := false
	spy := &withDoDiff{scaled(1), func(in G.Nodes) error {
		isConstant = in[0].Op() != nil // a variable has no op
		return nil
	}}
	p := programOf(t, func(in G.Nodes) G.Nodes {
		two := in[0].Graph().AddNode(G.NewConstant(2.0))
		return G.Nodes{G.Must(G.Mul(in[0], G.Must(G.ApplyOp(spy, two))))}
	}, G.NewF64(3))
	run(t, p, backprop.Job{Lisp: true, Weights: []numbers{{1}}})
	if !isConstant {
		t.Error("the constant has become a variable")
	}
}

// addedThenMultiplied reads (x + f(y))·B. The gradient of x is a matrix product, and f's upstream gradient too.
func addedThenMultiplied(t *testing.T, f unary) *graph.Program {
	matrix := values.Form{Dtype: G.Float64, Shape: []int{2, 2}}
	b := matrix.New(numbers{5, 6, 7, 8})
	return programOf(t, func(in G.Nodes) G.Nodes {
		return G.Nodes{G.Must(G.Mul(G.Must(G.Add(in[0], G.Must(f(in[1])))), in[2]))}
	}, matrix.Zero(), matrix.Zero(), b)
}

func TestAGradientThatAnotherOpReadsIsKept(t *testing.T) {
	job := backprop.Job{Weights: []numbers{{1, 0, 0, 1}}}
	doubling := withSymDiff(func(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Add(upstream, upstream))}, nil
	})
	result := run(t, addedThenMultiplied(t, doubling), job)
	wantValue(t, "the gradient of y", result.Grads[1], 10, 14, 12, 16)
	wantInts(t, "with an op that could work in place, Overwritten", result.Overwritten)

	f := scaled(1)
	f.Backward = overwriteUpstream
	result = run(t, addedThenMultiplied(t, apply(f)), job)
	wantValue(t, "the gradient of x", result.Grads[0], 5, 7, 6, 8)
	wantInts(t, "Overwritten", result.Overwritten, 0)
}
