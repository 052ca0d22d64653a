package known

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// This file holds the parts from which the table's witnesses are built.

type (
	shape  = []int
	unary  = func(x *G.Node) (*G.Node, error)
	binary = func(a, b *G.Node) (*G.Node, error)
)

// scalar is the shape of a scalar input.
var scalar shape

// shaped returns an input of each shape.
func shaped(shapes ...shape) []input {
	inputs := make([]input, len(shapes))
	for k := range shapes {
		inputs[k].shape = shapes[k]
	}
	return inputs
}

// holding returns one input with the given elements.
func holding(s shape, data ...float64) []input { return []input{{shape: s, data: data}} }

// counting returns one input that holds 0, 1, 2 and so on.
func counting(s ...int) []input {
	return holding(s, tensor.Range(G.Float64, 0, tensor.Shape(s).TotalSize()).([]float64)...)
}

// chain applies functions to the first input, one after the other.
func chain(functions ...unary) builder {
	return func(in G.Nodes) (*G.Node, error) {
		x := in[0]
		for _, f := range functions {
			x = G.Must(f(x))
		}
		return x, nil
	}
}

// pair applies a function to the two inputs, and others to its result.
func pair(f binary, then ...unary) builder {
	return func(in G.Nodes) (*G.Node, error) { return chain(then...)(G.Nodes{G.Must(f(in[0], in[1]))}) }
}

// eachPair returns a witness for each function, on inputs of the same two shapes.
func eachPair(inputs []input, wrap func(binary) builder, functions ...binary) []witness {
	witnesses := make([]witness, len(functions))
	for k, f := range functions {
		witnesses[k] = witness{inputs: inputs, build: wrap(f)}
	}
	return witnesses
}

// thenSum adds up all that f gives.
func thenSum(f binary) builder { return pair(f, along(G.Sum)) }

// readAgain gives each input a second reader, whose gradient the LispMachine takes first.
func readAgain(build builder) builder {
	return func(in G.Nodes) (*G.Node, error) {
		result := G.Must(build(in))
		total := G.Must(ops_extra.Sum(G.Must(G.Sin(result))))
		for _, x := range in {
			total = G.Must(G.Add(total, G.Must(ops_extra.Sum(G.Must(G.Cos(x))))))
		}
		return total, nil
	}
}

func pairReadAgain(f binary) builder { return readAgain(pair(f)) }

func along(f func(*G.Node, ...int) (*G.Node, error), axes ...int) unary {
	return func(x *G.Node) (*G.Node, error) { return f(x, axes...) }
}

func reshapeTo(s ...int) unary {
	return func(x *G.Node) (*G.Node, error) { return G.Reshape(x, s) }
}

func sliceOf(slices ...tensor.Slice) unary {
	return func(x *G.Node) (*G.Node, error) { return G.Slice(x, slices...) }
}

func logSumExpAlong(axis int) unary {
	return func(x *G.Node) (*G.Node, error) { return G.LogSumExp(x, axis) }
}

func dropout(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.25) }

func toFloat32(x *G.Node) (*G.Node, error) { return G.ConvType(x, G.Float64, G.Float32) }

func plusOne(x *G.Node) (*G.Node, error) { return G.Add(x, number(x, 1)) }

// timesMatrix multiplies a matrix of two columns by a constant one.
func timesMatrix(x *G.Node) (*G.Node, error) {
	return G.Mul(x, amend.NewConstant(x.Graph(), "ones", tensor.Ones(G.Float64, 2, 2)))
}

func timesItself(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, x) }

func plusItsOperand(f unary) unary {
	return func(x *G.Node) (*G.Node, error) { return G.Add(G.Must(f(x)), x) }
}

func raiseTo(exponent float64) unary {
	return func(x *G.Node) (*G.Node, error) { return G.Pow(x, number(x, exponent)) }
}

// pool applies a pool of Gorgonia's with a kernel of 1×2.
func pool(f func(*G.Node, tensor.Shape, []int, []int) (*G.Node, error), pad ...int) unary {
	return func(x *G.Node) (*G.Node, error) { return f(x, tensor.Shape{1, 2}, pad, []int{1, 1}) }
}

func im2col(x *G.Node) (*G.Node, error) {
	return G.Im2Col(x, tensor.Shape{1, 2}, tensor.Shape{0, 0}, tensor.Shape{1, 1}, tensor.Shape{1, 1})
}

func upsample(x *G.Node) (*G.Node, error) { return G.Upsample2D(x, 2) }

func integers(g *G.ExprGraph, s shape, data ...int) *G.Node {
	return amend.NewConstant(g, fmt.Sprint(data), tensor.New(tensor.WithShape(s...), tensor.WithBacking(data)))
}

