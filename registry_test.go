package gradcheck_test

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func passThrough(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) { return G.Nodes{upstream}, nil }

// log2Gradient is the right gradient of G.Log2.
func log2Gradient(in G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	ln2 := G.NewConstant(setting{dtype: in[0].Dtype()}.value(numbers{math.Ln2}))
	grad, err := G.HadamardDiv(upstream, G.Must(G.Mul(in[0], ln2)))
	return G.Nodes{grad}, err
}

func registryOf(t *testing.T, kind gradcheck.OpKind, f gradcheck.GradientFunc) *gradcheck.GradientRegistry {
	t.Helper()
	registry := new(gradcheck.GradientRegistry)
	must(t, registry.Register(kind, f))
	return registry
}

func TestRegisteredGradientIsTheOneChecked(t *testing.T) {
	mended := gradcheck.WithRegistry(registryOf(t, gradcheck.UnaryOp(G.Log2), log2Gradient))
	broken := gradcheck.WithRegistry(registryOf(t, gradcheck.UnaryOp(G.Exp), passThrough))
	model := unary(G.Exp, G.Log2, G.Sin)
	everywhere(t, func(t *testing.T, s setting) {
		for _, dims := range [][]int{{}, {3}, {2, 3}, {2, 1, 3}} {
			s.check(t, pass, model, s.waves(1, dims...), mended)
			r := s.check(t, fail, unary(G.Sin, G.Exp, G.Sin), s.waves(1, dims...), broken)
			if len(r.Culprits) != 1 || r.Culprits[0].Op != "exp" {
				t.Errorf("want exp alone blamed, got\n%v", r)
			}
		}
	})
}

func TestRegistryOverridesAGraphsGradientNodes(t *testing.T) {
	x := tape64.variable(G.NewGraph(), "x", 3)
	cost := sumOfSquares(G.Must(G.Log2(x)))
	_, err := G.Grad(cost, x)
	must(t, err)
	tape64.checkGraph(t, pass, cost, G.Nodes{x}, gradcheck.WithRegistry(registryOf(t, gradcheck.UnaryOp(G.Log2), log2Gradient)))
	tape64.checkGraph(t, fail, cost, G.Nodes{x})
}

func TestGradientFuncGetsInputsOutputAndUpstream(t *testing.T) {
	registry := registryOf(t, gradcheck.BinaryOp(G.HadamardDiv), func(in G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
		dx := G.Must(G.HadamardDiv(upstream, in[1]))
		return G.Nodes{dx, G.Must(G.Neg(G.Must(G.HadamardProd(dx, output))))}, nil
	})
	model := binary(func(x, y *G.Node) (*G.Node, error) { return G.Exp(G.Must(G.HadamardDiv(x, y))) })
	everywhere(t, func(t *testing.T, s setting) {
		s.check(t, pass, model, s.waves(2, 2, 3), gradcheck.WithRegistry(registry))
		gradcheck.CompareNumericalAndAutodiffGradients(t, model, gradcheck.BuildGradModel(model, registry), s.waves(2, 2, 3), s.with()...)
	})
}

func TestRegistryGivesAnOpItsOnlyGradient(t *testing.T) {
	f := applyOp(forwardOnly{sine.Bound(1)})
	registry := registryOf(t, gradcheck.UnaryOp(f), func(in G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
		return G.Nodes{G.Must(G.HadamardProd(upstream, G.Must(G.Cos(in[0]))))}, nil
	})
	everywhere(t, func(t *testing.T, s setting) {
		s.check(t, pass, unary(G.Exp, f), s.waves(1, 3), gradcheck.WithRegistry(registry))
	})
}

