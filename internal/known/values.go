package known

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// valueFaults are those of the forward pass. Their replacements have right gradients too.
var valueFaults = []*Fault{
	{
		Funcs: []string{"AveragePool2D"}, Effect: WrongValue,
		Cause: "Gorgonia's AveragePool2D divides each window's sum by the width of the image, and does not spread " +
			"the gradient over the window.",
		Instead: "ops_extra.AveragePool2D",
		replace: rightAveragePool,
		witnesses: []witness{
			{inputs: counting(1, 1, 1, 4), build: chain(pool(G.AveragePool2D, 0, 0)), want: []float64{0.5, 1.5, 2.5}},
			{
				inputs: counting(1, 1, 1, 2),
				build:  chain(plusItsOperand(pool(G.AveragePool2D, 0, 0, 0, 1))),
				want:   []float64{0.5, 1.5},
			},
		},
	},
	{
		Funcs: []string{"MaxPool2D"}, Effect: WrongValue, when: poolsOnlyPadding,
		Cause: "For a window that holds only padding, Gorgonia's MaxPool2D gives the lowest finite number, and its " +
			"gradient panics.",
		Instead: "pads that are smaller than the kernel", replace: rightMaxPool,
		unrepairable: "such a window has no maximum",
		witnesses: []witness{
			{inputs: counting(1, 1, 1, 2), build: chain(pool(G.MaxPool2D, 0, 2), G.Exp)},
		},
	},
	{
		Funcs: []string{"MaxPool2D"}, Effect: WrongValue, when: padsUnevenly, gradientIsRight: true,
		Cause:   "Given four pads, Gorgonia's MaxPool2D swaps the top with the bottom, and the left with the right.",
		Instead: "equal pads on opposite sides", replace: rightMaxPool,
		witnesses: []witness{
			{inputs: counting(1, 1, 1, 4), build: chain(pool(G.MaxPool2D, 0, 0, 0, 1)), want: []float64{1, 2, 3, 3}},
		},
	},
	{
		Funcs: []string{"MaxPool2D"}, Effect: WrongValue, when: dependsOnMask,
		Cause: "For a window in which every element is masked with -Inf or with the lowest finite number, Gorgonia's " +
			"MaxPool2D gives that number, and its gradient panics.",
		Needs:   "a window that is masked completely",
		Instead: "a mask of -1e30", amendment: maskedMaxPool,
		witnesses: []witness{{
			inputs: holding(shape{1, 1, 1, 3}, math.Inf(-1), math.Inf(-1), 0),
			build:  chain(pool(G.MaxPool2D, 0, 0), G.Exp),
			want:   []float64{0, 1},
		}},
	},
	{
		Funcs: []string{"SoftMax", "LogSoftMax"}, Effect: WrongValue, when: normalisesSeveralRows, gradientIsRight: true,
		Cause: "Along the last axis, Gorgonia's SoftMax and LogSoftMax start the search for each row's maximum " +
			"from the first element of the tensor, not of the row. The exponentials can then overflow, or all be 0.",
		Needs: "a wrong maximum that is off by about 88 in float32 or 709 in float64, which happens with masks " +
			"and large logits",
		Instead: "ops_extra.SoftMax or ops_extra.LogSumExp", amendment: rightSoftMax,
		witnesses: []witness{
			{
				inputs: holding(shape{2, 2}, 0, 0, 800, 0),
				build:  chain(along(G.SoftMax)),
				want:   []float64{0.5, 0.5, 1, 0},
			},
			{
				inputs: holding(shape{2, 2}, 0, 800, 800, 0),
				build:  chain(along(G.LogSoftMax)),
				want:   []float64{-800, 0, 0, -800},
			},
			{
				inputs: holding(shape{2, 2}, 800, 0, 0, 0),
				build:  chain(along(G.SoftMax)),
				want:   []float64{1, 0, 0.5, 0.5},
			},
		},
	},
	{
		Funcs: []string{"HadamardDiv"}, Effect: WrongValue, when: mayDivideByZero,
		gradientIsRight: true, outsideGradients: true, onlyInfinities: true,
		Cause: "Between two tensors, Gorgonia's HadamardDiv gives +Inf for any division by 0, even where NaN or -Inf " +
			"is right.",
		Needs:   "a divisor of exactly 0",
		Instead: "ops_extra.DivNoNan, or a divisor that cannot be 0,", amendment: rightDivision,
		witnesses: []witness{
			{
				inputs:     []input{{shape{2}, []float64{0, -1}}, {shape{2}, []float64{0, 0}}},
				build:      pair(G.HadamardDiv),
				want:       []float64{math.NaN(), math.Inf(-1)},
				noGradient: true,
			},
		},
	},
	{
		Funcs: []string{"Sign"}, Effect: WrongValue, gradientIsRight: true, outsideGradients: true,
		when:    func(s Site) bool { return s.isScalar() && values.IsFloat(s.form().Dtype) && s.in(0).mayHoldZero() },
		Cause:   "Gorgonia's Sign gives 1 or -1 for a scalar 0, although it gives 0 for a 0 in a tensor.",
		Needs:   "an operand of exactly 0",
		Instead: "a tensor of shape (1)", amendment: rightSign,
		witnesses: []witness{{inputs: holding(scalar, 0), build: chain(G.Sign), want: []float64{0}, noGradient: true}},
	},
	{
		Funcs: []string{"Sum"}, Effect: WrongValue, when: reducesWrongly,
		Cause: "Gorgonia sums wrongly along axis 2 of a 4-D tensor, unless that axis has length 2 or axis 1 has " +
			"length 1, and likewise along the inner axes of higher ranks.",
		Instead:   "ops_extra.Sum or ops_extra.Mean",
		replace:   func(s Site, in G.Nodes) (*G.Node, error) { return ops_extra.Sum(in[0], s.args().Axes...) },
		witnesses: []witness{{inputs: counting(1, 2, 3, 1), build: chain(along(G.Sum, 2)), want: []float64{3, 12}}},
	},
	{
		Funcs: []string{"Max"}, Effect: WrongValue, when: reducesWrongly,
		Cause:   "Gorgonia's Max reads the wrong elements along axis 2 of a 4-D tensor, as its Sum does.",
		Instead: "ops_extra.Max", replace: rightMax,
		witnesses: []witness{{inputs: counting(1, 2, 3, 1), build: chain(along(G.Max, 2)), want: []float64{2, 5}}},
	},
	{
		Funcs: []string{"ByIndices"}, Effect: WrongValue, when: picksWrongly,
		Cause: "Gorgonia's ByIndices picks the wrong elements along an inner axis, unless that has length 2, and " +
			"fails on a tensor of one element.",
		Instead: "ops_extra.ByIndices", replace: rightByIndices,
		witnesses: []witness{
			{inputs: counting(2, 3, 2), build: chain(byIndices(1, 2, 0)), want: []float64{4, 5, 0, 1, 10, 11, 6, 7}},
			{inputs: holding(shape{1}, 3), build: chain(byIndices(0, 0, 0)), want: []float64{3, 3}},
		},
	},
	{
		Funcs: []string{"Sparsemax"}, Effect: WrongValue,
		when: func(s Site) bool { return s.axis() != -1 && (len(s.shape()) != 2 || s.axis() != 1) },
		Cause: "Gorgonia's Sparsemax works only along the last axis of a matrix. Given another axis, it transposes " +
			"its result or fails.",
		Instead: "ops_extra.Sparsemax", replace: rightSparsemax,
		witnesses: []witness{
			{
				inputs: holding(shape{2, 2}, 0, 5, 3, 4.5),
				build:  chain(along(G.Sparsemax, 0)),
				want:   []float64{0, 0.75, 1, 0.25},
			},
		},
	},
	{
		Funcs: []string{"GroupNorm"}, Effect: WrongValue,
		when: func(s Site) bool { return groupSize(s) >= leastWrongGroup },
		Cause: fmt.Sprintf("Gorgonia's GroupNorm gets the mean and the variance wrong for a group of "+
			"%d or more elements.", leastWrongGroup),
		Instead: "ops_extra.LayerNorm on a row for each group", replace: rightGroupNorm,
		witnesses: []witness{
			{
				inputs: counting(1, leastWrongGroup),
				build:  chain(groupNorm),
				want:   []float64{firstOfNormalised(leastWrongGroup)},
			},
		},
	},
	{
		Funcs: []string{"Log"}, Effect: WrongValue,
		when:    func(s Site) bool { return isLogSumExp(s) && s.form().Size() == 1 },
		Cause:   "Gorgonia's LogSumExp adds the largest element before it takes the logarithm, not after.",
		Instead: "ops_extra.LogSumExp", from: logSumExpOperand, replace: rightLogSumExp,
		witnesses: []witness{
			{inputs: counting(2), build: chain(logSumExpAlong(0)), want: []float64{math.Log(1 + math.E)}},
		},
	},
	{
		Funcs: []string{"Sum"}, Effect: WrongValue,
		when:    func(s Site) bool { return isLogSumExp(s.in(0)) && s.in(0).form().Size() > 1 },
		Cause:   "Gorgonia's LogSumExp of a matrix adds up its results.",
		Instead: "ops_extra.LogSumExp", unrepairable: wrongShape,
		from:    func(s Site) []int { return logSumExpOperand(s.in(0)) },
		replace: func(s Site, in G.Nodes) (*G.Node, error) { return rightLogSumExp(s.in(0), in) },
		witnesses: []witness{
			{inputs: counting(1, 2), build: chain(logSumExpAlong(0)), want: []float64{0}},
		},
	},
	{
		Funcs: []string{"Slice"}, Effect: WrongValue,
		when: func(s Site) bool {
			x := s.in(0) // the result should keep the same share of its elements as of the axis
			return len(slicedPositions(s))*x.form().Size() != s.form().Size()*x.shape()[s.axis()]
		},
		Cause:   "Gorgonia's Slice drops its last element if the step does not divide the range.",
		Instead: "ops_extra.ByIndices", replace: rightSlice, unrepairable: wrongShape,
		witnesses: []witness{
			{inputs: counting(5), build: chain(sliceOf(G.S(0, 5, 2)), along(ops_extra.Sum)), want: []float64{6}},
		},
	},
	{
		Funcs: []string{"Slice"}, Effect: NoValue, when: Site.isOneElementTensor,
		Cause: "Gorgonia's Slice gives a scalar when its result should be a tensor of one element, so the ops " +
			"that read it fail.",
		Instead: "ops_extra.ByIndices", replace: rightSlice,
		Needs:     "a later op that expects a tensor",
		witnesses: []witness{{inputs: counting(2, 1), build: chain(sliceOf(G.S(1)), along(G.Sum)), want: []float64{1}}},
	},
	{
		Funcs: []string{"At"}, Effect: NoValue,
		Cause:   "Neither machine runs Gorgonia's At, and it passes no gradient back.",
		Instead: "G.Slice or ops_extra.ByIndices", replace: rightAt,
		witnesses: []witness{
			{
				inputs: counting(3),
				build:  func(in G.Nodes) (*G.Node, error) { return G.At(in[0], 2) },
				want:   []float64{2},
			},
		},
	},
	{
		Funcs: []string{"Dropout"}, Effect: NoValue, when: Site.isScalar,
		Cause:   "Gorgonia's Dropout fails on a scalar.",
		Instead: "ops_extra.Dropout", replace: rightDropout,
		witnesses: []witness{{inputs: shaped(scalar), build: chain(dropout)}},
	},
	{
		Funcs: []string{"MaxBetween", "MinBetween"}, Effect: NoValue, when: Site.isScalar,
		Cause:   "Gorgonia's MaxBetween and MinBetween fail on scalars.",
		Instead: "tensors of shape (1)", amendment: betweenScalars,
		witnesses: []witness{
			{inputs: shaped(scalar, scalar), build: pair(G.MaxBetween)},
			{inputs: shaped(scalar, scalar), build: pair(G.MinBetween)},
		},
	},
	{
		Funcs: []string{"Tensordot"}, Effect: NoValue,
		when: func(s Site) bool {
			isReadAsScalar := s.isScalar() && len(s.gradientReaders()) > 0
			return isReadAsScalar || s.anyOperand(func(in Site) bool { return slices.Contains(in.shape(), 1) })
		},
		Cause: "Gorgonia's Tensordot fails on many shapes with an axis of length 1, and it gives a tensor when " +
			"later ops expect a scalar.",
		Instead: "G.Reshape and ops_extra.MatMul", replace: rightTensordot,
		Needs: "certain shapes, or a later op that expects a scalar",
		witnesses: []witness{
			{inputs: shaped(shape{2}, shape{2}), build: pair(tensordot(0, 0), G.Sin)},
			{inputs: shaped(shape{2, 1}, shape{1, 3}), build: pair(tensordot(1, 0))},
		},
	},
	{
		Funcs: []string{"Tensordot"}, Effect: NoValue, when: overwritesItsAxes,
		Cause: "Given an operand of four or more axes, Gorgonia's Tensordot can overwrite its own list of axes and " +
			"fail, in the forward pass or in the gradient.",
		Instead: "G.Reshape and ops_extra.MatMul", replace: rightTensordot,
		Needs:     "certain choices of axes",
		witnesses: []witness{{inputs: shaped(shape{2, 2, 2, 2}, shape{2, 2}), build: pair(tensordot(3, 0))}},
	},
	{
		Funcs: []string{"Lt", "Gt", "Lte", "Gte", "Eq", "Ne"}, Effect: NoValue, when: mixesRanks,
		Cause: "Gorgonia's comparisons accept a vector with a matrix of one row or one column, but then fail or give " +
			"a value with the wrong number of axes.",
		Needs:   "operands of one element, or a later op that depends on the number of axes",
		Instead: "ops_extra.Reshape on the vector", amendment: compareInOneShape,
		witnesses: []witness{{
			inputs:     []input{{shape{1, 1}, []float64{1}}, {shape{1}, []float64{2}}},
			build:      pair(lessThan),
			want:       []float64{1},
			noGradient: true,
		}},
	},
	{
		Funcs: []string{"ConvType"}, Effect: NoValue,
		when:    func(s Site) bool { return values.IsFloat(s.form().Dtype) && values.IsFloat(s.in(0).form().Dtype) },
		Cause:   "Gorgonia's ConvType converts only to and from int.",
		Instead: "one float type throughout", amendment: func(Site) amend.Amendment { return convertFloats() },
		witnesses: []witness{{inputs: counting(2), build: chain(toFloat32), want: []float64{0, 1}}},
	},
}

