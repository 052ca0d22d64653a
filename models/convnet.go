package models

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// ConvNet is an image classifier: convolution, Relu, 2×2 average pooling,
// convolution, GELU, global average pooling and a dense layer. It returns the
// mean cross-entropy. It takes:
//
//   - images (batch, channels, height, width)
//   - for each convolution, filters (out, in, height, width) and a bias (out)
//   - the dense layer's matrix and bias
//   - integer labels (batch)
//
// A convolution has stride 1, and pads by half its filter's size, rounded down.
//
// The LispMachine can run its graph only once, because G.Conv2d gives an error
// on a second run.
func ConvNet(inputs G.Nodes) (G.Nodes, error) {
	return build("ConvNet", inputs, 8, func() G.Nodes {
		h := G.Must(ops_extra.Relu(convolve(inputs[0], inputs[1], inputs[2])))
		h = G.Must(ops_extra.AveragePool2D(h, tensor.Shape{2, 2}, nil, []int{2, 2}))
		h = G.Must(ops_extra.GELU(convolve(h, inputs[3], inputs[4])))
		h = G.Must(ops_extra.GlobalAveragePool2D(h))
		h = G.Must(G.Reshape(h, h.Shape()[:2]))
		return mean(crossEntropy(dense(h, inputs[5], inputs[6]), inputs[7]))
	})
}

// convolve must be the only reader of x and of filters: on the LispMachine,
// G.Conv2d overwrites their gradients where it should add to them.
func convolve(x, filters, bias *G.Node) *G.Node {
	if filters.Dims() != 4 {
		panic("filters need the axes (out, in, height, width)")
	}
	kernel := filters.Shape()[2:]
	y := G.Must(G.Conv2d(x, filters, kernel, []int{kernel[0] / 2, kernel[1] / 2}, []int{1, 1}, []int{1, 1}))
	return G.Must(ops_extra.BiasAddChannelsFirst(y, bias))
}

func convNetInputs(s *sampler, n int) []G.Value {
	const batch, channels, height, width, side = 2, 2, 4, 6, 3
	first, second, classes := n+1, n+2, n+1
	return []G.Value{
		s.signed(batch, channels, height, width),
		s.weights(channels*side*side, first, channels, side, side), s.bias(first),
		s.weights(first*side*side, second, first, side, side), s.bias(second),
		s.matrix(second, classes), s.bias(classes),
		s.labels(batch, classes),
	}
}
