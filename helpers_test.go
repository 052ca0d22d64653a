package gradcheck_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// setting is a machine and a dtype to run in.
type setting struct {
	machine gradcheck.Machine
	dtype   tensor.Dtype
}

var (
	tape64 = setting{gradcheck.Tape, tensor.Float64}
	lisp64 = setting{gradcheck.Lisp, tensor.Float64}
	tape32 = setting{gradcheck.Tape, tensor.Float32}
	lisp32 = setting{gradcheck.Lisp, tensor.Float32}
)

// everywhere runs a test on both machines and in both dtypes.
func everywhere(t *testing.T, test func(*testing.T, setting)) {
	t.Helper()
	within(t, []setting{tape64, tape32, lisp64, lisp32}, test)
}

func onBothMachines(t *testing.T, test func(*testing.T, setting)) {
	t.Helper()
	within(t, []setting{tape64, lisp64}, test)
}

func inBothDtypes(t *testing.T, test func(*testing.T, setting)) {
	t.Helper()
	within(t, []setting{tape64, tape32}, test)
}

func within(t *testing.T, settings []setting, test func(*testing.T, setting)) {
	t.Helper()
	for _, s := range settings {
		t.Run(fmt.Sprintf("%v,%v", s.machine, s.dtype), func(t *testing.T) { test(t, s) })
	}
}

// with returns opts and the option for the setting's machine.
func (s setting) with(opts ...gradcheck.Option) []gradcheck.Option {
	return append(slices.Clone(opts), gradcheck.WithMachine(s.machine))
}

// value makes a value in the setting's dtype; a scalar if there are no dims.
func (s setting) value(data []float64, dims ...int) G.Value {
	return values.Form{Dtype: s.dtype, Shape: dims, Scalar: len(dims) == 0}.New(slices.Clone(data))
}

// wave makes a value whose elements differ and lie between 0.5 and 1.5, away from
// every kink and pole. Another phase gives other elements.
func (s setting) wave(phase int, dims ...int) G.Value {
	return s.value(testop.Map(make([]float64, values.Size(dims)), func(i int, _ float64) float64 {
		return 1 + math.Sin(float64(7*phase+3*i+1))/2
	}), dims...)
}

// waves makes n different inputs of one shape.
func (s setting) waves(n int, dims ...int) []G.Value {
	inputs := make([]G.Value, n)
	for k := range inputs {
		inputs[k] = s.wave(k, dims...)
	}
	return inputs
}

// variable adds a named input node to g, holding a wave.
func (s setting) variable(g *G.ExprGraph, name string, dims ...int) *G.Node {
	return G.NewTensor(g, s.dtype, len(dims), G.WithShape(dims...), G.WithName(name), G.WithValue(s.wave(len(g.AllNodes()), dims...)))
}

// check runs Check and requires a verdict.
func (s setting) check(t *testing.T, want gradcheck.Verdict, model gradcheck.Model, inputs []G.Value, opts ...gradcheck.Option) *gradcheck.Report {
	t.Helper()
	r, err := gradcheck.Check(model, inputs, s.with(opts...)...)
	return wantVerdict(t, want, r, err)
}

// checkGraph runs CheckGraph and requires a verdict.
func (s setting) checkGraph(t *testing.T, want gradcheck.Verdict, cost *G.Node, wrt G.Nodes, opts ...gradcheck.Option) *gradcheck.Report {
	t.Helper()
	r, err := gradcheck.CheckGraph(cost, wrt, s.with(opts...)...)
	return wantVerdict(t, want, r, err)
}

// run runs a model and requires that it works.
func (s setting) run(t *testing.T, model gradcheck.Model, inputs []G.Value, opts ...gradcheck.Option) []G.Value {
	t.Helper()
	outputs, err := gradcheck.RunModel(model, inputs, s.with(opts...)...)
	must(t, err)
	return outputs
}

// near is a tolerance for values that differ only by the dtype's rounding.
func (s setting) near() gradcheck.Option {
	if s.dtype == tensor.Float32 {
		return gradcheck.WithRelError(1e-5)
	}
	return gradcheck.WithRelError(1e-9)
}

var exact = gradcheck.WithAbsError(0)

type unaryFunc = func(*G.Node) (*G.Node, error)

// unary returns the model that applies some functions in turn to its first input.
func unary(fs ...unaryFunc) gradcheck.Model {
	return func(in G.Nodes) (_ G.Nodes, err error) {
		y := in[0]
		for _, f := range fs {
			if y, err = f(y); err != nil {
				return nil, err
			}
		}
		return G.Nodes{y}, nil
	}
}