// SharedMemory is the fault of a view, as Reshape gives, whose memory the TapeMachine writes
// over too soon. Whether it does depends on the whole graph, so Find does not look for it.
var SharedMemory = &Fault{
	Funcs: []string{"Reshape"}, On: Tape, Effect: WrongValue,
	Cause: "On the TapeMachine, Gorgonia's Reshape shares its operand's memory, so an op that works in place on one " +
		"of the two can overwrite the other while it is still needed.",
	Needs:     "a cost or a subgraph in which that op is the last to read its operand",
	Instead:   "ops_extra.Reshape",
	replace:   rightReshape,
	witnesses: []witness{{inputs: shaped(shape{2, 2}), build: chain(reshapeTo(4), plusOne)}},
}

const wrongShape = "the result has the wrong shape, and the rest of the graph is built on that"

func rightAveragePool(s Site, in G.Nodes) (*G.Node, error) {
	pool := s.args()
	pad := []int{pool.Pad.North, pool.Pad.West}
	if padsUnevenly(s) {
		pad = []int{pool.Pad.North, pool.Pad.South, pool.Pad.West, pool.Pad.East}
	}
	return ops_extra.AveragePool2D(in[0], pool.Kernel, pad, pool.Stride)
}

func reducesWrongly(s Site) bool { return wrongAlong(s.in(0).shape(), s.args().Axes) }

