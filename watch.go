package gradcheck

import (
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/loop"
)

// Watcher is a G.Solver that checks the gradients which it is given before it hands them to
// another solver. Like Gorgonia's solvers, it is for one goroutine at a time.
type Watcher struct {
	solver G.Solver
	cost   *G.Node
	cfg    *config
	err    error // what is wrong with the arguments of Watch

	history loop.History
	report  *Report // of the latest check
	checks  int
	checked int    // the step that report is of
	lost    string // why no run of this loop can be repeated, once that is known
}

var _ G.Solver = (*Watcher)(nil)

// Watch wraps the solver of a loop that minimises cost, on either machine. It is the only change
// that the loop needs:
//
//	solver = gradcheck.Watch(solver, cost)
//
// On steps 1, 2, 4, 8 and so on, or as [WithEvery] says, the Watcher compares the gradients that
// the solver is about to apply with differences at the graph's present values. On every step it
// looks for NaN and Inf, and records the cost, the gradients' norms and the sizes of the updates.
// A right loop gives the same weights with it as without, bit for bit.
//
// A loop that changes its gradients on purpose says so with [WithSummedGradients] or
// [WithClippedGradients]. The options for tolerances, seed, context and progress apply to each
// check. The machine and the ops' modes are read from the graph. An error in the arguments is
// returned by the first Step.
func Watch(solver G.Solver, cost *G.Node, opts ...Option) *Watcher {
	w := &Watcher{solver: solver, cost: cost}
	if w.cfg, w.err = configure(opts); w.err == nil {
		w.err = graph.ValidateCost(cost)
	}
	if v := reflect.ValueOf(solver); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		w.err = failure.BadInput("the solver is nil; pass the one that you train with, such as G.NewAdamSolver()")
	}
	return w
}

// Step checks the gradients of model, and then lets the solver apply them.
//
// If one is wrong it returns [ErrWrongGradient], with the faulty op or the likely mistake in the
// loop. If one holds a NaN or an infinity it returns [ErrNotFinite], with the op that made it.
// The weights and the gradients then stay as they were, and the step does not count. A check that
// is inconclusive, or cannot be made, never stops training.
func (w *Watcher) Step(model []G.ValueGrad) error {
	if w == nil || w.cfg == nil && w.err == nil {
		return failure.BadInput("the Watcher has no solver; make one with Watch")
	}
	if w.err != nil {
		return w.err
	}
	s, err := loop.ReadStep(w.cost, model)
	if err != nil {
		return err
	}
	step := w.history.Steps + 1
	if symptom := s.NotFinite(); symptom != "" {
		cfg := w.nextCheck(step)
		account := symptom + " " + w.traceNotFinite(cfg, s)
		w.report = &Report{Verdict: Fail, Machine: cfg.machine, Seed: cfg.seed, Problems: []string{account}}
		return fmt.Errorf("%w at step %d. %s", ErrNotFinite, step, plainText(account, maxSentence, ""))
	}
	if w.cfg.watch.due(step) || s.Incomplete() {
		if w.report = w.check(w.nextCheck(step), s); w.report.Verdict == Fail {
			return w.report.errorAt(fmt.Sprint(" at step ", step))
		}
	}
	return w.history.Record(s, func() error { return w.apply(model) })
}

func (w *Watcher) apply(model []G.ValueGrad) (err error) {
	if crash := failure.Catch(func() error { err = w.solver.Step(model); return nil }); crash != nil {
		return failure.Crash("the solver %T panicked; check that it takes learnables of these shapes and dtypes: %w", w.solver, crash)
	}
	return err
}

// nextCheck counts a check at a step, and returns its configuration. Each has a seed of its own, so
// that the checks together cover more than one does.
func (w *Watcher) nextCheck(step int) *config {
	cfg := *w.cfg
	cfg.seed += uint64(w.checks)
	cfg.training, cfg.registry, cfg.upstreams = nil, nil, nil // the run had none of these
	if graph.RanOnLisp(w.cost) {
		cfg.machine = Lisp
	} else if w.cost.Deriv() != nil {
		cfg.machine = Tape
	}
	w.checks, w.checked = w.checks+1, step
	return &cfg
}

// Report returns the latest check, with the warnings on the training so far. It is never nil:
// before the first step it is Inconclusive.
func (w *Watcher) Report() *Report {
	switch {
	case w != nil && w.err != nil:
		return &Report{Notes: []string{fmt.Sprintf("No step can be checked: %v.", w.err)}}
	case w == nil || w.report == nil:
		return &Report{Notes: []string{"No step has been checked yet."}}
	}
	r := *w.report
	r.Warnings = slices.Concat(w.history.Warnings(), r.Warnings)
	return &r
}
