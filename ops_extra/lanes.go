package ops_extra

import (
	"slices"

	"gorgonia.org/tensor"
)

// lanes views a tensor of any rank as (outer, length, inner), to work along the
// middle axis. A lane is the elements that differ only in that axis.
type lanes struct{ outer, length, inner int }

func lanesAlong(shape tensor.Shape, axis int) lanes {
	return lanes{shape[:axis].TotalSize(), shape[axis], shape[axis+1:].TotalSize()}
}

// withoutAxis returns the shape that has one element for each lane along axis.
func withoutAxis(shape tensor.Shape, axis int) tensor.Shape {
	return slices.Delete(slices.Clone(shape), axis, axis+1)
}

// eachLane calls visit with every lane's number and with that lane of each of
// in, made contiguous. Unless out is nil, visit fills in the same lane of it.
func (l lanes) eachLane(out []float64, in [][]float64, visit func(lane int, out []float64, in [][]float64)) {
	views := make([][]float64, len(in))
	var result []float64
	if l.inner == 1 {
		for lane := range l.outer {
			from, to := lane*l.length, (lane+1)*l.length
			for i := range in {
				views[i] = in[i][from:to]
			}
			if out != nil {
				result = out[from:to]
			}
			visit(lane, result, views)
		}
		return
	}
	for i := range views {
		views[i] = make([]float64, l.length)
	}
	if out != nil {
		result = make([]float64, l.length)
	}
	for lane := range l.outer * l.inner {
		start := lane/l.inner*l.length*l.inner + lane%l.inner
		for i, view := range views {
			for k := range view {
				view[k] = in[i][start+k*l.inner]
			}
		}
		visit(lane, result, views)
		for k, v := range result {
			out[start+k*l.inner] = v
		}
	}
}
