package ops_extra

import "gorgonia.org/tensor"

// productOp multiplies two operands of one shape, and a constant.
func productOp(constant float64, shape tensor.Shape) *op {
	return &op{
		name: "Product", key: constant, in: shapes(shape, shape), out: shape,
		forward:   total(func(out []float64, in [][]float64) { multiply(out, in[0], in[1], constant) }),
		forward32: func(out []float32, in [][]float32) { multiply(out, in[0], in[1], float32(constant)) },
		gradient: func(in []*term, _, up *term) []*term {
			product := productOp(constant, shape)
			return []*term{product.of(up, in[1]), product.of(up, in[0])}
		},
	}
}

func multiply[T float](out, a, b []T, constant T) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = constant * a[i] * b[i]
	}
}

// weigh returns weight·x, and 0 for a weight of 0 even if x is infinite.
func weigh(weight, x float64) float64 {
	if weight == 0 {
		return 0
	}
	return weight * x
}
