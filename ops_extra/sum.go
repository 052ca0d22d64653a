package ops_extra

import "gorgonia.org/tensor"

// The ops in this file go between a full tensor and a reduced one, which has an
// element for each lane. Their gradients are one another.

// sumOp adds up each lane.
func sumOp(l lanes, full, reduced tensor.Shape) *op {
	return &op{
		name: "SumAlong", key: l, in: shapes(full), out: reduced,
		forward:   total(func(out []float64, in [][]float64) { sumLanes(l, out, in[0]) }),
		forward32: func(out []float32, in [][]float32) { sumLanes(l, out, in[0]) },
		gradient:  func(_ []*term, _, up *term) []*term { return []*term{repeatOp(l, full, reduced).of(up)} },
	}
}

// sumLanes accumulates in float64 whatever T is.
func sumLanes[T float](l lanes, out, x []T) {
	if l.inner == 1 {
		for lane := range out {
			out[lane] = T(sum(x[lane*l.length:][:l.length]))
		}
		return
	}
	sums := make([]float64, l.inner)
	for o := range l.outer {
		clear(sums)
		for k := range l.length {
			for i, v := range x[(o*l.length+k)*l.inner:][:len(sums)] {
				sums[i] += float64(v)
			}
		}
		convert(out[o*l.inner:], sums)
	}
}

// sum keeps four running totals, so that each addition need not wait for the last.
func sum[T float](x []T) float64 {
	var a, b, c, d float64
	for ; len(x) >= 4; x = x[4:] {
		a, b, c, d = a+float64(x[0]), b+float64(x[1]), c+float64(x[2]), d+float64(x[3])
	}
	for _, v := range x {
		a += float64(v)
	}
	return (a + b) + (c + d)
}

// repeatOp fills each lane with one element.
func repeatOp(l lanes, full, reduced tensor.Shape) *op {
	return &op{
		name: "RepeatAlong", key: l, in: shapes(reduced), out: full,
		forward:   total(func(out []float64, in [][]float64) { repeatLanes(l, out, in[0]) }),
		forward32: func(out []float32, in [][]float32) { repeatLanes(l, out, in[0]) },
		gradient:  func(_ []*term, _, up *term) []*term { return []*term{sumOp(l, full, reduced).of(up)} },
	}
}

func repeatLanes[T float](l lanes, out, x []T) {
	if l.inner == 1 {
		for lane, v := range x[:l.outer] {
			row := out[lane*l.length:][:l.length]
			for k := range row {
				row[k] = v
			}
		}
		return
	}
	for row := range l.outer * l.length {
		copy(out[row*l.inner:][:l.inner], x[row/l.length*l.inner:])
	}
}

// scaleOp multiplies each lane of its first operand by one element of its second.
func scaleOp(l lanes, full, reduced tensor.Shape) *op {
	o := &op{
		name: "ScaleAlong", key: l, in: shapes(full, reduced), out: full,
		forward:   total(func(out []float64, in [][]float64) { scaleLanes(l, out, in[0], in[1]) }),
		forward32: func(out []float32, in [][]float32) { scaleLanes(l, out, in[0], in[1]) },
	}
	o.gradient = func(in []*term, _, up *term) []*term {
		return []*term{o.of(up, in[1]), sumOp(l, full, reduced).of(productOp(1, full).of(up, in[0]))}
	}
	return o
}

func scaleLanes[T float](l lanes, out, x, factors []T) {
	if l.inner == 1 {
		for lane, factor := range factors {
			row := out[lane*l.length:][:l.length]
			for k, v := range x[lane*l.length:][:len(row)] {
				row[k] = v * factor
			}
		}
		return
	}
	for row := range l.outer * l.length {
		multiply(out[row*l.inner:][:l.inner], x[row*l.inner:], factors[row/l.length*l.inner:], 1)
	}
}
