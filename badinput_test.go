package gradcheck_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// entryPoints are the functions that take a model and its inputs, and return an error.
var entryPoints = map[string]func(gradcheck.Model, []G.Value, ...gradcheck.Option) error{
	"Check": func(m gradcheck.Model, in []G.Value, opts ...gradcheck.Option) error {
		return errorAlone(gradcheck.Check(m, in, opts...))
	},
	"NumericalGrad": func(m gradcheck.Model, in []G.Value, opts ...gradcheck.Option) error {
		_, err := gradcheck.NumericalGrad(m, in, 0, opts...)
		return err
	},
	"RunModel": func(m gradcheck.Model, in []G.Value, opts ...gradcheck.Option) error {
		_, err := gradcheck.RunModel(m, in, opts...)
		return err
	},
	"BuildGradModel": func(m gradcheck.Model, in []G.Value, opts ...gradcheck.Option) error {
		_, err := gradcheck.RunModel(gradcheck.BuildGradModel(m, nil, opts...), in, opts...)
		return err
	},
}

// errorAlone returns err, unless a report came with it.
func errorAlone(r *gradcheck.Report, err error) error {
	if r != nil {
		return errors.New("a report, not an error alone: " + r.String())
	}
	return err
}

// badCall is a call that must end in an error.
type badCall struct {
	name   string
	model  gradcheck.Model
	inputs []G.Value
	opt    gradcheck.Option
	kind   error
	words  []string
}

// testBadCalls makes each call through some entry points; through all if none is named.
func testBadCalls(t *testing.T, calls []badCall, through ...string) {
	if through == nil {
		through = []string{"Check", "NumericalGrad", "RunModel", "BuildGradModel"}
	}
	for _, c := range calls {
		for _, entry := range through {
			t.Run(c.name+"/"+entry, func(t *testing.T) {
				onBothMachines(t, func(t *testing.T, s setting) {
					leavesNoTrace(t)
					opts := s.with()
					if c.opt != nil {
						opts = append(opts, c.opt)
					}
					wantError(t, entryPoints[entry](c.model, c.inputs, opts...), c.kind, c.words...)
				})
			})
		}
	}
}

func returning(outputs G.Nodes, err error) gradcheck.Model {
	return func(G.Nodes) (G.Nodes, error) { return outputs, err }
}

func TestBadValues(t *testing.T) {
	overgrown := tape64.wave(0, 2)
	overgrown.Shape()[0] = 3
	var calls []badCall
	for _, c := range []struct {
		name  string
		value G.Value
		words []string
	}{
		{"nil", nil, []string{"input 1", "nil"}},
		{"nil tensor", (*tensor.Dense)(nil), []string{"input 1", "nil"}},
		{"nil scalar", (*G.F64)(nil), []string{"input 1", "nil"}},
		{"zero tensor", new(tensor.Dense), []string{"input 1", "empty"}},
		{"empty", tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(0, 3)), []string{"input 1", "empty"}},
		{"more shape than data", overgrown, []string{"input 1", "(3)"}},
		{"complex", tensor.New(tensor.WithBacking([]complex128{1, 2})), []string{"input 1", "complex128"}},
		{"strings", tensor.New(tensor.WithBacking([]string{"a", "b"})), []string{"input 1", "string"}},
		{"sparse", tensor.CSRFromCoord(tensor.Shape{2, 2}, []int{0, 1}, []int{0, 1}, numbers{1, 2}), []string{"input 1", "tensor.CS"}},
		{"NaN", gradcheck.NewTensor(numbers{1, math.NaN()}), []string{"input1", "NaN", "[1]"}},
		{"Inf", gradcheck.NewTensor([]float32{float32(math.Inf(-1)), 1}), []string{"input1", "-Inf", "[0]"}},
	} {
		calls = append(calls, badCall{c.name, unary(G.Exp), []G.Value{tape64.wave(0, 2), c.value}, nil, gradcheck.ErrBadInput, c.words})
	}
	testBadCalls(t, calls)
}