func binary(f func(x, y *G.Node) (*G.Node, error)) gradcheck.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := f(in[0], in[1])
		return G.Nodes{y}, err
	}
}

func apply(op testop.Op) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return op.Apply(x) }
}

func sum(x *G.Node) (*G.Node, error) { return G.Sum(x) }

// sumOfSquares is a cost whose gradient differs from element to element.
func sumOfSquares(x *G.Node) *G.Node { return G.Must(G.Sum(G.Must(G.Square(x)))) }

var (
	sine = testop.Unary("sine", math.Sin, math.Cos)
	// floor jumps at whole numbers, where no verdict can be reached.
	floor = testop.Unary("floor", math.Floor, func(float64) float64 { return 0 })
)

// watched returns sine, calling before ahead of each forward run.
func watched(before func()) testop.Op {
	op := sine
	op.Forward = func(x [][]float64) []float64 { before(); return sine.Forward(x) }
	return op
}

// forwardOnly hides all of an op's methods but those of G.Op.
type forwardOnly struct{ G.Op }

func applyOp(op G.Op) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return G.ApplyOp(op, x) }
}

// recorder is the least TB. It keeps what an assertion reports.
type recorder struct{ errors []string }

func (*recorder) Helper() {}

func (r *recorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

// failureOf requires that an assertion fails once, and returns its message.
func failureOf(t *testing.T, assertion func(gradcheck.TB)) string {
	t.Helper()
	var r recorder
	if assertion(&r); len(r.errors) != 1 {
		t.Fatalf("the assertion failed %d times, want once: %q", len(r.errors), r.errors)
	}
	return r.errors[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantVerdict(t *testing.T, want gradcheck.Verdict, r *gradcheck.Report, err error) *gradcheck.Report {
	t.Helper()
	must(t, err)
	if r.Verdict != want {
		t.Fatalf("want %v, got\n%v", want, r)
	}
	return r
}

// wantVerdicts checks the verdict on each input.
func wantVerdicts(t *testing.T, r *gradcheck.Report, want ...gradcheck.Verdict) {
	t.Helper()
	if !slices.EqualFunc(r.Inputs, want, func(in gradcheck.InputReport, v gradcheck.Verdict) bool { return in.Verdict == v }) {
		t.Errorf("want the inputs to be %v, got\n%v", want, r)
	}
}

// wantError checks that err is of one kind alone, and names its cause.
func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", kind)
	}
	for _, k := range []error{gradcheck.ErrBadInput, gradcheck.ErrNoGradient, gradcheck.ErrCrash} {
		if is := errors.Is(err, k); is != (k == kind) {
			t.Errorf("errors.Is(err, %q) = %v for: %v", k, is, err)
		}
	}
	wantWords(t, err.Error(), words...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("%q is missing from:\n%s", w, text)
		}
	}
}

func wantNoWarning(t *testing.T, r *gradcheck.Report) {
	t.Helper()
	if len(r.Warnings) > 0 {
		t.Errorf("want no warning, got\n%v", r)
	}
}

// wantSameText compares two reports by all that they print.
func wantSameText(t *testing.T, got, want *gradcheck.Report) {
	t.Helper()
	if g, w := allOf(got), allOf(want); g != w {
		t.Errorf("got\n%s\nwant\n%s", g, w)
	}
}

func allOf(r *gradcheck.Report) string {
	text := r.String()
	for _, in := range r.Inputs {
		text += fmt.Sprintln(in.Resolution, in.AbsResolution, in.Mismatches)
	}
	return text
}

// wantGolden compares text with a file in testdata, which -update rewrites.
func wantGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if got != string(want) {
		t.Errorf("%s differs; if that is meant, run with -update. Got\n%s\nwant\n%s", path, got, want)
	}
}

// leavesNoTrace fails the test if it ends with a file in the working directory or
// with a goroutine that it started.
func leavesNoTrace(t *testing.T) {
	t.Helper()
	dir, before := t.TempDir(), runtime.NumGoroutine()
	scoped.Chdir(t, dir)
	t.Cleanup(func() {
		if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
			t.Errorf("files were written: %v, %v", files, err)
		}
		// A goroutine that has sent its result takes a moment to end.
		for tries := 0; runtime.NumGoroutine() > before; tries++ {
			if tries == 5000 {
				stacks := make([]byte, 1<<16)
				t.Fatalf("a goroutine was left behind:\n%s", stacks[:runtime.Stack(stacks, true)])
			}
			time.Sleep(time.Millisecond)
		}
	})
}
