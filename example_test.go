package gradcheck_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// printer stands in for a *testing.T, and prints what would fail the test.
type printer struct{}

func (printer) Helper()                           {}
func (printer) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func ExampleAssert() {
	var t printer // in a test, its *testing.T

	gradcheck.Assert(t, gradcheck.Unary(G.Tanh), gradcheck.RandomInputs(G.Float64, []int{3, 4}))
	// Output:
}

func ExampleAssertGraph() {
	var t printer // in a test, its *testing.T

	g := G.NewGraph()
	x := G.NewMatrix(g, G.Float32, G.WithShape(8, 4), G.WithName("x"), G.WithInit(G.Uniform(-1, 1)))
	w := G.NewMatrix(g, G.Float32, G.WithShape(4, 3), G.WithName("w"), G.WithInit(G.GlorotN(1)))
	cost := G.Must(G.Mean(G.Must(G.Sigmoid(G.Must(G.Mul(x, w))))))

	gradcheck.AssertGraph(t, cost, G.Nodes{w})
	// Output:
}

// The gradient of Gorgonia's Log2 is wrong on the TapeMachine.
func ExampleCheck() {
	model := gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return G.Log2(G.Must(G.Exp(x))) })
	inputs := []G.Value{gradcheck.NewTensor([]float64{1, 2})}

	for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
		report, err := gradcheck.Check(model, inputs, gradcheck.WithMachine(machine))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(report.Machine, report.Verdict)
		for _, culprit := range report.Culprits {
			fmt.Println("culprit:", culprit.Op)
		}
	}
	// Output:
	// TapeMachine Fail
	// culprit: log2
	// LispMachine Pass
}

// An error means that no verdict was reached.
func ExampleCheck_error() {
	_, err := gradcheck.Check(models.Sqrt, []G.Value{gradcheck.NewTensor(-1.0)})
	fmt.Println(errors.Is(err, gradcheck.ErrBadInput))
	// Output: true
}

// The gradient of Gorgonia's Dropout is wrong unless p is 0.5. Only w lies before it.
func ExampleCheckGraph() {
	g := G.NewGraph()
	w := G.NewVector(g, G.Float64, G.WithShape(10), G.WithName("w"), G.WithInit(G.Ones()))
	b := G.NewVector(g, G.Float64, G.WithShape(10), G.WithName("b"), G.WithInit(G.Ones()))
	cost := G.Must(G.Sum(G.Must(G.Add(G.Must(G.Dropout(w, 0.2)), b))))

	report, err := gradcheck.CheckGraph(cost, G.Nodes{w, b})
	if err != nil {
		log.Fatal(err)
	}
	for _, in := range report.Inputs {
		fmt.Println(in.Name, in.Verdict)
	}
	worst := report.Inputs[0].Mismatches[0]
	fmt.Printf("backprop gives %.2f for %.2f\n", worst.Analytic, worst.Numeric)
	// Output:
	// w Fail
	// b Pass
	// backprop gives 5.00 for 1.25
}

func ExampleCheckOp() {
	// Any G.Op will do. This one is taken from a node.
	x := G.NewVector(G.NewGraph(), G.Float64, G.WithShape(3), G.WithName("x"))
	op := G.Must(G.Log2(x)).Op()

	report, err := gradcheck.CheckOp(op, []G.Value{gradcheck.NewTensor([]float64{1, 2, 3})})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict, report.Problems)
	// Output: Fail [On the TapeMachine the gradient is wrong.]
}

// reciprocal is 1/x. Its gradient clamps the divisor, which the forward does not.
var reciprocal = ops_extra.NewOp("Reciprocal",
	func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Out[i] = 1 / x
		}
		return nil
	},
	func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Grads[0][i] = -a.Upstream[i] / max(x*x, 1e-7)
		}
		return nil
	})

func ExampleAssertOp() {
	var t printer // in a test, its *testing.T

	gradcheck.AssertOp(t, reciprocal, gradcheck.RandomInputs(G.Float64, []int{3, 4}))
	// Output:
}

