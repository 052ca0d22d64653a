package adapter

import "github.com/gradcheck/gradcheck/internal/values"

// Class says how an op's result depends on its operands.
type Class int

// The classes. Every custom op is Opaque.
const (
	Opaque   Class = iota
	Unary          // a function of each element
	Binary         // a function of each pair of elements
	Reshape        // the same elements in the same order
	Linear         // linear in its first operand; Concat is linear in all together
	Bilinear       // linear in each of two operands
	MatMul         // a product of two matrices
	Softmax        // a softmax or its logarithm, along Info.Axes[0]
	Max            // the largest element along Info.Axes
	MaxPool        // the largest element in each Info.Window
	Dropout        // a product with a mask
	Norm           // Info.Norm normalises groups of elements
)

// Info is the mathematics of an op, for code that does not run it.
type Info struct {
	Class          Class
	Func           string // as in [Decoded]
	TransA, TransB bool
	Axes           []int
	Window         Window
	Norm           Normalisation
}

// Normalisation gives each group of elements mean 0 and variance 1. A group is a run of
// channels, which are axis 1, in one sample or in all.
type Normalisation struct {
	Groups    int
	PerSample bool
	Epsilon   float64
	Variances []float64 // if not nil, each group is divided by these fixed ones instead
}

// Window is the geometry of a pool, as height and width.
type Window struct{ Size, Stride, Pad [2]int }

// Describe returns the mathematics of the op, whose result has the given shape.
func (d Decoded) Describe(shape []int) Info {
	info := Info{Func: d.Func}
	switch d.Kind {
	case OpUnary:
		info.Class = Unary
	case OpBinary, OpMaxBetween, OpMinBetween:
		info.Class = Binary
	case OpReshape, OpIdentity:
		info.Class = Reshape
	case OpSum, OpRepeat, OpSlice, OpTranspose, OpIm2Col, OpByIndices, OpConcat:
		info.Class = Linear
	case OpTensordot:
		info.Class = Bilinear
	case OpProduct:
		info.Class = Bilinear
		if d.Product == MatrixProduct {
			info.Class = MatMul
			info.TransA = d.TransA
			info.TransB = d.TransB
		}
	case OpSoftmax:
		axis := softmaxAxis(d.Axes[0], shape)
		if axis >= 0 && axis < len(shape) {
			info.Class = Softmax
			info.Axes = []int{axis}
		}
	case OpMax:
		info.Class = Max
		info.Axes = d.Axes
	case OpMaxPool:
		info.Class = MaxPool
		info.Window = Window{Size: [2]int(d.Kernel), Stride: [2]int(d.Stride), Pad: [2]int{d.Pad.South, d.Pad.East}}
	case OpDropout:
		info.Class = Dropout
	case OpGroupNorm:
		info.Class = Norm
		info.Norm = Normalisation{Groups: d.Groups, PerSample: true, Epsilon: d.Epsilon}
	case OpBatchNorm:
		info.Class = Norm
		info.Norm = Normalisation{Groups: shape[1], Epsilon: d.Epsilon}
		if d.Eval {
			info.Norm.Variances = values.Floats(d.RunningVariance)
		}
	}
	return info
}

// softmaxAxis resolves a negative axis as Gorgonia does, which takes a column for a vector.
func softmaxAxis(axis int, shape []int) int {
	isColumn := len(shape) == 2 && shape[1] == 1
	switch {
	case axis == -1 && isColumn:
		return 0
	case axis < 0:
		return axis + len(shape)
	}
	return axis
}
