package audit

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const images = "rank 4"

// window is how a kernel slides over images. Each pair is a height and a width.
type window struct {
	images                        shape
	kernel, pad, stride, dilation []int
}

var (
	ones, none = []int{1, 1}, []int{0, 0}

	windows2D = []window{
		{shape{1, 1, 2, 2}, []int{2, 2}, none, []int{2, 2}, ones},
		{shape{1, 1, 1, 1}, ones, none, ones, ones},
		{shape{1, 1, 3, 3}, []int{2, 2}, none, ones, ones},
		{shape{1, 1, 2, 2}, []int{3, 3}, ones, ones, ones},
		{shape{1, 1, 2, 4}, []int{2, 2}, none, []int{2, 2}, ones},
		{shape{1, 2, 4, 4}, []int{2, 2}, none, []int{2, 2}, ones},
		{shape{2, 2, 3, 4}, []int{2, 3}, none, ones, ones},
		{shape{2, 1, 4, 3}, []int{3, 2}, []int{1, 0}, []int{2, 1}, ones},
		{shape{1, 1, 3, 5}, []int{2, 2}, []int{0, 1}, []int{1, 2}, ones},
	}
	windows1D = []window{
		{shape{1, 1, 1, 4}, []int{1, 2}, none, []int{1, 2}, ones},
		{shape{1, 1, 1, 1}, ones, none, ones, ones},
		{shape{1, 1, 1, 3}, []int{1, 2}, none, ones, ones},
		{shape{2, 2, 1, 5}, []int{1, 3}, []int{0, 1}, []int{1, 2}, ones},
	}
	dilated2D = append(slices.Clone(windows2D), window{shape{1, 2, 4, 5}, []int{2, 2}, none, ones, []int{2, 3}})
	dilated1D = append(slices.Clone(windows1D), window{shape{1, 2, 1, 5}, []int{1, 2}, none, ones, []int{1, 2}})
)

func (w window) String() string {
	s := fmt.Sprintf("kernel %v, pad %v, stride %v", w.kernel, w.pad, w.stride)
	if !slices.Equal(w.dilation, ones) {
		s += fmt.Sprint(", dilation ", w.dilation)
	}
	return s
}

// positions is how often the kernel fits, down for 0 and across for 1.
func (w window) positions(i int) int {
	return (w.images[2+i]+2*w.pad[i]-w.dilation[i]*(w.kernel[i]-1)-1)/w.stride[i] + 1
}

// under returns the elements under the kernel at a position of one channel.
func (w window) under(x array, image, channel, row, column int, padding float64) []float64 {
	return tabulate(w.kernel, func(k []int) float64 {
		i := row*w.stride[0] - w.pad[0] + k[0]*w.dilation[0]
		j := column*w.stride[1] - w.pad[1] + k[1]*w.dilation[1]
		if i < 0 || i >= w.images[2] || j < 0 || j >= w.images[3] {
			return padding
		}
		return get(x, image, channel, i, j)
	}).Data
}

// patch returns the elements under the kernel in all channels.
func (w window) patch(x array, image, row, column int) (elements []float64) {
	for channel := range w.images[1] {
		elements = append(elements, w.under(x, image, channel, row, column, 0)...)
	}
	return elements
}

