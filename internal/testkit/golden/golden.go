// Package golden compares models with outputs and gradients recorded from
// PyTorch by generate.py. It runs them on Gorgonia's machines as a user would,
// with no help from the checker. Only tests and the audit import it.
package golden

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Case is one model at one point. The cost is the sum over all outputs of
// output times upstream. An input without a gradient has a nil one.
type Case struct {
	Name      string
	Inputs    []Tensor
	Upstreams [][]float64
	Outputs   []Tensor
	Gradients [][]float64
}

// Load reads a file that generate.py wrote.
func Load(t *testing.T, path string) []Case {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []Case
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%s holds no cases (%v); run internal/testkit/golden/generate.py", path, err)
	}
	return cases
}

// Values returns the case's inputs.
func (c Case) Values(dtype tensor.Dtype, layout Layout) []G.Value {
	values := make([]G.Value, len(c.Inputs))
	for i, in := range c.Inputs {
		values[i] = in.Value(dtype, layout)
	}
	return values
}

// Each runs a subtest for both machines and both float dtypes.
func Each(t *testing.T, test func(t *testing.T, machine Machine, dtype tensor.Dtype)) {
	t.Helper()
	for _, machine := range []Machine{Tape, Lisp} {
		for _, dtype := range []tensor.Dtype{tensor.Float64, tensor.Float32} {
			t.Run(fmt.Sprintf("%v/%v", machine, dtype), func(t *testing.T) { test(t, machine, dtype) })
		}
	}
}

// Tolerance is the error allowed in an element, absolute up to 1 and relative above.
func Tolerance(dtype tensor.Dtype) float64 {
	if dtype == tensor.Float32 {
		return 1e-5
	}
	return 1e-10
}

// Test compares the model with the case on both machines, in both dtypes and in
// each layout. It runs every graph the given number of times.
func (c Case) Test(t *testing.T, model Model, runs int, layouts ...Layout) {
	t.Helper()
	Each(t, func(t *testing.T, machine Machine, dtype tensor.Dtype) {
		for _, layout := range layouts {
			inputs := c.Values(dtype, layout)
			graph, err := Build(model, inputs, c.Upstreams, machine)
			if err != nil {
				t.Fatalf("%v: %v", layout, err)
			}
			for run := range runs {
				where := fmt.Sprintf("%v, run %d", layout, run)
				got, err := graph.Run()
				if err != nil {
					t.Fatalf("%s: %v", where, err)
				}
				c.compare(t, where, got, Tolerance(dtype))
				for i, in := range c.Inputs {
					Near(t, fmt.Sprintf("%s: input %d afterwards", where, i), Elements(inputs[i]), in.Data, 0)
				}
			}
		}
	})
}

func (c Case) compare(t *testing.T, where string, got Result, tolerance float64) {
	t.Helper()
	for i, want := range c.Outputs {
		if !slices.Equal(got.Outputs[i].Shape, want.Shape) {
			t.Errorf("%s: output %d has shape %v, want %v", where, i, got.Outputs[i].Shape, want.Shape)
		}
		Near(t, fmt.Sprintf("%s: output %d", where, i), got.Outputs[i].Data, want.Data, tolerance)
	}
	for i, want := range c.Gradients {
		Near(t, fmt.Sprintf("%s: gradient %d", where, i), got.Gradients[i], want, tolerance)
	}
}

// Near fails the test at the first element that is further from want than a
// [Tolerance] allows. A NaN is near only a NaN, and an infinity only itself.
func Near(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s has %d elements, want %d", what, len(got), len(want))
		return
	}
	for i, w := range want {
		if got[i] == w || math.IsNaN(got[i]) && math.IsNaN(w) {
			continue
		}
		if !(math.Abs(got[i]-w)/max(1, math.Abs(w)) <= tolerance) {
			t.Errorf("%s: element %d is %v, want %v", what, i, got[i], w)
			return
		}
	}
}
