package known

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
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
		Needs: "another op that reads the same input, or a second run",
		witnesses: []witness{
			{inputs: shaped(shape{2, 3}), build: readAgain(chain(reshapeTo(3, 2)))},
			{inputs: shaped(shape{2, 3}), build: chain(reshapeTo(3, 2), timesMatrix)},
		},
	},
	{
		Funcs: []string{"Im2Col", "MaxPool2D"}, On: Lisp,
		when: func(s Site) bool { return s.in(0).isShared() },
		Cause: "On the LispMachine, Gorgonia's Im2Col and MaxPool2D replace their input's gradient where they should " +
			"add to it. Convolutions are built on the first.",
		Instead: "the TapeMachine, or a copy from ops_extra.IdentityN for the op,", amendment: symbolic,
		Needs: "a later op that reads the same input, or gradients that add up over runs",
		witnesses: []witness{
			{inputs: shaped(shape{1, 1, 1, 3}), build: readAgain(chain(im2col))},
			{inputs: shaped(shape{1, 1, 1, 3}), build: readAgain(chain(pool(G.MaxPool2D, 0, 0)))},
		},
	},
	{
		Funcs: []string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow", "Mul", "BatchedMatMul", "Cube", "Tanh"}, On: Lisp,
		when: func(s Site) bool { return s.anyOperand(Site.isOneElementTensor) },
		Cause: "On the LispMachine, the gradients of many ops overwrite a tensor of one element that is still " +
			"needed, or fail on it.",
		Instead: "the TapeMachine, or scalars,", amendment: symbolic,
		Needs: "an op that fails, or another use of that tensor",
		witnesses: append(
			eachPair(shaped(shape{1}, shape{1}), pairReadAgain, G.HadamardProd, G.HadamardDiv),
			witness{inputs: shaped(shape{1}), build: readAgain(chain(G.Cube))},
			witness{inputs: shaped(shape{1}), build: readAgain(chain(G.Tanh))},
			witness{inputs: shaped(shape{1, 1, 1}, shape{1, 1, 1}), build: pairReadAgain(batchedMatMul)},
		),
	},
	{
		Funcs: []string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow"}, On: Lisp, when: mixesScalar,
		Cause: "On the LispMachine, an op on a scalar and a tensor adds the scalar's existing gradient again " +
			"for each element of the tensor. Add, Sub and Pow may also fail, on the first run or the next.",
		Instead: "the TapeMachine, or ops_extra.BroadcastTo on the scalar,", amendment: symbolic,
		Needs:     "another op that reads the scalar, or a second run",
		witnesses: eachPair(shaped(scalar, shape{3}), pairReadAgain, G.Add, G.Sub, G.HadamardProd, G.HadamardDiv, G.Pow),
	},
	{
		Funcs: []string{"BatchedMatMul"}, On: Lisp,
		when:    func(s Site) bool { return s.anyOperand(holdsOneElementMatrices) },
		Cause:   "On the LispMachine, the gradient of Gorgonia's BatchedMatMul fails on matrices of one element.",
		Instead: theTape, amendment: symbolic,
		witnesses: []witness{{inputs: shaped(shape{1, 2, 1, 1}, shape{1, 2, 1, 3}), build: pair(batchedMatMul)}},
	},
	{
		Funcs: []string{"Broadcast"}, On: Lisp,
		when:    func(s Site) bool { return s.in(0).form().Size() == 1 },
		Cause:   "On the LispMachine, the gradient of a broadcast fails on a tensor of one element.",
		Instead: "ops_extra.BroadcastTo", amendment: rightBroadcast,
		witnesses: []witness{{inputs: shaped(shape{1}), build: chain(broadcastToConstant(0, 3))}},
	},
	{
		Funcs: []string{"Sum"}, On: Lisp,
		when: func(s Site) bool {
			return !s.isScalar() && hasShapeMindingReader(s)
		},
		Cause: "On the LispMachine, Gorgonia's Sum along an axis leaves its gradient in the wrong shape. In the " +
			"next run, a product or another sum that reads the Sum then fails, or gives a wrong gradient.",
		Instead: "the TapeMachine, or ops_extra.Sum,", amendment: symbolic,
		Needs:     "a second run",
		witnesses: []witness{{inputs: shaped(shape{2, 2, 3, 2}), build: chain(along(G.Sum, 1), along(G.Sum, 1), timesItself)}},
	},
	{
		Funcs: []string{"SoftMax", "LogSoftMax"}, On: Lisp,
		Cause:   "On the LispMachine, Gorgonia's SoftMax and LogSoftMax carry a gradient over into the next run.",
		Instead: "the TapeMachine, or ops_extra.SoftMax,", amendment: symbolic,
		Needs: "a second run",
		witnesses: []witness{
			{inputs: shaped(shape{3}), build: chain(G.Sin, along(G.SoftMax))},
			{inputs: shaped(shape{3}), build: chain(G.Sin, along(G.LogSoftMax))},
		},
	},
	{
		Funcs: []string{"Concat"}, On: Lisp,
		when: func(s Site) bool {
			return s.axis() != 0 || s.anyOperand(func(in Site) bool { return in.shape()[0] == 1 })
		},
		Cause: "On the LispMachine, Gorgonia's Concat cuts its gradient along axis 0 whatever the axis, and drops a " +
			"piece whose shape differs from its input's.",
		Instead: theTape, amendment: symbolic,
		witnesses: []witness{
			{inputs: shaped(shape{2, 2}, shape{2, 2}), build: pair(concat(1))},
			{inputs: shaped(shape{1, 2, 2}, shape{2, 2, 2}), build: pair(concat(0))},
		},
	},
	{
		Funcs: []string{"MaxBetween", "MinBetween"}, On: Lisp,
		Cause: "On the LispMachine, Gorgonia's MaxBetween swaps its two gradients, and MinBetween sends the whole " +
			"gradient to its second input.",
		Instead: theTape, amendment: symbolic,
		witnesses: []witness{
			{inputs: shaped(shape{4}, shape{4}), build: pair(G.MaxBetween)},
			{inputs: shaped(shape{4}, shape{4}), build: pair(G.MinBetween)},
		},
	},
	{
		Funcs: []string{"BatchNorm"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's BatchNorm panics, which kills the process.",
		Instead: theTape, amendment: rightBatchNorm,
		witnesses: []witness{{inputs: shaped(shape{2, 1, 1, 2}), build: chain(batchNorm(true))}},
	},
	{
		Funcs: []string{"GroupNorm"}, On: Lisp,
		Cause:   "On the LispMachine, Gorgonia's GroupNorm passes no gradient to its input.",
		Instead: theTape, replace: rightGroupNorm,
		witnesses: []witness{{inputs: shaped(shape{2, 3}), build: chain(groupNorm)}},
	},
	{
		Funcs: []string{"ByIndices"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's ByIndices fails.",
		Instead: "ops_extra.ByIndices", replace: rightByIndices,
		witnesses: []witness{{inputs: shaped(shape{3, 2}), build: chain(byIndices(0, 2, 0))}},
	},
	{
		Funcs: []string{"Sparsemax"}, On: Lisp,
		Cause:   "On the LispMachine, the gradient of Gorgonia's Sparsemax fails.",
		Instead: "ops_extra.Sparsemax", replace: rightSparsemax,
		witnesses: []witness{{inputs: shaped(shape{2, 2}), build: chain(along(G.Sparsemax))}},
	},
	{
		Funcs: []string{"Ceil", "Floor", "Sign"}, On: Lisp,
		Cause:   "The LispMachine stops at Gorgonia's Ceil, Floor and Sign, where it should pass no gradient.",
		Instead: theTape, amendment: symbolic,
		witnesses: []witness{
			{inputs: shaped(shape{2}), build: chain(G.Ceil)},
			{inputs: shaped(shape{2}), build: chain(G.Floor)},
			{inputs: shaped(shape{2}), build: chain(G.Sign)},
		},
	},
	{
		Funcs: []string{"Max"}, On: Lisp,
		Cause:   "Gorgonia's Max has no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: "ops_extra.Max", replace: rightMax,
		witnesses: []witness{{inputs: shaped(shape{2, 2}), build: chain(along(G.Max, 1))}},
	},
	{
		Funcs: []string{"Upsample2D"}, On: Lisp,
		Cause:   "Gorgonia's Upsample2D has no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: theTape, amendment: rightUpsample,
		witnesses: []witness{{inputs: shaped(shape{1, 1, 2, 2}), build: chain(upsample)}},
	},
	{
		Funcs: slices.Concat(singularFuncs, nonlinearFuncs), On: Lisp, when: isSingularDeadEnd,
		Cause: "The LispMachine also differentiates ops that no gradient reaches, such as those before a comparison " +
			"or a StopGradient. Where the slope of such an op is not finite, the gradient of its input becomes NaN or infinite.",
		Needs:   "a division by 0, or a root or a logarithm of 0 or less",
		Instead: "the TapeMachine, or ops_extra.StopGradient on the op's inputs,", amendment: symbolic,
		witnesses: []witness{{inputs: counting(2), build: chain(maskedByNorm)}},
	},
	{
		On: Lisp, when: lacksDoDiff,
		Cause:   "The op has a SymDiff and no DoDiff, so the LispMachine gives it a gradient of 0.",
		Instead: "the TapeMachine, or a method DoDiff,", amendment: symbolic,
		witnesses: []witness{{inputs: shaped(shape{2}), build: chain(sinWithoutDoDiff)}},
	},
}

// rightUpsample adds up each block of copies. The op's own SymDiff is right too, but it reads one
// element at a time, which can double the time of a pass.
func rightUpsample(Site) amend.Amendment {
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
		image := in[0].Shape()
		scale := out.Shape()[3] / image[3]
		blocks := G.Must(ops_extra.Reshape(up, shape{values.Size(image[:3]), scale, image[3], scale}))
		grad, err := ops_extra.Reshape(G.Must(ops_extra.Sum(blocks, 1, 3)), image)
		return G.Nodes{grad}, err
	}}
}

func holdsOneElementMatrices(s Site) bool {
	rank := len(s.shape())
	return rank > 2 && values.Size(s.shape()[rank-2:]) == 1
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
	case adapter.OpUnary, adapter.OpBinary, adapter.OpMaxBetween, adapter.OpMinBetween, adapter.OpReshape:
		return false
	case adapter.OpSum:
		return !s.isScalar()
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
