package gradcheck_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// fit trains a net, with a new batch at each step.
func (n *net) fit(t *testing.T, solver G.Solver, steps int) {
	t.Helper()
	for step := range steps {
		must(t, G.Let(n.g.ByName("x")[0], n.wave(step, 5, 3)))
		n.run(t)
		must(t, solver.Step(G.NodesToValueGrads(n.learnables)))
		n.vm.Reset()
	}
}

func TestWatchLeavesARightLoopAsItIs(t *testing.T) {
	solvers := map[string]func() G.Solver{
		"SGD": func() G.Solver { return G.NewVanillaSolver(G.WithLearnRate(1e-3)) },
		"Adam with every option": func() G.Solver {
			return G.NewAdamSolver(G.WithLearnRate(0.01), G.WithClip(0.1), G.WithBatchSize(5), G.WithL1Reg(0.01), G.WithL2Reg(0.01))
		},
	}
	for _, c := range []struct {
		name     string
		layers   []layer
		settings []setting
	}{
		{"Dropout", []layer{plain(G.Sin), plain(seededDropout)}, []setting{tape64, tape32, lisp64, lisp32}},
		{"BatchNorm and Dropout", []layer{batchNorm, plain(G.Sin), plain(seededDropout)}, []setting{tape64, tape32}},
	} {
		for name, solver := range solvers {
			t.Run(c.name+","+name, func(t *testing.T) {
				within(t, c.settings, func(t *testing.T, s setting) {
					watched, alone := newNet(s, c.layers...).compile(t), newNet(s, c.layers...).compile(t)
					w := gradcheck.Watch(solver(), watched.cost)
					watched.fit(t, w, 5)
					alone.fit(t, solver(), 5)
					if got, want := watched.results(), alone.results(); got != want {
						t.Errorf("with a Watcher:\n%s\nwithout:\n%s", got, want)
					}
					if r := w.Report(); r.Verdict != pass || len(r.Warnings) > 0 || strings.Contains(r.String(), "copy") {
						t.Errorf("want a quiet pass of the solver's own gradients, got\n%v", r)
					}
				})
			})
		}
	}
}

func TestWatchOnToConvergence(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		x, w := s.variable(g, "x", 2, 3), s.variable(g, "w", 3, 2)
		cost := sumOfSquares(G.Must(G.Sub(G.Must(G.Sin(G.Must(G.Mul(x, w)))), G.NodeFromAny(g, s.value(numbers{0.1, 0.2, 0.3, 0.4}, 2, 2), G.WithName("y")))))
		m := &mistake{trainer: trainer{machine: s.machine, g: g, learnables: G.Nodes{w}}, w: w, cost: cost}
		m.differentiate(t)
		watcher := gradcheck.Watch(G.NewMomentum(G.WithLearnRate(0.05)), cost, gradcheck.WithEvery(40))
		_, err := m.train(t, watcher, 801)
		must(t, err)
		if last := values.Floats(cost.Value())[0]; last > 1e-11 {
			t.Errorf("the cost is still %v", last)
		}
		if text := watcher.String(); strings.Contains(text, "vanishes") || strings.Contains(text, "stays zero") || strings.Contains(text, "does not move") {
			t.Errorf("convergence was taken for a fault:\n%s", text)
		}
	})
}

// A batch with a row of zeros puts units exactly on Relu's kink, where a check goes on at a nearby
// point with a copy's gradient. That must not excuse the solver's own.
func TestWatchOnAKink(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		for _, rows := range []int{3, 60} {
			for _, factor := range []float64{1, 0, 2, 1.01} {
				g := G.NewGraph()
				batch := values.Floats(s.wave(0, rows, 40))
				clear(batch[:40])
				x, w := G.NodeFromAny(g, s.value(batch, rows, 40), G.WithName("x")), s.variable(g, "w", 40, 30)
				b := G.NodeFromAny(g, s.value(make(numbers, 30), 1, 30), G.WithName("b"))
				cost := G.Must(G.Mean(G.Must(G.Rectify(G.Must(G.BroadcastAdd(G.Must(G.Mul(x, w)), b, nil, []byte{0}))))))
				m := &mistake{trainer: trainer{machine: s.machine, g: g, learnables: G.Nodes{w, b}}, w: w, cost: cost}
				m.after(func(int) error {
					for _, n := range m.learnables {
						grad, _ := n.Grad()
						values.AddTo(grad, floats.ScaleTo(make(numbers, grad.Size()), factor-1, values.Floats(grad)))
					}
					return nil
				})
				m.differentiate(t)
				if _, err := m.train(t, m.watch(), 1); (err == nil) != (factor == 1) {
					t.Errorf("%d rows, and a gradient %v times the right one: %v", rows, factor, err)
				}
			}
		}
	})
}

