package ops_extra_test

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestBadOperandsAreErrorsWhenBuilt(t *testing.T) {
	f := func(shape ...int) G.Value { return zeros(tensor.Float64, shape...) }
	ints := func(shape ...int) G.Value { return zeros(tensor.Int, shape...) }
	clipTo := func(lo, hi float64) golden.Model {
		return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, lo, hi) })
	}
	noEpsilon := single(func(in G.Nodes) (*G.Node, error) { return ops_extra.LayerNorm(in[0], in[1], in[2], 0) })
	two := []int{2, 2}
	for _, c := range []struct {
		reason string
		model  golden.Model
		inputs []G.Value
		want   string
	}{
		{"integer operand", ops["Relu"], []G.Value{ints(2)}, "use float32 or float64"},
		{"mixed dtypes", ops["DivNoNan"], []G.Value{f(2), zeros(tensor.Float32, 2)}, "give them one dtype"},
		{"vector and column", ops["DivNoNan"], []G.Value{f(2), f(2, 1)}, "give them one shape"},
		{"row and column", ops["BinaryCrossEntropy"], []G.Value{f(1, 2), f(2, 1)}, "give them one shape"},
		{"bias of a scalar", ops["BiasAdd"], []G.Value{f(), f(1)}, "use G.Add"},
		{"bias too long", ops["BiasAdd"], []G.Value{f(3, 2), f(3)}, "give it shape (2)"},
		{"bias is a row", ops["BiasAdd"], []G.Value{f(3, 2), f(1, 2)}, "give it shape (2)"},
		{"no channel axis", ops["BiasAddChannelsFirst"], []G.Value{f(2), f(2)}, "(batch, channels"},
		{"product of a vector", ops["MatMulNN"], []G.Value{f(2), f(2, 2)}, "at least two axes"},
		{"inner lengths", ops["MatMulNT"], []G.Value{f(2, 3), f(3, 2)}, "3 columns against 2 rows"},
		{"batches", ops["MatMulNN"], []G.Value{f(2, 2, 2), f(3, 2, 2)}, "last two axes"},
		{"float labels", ops["CrossEntropy"], []G.Value{f(2, 3), f(2)}, "use int, int32"},
		{"column of labels", ops["CrossEntropy"], []G.Value{f(2, 3), ints(2, 1)}, "give them shape (2)"},
		{"scalar logits", ops["CrossEntropy"], []G.Value{f(), ints()}, "for each class"},
		{"scalar table", ops["Gather"], []G.Value{f(), ints(1)}, "first axis"},
		{"float indices", ops["Gather"], []G.Value{f(2), f(1)}, "use int, int32"},
		{"axis too high", logSumExp(2), []G.Value{f(2, 3)}, "from -2 to 1"},
		{"axis too low", softMax(-3), []G.Value{f(2, 3)}, "from -2 to 1"},
		{"axis of a scalar", logSumExp(0), []G.Value{f()}, "no axis"},
		{"scale of the wrong axis", ops["LayerNorm"], []G.Value{f(2, 3), f(2), f(2)}, "last axes"},
		{"scale and bias differ", ops["LayerNorm"], []G.Value{f(2, 3), f(3), f(2, 3)}, "give them one shape"},
		{"epsilon 0", noEpsilon, []G.Value{f(2), f(2), f(2)}, "try 1e-5"},
		{"bounds reversed", clipTo(1, 0), []G.Value{f(2)}, "lo ≤ hi"},
		{"NaN bound", clipTo(math.NaN(), 0), []G.Value{f(2)}, "lo ≤ hi"},
		{"p is 1", dropout(1, 0), []G.Value{f(2)}, "less than 1"},
		{"p is NaN", dropout(math.NaN(), 0), []G.Value{f(2)}, "less than 1"},
		{"images of three axes", ops["GlobalAveragePool"], []G.Value{f(2, 2, 2)}, "(batch, channels, height, width)"},
		{"short kernel", averagePool(tensor.Shape{2}, nil, two), []G.Value{f(1, 1, 2, 2)}, "two elements each"},
		{"stride 0", averagePool(two, nil, []int{0, 1}), []G.Value{f(1, 1, 2, 2)}, "at least 1"},
		{"all padding", averagePool(two, two, two), []G.Value{f(1, 1, 2, 2)}, "less than kernel"},
		{"kernel too large", averagePool(two, nil, two), []G.Value{f(1, 1, 1, 2)}, "does not fit"},
		{"outer product of a column", ops["OuterProd"], []G.Value{f(2, 1), f(2)}, "give each one axis"},
		{"no such axis to sum", ops["Sum2"], []G.Value{f(2, 3)}, "from -2 to 1"},
		{"an axis twice", along(ops_extra.Max, 1, -1), []G.Value{f(2, 3)}, "axis 1 twice"},
		{"broadcast to fewer axes", broadcastTo(2), []G.Value{f(1, 2)}, "at least as many axes"},
		{"broadcast of a long axis", broadcastTo(2, 4), []G.Value{f(2)}, "a length of 1 or 4"},
		{"broadcast to nothing", broadcastTo(0), []G.Value{f(1)}, "at least 1"},
		{"float indices on an axis", byIndices(1), []G.Value{f(2, 2), f(1)}, "use int, int32"},
		{"sparsemax of a scalar", sparsemax(0), []G.Value{f()}, "no axis"},
		{"batch of no channels", ops["BatchNormEval"], []G.Value{f(2), f(2), f(2), f(2), f(2)}, "(batch, channels"},
		{"variance too long", ops["BatchNormEval"], []G.Value{f(3, 2), f(2), f(2), f(2), f(3)}, "give it shape (2)"},
		{"batch epsilon 0", batchNormEval(0), []G.Value{f(3, 2), f(2), f(2), f(2), f(2)}, "try 1e-5"},
		{"unknown reduction", ctcLoss(7), []G.Value{f(2, 1, 2), ints(1), ints(1), ints(1)}, "use G.ReductionMean"},
		{"sequences without a batch", ops["CTCLossSum"], []G.Value{f(2, 2), ints(1), ints(1), ints(1)}, "(steps, batch, classes)"},
		{"too many lengths", ops["CTCLossSum"], []G.Value{f(2, 1, 2), ints(1), ints(1), ints(2)}, "give it shape (1)"},
		{"too many rows of targets", ops["CTCLossSum"], []G.Value{f(2, 1, 2), ints(2, 1), ints(1), ints(1)}, "a row for each"},
		{"nothing to copy", ops["IdentityN"], nil, "at least one"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			_, err := c.model(golden.Nodes(c.inputs...))
			wantError(t, err, "ops_extra: ", c.want)
		})
	}
}

