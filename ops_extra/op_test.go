package ops_extra_test

import (
	"errors"
	"fmt"
	"go/parser"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// cooperative is what the checker looks for on every op.
type cooperative interface {
	StopsGradient() bool
	Stateless() bool
	GoExpr(operands []string) string
	Reapply(operands G.Nodes) (*G.Node, error)
}

func TestOpsThatDifferNeverMerge(t *testing.T) {
	in := golden.Nodes(zeros(tensor.Float64, 2, 2, 2, 2), zeros(tensor.Float64, 2))
	x, v := in[0], in[1]
	one, two := []int{1, 1}, []int{2, 2}
	copies, err := ops_extra.IdentityN(x, x)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[uint32]*G.Node{} // the TapeMachine merges on the hash alone
	for _, n := range append(copies,
		G.Must(ops_extra.StopGradient(x)), G.Must(ops_extra.Relu(x)), G.Must(ops_extra.GELU(x)), G.Must(ops_extra.Log2(x)),
		G.Must(ops_extra.Clip(x, 0, 1)), G.Must(ops_extra.Clip(x, 0, math.Nextafter(1, 2))),
		G.Must(ops_extra.Dropout(x, 0.1, 1)), G.Must(ops_extra.Dropout(x, 0.9, 1)),
		G.Must(ops_extra.Dropout(x, 0.1, 2)), G.Must(ops_extra.Dropout(x, 0.1, 1)),
		G.Must(ops_extra.LogSumExp(x, 0)), G.Must(ops_extra.LogSumExp(x, 1)),
		G.Must(ops_extra.SoftMax(x, 0)), G.Must(ops_extra.SoftMax(x, 1)),
		G.Must(ops_extra.MatMul(x, x, false, false)), G.Must(ops_extra.MatMul(x, x, true, false)),
		G.Must(ops_extra.MatMul(x, x, false, true)),
		G.Must(ops_extra.BiasAdd(x, v)), G.Must(ops_extra.BiasAddChannelsFirst(x, v)),
		G.Must(ops_extra.LayerNorm(x, v, v, 1e-5)), G.Must(ops_extra.LayerNorm(x, v, v, 1e-6)),
		G.Must(ops_extra.AveragePool2D(x, two, nil, one)), G.Must(ops_extra.AveragePool2D(x, two, nil, two)),
		G.Must(ops_extra.Sum(x, 0)), G.Must(ops_extra.Sum(x, 1)), G.Must(ops_extra.Mean(x, 0)), G.Must(ops_extra.Max(x, 0)),
		G.Must(ops_extra.Sparsemax(x, 0)), G.Must(ops_extra.Sparsemax(x, 1)), G.Must(ops_extra.InverseSqrt(x)),
		G.Must(ops_extra.BatchNormEval(x, v, v, v, v, 1e-5)), G.Must(ops_extra.BatchNormEval(x, v, v, v, v, 1e-6)),
		G.Must(scale(2).Apply(x)), G.Must(scale(3).Apply(x)),
	) {
		if other, ok := seen[n.Hashcode()]; ok {
			t.Errorf("%v merges with %v", n.Op(), other.Op())
		}
		seen[n.Hashcode()] = n
	}
}

// The checker replays a float32 graph in float64 with the same op values.
func TestOpsOfAFloat32GraphServeAFloat64Copy(t *testing.T) {
	eachCase(t, func(t *testing.T, c golden.Case, model golden.Model) {
		narrow := golden.Nodes(c.Values(tensor.Float32, golden.Plain)...)
		outputs, err := model(narrow)
		if err != nil {
			t.Fatal(err)
		}
		replay := func(wide G.Nodes) (copies G.Nodes, err error) {
			var copyOf func(n *G.Node) *G.Node
			copyOf = func(n *G.Node) *G.Node {
				if i := slices.Index(narrow, n); i >= 0 {
					return wide[i]
				}
				children := operands(n)
				for i, child := range children {
					children[i] = copyOf(child)
				}
				return G.Must(G.ApplyOp(n.Op(), children...))
			}
			for _, out := range outputs {
				copies = append(copies, copyOf(out))
			}
			return copies, nil
		}
		got := run(t, replay, golden.Tape, c.Values(tensor.Float64, golden.Plain)...)
		for i, want := range c.Outputs {
			golden.Near(t, fmt.Sprint("output ", i), got.Outputs[i].Data, want.Data, 1e-10)
		}
	})
}

func TestOpsDescribeThemselvesToTheChecker(t *testing.T) {
	eachCase(t, func(t *testing.T, c golden.Case, model golden.Model) {
		in := golden.Nodes(c.Values(tensor.Float64, golden.Plain)...)
		if _, err := model(in); err != nil {
			t.Fatal(err)
		}
		for _, n := range in[0].Graph().AllNodes() {
			op, ours := n.Op().(cooperative)
			if !ours {
				continue
			}
			name := n.Op().String()
			_, freezes := op.(freezer)
			if random := strings.HasPrefix(name, "mask of"); freezes != random || op.Stateless() == random {
				t.Errorf("%s: has Freeze = %t and Stateless = %t", name, freezes, op.Stateless())
			}
			if op.StopsGradient() != (name == "StopGradient") {
				t.Errorf("%s: StopsGradient = %t", name, op.StopsGradient())
			}
			expr := op.GoExpr([]string{"in[0]", "in[1]", "in[2]", "in[3]", "in[4]"}[:n.Op().Arity()])
			if expr == "" && (freezes || strings.HasSuffix(c.Name, "second order")) {
				continue // no exported function makes a mask or a gradient
			}
			if _, err := parser.ParseExpr(expr); err != nil || !strings.Contains(expr, "in[0]") {
				t.Errorf("%s: GoExpr = %q: %v", name, expr, err)
			}
			again, err := op.Reapply(adapter.Operands(n))
			if err != nil || !again.Shape().Eq(n.Shape()) || again.Op().String() != name && !strings.HasPrefix(name, "Dropout") {
				t.Errorf("%s: Reapply = %v, %v", name, again, err)
			}
		}
	})
}

func TestGoExprHoldsTheParameters(t *testing.T) {
	x := golden.Nodes(zeros(tensor.Float64, 1, 1, 4, 4))[0]
	for want, n := range map[string]*G.Node{
		"ops_extra.Clip(x, -1, 0.1)": G.Must(ops_extra.Clip(x, -1, 0.1)),
		"ops_extra.Clip(x, func(zero float64) float64 { return -1 / zero }(0), 1)": G.Must(ops_extra.Clip(x, math.Inf(-1), 1)),
		"ops_extra.LogSumExp(x, 3)":                                                G.Must(ops_extra.LogSumExp(x, -1)),
		"ops_extra.MatMul(x, x, true, false)":                                      G.Must(ops_extra.MatMul(x, x, true, false)),
		"ops_extra.AveragePool2D(x, tensor.Shape{3, 2}, []int{0, 0}, []int{2, 1})": G.Must(ops_extra.AveragePool2D(x, tensor.Shape{3, 2}, nil, []int{2, 1})),
		"ops_extra.Max(x, 0, 3)":                                                   G.Must(ops_extra.Max(x, -1, 0)),
		"ops_extra.BroadcastTo(x, tensor.Shape{2, 1, 4, 4})":                       G.Must(ops_extra.BroadcastTo(x, tensor.Shape{2, 1, 4, 4})),
		"": G.Must(scale(2).Apply(x)),
	} {
		if got := n.Op().(cooperative).GoExpr(slices.Repeat([]string{"x"}, n.Op().Arity())); got != want {
			t.Errorf("GoExpr = %q, want %q", got, want)
		}
	}
}

func TestDoMayBeCalledConcurrently(t *testing.T) {
	op := G.Must(ops_extra.LogSumExp(golden.Nodes(zeros(tensor.Float32, 2))[0], 0)).Op()
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			x := float64(i)
			for range 100 {
				got, err := op.Do(vector(tensor.Float32, x, x))
				if err != nil {
					t.Error(err)
					return
				}
				golden.Near(t, "LogSumExp", golden.Elements(got), []float64{x + math.Ln2}, 1e-7)
			}
		}()
	}
	wg.Wait()
}

