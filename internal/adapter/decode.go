package adapter

import (
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Decoded is an op's kind, and what Gorgonia's function was given besides the operands. A field is
// zero if the kind has no such argument.
type Decoded struct {
	Kind Kind
	// Func is the function of Gorgonia that applies the op, such as "Log2". It is "" for a leaf,
	// for an op that only gradients use, and for a custom op.
	Func string

	Axes      []int // -1 is a default axis; of At, the coordinates; of Transpose, the new order
	OtherAxes []int // of Tensordot's second operand

	Product        Product
	TransA, TransB bool // the product transposes its first or its second operand

	Kernel, Stride, Dilation []int // each as height and width
	Pad                      Padding
	Scale                    int // of Upsample2D

	Slice       tensor.Slice // nil for a whole axis
	To          tensor.Dtype // of ConvType
	Reduction   G.Reduction  // of CTCLoss
	Probability float64      // that Dropout drops an element
	Random      Random

	Epsilon, Momentum float64
	Groups, Channels  int           // of GroupNorm
	RunningVariance   tensor.Tensor // of BatchNorm; it is the op's own memory
	Eval              bool          // a Dropout or a BatchNorm is in eval mode
}

// Product is a kind of product of matrices or vectors.
type Product int

// The products, in Gorgonia's order.
const (
	MatrixProduct Product = iota
	MatrixVectorProduct
	DotProduct
	OuterProduct
	BatchedProduct
)

// Padding is the padding of an image. Gorgonia starts its windows by the South and East ones.
type Padding struct {
	North, South, West, East int
	Explicit                 bool // it was given as four numbers, not two
}

// Random is the distribution of one of Gorgonia's random nodes.
type Random struct {
	Distribution Distribution
	A, B         float64
}

// Distribution is a family of distributions.
type Distribution int

// The distributions, in Gorgonia's order.
const (
	Uniform  Distribution = iota // between A and B
	Gaussian                     // with mean A and standard deviation B
	Binomial                     // of A trials with probability B
)

// elementwiseFuncs gives the function of an OpUnary or an OpBinary by the first word of its String.
var elementwiseFuncs = map[string]string{
	"abs": "Abs", "sign": "Sign", "ceil": "Ceil", "floor": "Floor", "neg": "Neg",
	"sin": "Sin", "cos": "Cos", "tanh": "Tanh", "sigmoid": "Sigmoid", "softplus": "Softplus",
	"exp": "Exp", "expm1": "Expm1", "ln": "Log", "log2": "Log2", "log1p": "Log1p",
	"square": "Square", "cube": "Cube", "sqrt": "Sqrt", "inv": "Inverse", "invSqrt": "InverseSqrt",
	"+": "Add", "-": "Sub", "⊙": "HadamardProd", "÷": "HadamardDiv", "^": "Pow",
	"<": "Lt", ">": "Gt", "<=": "Lte", ">=": "Gte", "==": "Eq", "!=": "Ne",
}

// Decode returns the kind and the arguments of op, which may be nil.
func Decode(op G.Op) Decoded {
	op = Unwrap(op)
	known := lookUp(reflect.TypeOf(op))
	d := Decoded{Kind: known.kind, Func: known.function}
	if d.Kind != OpCustom {
		d.readArguments(op, fieldsOf(op))
	}
	return d
}

func (d *Decoded) readArguments(op G.Op, fields *opFields) {
	switch d.Kind {
	case OpUnary, OpBinary:
		symbol, _, _ := strings.Cut(op.String(), " ")
		d.Func = elementwiseFuncs[symbol]
	case OpProduct:
		d.readProduct(fields)
	case OpTensordot:
		d.Axes = fields.list("aAxes")
		d.OtherAxes = fields.list("bAxes")
	case OpSum, OpMax:
		d.Axes = fields.list("along")
	case OpTranspose:
		d.Axes = fields.list("pattern")
	case OpAt:
		d.Axes = fields.list("coordinates")
	case OpRepeat:
		d.Axes = fields.ints("along")
	case OpSlice:
		d.Axes = fields.ints("along")
		d.Slice = op.(interface{ IsSlice() tensor.Slice }).IsSlice()
	case OpByIndices, OpConcat, OpSparsemax:
		d.Axes = fields.ints("axis")
	case OpSoftmax:
		d.Axes = fields.ints("axis")
		if fields.bool("isLog") {
			d.Func = "LogSoftMax"
		}
	case OpIm2Col, OpMaxPool, OpAveragePool:
		d.readWindow(fields)
	case OpUpsample:
		d.Scale = fields.int("stride") + 1
	case OpConvType:
		d.To = fields.dtype("to")
	case OpCTCLoss:
		d.Reduction = G.Reduction(fields.uint("reduction"))
	case OpDropout:
		d.Probability = fields.float("probability")
		d.Eval = !fields.bool("isTraining")
	case OpBatchNorm:
		d.Epsilon = fields.float("epsilon")
		d.Momentum = fields.float("momentum")
		d.Eval = !fields.bool("training")
		_, d.RunningVariance = op.(*G.BatchNormOp).Stats()
	case OpGroupNorm:
		d.Epsilon = fields.float("epsilon")
		d.Groups = fields.int("numGroups")
		d.Channels = fields.int("numChannels")
	case OpRandom:
		d.Random = Random{Distribution(fields.byte("which")), fields.float("a"), fields.float("b")}
	}
}

func (d *Decoded) readProduct(fields *opFields) {
	d.Product = Product(fields.byte("āBinaryOperator"))
	d.TransA = fields.bool("transA")
	d.TransB = fields.bool("transB")
	switch d.Product {
	case OuterProduct:
		d.Func = "OuterProd"
	case BatchedProduct:
		d.Func = "BatchedMatMul"
	}
}

func (d *Decoded) readWindow(fields *opFields) {
	d.Kernel = fields.ints("h", "w")
	d.Stride = fields.ints("strideH", "strideW")
	if d.Kind == OpIm2Col {
		rows := fields.int("padH")
		columns := fields.int("padW")
		d.Pad = Padding{North: rows, South: rows, West: columns, East: columns}
		d.Dilation = fields.ints("dilationH", "dilationW")
		return
	}
	d.Pad = Padding{
		North:    fields.int("padNorth"),
		South:    fields.int("padSouth"),
		West:     fields.int("padWest"),
		East:     fields.int("padEast"),
		Explicit: fields.bool("explicitPadding"),
	}
}

// BatchVariance returns the tensor in which a BatchNorm keeps, for its gradient, each channel's
// sum of squares about the mean.
func BatchVariance(op *G.BatchNormOp) *tensor.Dense {
	return fieldsOf(op).batchVariance()
}
