package ops_extra

import (
	"slices"

	"gorgonia.org/tensor"
)

// reduction goes from a full tensor to one without some of its axes, in steps
// that each fold one run of neighbouring axes.
type reduction struct {
	full, reduced tensor.Shape
	steps         []lanes // at least one
}

// newReduction takes axes in increasing order.
func newReduction(full tensor.Shape, axes []int) reduction {
	r := reduction{full: full, reduced: full}
	for i, axis := range slices.Backward(axes) {
		l := lanesAlong(r.reduced, axis)
		if i+1 < len(axes) && axes[i+1] == axis+1 {
			l.length *= r.steps[len(r.steps)-1].length
			r.steps = r.steps[:len(r.steps)-1]
		}
		r.reduced, r.steps = withoutAxis(r.reduced, axis), append(r.steps, l)
	}
	if len(axes) == 0 {
		r.steps = []lanes{{1, 1, full.TotalSize()}}
	}
	return r
}

// fold fills the reduced out from the full x, by applying step along each run.
func (r reduction) fold(out, x []float64, step func(l lanes, out, x []float64)) {
	last := len(r.steps) - 1
	for _, l := range r.steps[:last] {
		next := make([]float64, l.outer*l.inner)
		step(l, next, x)
		x = next
	}
	step(r.steps[last], out, x)
}

// spread fills the full out by repeating the reduced x.
func (r reduction) spread(out, x []float64) {
	for _, l := range slices.Backward(r.steps[1:]) {
		next := make([]float64, l.outer*l.length*l.inner)
		repeatLanes(l, next, x)
		x = next
	}
	repeatLanes(r.steps[0], out, x)
}

// sumAndSpread returns both directions, times a weight. Each is the other's gradient.
func (r reduction) sumAndSpread(sumName, spreadName string, weight float64) (sum, spread *op) {
	scale := func(out []float64) {
		for i := range out {
			out[i] *= weight
		}
	}
	sum = &op{
		name: sumName, in: shapes(r.full), out: r.reduced,
		forward:  total(func(out []float64, in [][]float64) { r.fold(out, in[0], sumLanes); scale(out) }),
		gradient: func(_ []*term, _, up *term) []*term { return []*term{spread.of(up)} },
	}
	spread = &op{
		name: spreadName, in: shapes(r.reduced), out: r.full,
		forward:  total(func(out []float64, in [][]float64) { r.spread(out, in[0]); scale(out) }),
		gradient: func(_ []*term, _, up *term) []*term { return []*term{sum.of(up)} },
	}
	return sum, spread
}

func maxOp(name string, r reduction) *op {
	_, spread := r.sumAndSpread("sum for "+name, "gradient of "+name, 1)
	shares := &op{
		name: "shares of " + name, in: shapes(r.full), out: r.full,
		forward:  total(func(out []float64, in [][]float64) { r.shares(out, in[0]) }),
		gradient: noGradient,
	}
	return &op{
		name: name, in: shapes(r.full), out: r.reduced,
		forward: total(func(out []float64, in [][]float64) { r.fold(out, in[0], maxLanes) }),
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{productOp(1, r.full).of(shares.of(in[0]), spread.of(up))}
		},
	}
}

// shares gives 1/n to each of the n largest elements of a group, and 0 to the rest.
func (r reduction) shares(out, x []float64) {
	group, repeated := make([]float64, r.reduced.TotalSize()), make([]float64, len(x))
	r.fold(group, x, maxLanes)
	r.spread(repeated, group)
	for i, v := range x {
		out[i] = float64(bit(v == repeated[i]))
	}
	r.fold(group, out, sumLanes)
	r.spread(repeated, group)
	for i, ties := range repeated {
		out[i] /= ties
	}
}

func maxLanes(l lanes, out, x []float64) {
	for o := range l.outer {
		largest := out[o*l.inner:][:l.inner]
		copy(largest, x[o*l.length*l.inner:])
		for k := 1; k < l.length; k++ {
			for i, v := range x[(o*l.length+k)*l.inner:][:len(largest)] {
				largest[i] = max(largest[i], v)
			}
		}
	}
}
