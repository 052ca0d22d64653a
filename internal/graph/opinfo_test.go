package graph_test

import (
	"reflect"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Describe goes by the names of unexported types and fields. If Gorgonia renamed one,
// checks would lose speed and accuracy with no other sign.
func TestDescribeKnowsGorgoniasOps(t *testing.T) {
	g := G.NewGraph()
	a, b := faulttest.Shaped(g, "a", make(numbers, 4), 2, 2), faulttest.Shaped(g, "b", make(numbers, 4), 2, 2)
	v, image := faulttest.Input(g, "v", 1, 2), faulttest.Shaped(g, "image", make(numbers, 36), 1, 1, 6, 6)
	grads, err := G.Grad(G.Must(G.Sum(G.Must(G.Mul(a, b)))), a, b)
	faulttest.Must(t, err)
	for _, c := range []struct {
		node *G.Node
		want graph.Info
	}{
		{G.Must(G.Tanh(a)), graph.Info{Class: graph.Unary, Func: "tanh"}},
		{G.Must(G.Add(a, b)), graph.Info{Class: graph.Binary, Func: "+"}},
		{G.Must(G.MaxBetween(a, b)), graph.Info{Class: graph.Binary, Func: "max"}},
		{G.Must(G.MinBetween(a, b)), graph.Info{Class: graph.Binary, Func: "min"}},
		{G.Must(G.Reshape(a, tensor.Shape{4})), graph.Info{Class: graph.Reshape}},
		{G.Must(G.Sum(a, 0)), graph.Info{Class: graph.Linear, Func: "sum"}},
		{G.Must(G.Transpose(a)), graph.Info{Class: graph.Linear}},
		{G.Must(G.Slice(a, G.S(0))), graph.Info{Class: graph.Linear}},
		{G.Must(G.Concat(0, a, b)), graph.Info{Class: graph.Linear, Func: "all"}},
		{G.Must(G.Mul(a, v)), graph.Info{Class: graph.Bilinear}},
		{G.Must(G.Mul(a, b)), graph.Info{Class: graph.MatMul}},
		{grads[0], graph.Info{Class: graph.MatMul, TransB: true}},
		{grads[1], graph.Info{Class: graph.MatMul, TransA: true}},
		{G.Must(G.SoftMax(a)), graph.Info{Class: graph.Softmax, Axes: []int{1}}},
		{G.Must(G.LogSoftMax(b, 0)), graph.Info{Class: graph.Softmax, Func: "log", Axes: []int{0}}},
		{G.Must(G.Max(a, 1)), graph.Info{Class: graph.Max, Axes: []int{1}}},
		{G.Must(G.MaxPool2D(image, tensor.Shape{2, 3}, []int{0, 1}, []int{1, 2})), graph.Info{Class: graph.MaxPool,
			Window: graph.Window{Size: [2]int{2, 3}, Stride: [2]int{1, 2}, Pad: [2]int{0, 1}}}},
		{G.Must(G.Dropout(a, 0.5)), graph.Info{Class: graph.Dropout}},
		{G.Must(testop.Scale(1).Apply(a)), graph.Info{Class: graph.Opaque}},
	} {
		if got := graph.Describe(&graph.Node{Op: c.node.Op(), Form: values.Form{Shape: c.node.Shape()}}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%v: got %+v, want %+v", c.node.Op(), got, c.want)
		}
	}
}
