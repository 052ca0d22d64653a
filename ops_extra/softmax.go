package ops_extra

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// SoftMax returns exp(x)/Σ exp(x) along an axis, without overflow. A negative
// axis counts from the last.
//
// G.SoftMax can give NaN for masked or large rows, and has a wrong gradient when
// the LispMachine runs a graph again. G.Log of it changes its value for every other reader.
func SoftMax(x *G.Node, axis int) (*G.Node, error) {
	axis, err := checkAxis("SoftMax", x, axis)
	if err != nil {
		return nil, err
	}
	o := softmaxOp(fmt.Sprintf("SoftMax(axis=%d)", axis), lanesAlong(x.Shape(), axis), x.Shape())
	o.goFormat = fmt.Sprintf("ops_extra.SoftMax(%%[1]s, %d)", axis)
	o.again = func(in G.Nodes) (*G.Node, error) { return SoftMax(in[0], axis) }
	return apply(o, x)
}

// shiftedExp finds the largest element x[top] and sets e[k] to exp(x[k]-x[top]).
// rest is the sum of e without the 1 at top, which would swamp a small sum.
func shiftedExp(e, x []float64) (top int, rest float64) {
	top = argmax(x)
	largest := x[top]
	exps(e, x, largest)
	if math.IsInf(largest, 0) { // equal infinities are a tie, though their difference is NaN
		for k, v := range x {
			if v == largest {
				e[k] = 1
			}
		}
	}
	one := e[top] // or NaN, which must reach the sum
	e[top] = 0
	rest = sum(e) + (one - 1)
	e[top] = one
	return top, rest
}

// argmax is two loops because the compiler turns the plain one into conditional
// moves, each waiting for the last, where a branch is nearly always predicted.
func argmax(x []float64) (top int) {
	for k := 1; k < len(x); k++ {
		for largest := x[top]; !(x[k] > largest); {
			if k++; k == len(x) {
				return top
			}
		}
		top = k
	}
	return top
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
	o := laneOp(name, l, shape, 1, func(_ int, out []float64, in [][]float64) { softmax(out, in[0]) })
	o.gradient = func(_ []*term, out, up *term) []*term {
		return []*term{softmaxGradientOp("gradient of "+name, l, shape).of(out, up)}
	}
	return o
}

// softmaxGradientOp gives p·(u-ū), for a softmax p and an upstream u whose mean
// under p is ū. Its own gradient with respect to p is (u-ū)·(v-v̄), for an upstream v.
func softmaxGradientOp(name string, l lanes, shape tensor.Shape) *op {
	first := laneOp(name, l, shape, 2, func(_ int, out []float64, in [][]float64) {
		timesDeviation(out, in[0], in[0], in[1])
	})
	second := laneOp("gradient of "+name, l, shape, 3, func(_ int, out []float64, in [][]float64) {
		for k := range out {
			out[k] = 1
		}
		timesDeviation(out, out, in[0], in[1])
		timesDeviation(out, out, in[0], in[2])
	})
	first.gradient = func(in []*term, _, up *term) []*term {
		return []*term{second.of(in[0], in[1], up), first.of(in[0], up)}
	}
	return first
}

// timesDeviation sets out to factor·(u-ū), where ū is the mean of u weighted by p.
func timesDeviation(out, factor, p, u []float64) {
	out, factor, u = out[:len(p)], factor[:len(p)], u[:len(p)]
	// Where one weight is nearly 1, u-ū cancels there unless measured from it.
	origin := 0.0
	if k := slices.IndexFunc(p, func(weight float64) bool { return weight > 0.5 }); k >= 0 {
		origin = u[k]
	}
	var mean, weights float64
	for k, weight := range p {
		mean += weight * (u[k] - origin)
		weights += weight
	}
	mean /= weights
	for k := range out {
		out[k] = factor[k] * (u[k] - origin - mean)
	}
}
