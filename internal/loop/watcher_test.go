package loop

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/values"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func variable(g *G.ExprGraph, name string, shape []int, data ...float64) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)), G.WithName(name))
}

// fit is a loop that minimises Σ (w·x)², whose gradient is 2·w·x².
type fit struct {
	w, x, cost *G.Node
	machine    G.VM
	watcher    *Watcher
}

func newFit(t *testing.T, options Options) *fit {
	g := G.NewGraph()
	f := &fit{w: variable(g, "w", []int{3}, 1, -2, 3), x: variable(g, "x", []int{3}, 0.5, 1, 2)}
	f.cost = G.Must(G.Sum(G.Must(G.Square(G.Must(G.HadamardProd(f.w, f.x))))))
	_, err := G.Grad(f.cost, f.w)
	must(t, err)
	f.machine = G.NewTapeMachine(g, G.BindDualValues(f.w))
	f.watcher = &Watcher{Solver: G.NewVanillaSolver(G.WithLearnRate(0.01)), Cost: f.cost, Options: options}
	return f
}

// addDeadWeight makes the cost Σ (x + 0·w)², which no w can lower.
func (f *fit) addDeadWeight(t *testing.T) {
	g := G.NewGraph()
	f.w = variable(g, "w", []int{3}, 1, -2, 3)
	f.x = variable(g, "x", []int{3}, 0.5, 1, 2)
	dead := G.Must(G.HadamardProd(f.w, variable(g, "zeros", []int{3}, 0, 0, 0)))
	f.cost = G.Must(G.Sum(G.Must(G.Square(G.Must(G.Add(f.x, dead))))))
	_, err := G.Grad(f.cost, f.w)
	must(t, err)
	f.machine = G.NewTapeMachine(g, G.BindDualValues(f.w))
	f.watcher.Cost = f.cost
}

func (f *fit) run(t *testing.T) {
	f.machine.Reset()
	must(t, f.machine.RunAll())
}

func (f *fit) gradient() []float64 {
	grad, _ := f.w.Grad()
	return grad.Data().([]float64)
}

var errRefused = errors.New("refused")

func (f *fit) step() error {
	fault, err := f.watcher.Step(context.Background(), []G.ValueGrad{f.w})
	switch {
	case fault != nil && fault.NotFinite:
		return failure.ErrNotFinite
	case fault != nil:
		return errRefused
	}
	return err
}

// textOf returns the texts of an outcome's findings of one kind.
func textOf(o *check.Outcome, kind finding.Kind) (text string) {
	for _, f := range o.Findings {
		if f.Kind == kind {
			text += f.Text
		}
	}
	return text
}

func TestAPausedHistoryStillCatchesAStepWithoutARun(t *testing.T) {
	f := newFit(t, Options{})
	f.watcher.History.Paused = true
	f.run(t)
	must(t, f.step())
	if err := f.step(); !errors.Is(err, errRefused) {
		t.Errorf("a step without a run gave %v", err)
	}
	if count := f.watcher.History.Tracks[0].Gradient.Count; count != 0 {
		t.Errorf("%d steps were recorded", count)
	}
}

func TestTheObserverSeesAppliedAndRefusedSteps(t *testing.T) {
	var refused []bool
	original := Observer
	Observer = func(context.Context) func(*Watcher, *Fault) {
		return func(_ *Watcher, fault *Fault) { refused = append(refused, fault != nil) }
	}
	t.Cleanup(func() { Observer = original })

	f := newFit(t, Options{})
	f.run(t)
	must(t, f.step())
	if err := f.step(); !errors.Is(err, errRefused) {
		t.Fatalf("a step without a run gave %v", err)
	}
	if want := []bool{false, true}; !slices.Equal(refused, want) {
		t.Errorf("got %v, want %v", refused, want)
	}
}

func TestARightStepIsAppliedAndRecorded(t *testing.T) {
	f := newFit(t, Options{})
	f.run(t)
	must(t, f.step())
	if got, want := values.Floats(f.w.Value()), []float64{0.995, -1.96, 2.76}; !floats.EqualApprox(got, want, 1e-12) {
		t.Errorf("the weights are %v, want %v", got, want)
	}
	norm := floats.Norm([]float64{0.5, -4, 24}, 2)
	h := f.watcher.History
	got := []float64{float64(h.Steps), h.Cost.Last, h.Tracks[0].Gradient.Last, h.Tracks[0].Update.Last}
	if want := []float64{1, 40.25, norm, norm / 100}; !floats.EqualApprox(got, want, 1e-12) {
		t.Errorf("the history has %v, want %v", got, want)
	}
	if o := f.watcher.Outcome(); o.Verdict() != check.Pass || len(o.Findings) > 0 {
		t.Errorf("got %+v", o)
	}
}

func TestSchedule(t *testing.T) {
	for every, want := range map[int][]int{0: {1, 2, 4, 8}, 3: {1, 4, 7}} {
		f := newFit(t, Options{Every: every})
		var checked []int
		for range 9 {
			f.run(t)
			must(t, f.step())
			checked = append(checked, f.watcher.Checked)
		}
		if checked = slices.Compact(checked); !slices.Equal(checked, want) {
			t.Errorf("every %d: steps %v were checked, want %v", every, checked, want)
		}
	}
}

