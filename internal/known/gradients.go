package known

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// gradientFaults are those of an op's SymDiff, some of which its DoDiff has too.
var gradientFaults = []*Fault{
	{
		Funcs: []string{"Add", "Sub", "HadamardProd", "HadamardDiv", "Pow"}, when: mixesRanks,
		Cause: "Gorgonia's elementwise ops accept a vector with a matrix of one row or one column, but then give a " +
			"value or a gradient with the wrong number of axes.",
		Needs:   "a later op that depends on the number of axes, such as a sum",
		Instead: "ops_extra.Reshape on the vector", replace: withEqualRanks,
		witnesses: eachPair(shaped(shape{3}, shape{1, 3}), thenSum, G.Add, G.Sub, G.HadamardProd, G.HadamardDiv, G.Pow),
	},
	{
		Funcs: []string{"Dropout"},
		Cause: "Gorgonia's Dropout divides its gradient by p, not by 1-p, does so in eval mode too, and gives none " +
			"where the input is 0.",
		Instead: "ops_extra.Dropout", replace: rightDropout,
		witnesses: []witness{
			{inputs: shaped(shape{8}), build: chain(dropout)},
			{inputs: holding(shape{8}, 0, 0, 0, 0, 0, 0, 0, 0), build: chain(dropout)},
		},
	},
	{
		Funcs: []string{"Log2"}, On: Tape,
		Cause:   "On the TapeMachine, Gorgonia's Log2 multiplies its gradient by ln 2 where it should divide.",
		Instead: "ops_extra.Log2",
		amendment: withSlope(func(x, _, up *G.Node) (*G.Node, error) {
			return G.HadamardDiv(up, G.Must(G.HadamardProd(x, number(x, math.Ln2))))
		}),
		witnesses: []witness{{inputs: shaped(shape{2}), build: chain(G.Log2)}},
	},
	{
		Funcs: []string{"InverseSqrt"},
		Cause: "Gorgonia's InverseSqrt divides its gradient by the cube of its result where it should multiply. On " +
			"the LispMachine it gives a scalar none, and fails on a tensor.",
		Instead: "ops_extra.InverseSqrt",
		amendment: withSlope(func(_, y, up *G.Node) (*G.Node, error) {
			return G.HadamardProd(G.Must(G.HadamardProd(G.Must(G.Cube(y)), number(y, -0.5))), up)
		}),
		witnesses: []witness{
			{inputs: shaped(shape{2}), build: chain(G.InverseSqrt)},
			{inputs: shaped(scalar), build: chain(G.InverseSqrt)},
		},
	},
	{
		Funcs:   []string{"OuterProd"},
		Cause:   "Gorgonia's OuterProd computes each vector's gradient from that vector, not from the other.",
		Instead: "ops_extra.OuterProd",
		replace: func(_ Site, in G.Nodes) (*G.Node, error) { return ops_extra.OuterProd(in[0], in[1]) },
		witnesses: []witness{
			{inputs: shaped(shape{2}, shape{2}), build: pair(G.OuterProd)},
			{inputs: shaped(shape{2}, shape{3}), build: pair(G.OuterProd)},
		},
	},
	{
		Funcs: []string{"Tensordot"}, when: contractsNoneOrAll,
		Cause:   "The gradient of Gorgonia's Tensordot fails if it contracts no axis, or all the axes of only one operand.",
		Needs:   "certain shapes",
		Instead: "G.Reshape and ops_extra.MatMul", replace: rightTensordot,
		witnesses: []witness{{inputs: shaped(shape{2}, shape{2, 3, 2}), build: pair(tensordot(0, 2))}},
	},
	{
		Funcs: []string{"ByIndices"}, On: Tape, when: scattersWrongly,
		Cause: "On the TapeMachine, Gorgonia's ByIndices puts its gradient in the wrong elements along most inner " +
			"axes. Along the last axis, or a vector's only one, it does so unless there are as many indices as elements.",
		Instead: "ops_extra.ByIndices", replace: rightByIndices,
		witnesses: []witness{
			{inputs: shaped(shape{2, 3}), build: chain(byIndices(1, 2, 0))},
			{inputs: shaped(shape{2, 2, 2}), build: chain(byIndices(1, 1, 0, 1))},
		},
	},
	{
		Funcs: []string{"Sparsemax"}, On: Tape,
		when:    func(s Site) bool { return len(s.shape()) > 2 },
		Cause:   "On the TapeMachine, the gradient of Gorgonia's Sparsemax fails on a tensor of more than two axes.",
		Instead: "ops_extra.Sparsemax", replace: rightSparsemax,
		witnesses: []witness{{inputs: shaped(shape{2, 2, 2}), build: chain(along(G.Sparsemax))}},
	},
	{
		Funcs: []string{"CTCLoss"},
		Cause: "Gorgonia's CTCLoss does not divide its gradient for ReductionMean, gives -Inf or NaN after the end " +
			"of a short sequence, and needs normalised log-probabilities. On the LispMachine it has no gradient.",
		Instead: "ops_extra.CTCLoss",
		replace: func(s Site, in G.Nodes) (*G.Node, error) {
			return ops_extra.CTCLoss(in[0], in[1], in[2], in[3], s.args().Reduction)
		},
		Needs:     "ReductionMean, a short sequence, inputs that are not log-probabilities, or the LispMachine",
		witnesses: []witness{{inputs: shaped(shape{2, 2, 3}), build: chain(ctcLoss)}},
	},
	{
		Funcs: []string{"BatchNorm"}, On: Tape,
		when: func(s Site) bool { return s.inEvalMode() && values.Size(s.shape()[2:]) > 1 },
		Cause: "In eval mode, Gorgonia's BatchNorm takes the gradient of an image from the last training batch's " +
			"variance, not from the running one.",
		Needs:   "a gradient that is taken in eval mode",
		Instead: "ops_extra.BatchNormEval", amendment: rightBatchNorm,
		witnesses: []witness{{inputs: shaped(shape{2, 1, 1, 2}), build: chain(batchNorm(false))}},
	},
	{
		Funcs: []string{"Max"}, On: Tape,
		when:    func(s Site) bool { return slices.ContainsFunc(s.args().Axes, func(axis int) bool { return axis >= 4 }) },
		Cause:   "On the TapeMachine, the gradient of Gorgonia's Max cannot be built along axis 4 or a later one.",
		Instead: "ops_extra.Max", replace: rightMax,
		witnesses: []witness{{inputs: shaped(shape{1, 2, 2, 2, 1}), build: chain(along(G.Max, 0, 4))}},
	},
	{
		Funcs: []string{"Max"}, On: Tape,
		when:    func(s Site) bool { return s.in(0).form().Size() > s.form().Size() },
		Cause:   "On the TapeMachine, Gorgonia's Max gives the whole gradient to each of several tied elements.",
		Instead: "ops_extra.Max", replace: rightMax,
		Needs:     "a tie for the maximum",
		witnesses: []witness{{inputs: holding(shape{2, 2}, 1, 1, 0, 2), build: chain(along(G.Max, 1))}},
	},
	{
		Funcs: []string{"Broadcast"}, On: Tape,
		when: func(s Site) bool { return getsMixedRanks(s.in(0)) },
		Cause: "On the TapeMachine, the gradient of a broadcast lacks the axes that were repeated, so G.Grad cannot add " +
			"those of two broadcasts of one tensor along different axes.",
		Needs:   "two gradients of different shapes, both in one cost",
		Instead: "ops_extra.BroadcastTo", amendment: broadcastKeepingAxes,
		witnesses: []witness{{inputs: shaped(shape{1, 2, 1, 2}), build: chain(broadcastTwice)}},
	},
	{
		Funcs: []string{"Broadcast"}, when: sumsCopiesWrongly,
		Cause: "The gradient of a broadcast is a sum, and Gorgonia sums wrongly along axis 2 of a 4-D tensor, for " +
			"most shapes.",
		Instead: "ops_extra.BroadcastTo", amendment: rightBroadcast,
		witnesses: []witness{{inputs: shaped(shape{2, 2, 1, 2}), build: chain(broadcastToConstant(2, 2, 2, 3, 2))}},
	},
	{
		Funcs: []string{"Broadcast"}, On: Tape,
		when:    func(s Site) bool { return s.axis() < len(s.in(0).shape()) && s.in(0).shape()[s.axis()] > 1 },
		Cause:   "On the TapeMachine, Gorgonia's broadcasts fail to differentiate along an axis that is longer than 1.",
		Instead: "ops_extra.Reshape and ops_extra.BroadcastTo", amendment: rightBroadcast,
		witnesses: []witness{{inputs: shaped(shape{2, 2}), build: chain(broadcastToConstant(0, 4, 2))}},
	},
	{
		Funcs: []string{"SoftMax", "LogSoftMax"}, On: Tape,
		when: func(s Site) bool { return s.axis() == -1 && tensor.Shape(s.shape()).IsColVec() },
		Cause: "Given a column and no axis, Gorgonia's SoftMax and LogSoftMax work along the column, but their " +
			"gradients work along the rows.",
		Instead: "an explicit axis", amendment: alongTheColumn,
		witnesses: []witness{
			{inputs: shaped(shape{3, 1}), build: chain(along(G.SoftMax))},
			{inputs: shaped(shape{3, 1}), build: chain(along(G.LogSoftMax))},
		},
	},
	{
		Funcs: []string{"Concat"}, On: Tape, when: mergesPieces,
		Cause: "On the TapeMachine, Gorgonia's Concat gives one gradient to inputs of one length that start a " +
			"multiple of 256 apart, because it merges their slices into one node.",
		Instead: "inputs of other lengths", amendment: rightConcat,
		witnesses: []witness{{inputs: shaped(shape{2}, shape{2}), build: pair(concatAroundPadding)}},
	},
	{
		Funcs: []string{"Pow"}, On: Tape, when: raisesWhatLogRewrites, corruptsOperand: true,
		Cause: "The gradient of Gorgonia's Pow takes G.Log of its base, so G.Grad turns a base that is a " +
			"SoftMax into a LogSoftMax, for every op that reads it. It may destroy a base of 1+x or 1-x.",
		Instead: "a copy from ops_extra.IdentityN for the base", amendment: rightPow,
		witnesses: []witness{{inputs: shaped(shape{3}), build: chain(along(G.SoftMax), raiseTo(2))}},
	},
	{
		Funcs: []string{"Pow"}, when: mayRaiseZero,
		Cause: "Where its base is 0, Gorgonia's Pow gives the exponent a gradient of NaN, not 0. If the exponent " +
			"is also 0, the base gets NaN too.",
		Instead: "a constant exponent other than 0, or a base that cannot be 0,", amendment: rightPow,
		Needs: "a base of exactly 0",
		witnesses: []witness{
			{inputs: []input{{shape{2}, []float64{0, 1}}, {shape{2}, []float64{2, 2}}}, build: pair(G.Pow)},
		},
	},
	{
		Funcs: []string{"Pow"}, when: mayRaiseToZero,
		Cause:   "Where its base and its exponent are both 0, Gorgonia's Pow gives the base a gradient of NaN, not 0.",
		Needs:   "a base of exactly 0",
		Instead: "a constant 1 in place of the power", amendment: rightPow,
		witnesses: []witness{{inputs: counting(2), build: chain(raiseTo(0))}},
	},
	{
		Funcs: []string{"Reshape"},
		when: func(s Site) bool {
			x := s.in(0)
			gradientIsRead := x.node().Kind == graph.Apply || x.isShared()
			breaksGradient := x.isScalar() && !x.isFixed() && gradientIsRead
			return s.isScalar() || breaksGradient
		},
		Cause: "Gorgonia's Reshape gives a tensor in place of a scalar, as its result or as a scalar's gradient, and " +
			"ops that expect a scalar then fail.",
		Instead: "ops_extra.Reshape", replace: rightReshape,
		Needs: "a later op that expects a scalar",
		witnesses: []witness{
			{inputs: shaped(shape{1}), build: chain(reshapeTo(), G.Sin)},
			{inputs: shaped(scalar), build: chain(G.Sin, reshapeTo(1))},
		},
	},
	{
		Funcs:     []string{"GlobalAveragePool2D"},
		Cause:     "Gorgonia's GlobalAveragePool2D has no gradient: G.Grad fails, and the LispMachine gives 0.",
		Instead:   "ops_extra.GlobalAveragePool2D",
		replace:   func(_ Site, in G.Nodes) (*G.Node, error) { return ops_extra.GlobalAveragePool2D(in[0]) },
		witnesses: []witness{{inputs: shaped(shape{1, 2, 2, 2}), build: chain(G.GlobalAveragePool2D)}},
	},
}