func TestBadModels(t *testing.T) {
	bad, crash, two := gradcheck.ErrBadInput, gradcheck.ErrCrash, tape64.waves(2, 2, 3)
	foreign := G.Must(G.Exp(tape64.variable(G.NewGraph(), "z", 2)))
	unbound := unary(func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(x, G.NewMatrix(x.Graph(), x.Dtype(), G.WithShape(2, 3), G.WithName("forgotten")))
	})
	testBadCalls(t, []badCall{
		{"nil", nil, two, nil, bad, []string{"model is nil"}},
		{"no output", returning(nil, nil), two, nil, bad, []string{"no output"}},
		{"an error", returning(nil, errors.New("out of cheese")), two, nil, bad, []string{"out of cheese"}},
		{"a panic", func(G.Nodes) (G.Nodes, error) { panic("out of cheese") }, two, nil, crash, []string{"model panicked", "out of cheese"}},
		{"too few inputs", binary(G.Add), two[:1], nil, crash, []string{"model panicked", "index out of range"}},
		{"shapes that do not fit", binary(G.Mul), two, nil, bad, []string{"(2, 3)"}},
		{"dtypes that do not fit", binary(G.Add), []G.Value{two[0], tape32.wave(0, 2, 3)}, nil, bad, []string{"float32", "float64"}},
		{"an output of another graph", returning(G.Nodes{foreign}, nil), two, nil, bad, []string{"another graph"}},
		{"a Read as an output", func(in G.Nodes) (G.Nodes, error) { return G.Nodes{G.Read(in[0], new(G.Value)), in[0]}, nil }, two, nil, bad, []string{"output 0", "Read"}},
		{"a variable with no value", unbound, two, nil, bad, []string{"forgotten", "no value"}},
		{"a label out of range", models.SparseSoftmaxCrossEntropy, []G.Value{two[0], gradcheck.NewTensor([]int{0, 7})}, nil, crash, []string{"SparseSoftmax", "7"}},
	})
}

func TestModelsOwnErrorCanBeFound(t *testing.T) {
	mine := errors.New("mine")
	for name, call := range entryPoints {
		for _, model := range []gradcheck.Model{returning(nil, mine), func(G.Nodes) (G.Nodes, error) { return G.Nodes{G.Must(nil, mine)}, nil }} {
			if err := call(model, tape64.waves(1, 2)); !errors.Is(err, mine) {
				t.Errorf("%s: %v does not wrap the model's error", name, err)
			}
		}
	}
}

func TestNothingToCheck(t *testing.T) {
	bad, one := gradcheck.ErrBadInput, tape64.waves(1, 2)
	constant := returning(G.Nodes{G.NewConstant(1.0)}, nil)
	testBadCalls(t, []badCall{
		{"no input", constant, nil, nil, bad, []string{"input"}},
		{"no float input", constant, []G.Value{gradcheck.NewTensor([]int{1, 2})}, nil, bad, []string{"input", "float"}},
		{"only nil outputs", returning(G.Nodes{nil}, nil), one, nil, bad, []string{"output"}},
		{"no float output", unary(func(x *G.Node) (*G.Node, error) { return G.Gt(x, x, false) }), one, nil, bad, []string{"float", "output"}},
		{"NaN in the output", unary(G.Neg, G.Sqrt, G.Tanh), one, nil, bad, []string{"sqrt", "NaN"}},
		{"Inf in the output", unary(G.Exp), []G.Value{gradcheck.NewTensor([]float32{1, 100})}, nil, bad, []string{"exp", "+Inf", "[1]"}},
	}, "Check", "NumericalGrad")
	testBadCalls(t, []badCall{
		{"zero upstreams", unary(doubled), one, gradcheck.WithUpstreams(tape64.value(numbers{0, 0}, 2)), bad, []string{"upstream", "zero"}},
	}, "Check")
}

func TestBadOptions(t *testing.T) {
	var noContext context.Context
	call := func(name string, opt gradcheck.Option, words ...string) badCall {
		return badCall{name, unary(G.Exp), tape64.waves(1, 2, 3), opt, gradcheck.ErrBadInput, words}
	}
	testBadCalls(t, []badCall{
		call("machine", gradcheck.WithMachine(7), "WithMachine(7)"),
		call("negative tolerance", gradcheck.WithAbsError(-1), "WithAbsError(-1)"),
		call("NaN tolerance", gradcheck.WithAbsError(math.NaN()), "WithAbsError(NaN)"),
		call("infinite tolerance", gradcheck.WithRelError(math.Inf(1)), "WithRelError(+Inf)"),
		call("nil context", gradcheck.WithContext(noContext), "WithContext"),
		call("nil progress", gradcheck.WithProgress(nil), "WithProgress"),
	})
	up := gradcheck.WithUpstreams
	testBadCalls(t, []badCall{
		call("no upstream", up(), "0 values for 1 output"),
		call("too many upstreams", up(nil, nil), "2 values for 1 output"),
		call("transposed upstream", up(tape64.wave(0, 3, 2)), "upstream 0", "(3, 2)", "(2, 3)"),
		call("integer upstream", up(gradcheck.NewTensor(make([]int, 6), 2, 3)), "upstream 0", "int"),
		call("NaN upstream", up(tape64.value(numbers{1, 2, 3, 4, 5, math.NaN()}, 2, 3)), "upstream 0", "NaN"),
		call("empty upstream", up(new(tensor.Dense)), "upstream 0", "empty"),
		{"upstream beyond float32", unary(G.Exp), tape32.waves(1, 2), up(tape64.value(numbers{1, 1e60}, 2)), gradcheck.ErrBadInput, []string{"upstream 0"}},
	}, "Check", "NumericalGrad", "BuildGradModel")
	for _, call := range entryPoints {
		wantError(t, call(unary(G.Exp), tape64.waves(1, 2), nil), gradcheck.ErrBadInput, "option 0 is nil")
	}
}