func TestOpKindsMatchTheirOpAndNoOther(t *testing.T) {
	clip := func(hi float64) unaryFunc {
		return func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, 0, hi) }
	}
	dropout := func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) }
	softmax := func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }
	logSoftmax := func(x *G.Node) (*G.Node, error) { return G.LogSoftMax(x) }
	pool := func(x *G.Node) (*G.Node, error) {
		return G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})
	}
	reshaped := func(x *G.Node) (*G.Node, error) { return G.Reshape(x, tensor.Shape{1, 1, 4, 4}) }
	unaryOp, binaryOp := gradcheck.UnaryOp, gradcheck.BinaryOp
	for _, c := range []struct {
		reason  string
		kind    gradcheck.OpKind
		model   gradcheck.Model
		matches bool
		opts    []gradcheck.Option
	}{
		{"another unary op", unaryOp(G.Exp), unary(G.Expm1), false, nil},
		{"the elementwise product", binaryOp(G.HadamardProd), binary(G.HadamardProd), true, nil},
		{"the matrix product", binaryOp(G.Mul), binary(G.Mul), true, nil},
		{"one product is not the other", binaryOp(G.Mul), binary(G.HadamardProd), false, nil},
		{"a node of any graph", gradcheck.OpOf(G.Must(G.Tanh(tape32.variable(G.NewGraph(), "x", 5)))), unary(G.Tanh), true, nil},
		{"an op of ops_extra", unaryOp(ops_extra.GELU), unary(ops_extra.GELU), true, nil},
		{"another op of ops_extra", unaryOp(ops_extra.GELU), unary(ops_extra.Relu), false, nil},
		{"the same parameter", unaryOp(clip(5)), unary(clip(5)), true, nil},
		{"another parameter", unaryOp(clip(5)), unary(clip(6)), false, nil},
		{"a softmax of another shape", unaryOp(softmax), unary(softmax), true, nil},
		{"a softmax is not its logarithm", unaryOp(softmax), unary(logSoftmax), false, nil},
		{"a pool of another shape", unaryOp(pool), unary(reshaped, pool), true, nil},
		{"Dropout in train mode", unaryOp(dropout), unary(dropout), true, []gradcheck.Option{gradcheck.WithTraining(true)}},
		{"Dropout in eval mode", unaryOp(dropout), unary(dropout), true, []gradcheck.Option{gradcheck.WithTraining(false)}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				var called atomic.Bool
				registry := registryOf(t, c.kind, func(in G.Nodes, _, _ *G.Node) (G.Nodes, error) {
					called.Store(true)
					return make(G.Nodes, len(in)), nil
				})
				_, err := gradcheck.Check(c.model, s.waves(2, 4, 4), append(s.with(c.opts...), gradcheck.WithRegistry(registry))...)
				must(t, err)
				if called.Load() != c.matches {
					t.Errorf("the registered gradient was used: %v, want %v", called.Load(), c.matches)
				}
			})
		})
	}
}

func TestNotDifferentiable(t *testing.T) {
	var registry gradcheck.GradientRegistry
	must(t, registry.NotDifferentiable(gradcheck.UnaryOp(G.Exp)))
	model := binary(func(x, y *G.Node) (*G.Node, error) { return G.Add(G.Must(G.Exp(x)), y) })
	everywhere(t, func(t *testing.T, s setting) {
		grads := s.run(t, gradcheck.BuildGradModel(model, &registry), s.waves(2, 4))
		if grads[0] != nil {
			t.Errorf("the gradient through Exp is %v, want none", grads[0])
		}
		gradcheck.CheckTensorValue(t, grads[1], fourOnes, []int{4}, exact)
		wantVerdicts(t, s.check(t, fail, model, s.waves(2, 4), gradcheck.WithRegistry(&registry)), fail, pass)
	})
}

