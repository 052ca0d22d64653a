package ops_extra_test

import (
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

func vector(dtype tensor.Dtype, data ...float64) G.Value {
	return golden.Tensor{Shape: []int{len(data)}, Data: data}.Value(dtype, golden.Plain)
}

func row(dtype tensor.Dtype, data ...float64) G.Value {
	return golden.Tensor{Shape: []int{1, len(data)}, Data: data}.Value(dtype, golden.Plain)
}

// zeros has no axes if shape is empty.
func zeros(dtype tensor.Dtype, shape ...int) G.Value {
	return golden.Tensor{Shape: shape, Data: make([]float64, tensor.Shape(shape).TotalSize())}.Value(dtype, golden.Plain)
}

func build(t *testing.T, model golden.Model, machine golden.Machine, inputs []G.Value, options ...G.VMOpt) *golden.Graph {
	t.Helper()
	graph, err := golden.Build(model, inputs, nil, machine, options...)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func runGraph(t *testing.T, graph *golden.Graph) golden.Result {
	t.Helper()
	result, err := graph.Run()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// run differentiates the sum of the model's outputs.
func run(t *testing.T, model golden.Model, machine golden.Machine, inputs ...G.Value) golden.Result {
	t.Helper()
	return runGraph(t, build(t, model, machine, inputs))
}

// forwardError returns the error of a forward pass. It turns the LispMachine's
// backward pass off, which after an error would race with the return of RunAll.
func forwardError(t *testing.T, model golden.Model, machine golden.Machine, inputs ...G.Value) error {
	t.Helper()
	var options []G.VMOpt
	if machine == golden.Lisp {
		options = append(options, G.ExecuteFwdOnly())
	}
	_, err := build(t, model, machine, inputs, options...).Run()
	return err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func gradient(t *testing.T, n *G.Node) []float64 {
	t.Helper()
	grad, err := n.Grad()
	if err != nil {
		t.Fatal(err)
	}
	return golden.Elements(grad)
}
