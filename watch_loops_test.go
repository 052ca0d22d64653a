package gradcheck_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, gradcheck.ErrWrongGradient) {
		t.Fatalf("want the step to be refused, got %v", err)
	}
	wantWords(t, err.Error(), words...)
}

func wantNoWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Errorf("%q should not be in:\n%s", word, text)
		}
	}
}

func (r *rig) validate(batches int) {
	for range batches {
		r.nextBatch()
		r.run()
	}
}

func (r *rig) weightBits() (all string) {
	for _, n := range r.learnables {
		all += fmt.Sprint(values.Floats(n.Value()))
	}
	return all
}

func TestValidationAfterAnEpochIsRefusedAtOnce(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		for name, opts := range map[string][]gradcheck.Option{
			"after the context": {gradcheck.WithContext(ended)},
			"by default":        nil,
			"with clipping":     {gradcheck.WithClippedGradients()},
			"without any check": {gradcheck.WithLimits(1, 0)},
		} {
			t.Run(name, func(t *testing.T) {
				r := newMLP(t, s)
				w := gradcheck.Watch(adam(), r.cost, append(opts, quiet)...)
				r.train(w, 50, nil)
				r.validate(10)
				wantRefusal(t, r.step(w, r.decay), "step 51", "validation")
				clearGradients(r.learnables)
				r.train(w, 3, nil)
			})
		}
	})
}

func TestAnOpThatIsLeftInEvalMode(t *testing.T) {
	build := map[string]func(r *rig) *G.Node{
		"BatchNorm":         func(r *rig) *G.Node { h, _ := r.batchNorm(r.hidden(r.x)); return h },
		"G.Dropout":         func(r *rig) *G.Node { return G.Must(G.Dropout(r.hidden(r.x), 0.5)) },
		"ops_extra.Dropout": func(r *rig) *G.Node { return G.Must(ops_extra.Dropout(r.hidden(r.x), 0.5, 1)) },
	}
	for name, layer := range build {
		for _, restored := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ",restored=", restored), func(t *testing.T) {
				r := newRig(t, tape64)
				r.fit(layer(r))
				var log journal
				w := gradcheck.Watch(adam(), r.cost, log.option(), gradcheck.Ignore("terms-cancel"))
				r.train(w, 10, nil)
				must(t, G.NewTapeMachine(r.g.SubgraphRoots(r.prediction), G.EvalMode()).RunAll())
				if restored {
					r.vm = G.NewTapeMachine(r.g, G.BindDualValues(r.learnables...))
					r.train(w, 3, nil)
					log.wantLines(t)
					return
				}
				_ = r.step(w, nil) // G.Dropout's gradient is wrong in eval mode, so that step is refused too
				wantWords(t, log.String(), "WARN gradcheck: At step 11", "eval-mode")
			})
		}
	}
}

func TestAPredictionInEvalModeBeforeTheStep(t *testing.T) {
	r := newRig(t, tape64)
	h, op := r.batchNorm(G.Must(G.Mul(r.x, r.learnable(1, rigFeatures, rigWidth))))
	r.fit(h)
	var log journal
	w := gradcheck.Watch(adam(), r.cost, log.option())
	r.train(w, 10, nil)
	r.train(w, 1, func() { must(t, G.NewTapeMachine(r.g.SubgraphRoots(r.prediction), G.EvalMode()).RunAll()) })
	must(t, op.SetTraining(true))
	r.train(w, 3, nil)
	log.wantLines(t)
}

// betweenRunAndStep are things that a right loop may do there.
var betweenRunAndStep = map[string]func(r *rig){
	"weight decay by hand": (*rig).decay,
	"the next batch":       (*rig).nextBatch,
	"a prediction":         func(r *rig) { r.nextBatch(); r.predict(r.prediction) },
	"a validation cost":    func(r *rig) { r.nextBatch(); r.predict(r.cost) },
}

// newUnbiased returns an MLP without biases, whose gradients a LispMachine's forward pass would clear.
func newUnbiased(t *testing.T, s setting) *rig {
	r := newRig(t, s)
	h := G.Must(G.Tanh(G.Must(G.Mul(r.x, r.learnable(0.5, rigFeatures, rigWidth)))))
	r.prediction = G.Must(G.Mul(h, r.learnable(0.5, rigWidth, 1)))
	return r.minimise(meanSquare(G.Must(G.Sub(r.prediction, r.y))))
}

