package networks

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

const classes = 10

// first applies the AtStart hook if layer is the first of its loop.
func (b *builder) first(layer int, x *G.Node) *G.Node {
	if layer > 0 {
		return x
	}
	return hooked(b.AtStart, x)
}

// convnet takes 16 images of 1×28×28 through three convolutions, each with Rectify and a
// 2×2 max pool, and two dense layers.
func convnet(b *builder) *G.Node {
	h := b.data("x", b.batch(16), 1, 28, 28)
	for layer, channels := range []int{32, 64, 128} {
		h = b.activate(G.Rectify, b.first(layer, b.convolve(h, b.width(channels))))
		h = G.Must(G.MaxPool2D(h, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	}
	return b.dense(b.activate(G.Rectify, b.dense(flatten(h), b.width(625))), classes)
}

// resnet takes 8 images of 3×16×16 through a convolution, six residual blocks of two
// convolutions with BatchNorm and Rectify, and a dense layer.
func resnet(b *builder) *G.Node {
	channels := b.width(16)
	h := hooked(b.AtStart, b.convolve(b.data("x", b.batch(8), 3, 16, 16), channels))
	for range 6 {
		branch := b.activate(G.Rectify, b.batchNorm(b.convolve(h, channels)))
		h = b.activate(G.Rectify, add(h, b.batchNorm(b.convolve(branch, channels))))
	}
	return b.dense(flatten(h), classes)
}

// deep takes 32 rows of 128 through layers of h + tanh(dense(h)).
func deep(b *builder, layers int) *G.Node {
	width := b.width(128)
	h := b.data("x", b.batch(32), width)
	for layer := range layers {
		h = b.first(layer, add(h, b.activate(G.Tanh, b.dense(h, width))))
	}
	return h
}

// lstm runs 20 steps on 32 rows of 64 features, with 128 hidden units and no biases, from
// random states. It predicts its last hidden state.
func lstm(b *builder) *G.Node {
	const steps, features, gates = 20, 64, 4
	batch, width := b.batch(32), b.width(128)
	var fromInput, fromHidden [gates]*G.Node
	for k := range gates {
		fromInput[k], fromHidden[k] = b.weights(features, features, width), b.weights(width, width, width)
	}
	hidden, cell := b.data("hidden", batch, width), b.data("cell", batch, width)
	for step := range steps {
		x := b.data(fmt.Sprint("x", step), batch, features)
		gate := func(k int, squash Layer) *G.Node {
			return G.Must(squash(add(G.Must(G.Mul(x, fromInput[k])), G.Must(G.Mul(hidden, fromHidden[k])))))
		}
		in, forget, candidate, out := gate(0, G.Sigmoid), gate(1, G.Sigmoid), gate(2, G.Tanh), gate(3, G.Sigmoid)
		cell = b.first(step, add(times(forget, cell), times(in, candidate)))
		hidden = times(out, G.Must(G.Tanh(cell)))
	}
	return hidden
}

// attention takes 64 tokens of 128 through four blocks of one-head self-attention and a
// Rectify layer four times as wide, both residual.
func attention(b *builder) *G.Node {
	width := b.width(128)
	scale := G.NewConstant(values.Form{Dtype: b.Dtype, Scalar: true}.New([]float64{1 / math.Sqrt(float64(width))}))
	h := b.data("x", b.batch(64), width)
	for block := range 4 {
		query, key, value := b.linear(h, width), b.linear(h, width), b.linear(h, width)
		scores := times(G.Must(G.Mul(query, G.Must(G.Transpose(key)))), scale)
		h = b.first(block, add(h, b.linear(G.Must(G.Mul(G.Must(G.SoftMax(scores)), value)), width)))
		h = add(h, b.dense(b.activate(G.Rectify, b.dense(h, 4*width)), width))
	}
	return h
}