func TestUnusableNodesAreErrors(t *testing.T) {
	g := G.NewGraph()
	x := G.NewVector(g, tensor.Float64, G.WithName("x"), G.WithShape(2))
	var into G.Value
	for want, n := range map[string]*G.Node{
		"is nil":         nil,
		"G.WithShape":    G.NewMatrix(g, tensor.Float64, G.WithName("shapeless")),
		"at least 1":     G.NewVector(g, tensor.Float64, G.WithName("empty"), G.WithShape(0)),
		"is a statement": G.Read(x, &into),
		"the same graph": G.NewVector(G.NewGraph(), tensor.Float64, G.WithName("y"), G.WithShape(2)),
	} {
		_, err := ops_extra.DivNoNan(x, n)
		wantError(t, err, "DivNoNan", want)
	}
}

func TestIndicesOfEveryIntegerDtype(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		for _, integer := range []tensor.Dtype{tensor.Int, tensor.Int32, tensor.Int64, tensor.Uint8} {
			got := run(t, ops["Gather"], machine, vector(dtype, 5, 6, 7), vector(integer, 2, 0, 2))
			golden.Near(t, integer.String()+" rows", got.Outputs[0].Data, []float64{7, 5, 7}, 0)
			golden.Near(t, integer.String()+" table gradient", got.Gradients[0], []float64{1, 0, 2}, 0)

			got = run(t, ops["CrossEntropy"], machine, vector(dtype, 3, 3), zeros(integer))
			golden.Near(t, integer.String()+" logit gradient", got.Gradients[0], []float64{-0.5, 0.5}, 0)
		}
	})
}

func TestIndexOutOfRangeIsAnErrorWhenRun(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		for _, name := range []string{"Gather", "CrossEntropy"} {
			for _, index := range []float64{-1, 3, 1 << 30} {
				err := forwardError(t, ops[name], machine, zeros(dtype, 3, 3), vector(tensor.Int, 0, index, 1))
				wantError(t, err, name, "at position 1 is out of range", "from 0 to 2")
			}
		}
	})
}