func TestValuesMayChangeBetweenTheRunAndTheStep(t *testing.T) {
	for name, between := range betweenRunAndStep {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				watched := newUnbiased(t, s)
				alone := newUnbiased(t, s)
				w := gradcheck.Watch(adam(), watched.cost, quiet)
				watched.train(w, 5, func() { between(watched) })
				alone.train(adam(), 5, func() { between(alone) })
				if watched.weightBits() != alone.weightBits() {
					t.Error("the Watcher changed the weights")
				}
				wantNoWarning(t, wantVerdict(t, pass, w.Report(), nil))

				// A step without a run is still refused, and on the TapeMachine a sum of runs.
				wantRefusal(t, w.Step(watched.model()), "all zeros")
				if s.machine == gradcheck.Tape {
					watched.run()
					wantRefusal(t, watched.step(w, func() { between(watched) }), "validation")
				}
			})
		})
	}
}

// Without BindDualValues only the run's other results tell zeros that it computed from cleared ones.
func TestZerosWithoutBindDualValues(t *testing.T) {
	r := newRig(t, tape64)
	r.minimise(G.Must(G.Add(r.constant(1), r.hinge(r.x))))
	r.vm = G.NewTapeMachine(r.g)
	w := gradcheck.Watch(descent(1e-3), r.cost, quiet, gradcheck.WithEvery(1))
	wantRefusal(t, r.step(w, func() { clearGradients(r.learnables); r.nextBatch() }), "all zeros")

	addScaled(r.learnables[0].Value(), -1, r.learnables[0].Value())
	values.AddTo(r.learnables[0].Value(), numbers{1e6, 0, 0, 0}) // which satisfies the hinge
	r.train(w, 1, func() { addScaled(r.y.Value(), -2, r.y.Value()) })
}

func TestAWrongOpIsFoundThoughValuesChange(t *testing.T) {
	for name, between := range betweenRunAndStep {
		t.Run(name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				r := newRig(t, s)
				r.fit(G.Must(doubled(r.hidden(r.x))))
				wantRefusal(t, r.step(gradcheck.Watch(adam(), nil, quiet), func() { between(r) }), "faulty op")
			})
		})
	}
}

func TestAPredictionOnASecondMachineOfTheWholeGraph(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		r := newRig(t, s)
		r.fit(G.Must(G.Tanh(r.dense(r.x, 100)))) // a few elements may all look like sums by chance
		second := G.NewTapeMachine(r.g)
		w := gradcheck.Watch(adam(), r.cost, quiet)
		r.train(w, 40, func() {
			r.nextBatch()
			second.Reset()
			must(t, second.RunAll())
		})
		if checks := checksOf(t, w); checks > 9 {
			t.Errorf("it made %d checks", checks)
		}
		wantRefusal(t, r.step(w, func() { r.validate(1) }), "validation")
	})
}

func TestLayersThatAreUpdatedByHand(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		r := newMLP(t, s)
		byHand := r.learnables[:1]
		r.learnables = r.learnables[1:]
		var log journal
		r.train(gradcheck.Watch(adam(), r.cost, log.option()), 10, func() {
			addScaled(byHand[0].Value(), -0.1, gradientOf(byHand[0]))
			clearGradients(byHand)
		})
		log.wantLines(t)
	})
}

func TestWeightsThatTwoGraphsShare(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		first := newMLP(t, s)
		second := newMLP(t, s)
		second.share(second.learnables, first.learnables)
		var log journal
		w := gradcheck.Watch(descent(0.05), nil, log.option())
		for range 10 {
			second.nextBatch()
			second.run()
			must(t, first.step(w, nil)) // which moves the weights under the second's gradient
			must(t, w.Step(second.model()))
		}
		log.wantLines(t)
		if strings.Count(w.String(), "\n  w0  ") != 1 {
			t.Errorf("want one history of w0 in\n%v", w)
		}
	})
}