// wrongAlong follows the tensor package through a reduction, which takes the axes from the
// first. Along an inner axis it steps from one block to the next as if the axis had length 2.
func wrongAlong(shape, axes []int) bool {
	if len(shape) < 4 {
		return false
	}
	shape = slices.Clone(shape)
	for done, axis := range slices.Sorted(slices.Values(axes)) {
		axis -= done // the earlier axes are gone
		if axis < 0 || axis >= len(shape) {
			return false
		}
		isInner := axis > 1 && axis < len(shape)-1
		if isInner && shape[axis] != 2 && values.Size(shape[1:axis]) > 1 {
			return true
		}
		shape = slices.Delete(shape, axis, axis+1)
	}
	return false
}

func picksWrongly(s Site) bool {
	shape := s.in(0).shape()
	if values.Size(shape) == 1 {
		return true
	}
	axis := s.axis()
	isInner := axis < len(shape)-1 && values.Size(shape[:axis]) > 1
	return isInner && shape[axis] != 2
}

func rightReshape(s Site, in G.Nodes) (*G.Node, error) { return ops_extra.Reshape(in[0], s.shape()) }

func rightMax(s Site, in G.Nodes) (*G.Node, error) { return ops_extra.Max(in[0], s.args().Axes...) }

func rightByIndices(s Site, in G.Nodes) (*G.Node, error) {
	return ops_extra.ByIndices(in[0], in[1], s.axis())
}

