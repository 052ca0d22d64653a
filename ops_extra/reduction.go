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
func fold[T float](r reduction, out, x []T, step func(l lanes, out, x []T)) {
	last := len(r.steps) - 1
	for _, l := range r.steps[:last] {
		next := make([]T, l.outer*l.inner)
		step(l, next, x)
		x = next
	}
	step(r.steps[last], out, x)
}

// unfold fills the full out by repeating the reduced x.
func unfold[T float](r reduction, out, x []T) {
	for _, l := range slices.Backward(r.steps[1:]) {
		next := make([]T, l.outer*l.length*l.inner)
		repeatLanes(l, next, x)
		x = next
	}
	repeatLanes(r.steps[0], out, x)
}

// sumAndSpread returns both directions, times a weight. Each is the other's gradient.
func (r reduction) sumAndSpread(sumName, spreadName string, weight float64) (sum, spread *op) {
	sum = &op{
		name: sumName, in: shapes(r.full), out: r.reduced,
		forward:  total(func(out []float64, in [][]float64) { fold(r, out, in[0], sumLanes); scaleBy(out, out, weight) }),
		gradient: func(_ []*term, _, up *term) []*term { return []*term{spread.of(up)} },
	}
	if weight == 1 && len(r.steps) == 1 { // otherwise float32 would round twice, or overflow on the way
		sum.forward32 = func(out []float32, in [][]float32) { sumLanes(r.steps[0], out, in[0]) }
	}
	spread = &op{
		name: spreadName, in: shapes(r.reduced), out: r.full,
		forward:   total(func(out []float64, in [][]float64) { unfoldScaled(r, out, in[0], weight) }),
		forward32: func(out []float32, in [][]float32) { unfoldScaled(r, out, in[0], weight) },
		gradient:  func(_ []*term, _, up *term) []*term { return []*term{sum.of(up)} },
	}
	return sum, spread
}

func scaleBy[T float](out, x []T, weight float64) {
	for i, v := range x {
		out[i] = T(weight * float64(v))
	}
}

func unfoldScaled[T float](r reduction, out, x []T, weight float64) {
	scaled := make([]T, len(x))
	scaleBy(scaled, x, weight)
	unfold(r, out, scaled)
}

func maxOp(name string, r reduction) *op {
	sum, _ := r.sumAndSpread("sum for "+name, "gradient of "+name, 1)
	// route takes x, its maximum and the upstream, and is linear in the last.
	route := &op{
		name: "gradient of " + name, in: shapes(r.full, r.reduced, r.reduced), out: r.full,
		forward:   total(func(out []float64, in [][]float64) { shareAmongLargest(r, out, in[0], in[1], in[2]) }),
		forward32: func(out []float32, in [][]float32) { shareAmongLargest(r, out, in[0], in[1], in[2]) },
	}
	ones := &op{
		name: "OnesLike", in: shapes(r.reduced), out: r.reduced, gradient: noGradient,
		forward: total(func(out []float64, _ [][]float64) { copy(out, slices.Repeat([]float64{1}, len(out))) }),
	}
	route.gradient = func(in []*term, _, up *term) []*term {
		return []*term{nil, nil, sum.of(productOp(1, r.full).of(route.of(in[0], in[1], ones.of(in[1])), up))}
	}
	return &op{
		name: name, in: shapes(r.full), out: r.reduced,
		forward:   total(func(out []float64, in [][]float64) { fold(r, out, in[0], maxLanes) }),
		forward32: func(out []float32, in [][]float32) { fold(r, out, in[0], maxLanes) },
		gradient:  func(in []*term, out, up *term) []*term { return []*term{route.of(in[0], out, up)} },
	}
}

// shareAmongLargest gives 1/n of a group's upstream to each of its n largest elements.
func shareAmongLargest[T float](r reduction, out, x, largest, up []T) {
	isLargest, shares := make([]T, len(x)), make([]T, len(up))
	unfold(r, isLargest, largest)
	for i, v := range x {
		isLargest[i] = T(bit(v == isLargest[i]))
	}
	fold(r, shares, isLargest, sumLanes)
	for i, ties := range shares {
		shares[i] = up[i] / ties
	}
	unfold(r, out, shares)
	multiply(out, out, isLargest, 1)
}

func maxLanes[T float](l lanes, out, x []T) {
	if l.inner == 1 {
		for lane := range out {
			out[lane] = slices.Max(x[lane*l.length:][:l.length])
		}
		return
	}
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
