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

// A laneFunc gets a lane's number and that lane of each operand. Unless out is
// nil, it sets every element of out, which is the same lane of the output.
type laneFunc func(lane int, out []float64, in [][]float64)

// eachLane visits every lane, made contiguous and float64. Converting a lane at
// a time keeps the work in the cache.
func eachLane[T float](l lanes, out []T, in [][]T, visit laneFunc) {
	views := make([][]float64, len(in))
	var result []float64
	if wide, ok := any(in).([][]float64); ok && l.inner == 1 {
		wideOut := any(out).([]float64)
		for lane := range l.outer {
			for i := range wide {
				views[i] = wide[i][lane*l.length:][:l.length]
			}
			if out != nil {
				result = wideOut[lane*l.length:][:l.length]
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
			copyStrided(view, 1, in[i][start:], l.inner, l.length)
		}
		visit(lane, result, views)
		if out != nil {
			copyStrided(out[start:], l.inner, result, 1, l.length)
		}
	}
}

func copyStrided[T, S float](dst []T, dstStride int, src []S, srcStride, n int) {
	if dstStride == 1 && srcStride == 1 {
		convert(dst, src[:n])
		return
	}
	for k := range n {
		dst[k*dstStride] = T(src[k*srcStride])
	}
}

// laneOp makes each lane of its output from the same lane of its operands,
// which all have the output's shape.
func laneOp(name string, l lanes, shape tensor.Shape, operands int, visit laneFunc) *op {
	return &op{
		name: name, key: l, in: slices.Repeat(shapes(shape), operands), out: shape,
		forward:   total(func(out []float64, in [][]float64) { eachLane(l, out, in, visit) }),
		forward32: func(out []float32, in [][]float32) { eachLane(l, out, in, visit) },
	}
}
