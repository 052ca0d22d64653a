package backprop_test

import (
	"errors"
	"runtime"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// showsItsArguments is a gradient function whose result shows each of its three arguments.
func showsItsArguments(in G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
	factor := G.Must(G.Sub(output, in[0]))
	return G.Nodes{G.Must(G.HadamardProd(upstream, factor))}, nil
}

func TestAnOverrideReplacesTheOpsGradient(t *testing.T) {
	tripled := testop.Unary("tripled", func(x float64) float64 { return 3 * x }, func(float64) float64 { return 100 })
	p := programOf(t, func(in G.Nodes) G.Nodes {
		return G.Nodes{G.Must(G.Add(G.Must(tripled.Apply(in[0])), in[0]))}
	}, vector(2, 3))
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		job = seeded(job, numbers{1, 10})
		job.Overrides = overriding("tripled", showsItsArguments)
		wantValue(t, "upstream·(3x − x + 1)", run(t, p, job).Grads[0], 5, 70)

		job.Overrides = overriding("tripled", nil)
		wantValue(t, "with the op marked as not differentiable, the gradient", run(t, p, job).Grads[0], 1, 10)

		job.Overrides = overriding("tripled", func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) {
			return G.Nodes{nil}, nil
		})
		wantValue(t, "with no gradient from the override, the gradient", run(t, p, job).Grads[0], 1, 10)
	})
}

func TestAnOverrideIsNotCalledWhereNoGradientFlows(t *testing.T) {
	p := programOf(t, func(in G.Nodes) G.Nodes {
		return G.Nodes{G.Must(G.HadamardProd(in[0], G.Must(G.ApplyOp(scaled(1), in[1]))))}
	}, vector(2, 3), vector(5, 7))
	p.Inputs = p.Inputs[:1]
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		job.Overrides = overriding("scaled", func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { panic("called") })
		wantValue(t, "the gradient", run(t, p, seeded(job, numbers{1, 1})).Grads[0], 5, 7)
	})
}

func TestAFailingGradientFunctionIsNamed(t *testing.T) {
	for _, c := range []struct {
		phrase   string
		kind     error
		gradient backprop.GradientFunc
	}{
		{"panicked", failure.ErrCrash, func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { panic("boom") }},
		{"boom", failure.ErrNoGradient, func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, errors.New("boom") }},
		{"0 gradients", failure.ErrBadInput, func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, nil }},
	} {
		onBothMachines(t, func(t *testing.T, job backprop.Job) {
			job.Overrides = overriding("scaled", c.gradient)
			_, err := backprop.Run(background, chain(t, vector(2, 3), apply(scaled(1))), seeded(job, numbers{1, 1}))
			wantError(t, err, c.kind, "op scaled", c.phrase)
		})
		p := chain(t, vector(2, 3), withSymDiff(c.gradient))
		_, err := backprop.Run(background, p, backprop.Job{Weights: []numbers{{1, 1}}})
		wantError(t, err, c.kind, "op scaled", c.phrase)
	}
}

// gradientsOf returns the gradients of y for an upstream gradient of ones. y has two elements.
func gradientsOf(y *G.Node, wrt ...*G.Node) (G.Nodes, error) {
	ones := faulttest.Shaped(y.Graph(), "ones", numbers{1, 1}, y.Shape()...)
	return backprop.Gradients(G.Nodes{nil, y}, G.Nodes{nil, ones}, wrt, nil)
}

func TestGradientsCanBeTakenTwiceInOneGraph(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	unused := faulttest.Input(g, "unused", 1, 1)
	var got [2]G.Value
	for k, y := range (G.Nodes{G.Must(G.HadamardProd(x, x)), G.Must(G.ApplyOp(scaled(5), x))}) {
		grads, err := gradientsOf(y, x, unused)
		faulttest.Must(t, err)
		G.Read(grads[0], &got[k])
		if grads[1] != nil {
			t.Errorf("an unused input has the gradient %v", grads[1])
		}
	}
	faulttest.Run(t, G.NewTapeMachine(g))
	wantValue(t, "the gradient of x·x", got[0], 4, 6)
	wantValue(t, "the second gradient", got[1], 5, 5)
}

func TestGradientsHaveTheShapeOfTheirInput(t *testing.T) {
	flattening := withSymDiff(func(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Reshape(upstream, []int{2}))}, nil
	})
	x := faulttest.Shaped(G.NewGraph(), "x", numbers{2, 3}, 2, 1)
	grads, err := gradientsOf(G.Must(flattening(x)), x)
	faulttest.Must(t, err)
	wantInts(t, "the shape", grads[0].Shape(), 2, 1)
}

func TestSymDiffMustKeepThePromiseOfDiffWRT(t *testing.T) {
	silent := withSymDiff(func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return G.Nodes{nil}, nil })
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	_, err := gradientsOf(G.Must(silent(x)), x)
	wantError(t, err, failure.ErrNoGradient, "promises a gradient for its input 0")
}

func TestAGradientThatDiffWRTDeniesIsDropped(t *testing.T) {
	op := &symbolic{
		Op:    testop.Scale(1).Bound(2),
		flows: []bool{true, false},
		gradient: func(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
			return G.Nodes{upstream, upstream}, nil
		},
	}
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	grads, err := gradientsOf(G.Must(G.ApplyOp(op, x, x)), x)
	faulttest.Must(t, err)
	faulttest.Run(t, G.NewTapeMachine(x.Graph()))
	wantValue(t, "the gradient", grads[0].Value(), 1, 1)
}

func TestGorgoniasGradientOpsAreNotDifferentiated(t *testing.T) {
	image := values.Form{Dtype: G.Float64, Shape: []int{1, 1, 1, 2}}
	dropout := func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) }
	maxPool := func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, []int{1, 1}, []int{0, 0}, []int{1, 1}) }
	softMax := func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }
	for _, f := range []unary{dropout, maxPool, softMax} {
		p := programOf(t, func(in G.Nodes) G.Nodes {
			grads, err := backprop.Gradients(G.Nodes{G.Must(f(in[0]))}, in[1:], in[:1], nil)
			faulttest.Must(t, err)
			return grads
		}, image.New(numbers{2, 3}), image.New(numbers{1, 0}))
		onBothMachines(t, func(t *testing.T, job backprop.Job) {
			_, err := backprop.Run(background, p, seeded(job, numbers{1, 1}))
			wantError(t, err, failure.ErrNoGradient, "is part of a gradient")
		})
	}
}

func TestAnOverrideThatEndsTheLispMachinesGoroutine(t *testing.T) {
	job := backprop.Job{Lisp: true, Weights: []numbers{{1, 1}}}
	job.Overrides = overriding("exp", func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) {
		runtime.Goexit()
		return nil, nil
	})
	_, err := backprop.Run(background, chain(t, vector(2, 3), G.Exp), job)
	wantError(t, err, failure.ErrCrash, "ended its goroutine")
}