// windows are the functions of images.
func windows() []function {
	type pool2D = func(*G.Node, tensor.Shape, []int, []int) (*G.Node, error)
	in2D := func(op pool2D) windowOp {
		return func(in G.Nodes, w window) (*G.Node, error) { return op(in[0], w.kernel, w.pad, w.stride) }
	}
	in1D := func(op func(*G.Node, int, int, int) (*G.Node, error)) windowOp {
		return func(in G.Nodes, w window) (*G.Node, error) { return op(in[0], w.kernel[1], w.pad[1], w.stride[1]) }
	}
	max2D := pool("MaxPool2D", windows2D, in2D(G.MaxPool2D), math.Inf(-1), floats.Max)
	max2D.trials = append(max2D.trials, max2D.trials[0].at("tied", array{Shape: shape{1, 1, 2, 2}, Data: []float64{2, 2, 2, 1}}))
	average1D := pool("AveragePool1D", windows1D, in1D(G.AveragePool1D), 0, mean)
	for i, t := range average1D.trials {
		average1D.trials[i] = t.unseen()
	}
	return []function{
		max2D, average1D,
		pool("MaxPool1D", windows1D, in1D(G.MaxPool1D), math.Inf(-1), floats.Max),
		pool("AveragePool2D", windows2D, in2D(G.AveragePool2D), 0, mean),
		convolution("Conv2d", dilated2D, func(in G.Nodes, w window) (*G.Node, error) {
			return G.Conv2d(in[0], in[1], w.kernel, w.pad, w.stride, w.dilation)
		}),
		convolution("Conv1d", dilated1D, func(in G.Nodes, w window) (*G.Node, error) {
			return G.Conv1d(in[0], in[1], w.kernel[1], w.pad[1], w.stride[1], w.dilation[1])
		}),
		im2Col(), globalAveragePool(), upsample(),
	}
}

type windowOp = func(in G.Nodes, w window) (*G.Node, error)

func pool(name string, all []window, op windowOp, padding float64, formula func([]float64) float64) function {
	f := function{name: name, takes: images}
	for _, w := range all {
		f.trials = append(f.trials, call(w.String(), sample(w.images),
			func(in G.Nodes) (*G.Node, error) { return op(in, w) },
			func(in []array) array {
				return tabulate(shape{w.images[0], w.images[1], w.positions(0), w.positions(1)}, func(at []int) float64 {
					return formula(w.under(in[0], at[0], at[1], at[2], at[3], padding))
				})
			}))
	}
	return f
}

func convolution(name string, all []window, op windowOp) function {
	f := function{name: name, takes: images}
	for _, w := range all {
		filters := shape{2*w.images[1] - 1, w.images[1], w.kernel[0], w.kernel[1]}
		f.trials = append(f.trials, call(w.String(), sample(w.images, filters),
			func(in G.Nodes) (*G.Node, error) { return op(in, w) },
			func(in []array) array {
				return tabulate(shape{w.images[0], filters[0], w.positions(0), w.positions(1)}, func(at []int) float64 {
					return floats.Dot(w.patch(in[0], at[0], at[2], at[3]), lane(in[1], []int{at[1], 0, 0, 0}, 1, 2, 3))
				})
			}))
	}
	return f
}

func im2Col() function {
	f := function{name: "Im2Col", takes: images}
	for _, w := range dilated2D {
		f.trials = append(f.trials, call(w.String(), sample(w.images),
			func(in G.Nodes) (*G.Node, error) { return G.Im2Col(in[0], w.kernel, w.pad, w.stride, w.dilation) },
			func(in []array) array {
				var columns []float64
				for at := range (shape{w.images[0], w.positions(0), w.positions(1)}).indices() {
					columns = append(columns, w.patch(in[0], at[0], at[1], at[2])...)
				}
				return vector(columns...)
			}))
	}
	return f
}

var imageShapes = []shape{{1, 1, 1, 2}, {1, 1, 1, 1}, {1, 1, 2, 2}, {2, 2, 2, 2}, {2, 3, 2, 3}}

func globalAveragePool() function {
	f := function{name: "GlobalAveragePool2D", takes: images}
	for _, s := range imageShapes {
		t := reduce(func(x *G.Node, _ ...int) (*G.Node, error) { return G.GlobalAveragePool2D(x) }, mean, s, 2, 3)
		t.detail = ""
		f.trials = append(f.trials, t)
	}
	return f
}

func upsample() function {
	f := function{name: "Upsample2D", takes: images}
	for _, s := range imageShapes {
		for _, scale := range []int{2, 1, 3} {
			f.trials = append(f.trials, call(fmt.Sprint("scale ", scale), sample(s),
				func(in G.Nodes) (*G.Node, error) { return G.Upsample2D(in[0], scale) },
				func(in []array) array {
					return tabulate(shape{s[0], s[1], s[2] * scale, s[3] * scale}, func(at []int) float64 {
						return get(in[0], at[0], at[1], at[2]/scale, at[3]/scale)
					})
				}))
		}
	}
	return f
}
