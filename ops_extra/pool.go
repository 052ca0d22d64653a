package ops_extra

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// AveragePool2D averages windows of x, which has the axes (batch, channels,
// height, width). kernel, pad and stride each hold a height and a width. pad
// adds that many zeros on both sides, and they count in the average; nil is no
// padding. It may also hold four numbers: top, bottom, left and right. A window
// that does not fit is dropped.
//
// G.AveragePool2D takes the same arguments, and has a wrong gradient. For most
// shapes its values are wrong too.
func AveragePool2D(x *G.Node, kernel tensor.Shape, pad, stride []int) (*G.Node, error) {
	if pad == nil {
		pad = []int{0, 0}
	}
	name := fmt.Sprintf("AveragePool2D(kernel=%v, pad=%v, stride=%v)", []int(kernel), pad, stride)
	if err := checkImages(name, x); err != nil {
		return nil, err
	}
	if len(kernel) != 2 || len(pad) != 2 && len(pad) != 4 || len(stride) != 2 {
		return nil, invalid(name, "give kernel, pad and stride two elements each, a height and a width, or give pad one for each side")
	}
	var axes [2]window
	for i := range axes {
		w := window{length: x.Shape()[2+i], kernel: kernel[i], before: pad[i], after: pad[i], stride: stride[i]}
		if len(pad) == 4 {
			w.before, w.after = pad[2*i], pad[2*i+1]
		}
		switch {
		case w.kernel < 1 || w.stride < 1:
			return nil, invalid(name, "make kernel and stride at least 1")
		case min(w.before, w.after) < 0 || max(w.before, w.after) >= w.kernel:
			return nil, invalid(name, "make pad at least 0 and less than kernel")
		case w.kernel > w.before+w.length+w.after:
			return nil, invalid(name, "the kernel does not fit in images of shape %v; shrink it or add padding", x.Shape())
		}
		axes[i] = w
	}
	o := poolOp(name, x.Shape(), axes[0], axes[1])
	o.goFormat = fmt.Sprintf("ops_extra.AveragePool2D(%%[1]s, tensor.Shape{%d, %d}, %#v, %#v)", kernel[0], kernel[1], pad, stride)
	o.again = func(in G.Nodes) (*G.Node, error) { return AveragePool2D(in[0], kernel, pad, stride) }
	return apply(o, x)
}

// GlobalAveragePool2D averages each channel of x, which has the axes (batch,
// channels, height, width). The result has shape (batch, channels, 1, 1).
//
// G.GlobalAveragePool2D has no working gradient.
func GlobalAveragePool2D(x *G.Node) (*G.Node, error) {
	const name = "GlobalAveragePool2D"
	if err := checkImages(name, x); err != nil {
		return nil, err
	}
	shape := x.Shape()
	pixels := shape[2] * shape[3] // a plane is contiguous, so pool it as one long row
	o := poolOp(name, shape, window{length: 1, kernel: 1, stride: 1}, window{length: pixels, kernel: pixels, stride: 1})
	o.goFormat = "ops_extra.GlobalAveragePool2D(%[1]s)"
	o.again = func(in G.Nodes) (*G.Node, error) { return GlobalAveragePool2D(in[0]) }
	return apply(o, x)
}

func checkImages(name string, x *G.Node) error {
	if err := checkFloats(name, x); err != nil {
		return err
	}
	if len(x.Shape()) != 4 {
		return invalid(name, "%s has shape %v; give it the axes (batch, channels, height, width)", x.Name(), x.Shape())
	}
	return nil
}

// window is how a kernel slides along one axis.
type window struct{ length, kernel, before, after, stride int }

func (w window) positions() int { return (w.before+w.length+w.after-w.kernel)/w.stride + 1 }

// span returns the part of the unpadded axis under the kernel at a position.
func (w window) span(position int) (from, to int) {
	start := position*w.stride - w.before
	return max(start, 0), min(start+w.kernel, w.length)
}

// poolOp returns the pooling, tied to its transpose: each is the other's gradient.
func poolOp(name string, images tensor.Shape, down, across window) *op {
	pooled := tensor.Shape{images[0], images[1], down.positions(), across.positions()}
	p := pooling{images[0] * images[1], down, across}
	pool := &op{
		name: name, in: shapes(images), out: pooled,
		forward:   total(func(out []float64, in [][]float64) { average(p, out, in[0]) }),
		forward32: func(out []float32, in [][]float32) { average(p, out, in[0]) },
	}
	unpool := &op{
		name: "gradient of " + name, in: shapes(pooled), out: images,
		forward:   total(func(out []float64, in [][]float64) { spread(p, out, in[0]) }),
		forward32: func(out []float32, in [][]float32) { spread(p, out, in[0]) },
	}
	pool.gradient = func(_ []*term, _, up *term) []*term { return []*term{unpool.of(up)} }
	unpool.gradient = func(_ []*term, _, up *term) []*term { return []*term{pool.of(up)} }
	return pool
}

type pooling struct {
	planes       int
	down, across window
}

func (p pooling) weight() float64 { return 1 / (float64(p.down.kernel) * float64(p.across.kernel)) }

// eachRow visits the rows of the output in order. The windows of one cover some rows of an
// image, which lie between the elements from and to.
func (p pooling) eachRow(visit func(first, from, to int)) {
	height, width := p.down.positions(), p.across.positions()
	for plane := range p.planes {
		for y := range height {
			top, bottom := p.down.span(y)
			visit((plane*height+y)*width, (plane*p.down.length+top)*p.across.length, (plane*p.down.length+bottom)*p.across.length)
		}
	}
}

// spans returns the span of each position.
func (w window) spans() [][2]int {
	spans := make([][2]int, w.positions())
	for i := range spans {
		spans[i][0], spans[i][1] = w.span(i)
	}
	return spans
}

// halves reports whether the windows are 2×2 and tile the image. That is the usual pool, and
// loops over so small a window would be most of its work.
func (p pooling) halves() bool {
	halves := func(w window) bool { return w == window{length: w.length, kernel: 2, stride: 2} }
	return halves(p.down) && halves(p.across)
}

func average[T float](p pooling, out, images []T) {
	weight, spans, width := p.weight(), p.across.spans(), p.across.length
	p.eachRow(func(first, from, to int) {
		rows, means := images[from:to], out[first:][:len(spans)]
		if p.halves() {
			top, bottom := rows[:2*len(means)], rows[width:][:2*len(means)]
			for x := range means {
				means[x] = T(weight*float64(top[2*x]) + weight*float64(top[2*x+1]) + weight*float64(bottom[2*x]) + weight*float64(bottom[2*x+1]))
			}
			return
		}
		for x, span := range spans {
			mean := 0.0
			for row := 0; row < len(rows); row += width {
				for _, v := range rows[row+span[0] : row+span[1]] {
					mean += weight * float64(v) // weighing first, so that the sum cannot overflow
				}
			}
			means[x] = T(mean)
		}
	})
}

func spread[T float](p pooling, images, up []T) {
	weight, spans, width := p.weight(), p.across.spans(), p.across.length
	p.eachRow(func(first, from, to int) {
		rows := images[from:to]
		if p.halves() {
			for x, v := range up[first:][:len(spans)] {
				rows[2*x], rows[2*x+1] = v/4, v/4
			}
			copy(rows[width:], rows[:width])
			return
		}
		for x, span := range spans {
			share := T(weight * float64(up[first+x]))
			for row := 0; row < len(rows); row += width {
				run := rows[row+span[0] : row+span[1]]
				for k := range run {
					run[k] += share
				}
			}
		}
	})
}