func TestOpWithNoGradient(t *testing.T) {
	model := unary(G.Exp, applyOp(forwardOnly{sine.Bound(1)}), G.Tanh)
	testBadCalls(t, []badCall{{"forward only", model, tape64.waves(1, 3), nil, gradcheck.ErrNoGradient, []string{"sine"}}}, "Check", "BuildGradModel")

	// Differences need no gradient.
	onBothMachines(t, func(t *testing.T, s setting) {
		must(t, entryPoints["NumericalGrad"](model, s.waves(1, 3), s.with()...))
		s.run(t, model, s.waves(1, 3))
	})
}

// misbehaving is an op whose Do is given.
type misbehaving struct {
	*testop.Op
	do func(x G.Value) (G.Value, error)
}

func (m misbehaving) Do(in ...G.Value) (G.Value, error) { return m.do(in[0]) }

// Gorgonia runs ops in a goroutine of its own, where a panic would kill the process.
func TestOpsThatCrash(t *testing.T) {
	call := func(name string, f unaryFunc, words ...string) badCall {
		return badCall{name, unary(G.Exp, f, G.Tanh), tape64.waves(1, 2, 3), nil, gradcheck.ErrCrash, words}
	}
	doing := func(v G.Value, err error) unaryFunc {
		return applyOp(misbehaving{sine.Bound(1), func(G.Value) (G.Value, error) { return v, err }})
	}
	fine, boom := func(ops_extra.Args) error { return nil }, func(ops_extra.Args) error { panic("boom") }
	made := func(forward, backward func(ops_extra.Args) error) unaryFunc {
		return func(x *G.Node) (*G.Node, error) { return ops_extra.NewOp("Mine", forward, backward).Apply(x) }
	}
	testBadCalls(t, []badCall{
		call("forward panics", apply(watched(func() { panic("boom") })), "sine", "forward", "boom"),
		call("forward panics with nil", apply(watched(func() { panic(nil) })), "sine", "forward"),
		call("forward returns an error", doing(nil, errors.New("boom")), "sine", "forward", "boom"),
		call("forward returns nil", doing(nil, nil), "sine", "nil"),
		call("forward returns another size", doing(tape64.wave(0, 5), nil), "sine", "(5)", "(2, 3)"),
		call("forward returns another dtype", doing(tape32.wave(0, 2, 3), nil), "sine", "float32"),
		call("NewOp's forward panics", made(boom, fine), "Mine", "forward", "boom"),
	})
	testBadCalls(t, []badCall{
		call("backward panics", apply(testop.Hook("hook", func([]float64) { panic("boom") })), "hook", "backward", "boom"),
		call("NewOp's backward panics", made(fine, boom), "Mine", "backward", "boom"),
	}, "Check")
}

// t.Fatal inside an op ends the goroutine that runs it. Where that is not the caller's,
// as on a machine or under a context, the caller must not be left waiting.
func TestOpThatEndsItsGoroutine(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		for _, call := range entryPoints {
			wantError(t, call(unary(apply(watched(runtime.Goexit)), G.Tanh), s.waves(1, 2), s.with(gradcheck.WithContext(scoped.Context(t)))...), gradcheck.ErrCrash, "goroutine")
		}
		backward := unary(apply(testop.Hook("hook", func([]float64) { runtime.Goexit() })))
		wantError(t, entryPoints["Check"](backward, s.waves(1, 2), s.with()...), gradcheck.ErrCrash, "hook", "backward", "goroutine")
	})
}