// mixesRanks leaves out a leaf as the second operand, such as a bias. The value then takes the first
// operand's shape, and no op reads the leaf's gradient. A leaf of one element fails all the same.
func mixesRanks(s Site) bool {
	first, second := s.in(0), s.in(1)
	if first.isScalar() || second.isScalar() {
		return false
	}
	extraAxes := len(first.shape()) - len(second.shape())
	isHarmless := extraAxes > 0 && second.node().Kind != graph.Apply && !second.isOneElementTensor()
	if s.caller() == "HadamardProd" && first.node().Kind == graph.Apply {
		isHarmless = false // the first operand's gradient is a product that starts with the vector
	}
	return extraAxes != 0 && (!isHarmless || isReadAsRowAndColumn(second))
}

// isReadAsRowAndColumn reports whether elementwise ops combine a vector with both a row and a column.
// The terms of its gradient then have those two shapes, which G.Grad cannot add.
func isReadAsRowAndColumn(vector Site) bool {
	isReadAs := func(want shape) bool {
		return slices.ContainsFunc(vector.gradientReaders(), func(i int) bool {
			return i != graph.None && slices.Equal(vector.At(i).shape(), want) && elementwise[vector.At(i).caller()] != nil
		})
	}
	length := vector.form().Size()
	return !vector.isFixed() && isReadAs(shape{1, length}) && isReadAs(shape{length, 1})
}

