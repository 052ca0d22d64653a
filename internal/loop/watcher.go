package loop

import (
	"context"
	"errors"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
)

// Options are those that only a Watcher reads.
type Options struct {
	Every   int  // the steps between checks; 0 for the powers of two
	Summed  bool // the loop sums or edits gradients on purpose
	Clipped bool // the loop clips them
}

// due reports whether a step, counted from 1, is to be checked.
func (o Options) due(step int) bool {
	if o.Every == 0 {
		return step&(step-1) == 0
	}
	return (step-1)%o.Every == 0
}

// Watcher checks the steps of a solver. gradcheck.Watcher says how.
type Watcher struct {
	Solver   G.Solver
	Cost     *G.Node
	Settings check.Settings
	Options  Options

	History History
	Checks  int            // how many were made
	Checked int            // the step of the latest check
	latest  *check.Outcome // of that check

	unrepeatable string // why no run of this loop can be repeated, once that is known
}

// ErrRefused is returned by Step for a gradient that fails its check. Outcome says why.
var ErrRefused = errors.New("the step was refused")

// Step checks the gradients of model if that is due, and lets the solver apply them unless they
// fail. For a NaN or an infinity, the error is failure.ErrNotFinite as well as ErrRefused.
func (w *Watcher) Step(ctx context.Context, model []G.ValueGrad) error {
	s, err := readStep(w.Cost, model)
	if err != nil {
		return err
	}
	number := w.History.Steps + 1
	if symptom := s.notFinite(); symptom != "" {
		settings := w.nextCheck(number)
		origin := w.traceNotFinite(ctx, settings, s)
		w.latest = settings.Empty().With(finding.New(finding.NotFinite, "%s %s", symptom, origin))
		return errors.Join(ErrRefused, failure.ErrNotFinite)
	}
	if w.Options.due(number) || s.incomplete() {
		w.latest = w.check(ctx, w.nextCheck(number), s)
		if w.latest.Verdict() == check.Fail {
			return ErrRefused
		}
	}
	return w.History.record(s, func() error { return w.apply(model) })
}

// Outcome returns the latest check, with the warnings on the training so far.
func (w *Watcher) Outcome() *check.Outcome {
	if w.latest == nil {
		return new(check.Outcome).With(finding.New(finding.NotChecked, "No step has been checked yet."))
	}
	return w.latest.With(w.History.warnings()...)
}

func (w *Watcher) apply(model []G.ValueGrad) error {
	var err error
	crash := failure.Catch(func() error {
		err = w.Solver.Step(model)
		return nil
	})
	if crash != nil {
		return failure.Crash("the solver %T panicked; check that it takes learnables of these shapes and dtypes: %w", w.Solver, crash)
	}
	return err
}

// nextCheck counts a check at a step, and returns its settings. Each has a seed of its own, so
// that the checks together cover more than one does.
func (w *Watcher) nextCheck(step int) check.Settings {
	s := w.Settings
	s.Seed += draw.Seed(w.Checks)
	switch {
	case live.RanOnLisp(w.Cost):
		s.Lisp = true
	case w.Cost.Deriv() != nil:
		s.Lisp = false
	}
	w.Checks++
	w.Checked = step
	return s
}