func TestWatchRecoversTheDrawOfARun(t *testing.T) {
	for name, noisy := range map[string]func(w *G.Node) *G.Node{
		"ops_extra.Dropout": func(w *G.Node) *G.Node { return G.Must(seededDropout(w)) },
		"a repaired G.Dropout": func(w *G.Node) *G.Node {
			y := G.Must(G.Add(G.Must(G.Dropout(w, 0.3)), w))
			_, _ = gradcheck.Repair(w.Graph())
			return y
		},
		"a random node": func(w *G.Node) *G.Node {
			return G.Must(G.HadamardProd(G.GaussianRandomNode(w.Graph(), G.Float64, 0, 1, 2, 2), w))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				m := newMistake(s.machine, func(m *mistake) { m.cost = sumOfSquares(noisy(m.w)) })
				m.after(func(step int) error {
					if step == 4 {
						floats.Scale(1.01, m.gradient())
					}
					return nil
				})
				m.differentiate(t)
				if step, err := m.train(t, m.watch(), 4); step != 4 || !errors.Is(err, gradcheck.ErrWrongGradient) {
					t.Errorf("want step 4 to be refused, got step %d: %v", step, err)
				}
			})
		})
	}
}

// noise is a user's op that scales its operand by a new factor on each run.
type noise struct {
	*testop.Op
	factor *float64
}

func newNoise(factor, growth float64) noise {
	op := testop.Op{
		Name: "noise",
		Forward: func(x [][]float64) []float64 {
			factor += growth
			return floats.ScaleTo(make(numbers, len(x[0])), factor, x[0])
		},
		Backward: func(_ [][]float64, up []float64) [][]float64 {
			return [][]float64{floats.ScaleTo(make(numbers, len(up)), factor, up)}
		},
	}
	return noise{op.Bound(1), &factor}
}

func (n noise) Freeze() G.Op { return newNoise(*n.factor+1, 0).Op }

func TestWatchChecksACopyOfARunThatCannotBeRepeated(t *testing.T) {
	dropped := func(p float64) func(*mistake) {
		return func(m *mistake) {
			m.cost = G.Must(G.Sum(G.Must(G.Sin(G.Must(G.Dropout(G.Must(G.Mul(tape64.variable(m.g, "x", 20, 2), m.w)), p))))))
		}
	}
	for _, c := range []struct {
		name     string
		machines []gradcheck.Machine
		build    func(*mistake)
		step     int // that is refused, or 0
		words    string
	}{
		{"G.Dropout", onBoth, dropped(0.5), 0, "G.Dropout drew"},
		{"a user's random op", onBoth, func(m *mistake) { m.cost = sumOfSquares(G.Must(G.ApplyOp(newNoise(1, 1), m.w))) }, 0, "noise made"},
		{"state that G.Set moves", onTape, func(m *mistake) {
			state := m.input("state", 1, 2, 3, 4)
			next := G.Must(G.Add(state, m.input("increment", 1, 1, 1, 1)))
			m.cost = sumOfSquares(G.Must(G.HadamardProd(m.w, next)))
			G.Set(state, next)
		}, 0, "G.Set changed state"},
		{"a batch that the run overwrites", onTape, func(m *mistake) {
			x := tape64.variable(m.g, "x", 4)
			m.cost = sumOfSquares(G.Must(G.Sub(G.Must(G.Reshape(x, tensor.Shape{2, 2})), m.w)))
			m.loop = func(step int) error { return errors.Join(G.Let(x, tape64.wave(step, 4)), m.run()) }
		}, 0, "overwrites its batch"},
		{"two solvers", onBoth, func(m *mistake) {
			v := m.input("v", 1, 2, 3, 4)
			m.cost, m.wrt = sumOfSquares(G.Must(G.Mul(v, m.w))), G.Nodes{v, m.w}
			m.after(func(int) error { return G.NewVanillaSolver(G.WithLearnRate(0.01)).Step([]G.ValueGrad{v}) })
		}, 0, "between the run and the step"},
		{"G.Dropout's wrong gradient", onBoth, dropped(0.2), 1, "Dropout"},
		{"G.Dropout and no Reset", onTape, func(m *mistake) { dropped(0.5)(m); m.loop = func(int) error { return m.vm.RunAll() } }, 2, "Reset"},
		{"G.Dropout and validation", onTape, func(m *mistake) { dropped(0.5)(m); validateFirst(m) }, 1, "validation"},
		{"G.Dropout and no G.Grad", onTape, func(m *mistake) { dropped(0.5)(m); m.wrt = G.Nodes{} }, 1, "never called"},
	} {
		for _, machine := range c.machines {
			t.Run(c.name+","+machine.String(), func(t *testing.T) {
				m := newMistake(machine, c.build)
				m.differentiate(t)
				w := m.watch()
				if step, err := m.train(t, w, 4); step != c.step {
					t.Fatalf("want step %d to be refused, got step %d: %v", c.step, step, err)
				}
				wantWords(t, w.String(), "A copy of the graph was checked", c.words)
				if strings.Contains(w.String(), "not given") {
					t.Errorf("a learnable was taken for forgotten:\n%v", w)
				}
			})
		}
	}
}