func byIndices(axis int, indices ...int) unary {
	return func(x *G.Node) (*G.Node, error) {
		return G.ByIndices(x, integers(x.Graph(), shape{len(indices)}, indices...), axis)
	}
}

func tensordot(firstAxis, secondAxis int) binary {
	return func(a, b *G.Node) (*G.Node, error) { return G.Tensordot([]int{firstAxis}, []int{secondAxis}, a, b) }
}

func concat(axis int) binary {
	return func(a, b *G.Node) (*G.Node, error) { return G.Concat(axis, a, b) }
}

// concatAroundPadding puts 256 elements between the starts of a and b, which have two each.
func concatAroundPadding(a, b *G.Node) (*G.Node, error) {
	padding := amend.NewConstant(a.Graph(), "padding", tensor.Ones(G.Float64, 254))
	return G.Concat(0, a, padding, b)
}

func lessThan(a, b *G.Node) (*G.Node, error) { return G.Lt(a, b, true) }

func batchedMatMul(a, b *G.Node) (*G.Node, error) { return G.BatchedMatMul(a, b) }

// broadcastToConstant repeats x along an axis, to a shape.
func broadcastToConstant(axis byte, s ...int) unary {
	return func(x *G.Node) (*G.Node, error) {
		ones := amend.NewConstant(x.Graph(), "ones", tensor.Ones(G.Float64, s...))
		_, repeated, err := G.Broadcast(ones, x, G.NewBroadcastPattern(nil, []byte{axis}))
		return repeated, err
	}
}

// broadcastTwice repeats x, of shape (1, 2, 1, 2), along one axis and along two.
func broadcastTwice(x *G.Node) (*G.Node, error) {
	ones := amend.NewConstant(x.Graph(), "ones", tensor.Ones(G.Float64, 2, 2, 2, 2))
	alongTwo := G.Must(G.BroadcastHadamardProd(ones, x, nil, []byte{0, 2}))
	alongOne := G.Must(broadcastToConstant(2, 1, 2, 2, 2)(x))
	return G.Add(G.Must(ops_extra.Sum(alongTwo)), G.Must(ops_extra.Sum(G.Must(G.Sin(alongOne)))))
}

// onesAndZeros returns a scale and a bias that leave x as it is.
func onesAndZeros(x *G.Node) (scale, bias *G.Node) {
	zeros := tensor.New(tensor.Of(G.Float64), tensor.WithShape(x.Shape()...))
	scale = amend.NewConstant(x.Graph(), "ones", tensor.Ones(G.Float64, x.Shape()...))
	return scale, amend.NewConstant(x.Graph(), "zeros", zeros)
}

// groupNorm normalises each row of a matrix.
func groupNorm(x *G.Node) (*G.Node, error) {
	scale, bias := onesAndZeros(x)
	return G.GroupNorm(x, scale, bias, 1, x.Shape()[1], 1e-5)
}

// firstOfNormalised is the first of 0, 1, …, n−1 after they are given mean 0 and variance 1.
func firstOfNormalised(n float64) float64 { return -(n - 1) / 2 / math.Sqrt((n*n-1)/12) }

func batchNorm(training bool) unary {
	return func(x *G.Node) (*G.Node, error) {
		scale, bias := onesAndZeros(x)
		y, _, _, op, err := G.BatchNorm(x, scale, bias, 0.5, 1e-5)
		if err != nil {
			return nil, err
		}
		// Setting the mode resets the statistics, so they come second.
		if err := op.SetTraining(training); err != nil {
			return nil, err
		}
		return y, op.SetStats(tensor.Ones(G.Float64, 1), tensor.Ones(G.Float64, 1))
	}
}

// ctcLoss takes logits of shape (2, 2, 3), for two sequences of which the second is short.
func ctcLoss(logits *G.Node) (*G.Node, error) {
	g := logits.Graph()
	logProbs := G.Must(G.Log(G.Must(ops_extra.SoftMax(logits, 2))))
	targets := integers(g, shape{2, 1}, 1, 2)
	return G.CTCLoss(logProbs, targets, integers(g, shape{2}, 2, 1), integers(g, shape{2}, 1, 1), G.ReductionMean)
}

// symbolicOnly hides an op's DoDiff.
type symbolicOnly struct{ G.SDOp }

func sinWithoutDoDiff(x *G.Node) (*G.Node, error) {
	sin := G.Must(G.Sin(apart(x))).Op().(G.SDOp)
	return G.ApplyOp(symbolicOnly{sin}, x)
}
