package gradcheck_test

import (
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestRunModelKeepsEachOutputInItsPlace(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) {
		// The TapeMachine would write the later results over this one.
		y := G.Must(G.Square(in[0]))
		return G.Nodes{nil, y, G.Must(G.Neg(y)), nil, in[0], G.Must(G.Sum(y)), y, in[1], G.Must(G.Transpose(y))}, nil
	}
	matrix := []int{2, 2}
	want := []operand{{}, {data: numbers{1, 4, 9, 16}, dims: matrix}, {data: numbers{-1, -4, -9, -16}, dims: matrix}, {},
		{data: oneToFour, dims: matrix}, {data: numbers{30}}, {data: numbers{1, 4, 9, 16}, dims: matrix},
		{data: numbers{5, 6}, dims: []int{2}}, {data: numbers{1, 9, 4, 16}, dims: matrix}}
	everywhere(t, func(t *testing.T, s setting) {
		got := s.run(t, model, []G.Value{s.value(oneToFour, 2, 2), gradcheck.NewTensor([]int{5, 6})})
		if len(got) != len(want) || got[1].Dtype() != s.dtype || got[7].Dtype() != tensor.Int {
			t.Fatalf("got %v", got)
		}
		for k, w := range want {
			if w.data != nil {
				gradcheck.CheckTensorValue(t, got[k], w.data, w.dims, exact)
			} else if got[k] != nil {
				t.Errorf("output %d is %v, want nil", k, got[k])
			}
		}
	})
}

func TestRunModelWithOnlyNilOutputs(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		if got := s.run(t, returning(G.Nodes{nil, nil}, nil), s.waves(1, 2)); len(got) != 2 || got[0] != nil || got[1] != nil {
			t.Errorf("got %v, want two nils", got)
		}
	})
}

func TestRunModelFreezesRandomDrawsByTheSeed(t *testing.T) {
	for name, f := range map[string]unaryFunc{
		"Dropout": func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) },
		"Gaussian": func(x *G.Node) (*G.Node, error) {
			return G.Add(x, G.GaussianRandomNode(x.Graph(), x.Dtype(), 0, 1, 64))
		},
	} {
		t.Run(name, func(t *testing.T) {
			draw := func(s setting, seed uint64) string {
				return fmt.Sprint(values.Floats(s.run(t, unary(f), s.waves(1, 64), gradcheck.WithSeed(seed), gradcheck.WithTraining(true))[0]))
			}
			if first := draw(tape64, 1); draw(tape64, 1) != first || draw(lisp64, 1) != first || draw(tape64, 2) == first {
				t.Error("the draw does not follow the seed alone")
			}
		})
	}
}

func TestBuildGradModel(t *testing.T) {
	// The outputs are x², nothing, x² again and the sum of x·y.
	forward := func(in G.Nodes) (G.Nodes, error) {
		squared := G.Must(G.Square(in[0]))
		return G.Nodes{squared, nil, squared, G.Must(G.Sum(G.Must(G.HadamardProd(in[0], in[1]))))}, nil
	}
	everywhere(t, func(t *testing.T, s setting) {
		inputs := []G.Value{s.value(numbers{1, 2}, 2), s.value(numbers{10, 20}, 2), s.wave(0, 3), gradcheck.NewTensor([]int{1})}
		for _, c := range []struct {
			opts   []gradcheck.Option
			dx, dy numbers
		}{
			{nil, numbers{14, 28}, numbers{1, 2}},
			{[]gradcheck.Option{gradcheck.WithUpstreams(s.value(numbers{3, -1}, 2), nil, nil, s.value(numbers{2}))}, numbers{28, 40}, numbers{2, 4}},
		} {
			gradModel := gradcheck.BuildGradModel(forward, nil, c.opts...)
			grads := s.run(t, gradModel, inputs)
			gradcheck.CheckTensorValue(t, grads[0], c.dx, []int{2}, exact)
			gradcheck.CheckTensorValue(t, grads[1], c.dy, []int{2}, exact)
			if len(grads) != 4 || grads[2] != nil || grads[3] != nil {
				t.Errorf("got %v, want nil for the unused input and for the integers", grads)
			}
			gradcheck.CompareNumericalAndAutodiffGradients(t, forward, gradModel, inputs, s.with(c.opts...)...)
		}
	})
}

func TestGradientsHaveTheShapeOfTheirInput(t *testing.T) {
	for _, dims := range [][]int{{}, {1}, {1, 1}, {3, 1}, {1, 3}, {2, 1, 2}} {
		t.Run(fmt.Sprint(dims), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				x := s.wave(0, dims...)
				want := values.Floats(s.run(t, unary(G.Exp), []G.Value{x})[0])
				for _, model := range []gradcheck.Model{unary(G.Exp), unary(G.Exp, sum)} {
					gradcheck.CheckTensorValue(t, s.run(t, gradcheck.BuildGradModel(model, nil), []G.Value{x})[0], want, dims, s.near())
				}
			})
		})
	}
}