func TestAnOpRefusesOperandsThatItWasNotMadeFor(t *testing.T) {
	op := G.Must(ops_extra.Relu(golden.Nodes(zeros(tensor.Float64, 2))[0])).Op()
	for want, values := range map[string][]G.Value{
		"got 0 operands":          nil,
		"has no value":            {nil},
		"its node has shape (2)":  {zeros(tensor.Float64, 3)},
		"want float32 or float64": {zeros(tensor.Int, 2)},
	} {
		_, err := op.Do(values...)
		wantError(t, err, "Relu", want)
	}
	_, err := G.ApplyOp(op, golden.Nodes(zeros(tensor.Float64, 3))...)
	wantError(t, err, "was made for (2)")
}

func TestTensorWithNoAxes(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		x := tensor.New(tensor.FromScalar(golden.Tensor{Data: []float64{3}}.Value(dtype, golden.Plain).Data()))
		got := run(t, ops["DivNoNan"], machine, x, vector(dtype, 2, 4))
		golden.Near(t, "output", got.Outputs[0].Data, []float64{1.5, 0.75}, 0)
		golden.Near(t, "gradient", got.Gradients[0], []float64{0.75}, 0)
	})
}

func TestMissingSecondDerivativeNamesTheOp(t *testing.T) {
	for name, model := range map[string]golden.Model{"LayerNorm": ops["LayerNorm"], "Scale": unary(func(x *G.Node) (*G.Node, error) { return scale(2).Apply(x) })} {
		v := func() G.Value { return vector(tensor.Float64, 1, 2, 4) }
		inputs := []G.Value{v(), v()}
		if name == "LayerNorm" {
			inputs = append(inputs, v(), v())
		}
		_, err := golden.Build(withGradients(model), inputs, nil, golden.Tape)
		wantError(t, err, "gradient of "+name, "no gradient of its own")
		_, err = build(t, withGradients(model), golden.Lisp, inputs).Run()
		wantError(t, err, "gradient of "+name, "no gradient of its own")
		if !errors.Is(err, G.AutoDiffError{}) {
			t.Errorf("%s: the error is not a G.AutoDiffError", name)
		}
	}
}
