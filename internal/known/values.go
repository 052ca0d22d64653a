package known

import (
	"fmt"
	"math"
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
		replace: func(s Site, in G.Nodes) (*G.Node, error) {
			pool := s.args()
			// Gorgonia starts its windows by the south and east pads.
			pad := []int{pool.Pad.South, pool.Pad.North, pool.Pad.East, pool.Pad.West}
			if pool.Pad.South == pool.Pad.North && pool.Pad.East == pool.Pad.West {
				pad = []int{pool.Pad.South, pool.Pad.East}
			}
			return ops_extra.AveragePool2D(in[0], pool.Kernel, pad, pool.Stride)
		},
	},
	{
		Funcs: []string{"Sum"}, Effect: WrongValue, when: reducesWrongly,
		Cause: "Gorgonia sums wrongly along axis 2 of a 4-D tensor, unless that axis has length 2 or axis 1 has " +
			"length 1, and likewise along the inner axes of higher ranks.",
		Instead: "ops_extra.Sum or ops_extra.Mean",
		replace: func(s Site, in G.Nodes) (*G.Node, error) { return ops_extra.Sum(in[0], s.args().Axes...) },
	},
	{
		Funcs: []string{"Max"}, Effect: WrongValue, when: reducesWrongly,
		Cause:   "Gorgonia's Max reads the wrong elements along axis 2 of a 4-D tensor, as its Sum does.",
		Instead: "ops_extra.Max", replace: rightMax,
	},
	{
		Funcs: []string{"ByIndices"}, Effect: WrongValue, when: picksWrongly,
		Cause: "Gorgonia's ByIndices picks the wrong elements along an inner axis, unless that has length 2, and " +
			"fails on a tensor of one element.",
		Instead: "ops_extra.ByIndices", replace: rightByIndices,
	},
	{
		Funcs: []string{"Sparsemax"}, Effect: WrongValue,
		when: func(s Site) bool { return s.axis() != -1 && (len(s.shape()) != 2 || s.axis() != 1) },
		Cause: "Gorgonia's Sparsemax takes no axis but the last of a matrix: along another it transposes its result, " +
			"or fails.",
		Instead: "ops_extra.Sparsemax", replace: rightSparsemax,
	},
	{
		Funcs: []string{"GroupNorm"}, Effect: WrongValue,
		when:    func(s Site) bool { return groupSize(s) >= leastWrongGroup },
		Cause:   fmt.Sprintf("Gorgonia's GroupNorm gets the mean and the variance wrong for a group of %d or more elements.", leastWrongGroup),
		Instead: "ops_extra.LayerNorm on a row for each group", replace: rightGroupNorm,
	},
	{
		Funcs: []string{"Log"}, Effect: WrongValue,
		when:    func(s Site) bool { return isLogSumExp(s) && s.form().Size() == 1 },
		Cause:   "Gorgonia's LogSumExp adds the largest element before it takes the logarithm, not after.",
		Instead: "ops_extra.LogSumExp", from: logSumExpOperand, replace: rightLogSumExp,
	},
	{
		Funcs: []string{"Sum"}, Effect: WrongValue,
		when:    func(s Site) bool { return isLogSumExp(s.in(0)) && s.in(0).form().Size() > 1 },
		Cause:   "Gorgonia's LogSumExp of a matrix adds up its results.",
		Instead: "ops_extra.LogSumExp", unrepairable: wrongShape,
		from:    func(s Site) []int { return logSumExpOperand(s.in(0)) },
		replace: func(s Site, in G.Nodes) (*G.Node, error) { return rightLogSumExp(s.in(0), in) },
	},
	{
		Funcs: []string{"Slice"}, Effect: WrongValue,
		when: func(s Site) bool {
			x := s.in(0) // the result should keep the same share of its elements as of the axis
			return len(slicedPositions(s))*x.form().Size() != s.form().Size()*x.shape()[s.axis()]
		},
		Cause:   "Gorgonia's Slice drops its last element if the step does not divide the range.",
		Instead: "ops_extra.ByIndices", replace: rightSlice, unrepairable: wrongShape,
	},
	{
		Funcs: []string{"Slice"}, Effect: NoValue, when: Site.isOneElementTensor,
		Cause: "Gorgonia's Slice gives a scalar where its result is to be a tensor of one element, and its readers " +
			"fail.",
		Instead: "ops_extra.ByIndices", replace: rightSlice,
	},
	{
		Funcs: []string{"At"}, Effect: NoValue,
		Cause:   "Neither machine runs Gorgonia's At, and it passes no gradient back.",
		Instead: "G.Slice or ops_extra.ByIndices", replace: rightAt,
	},
	{
		Funcs: []string{"Dropout"}, Effect: NoValue, when: Site.isScalar,
		Cause:   "Gorgonia's Dropout fails on a scalar.",
		Instead: "ops_extra.Dropout", replace: rightDropout,
	},
	{
		Funcs: []string{"MaxBetween", "MinBetween"}, Effect: NoValue, when: Site.isScalar,
		Cause:   "Gorgonia's MaxBetween and MinBetween fail on scalars.",
		Instead: "tensors of shape (1)", amendment: betweenScalars,
	},
	{
		Funcs: []string{"Tensordot"}, Effect: NoValue,
		when: func(s Site) bool {
			isReadAsScalar := s.isScalar() && len(s.gradientReaders()) > 0
			return isReadAsScalar || s.anyOperand(func(in Site) bool { return slices.Contains(in.shape(), 1) })
		},
		Cause: "Gorgonia's Tensordot fails on many shapes with an axis of length 1, and its result is a tensor where " +
			"its readers expect a scalar.",
		Instead: "G.Reshape and ops_extra.MatMul", replace: rightTensordot,
	},
	{
		Funcs: []string{"ConvType"}, Effect: NoValue,
		when:    func(s Site) bool { return values.IsFloat(s.form().Dtype) && values.IsFloat(s.in(0).form().Dtype) },
		Cause:   "Gorgonia's ConvType converts only to and from int.",
		Instead: "one float type throughout", amendment: func(Site) amend.Amendment { return convertFloats() },
	},
}

// SharedMemory is the fault of a view, as Reshape gives, whose memory the TapeMachine writes
// over too soon. Whether it does depends on the whole graph, so Find does not look for it.
var SharedMemory = &Fault{
	Funcs: []string{"Reshape"}, On: Tape, Effect: WrongValue,
	Cause:   "On the TapeMachine, Gorgonia's Reshape shares its operand's memory, and here an op that works in place on one of the two overwrites the other while it is still needed.",
	Instead: "ops_extra.Reshape",
	replace: rightReshape,
}

const wrongShape = "the result has the wrong shape, and the rest of the graph is built on that"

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