func TestGradientsChangedOnPurpose(t *testing.T) {
	summed, clipped := gradcheck.WithSummedGradients(), gradcheck.WithClippedGradients()
	edit := func(f func(numbers)) func(*mistake) { return func(m *mistake) { m.editGradient(f) } }
	for _, c := range []struct {
		name     string
		machines []gradcheck.Machine
		option   gradcheck.Option
		build    func(*mistake)
		right    bool
	}{
		{"summed", onBoth, summed, validateFirst, true},
		{"summed, with a wrong op", onBoth, summed, func(m *mistake) { validateFirst(m); m.cost = sumOfSquares(G.Must(doubled(m.w))) }, false},
		{"summed, with a view", onBoth, summed, func(m *mistake) { validateFirst(m); m.regress(columns()) }, false},
		{"summed, and lost", onBoth, summed, edit(func(g numbers) { clear(g) }), false},
		{"summed, and one layer frozen", onBoth, summed, func(m *mistake) { secondLearnable(m); m.editGradient(func(g numbers) { clear(g) }) }, true},
		{"clipped by norm", onBoth, clipped, edit(func(g numbers) { floats.Scale(0.1/floats.Norm(g, 2), g) }), true},
		{"clipped by value", onBoth, clipped, edit(func(g numbers) { g[2], g[3] = 0.5, 0.5 }), true},
		{"too small to be clipped", onBoth, clipped, func(*mistake) {}, true},
		{"clipped unevenly", onBoth, clipped, edit(func(g numbers) { g[0], g[3] = 0.1, 0.5 }), false},
		{"clipped, and turned round", onBoth, clipped, edit(func(g numbers) { floats.Scale(-0.5, g) }), false},
		{"clipped to nothing", onBoth, clipped, edit(func(g numbers) { clear(g) }), false},
		{"clipped, but summed", onBoth, clipped, validateFirst, false},
		{"clipped, with a wrong op", onBoth, clipped, func(m *mistake) {
			m.cost = sumOfSquares(G.Must(testop.Scale(0.5).Apply(m.w)))
		}, false},
	} {
		for _, machine := range c.machines {
			t.Run(c.name+","+machine.String(), func(t *testing.T) {
				m := newMistake(machine, c.build)
				m.differentiate(t)
				w := m.watch(c.option)
				if _, err := m.train(t, w, 2); c.right && (err != nil || w.Report().Verdict != pass) || !c.right && !errors.Is(err, gradcheck.ErrWrongGradient) {
					t.Errorf("got %v\n%v", err, w)
				}
			})
		}
	}
}

func TestWatchSchedule(t *testing.T) {
	for _, c := range []struct {
		opts []gradcheck.Option
		want string
	}{
		{nil, "[1 2 4 8]"},
		{[]gradcheck.Option{gradcheck.WithEvery(3)}, "[1 4 7 10]"},
		{[]gradcheck.Option{gradcheck.WithEvery(math.MaxInt)}, "[1]"},
	} {
		var caught []int
		for wrong := 1; wrong <= 10; wrong++ {
			m := newMistake(gradcheck.Lisp, func(*mistake) {}) // where only a full check sees an edit
			m.after(func(step int) error {
				if step == wrong {
					m.gradient()[0]++
				}
				return nil
			})
			m.differentiate(t)
			if step, _ := m.train(t, m.watch(c.opts...), wrong); step > 0 {
				caught = append(caught, step)
			}
		}
		if got := fmt.Sprint(caught); got != c.want {
			t.Errorf("steps %s were checked, want %s", got, c.want)
		}
	}
}

