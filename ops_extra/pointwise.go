package ops_extra

import (
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// derivatives is a smooth function of one number, then its first derivative,
// and as many further ones as are known. Each sets out[i] from x[i].
type derivatives []func(out, x []float64)

// each applies f to every element.
func each(f func(float64) float64) func(out, x []float64) {
	return func(out, x []float64) {
		for i, v := range x {
			out[i] = f(v)
		}
	}
}

// applyPointwise applies f to each element of x. name is that of the exported function.
func applyPointwise(name string, f derivatives, x *G.Node) (*G.Node, error) {
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	o := pointwiseOp(name, f, 0, x.Shape())
	o.goFormat = "ops_extra." + name + "(%[1]s)"
	o.again = func(in G.Nodes) (*G.Node, error) { return applyPointwise(name, f, in[0]) }
	return apply(o, x)
}

// pointwiseOp gives f[0] of its first operand, times a number of further
// operands: each differentiation adds one, its upstream.
func pointwiseOp(name string, f derivatives, factors int, shape tensor.Shape) *op {
	o := &op{
		name: name, in: slices.Repeat(shapes(shape), 1+factors), out: shape,
		forward: total(func(out []float64, in [][]float64) {
			f[0](out, in[0])
			for _, factor := range in[1:] {
				multiply(out, out, factor, 1)
			}
		}),
	}
	if len(f) == 1 {
		return o
	}
	o.gradient = func(in []*term, _, up *term) []*term {
		next := pointwiseOp("gradient of "+name, f[1:], factors+1, shape)
		grads := []*term{next.of(append(slices.Clone(in), up)...)}
		for i := 1; i < len(in); i++ {
			args := slices.Clone(in)
			args[i] = up
			grads = append(grads, o.of(args...))
		}
		return grads
	}
	return o
}
