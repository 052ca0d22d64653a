package graph

import (
	"slices"
	"strings"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// callers names the function of Gorgonia that applies each type of op.
var callers = map[string]string{
	"atOp": "At", "avgPoolOp": "AveragePool2D", "BatchNormOp": "BatchNorm", "byIndicesOp": "ByIndices",
	"concatOp": "Concat", "ctcLossOp": "CTCLoss", "dropoutOp": "Dropout", "dtConvOp": "ConvType",
	"globalAveragePoolOp": "GlobalAveragePool2D", "GroupNormOp": "GroupNorm", "im2colOp": "Im2Col",
	"maxBetween": "MaxBetween", "maxOp": "Max", "maxPoolOp": "MaxPool2D", "minBetween": "MinBetween",
	"repeatOp": "Broadcast", "reshapeOp": "Reshape", "sizeOp": "SizeOf", "sliceOp": "Slice",
	"sparsemaxOp": "Sparsemax", "sumOp": "Sum", "tensordotOp": "Tensordot", "transposeOp": "Transpose",
	"upsampleOp": "Upsample2D",
}

var elementwiseCallers = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for symbol, fn := range elementwiseFuncs {
		names[symbol] = call{fn: fn}.name()
	}
	return names
})

// Caller returns the name of the function of Gorgonia that applies op, such as "Log2". It is
// "" for a comparison, for an op that only gradients use, and for anyone else's op.
func Caller(op G.Op) string {
	switch kind := typeName(op); kind {
	case "elemUnaryOp", "elemBinOp":
		symbol, _, _ := strings.Cut(op.String(), " ")
		return elementwiseCallers()[symbol]
	case "linAlgBinOp":
		if name := linAlgFunc(op); name == "OuterProd" || name == "BatchedMatMul" {
			return name
		}
		return "Mul"
	case "softmaxOp":
		if opField(op, "isLog").Bool() {
			return "LogSoftMax"
		}
		return "SoftMax"
	default:
		return callers[kind]
	}
}

// Args is what one of Gorgonia's functions was given besides its operands.
type Args struct {
	Axes      []int // of At, the coordinates; -1 is a default axis
	OtherAxes []int // of Tensordot's second operand

	Kernel, Stride []int
	Pad            []int // before and after the rows, then the columns

	Slice     tensor.Slice // nil for a whole axis
	P         float64
	Epsilon   float64
	Groups    int
	Reduction G.Reduction
	To        tensor.Dtype
	Eval      bool // the op is in eval mode now
}

// ArgsOf returns those of op's arguments that its faults depend on.
func ArgsOf(op G.Op) Args {
	switch op = Unamended(op); typeName(op) {
	case "sumOp", "maxOp":
		return Args{Axes: opInts(op, "along")}
	case "repeatOp":
		return Args{Axes: []int{opInt(op, "along")}}
	case "sliceOp":
		return Args{Axes: []int{opInt(op, "along")}, Slice: op.(interface{ IsSlice() tensor.Slice }).IsSlice()}
	case "byIndicesOp", "sparsemaxOp", "softmaxOp", "concatOp":
		return Args{Axes: []int{opInt(op, "axis")}}
	case "atOp":
		return Args{Axes: opInts(op, "coordinates")}
	case "tensordotOp":
		return Args{Axes: opInts(op, "aAxes"), OtherAxes: opInts(op, "bAxes")}
	case "avgPoolOp":
		// Gorgonia starts its windows by the south and east pads.
		return Args{
			Kernel: []int{opInt(op, "h"), opInt(op, "w")}, Stride: []int{opInt(op, "strideH"), opInt(op, "strideW")},
			Pad: []int{opInt(op, "padSouth"), opInt(op, "padNorth"), opInt(op, "padEast"), opInt(op, "padWest")},
		}
	case "dropoutOp":
		return Args{P: opField(op, "probability").Float(), Eval: !opField(op, "isTraining").Bool()}
	case "BatchNormOp":
		return Args{Eval: !opField(op, "training").Bool()}
	case "GroupNormOp":
		return Args{Groups: opInt(op, "numGroups"), Epsilon: opField(op, "epsilon").Float()}
	case "ctcLossOp":
		return Args{Reduction: G.Reduction(opField(op, "reduction").Uint())}
	case "dtConvOp":
		return Args{To: unlock(opField(op, "to")).Interface().(tensor.Dtype)}
	}
	return Args{}
}

// IsGorgoniasOne reports whether n is the constant 1 that Gorgonia's own functions use, which
// its rewrites tell from a user's 1.
func (n *Node) IsGorgoniasOne() bool {
	return n.constant != nil && slices.Contains(gorgoniasOnes(), n.constant)
}

var gorgoniasOnes = sync.OnceValue(func() (ones []G.Op) {
	warmUp()
	for _, dt := range []tensor.Dtype{G.Float32, G.Float64} {
		x := G.NewScalar(G.NewGraph(), dt, G.WithName("x"))
		if grads, err := G.Grad(x, x); err == nil {
			ones = append(ones, grads[0].Op())
		}
	}
	return ones
})

// BatchVariance returns the tensor in which a BatchNorm keeps, for its gradient, each
// channel's sum of squares about the mean.
func BatchVariance(op *G.BatchNormOp) *tensor.Dense {
	return unlock(opField(op, "saveVariance")).Interface().(*tensor.Dense)
}

// WritesOver returns the operand into whose memory the TapeMachine has op put its result, if
// nothing reads that operand later, or -1. Many ops offer one in OverwritesInput, but the
// machine only ever works in place through UsePreallocDo.
func WritesOver(op G.Op) int {
	if _, ok := op.(G.UsePreallocDoer); !ok || !op.ReturnsPtr() || op.CallsExtern() {
		return -1
	}
	return op.OverwritesInput()
}