func rightSparsemax(s Site, in G.Nodes) (*G.Node, error) { return ops_extra.Sparsemax(in[0], s.axis()) }

// rightDropout leaves the layer in the mode that it is in.
func rightDropout(s Site, in G.Nodes) (*G.Node, error) {
	y, err := ops_extra.Dropout(in[0], s.args().Probability, uint64(s.seed))
	if err != nil {
		return nil, err
	}
	return y, adapter.Operands(y)[1].Op().(G.TrainModeOp).SetTraining(!s.args().Eval)
}

// leastWrongGroup is the size from which GroupNorm merges the moments of several chunks,
// which it does by adding a variance to a mean.
const leastWrongGroup = 264

func groupSize(s Site) int { return s.form().Size() / s.shape()[0] / max(s.args().Groups, 1) }

func rightGroupNorm(s Site, in G.Nodes) (*G.Node, error) {
	size := groupSize(s)
	rows, err := ops_extra.Reshape(in[0], tensor.Shape{s.form().Size() / size, size})
	if err != nil {
		return nil, err
	}
	row := values.Form{Dtype: s.form().Dtype, Shape: []int{size}}
	ones := amend.NewConstant(rows.Graph(), "ones", row.New(slices.Repeat([]float64{1}, size)))
	zeros := amend.NewConstant(rows.Graph(), "zeros", row.Zero())
	return ops_extra.LayerNorm(rows, ones, zeros, s.args().Epsilon)
}

