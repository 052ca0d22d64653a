package ops_extra

import (
	"math"

	"gorgonia.org/tensor"
)

// shiftedExp finds the largest element x[top], and the sum of exp(x[k]-x[top])
// over all other k. Leaving out the top's own 1 keeps the digits of a small sum.
// Unless exps is nil, it gets each exponential.
func shiftedExp(exps, x []float64) (top int, rest float64) {
	largest := x[0]
	for k, v := range x {
		if v > largest {
			top, largest = k, v
		}
	}
	if math.IsNaN(largest) {
		rest = largest
	}
	for k, v := range x {
		e := 1.0
		if v != largest { // two equal infinities would give NaN
			e = math.Exp(v - largest)
		}
		if k != top {
			rest += e
		}
		if exps != nil {
			exps[k] = e
		}
	}
	return top, rest
}

// softmax fills p, and returns the index of its largest element and 1-p[top].
func softmax(p, x []float64) (top int, others float64) {
	top, rest := shiftedExp(p, x)
	scale := 1 / (1 + rest)
	for k := range p {
		p[k] *= scale
	}
	return top, rest * scale
}

// softmaxOp normalises each lane.
func softmaxOp(name string, l lanes, shape tensor.Shape) *op {
	return &op{
		name: name, key: l, in: shapes(shape), out: shape,
		forward: total(func(out []float64, in [][]float64) {
			l.eachLane(out, in, func(_ int, out []float64, in [][]float64) { softmax(out, in[0]) })
		}),
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{softmaxGradientOp(name, l, shape).of(in[0], up)}
		},
	}
}

// softmaxGradientOp takes the softmax's input and upstream.
func softmaxGradientOp(name string, l lanes, shape tensor.Shape) *op {
	return &op{
		name: "gradient of " + name, key: l, in: shapes(shape, shape), out: shape,
		forward: total(func(out []float64, in [][]float64) {
			l.eachLane(out, in, func(_ int, p []float64, in [][]float64) {
				top, _ := softmax(p, in[0])
				// Measuring from up[top] avoids cancellation where p[top] is nearly 1.
				up, mean := in[1], 0.0
				for k := range p {
					mean += p[k] * (up[k] - up[top])
				}
				for k := range p {
					p[k] *= up[k] - up[top] - mean
				}
			})
		}),
	}
}