// elementwise holds the functions of two operands, by the names that the table uses.
var elementwise = map[string]func(a, b *G.Node) (*G.Node, error){
	"Add": G.Add, "Sub": G.Sub, "HadamardProd": G.HadamardProd, "HadamardDiv": G.HadamardDiv, "Pow": G.Pow,
}

func withEqualRanks(s Site, in G.Nodes) (*G.Node, error) {
	operands := slices.Clone(in)
	for k, operand := range in {
		if len(operand.Shape()) == len(s.shape()) {
			continue
		}
		reshaped, err := ops_extra.Reshape(operand, s.shape())
		if err != nil {
			return nil, err
		}
		operands[k] = reshaped
	}
	return elementwise[s.caller()](operands[0], operands[1])
}

// withSlope amends the gradient of a function of one operand x, whose result is y.
func withSlope(gradient func(x, y, up *G.Node) (*G.Node, error)) func(Site) amend.Amendment {
	return func(Site) amend.Amendment {
		return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
			grad, err := gradient(in[0], out, up)
			return G.Nodes{grad}, err
		}}
	}
}

// number returns a scalar constant in the graph and the dtype of a node.
func number(like *G.Node, v float64) *G.Node {
	form := values.Form{Dtype: like.Dtype(), Scalar: true}
	return amend.NewConstant(like.Graph(), fmt.Sprint(v), form.New([]float64{v}))
}

