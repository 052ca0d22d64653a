package ops_extra

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// DivNoNan returns x/y, and 0 where y is 0. Both gradients are exactly 0 there.
// x and y have one shape, or either is a scalar.
func DivNoNan(x, y *G.Node) (*G.Node, error) {
	const name = "DivNoNan"
	if err := checkFloats(name, x, y); err != nil {
		return nil, err
	}
	if len(x.Shape()) > 0 && len(y.Shape()) > 0 {
		if err := checkSameShape(name, x, y); err != nil {
			return nil, err
		}
	}
	return apply(divNoNanOp(x.Shape(), y.Shape()), x, y)
}

func divNoNanOp(x, y tensor.Shape) *op {
	shape := x
	if len(x) == 0 {
		shape = y
	}
	// A scalar operand takes part in every element, so its gradient is their sum.
	sumTo := func(operand tensor.Shape, grad *term) *term {
		if len(operand) == len(shape) {
			return grad
		}
		return sumOp(lanes{1, shape.TotalSize(), 1}, shape, operand).of(grad)
	}
	return &op{
		name: "DivNoNan", in: shapes(x, y), out: shape,
		forward: total(divide[float64]), forward32: divide[float32],
		gradient: func(in []*term, out, up *term) []*term {
			overY := divNoNanOp(shape, y)
			// (x/y)/y stays in range where y² would not. Dividing last gives 0
			// at y = 0 whatever the upstream is.
			dy := overY.of(productOp(-1, shape).of(up, out), in[1])
			return []*term{sumTo(x, overY.of(up, in[1])), sumTo(y, dy)}
		},
		goFormat: "ops_extra.DivNoNan(%[1]s, %[2]s)",
		again:    func(in G.Nodes) (*G.Node, error) { return DivNoNan(in[0], in[1]) },
	}
}

func divide[T float](out []T, in [][]T) {
	x, y := in[0], in[1]
	xStep, yStep := bit(len(x) > 1), bit(len(y) > 1)
	for i := range out {
		if divisor := y[i*yStep]; divisor != 0 {
			out[i] = x[i*xStep] / divisor
		}
	}
}