// isLogSumExp reports whether s is log(Σ exp(x − max x) + max x), which is what G.LogSumExp
// builds and nobody means.
func isLogSumExp(s Site) bool {
	at := s
	for _, caller := range []string{"Log", "Add", "Sum", "Exp"} {
		if at.caller() != caller {
			return false
		}
		at = at.in(0)
	}
	largest := s.in(0).in(1)
	if at.caller() != "Sub" || largest.caller() != "Max" {
		return false
	}
	return at.in(1).at == largest.at && largest.in(0).at == at.in(0).at && len(largest.args().Axes) == 1
}

func logSumExpOperand(s Site) []int { return s.in(0).in(1).node().Operands }

func rightLogSumExp(s Site, in G.Nodes) (*G.Node, error) {
	return ops_extra.LogSumExp(in[0], s.in(0).in(1).axis())
}

func slicedPositions(s Site) []int {
	length := s.in(0).shape()[s.axis()]
	slice := s.args().Slice
	if slice == nil || slice.End() <= slice.Start() {
		return span(0, length, 1)
	}
	return span(slice.Start(), min(slice.End(), length), max(slice.Step(), 1))
}

func span(start, end, step int) (positions []int) {
	for i := start; i < end; i += step {
		positions = append(positions, i)
	}
	return positions
}

func rightSlice(s Site, in G.Nodes) (*G.Node, error) {
	return take(in[0], s.axis(), slicedPositions(s))
}

