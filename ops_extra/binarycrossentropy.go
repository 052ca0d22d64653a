package ops_extra

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const binaryName = "BinaryCrossEntropyWithLogits"

// BinaryCrossEntropyWithLogits returns -t·log(σ(x)) - (1-t)·log(1-σ(x)) for each
// logit x and target t, finite for logits of any size. The targets are floats
// with the shape of logits, usually from 0 to 1, and get a gradient too.
func BinaryCrossEntropyWithLogits(logits, targets *G.Node) (*G.Node, error) {
	if err := checkFloats(binaryName, logits, targets); err != nil {
		return nil, err
	}
	if err := checkSameShape(binaryName, logits, targets); err != nil {
		return nil, err
	}
	shape := logits.Shape()
	return apply(&op{
		name: binaryName, in: shapes(shape, shape), out: shape,
		forward: total(func(out []float64, in [][]float64) {
			tails(out, in[0])
			for i, x := range in[0] {
				out[i] = weigh(float64(bit(x >= 0))-in[1][i], x) + math.Log1p(out[i])
			}
		}),
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{binaryGradientOp(shape).of(in[0], in[1], up), productOp(-1, shape).of(in[0], up)}
		},
		goFormat: "ops_extra." + binaryName + "(%[1]s, %[2]s)",
		again:    func(in G.Nodes) (*G.Node, error) { return BinaryCrossEntropyWithLogits(in[0], in[1]) },
	}, logits, targets)
}

// binaryGradientOp gives (σ(x)-t)·upstream.
func binaryGradientOp(shape tensor.Shape) *op {
	const name = "gradient of " + binaryName
	o := &op{
		name: name, in: shapes(shape, shape, shape), out: shape,
		forward: total(func(out []float64, in [][]float64) {
			tails(out, in[0])
			for i, x := range in[0] {
				// σ(x) is 0 or 1 plus a tail, and adding the tail last keeps it.
				e, step := out[i], float64(bit(x >= 0))
				out[i] = (step - in[1][i] + (1-2*step)*e/(1+e)) * in[2][i]
			}
		}),
	}
	o.gradient = func(in []*term, _, up *term) []*term {
		slope := pointwiseOp("gradient of "+name, derivatives{each(sigmoidSlope)}, 2, shape)
		return []*term{slope.of(in[0], in[2], up), productOp(-1, shape).of(in[2], up), o.of(in[0], in[1], up)}
	}
	return o
}

// tails sets out to exp(-|x|), which cannot overflow.
func tails(out, x []float64) {
	for i, v := range x {
		out[i] = -math.Abs(v)
	}
	exps(out, out, 0)
}

func sigmoidSlope(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	return e / ((1 + e) * (1 + e))
}