func TestACheckWithoutAVerdictNeverStopsTraining(t *testing.T) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	runs := 0
	for name, c := range map[string]struct {
		f    unaryFunc
		opts []gradcheck.Option
	}{
		"a jump":                        {apply(floor), nil},
		"a context that ended":          {G.Sin, []gradcheck.Option{gradcheck.WithContext(ended)}},
		"an op that crashes in a check": {apply(watched(func() { runs++; _ = 1 / min(max(2-runs, 0), 1) })), nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMistake(gradcheck.Tape, func(m *mistake) {
				m.cost = G.Must(G.Add(sumOfSquares(m.w), G.Must(G.Sum(G.Must(c.f(G.Must(G.Mul(m.w, G.NewConstant(10.0)))))))))
			})
			m.differentiate(t)
			w := m.watch(c.opts...)
			_, err := m.train(t, w, 1)
			if r := wantVerdict(t, gradcheck.Inconclusive, w.Report(), err); r.Err() == nil || errors.Is(r.Err(), gradcheck.ErrWrongGradient) {
				t.Errorf("the report's error is %v", r.Err())
			}
			if values.Floats(m.w.Value())[0] == 0.1 {
				t.Error("the step was not applied")
			}
		})
	}
}

func TestAWarningSaysWhyNoCheckHasAVerdict(t *testing.T) {
	m := newMistake(gradcheck.Tape, func(m *mistake) {
		onAJump := G.Must(apply(floor)(G.Must(G.Mul(m.w, G.NewConstant(10.0)))))
		m.cost = G.Must(G.Add(sumOfSquares(m.w), G.Must(G.Sum(onAJump))))
	})
	m.differentiate(t)
	var log journal
	staysPut := solverFunc(func([]G.ValueGrad) error {
		clearGradients(m.learnables)
		return nil
	})
	w := gradcheck.Watch(staysPut, m.cost, gradcheck.WithEvery(1), log.option())
	_, err := m.train(t, w, 5)
	must(t, err)
	reason := w.Report().Inputs[0].Reason
	if reason == "" {
		t.Fatalf("the check gives no reason:\n%v", w)
	}
	wantWords(t, log.String(), "were all inconclusive", reason)
}

func TestWatchWarnings(t *testing.T) {
	sgd := func(rate float64) G.Solver { return G.NewVanillaSolver(G.WithLearnRate(rate)) }
	plus := func(f func(v *G.Node) *G.Node) func(*mistake) {
		return func(m *mistake) {
			v := m.input("v", 20, 21, 22, 23)
			m.learnables, m.cost = G.Nodes{m.w, v}, G.Must(G.Add(sumOfSquares(m.w), G.Must(G.Sum(f(v)))))
		}
	}
	for _, c := range []struct {
		name   string
		build  func(*mistake)
		solver G.Solver
		words  []string
	}{
		{"none", func(m *mistake) { secondLearnable(m) }, sgd(0.1), nil},
		{"AdamW", func(m *mistake) { secondLearnable(m) }, G.NewAdamW(), []string{"does not move w and v", "AdamW"}},
		{"a learnable that the solver is not given", func(m *mistake) {
			secondLearnable(m)
			m.wrt, m.learnables = m.learnables, m.learnables[:1]
		}, sgd(0.1), []string{"gradient for v", "not given"}},
		{"a learnable that is listed twice", func(m *mistake) { m.wrt, m.learnables = G.Nodes{m.w}, G.Nodes{m.w, m.w} }, sgd(0.1), []string{"w more than once"}},
		{"dead units", plus(func(v *G.Node) *G.Node { return G.Must(ops_extra.Relu(G.Must(G.Neg(v)))) }), sgd(0.1), []string{"of v stays zero"}},
		{"saturated units", plus(func(v *G.Node) *G.Node { return G.Must(G.Sigmoid(v)) }), sgd(1e-3), []string{"of v vanishes"}},
		{"a learn rate that is too high", func(*mistake) {}, sgd(3), []string{"explodes", "step 6", "for w"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMistake(gradcheck.Tape, c.build)
			m.differentiate(t)
			w := gradcheck.Watch(c.solver, m.cost, quiet)
			_, err := m.train(t, w, 10)
			if must(t, err); c.words == nil {
				wantNoWarning(t, w.Report())
			}
			for _, text := range []string{strings.Join(w.Report().Warnings, " "), w.String(), w.HTML()} {
				wantWords(t, text, c.words...)
			}
		})
	}
}

// parameter is a learnable as a library may wrap it.
type parameter struct {
	G.ValueGrad
	tags []string // so that it cannot be a key of a map
}

func TestWatchFindsTheNodeInAWrapper(t *testing.T) {
	m := newMistake(gradcheck.Tape, validateFirst)
	m.differentiate(t)
	must(t, m.loop(1))
	if err := m.watch().Step([]G.ValueGrad{parameter{m.w, nil}}); !errors.Is(err, gradcheck.ErrWrongGradient) {
		t.Errorf("got %v", err)
	}
}

