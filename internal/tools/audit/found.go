package audit

import (
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// foundBySearch holds, for some functions, the smallest call of each fault that needs unusual arguments or values.
func foundBySearch() map[string][]trial {
	return map[string][]trial{
		"BroadcastAdd": {broadcastTwice()},
		"Gt":           {maskOfMixedRanks()},
		"Max":          {reduce(G.Max, floats.Max, shape{1, 2, 2, 3, 1}, 0, 4)},
		"HadamardDiv":  {divisionByZero()},
		"HadamardProd": {rowTimesVector()},
		"Log":          {logOfSigmoid()},
		"LogSoftMax":   {rowsFarApart(G.LogSoftMax, anywhere)},
		"MaxPool2D":    {fourPads(), maskedWindow(), windowOfPadding()},
		"Pow":          {powerOfZero()},
		"Sign":         {signOfScalarZero()},
		"SoftMax":      {rowsFarApart(G.SoftMax, math.Exp)},
		"Sqrt":         {rootInAMask()},
		"Sum":          {sumOfSum()},
		"Tensordot": {
			contraction(shape{2, 3, 2}, shape{2, 3}, []int{0, 1}, []int{0, 1}),
			contraction(shape{2, 3, 4, 5}, shape{5, 3}, []int{3}, []int{0}),
		},
	}
}

// constantLike makes a constant of x's dtype.
func constantLike(x *G.Node, a array) *G.Node { return G.NewConstant(a.Value(x.Dtype(), golden.Plain)) }

var scalarZero = array{Data: []float64{0}}

// divisionByZero uses only the quotient's sign, since the formulas cannot judge an infinity.
func divisionByZero() trial {
	return call("masked to where [1 -1]/[0 0] is negative", sample(shape{2}),
		func(in G.Nodes) (*G.Node, error) {
			dividend := in[0].Graph().AddNode(constantLike(in[0], vector(1, -1)))
			quotient := G.Must(G.HadamardDiv(dividend, constantLike(in[0], vector(0, 0))))
			isNegative := G.Must(G.Lt(quotient, constantLike(in[0], scalarZero), true))
			return G.HadamardProd(in[0], isNegative)
		},
		func(in []array) array { return vector(0, in[0].Data[1]) })
}

func rowTimesVector() trial {
	return call("the vector divided by its sum", mapped(positive, sample(shape{1, 3}, shape{3})...),
		func(in G.Nodes) (*G.Node, error) {
			return G.HadamardProd(in[0], G.Must(G.HadamardDiv(in[1], G.Must(G.Sum(in[1])))))
		},
		func(in []array) array {
			total := floats.Sum(in[1].Data)
			return combine(func(a, b float64) float64 { return a * b / total }, vector(in[0].Data...), in[1])
		})
}

func logOfSigmoid() trial {
	t := call("of a Sigmoid", sample(shape{}),
		func(in G.Nodes) (*G.Node, error) { return G.Log(G.Must(G.Sigmoid(in[0]))) },
		func(in []array) array { return vector(-math.Log1p(math.Exp(-in[0].Data[0]))) })
	t.leavesRoot = true
	return t
}

func rowsFarApart(op axesOp, fromLogarithm func(float64) float64) trial {
	x := array{Shape: shape{2, 2}, Data: []float64{0, 1, 800, 2}}
	return call("rows far apart", []array{x},
		func(in G.Nodes) (*G.Node, error) { return op(in[0]) },
		func(in []array) array {
			return tabulate(x.Shape, func(at []int) float64 {
				return fromLogarithm(logSoftMax(get(in[0], at...), lane(in[0], at, 1)))
			})
		})
}

func fourPads() trial {
	return call("kernel [1 2], pad [0 0 0 1], stride [1 1]", sample(shape{1, 1, 1, 3}),
		func(in G.Nodes) (*G.Node, error) {
			return G.MaxPool2D(in[0], tensor.Shape{1, 2}, []int{0, 0, 0, 1}, ones)
		},
		func(in []array) array {
			x := in[0].Data
			return vector(max(x[0], x[1]), max(x[1], x[2]), x[2])
		})
}

// maskedWindow takes the exponential of the maxima, since the formulas cannot judge an infinity.
func maskedWindow() trial {
	mask := array{Shape: shape{1, 1, 1, 3}, Data: []float64{math.Inf(-1), math.Inf(-1), 0}}
	return call("kernel [1 2] on x + [-Inf -Inf 0], then Exp", sample(mask.Shape),
		func(in G.Nodes) (*G.Node, error) {
			masked := G.Must(G.Add(in[0], constantLike(in[0], mask)))
			return G.Exp(G.Must(G.MaxPool2D(masked, tensor.Shape{1, 2}, none, ones)))
		},
		func(in []array) array { return vector(0, math.Exp(in[0].Data[2])) })
}

func windowOfPadding() trial {
	return call("kernel [1 2], pad [0 2], stride [1 2], then Exp", sample(shape{1, 1, 1, 2}),
		func(in G.Nodes) (*G.Node, error) {
			return G.Exp(G.Must(G.MaxPool2D(in[0], tensor.Shape{1, 2}, []int{0, 2}, []int{1, 2})))
		},
		func(in []array) array { return vector(0, math.Exp(floats.Max(in[0].Data)), 0) })
}

func rootInAMask() trial {
	belowTwo := func(x float64) float64 {
		if math.Abs(x) < 2 {
			return x
		}
		return 0
	}
	return call("of x² at 0, in the mask √(x²) < 2", []array{vector(0, 3)},
		func(in G.Nodes) (*G.Node, error) {
			norm := G.Must(G.Sqrt(G.Must(G.Square(in[0]))))
			return G.HadamardProd(in[0], G.Must(G.Lt(norm, constantLike(in[0], array{Data: []float64{2}}), true)))
		},
		func(in []array) array { return mapped(belowTwo, in[0])[0] })
}

func powerOfZero() trial {
	return call("to the constant 0", []array{vector(0, 1)},
		func(in G.Nodes) (*G.Node, error) { return G.Pow(in[0], constantLike(in[0], scalarZero)) },
		func([]array) array { return vector(1, 1) })
}

func signOfScalarZero() trial {
	return call("of x − x, plus x", sample(shape{}),
		func(in G.Nodes) (*G.Node, error) { return G.Add(in[0], G.Must(G.Sign(G.Must(G.Sub(in[0], in[0]))))) },
		func(in []array) array { return in[0] })
}

func sumOfSum() trial {
	return call("along [1] twice", sample(shape{2, 3, 2, 2}),
		func(in G.Nodes) (*G.Node, error) { return G.Sum(G.Must(G.Sum(in[0], 1)), 1) },
		func(in []array) array {
			return tabulate(shape{2, 1, 1, 2}, func(at []int) float64 { return floats.Sum(lane(in[0], at, 1, 2)) })
		})
}

func broadcastTwice() trial {
	add := func(a, b float64) float64 { return a + b }
	return trial{
		detail: "the first along [0], and again along [0 3]",
		inputs: sample(shape{1, 2, 2, 1}, shape{2, 2, 2, 1}, shape{2, 2, 2, 2}),
		model: func(in G.Nodes) (G.Nodes, error) {
			first := G.Must(G.BroadcastAdd(in[0], in[1], []byte{0}, nil))
			second, err := G.BroadcastAdd(in[0], in[2], []byte{0, 3}, nil)
			return G.Nodes{first, second}, err
		},
		formula: func(in []array) []array { return []array{combine(add, in[0], in[1]), combine(add, in[0], in[2])} },
	}
}

func maskOfMixedRanks() trial {
	return call("as a mask, against a constant of shape (1)", mapped(positive, sample(shape{1, 1})...),
		func(in G.Nodes) (*G.Node, error) {
			return G.HadamardProd(in[0], G.Must(G.Gt(in[0], constantLike(in[0], vector(0)), true)))
		},
		func(in []array) array { return mapped(func(x float64) float64 { return max(x, 0) }, in[0])[0] })
}
