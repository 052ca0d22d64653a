package ops_extra

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
)

// Sparsemax returns the probabilities that are nearest to x along an axis. Unlike
// [SoftMax], it gives exact zeros. A negative axis counts from the last.
//
// G.Sparsemax is right only along the last axis of a vector or a matrix, and only
// on the TapeMachine.
func Sparsemax(x *G.Node, axis int) (*G.Node, error) {
	axis, err := checkAxis("Sparsemax", x, axis)
	if err != nil {
		return nil, err
	}
	name, shape := fmt.Sprintf("Sparsemax(axis=%d)", axis), x.Shape()
	l := lanesAlong(shape, axis)
	o := laneOp(name, l, shape, 1, func(_ int, out []float64, in [][]float64) { project(out, in[0]) })
	back := laneOp("gradient of "+name, l, shape, 2, func(_ int, out []float64, in [][]float64) { centerOnSupport(out, in[0], in[1]) })
	o.gradient = func(_ []*term, out, up *term) []*term { return []*term{back.of(out, up)} }
	back.gradient = func(in []*term, _, up *term) []*term { return []*term{nil, back.of(in[0], up)} }
	o.goFormat = fmt.Sprintf("ops_extra.Sparsemax(%%[1]s, %d)", axis)
	o.again = func(in G.Nodes) (*G.Node, error) { return Sparsemax(in[0], axis) }
	return apply(o, x)
}

// project sets p to max(x-threshold, 0), for the threshold at which that sums to 1.
// It measures from the largest element, so that a common offset costs no digits.
func project(p, x []float64) {
	copy(p, x)
	slices.Sort(p)
	largest, threshold, mass := slices.Max(x), math.Inf(-1), 0.0
	for k, v := range slices.Backward(p) {
		mass += v - largest
		threshold = max(threshold, (mass-1)/float64(len(p)-k))
	}
	for k, v := range x {
		p[k] = max(v-largest-threshold, 0)
	}
}

// centerOnSupport sets out to u less its mean where p is not 0, and to 0 elsewhere.
func centerOnSupport(out, p, u []float64) {
	var sum, count float64
	for k, weight := range p {
		if weight != 0 {
			sum, count = sum+u[k], count+1
		}
	}
	for k, weight := range p {
		out[k] = 0
		if weight != 0 {
			out[k] = u[k] - sum/count
		}
	}
}
