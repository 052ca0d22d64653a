package graph_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// The LispMachine's UnbindAll can leave the pool of tensors in this state.
func TestATensorThatIsInThePoolTwiceIsNotUsedForTwoValues(t *testing.T) {
	form := values.Form{Dtype: G.Float64, Shape: []int{2}}
	want := []numbers{{1, 2}, {3, 4}}
	inputs := []G.Value{form.New(slices.Clone(want[0])), form.New(slices.Clone(want[1]))}
	shared := new(tensor.Dense)
	for range 100 {
		tensor.ReturnTensor(shared)
	}

	p, err := new(graph.Reader).FromModel(func(in G.Nodes) (G.Nodes, error) { return in, nil }, inputs)
	if err != nil {
		t.Fatal(err)
	}
	for k, node := range p.Inputs {
		if got := values.Floats(p.Nodes[node].Value); !slices.Equal(got, want[k]) {
			t.Errorf("input %d is %v, want %v", k, got, want[k])
		}
	}
}
