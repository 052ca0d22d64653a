package ops_extra_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

func ExampleNewOp() {
	cube := ops_extra.NewOp("Cube",
		func(a ops_extra.Args) error {
			for i, x := range a.In[0] {
				a.Out[i] = x * x * x
			}
			return nil
		},
		func(a ops_extra.Args) error {
			for i, x := range a.In[0] {
				a.Grads[0][i] = 3 * x * x * a.Upstream[i]
			}
			return nil
		})

	g := G.NewGraph()
	x := G.NodeFromAny(g, tensor.New(tensor.WithBacking([]float32{1, 2, 3})), G.WithName("x"))
	cost := G.Must(G.Sum(G.Must(cube.Apply(x))))
	if err := G.NewLispMachine(g).RunAll(); err != nil {
		log.Fatal(err)
	}
	grad, err := x.Grad()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cost.Value(), grad.Data())
	// Output: 36 [3 12 27]
}

func ExampleSparseSoftmaxCrossEntropyWithLogits() {
	g := G.NewGraph()
	logits := G.NodeFromAny(g, tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{0, 0, 1e4, -1e4})), G.WithName("logits"))
	labels := G.NodeFromAny(g, tensor.New(tensor.WithBacking([]int{0, 1})), G.WithName("labels"))
	loss, backprop, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(logits, labels)
	if err != nil {
		log.Fatal(err)
	}
	if err := G.NewTapeMachine(g).RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f %v\n", loss.Value().Data(), backprop.Value().Data())
	// Output: [0.693 20000.000] [-0.5 0.5 1 -1]
}
