package ops_extra

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
)

// LogSumExp returns log(Σ exp(x)) along an axis, without overflow. The result
// lacks that axis. A negative axis counts from the last.
func LogSumExp(x *G.Node, axis int) (*G.Node, error) {
	axis, err := checkAxis("LogSumExp", x, axis)
	if err != nil {
		return nil, err
	}
	shape := x.Shape()
	name := fmt.Sprintf("LogSumExp(axis=%d)", axis)
	l, reduced := lanesAlong(shape, axis), withoutAxis(shape, axis)
	return apply(&op{
		name: name, in: shapes(shape), out: reduced,
		forward:   total(func(out []float64, in [][]float64) { logSumExp(l, out, in) }),
		forward32: func(out []float32, in [][]float32) { logSumExp(l, out, in) },
		// exp(x-out) would be cheaper, but a large out has lost the digits that it needs.
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{scaleOp(l, shape, reduced).of(softmaxOp("gradient of "+name, l, shape).of(in[0]), up)}
		},
		goFormat: fmt.Sprintf("ops_extra.LogSumExp(%%[1]s, %d)", axis),
		again:    func(in G.Nodes) (*G.Node, error) { return LogSumExp(in[0], axis) },
	}, x)
}

func logSumExp[T float](l lanes, out []T, in [][]T) {
	e := make([]float64, l.length)
	eachLane(l, nil, in, func(lane int, _ []float64, in [][]float64) {
		top, rest := shiftedExp(e, in[0])
		out[lane] = T(in[0][top] + math.Log1p(rest))
	})
}
