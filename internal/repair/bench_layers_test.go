//go:build unix

package repair_test

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// faultyLayers each take images shaped (16, 8, 16, 16), and have a fault on one machine or both. A
// fault that always gives an error has no layer here, since there is no original pass to time.
var faultyLayers = []struct {
	name  string
	apply func(x *G.Node) (*G.Node, error)
}{
	{"Dropout", func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.2) }},
	{"AveragePool2D", func(x *G.Node) (*G.Node, error) {
		return G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})
	}},
	{"GlobalAveragePool2D", G.GlobalAveragePool2D},
	{"MaxPool2D with four pads", func(x *G.Node) (*G.Node, error) {
		return G.MaxPool2D(x, tensor.Shape{2, 2}, []int{0, 1, 0, 1}, []int{1, 1})
	}},
	{"MaxPool2D with a second reader", func(x *G.Node) (*G.Node, error) {
		return G.Add(x, must(G.MaxPool2D(x, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1})))
	}},
	{"MaxPool2D behind a mask", func(x *G.Node) (*G.Node, error) {
		mask := tensor.New(tensor.Of(G.Float32), tensor.WithShape(x.Shape()...))
		mask.Set(0, float32(math.Inf(-1))) // less than a window, or the original would panic
		masked := must(G.Add(x, amend.NewConstant(x.Graph(), "mask", mask)))
		return G.MaxPool2D(masked, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})
	}},
	{"Upsample2D", func(x *G.Node) (*G.Node, error) { return G.Upsample2D(x, 2) }},
	{"Log2", G.Log2},
	{"InverseSqrt", G.InverseSqrt},
	{"HadamardDiv", func(x *G.Node) (*G.Node, error) { return G.HadamardDiv(x, weight(x, "divisor", x.Shape()...)) }},
	{"Pow", func(x *G.Node) (*G.Node, error) { return G.Pow(x, weight(x, "exponent", x.Shape()...)) }},
	{"Pow of a SoftMax", func(x *G.Node) (*G.Node, error) { return G.Pow(must(G.SoftMax(x)), G.NewConstant(float32(2))) }},
	{"MaxBetween", func(x *G.Node) (*G.Node, error) { return G.MaxBetween(x, weight(x, "floor", x.Shape()...)) }},
	{"Max", func(x *G.Node) (*G.Node, error) { return G.Max(x, 3) }},
	{"Sum along axis 2", func(x *G.Node) (*G.Node, error) { return G.Sum(inShape(x, 16, 8, 4, 64), 2) }},
	{"Sum of a Sum", func(x *G.Node) (*G.Node, error) { return G.Sum(must(G.Sum(x, 1)), 1) }},
	{"LogSumExp", func(x *G.Node) (*G.Node, error) { return G.LogSumExp(inShape(x, x.DataSize()), 0) }},
	{"Broadcast", func(x *G.Node) (*G.Node, error) {
		return G.BroadcastAdd(x, weight(x, "rows", 16, 8, 1, 16), nil, []byte{2})
	}},
	{"Reshape", func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(must(G.Ravel(x)), weight(x, "gain", x.DataSize()))
	}},
	{"Concat", func(x *G.Node) (*G.Node, error) {
		return G.Concat(1, inShape(x, 128, 256), weight(x, "piece", 128, 256))
	}},
	{"ByIndices", func(x *G.Node) (*G.Node, error) {
		return G.ByIndices(inShape(x, 4096, 8), integers(x, []int{6, 4, 2, 0}, 4), 1)
	}},
	{"GroupNorm", func(x *G.Node) (*G.Node, error) {
		return G.GroupNorm(x, weight(x, "scale", x.Shape()...), weight(x, "bias", x.Shape()...), 2, 8, 1e-5)
	}},
	{"BatchNorm", func(x *G.Node) (*G.Node, error) {
		y, _, _, _, err := G.BatchNorm(x, weight(x, "scale", x.Shape()...), weight(x, "bias", x.Shape()...), 0.9, 1e-5)
		return y, err
	}},
	{"SoftMax", func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }},
	{"LogSoftMax", func(x *G.Node) (*G.Node, error) { return G.LogSoftMax(x) }},
	{"SoftMax of a column", func(x *G.Node) (*G.Node, error) { return G.SoftMax(inShape(x, x.DataSize(), 1)) }},
	{"Sparsemax", func(x *G.Node) (*G.Node, error) { return G.Sparsemax(inShape(x, 128, 256), 0) }},
	{"CTCLoss", func(x *G.Node) (*G.Node, error) {
		const steps, batch, classes, length = 64, 16, 32, 8
		logProbs := must(G.LogSoftMax(inShape(x, steps, batch, classes)))
		targets := integers(x, slices.Repeat([]int{1, 2, 3, 4}, batch*length/4), batch, length)
		inputLengths := integers(x, slices.Repeat([]int{steps}, batch), batch)
		targetLengths := integers(x, slices.Repeat([]int{length}, batch), batch)
		return inShape(must(G.CTCLoss(logProbs, targets, inputLengths, targetLengths, G.ReductionMean)), 1), nil
	}},
	{"OuterProd", func(x *G.Node) (*G.Node, error) {
		return G.OuterProd(must(G.Sum(inShape(x, 256, 128), 1)), weight(x, "other", 256))
	}},
	{"Tensordot", func(x *G.Node) (*G.Node, error) {
		return G.Tensordot([]int{2}, []int{0}, inShape(x, 128, 1, 256), weight(x, "matrix", 256, 16))
	}},
	{"a vector with a row", func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(weight(x, "row", 1, x.DataSize()), must(G.Sin(must(G.Ravel(x)))))
	}},
	{"a comparison of a vector with a row", func(x *G.Node) (*G.Node, error) {
		row := inShape(x, 1, x.DataSize())
		limits := must(G.Cos(inShape(x, x.DataSize())))
		return G.HadamardProd(row, must(G.Gt(row, limits, true)))
	}},
	{"a tensor plus a scalar", func(x *G.Node) (*G.Node, error) {
		return G.Add(x, G.NodeFromAny(x.Graph(), float32(1), G.WithName("shift")))
	}},
	{"a root in a mask", func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(x, must(G.Lt(must(G.Sqrt(must(G.Sin(x)))), G.NewConstant(float32(2)), true)))
	}},
	{"Log of a scalar Sigmoid", func(x *G.Node) (*G.Node, error) { return G.Log(must(G.Sigmoid(must(G.Mean(x))))) }},
}

// panicsOn names the machine on which a layer panics until it is repaired.
var panicsOn = map[string]gradcheck.Machine{"GlobalAveragePool2D": gradcheck.Tape, "BatchNorm": gradcheck.Lisp}

// weight adds a learnable to x's graph.
func weight(x *G.Node, name string, shape ...int) *G.Node {
	return wave(x.Graph(), G.Float32, name, shape...)
}

// integers adds a constant to x's graph.
func integers(x *G.Node, data []int, shape ...int) *G.Node {
	return amend.NewConstant(x.Graph(), fmt.Sprint(data), tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)))
}

// inShape gives x another shape without adding a fault of G.Reshape's.
func inShape(x *G.Node, shape ...int) *G.Node { return must(ops_extra.Reshape(x, shape)) }