// The op passes at the inputs given, and is wrong near zero.
func ExampleExplore() {
	report, err := gradcheck.CheckOp(reciprocal, gradcheck.RandomInputs(G.Float64, []int{3, 4}), gradcheck.Explore(100), gradcheck.WithNames("x"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict, report.Inputs[0].Reason)
	// Output: Fail Explore found this at x = [0.0001], float64 of shape (1).
}

func ExampleBinary() {
	report, err := gradcheck.Check(gradcheck.Binary(G.Mul), gradcheck.RandomInputs(G.Float32, []int{2, 3}, []int{3, 4}), gradcheck.WithNames("x", "w"))
	if err != nil {
		log.Fatal(err)
	}
	for _, in := range report.Inputs {
		fmt.Println(in.Name, in.Shape, in.Verdict)
	}
	// Output:
	// x [2 3] Pass
	// w [3 4] Pass
}

func ExampleLearnables() {
	g := G.NewGraph()
	x := G.NewVector(g, G.Float64, G.WithShape(3), G.WithName("x"))
	w := G.NewVector(g, G.Float64, G.WithShape(3), G.WithName("w"))
	cost := G.Must(G.Sum(G.Must(G.HadamardProd(x, w))))
	fmt.Println(gradcheck.Learnables(cost))

	if _, err := G.Grad(cost, w); err != nil {
		log.Fatal(err)
	}
	fmt.Println(gradcheck.Learnables(cost))
	// Output:
	// [x, w]
	// [w]
}

func ExampleNumericalGrad() {
	inputs := []G.Value{gradcheck.NewTensor([]float64{1, 4, 25})}
	grad, err := gradcheck.NumericalGrad(models.Sqrt, inputs, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.8f\n", grad.Data())
	// Output: [0.50000000 0.25000000 0.10000000]
}

func ExampleRunModel() {
	outputs, err := gradcheck.RunModel(models.Mul, []G.Value{gradcheck.NewTensor(3.0), gradcheck.NewTensor(7.0)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs[0].Data())
	// Output: 21
}

func ExampleBuildGradModel() {
	gradModel := gradcheck.BuildGradModel(models.Mul, nil)
	inputs := []G.Value{gradcheck.NewTensor(3.0), gradcheck.NewTensor(7.0)}
	grads, err := gradcheck.RunModel(gradModel, inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grads[0].Data(), grads[1].Data())

	// A check of the gradient model is one of the second derivatives.
	report, err := gradcheck.Check(gradModel, inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict)
	// Output:
	// 7 3
	// Pass
}

func ExampleCompareNumericalAndAutodiffGradients() {
	var t printer // in a test, its *testing.T
	inputs := []G.Value{gradcheck.NewTensor(3.0), gradcheck.NewTensor(7.0)}

	gradcheck.CompareNumericalAndAutodiffGradients(t, models.Mul, gradcheck.BuildGradModel(models.Mul, nil), inputs)

	byHand := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{in[1], in[0]}, nil }
	gradcheck.CompareNumericalAndAutodiffGradients(t, models.Mul, byHand, inputs)
	// Output:
}

func ExampleCheckTensorValue() {
	var t printer // in a test, its *testing.T

	got := gradcheck.NewTensor([]float64{1, 2.001, 3.5, 4}, 2, 2)
	gradcheck.CheckTensorValue(t, got, []float64{1, 2, 3, 4}, []int{2, 2})
	// Output:
	// gradcheck: 1 of 4 elements differ (absolute tolerance 0.01, relative 0)
	//   [1 0]: got 3.5, want 3
}

func ExampleNewTensor() {
	for _, v := range []G.Value{
		gradcheck.NewTensor(2.5),
		gradcheck.NewTensor([]int{1, 0, 1}),
		gradcheck.NewTensor([]float32{1, 2, 3, 4, 5, 6}, 2, 3),
	} {
		fmt.Println(v.Dtype(), v.Shape())
	}
	// Output:
	// float64 ()
	// int (3)
	// float32 (2, 3)
}

// A registered gradient takes the place of the wrong one that Gorgonia's Log2 has.
func ExampleGradientRegistry() {
	var registry gradcheck.GradientRegistry
	err := registry.Register(gradcheck.UnaryOp(G.Log2), func(in G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
		grad, err := G.HadamardDiv(upstream, G.Must(G.Mul(in[0], G.NewConstant(math.Ln2))))
		return G.Nodes{grad}, err
	})
	if err != nil {
		log.Fatal(err)
	}
	report, err := gradcheck.Check(gradcheck.Unary(G.Log2), []G.Value{gradcheck.NewTensor([]float64{1, 2})}, gradcheck.WithRegistry(&registry))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict)
	// Output: Pass
}
