package known

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
)

const theTape = "the TapeMachine"

// symbolic gives the LispMachine the op's SymDiff.
func symbolic(Site) amend.Amendment { return amend.Amendment{} }

// lispFaults are those of an op's DoDiff alone.
var lispFaults = []*Fault{
	{
		Funcs: []string{"Reshape"}, On: Lisp,
		when: func(s Site) bool {
			return s.in(0).isShared() || !slices.Equal(s.shape(), s.in(0).shape())
		},
		Cause: "On the LispMachine, Gorgonia's Reshape replaces its input's gradient where it should add to it, and " +
			"leaves its own in the wrong shape for the next run. Convolutions and broadcasts are built on it.",
		Instead: "the TapeMachine, or ops_extra.Reshape,", amendment: symbolic,
	},
	{
		Funcs: []string{"Im2Col", "MaxPool2D"}, On: Lisp,
		when: func(s Site) bool { return s.in(0).isShared() },
		Cause: "On the LispMachine, Gorgonia's Im2Col and MaxPool2D replace their input's gradient where they should " +
			"add to it. Convolutions are built on the first.",
		Instead: "the TapeMachine, or a copy from ops_extra.IdentityN for the op,", amendment: symbolic,
	},
	{
		Funcs: []string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow", "Mul", "BatchedMatMul", "Cube", "Tanh"}, On: Lisp,
		when: func(s Site) bool { return s.anyOperand(Site.isOneElementTensor) },
		Cause: "On the LispMachine, the gradients of many ops overwrite a tensor of one element that is still " +
			"needed, or fail on it.",
		Instead: "the TapeMachine, or scalars,", amendment: symbolic,
	},
	{
		Funcs: []string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow"}, On: Lisp, when: mixesScalar,
		Cause: "On the LispMachine, an op of a scalar and a tensor counts the gradient that the scalar already has " +
			"once for each element of the tensor. Add, Sub and Pow may fail too, at once or on the next run.",
		Instead: "the TapeMachine, or ops_extra.BroadcastTo on the scalar,", amendment: symbolic,
	},
	{
		Funcs: []string{"Broadcast"}, On: Lisp,
		when:    func(s Site) bool { return s.in(0).form().Size() == 1 },
		Cause:   "On the LispMachine, the gradient of a broadcast fails on a tensor of one element.",
		Instead: "ops_extra.BroadcastTo", amendment: rightBroadcast,
	},
	{
		Funcs: []string{"Sum"}, On: Lisp,
		when: func(s Site) bool {
			return !s.isScalar() && hasShapeMindingReader(s)
		},
		Cause: "On the LispMachine, Gorgonia's Sum along an axis leaves its gradient in the wrong shape, so that in " +
			"the next run a reader such as a product fails, or adds nothing to it.",
		Instead: "the TapeMachine, or ops_extra.Sum,", amendment: symbolic,
	},
	{
		Funcs: []string{"SoftMax", "LogSoftMax"}, On: Lisp,
		Cause:   "On the LispMachine, Gorgonia's SoftMax and LogSoftMax carry a gradient over into the next run.",
		Instead: "the TapeMachine, or ops_extra.SoftMax,", amendment: symbolic,
	},
	{
		Funcs: []string{"Concat"}, On: Lisp,
		when: func(s Site) bool {
			return s.axis() != 0 || s.anyOperand(func(in Site) bool { return in.shape()[0] == 1 })
		},
		Cause: "On the LispMachine, Gorgonia's Concat cuts its gradient along axis 0 whatever the axis, and drops a " +
			"piece that has another shape than its input.",
		Instead: theTape, amendment: symbolic,
	},
	{
		Funcs: []string{"MaxBetween", "MinBetween"}, On: Lisp,
		Cause: "On the LispMachine, Gorgonia's MaxBetween swaps its two gradients, and MinBetween sends the whole " +
			"gradient to its second input.",
		Instead: theTape, amendment: symbolic,
	},
	{
		Funcs: []string{"BatchNorm"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's BatchNorm panics, which kills the process.",
		Instead: theTape, amendment: rightBatchNorm,
	},
	{
		Funcs: []string{"GroupNorm"}, On: Lisp,
		Cause:   "On the LispMachine, Gorgonia's GroupNorm passes no gradient to its input.",
		Instead: theTape, replace: rightGroupNorm,
	},
	{
		Funcs: []string{"ByIndices"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's ByIndices fails.",
		Instead: "ops_extra.ByIndices", replace: rightByIndices,
	},
	{
		Funcs: []string{"Sparsemax"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's Sparsemax fails.",
		Instead: "ops_extra.Sparsemax", replace: rightSparsemax,
	},
	{
		Funcs: []string{"Ceil", "Floor", "Sign"}, On: Lisp,
		Cause:   "The LispMachine stops at Gorgonia's Ceil, Floor and Sign, where it should pass no gradient.",
		Instead: theTape, amendment: symbolic,
	},
	{
		Funcs: []string{"Max"}, On: Lisp,
		Cause:   "Gorgonia's Max has no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: "ops_extra.Max", replace: rightMax,
	},
	{
		Funcs: []string{"Upsample2D"}, On: Lisp,
		Cause:   "Gorgonia's Upsample2D has no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: theTape, amendment: symbolic,
	},
	{
		On: Lisp, when: lacksDoDiff,
		Cause:   "The op has a SymDiff and no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: "the TapeMachine, or a method DoDiff,", amendment: symbolic,
	},
}

func mixesScalar(s Site) bool {
	if s.isScalar() || !s.anyOperand(Site.isScalar) {
		return false
	}
	if caller := s.caller(); caller != "HadamardProd" && caller != "HadamardDiv" {
		return true
	}
	return s.anyOperand(func(in Site) bool { return in.isScalar() && !in.isFixed() && in.isShared() })
}

// mindsShapes reports whether the node's DoDiff needs its operand's gradient in the right shape.
func mindsShapes(s Site) bool {
	switch s.args().Kind {
	case adapter.OpUnary, adapter.OpBinary, adapter.OpMaxBetween, adapter.OpMinBetween, adapter.OpSum, adapter.OpReshape:
		return false
	case adapter.OpDiagFlat: // it has no DoDiff
		return false
	}
	return s.caller() != ""
}

// hasShapeMindingReader reports whether mindsShapes is true of one of the node's readers.
func hasShapeMindingReader(s Site) bool {
	return slices.ContainsFunc(s.gradientReaders(), func(reader int) bool {
		return reader != graph.None && mindsShapes(s.At(reader))
	})
}

func lacksDoDiff(s Site) bool {
	op := s.node().Op
	_, hasSymDiff := op.(G.SDOp)
	_, hasDoDiff := op.(G.ADOp)
	if !hasSymDiff || hasDoDiff || adapter.IsGradientOp(op) {
		return false
	}
	return adapter.PassesGradient(op, len(s.node().Operands))
}
