package diagnose

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/values"
)

// suspect is one of Gorgonia's ops that has been found wrong.
type suspect struct {
	function string // as graph.Spelling names it
	lisp     bool
	shared   bool // only where its operand has another reader
	shapes   [][]int
}

// knownFault is a fault of Gorgonia v0.9.18, from docs/audit.md. The list only
// words the advice: an op is found wrong by differences or not at all.
type knownFault struct {
	functions []string
	applies   func(suspect) bool
	advice    string
}

func always(suspect) bool   { return true }
func onTape(s suspect) bool { return !s.lisp }
func onLisp(s suspect) bool { return s.lisp }

func isShared(s suspect) bool { return s.lisp && s.shared }

func overFourAxes(s suspect) bool { return len(s.shapes[0]) >= 4 }

func sharesAScalar(s suspect) bool {
	return isShared(s) && slices.ContainsFunc(s.shapes, func(shape []int) bool { return len(shape) == 0 })
}

func ofOneElement(s suspect) bool {
	return s.lisp && !slices.ContainsFunc(s.shapes, func(shape []int) bool { return values.Size(shape) > 1 })
}

// knownFaults is searched in order.
var knownFaults = []knownFault{
	{[]string{"Log2"}, onTape,
		"On the TapeMachine, Gorgonia's Log2 multiplies its gradient by ln 2 where it should divide. Use ops_extra.Log2."},
	{[]string{"InverseSqrt"}, onTape,
		"On the TapeMachine, Gorgonia's InverseSqrt divides its gradient by the cube of its result where it should multiply. Use ops_extra.InverseSqrt."},
	{[]string{"InverseSqrt"}, onLisp,
		"On the LispMachine, Gorgonia's InverseSqrt gives a scalar no gradient. Use ops_extra.InverseSqrt."},
	{[]string{"OuterProd"}, always,
		"Gorgonia's OuterProd computes each vector's gradient from that vector, not from the other. Use ops_extra.OuterProd."},
	{[]string{"Dropout"}, always,
		"Gorgonia's Dropout divides its gradient by p, not by 1-p, does so in eval mode too, and gives none where the input is 0. Use ops_extra.Dropout."},
	{[]string{"AveragePool2D"}, always,
		"Gorgonia's AveragePool2D divides each window's sum by the width of the image, and does not spread the gradient over the window. Use ops_extra.AveragePool2D."},
	{[]string{"BatchNorm"}, onTape,
		"In eval mode, Gorgonia's BatchNorm takes the gradient of an image from the last training batch's variance, not from the running one. Use ops_extra.BatchNormEval."},
	{[]string{"ByIndices"}, always,
		"Gorgonia's ByIndices misplaces gradients for many shapes, a vector's among them, and some values too. Use ops_extra.ByIndices."},
	{[]string{"Sparsemax"}, always,
		"Gorgonia's Sparsemax is right only along the last axis of a vector or a matrix. Use ops_extra.Sparsemax."},
	{[]string{"CTCLoss"}, onTape,
		"Gorgonia's CTCLoss does not divide its gradient for ReductionMean, gives -Inf or NaN after the end of a short sequence, and needs normalised log-probabilities. Use ops_extra.CTCLoss."},
	{[]string{"CTCLoss"}, onLisp,
		"Gorgonia's CTCLoss has no DoDiff, so the LispMachine gives it a gradient of 0. Use ops_extra.CTCLoss."},
	{[]string{"At"}, always,
		"Gorgonia's At passes no gradient back. Use G.Slice or ops_extra.ByIndices."},
	{[]string{"Sum"}, overFourAxes,
		"Gorgonia sums wrongly along axis 2 of a 4-D tensor, for most shapes. Use ops_extra.Sum or ops_extra.Mean."},
	{[]string{"BroadcastAdd"}, overFourAxes,
		"The gradient of a broadcast is a sum, and Gorgonia sums wrongly along axis 2 of a 4-D tensor, for most shapes. Use ops_extra.BroadcastTo."},
	{[]string{"Max"}, onTape,
		"On the TapeMachine, Gorgonia's Max gives the whole upstream to each of several tied elements. Use ops_extra.Max."},
	{[]string{"Max"}, onLisp,
		"Gorgonia's Max has no DoDiff, so the LispMachine gives it a gradient of 0. Use ops_extra.Max."},
	{[]string{"Upsample2D"}, onLisp,
		"Gorgonia's Upsample2D has no DoDiff, so the LispMachine gives it a gradient of 0. Use the TapeMachine."},
	{[]string{"GroupNorm"}, onLisp,
		"On the LispMachine, Gorgonia's GroupNorm passes no gradient to its input. Use the TapeMachine."},
	{[]string{"MaxBetween"}, onLisp,
		"On the LispMachine, Gorgonia's MaxBetween swaps its two gradients. Use the TapeMachine."},
	{[]string{"MinBetween"}, onLisp,
		"On the LispMachine, Gorgonia's MinBetween sends the whole gradient to its second input. Use the TapeMachine."},
	{[]string{"Concat"}, onLisp,
		"On the LispMachine, Gorgonia's Concat cuts its gradient along axis 0 whatever the axis, and drops a piece that has another shape than its input. Use the TapeMachine."},
	{[]string{"Reshape", "Im2Col", "MaxPool2D"}, isShared,
		"On the LispMachine, Gorgonia's Reshape, Im2Col and MaxPool2D replace their input's gradient where they should add to it. Convolutions and broadcasts are built on the first two. Use the TapeMachine, or give the op a copy from ops_extra.IdentityN."},
	{[]string{"HadamardDiv"}, ofOneElement,
		"On the LispMachine, the gradient of a quotient of one-element tensors overwrites a value that is still needed. Use the TapeMachine, or ops_extra.DivNoNan."},
	{[]string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow"}, sharesAScalar,
		"On the LispMachine, an op of a scalar and a tensor counts the gradient that the scalar already has once for each element of the tensor. Use the TapeMachine, or ops_extra.BroadcastTo on the scalar."},
}

func advice(s suspect) string {
	for _, fault := range knownFaults {
		if slices.Contains(fault.functions, s.function) && fault.applies(s) {
			return fault.advice
		}
	}
	return ""
}
