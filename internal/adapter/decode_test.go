package adapter

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

type ints = []int

func input(g *G.ExprGraph, dtype tensor.Dtype, shape ...int) *G.Node {
	name := G.WithName(fmt.Sprint("x", len(g.AllNodes())))
	return G.NewTensor(g, dtype, len(shape), G.WithShape(shape...), name, G.WithInit(G.RangedFrom(1)))
}

// find returns the first op of a kind in g.
func find(t *testing.T, g *G.ExprGraph, kind Kind) G.Op {
	t.Helper()
	for _, n := range g.AllNodes() {
		if KindOf(n.Op()) == kind {
			return n.Op()
		}
	}
	t.Fatalf("no op is of the kind %d", kind)
	return nil
}

func batchNorm(t *testing.T, dtype tensor.Dtype) *G.BatchNormOp {
	t.Helper()
	_, _, _, op, err := G.BatchNorm(input(G.NewGraph(), dtype, 2, 3), nil, nil, 0.9, 0.01)
	faulttest.Must(t, err)
	return op
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Decode goes by the names of unexported types and fields. If Gorgonia renamed one, checks would
// lose speed and accuracy with no other sign.
func TestDecodeGivesBackTheArguments(t *testing.T) {
	g := G.NewGraph()
	a, b, v := input(g, G.Float64, 2, 2), input(g, G.Float64, 2, 2), input(g, G.Float64, 2)
	cube, image := input(g, G.Float64, 2, 2, 2), input(g, G.Float64, 1, 4, 8, 8)
	grads, err := G.Grad(G.Must(G.Sum(G.Must(G.Mul(a, b)))), a, b)
	faulttest.Must(t, err)
	op := func(n *G.Node, err error) G.Op { return G.Must(n, err).Op() }
	inside := func(kind Kind, build func(x *G.Node) (*G.Node, error)) G.Op {
		x := input(G.NewGraph(), G.Float64, 1, 4)
		G.Must(build(x))
		return find(t, x.Graph(), kind)
	}
	broadcast := func(x *G.Node) (*G.Node, error) {
		return G.BroadcastAdd(x, input(x.Graph(), G.Float64, 3, 4), []byte{0}, nil)
	}
	groupNorm := func(x *G.Node) (*G.Node, error) { return G.GroupNorm(x, x, x, 2, 4, 0.01) }
	lengths := input(g, G.Int, 2)
	kernel, stride := ints{2, 3}, ints{1, 2}

	for _, c := range []struct {
		op    G.Op
		want  Decoded
		class Class
	}{
		{nil, Decoded{}, Opaque},
		{testop.Scale(1).Bound(1), Decoded{}, Opaque},
		{G.NewConstant(2.0).Op(), Decoded{Kind: OpScalarConstant}, Opaque},
		{G.NewConstant(a.Value()).Op(), Decoded{Kind: OpTensorConstant}, Opaque},
		{G.Read(a, new(G.Value)).Op(), Decoded{Kind: OpRead}, Opaque},
		{G.Set(a, b).Op(), Decoded{Kind: OpSet}, Opaque},
		{G.Iop{}, Decoded{Kind: OpIdentity}, Reshape},
		{G.UniformRandomNode(G.NewGraph(), G.Float64, 1, 2, 3).Op(),
			Decoded{Kind: OpRandom, Random: Random{Uniform, 1, 2}}, Opaque},
		{G.GaussianRandomNode(G.NewGraph(), G.Float64, 3, 4, 3).Op(),
			Decoded{Kind: OpRandom, Random: Random{Gaussian, 3, 4}}, Opaque},
		{op(G.Log(a)), Decoded{Kind: OpUnary, Func: "Log"}, Unary},
		{op(G.Gte(a, b, true)), Decoded{Kind: OpBinary, Func: "Gte"}, Binary},
		{op(G.MaxBetween(a, b)), Decoded{Kind: OpMaxBetween, Func: "MaxBetween"}, Binary},
		{op(G.MinBetween(a, b)), Decoded{Kind: OpMinBetween, Func: "MinBetween"}, Binary},
		{grads[0].Op(), Decoded{Kind: OpProduct, Func: "Mul", TransB: true}, MatMul},
		{grads[1].Op(), Decoded{Kind: OpProduct, Func: "Mul", TransA: true}, MatMul},
		{op(G.Mul(a, v)), Decoded{Kind: OpProduct, Func: "Mul", Product: MatrixVectorProduct}, Bilinear},
		{op(G.Mul(v, v)), Decoded{Kind: OpProduct, Func: "Mul", Product: DotProduct}, Bilinear},
		{op(G.OuterProd(v, v)), Decoded{Kind: OpProduct, Func: "OuterProd", Product: OuterProduct}, Bilinear},
		{op(G.BatchedMatMul(cube, cube)), Decoded{Kind: OpProduct, Func: "BatchedMatMul", Product: BatchedProduct}, Bilinear},
		{op(G.Tensordot(ints{1}, ints{0}, a, b)),
			Decoded{Kind: OpTensordot, Func: "Tensordot", Axes: ints{1}, OtherAxes: ints{0}}, Bilinear},
		{op(G.At(a, 1, 0)), Decoded{Kind: OpAt, Func: "At", Axes: ints{1, 0}}, Opaque},
		{op(G.ByIndices(a, lengths, 1)), Decoded{Kind: OpByIndices, Func: "ByIndices", Axes: ints{1}}, Linear},
		{op(G.Concat(1, a, b)), Decoded{Kind: OpConcat, Func: "Concat", Axes: ints{1}}, Linear},
		{op(G.ConvType(a, G.Float64, G.Int)), Decoded{Kind: OpConvType, Func: "ConvType", To: G.Int}, Opaque},
		{op(G.DiagFlat(a)), Decoded{Kind: OpDiagFlat, Func: "DiagFlat"}, Opaque},
		{inside(OpRepeat, broadcast), Decoded{Kind: OpRepeat, Func: "Broadcast", Axes: ints{0}}, Linear},
		{op(G.Reshape(a, ints{4})), Decoded{Kind: OpReshape, Func: "Reshape"}, Reshape},
		{op(G.SizeOf(0, a)), Decoded{Kind: OpSize, Func: "SizeOf"}, Opaque},
		{op(G.Slice(a, nil, G.S(1))), Decoded{Kind: OpSlice, Func: "Slice", Axes: ints{1}, Slice: G.S(1)}, Linear},
		{op(G.Transpose(cube, 2, 0, 1)), Decoded{Kind: OpTranspose, Func: "Transpose", Axes: ints{2, 0, 1}}, Linear},
		{op(G.Max(a, 1)), Decoded{Kind: OpMax, Func: "Max", Axes: ints{1}}, Max},
		{op(G.Sum(cube, 0, 2)), Decoded{Kind: OpSum, Func: "Sum", Axes: ints{0, 2}}, Linear},
		{op(G.SoftMax(a)), Decoded{Kind: OpSoftmax, Func: "SoftMax", Axes: ints{-1}}, Softmax},
		{op(G.LogSoftMax(b, 0)), Decoded{Kind: OpSoftmax, Func: "LogSoftMax", Axes: ints{0}}, Softmax},
		{op(G.Sparsemax(a, 1)), Decoded{Kind: OpSparsemax, Func: "Sparsemax", Axes: ints{1}}, Opaque},
		{op(G.Dropout(a, 0.25)), Decoded{Kind: OpDropout, Func: "Dropout", Probability: 0.25}, Dropout},
		{op(G.Upsample2D(image, 3)), Decoded{Kind: OpUpsample, Func: "Upsample2D", Scale: 3}, Opaque},
		{op(G.GlobalAveragePool2D(image)), Decoded{Kind: OpGlobalAveragePool, Func: "GlobalAveragePool2D"}, Opaque},
		{op(G.CTCLoss(cube, input(g, G.Int, 2, 1), lengths, lengths, G.ReductionSum)),
			Decoded{Kind: OpCTCLoss, Func: "CTCLoss", Reduction: G.ReductionSum}, Opaque},
		{inside(OpGroupNorm, groupNorm),
			Decoded{Kind: OpGroupNorm, Func: "GroupNorm", Groups: 2, Channels: 4, Epsilon: 0.01}, Norm},
		{op(G.MaxPool2D(image, kernel, ints{0, 1}, stride)),
			Decoded{Kind: OpMaxPool, Func: "MaxPool2D", Kernel: kernel, Stride: stride, Pad: Padding{West: 1, East: 1}}, MaxPool},
		{op(G.AveragePool2D(image, kernel, ints{0, 1, 2, 3}, stride)), Decoded{
			Kind: OpAveragePool, Func: "AveragePool2D", Kernel: kernel, Stride: stride, Pad: Padding{0, 1, 2, 3, true},
		}, Opaque},
		{op(G.Im2Col(image, kernel, ints{1, 2}, stride, ints{2, 1})), Decoded{
			Kind: OpIm2Col, Func: "Im2Col", Kernel: kernel, Stride: stride, Dilation: ints{2, 1}, Pad: Padding{1, 1, 2, 2, false},
		}, Linear},
	} {
		got := Decode(c.op)
		wantEqual(t, fmt.Sprint(c.op), got, c.want)
		wantEqual(t, fmt.Sprint("the kind of ", c.op), KindOf(c.op), c.want.Kind)
		wantEqual(t, fmt.Sprint("the class of ", c.op), got.Describe(ints{2, 2}).Class, c.class)
	}
}

func TestElementwiseOpsAreNamedAfterTheirFunctions(t *testing.T) {
	x := input(G.NewGraph(), G.Float64, 2)
	wantNamed := func(function any, result *G.Node) {
		name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
		wantEqual(t, name, "gorgonia.org/gorgonia."+Decode(result.Op()).Func, name)
	}
	for _, f := range []func(*G.Node) (*G.Node, error){
		G.Abs, G.Sign, G.Ceil, G.Floor, G.Neg, G.Sin, G.Cos, G.Tanh, G.Sigmoid, G.Softplus,
		G.Exp, G.Expm1, G.Log, G.Log2, G.Log1p, G.Square, G.Cube, G.Sqrt, G.Inverse, G.InverseSqrt,
	} {
		wantNamed(f, G.Must(f(x)))
	}
	for _, f := range []func(a, b *G.Node) (*G.Node, error){G.Add, G.Sub, G.HadamardProd, G.HadamardDiv, G.Pow} {
		wantNamed(f, G.Must(f(x, x)))
	}
	for _, f := range []func(a, b *G.Node, same bool) (*G.Node, error){G.Lt, G.Gt, G.Lte, G.Gte, G.Eq, G.Ne} {
		wantNamed(f, G.Must(f(x, x, true)))
	}
}

func TestDescribe(t *testing.T) {
	softmax := Decoded{Kind: OpSoftmax, Axes: ints{-1}}
	wantEqual(t, "the axis of a matrix", softmax.Describe(ints{3, 2}).Axes, ints{1})
	wantEqual(t, "the axis of a column", softmax.Describe(ints{3, 1}).Axes, ints{0})
	wantEqual(t, "a scalar", softmax.Describe(nil).Class, Opaque)

	pool := Decoded{Kind: OpMaxPool, Kernel: ints{1, 2}, Stride: ints{3, 4}, Pad: Padding{5, 6, 7, 8, true}}
	wantEqual(t, "a window", pool.Describe(nil).Window, Window{[2]int{1, 2}, [2]int{3, 4}, [2]int{6, 8}})

	norm := batchNorm(t, G.Float64)
	faulttest.Must(t, norm.SetTraining(true))
	wantEqual(t, "the momentum", Decode(norm).Momentum, 0.9)
	wantEqual(t, "train mode", Decode(norm).Describe(ints{2, 3}).Norm, Normalisation{Groups: 3, Epsilon: 0.01})
	variances := tensor.New(tensor.WithBacking([]float64{4, 5, 6}))
	faulttest.Must(t, norm.SetStats(variances, variances))
	faulttest.Must(t, norm.SetTraining(false))
	wantEqual(t, "eval mode", Decode(norm).Describe(ints{2, 3}).Norm.Variances, []float64{4, 5, 6})
}

func TestNames(t *testing.T) {
	x := input(G.NewGraph(), G.Float64, 1, 1, 4, 4)
	wantEqual(t, "Gorgonia's", FuncName(G.Must(G.HadamardProd(x, x)).Op(), 2), "G.HadamardProd")
	wantEqual(t, "ops_extra's", FuncName(G.Must(ops_extra.GELU(x)).Op(), 1), "ops_extra.GELU")
	wantEqual(t, "a user's", FuncName(testop.Unary("mine", math.Exp, math.Exp).Bound(1), 1), "mine")

	poolKey := func(side, kernel int) string {
		image := input(x.Graph(), G.Float64, 1, 1, side, side)
		return Key(G.Must(G.MaxPool2D(image, ints{kernel, kernel}, ints{0, 0}, ints{1, 1})).Op())
	}
	wantEqual(t, "one key for two inputs", poolKey(4, 2) == poolKey(6, 2), true)
	wantEqual(t, "one key for two kernels", poolKey(4, 2) == poolKey(4, 3), false)

	sliceAt := func(start int) Identity {
		return IdentityOf(G.Must(G.Slice(input(G.NewGraph(), G.Float64, 300), G.S(start, start+2))).Op())
	}
	wantEqual(t, "one identity for slices 256 apart", sliceAt(0) == sliceAt(256), false)
	wantEqual(t, "one identity for equal slices", sliceAt(3) == sliceAt(3), true)
}