// contractsNoneOrAll leaves out a matrix with a vector, for which Gorgonia has a case of its own.
func contractsNoneOrAll(s Site) bool {
	contracted := len(s.args().Axes)
	lower := min(len(s.in(0).shape()), len(s.in(1).shape()))
	higher := max(len(s.in(0).shape()), len(s.in(1).shape()))
	return contracted == 0 || (contracted == lower && higher > max(lower, 2))
}

func scattersWrongly(s Site) bool {
	shape := s.in(0).shape()
	axis := s.axis()
	if axis == len(shape)-1 {
		return s.shape()[axis] != shape[axis]
	}
	return values.Size(shape[:axis]) > 1 && (shape[axis] != 2 || s.shape()[axis] != 2)
}

// rightBatchNorm keeps the op, which its user may hold for the statistics. In eval mode it
// leaves the running variance where the gradient looks for the batch's.
func rightBatchNorm(Site) amend.Amendment {
	return amend.Amendment{Forward: func(op G.Op, in []G.Value) (G.Value, error) {
		y, err := op.Do(in...)
		if err != nil || !adapter.Decode(op).Eval {
			return y, err
		}
		_, running := op.(*G.BatchNormOp).Stats()
		squares := slices.Clone(values.Floats(running))
		for c := range squares {
			squares[c] *= float64(in[0].Shape().TotalSize() / len(squares))
		}
		batch := adapter.BatchVariance(op.(*G.BatchNormOp))
		batch.Zero()
		values.AddTo(batch, squares)
		return y, nil
	}}
}

