package hooks

import (
	"context"
	"errors"
	"html/template"
	"path/filepath"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/loop"
)

// watch is a Watcher that the hooks have put round a solver.
type watch struct {
	watcher *gradcheck.Watcher
	inner   unhooked // the solver of the present step
	checks  int      // how many of the Watcher's have been counted
	// diverged says that a NaN or an infinity has been applied to the weights, so later ones are no news.
	diverged bool
	// faultsOnly drops the warnings. Those on a training mean nothing if the steps may be of several.
	faultsOnly bool
}

// observerKey finds the observer of one of the hooks' Watchers in its context.
type observerKey struct{}

// unhooked steps one of Gorgonia's solvers without coming back to the hooks.
type unhooked struct {
	solver G.Solver // a Watcher finds it here, and so knows its ways; nil if only a run is checked
	step   func([]G.ValueGrad) error
}

func (u *unhooked) Step(model []G.ValueGrad) error { return u.step(model) }

func (h *Hooks) newWatch(summed bool) *watch {
	w := new(watch)
	observer := func(watcher *loop.Watcher, fault *loop.Fault) { h.observeOurs(w, watcher, fault) }
	options := []gradcheck.Option{
		gradcheck.WarnOnly(),
		gradcheck.WithLogger(nil),
		gradcheck.WithContext(context.WithValue(context.Background(), observerKey{}, observer)),
		gradcheck.Ignore(h.settings.Ignore...),
	}
	if h.settings.Every > 0 {
		options = append(options, gradcheck.WithEvery(h.settings.Every))
	}
	if h.settings.Clipped {
		options = append(options, gradcheck.WithClippedGradients())
	}
	if summed || h.settings.Summed {
		options = append(options, gradcheck.WithSummedGradients())
	}
	w.watcher = gradcheck.Watch(&w.inner, nil, options...)
	return w
}

func (w *watch) step(inner unhooked, model []G.ValueGrad) error {
	w.inner = inner
	err := w.watcher.Step(model)
	if err == nil { // which spares each step the allocation below
		return nil
	}
	var crash *failure.Panic
	if errors.As(err, &crash) { // the solver's, which the program would have met without the Watcher
		panic(crash.Value)
	}
	return err
}

// seenDirectly are the warnings that a Watcher guesses from a graph, and that the hooks have from the calls.
var seenDirectly = []finding.Kind{finding.MergedInputs, finding.SharedLogSoftMax, finding.WrongValue, finding.SolverFault}

// observe is told of each step of every Watcher, be it the hooks' or the program's own.
func (h *Hooks) observe(ctx context.Context) (after func(*loop.Watcher, *loop.Fault)) {
	if observer, isOurs := ctx.Value(observerKey{}).(func(*loop.Watcher, *loop.Fault)); isOurs {
		return observer
	}
	h.hasSolver.Store(true)
	h.hasWatcher.Store(true)
	return h.observeUsers
}

// siteOfCall returns the program's call of a method that has led to a Watcher's step.
func (h *Hooks) siteOfCall(method string) callsite.Site {
	site := h.stacks.here().site
	site.Function = method
	return site
}

func (h *Hooks) observeOurs(w *watch, watcher *loop.Watcher, fault *loop.Fault) {
	method := "Step"
	if w.inner.solver == nil {
		method = "RunAll"
	}
	watcher.History.Paused = w.faultsOnly
	checked := watcher.Checks > w.checks
	w.checks = watcher.Checks
	if checked {
		h.record(journal.Event{Undecided: watcher.Outcome().Verdict() == check.Inconclusive})
	}
	for _, news := range watcher.History.News() {
		if news.Severity() == finding.Warning && !w.faultsOnly && !slices.Contains(seenDirectly, news.Kind) {
			h.report(newFinding(journal.Warning, news.Kind, h.siteOfCall(method), news.Text))
		}
	}
	if fault == nil || !checked && fault.Times > 1 || fault.NotFinite && w.diverged {
		return
	}
	w.diverged = w.diverged || fault.NotFinite
	for k, f := range describeFault(fault, h.siteOfCall(method)) {
		if k == 0 && fault.Times == 1 && filepath.Ext(h.settings.Report) == ".html" {
			f.HTML = template.HTML(w.watcher.Report().HTML()) // which has escaped the user's text
		}
		h.report(f)
	}
}

// observeUsers counts the checks and the faults of a Watcher that the program made. That logs them itself.
func (h *Hooks) observeUsers(watcher *loop.Watcher, fault *loop.Fault) {
	defer h.countStep()
	checkedThisStep := watcher.Checks > 0 && watcher.Checked == watcher.History.Steps
	isNewFault := fault != nil && fault.Times == 1
	if checkedThisStep || isNewFault {
		h.record(journal.Event{Undecided: watcher.Outcome().Verdict() == check.Inconclusive})
	}
	if !isNewFault {
		return
	}
	for _, f := range describeFault(fault, h.siteOfCall("Step")) {
		f.Logged = true
		h.report(f)
	}
}
