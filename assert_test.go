package gradcheck_test

import (
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

// assertions are the three ways to assert a model's gradient at one input.
var assertions = map[string]func(gradcheck.TB, unaryFunc, G.Value, ...gradcheck.Option){
	"Assert": func(tb gradcheck.TB, f unaryFunc, x G.Value, opts ...gradcheck.Option) {
		gradcheck.Assert(tb, unary(f), []G.Value{x}, opts...)
	},
	"AssertGraph": func(tb gradcheck.TB, f unaryFunc, x G.Value, opts ...gradcheck.Option) {
		node := G.NodeFromAny(G.NewGraph(), x, G.WithName("x"))
		gradcheck.AssertGraph(tb, G.Must(G.Sum(G.Must(f(node)))), G.Nodes{node}, opts...)
	},
	"Compare": func(tb gradcheck.TB, f unaryFunc, x G.Value, opts ...gradcheck.Option) {
		gradcheck.CompareNumericalAndAutodiffGradients(tb, unary(f), gradcheck.BuildGradModel(unary(f), nil), []G.Value{x}, opts...)
	},
}

func TestAssertionsFailOnAllButPass(t *testing.T) {
	for name, assertion := range assertions {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				says := func(f unaryFunc, x ...float64) string {
					return failureOf(t, func(tb gradcheck.TB) { assertion(tb, f, s.value(x, len(x)), s.with()...) })
				}
				assertion(t, G.Exp, s.wave(0, 2), s.with()...)
				wantWords(t, says(doubled, 1, 2), "Fail", s.machine.String(), "seed 1", "2 elements", "2 wrong")
				wantWords(t, says(apply(floor), 1, 2), "Inconclusive", "jump")
				wantWords(t, says(G.Exp, 1, math.NaN()), "bad input", "NaN")
			})
		})
	}
}

// logger is a TB that also has Logf.
type logger struct {
	recorder
	logs []string
}

func (l *logger) Logf(format string, args ...any) {
	l.logs = append(l.logs, fmt.Sprintf(format, args...))
}

func TestAssertLogsOnlyWarnings(t *testing.T) {
	var l logger
	if gradcheck.Assert(&l, unary(G.Exp), tape64.waves(1, 2)); len(l.errors)+len(l.logs) > 0 {
		t.Errorf("a clean pass said %+v", l)
	}
	if gradcheck.Assert(&l, unary(G.Exp), tape64.waves(2, 2)); len(l.errors) > 0 || len(l.logs) != 1 {
		t.Fatalf("a pass with a warning said %+v", l)
	}
	wantWords(t, l.logs[0], "Warning", "input1")

	var least recorder
	if gradcheck.Assert(&least, unary(G.Exp), tape64.waves(2, 2)); len(least.errors) > 0 {
		t.Errorf("with no Logf, a warning failed the test: %q", least.errors)
	}
}

// locator finds the line to blame as testing.T does: the first that is not in a helper.
type locator struct {
	helpers map[string]bool
	file    string
}

func callers() *runtime.Frames {
	pcs := make([]uintptr, 32)
	return runtime.CallersFrames(pcs[:runtime.Callers(3, pcs)])
}

func (l *locator) Helper() {
	frame, _ := callers().Next()
	l.helpers[frame.Function] = true
}

func (l *locator) Errorf(string, ...any) {
	frames := callers()
	frame, more := frames.Next()
	for more && l.helpers[frame.Function] {
		frame, more = frames.Next()
	}
	l.file = filepath.Base(frame.File)
}

func TestFailuresPointAtTheCaller(t *testing.T) {
	blamed := func(name string, assertion func(gradcheck.TB)) {
		l := locator{helpers: map[string]bool{}}
		if assertion(&l); l.file != "assert_test.go" {
			t.Errorf("%s points into %q", name, l.file)
		}
	}
	for name, assertion := range assertions {
		blamed(name, func(tb gradcheck.TB) { assertion(tb, doubled, tape64.wave(0, 2)) })
		blamed(name+" with an error", func(tb gradcheck.TB) { assertion(tb, doubled, tape64.wave(0, 2), nil) })
	}
	blamed("CheckTensorValue", func(tb gradcheck.TB) { gradcheck.CheckTensorValue(tb, G.NewF64(1), numbers{2}, nil) })
}

