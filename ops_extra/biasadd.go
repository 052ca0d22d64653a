package ops_extra

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// BiasAdd adds the vector bias along the last axis of x.
func BiasAdd(x, bias *G.Node) (*G.Node, error) {
	const name = "BiasAdd"
	if err := checkFloats(name, x, bias); err != nil {
		return nil, err
	}
	if len(x.Shape()) == 0 {
		return nil, invalid(name, "%s is a scalar, which has no channels; use G.Add", x.Name())
	}
	return addBias(name, x, bias, len(x.Shape())-1)
}

// BiasAddChannelsFirst adds the vector bias along axis 1 of x, which has the
// shape (batch, channels, …) of G.Conv2d's output.
func BiasAddChannelsFirst(x, bias *G.Node) (*G.Node, error) {
	const name = "BiasAddChannelsFirst"
	if err := checkFloats(name, x, bias); err != nil {
		return nil, err
	}
	if len(x.Shape()) < 2 {
		return nil, invalid(name, "%s has shape %v; give it the axes (batch, channels, …)", x.Name(), x.Shape())
	}
	return addBias(name, x, bias, 1)
}

func addBias(name string, x, bias *G.Node, axis int) (*G.Node, error) {
	shape, channels := x.Shape(), bias.Shape()
	if len(channels) != 1 || channels[0] != shape[axis] {
		return nil, invalid(name, "the bias has shape %v; give it shape (%d), to match axis %d of %v", channels, shape[axis], axis, shape)
	}
	l := lanesAlong(shape, axis)
	return apply(&op{
		name: name, in: shapes(shape, channels), out: shape,
		forward:   total(func(out []float64, in [][]float64) { addChannels(l, out, in[0], in[1]) }),
		forward32: func(out []float32, in [][]float32) { addChannels(l, out, in[0], in[1]) },
		gradient: func(_ []*term, _, up *term) []*term {
			perChannel, from := up, shape
			if l.inner > 1 {
				from = tensor.Shape{l.outer, l.length}
				perChannel = sumOp(lanes{l.outer * l.length, l.inner, 1}, shape, from).of(up)
			}
			return []*term{up, sumOp(lanes{1, l.outer, l.length}, from, channels).of(perChannel)}
		},
		goFormat: "ops_extra." + name + "(%[1]s, %[2]s)",
		again:    func(in G.Nodes) (*G.Node, error) { return addBias(name, in[0], in[1], axis) },
	}, x, bias)
}

func addChannels[T float](l lanes, out, x, bias []T) {
	if l.inner == 1 {
		for at := 0; at < len(out); at += len(bias) {
			out, x := out[at:][:len(bias)], x[at:][:len(bias)]
			for i, b := range bias {
				out[i] = x[i] + b
			}
		}
		return
	}
	for plane := range l.outer * l.length {
		out, b := out[plane*l.inner:][:l.inner], bias[plane%l.length]
		for i, v := range x[plane*l.inner:][:len(out)] {
			out[i] = v + b
		}
	}
}