func TestWatchBadInput(t *testing.T) {
	m, other := newMistake(gradcheck.Tape, func(*mistake) {}), newMistake(gradcheck.Tape, func(*mistake) {})
	model, sgd := G.NodesToValueGrads(m.learnables), G.NewVanillaSolver()
	labels := G.NodeFromAny(m.g, gradcheck.NewTensor([]int{1, 2}), G.WithName("labels"))
	for words, c := range map[string]struct {
		w     *gradcheck.Watcher
		model []G.ValueGrad
	}{
		"solver is nil":        {gradcheck.Watch(nil, m.cost), model},
		"is nil; pass the one": {gradcheck.Watch((*G.AdamSolver)(nil), m.cost), model},
		"not one number":       {gradcheck.Watch(sgd, m.w), model},
		"WithEvery(0)":         {gradcheck.Watch(sgd, m.cost, gradcheck.WithEvery(0)), model},
		"option 0":             {gradcheck.Watch(sgd, m.cost, nil), model},
		"make one with Watch":  {new(gradcheck.Watcher), model},
		"has no solver":        {nil, model},
		"no learnable":         {m.watch(), nil},
		"learnable 0 is nil":   {m.watch(), []G.ValueGrad{nil}},
		"learnable 1 is nil":   {m.watch(), []G.ValueGrad{m.w, (*G.Node)(nil)}},
		"another graph":        {other.watch(), model},
		"result of an op":      {m.watch(), []G.ValueGrad{m.cost}},
		"cannot be trained":    {m.watch(), []G.ValueGrad{labels}},
		"value of unbound":     {m.watch(), []G.ValueGrad{G.NewScalar(m.g, G.Float64, G.WithName("unbound"))}},
	} {
		wantError(t, c.w.Step(c.model), gradcheck.ErrBadInput, words)
		if c.w.Report().Verdict != gradcheck.Inconclusive || c.w.String() == "" || c.w.HTML() == "" {
			t.Errorf("%s: the Watcher shows\n%v", words, c.w)
		}
	}
}

type solverFunc func([]G.ValueGrad) error

func (f solverFunc) Step(model []G.ValueGrad) error { return f(model) }

func TestWatchPassesOnTheSolversFailure(t *testing.T) {
	m, own := newMistake(gradcheck.Tape, func(*mistake) {}), errors.New("out of cheese")
	m.differentiate(t)
	must(t, m.run())
	model := G.NodesToValueGrads(m.learnables)
	if err := gradcheck.Watch(solverFunc(func([]G.ValueGrad) error { return own }), m.cost).Step(model); !errors.Is(err, own) {
		t.Errorf("got %v", err)
	}
	wantError(t, gradcheck.Watch(solverFunc(func([]G.ValueGrad) error { panic(own) }), m.cost).Step(model), gradcheck.ErrCrash, "solver", "out of cheese")
}

func TestWatcherShowsItsHistory(t *testing.T) {
	m := newMistake(gradcheck.Tape, func(m *mistake) {
		m.w = m.input("<b>w</b>", 0.1, 0.2, 0.3, 0.4)
		m.learnables = G.Nodes{m.w}
	})
	m.differentiate(t)
	w := gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(0.25)), m.cost)
	_, err := m.train(t, w, 3)
	must(t, err)
	// Each step halves w, whose norm is √0.3 at first.
	wantWords(t, strings.Join(strings.Fields(w.String()), " "), "3 steps", "2 checks", "from 0.3 to 0.01875", "<b>w</b> 1.1 0.274 0.0685", "step 2", "Pass")
	if page := w.HTML(); strings.Count(page, "<img") < 3 || strings.Contains(page, "<b>w") || !strings.Contains(page, "&lt;b&gt;w") {
		t.Errorf("want three charts and an escaped name in\n%s", page)
	}
}

func TestReportErr(t *testing.T) {
	must(t, tape64.check(t, pass, unary(G.Sin), tape64.waves(1, 3)).Err())
	err := tape64.check(t, fail, unary(G.Log2), tape64.waves(1, 3)).Err()
	if wantWords(t, err.Error(), "input0", "G.Log2", "ops_extra.Log2"); !errors.Is(err, gradcheck.ErrWrongGradient) {
		t.Errorf("got %v", err)
	}
	for _, r := range []*gradcheck.Report{nil, {}, {Verdict: gradcheck.Skipped}} {
		if err := r.Err(); err == nil || errors.Is(err, gradcheck.ErrWrongGradient) {
			t.Errorf("got %v for %v", err, r)
		}
	}
}
