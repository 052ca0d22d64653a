package ops_extra

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// BatchNormEval is batch normalisation with given statistics, as in eval mode:
// (x-mean)/√(variance+epsilon)·scale + bias. x has the axes (batch, channels, …),
// and each of the others is a vector with an element for each channel. All five
// get a gradient. It has no second derivatives.
//
// In eval mode, G.BatchNorm has a wrong gradient for images.
func BatchNormEval(x, scale, bias, mean, variance *G.Node, epsilon float64) (*G.Node, error) {
	name := fmt.Sprintf("BatchNormEval(epsilon=%v)", epsilon)
	if err := checkFloats(name, x, scale, bias, mean, variance); err != nil {
		return nil, err
	}
	if !(epsilon > 0) || math.IsInf(epsilon, 1) {
		return nil, invalid(name, "epsilon must be positive and finite; try 1e-5")
	}
	shape := x.Shape()
	if len(shape) < 2 {
		return nil, invalid(name, "%s has shape %v; give it the axes (batch, channels, …)", x.Name(), shape)
	}
	for _, n := range []*G.Node{scale, bias, mean, variance} {
		if len(n.Shape()) != 1 || n.Shape()[0] != shape[1] {
			return nil, invalid(name, "%s has shape %v; give it shape (%d), to match axis 1 of %v", n.Name(), n.Shape(), shape[1], shape)
		}
	}
	channels := tensor.Shape{shape[1]}
	b := batchNorm{name, shape, channels, lanesAlong(shape, 1), epsilon}
	return apply(&op{
		name: name, in: shapes(shape, channels, channels, channels, channels), out: shape,
		forward: total(b.forward), gradient: b.gradient,
		goFormat: "ops_extra.BatchNormEval(%[1]s, %[2]s, %[3]s, %[4]s, %[5]s, " + goFloat(epsilon) + ")",
		again:    func(in G.Nodes) (*G.Node, error) { return BatchNormEval(in[0], in[1], in[2], in[3], in[4], epsilon) },
	}, x, scale, bias, mean, variance)
}

type batchNorm struct {
	name            string
	shape, channels tensor.Shape
	planes          lanes
	epsilon         float64
}

// eachPlane visits the elements from and to of each channel of each example, with
// the channel's 1/√(variance+epsilon).
func (b batchNorm) eachPlane(variance []float64, visit func(channel, from, to int, inverse float64)) {
	l := b.planes
	for channel, v := range variance {
		inverse := 1 / math.Sqrt(v+b.epsilon)
		for example := range l.outer {
			from := (example*l.length + channel) * l.inner
			visit(channel, from, from+l.inner, inverse)
		}
	}
}

func (b batchNorm) forward(out []float64, in [][]float64) {
	x, scale, bias, mean := in[0], in[1], in[2], in[3]
	b.eachPlane(in[4], func(c, from, to int, inverse float64) {
		for i := from; i < to; i++ {
			out[i] = (x[i]-mean[c])*inverse*scale[c] + bias[c]
		}
	})
}

func (b batchNorm) gradient(in []*term, _, up *term) []*term {
	name := "gradient of " + b.name
	dx := &op{
		name: name, key: "x", in: shapes(b.shape, b.channels, b.channels), out: b.shape,
		forward: total(func(out []float64, in [][]float64) {
			b.eachPlane(in[2], func(c, from, to int, inverse float64) {
				for i := from; i < to; i++ {
					out[i] = in[0][i] * in[1][c] * inverse
				}
			})
		}),
	}
	// The others are each a function of two sums over the channel: that of the
	// upstream, and that of the upstream times x-mean.
	perChannel := func(key string, f func(plain, centered, scale, inverse float64) float64) *term {
		o := &op{
			name: name, key: key, in: shapes(b.shape, b.shape, b.channels, b.channels, b.channels), out: b.channels,
			forward: total(func(out []float64, in [][]float64) {
				x, up, scale, mean := in[0], in[1], in[2], in[3]
				b.eachPlane(in[4], func(c, from, to int, inverse float64) {
					centered := 0.0
					for i := from; i < to; i++ {
						centered += up[i] * (x[i] - mean[c])
					}
					out[c] += f(sum(up[from:to]), centered, scale[c], inverse)
				})
			}),
		}
		return o.of(in[0], up, in[1], in[3], in[4])
	}
	return []*term{
		dx.of(up, in[1], in[4]),
		perChannel("scale", func(_, centered, _, inverse float64) float64 { return centered * inverse }),
		perChannel("bias", func(plain, _, _, _ float64) float64 { return plain }),
		perChannel("mean", func(plain, _, scale, inverse float64) float64 { return -plain * scale * inverse }),
		perChannel("variance", func(_, centered, scale, inverse float64) float64 {
			return -centered * scale * inverse * inverse * inverse / 2
		}),
	}
}