func TestAMachineThatWasMadeBeforeRepair(t *testing.T) {
	layers := map[string]func(h *G.Node) *G.Node{
		"Log2":        func(h *G.Node) *G.Node { return G.Must(G.Log2(G.Must(G.Exp(h)))) },
		"InverseSqrt": func(h *G.Node) *G.Node { return G.Must(G.InverseSqrt(G.Must(G.Exp(h)))) },
		"Dropout":     func(h *G.Node) *G.Node { return G.Must(G.Dropout(h, 0.2)) },
	}
	options := map[string]gradcheck.Option{
		"no option": quiet, "clipped": gradcheck.WithClippedGradients(), "summed": gradcheck.WithSummedGradients(),
	}
	for name, layer := range layers {
		for optionName, option := range options {
			for _, dual := range []bool{true, false} {
				t.Run(fmt.Sprint(name, ",", optionName, ",dual=", dual), func(t *testing.T) {
					r := newRig(t, tape64)
					r.fit(layer(r.hidden(r.x)))
					if !dual {
						r.vm = G.NewTapeMachine(r.g)
					}
					_, err := gradcheck.Repair(r.g)
					must(t, err)
					w := gradcheck.Watch(adam(), r.cost, option, quiet)
					err = r.step(w, r.decay)
					wantRefusal(t, err, "Make the machine after Repair")
					wantNoWords(t, err.Error(), "lipp", "batch")

					if dual {
						clearGradients(r.learnables)
					}
					r.vm = G.NewTapeMachine(r.g, G.BindDualValues(r.learnables...))
					r.train(w, 2, r.decay)
					wantNoWarning(t, wantVerdict(t, pass, w.Report(), nil))
				})
			}
		}
	}
}

func TestARefusalThatIsDroppedIsLoggedAndCheap(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		r := newRig(t, s)
		r.fit(G.Must(doubled(r.hidden(r.x))))
		var log journal
		w := gradcheck.Watch(adam(), r.cost, log.option())
		for range 300 {
			wantRefusal(t, r.step(w, nil), "faulty op")
		}
		log.wantLines(t, "applied=false times=1", "times=10", "times=100")
		wantWords(t, log.lines[0], "ERROR gradcheck: wrong gradient at step 1", "faulty op")
		if checks := checksOf(t, w); checks > 10 {
			t.Errorf("it made %d checks", checks)
		}
	})
}

func TestWarnOnly(t *testing.T) {
	watched := newMLP(t, tape64)
	alone := newMLP(t, tape64)
	var log journal
	w := gradcheck.Watch(adam(), nil, gradcheck.WarnOnly(), log.option())
	plain := adam()
	for range 40 {
		watched.train(w, 3, nil)
		watched.validate(1)
		alone.train(plain, 3, nil)
		alone.validate(1)
	}
	if watched.weightBits() != alone.weightBits() {
		t.Error("the steps were not applied as they were")
	}
	log.wantLines(t, "at step 4 ", "applied=true times=10")
	wantRefusal(t, w.Report().Err(), "validation")
	if checks := checksOf(t, w); checks > 16 {
		t.Errorf("it made %d checks", checks)
	}

	log.lines = nil
	watched.train(w, 1, func() { values.Floats(gradientOf(watched.learnables[0]))[0] = math.NaN() })
	log.wantLines(t, "ERROR gradcheck: not finite at step 121")
}

func TestWarnOnlyLeavesOddLearnablesToTheSolver(t *testing.T) {
	var log journal
	steps := 0
	w := gradcheck.Watch(solverFunc(func([]G.ValueGrad) error { steps++; return nil }), nil, gradcheck.WarnOnly(), log.option())
	must(t, w.Step(nil))
	must(t, w.Step([]G.ValueGrad{newMLP(t, tape64).cost}))
	if steps != 2 {
		t.Errorf("the solver made %d steps", steps)
	}
	log.wantLines(t, "Step 1 could not be checked")
}

func TestEachFindingIsLoggedOnceUnlessIgnored(t *testing.T) {
	for ignored, want := range map[string][]string{
		"eval-mode":         {"kind=solver-fault", "kind=weights-not-moved"},
		"weights-not-moved": {"kind=solver-fault"},
	} {
		var log journal
		r := newMLP(t, tape64)
		w := gradcheck.Watch(G.NewAdamW(), r.cost, log.option(), gradcheck.Ignore(ignored))
		r.train(w, 20, nil)
		log.wantLines(t, want...)
	}
}

func TestAnErrorThatMayBeDroppedIsLogged(t *testing.T) {
	var log journal
	r := newMLP(t, tape64)
	w := gradcheck.Watch(adam(), r.prediction, log.option())
	for range 9 {
		wantError(t, r.step(w, nil), gradcheck.ErrBadInput, "not one number")
	}
	log.wantLines(t, "not one number")
}