// take picks evenly spaced positions along an axis.
func take(x *G.Node, axis int, positions []int) (*G.Node, error) {
	purpose := fmt.Sprintf("positions %d to %d", positions[0], positions[len(positions)-1])
	indices := tensor.New(tensor.WithShape(len(positions)), tensor.WithBacking(positions))
	return ops_extra.ByIndices(x, amend.NewConstant(x.Graph(), purpose, indices), axis)
}

func rightAt(s Site, in G.Nodes) (*G.Node, error) {
	shape := s.in(0).shape()
	coordinates := s.args().Axes
	position := 0
	for axis, length := range shape {
		if len(coordinates) != len(shape) || coordinates[axis] < 0 || coordinates[axis] >= length {
			return nil, fmt.Errorf("shape %s has no element %v", values.ShapeString(shape), coordinates)
		}
		position = position*length + coordinates[axis]
	}
	flat, err := ops_extra.Reshape(in[0], tensor.Shape{values.Size(shape)})
	if err != nil {
		return nil, err
	}
	return take(flat, 0, []int{position})
}

// overwritesItsAxes follows the tensor package through the contraction and the two of its gradient.
// Each appends the first operand's contracted axes to the list of its free ones, and then reuses
// that list for the second operand. The two share memory if append found room, and a list that
// grew one axis at a time has room up to the next power of two.
func overwritesItsAxes(s Site) bool {
	fitsInPlace := func(free, contracted int) bool {
		return free > 2 && free+contracted <= 1<<bits.Len(uint(free-1))
	}
	contracted := len(s.args().Axes)
	firstFree := len(s.in(0).shape()) - contracted
	secondFree := len(s.in(1).shape()) - contracted
	return fitsInPlace(firstFree, contracted) || fitsInPlace(contracted, firstFree) || fitsInPlace(contracted, secondFree)
}

func rightTensordot(s Site, in G.Nodes) (*G.Node, error) {
	return ops_extra.MatMul(asRows(in[0], s.args().Axes), asRows(in[1], s.args().OtherAxes), false, true)
}

// asRows makes x a matrix whose rows run over the given axes. It panics on an error.
func asRows(x *G.Node, axes []int) *G.Node {
	shape := x.Shape()
	length := 1
	order := slices.DeleteFunc(span(0, len(shape), 1), func(axis int) bool { return slices.Contains(axes, axis) })
	for _, axis := range axes {
		order = append(order, axis)
		length *= shape[axis]
	}
	return G.Must(ops_extra.Reshape(G.Must(G.Transpose(x, order...)), tensor.Shape{shape.TotalSize() / length, length}))
}

func betweenScalars(s Site) amend.Amendment {
	choose := math.Max
	if s.caller() == "MinBetween" {
		choose = math.Min
	}
	return amend.Amendment{Forward: func(_ G.Op, in []G.Value) (G.Value, error) {
		return values.FormOf(in[0]).New([]float64{choose(values.Floats(in[0])[0], values.Floats(in[1])[0])}), nil
	}}
}

func compareInOneShape(s Site) amend.Amendment {
	shape := slices.Clone(s.shape())
	return amend.Amendment{Forward: func(op G.Op, in []G.Value) (G.Value, error) {
		form := values.Form{Dtype: in[0].Dtype(), Shape: shape}
		return op.Do(values.CloneAs(in[0], form), values.CloneAs(in[1], form))
	}}
}

func rightSign(Site) amend.Amendment {
	forward := func(op G.Op, in []G.Value) (G.Value, error) {
		if values.IsZero(in[0]) {
			return values.FormOf(in[0]).Zero(), nil
		}
		return op.Do(in...)
	}
	return amend.Amendment{Forward: forward, FixesValue: true}
}

func convertFloats() amend.Amendment {
	return amend.Amendment{
		Forward: func(op G.Op, in []G.Value) (G.Value, error) {
			return values.FormOf(in[0]).As(adapter.Decode(op).To).New(slices.Clone(values.Floats(in[0]))), nil
		},
		Gradient: func(in G.Nodes, _, up *G.Node) (G.Nodes, error) {
			back, err := G.ConvType(apart(up), up.Dtype(), in[0].Dtype())
			if err != nil {
				return nil, err
			}
			grad, err := convertFloats().Apply(back.Op(), up)
			return G.Nodes{grad}, err
		},
	}
}
