package main

import (
	"errors"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/examples/mnist/digits"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// convnet is two convolutions and a dense layer in float32, built as a layer library would:
// with Gorgonia's own Dropout and AveragePool2D.
type convnet struct {
	images, labels *G.Node
	logits, cost   *G.Node // the cost is the mean cross-entropy
	weights        G.Nodes
}

// newConvnet draws the weights from seed.
func newConvnet(batch int, seed uint64) (*convnet, error) {
	g := G.NewGraph()
	net := &convnet{
		images: G.NewTensor(g, G.Float32, 4, G.WithShape(batch, 1, digits.Side, digits.Side), G.WithName("images")),
		labels: G.NewVector(g, G.Int, G.WithShape(batch), G.WithName("labels")),
	}
	random := rand.New(rand.NewPCG(seed, 2))
	weight := func(name string, fanIn int, shape ...int) *G.Node {
		values := make([]float32, tensor.Shape(shape).TotalSize())
		for i := range values {
			values[i] = float32(random.NormFloat64() * math.Sqrt(2/float64(fanIn)))
		}
		w := G.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), G.WithName(name))
		net.weights = append(net.weights, w)
		return w
	}

	const features = 16 * 7 * 7
	x := net.images
	for _, filters := range []*G.Node{weight("conv1", 9, 8, 1, 3, 3), weight("conv2", 8*9, 16, 8, 3, 3)} {
		x = G.Must(G.Conv2d(x, filters, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		x = G.Must(G.Rectify(x))
		x = G.Must(G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
		x = G.Must(G.Dropout(x, 0.2))
	}
	x = G.Must(G.Reshape(x, tensor.Shape{batch, features}))
	net.logits = G.Must(G.Mul(x, weight("dense", features, features, 10)))
	losses, _, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(net.logits, net.labels)
	if err != nil {
		return nil, err
	}
	net.cost, err = G.Mean(losses)
	return net, err
}

// show gives the net batch number i of a set.
func (net *convnet) show(set *digits.Set, i int) error {
	images, labels := set.Batch(i, net.images.Shape()[0], 1, digits.Side, digits.Side)
	return errors.Join(G.Let(net.images, images), G.Let(net.labels, labels))
}
