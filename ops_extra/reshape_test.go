package ops_extra_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestReshapeAndUnevenPadsAgainstTheirFormulas(t *testing.T) {
	for _, c := range []struct {
		name        string
		shape       []int
		apply       func(x *G.Node) (*G.Node, error)
		want, slope []float64
	}{
		// With G.Reshape the sum would be written over x, and the second run would differ.
		{"Reshape", []int{2, 2}, func(x *G.Node) (*G.Node, error) {
			return G.Add(G.Must(ops_extra.Reshape(x, tensor.Shape{4})), G.Must(ops_extra.Reshape(G.Must(G.Square(x)), tensor.Shape{4})))
		}, []float64{2, 6, 12, 20}, []float64{3, 5, 7, 9}},
		{"a pad above and on the right", []int{1, 1, 2, 2}, func(x *G.Node) (*G.Node, error) {
			return ops_extra.AveragePool2D(x, tensor.Shape{2, 2}, []int{1, 0, 0, 1}, []int{1, 1})
		}, []float64{0.75, 0.5, 2.5, 1.5}, []float64{0.5, 1, 0.25, 0.5}},
	} {
		for _, machine := range []golden.Machine{golden.Tape, golden.Lisp} {
			g, err := golden.Build(gradcheck.Unary(c.apply), []G.Value{gradcheck.NewTensor([]float32{1, 2, 3, 4}, c.shape...)}, nil, machine)
			for run := 0; run < 2 && err == nil; run++ {
				var got golden.Result
				if got, err = g.Run(); err == nil && (!slices.Equal(got.Outputs[0].Data, c.want) || !slices.Equal(got.Gradients[0], c.slope)) {
					t.Errorf("%s on %s: got %v, want %v and %v", c.name, machine, got, c.want, c.slope)
				}
			}
			if err != nil {
				t.Errorf("%s on %s: %v", c.name, machine, err)
			}
		}
	}
}

func TestReshapeRefusesAnotherSize(t *testing.T) {
	x := golden.Nodes(zeros(tensor.Float64, 2, 3))[0]
	for _, shape := range []tensor.Shape{{5}, {}, {-2, -3}} {
		if _, err := ops_extra.Reshape(x, shape); err == nil {
			t.Errorf("shape %v gave no error", shape)
		}
	}
}