func TestRegisterErrors(t *testing.T) {
	exp, tanh := gradcheck.UnaryOp(G.Exp), gradcheck.UnaryOp(G.Tanh)
	registry := registryOf(t, exp, passThrough)
	must(t, registry.NotDifferentiable(tanh))
	register := func(kind gradcheck.OpKind) error { return registry.Register(kind, passThrough) }
	for _, c := range []struct {
		name  string
		err   error
		words []string
	}{
		{"twice", register(exp), []string{"exp", "already"}},
		{"marked after it was registered", registry.NotDifferentiable(exp), []string{"exp", "already"}},
		{"registered after it was marked", register(tanh), []string{"tanh", "already"}},
		{"a nil function", registry.Register(gradcheck.UnaryOp(G.Sin), nil), []string{"sin", "nil"}},
		{"a nil registry", (*gradcheck.GradientRegistry)(nil).Register(exp, passThrough), []string{"registry is nil"}},
		{"the zero kind", register(gradcheck.OpKind{}), []string{"OpKind"}},
		{"the op of nil", register(gradcheck.OpOf(nil)), []string{"nil"}},
		{"the op of an input", register(gradcheck.OpOf(tape64.variable(G.NewGraph(), "x", 2))), []string{"input"}},
		{"several ops", register(gradcheck.UnaryOp(G.Rectify)), []string{"not one op"}},
		{"no op", register(gradcheck.UnaryOp(func(x *G.Node) (*G.Node, error) { return x, nil })), []string{"not one op"}},
		{"nil for an op", register(gradcheck.BinaryOp(nil)), []string{"nil"}},
	} {
		t.Run(c.name, func(t *testing.T) { wantError(t, c.err, gradcheck.ErrBadInput, c.words...) })
	}
}

func TestBadGradientFuncs(t *testing.T) {
	var calls []badCall
	add := func(name string, kind error, word string, f func(upstream *G.Node) (G.Nodes, error)) {
		registry := registryOf(t, gradcheck.UnaryOp(G.Exp), func(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) { return f(upstream) })
		calls = append(calls, badCall{name, unary(G.Exp), tape64.waves(1, 2, 3), gradcheck.WithRegistry(registry), kind, []string{"exp", word}})
	}
	bad := gradcheck.ErrBadInput
	add("an error", gradcheck.ErrNoGradient, "boom", func(*G.Node) (G.Nodes, error) { return nil, errors.New("boom") })
	add("a panic", gradcheck.ErrCrash, "boom", func(*G.Node) (G.Nodes, error) { panic("boom") })
	add("too few", bad, "0 gradients", func(*G.Node) (G.Nodes, error) { return nil, nil })
	add("too many", bad, "2 gradients", func(up *G.Node) (G.Nodes, error) { return G.Nodes{up, up}, nil })
	add("another shape", bad, "(3, 2)", func(up *G.Node) (G.Nodes, error) { return G.Nodes{G.Must(G.Transpose(up))}, nil })
	add("another dtype", bad, "float32", func(up *G.Node) (G.Nodes, error) { return G.Nodes{tape32.variable(up.Graph(), "z", 2, 3)}, nil })
	add("another graph", bad, "another graph", func(*G.Node) (G.Nodes, error) { return G.Nodes{tape64.variable(G.NewGraph(), "z", 2, 3)}, nil })
	testBadCalls(t, calls, "Check", "BuildGradModel")
}

func TestRegistryIsSafeForConcurrentUse(t *testing.T) {
	var registry gradcheck.GradientRegistry
	var accepted atomic.Int32
	var all sync.WaitGroup
	for range 4 {
		all.Add(1)
		go func() {
			defer all.Done()
			if registry.Register(gradcheck.UnaryOp(G.Log2), log2Gradient) == nil {
				accepted.Add(1)
			}
			gradcheck.Assert(t, unary(G.Log2), tape64.waves(1, 3), gradcheck.WithRegistry(&registry))
		}()
	}
	if all.Wait(); accepted.Load() != 1 {
		t.Errorf("%d registrations of one op were accepted", accepted.Load())
	}
}

func TestEmptyRegistryGivesGorgoniasGradient(t *testing.T) {
	inputs, err := models.Inputs("LinearRegression", 3, tensor.Float64, 1)
	must(t, err)
	byGrad := func(in G.Nodes) (G.Nodes, error) {
		cost, err := models.LinearRegression(in)
		must(t, err)
		return G.Grad(cost[0], in...)
	}
	want := tape64.run(t, byGrad, inputs)
	for _, registry := range []*gradcheck.GradientRegistry{nil, {}} {
		for k, got := range tape64.run(t, gradcheck.BuildGradModel(models.LinearRegression, registry), inputs) {
			gradcheck.CheckTensorValue(t, got, values.Floats(want[k]), want[k].Shape(), exact)
		}
	}
}
