package backprop_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

var background = context.Background()

// onBothMachines runs a test with a job for each machine.
func onBothMachines(t *testing.T, test func(t *testing.T, job backprop.Job)) {
	t.Run("tape", func(t *testing.T) { test(t, backprop.Job{}) })
	t.Run("lisp", func(t *testing.T) { test(t, backprop.Job{Lisp: true}) })
}

func vector(data ...float64) G.Value {
	return values.Form{Dtype: G.Float64, Shape: []int{len(data)}}.New(data)
}

// programOf reads the outputs that build makes from some inputs.
func programOf(t *testing.T, build func(in G.Nodes) G.Nodes, inputs ...G.Value) *graph.Program {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) { return build(in), nil }
	p, err := new(graph.Reader).FromModel(model, inputs)
	faulttest.Must(t, err)
	return p
}

type unary = func(*G.Node) (*G.Node, error)

// chain reads the program that applies functions to x, one after another.
func chain(t *testing.T, x G.Value, functions ...unary) *graph.Program {
	t.Helper()
	return programOf(t, func(in G.Nodes) G.Nodes {
		y := in[0]
		for _, f := range functions {
			y = G.Must(f(y))
		}
		return G.Nodes{y}
	}, x)
}

func apply(op G.Op) unary {
	return func(x *G.Node) (*G.Node, error) { return G.ApplyOp(op, x) }
}

// scaled returns an op that passes its operand on, and multiplies the gradient by a factor.
func scaled(factor float64) *testop.Op { return testop.Scale(factor).Bound(1) }

// seeded returns the job with some weights for the outputs.
func seeded(job backprop.Job, weights ...numbers) backprop.Job {
	job.Weights = weights
	return job
}

func run(t *testing.T, p *graph.Program, job backprop.Job) *backprop.Result {
	t.Helper()
	result, err := backprop.Run(background, p, job)
	faulttest.Must(t, err)
	return result
}

// overriding returns overrides with one entry, for the ops of some name.
func overriding(name string, f backprop.GradientFunc) backprop.Overrides {
	return func(op G.Op) (backprop.GradientFunc, bool) {
		if op.String() != name {
			return nil, false
		}
		return f, true
	}
}

func wantNumbers(t *testing.T, what string, got numbers, want ...float64) {
	t.Helper()
	if !floats.EqualApprox(got, want, 1e-12) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantValue(t *testing.T, what string, got G.Value, want ...float64) {
	t.Helper()
	if got == nil {
		t.Fatalf("%s is nil, want %v", what, want)
	}
	wantNumbers(t, what, values.Floats(got), want...)
}

func wantInts(t *testing.T, what string, got []int, want ...int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantWords(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from %q", phrase, text)
		}
	}
}

func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	wantWords(t, err.Error(), phrases...)
}

// forwardOnly hides an op's SymDiff and DoDiff, but promises a gradient.
type forwardOnly struct{ G.Op }

func (forwardOnly) DiffWRT(int) []bool { return []bool{true} }

// symbolic is an op with no DoDiff, and with its own SymDiff and DiffWRT.
type symbolic struct {
	G.Op
	gradient backprop.GradientFunc
	flows    []bool
}

func (s symbolic) DiffWRT(int) []bool { return s.flows }

func (s symbolic) SymDiff(in G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
	return s.gradient(in, output, upstream)
}

// withSymDiff applies an op that passes its operand on, and has a given SymDiff.
func withSymDiff(gradient backprop.GradientFunc) unary {
	return apply(&symbolic{Op: scaled(1), gradient: gradient, flows: []bool{true}})
}

// withDoDiff is an op with its own DoDiff.
type withDoDiff struct {
	*testop.Op
	doDiff func(in G.Nodes) error
}

func (op *withDoDiff) DoDiff(_ G.ExecutionContext, in G.Nodes, _ *G.Node) error { return op.doDiff(in) }

// overwriting returns an op that passes its operand on, and then fills that operand with 7.
func overwriting() *testop.Op {
	op := scaled(1)
	op.Forward = func(x [][]float64) []float64 {
		y := slices.Clone(x[0])
		fill(x[0], 7)
		return y
	}
	return op
}

func fill(data numbers, x float64) {
	for i := range data {
		data[i] = x
	}
}
