package adapter_test

import (
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

func TestGradientOfNamesTheForwardFunction(t *testing.T) {
	x := G.NewTensor(G.NewGraph(), G.Float64, 4, G.WithShape(1, 1, 2, 2), G.WithName("x"))
	pooled := G.Must(G.MaxPool2D(x, tensor.Shape{1, 2}, []int{0, 0}, []int{1, 1}))
	grads, err := G.Grad(G.Must(G.Sum(pooled)), x)
	if err != nil {
		t.Fatal(err)
	}
	if got := adapter.GradientOf(grads[0].Op()); got != "MaxPool2D" {
		t.Errorf("got %q for the gradient op", got)
	}
	if got := adapter.GradientOf(pooled.Op()); got != "" {
		t.Errorf("got %q for the forward op", got)
	}
}