// sumsCopiesWrongly finds the shape of a broadcast's upstream. A broadcast along several axes
// is a chain of ops, and on the TapeMachine the gradient of each drops its axis.
func sumsCopiesWrongly(s Site) bool {
	shape := s.shape()
	if len(shape) < 4 {
		return false
	}
	var dropped []int
	if !s.Lisp {
		dropped = axesDroppedFrom(s)
	}
	for _, axis := range slices.Backward(dropped) {
		shape = slices.Delete(slices.Clone(shape), axis, axis+1)
	}
	return wrongAlong(shape, s.args().Axes)
}

// axesDroppedFrom returns the axes that the node's gradient lacks on the TapeMachine, the lowest
// first. Where its readers disagree it lacks none, because they are repaired.
func axesDroppedFrom(s Site) []int {
	readers := s.gradientReaders()
	if len(readers) == 0 || getsMixedRanks(s) {
		return nil
	}
	return s.axesDroppedBy(readers[0])
}

// axesDroppedBy returns the axes that a reader's term of a gradient lacks.
func (g *Graph) axesDroppedBy(reader int) []int {
	if reader == graph.None || g.At(reader).caller() != "Broadcast" {
		return nil
	}
	return append([]int{g.At(reader).axis()}, axesDroppedFrom(g.At(reader))...)
}

// getsMixedRanks reports whether the terms of the node's gradient lack different axes. That does no
// harm to a matrix, since Gorgonia adds a vector to a row or a column.
func getsMixedRanks(s Site) bool {
	if len(s.shape()) <= 2 || !s.isShared() {
		return false
	}
	readers := s.gradientReaders()
	first := s.axesDroppedBy(readers[0])
	return slices.ContainsFunc(readers[1:], func(reader int) bool { return !slices.Equal(s.axesDroppedBy(reader), first) })
}

// broadcastKeepingAxes gives a gradient of the operand's own shape.
func broadcastKeepingAxes(s Site) amend.Amendment {
	axis := s.axis()
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (grads G.Nodes, err error) {
		grads = make(G.Nodes, len(in))
		grads[0], err = sumOfCopies(up, in[0].Shape(), out.Shape(), axis)
		return grads, err
	}}
}

// sumOfCopies adds up the elements of up that a broadcast along an axis took from one element.
func sumOfCopies(up *G.Node, from, to tensor.Shape, axis int) (*G.Node, error) {
	copies := tensor.Shape{values.Size(from[:axis+1]), to[axis] / from[axis], values.Size(from[axis+1:])}
	sum := G.Must(ops_extra.Sum(G.Must(ops_extra.Reshape(up, copies)), 1))
	return ops_extra.Reshape(sum, from)
}

