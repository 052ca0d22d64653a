package search

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/known"
)

// slide is how a kernel moves along the height or the width of an image.
type slide struct {
	length            int // of the image
	kernel            int
	padBefore, padEnd int
	stride, dilation  int
}

// positions is how often the kernel fits.
func (s slide) positions() int {
	room := s.length + s.padBefore + s.padEnd - s.dilation*(s.kernel-1) - 1
	if room < 0 {
		return 0
	}
	return room/s.stride + 1
}

// source is the coordinate under element k of the kernel, or -1 in the padding.
func (s slide) source(position, k int) int {
	at := position*s.stride - s.padBefore + k*s.dilation
	if at < 0 || at >= s.length {
		return -1
	}
	return at
}

// window is how a kernel moves over images.
type window struct {
	down, across slide
	hasFourPads  bool
}

// windowKind says which arguments a function of windows has.
type windowKind struct{ is1D, isPool bool }

// window draws a window that fits in x. Each position covers some of the image if it is a pool's.
func (d *drawer) window(x shape, kind windowKind) window {
	w := window{hasFourPads: kind.isPool && !kind.is1D && d.oneIn(2)}
	draw := func(length int) slide {
		for {
			s := slide{length: length, kernel: d.from(1, 3), stride: oneOf(d, 1, 1, 2, 2, 3), dilation: 1}
			mostPad := s.kernel - 1
			if !kind.isPool {
				s.dilation = oneOf(d, 1, 1, 2, 3)
				mostPad = 2
			}
			s.padBefore = d.from(0, mostPad)
			s.padEnd = s.padBefore
			if w.hasFourPads {
				s.padEnd = d.from(0, mostPad)
			}
			if s.positions() > 0 {
				return s
			}
		}
	}
	w.down = slide{length: x[2], kernel: 1, stride: 1, dilation: 1}
	if !kind.is1D {
		w.down = draw(x[2])
	}
	w.across = draw(x[3])
	return w
}

func (w window) kernel() tensor.Shape { return tensor.Shape{w.down.kernel, w.across.kernel} }
func (w window) stride() []int        { return []int{w.down.stride, w.across.stride} }
func (w window) dilation() []int      { return []int{w.down.dilation, w.across.dilation} }
func (w window) positions() shape     { return shape{w.down.positions(), w.across.positions()} }

func (w window) pad() []int {
	if w.hasFourPads {
		return []int{w.down.padBefore, w.down.padEnd, w.across.padBefore, w.across.padEnd}
	}
	return []int{w.down.padBefore, w.across.padBefore}
}

func (w window) String() string {
	return fmt.Sprintf("kernel %v, pad %v, stride %v, dilation %v", w.kernel(), w.pad(), w.stride(), w.dilation())
}

// hashed gives the arguments that are in the hash of Gorgonia's ops.
func (w window) hashed() string {
	return fmt.Sprint(w.kernel(), w.down.padBefore, w.across.padBefore, w.stride(), w.positions())
}

// patches returns a grid of image, channel, row, column, kernel row and kernel column.
func (w window) patches(x grid, padding float64) grid {
	s := slices.Concat(x.shape[:2], w.positions(), shape(w.kernel()))
	return tabulate(s, func(at []int) number {
		row := w.down.source(at[2], at[4])
		column := w.across.source(at[3], at[5])
		if row < 0 || column < 0 {
			return x.constant(padding)
		}
		return x.get(at[0], at[1], row, column)
	})
}

type windowOp = func(in G.Nodes, w window) (*G.Node, error)