// ownSolver is a user's struct round a solver.
type ownSolver struct{ inner G.Solver }

func (s ownSolver) Step(model []G.ValueGrad) error { return s.inner.Step(model) }

// newSharedGradient returns a loop with the cost Σ (w + v)², whose machine gives w and v one gradient.
func newSharedGradient(t *testing.T) *mistake {
	m := newMistake(gradcheck.Tape, func(m *mistake) {
		v := m.input("v", 1, 2, 3, 4)
		m.learnables = G.Nodes{m.w, v}
		m.cost = sumOfSquares(G.Must(G.Add(m.w, v)))
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	})
	m.differentiate(t)
	return m
}

func TestASharedGradientUnderAnySolver(t *testing.T) {
	neverClears := solverFunc(func(model []G.ValueGrad) error {
		for _, n := range model {
			addScaled(n.Value(), -0.01, gradientOf(n.(*G.Node)))
		}
		return nil
	})
	for name, c := range map[string]struct {
		solver G.Solver
		step   int // that is refused, or 0
	}{
		"bare":                  {descent(0.01), 1},
		"in a struct":           {ownSolver{descent(0.01)}, 1},
		"in two structs":        {&ownSolver{ownSolver{adam()}}, 1},
		"in a closure":          {solverFunc(descent(0.01).Step), 2},
		"one that never clears": {neverClears, 0},
	} {
		t.Run(name, func(t *testing.T) {
			m := newSharedGradient(t)
			w := gradcheck.Watch(c.solver, m.cost, quiet)
			step, err := m.train(t, w, 6)
			if step != c.step {
				t.Fatalf("want step %d to be refused, got step %d: %v", c.step, step, err)
			}
			if step > 0 {
				wantRefusal(t, err, "same memory", "G.BindDualValues")
			}
			wantNoWords(t, w.String(), "AdamW")
		})
	}
}

func TestANewCostOnEachStep(t *testing.T) {
	for name, c := range map[string]struct {
		shared unaryFunc
		right  bool
	}{
		"on Tanh":       {G.Tanh, true},
		"on LogSoftMax": {func(x *G.Node) (*G.Node, error) { return G.LogSoftMax(x) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lisp64)
			shared := G.Must(c.shared(r.dense(r.x, 3)))
			w := gradcheck.Watch(descent(0.1), nil, quiet)
			for step := 1; step <= 20; step++ {
				cost := G.Must(G.Sum(G.Must(G.HadamardProd(shared, r.input(fmt.Sprint("reward", step), 1, rigRows, 3)))))
				must(t, G.NewLispMachine(r.g.SubgraphRoots(cost)).RunAll())
				err := w.Step(r.model())
				if !c.right && step == 2 {
					wantRefusal(t, err, "only the first step")
					wantNoWords(t, w.String(), "SubgraphRoots", "WithSummedGradients")
					return
				}
				must(t, err)
			}
			wantNoWarning(t, wantVerdict(t, pass, w.Report(), nil))
			if checks := checksOf(t, w); checks > 6 {
				t.Errorf("it made %d checks", checks)
			}
		})
	}
}

func TestUnbindingBeforeTheStep(t *testing.T) {
	r := newRig(t, lisp64)
	r.minimise(sumOfSquares(G.Must(G.Mul(r.x, r.learnable(1, rigFeatures, 2)))))
	r.g = r.g.SubgraphRoots(r.cost)
	unbind := func() { r.vm.(interface{ UnbindAll() }).UnbindAll() }
	for _, cost := range []*G.Node{r.cost, nil} {
		w := gradcheck.Watch(adam(), cost, quiet)
		r.train(w, 4, unbind)
		wantNoWarning(t, wantVerdict(t, pass, w.Report(), nil))
		wantNoWords(t, w.String(), "TapeMachine")
	}
}

func TestAGradientPenaltyIsNotBlamedOnTheLoop(t *testing.T) {
	r := newRig(t, tape64)
	w := r.learnable(1, rigFeatures, 1)
	loss := meanSquare(G.Must(G.Tanh(G.Must(G.Mul(r.x, w)))))
	grads, err := G.Grad(loss, w)
	must(t, err)
	r.minimise(G.Must(G.Add(loss, sumOfSquares(grads[0]))))
	for _, option := range []gradcheck.Option{quiet, gradcheck.WithClippedGradients(), gradcheck.WithSummedGradients()} {
		err := r.step(gradcheck.Watch(adam(), r.cost, option, quiet), nil)
		wantRefusal(t, err, "second G.Grad")
		wantNoWords(t, err.Error(), "lipp", "validation", "WithSummedGradients")
		clearGradients(r.learnables)
	}
}