// rightBroadcast drops the axis, as Gorgonia's gradient does, so that the two can be added.
func rightBroadcast(s Site) amend.Amendment {
	axis := s.axis()
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (grads G.Nodes, err error) {
		grads = make(G.Nodes, len(in))
		shape := in[0].Shape()
		if axis >= len(shape) || shape[axis] == 1 {
			grads[0], err = ops_extra.Sum(up, axis)
			return grads, err
		}
		grads[0], err = sumOfCopies(up, shape, out.Shape(), axis)
		return grads, err
	}}
}

// mergesPieces goes by the hash of a Slice, which has only the last byte of each bound.
func mergesPieces(s Site) bool {
	type piece struct {
		start  byte
		length int
	}
	seen := map[piece]bool{}
	axis := s.axis()
	start := 0
	for _, i := range s.node().Operands {
		p := piece{byte(start), s.At(i).shape()[axis]}
		if seen[p] {
			return true
		}
		seen[p] = true
		start += p.length
	}
	return false
}

func rightConcat(s Site) amend.Amendment {
	axis := s.axis()
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (grads G.Nodes, err error) {
		if up.Dims() != out.Dims() {
			up = G.Must(ops_extra.Reshape(up, out.Shape()))
		}
		start := 0
		for _, piece := range in {
			end := start + piece.Shape()[axis]
			grads = append(grads, G.Must(take(up, axis, span(start, end, 1))))
			start = end
		}
		return grads, nil
	}}
}

func alongTheColumn(s Site) amend.Amendment {
	softMax := G.SoftMax
	if s.caller() == "LogSoftMax" {
		softMax = G.LogSoftMax
	}
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
		return G.Must(softMax(apart(in[0]), 0)).Op().(G.SDOp).SymDiff(in, out, up)
	}}
}

// apart returns a variable like n in a graph of its own, on which to make one of Gorgonia's ops
// without leaving a node behind.
func apart(n *G.Node) *G.Node {
	return G.NewTensor(G.NewGraph(), n.Dtype(), n.Dims(), G.WithShape(n.Shape()...), G.WithName("apart"))
}

func raisesWhatLogRewrites(s Site) bool {
	isSoftMax := func(s Site) bool { return s.caller() == "SoftMax" }
	isOne := func(s Site) bool { return adapter.IsGorgoniasOne(s.node().ConstantOp) }
	base := s.in(0)
	switch base.caller() {
	case "HadamardProd":
		return base.anyOperand(isSoftMax)
	case "Add":
		return base.anyOperand(isOne)
	case "Sub":
		return isOne(base.in(0))
	default:
		return isSoftMax(base)
	}
}

// mayRaiseZero counts on no base but a fixed one to avoid 0, since Exp and Sigmoid can underflow.
func mayRaiseZero(s Site) bool { return !s.in(1).isFixed() && s.in(0).mayHoldZero() }

func mayRaiseToZero(s Site) bool { return !s.in(0).isFixed() && s.in(1).mayHoldZero() }

// rightPow gives y·x^(y−1) and x^y·log x, with a 1 in place of each 0 that would make an
// infinity for a 0 to multiply. The sum also hides the base from G.Log.
func rightPow(Site) amend.Amendment {
	return amend.Amendment{Gradient: func(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
		x, y := in[0], in[1]
		zeroToOne := func(n *G.Node) *G.Node { return G.Must(G.Add(n, G.Must(G.Eq(n, number(n, 0), true)))) }
		lower := G.Must(G.Pow(x, G.Must(G.Sub(zeroToOne(y), number(y, 1)))))
		grads := G.Nodes{
			G.Must(G.HadamardProd(G.Must(G.HadamardProd(up, y)), lower)),
			G.Must(G.HadamardProd(G.Must(G.HadamardProd(up, out)), G.Must(G.Log(zeroToOne(x))))),
		}
		for k, operand := range in {
			if operand.IsScalar() {
				grads[k] = G.Must(G.Sum(grads[k]))
			}
		}
		return grads, nil
	}}
}
