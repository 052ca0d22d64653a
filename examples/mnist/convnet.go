package main

import (
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// dropout is the layer under test. Each layer of a net gets its own seed.
type dropout func(x *G.Node, p float64, seed uint64) (*G.Node, error)

// gorgoniaDropout has no use for the seed: it takes one from the clock.
func gorgoniaDropout(x *G.Node, p float64, _ uint64) (*G.Node, error) { return G.Dropout(x, p) }

// convnet builds two convolutions and a dense layer in float32, on a batch of
// images shaped (n, 1, 28, 28). It returns the mean cross-entropy and the weights.
func convnet(images, labels *tensor.Dense, drop dropout) (cost *G.Node, weights G.Nodes, err error) {
	g := G.NewGraph()
	random := rand.New(rand.NewPCG(1, 2))
	weight := func(name string, fanIn int, shape ...int) *G.Node {
		values := make([]float32, tensor.Shape(shape).TotalSize())
		for i := range values {
			values[i] = float32(random.NormFloat64() * math.Sqrt(2/float64(fanIn)))
		}
		w := G.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), G.WithName(name))
		weights = append(weights, w)
		return w
	}

	const features = 16 * 7 * 7
	x := G.NodeFromAny(g, images, G.WithName("images"))
	for i, filters := range []*G.Node{weight("conv1", 9, 8, 1, 3, 3), weight("conv2", 8*9, 16, 8, 3, 3)} {
		x = G.Must(G.Conv2d(x, filters, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		x = G.Must(G.Rectify(x))
		x = G.Must(G.MaxPool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
		if x, err = drop(x, 0.2, uint64(i)); err != nil {
			return nil, nil, err
		}
	}
	x = G.Must(G.Reshape(x, tensor.Shape{images.Shape()[0], features}))
	logits := G.Must(G.Mul(x, weight("dense", features, features, 10)))
	losses, _, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(logits, G.NodeFromAny(g, labels, G.WithName("labels")))
	if err != nil {
		return nil, nil, err
	}
	cost, err = G.Mean(losses)
	return cost, weights, err
}