func windows() []function {
	in2D := func(op func(*G.Node, tensor.Shape, []int, []int) (*G.Node, error)) windowOp {
		return func(in G.Nodes, w window) (*G.Node, error) { return op(in[0], w.kernel(), w.pad(), w.stride()) }
	}
	in1D := func(op func(*G.Node, int, int, int) (*G.Node, error)) windowOp {
		return func(in G.Nodes, w window) (*G.Node, error) {
			return op(in[0], w.across.kernel, w.across.padBefore, w.across.stride)
		}
	}
	conv2D := func(in G.Nodes, w window) (*G.Node, error) {
		return G.Conv2d(in[0], in[1], w.kernel(), w.pad(), w.stride(), w.dilation())
	}
	conv1D := func(in G.Nodes, w window) (*G.Node, error) {
		return G.Conv1d(in[0], in[1], w.across.kernel, w.across.padBefore, w.across.stride, w.across.dilation)
	}
	maximum := pooling{padding: math.Inf(-1), formula: largest}
	average := pooling{formula: mean}
	takenForMaximum := pooling{formula: mean, unseen: averagePool1D}
	return []function{
		maximum.function("MaxPool2D", windowKind{isPool: true}, in2D(G.MaxPool2D)).withMasks(),
		maximum.function("MaxPool1D", windowKind{isPool: true, is1D: true}, in1D(G.MaxPool1D)).withMasks(),
		average.function("AveragePool2D", windowKind{isPool: true}, in2D(G.AveragePool2D)),
		takenForMaximum.function("AveragePool1D", windowKind{isPool: true, is1D: true}, in1D(G.AveragePool1D)),
		convolution("Conv2d", windowKind{}, conv2D),
		convolution("Conv1d", windowKind{is1D: true}, conv1D),
		{name: "Im2Col", ranks: images, draw: drawIm2Col},
		{name: "GlobalAveragePool2D", ranks: images, draw: drawGlobalAveragePool},
		{name: "Upsample2D", ranks: images, draw: drawUpsample},
	}
}

// pooling is what a pool computes of each window.
type pooling struct {
	padding float64
	formula func([]number) number
	unseen  *known.Fault
}

func (p pooling) function(name string, kind windowKind, op windowOp) function {
	draw := func(d *drawer, x shape) *call {
		w := d.window(x, kind)
		c := newCall(w.String(),
			func(in G.Nodes) (*G.Node, error) { return op(in, w) },
			func(in []grid) grid { return w.patches(in[0], p.padding).reduced(p.formula, 4, 5) })
		c.unseen = func([]grid) *known.Fault { return p.unseen }
		c.hash = hash{fault: mergedPools, includes: fmt.Sprint(p.padding, w.hashed()), omits: fmt.Sprint(w.pad())}
		return c
	}
	return function{name: name, ranks: images, draw: draw}
}

func (w window) im2ColHash() hash {
	return hash{fault: mergedDilations, includes: w.hashed(), omits: fmt.Sprint(w.dilation())}
}

func convolution(name string, kind windowKind, op windowOp) function {
	draw := func(d *drawer, x shape) *call {
		w := d.window(x, kind)
		filters := shape{d.from(1, 3), x[1], w.down.kernel, w.across.kernel}
		c := newCall(w.String(),
			func(in G.Nodes) (*G.Node, error) { return op(in, w) },
			func(in []grid) grid {
				channelsLast := contract(w.patches(in[0], 0), in[1], []int{1, 4, 5}, []int{1, 2, 3})
				return channelsLast.transposed([]int{0, 3, 1, 2})
			})
		c.hash = w.im2ColHash()
		return c.reading(operand{shape: filters})
	}
	return function{name: name, ranks: images, draw: draw}
}

func drawIm2Col(d *drawer, x shape) *call {
	w := d.window(x, windowKind{})
	c := newCall(w.String(),
		func(in G.Nodes) (*G.Node, error) {
			return G.Im2Col(in[0], w.kernel(), w.pad(), w.stride(), w.dilation())
		},
		func(in []grid) grid {
			y := w.patches(in[0], 0).transposed([]int{0, 2, 3, 1, 4, 5})
			return y.reshaped(shape{y.shape[0], y.shape[1], y.shape[2], y.shape[3:].size()})
		})
	c.hash = w.im2ColHash()
	return c
}

func drawGlobalAveragePool(_ *drawer, x shape) *call {
	return newCall("",
		func(in G.Nodes) (*G.Node, error) { return G.GlobalAveragePool2D(in[0]) },
		func(in []grid) grid { return in[0].reduced(mean, 2, 3).reshaped(x.with(1, 2, 3)) })
}

func drawUpsample(d *drawer, x shape) *call {
	scale := d.from(1, 3)
	return newCall(fmt.Sprint("scale ", scale),
		func(in G.Nodes) (*G.Node, error) { return G.Upsample2D(in[0], scale) },
		func(in []grid) grid {
			return tabulate(shape{x[0], x[1], x[2] * scale, x[3] * scale}, func(at []int) number {
				return in[0].get(at[0], at[1], at[2]/scale, at[3]/scale)
			})
		})
}
