package models_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/models"
)

func inputs(t *testing.T, name string, size int, dtype tensor.Dtype, seed uint64) []G.Value {
	t.Helper()
	values, err := models.Inputs(name, size, dtype, seed)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func run(t *testing.T, model golden.Model, values []G.Value, upstreams [][]float64, machine golden.Machine) golden.Result {
	t.Helper()
	graph, err := golden.Build(model, values, upstreams, machine)
	if err != nil {
		t.Fatal(err)
	}
	result, err := graph.Run()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestModelsAgreeWithPyTorch(t *testing.T) {
	cases := golden.Load(t, "testdata/pytorch.json")
	for _, m := range models.All() {
		t.Run(m.Name, func(t *testing.T) {
			i := slices.IndexFunc(cases, func(c golden.Case) bool { return c.Name == m.Name })
			if i < 0 {
				t.Fatal("there is no case; add one to generate.py")
			}
			c := cases[i]
			sameShape := func(v G.Value, want golden.Tensor) bool { return slices.Equal(v.Shape(), want.Shape) }
			if !slices.EqualFunc(inputs(t, m.Name, 1, tensor.Float64, 0), c.Inputs, sameShape) {
				t.Error("the case does not have the shapes that Inputs gives at size 1")
			}
			runs := 2
			if m.Name == "ConvNet" {
				runs = 1 // see the next test
			}
			c.Test(t, m.Model, runs, golden.Plain)
		})
	}
}

// When the LispMachine's half of this fails, Gorgonia has mended Conv2d, and
// the limit can leave ConvNet's documentation.
func TestConvNetRunsAgainOnlyOnTheTapeMachine(t *testing.T) {
	for _, machine := range []golden.Machine{golden.Tape, golden.Lisp} {
		graph, err := golden.Build(models.ConvNet, inputs(t, "ConvNet", 1, tensor.Float64, 0), nil, machine)
		if err != nil {
			t.Fatal(err)
		}
		first, err := graph.Run()
		if err != nil {
			t.Fatal(err)
		}
		second, err := graph.Run()
		if (err != nil) != (machine == golden.Lisp) {
			t.Fatalf("the second run on the %v machine returned %v", machine, err)
		}
		for i, grad := range second.Gradients {
			golden.Near(t, fmt.Sprint("gradient ", i), grad, first.Gradients[i], 0)
		}
	}
}

func TestEveryFloatInputHasAGradientOnBothMachines(t *testing.T) {
	for _, m := range models.All() {
		for _, size := range []int{1, 2, 7} {
			t.Run(fmt.Sprint(m.Name, "/", size), func(t *testing.T) {
				tape := run(t, m.Model, inputs(t, m.Name, size, tensor.Float64, 1), nil, golden.Tape)
				lisp := run(t, m.Model, inputs(t, m.Name, size, tensor.Float64, 1), nil, golden.Lisp)
				for i, grad := range tape.Gradients {
					golden.Near(t, fmt.Sprint("the LispMachine's gradient ", i), lisp.Gradients[i], grad, 1e-10)
					if grad != nil && max(slices.Max(grad), -slices.Min(grad)) < 1e-6 {
						t.Errorf("gradient %d is %v, which leaves nothing to check", i, grad)
					}
				}
			})
		}
	}
}

func TestMNISTGivesTensorFlowsValues(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		square := func(data ...float64) golden.Tensor { return golden.Tensor{Shape: []int{2, 2}, Data: data} }
		c := golden.Case{Inputs: []golden.Tensor{
			square(1, 2, 3, 4), square(-1, 10, 0.5, 1), square(0.1, 0.2, 0.3, -0.5),
			{Shape: []int{2}, Data: []float64{1, 1}, Integer: true},
		}}
		got := run(t, models.MNIST, c.Values(dtype, golden.Plain), nil, machine)
		golden.Near(t, "losses", got.Outputs[0].Data, []float64{9.6, 27.2}, 1e-4)
		golden.Near(t, "dW1", got.Gradients[1], []float64{0, 3.2, 0, 4.8}, 1e-4)
		golden.Near(t, "dW2", got.Gradients[2], []float64{0, 0, 46, -46}, 1e-4)
	})
}

func TestMatMulTransposedPassesOnItsFlags(t *testing.T) {
	c := golden.Case{Inputs: []golden.Tensor{
		{Shape: []int{2, 1}, Data: []float64{1, 2}}, {Shape: []int{2, 1}, Data: []float64{3, 4}},
	}}
	inner := run(t, models.MatMulTransposed(true, false), c.Values(tensor.Float64, golden.Plain), nil, golden.Tape)
	golden.Near(t, "aᵀ·b", inner.Outputs[0].Data, []float64{11}, 0)
	outer := run(t, models.MatMulTransposed(false, true), c.Values(tensor.Float64, golden.Plain), nil, golden.Tape)
	golden.Near(t, "a·bᵀ", outer.Outputs[0].Data, []float64{3, 4, 6, 8}, 0)
}

func TestInputsFollowTheSeed(t *testing.T) {
	flat := func(name string, dtype tensor.Dtype, seed uint64) (all []float64) {
		for _, v := range inputs(t, name, 3, dtype, seed) {
			if v.Dtype() != dtype && v.Dtype() != tensor.Int {
				t.Errorf("%s has an input of %v, want %v", name, v.Dtype(), dtype)
			}
			all = append(all, golden.Elements(v)...)
		}
		return all
	}
	for _, m := range models.All() {
		first := flat(m.Name, tensor.Float64, 1)
		golden.Near(t, m.Name+" again", flat(m.Name, tensor.Float64, 1), first, 0)
		golden.Near(t, m.Name+" in float32", flat(m.Name, tensor.Float32, 1), first, 0x1p-24)
		if slices.Equal(flat(m.Name, tensor.Float64, 2), first) {
			t.Errorf("%s has the same inputs for two seeds", m.Name)
		}
	}
}

func TestInputsRefusesBadArguments(t *testing.T) {
	for _, c := range []struct {
		name  string
		size  int
		dtype tensor.Dtype
		want  string
	}{
		{"mlp", 2, tensor.Float64, "use a Name from All"},
		{"MLP", 0, tensor.Float64, "from 1 to 1024"},
		{"MLP", 1 << 30, tensor.Float64, "from 1 to 1024"},
		{"MLP", 2, tensor.Int, "use tensor.Float32 or tensor.Float64"},
		{"MLP", 2, tensor.Dtype{}, "use tensor.Float32 or tensor.Float64"},
	} {
		if _, err := models.Inputs(c.name, c.size, c.dtype, 0); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Inputs(%q, %d, %v) gave %v, want an error with %q", c.name, c.size, c.dtype.Type, err, c.want)
		}
	}
}

func TestModelsRefuseBadInputs(t *testing.T) {
	for _, m := range models.All() {
		values := inputs(t, m.Name, 2, tensor.Float64, 0)
		bad := map[string]G.Nodes{"no inputs": nil, "nil inputs": make(G.Nodes, len(values))}
		if len(values) > 1 && m.Name != "IdentityN" {
			values[1] = tensor.New(tensor.Of(values[1].Dtype()), tensor.WithShape(9, 8, 7))
			bad["a wrong shape"] = golden.Nodes(values...)
		}
		for what, nodes := range bad {
			if _, err := m.Model(nodes); err == nil || !strings.Contains(err.Error(), m.Name) {
				t.Errorf("%s given %s returned %v, want an error that names it", m.Name, what, err)
			}
		}
	}
}