func TestWhatHappensBetweenTheRunAndTheStep(t *testing.T) {
	scale := func(factor float64) func(*fit) {
		return func(f *fit) { floats.Scale(factor, f.gradient()) }
	}
	runAgain := func(f *fit) { f.run(t) }
	for name, c := range map[string]struct {
		options Options
		between func(*fit)
		refusal string // empty for a step that is applied
	}{
		"a second run":          {Options{}, runAgain, "2 times that of one run"},
		"a declared second run": {Options{Summed: true}, runAgain, ""},
		"zeros":                 {Options{}, scale(0), "zeros"},
		"zeros in a sum":        {Options{Summed: true}, scale(0), "all zeros"},
		"clipping":              {Options{}, scale(0.5), "clipped"},
		"declared clipping":     {Options{Clipped: true}, scale(0.5), ""},
		"more than clipping":    {Options{Clipped: true}, scale(-0.5), "not the one that the last run computed"},
	} {
		f := newFit(t, c.options)
		f.run(t)
		c.between(f)
		err := f.step()
		applied := values.Floats(f.w.Value())[0] != 1
		if applied != (c.refusal == "") || errors.Is(err, errRefused) == applied {
			t.Errorf("%s: applied is %v, with the error %v", name, applied, err)
		}
		if got := textOf(f.watcher.Outcome(), finding.SolverGradient); !strings.Contains(got, c.refusal) {
			t.Errorf("%s: the cause is %q, want %q", name, got, c.refusal)
		}
	}
}

func TestANaNIsRefusedOnAStepThatIsNotDue(t *testing.T) {
	f := newFit(t, Options{Every: 10})
	f.run(t)
	must(t, f.step())
	f.run(t)
	f.gradient()[1] = math.NaN()
	if err := f.step(); !errors.Is(err, failure.ErrNotFinite) || f.watcher.History.Steps != 1 {
		t.Errorf("got %v after %d steps", err, f.watcher.History.Steps)
	}
	if got := textOf(f.watcher.Outcome(), finding.NotFinite); !strings.Contains(got, "w holds NaN") {
		t.Errorf("got %q", got)
	}
}

func TestWarningsOnTraining(t *testing.T) {
	for kind, prepare := range map[finding.Kind]func(*fit){
		finding.WeightsNotMoved:   func(f *fit) { f.watcher.Solver = G.NewVanillaSolver(G.WithLearnRate(0)) },
		finding.GradientExplodes:  func(f *fit) { f.watcher.Solver = G.NewVanillaSolver(G.WithLearnRate(5)) },
		finding.GradientStaysZero: func(f *fit) { f.addDeadWeight(t) },
	} {
		f := newFit(t, Options{})
		prepare(f)
		for step := 1; step <= patience+1; step++ {
			if got := textOf(f.watcher.Outcome(), kind); got != "" && step <= 2 {
				t.Errorf("%v came early, before step %d: %s", kind, step, got)
			}
			f.run(t)
			must(t, f.step())
		}
		if textOf(f.watcher.Outcome(), kind) == "" {
			t.Errorf("%v is missing from %v", kind, f.watcher.Outcome().Findings)
		}
	}
}

// The cost is Σ sin(reshape(exp w) − 1). The TapeMachine subtracts in place, over the result of exp
// that the gradient needs, unless something else reads the Reshape later.
func reshapedCost(withMetric bool) (cost, w *G.Node) {
	g := G.NewGraph()
	w = variable(g, "w", []int{2, 2}, 0.1, 0.2, 0.3, 0.4)
	flat := G.Must(G.Reshape(G.Must(G.Exp(w)), tensor.Shape{4}))
	shifted := G.Must(G.Sub(flat, variable(g, "ones", []int{4}, 1, 1, 1, 1)))
	if withMetric {
		G.Must(G.Mul(flat, shifted))
	}
	return G.Must(G.Sum(G.Must(G.Sin(shifted)))), w
}

func TestCheckGraphJudgesWhatTheWholeGraphGives(t *testing.T) {
	for withMetric, want := range map[bool]check.Verdict{false: check.Fail, true: check.Pass} {
		cost, w := reshapedCost(withMetric)
		o, err := CheckGraph(context.Background(), check.Settings{}, cost, G.Nodes{w})
		must(t, err)
		namesReshape := strings.Contains(textOf(o, finding.DisturbedRun), "Reshape")
		if o.Verdict() != want || namesReshape != (want == check.Fail) || textOf(o, finding.MachineFault) != "" {
			t.Errorf("with a metric %v: got %v, with %v", withMetric, o.Verdict(), o.Findings)
		}

		_, err = G.Grad(cost, w)
		must(t, err)
		must(t, G.NewTapeMachine(cost.Graph(), G.BindDualValues(w)).RunAll())
		grad, _ := w.Grad()
		y := math.Exp(0.1)
		if right := math.Abs(values.Floats(grad)[0]-math.Cos(y-1)*y) < 1e-12; right != (want == check.Pass) {
			t.Errorf("with a metric %v: a plain machine gives %v", withMetric, grad)
		}
	}
}

func TestCheckGraphWarnsOfALearnableThatGradWasNotGiven(t *testing.T) {
	f := newFit(t, Options{})
	o, err := CheckGraph(context.Background(), check.Settings{}, f.cost, G.Nodes{f.w, f.x})
	must(t, err)
	if got := textOf(o, finding.OmittedLearnable); !strings.Contains(got, "not given x,") {
		t.Errorf("got %v", o.Findings)
	}
}