func TestSolverTakesTheOptionsOfGorgonia(t *testing.T) {
	r := newMLP(t, tape64)
	w := gradcheck.Watch(descent(0.1), r.cost, quiet)
	r.train(w, 1, nil)
	G.WithLearnRate(0)(w.Solver())
	before := r.weightBits()
	r.train(w, 1, nil)
	if r.weightBits() != before || (*gradcheck.Watcher)(nil).Solver() != nil {
		t.Error("the learn rate did not reach the solver, or a nil Watcher has one")
	}
}

func TestAChangeBringsACheckAtOnce(t *testing.T) {
	t.Run("of the learnables", func(t *testing.T) {
		r := newRig(t, tape64)
		r.fit(G.Must(doubled(r.hidden(r.x))))
		all := r.learnables
		w := gradcheck.Watch(descent(0.01), r.cost, quiet)
		r.learnables = all[2:] // which the wrong op does not reach
		r.train(w, 10, nil)
		r.learnables = all
		clearGradients(all)
		wantRefusal(t, r.step(w, nil), "step 11", "faulty op")
	})
	t.Run("of the graph", func(t *testing.T) {
		r := newMLP(t, lisp64)
		w := gradcheck.Watch(adam(), r.cost, quiet)
		r.train(w, 10, nil)
		meanSquare(r.prediction)
		wantRefusal(t, r.step(w, nil), "step 11", "second root")
	})
	t.Run("to another graph", func(t *testing.T) {
		w := gradcheck.Watch(adam(), nil, quiet)
		newMLP(t, tape64).train(w, 10, nil)
		r := newRig(t, tape64)
		wantRefusal(t, r.fit(G.Must(doubled(r.hidden(r.x)))).step(w, nil), "step 11", "faulty op")
	})
	t.Run("of a user's op's mode", func(t *testing.T) {
		r := newRig(t, tape64)
		op := &moded{Op: sine.Bound(1)}
		r.fit(G.Must(G.ApplyOp(op, r.hidden(r.x))))
		w := gradcheck.Watch(adam(), r.cost, quiet)
		r.train(w, 10, nil)
		must(t, op.SetTraining(false))
		_ = r.step(w, nil)
		wantWords(t, w.String(), "The check of step 11")
	})
}

func TestBothNetworksThatTakeTurnsAreChecked(t *testing.T) {
	first := newMLP(t, lisp64)
	second := newRig(t, lisp64)
	second.prefix = "second "
	second.fit(second.hidden(second.x))
	w := gradcheck.Watch(descent(0.05), nil, quiet)
	for range 8 {
		first.train(w, 1, nil)
		second.train(w, 1, nil)
	}
	// Step 16 was the second's. Only a full check sees this on the LispMachine.
	wantRefusal(t, first.step(w, first.run), "step 17", "2 times")
}

func TestOneStepForTwoGraphs(t *testing.T) {
	first := newMLP(t, tape64)
	second := newMLP(t, tape64)
	w := gradcheck.Watch(adam(), nil, quiet)
	step := func() error {
		first.run()
		second.run()
		return w.Step(slices.Concat(first.model(), second.model()))
	}
	for range 5 {
		must(t, step())
	}
	second.run()
	wantRefusal(t, step(), "step 6")
}

func TestTheCostIsFound(t *testing.T) {
	t.Run("among two that G.Grad was given", func(t *testing.T) {
		first := newMLP(t, tape64)
		second := *first
		second.learnables = nil
		second.prefix = "second "
		second.fit(second.hidden(second.x))
		w := gradcheck.Watch(descent(0.05), nil, quiet)
		first.train(w, 2, nil)
		second.train(w, 2, nil)
		wantVerdict(t, pass, w.Report(), nil)
	})
	t.Run("among two that LispMachines run in turn", func(t *testing.T) {
		r := newMLP(t, lisp64)
		costs := G.Nodes{r.cost, meanSquare(r.prediction)}
		w := gradcheck.Watch(descent(0.05), nil, quiet, gradcheck.WithEvery(1))
		for step := range 6 {
			must(t, G.NewLispMachine(r.g.SubgraphRoots(costs[step%2])).RunAll())
			must(t, w.Step(r.model()))
			wantNoWarning(t, wantVerdict(t, pass, w.Report(), nil))
		}
	})
	t.Run("from learnables in a wrapper", func(t *testing.T) {
		r := newMLP(t, tape64)
		r.validate(2)
		wantRefusal(t, gradcheck.Watch(adam(), nil, quiet).Step([]G.ValueGrad{struct{ *G.Node }{r.learnables[0]}}))
	})
}