// Whichever run of the op is the one to panic, the process lives and the op is named.
func TestOpThatPanicsFromALaterRunOn(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		leavesNoTrace(t)
		for good := range 8 {
			runs := 0
			op := watched(func() {
				if runs++; runs > good {
					panic("boom")
				}
			})
			wantError(t, errorAlone(gradcheck.Check(unary(apply(op)), s.waves(1, 8), s.with()...)), gradcheck.ErrCrash, "sine", "boom")
		}
	})
}

func TestGorgoniasOwnCrashesAreErrors(t *testing.T) {
	for _, c := range []struct {
		s     setting
		f     unaryFunc
		dims  []int
		kind  error
		words string
	}{
		{lisp64, G.Cube, []int{1}, gradcheck.ErrCrash, "cube"},
		{lisp64, G.Tanh, []int{1}, gradcheck.ErrCrash, "tanh"},
		{tape64, G.GlobalAveragePool2D, []int{1, 2, 2, 2}, gradcheck.ErrNoGradient, "GlobalAveragePool"},
	} {
		t.Run(c.words, func(t *testing.T) {
			leavesNoTrace(t)
			wantError(t, errorAlone(gradcheck.Check(unary(c.f), c.s.waves(1, c.dims...), c.s.with()...)), c.kind, c.words)
		})
	}
}

func TestBadGraphs(t *testing.T) {
	g := G.NewGraph()
	x := tape64.variable(g, "x", 3)
	cost := sumOfSquares(x)
	unbound := G.NewVector(g, tensor.Float64, G.WithShape(3), G.WithName("unbound"))
	poisoned := G.NodeFromAny(g, tape64.value(numbers{1, math.NaN(), 1}, 3), G.WithName("poisoned"))
	labels := G.NodeFromAny(g, gradcheck.NewTensor([]int{1, 2}), G.WithName("labels"))
	times := func(y *G.Node) *G.Node { return sumOfSquares(G.Must(G.HadamardProd(x, y))) }
	for _, c := range []struct {
		name  string
		cost  *G.Node
		wrt   G.Nodes
		opts  []gradcheck.Option
		words []string
	}{
		{"nil cost", nil, G.Nodes{x}, nil, []string{"cost is nil"}},
		{"cost in no graph", G.NewConstant(1.0), G.Nodes{x}, nil, []string{"cost", "no graph"}},
		{"cost that is no node", new(G.Node), G.Nodes{x}, nil, []string{"cost"}},
		{"cost that is no scalar", G.Must(G.Exp(x)), G.Nodes{x}, nil, []string{"cost", "(3)"}},
		{"cost that is a Read", G.Read(cost, new(G.Value)), G.Nodes{x}, nil, []string{"cost"}},
		{"no input", cost, nil, nil, []string{"no input"}},
		{"nil input", cost, G.Nodes{x, nil}, nil, []string{"input 1", "nil"}},
		{"input that is no node", cost, G.Nodes{new(G.Node)}, nil, []string{"input 0"}},
		{"input of another graph", cost, G.Nodes{tape64.variable(G.NewGraph(), "stranger", 3)}, nil, []string{"stranger", "another graph"}},
		{"input that is a result", cost, G.Nodes{G.Must(G.Square(x))}, nil, []string{"input 0", "result of an op"}},
		{"no float input", cost, G.Nodes{labels}, nil, []string{"float"}},
		{"learnable with no value", times(unbound), G.Nodes{unbound}, nil, []string{"unbound", "no value"}},
		{"data with no value", times(unbound), G.Nodes{x}, nil, []string{"unbound", "no value"}},
		{"NaN in a learnable", times(poisoned), G.Nodes{poisoned}, nil, []string{"poisoned", "NaN", "[1]"}},
		{"NaN in data", times(poisoned), G.Nodes{x}, nil, []string{"poisoned", "NaN", "[1]"}},
		{"upstreams", cost, G.Nodes{x}, []gradcheck.Option{gradcheck.WithUpstreams(G.NewF64(1))}, []string{"WithUpstreams"}},
		{"nil option", cost, G.Nodes{x}, []gradcheck.Option{nil}, []string{"option 0"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				leavesNoTrace(t)
				err := errorAlone(gradcheck.CheckGraph(c.cost, c.wrt, s.with(c.opts...)...))
				wantError(t, err, gradcheck.ErrBadInput, c.words...)
			})
		})
	}
}
