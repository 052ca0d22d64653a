package networks

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// builder adds layers to a graph. Its methods panic on an error.
type builder struct {
	Config
	graph      *G.ExprGraph
	rng        *rand.Rand
	learnables G.Nodes
}

// smallDeviation is the spread of a bias about 0, and of BatchNorm's scale about 1.
const smallDeviation = 0.1

func scaled(size int, factor float64) int {
	return max(2, int(math.Round(float64(size)*cmp.Or(factor, 1))))
}

func (b *builder) width(standard int) int { return scaled(standard, b.Width) }
func (b *builder) batch(standard int) int { return scaled(standard, b.Batch) }

func hooked(hook Layer, x *G.Node) *G.Node {
	if hook == nil {
		return x
	}
	return G.Must(hook(x))
}

func (b *builder) activate(standard Layer, x *G.Node) *G.Node {
	if b.Activation != nil {
		return G.Must(b.Activation(x))
	}
	return G.Must(standard(x))
}

func (b *builder) normal(name string, mean, deviation float64, shape []int) *G.Node {
	data := make([]float64, values.Size(shape))
	for i := range data {
		data[i] = mean + deviation*b.rng.NormFloat64()
	}
	return G.NodeFromAny(b.graph, values.Form{Dtype: b.Dtype, Shape: shape}.New(data), G.WithName(name))
}

func (b *builder) data(name string, shape ...int) *G.Node { return b.normal(name, 0, 1, shape) }

func (b *builder) learnable(mean, deviation float64, shape ...int) *G.Node {
	position := len(b.learnables)
	w := b.normal(fmt.Sprint("w", position), mean, deviation, shape)
	b.learnables = append(b.learnables, w)
	if b.OnWeight != nil {
		return G.Must(b.OnWeight(position, w))
	}
	return w
}

func (b *builder) weights(fanIn int, shape ...int) *G.Node {
	return b.learnable(0, 1/math.Sqrt(float64(fanIn)), shape...)
}

// linear multiplies x by new weights.
func (b *builder) linear(x *G.Node, width int) *G.Node {
	fanIn := x.Shape()[1]
	return G.Must(G.Mul(x, b.weights(fanIn, fanIn, width)))
}

func (b *builder) dense(x *G.Node, width int) *G.Node {
	return G.Must(G.BroadcastAdd(b.linear(x, width), b.learnable(0, smallDeviation, 1, width), nil, []byte{0}))
}

// convolve is a 3×3 convolution with padding 1 and no bias.
func (b *builder) convolve(x *G.Node, channels int) *G.Node {
	in := x.Shape()[1]
	filters := b.weights(in*3*3, channels, in, 3, 3)
	return G.Must(G.Conv2d(x, filters, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
}

func (b *builder) batchNorm(x *G.Node) *G.Node {
	const momentum, epsilon = 0.9, 1e-5
	channels := x.Shape()[1]
	scale := b.learnable(1, smallDeviation, 1, channels, 1, 1)
	bias := b.learnable(0, smallDeviation, 1, channels, 1, 1)
	y, _, _, _, err := G.BatchNorm(x, scale, bias, momentum, epsilon)
	return G.Must(y, err)
}

func flatten(x *G.Node) *G.Node {
	rows := x.Shape()[0]
	return G.Must(G.Reshape(x, tensor.Shape{rows, x.Shape().TotalSize() / rows}))
}

func add(x, y *G.Node) *G.Node   { return G.Must(G.Add(x, y)) }
func times(x, y *G.Node) *G.Node { return G.Must(G.HadamardProd(x, y)) }