func TestACostThatCannotBeFoundIsExplained(t *testing.T) {
	for words, prepare := range map[string]func(*rig) []G.ValueGrad{
		"added together": func(r *rig) []G.ValueGrad {
			meanSquare(r.prediction)
			return r.model()
		},
		"no learnable is a node": func(r *rig) []G.ValueGrad { return []G.ValueGrad{parameter{r.learnables[0], nil}} },
	} {
		var log journal
		r := newMLP(t, lisp64)
		model := prepare(r)
		w := gradcheck.Watch(adam(), nil, log.option(), gradcheck.Ignore("unchecked-learnable"))
		for range 4 {
			r.run()
			must(t, w.Step(model))
		}
		log.wantLines(t, words)
		wantVerdict(t, gradcheck.Inconclusive, w.Report(), nil)
	}
}

func TestANewGraphForEachStep(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		const steps = 40
		var log journal
		var freed atomic.Int32
		w := gradcheck.Watch(adam(), nil, log.option())
		home := newMLP(t, s)
		for range steps {
			r := newMLP(t, s)
			r.share(r.learnables, home.learnables)
			r.train(w, 1, nil)
			// A graph is a cycle, which a finalizer would keep. So this is a value that only it holds.
			runtime.SetFinalizer(r.x.Value(), func(G.Value) { freed.Add(1) })
		}
		log.wantLines(t)
		if checks := checksOf(t, w); checks > 7 || strings.Count(w.String(), "\n  w0  ") != 1 {
			t.Errorf("want one schedule and one history, got\n%v", w)
		}
		for tries := 0; freed.Load() < steps && tries < 50; tries++ {
			runtime.GC()
		}
		if freed.Load() < steps {
			t.Errorf("only %d of %d graphs were freed", freed.Load(), steps)
		}
		runtime.KeepAlive(w)
	})
}

func TestNoRoomForACheck(t *testing.T) {
	r := newMLP(t, tape64)
	var log journal
	w := gradcheck.Watch(adam(), r.cost, log.option())
	limited := solverFunc(func(model []G.ValueGrad) error {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(1))
		return w.Step(model)
	})
	r.train(limited, 4, nil)
	log.wantLines(t, "GOMEMLIMIT")
	if checksOf(t, w) != 0 {
		t.Errorf("a check was made:\n%v", w)
	}
	wantRefusal(t, r.step(limited, r.run), "2 times")

	clearGradients(r.learnables)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 40))
	r.train(w, 1, nil)
	wantVerdict(t, pass, w.Report(), nil)
}

func TestWarningsThatBeginLate(t *testing.T) {
	t.Run("units that die", func(t *testing.T) {
		r := newRig(t, tape64)
		r.fit(relu(r.dense(r.x, rigWidth)))
		var log journal
		w := gradcheck.Watch(descent(1e-3), r.cost, log.option())
		r.train(w, 10, nil)
		values.AddTo(r.learnables[1].Value(), slices.Repeat(numbers{-100}, rigWidth))
		r.train(w, 100, nil)
		log.wantLines(t, "w0, w1 and w2 stays zero")
	})
	t.Run("a slow explosion on noisy batches", func(t *testing.T) {
		r := newRig(t, tape64)
		r.fit(r.x)
		var log journal
		r.train(gradcheck.Watch(descent(0.8), r.cost, log.option()), 150, nil)
		log.wantLines(t, "explodes")
	})
	t.Run("a layer in the middle that is forgotten", func(t *testing.T) {
		r := newRig(t, tape64)
		r.fit(r.hidden(r.hidden(r.x)))
		r.learnables = slices.Delete(r.learnables, 2, 4)
		var log journal
		r.train(gradcheck.Watch(adam(), r.cost, log.option()), 10, nil)
		log.wantLines(t, "gradient for w2 and w3")
	})
}