// G.Backpropagate would give the second gradient model the first one's result.
func TestTwoGradientModelsInOneGraph(t *testing.T) {
	both := func(in G.Nodes) (G.Nodes, error) {
		first, err := gradcheck.BuildGradModel(unary(G.Square), nil)(in)
		must(t, err)
		second, err := gradcheck.BuildGradModel(unary(G.Cube), nil)(in)
		return append(first, second...), err
	}
	everywhere(t, func(t *testing.T, s setting) {
		grads := s.run(t, both, []G.Value{s.value(numbers{1, 3}, 2)})
		gradcheck.CheckTensorValue(t, grads[0], numbers{2, 6}, []int{2}, s.near())
		gradcheck.CheckTensorValue(t, grads[1], numbers{3, 27}, []int{2}, s.near())
	})
}

func TestGradientModelCalledWithBadNodes(t *testing.T) {
	for _, inputs := range []G.Nodes{nil, {nil}, {G.NewConstant(1.0)}} {
		_, err := gradcheck.BuildGradModel(unary(G.Exp), nil)(inputs)
		wantError(t, err, gradcheck.ErrBadInput, "input")
	}
}

func TestSecondDerivatives(t *testing.T) {
	along := func(f func(*G.Node, ...int) (*G.Node, error)) unaryFunc {
		return func(x *G.Node) (*G.Node, error) { return f(x, 1) }
	}
	for name, forward := range map[string]gradcheck.Model{
		"product":            binary(G.HadamardProd),
		"MatMul":             binary(func(a, b *G.Node) (*G.Node, error) { return G.Sin(G.Must(G.Mul(a, b))) }),
		"tanh":               unary(G.Tanh),
		"sigmoid":            unary(G.Sigmoid),
		"exp":                unary(G.Exp),
		"log":                unary(G.Log),
		"Sum along an axis":  unary(along(G.Sum), G.Square),
		"Mean along an axis": unary(along(G.Mean), G.Square),
		"GELU":               unary(ops_extra.GELU),
		"ops_extra.SoftMax":  unary(func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 1) }, G.Square),
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				s.check(t, pass, gradcheck.BuildGradModel(forward, nil), s.waves(2, 3, 3))
			})
		})
	}
}

func TestSecondDerivativeValues(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		second := gradcheck.BuildGradModel(gradcheck.BuildGradModel(unary(G.Sin), nil), nil)
		got := s.run(t, second, []G.Value{s.value(numbers{1, 2}, 2)})[0]
		gradcheck.CheckTensorValue(t, got, numbers{-math.Sin(1), -math.Sin(2)}, []int{2}, s.near())
	})
}

func TestWrongSecondDerivativeFails(t *testing.T) {
	// The gradient's value is right, and its own gradient is doubled.
	registry := registryOf(t, gradcheck.UnaryOp(G.Exp), func(_ G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
		return G.Nodes{G.Must(G.HadamardProd(upstream, G.Must(doubled(output))))}, nil
	})
	everywhere(t, func(t *testing.T, s setting) {
		s.check(t, pass, unary(G.Exp), s.waves(1, 3), gradcheck.WithRegistry(registry))
		s.check(t, fail, gradcheck.BuildGradModel(unary(G.Exp), registry), s.waves(1, 3))
	})
}

func TestSecondDerivativesThatGorgoniaCannotForm(t *testing.T) {
	call := func(op string, forward gradcheck.Model, dims ...int) badCall {
		return badCall{op, gradcheck.BuildGradModel(forward, nil), tape64.waves(2, dims...), nil, gradcheck.ErrNoGradient, []string{op}}
	}
	conv := func(x, filter *G.Node) (*G.Node, error) {
		return G.Conv2d(x, filter, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1})
	}
	pool := func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}) }
	identity := ops_extra.NewOp("Mine",
		func(a ops_extra.Args) error { copy(a.Out, a.In[0]); return nil },
		func(a ops_extra.Args) error { copy(a.Grads[0], a.Upstream); return nil })
	testBadCalls(t, []badCall{
		call("Softmax", unary(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }, G.Square), 2, 3),
		call("col2im", binary(conv), 2, 2, 3, 3),
		call("MaxPool", unary(pool, G.Square), 1, 2, 4, 4),
		call("Mine", unary(func(x *G.Node) (*G.Node, error) { return identity.Apply(x) }, G.Square), 3),
	}, "Check")
}