func TestCompareWithAHandWrittenGradient(t *testing.T) {
	for _, c := range []struct {
		reason string
		grads  func(x, y *G.Node) G.Nodes // of x⊙y, and of an unused input
		says   []string                   // nil if it passes
	}{
		{"right", func(x, y *G.Node) G.Nodes { return G.Nodes{y, x, nil} }, nil},
		{"zeros for the unused input", func(x, y *G.Node) G.Nodes { return G.Nodes{y, x, G.Must(G.Sub(x, x))} }, nil},
		{"swapped", func(x, y *G.Node) G.Nodes { return G.Nodes{x, y, nil} }, []string{"input0 (2, 3): Fail", "input1 (2, 3): Fail"}},
		{"nil is a claim of zero", func(_, y *G.Node) G.Nodes { return G.Nodes{y, nil, nil} }, []string{"input0 (2, 3): Pass", "input1 (2, 3): Fail"}},
		{"all nil", func(_, _ *G.Node) G.Nodes { return make(G.Nodes, 3) }, []string{"input0 (2, 3): Fail"}},
		{"a gradient for the unused input", func(x, y *G.Node) G.Nodes { return G.Nodes{y, x, x} }, []string{"input2 (2, 3): Fail"}},
		{"the right elements in another shape", func(x, y *G.Node) G.Nodes {
			return G.Nodes{y, G.Must(G.Reshape(x, []int{3, 2})), nil}
		}, []string{"Fail", "(3, 2)"}},
		{"too few", func(x, y *G.Node) G.Nodes { return G.Nodes{y, x} }, []string{"2 outputs for 3 inputs"}},
		{"a panic", func(_, _ *G.Node) G.Nodes { panic("boom") }, []string{"gradient model", "boom"}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				gradModel := func(in G.Nodes) (G.Nodes, error) { return c.grads(in[0], in[1]), nil }
				compare := func(tb gradcheck.TB) {
					gradcheck.CompareNumericalAndAutodiffGradients(tb, binary(G.HadamardProd), gradModel, s.waves(3, 2, 3), s.with()...)
				}
				if c.says == nil {
					compare(t)
				} else {
					wantWords(t, failureOf(t, compare), c.says...)
				}
			})
		})
	}
}

func TestCompareWithNoGradientModel(t *testing.T) {
	wantWords(t, failureOf(t, func(tb gradcheck.TB) {
		gradcheck.CompareNumericalAndAutodiffGradients(tb, unary(G.Exp), nil, tape64.waves(1, 2))
	}), "gradient model is nil")
}

func TestCompareWithTensorFlowsTolerance(t *testing.T) {
	// At these inputs x is within 1e-2 of sin x, the true gradient of -cos x.
	compare := func(tb gradcheck.TB, opts ...gradcheck.Option) {
		gradcheck.CompareNumericalAndAutodiffGradients(tb, unary(G.Cos, G.Neg), unary(), []G.Value{gradcheck.NewTensor(numbers{0.1, 0.3})}, opts...)
	}
	compare(t, gradcheck.WithAbsError(1e-2))
	wantWords(t, failureOf(t, func(tb gradcheck.TB) { compare(tb) }), "2 wrong")
}

func TestCompareSeesOneDropoutMask(t *testing.T) {
	for _, training := range []bool{true, false} {
		everywhere(t, func(t *testing.T, s setting) {
			assertions["Compare"](t, seededDropout, s.wave(0, 4, 5), s.with(gradcheck.WithTraining(training))...)
		})
	}
	everywhere(t, func(t *testing.T, s setting) {
		assertions["Compare"](t, dropout(0.5), s.wave(0, 4, 5), s.with(gradcheck.WithTraining(true))...)
	})
}
