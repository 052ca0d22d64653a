package ops_extra_test

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// When this fails, Gorgonia has fixed its SoftMax, and ours need not mention the fault.
func TestGorgoniasSoftMaxIsWrongOnASecondLispRun(t *testing.T) {
	model := unary(func(x *G.Node) (*G.Node, error) { return G.SoftMax(G.Must(ops_extra.Relu(x))) })
	graph, err := golden.Build(model, []G.Value{vector(tensor.Float64, 1, 1)}, [][]float64{{1, 0}}, golden.Lisp)
	if err != nil {
		t.Fatal(err)
	}
	golden.Near(t, "the first gradient", runGraph(t, graph).Gradients[0], []float64{0.25, -0.25}, 1e-10)
	if second := runGraph(t, graph).Gradients[0]; math.Abs(second[0]-0.25) < 1e-3 {
		t.Errorf("the second gradient is %v, which is right", second)
	}
}
