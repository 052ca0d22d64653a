package gradcheck

import (
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/render"
)

// Watcher is a G.Solver that checks the gradients which it is given before it hands them to
// another solver. Like Gorgonia's solvers, it is for one goroutine at a time.
type Watcher struct {
	loop loop.Watcher
	cfg  *config
	err  error // what is wrong with the arguments of Watch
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
	if failure.IsNil(solver) {
		return &Watcher{err: failure.BadInput("the solver is nil; pass the one that you train with, such as G.NewAdamSolver()")}
	}
	cfg, err := configure(verbWatch, opts)
	if err != nil {
		return &Watcher{err: err}
	}
	if err := graph.ValidateCost(cost); err != nil {
		return &Watcher{err: err}
	}
	return &Watcher{cfg: cfg, loop: loop.Watcher{Solver: solver, Cost: cost, Settings: cfg.check, Options: cfg.watch}}
}

// Step checks the gradients of model, and then lets the solver apply them.
//
// If one is wrong it returns [ErrWrongGradient], with the faulty op or the likely mistake in the
// loop. If one holds a NaN or an infinity it returns [ErrNotFinite], with the op that made it.
// The weights and the gradients then stay as they were, and the step does not count. A check that
// is inconclusive, or cannot be made, never stops training.
func (w *Watcher) Step(model []G.ValueGrad) error {
	if w != nil && w.err != nil {
		return w.err
	}
	if w == nil || w.cfg == nil {
		return failure.BadInput("the Watcher has no solver; make one with Watch")
	}
	err := w.loop.Step(w.cfg.ctx, model)
	if !errors.Is(err, loop.ErrRefused) {
		return err
	}
	report := w.Report()
	if errors.Is(err, ErrNotFinite) {
		return fmt.Errorf("%w at step %d. %s", ErrNotFinite, w.loop.Checked, render.OneLine(report.Problems[0]))
	}
	return report.errorAt(fmt.Sprint(" at step ", w.loop.Checked))
}

// Report returns the latest check, with the warnings on the training so far. It is never nil:
// before the first step it is Inconclusive.
func (w *Watcher) Report() *Report {
	if w == nil {
		w = new(Watcher)
	}
	outcome := w.loop.Outcome()
	if w.err != nil {
		outcome = new(check.Outcome).With(finding.New(finding.NotChecked, "No step can be checked: %v.", w.err))
	}
	if w.cfg == nil {
		return new(config).newReport(outcome)
	}
	return w.cfg.newReport(outcome)
}

// String returns the training so far as plain text: the cost, each learnable's gradient norm and
// size of update, and the latest check with the warnings.
func (w *Watcher) String() string { return w.describe().Text() }

// HTML returns what String does as a fragment of HTML, with curves of the cost, the gradients'
// norms and the sizes of the updates. gophernotes shows it by itself. Like [Report.HTML], it has
// no script and loads nothing.
func (w *Watcher) HTML() string { return w.describe().HTML() }

// describe returns the description from which the text and the HTML are made.
func (w *Watcher) describe() *render.Training {
	report := w.Report().describe()
	if w == nil {
		return &render.Training{Missing: true, Report: report}
	}
	page := &render.Training{
		Steps:       w.loop.History.Steps,
		Cost:        describeCurve(&w.loop.History.Cost),
		Checks:      w.loop.Checks,
		CheckedStep: w.loop.Checked,
		Refused:     report.Verdict == render.Fail,
		Report:      report,
	}
	for _, track := range w.loop.History.Tracks {
		page.Learnables = append(page.Learnables, render.Learnable{
			Name:     track.Name,
			Gradient: describeCurve(&track.Gradient),
			Update:   describeCurve(&track.Update),
		})
	}
	return page
}

func describeCurve(c *loop.Curve) render.Curve {
	return render.Curve{Steps: c.Steps, Values: c.Values, First: c.First, Last: c.Last}
}

// WithEvery makes a [Watcher] check steps 1, 1+steps, 1+2·steps and so on. By default it
// checks steps 1, 2, 4, 8 and so on. It looks for NaN and Inf on every step either way.
func WithEvery(steps int) Option {
	return option("WithEvery", []verb{verbWatch}, func(cfg *config) error {
		if steps < 1 {
			return failure.BadInput("WithEvery(%d) is out of range; give 1 or more steps", steps)
		}
		cfg.watch.Every = steps
		return nil
	})
}

// WithSummedGradients tells a [Watcher] that the loop sums or averages gradients over several
// batches, or edits them in some other way. The graph holds only the last batch, so the Watcher
// checks a copy's gradient on that batch, and that the solver gets a gradient at all.
func WithSummedGradients() Option {
	return option("WithSummedGradients", []verb{verbWatch}, func(cfg *config) error {
		cfg.watch.Summed = true
		return nil
	})
}

// WithClippedGradients tells a [Watcher] that the loop clips gradients before the step. Each may
// then be the right one scaled down, or with its elements cut to a range about 0; any other still
// fails. A solver's own G.WithClip needs no option.
func WithClippedGradients() Option {
	return option("WithClippedGradients", []verb{verbWatch}, func(cfg *config) error {
		cfg.watch.Clipped = true
		return nil
	})
}
