package gradcheck

import (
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
	loop   loop.Watcher
	cfg    *config
	err    error // what is wrong with the arguments of Watch
	errors int   // how many times Step has returned that, or an error of the solver's
}

var _ G.Solver = (*Watcher)(nil)

// Watch wraps the solver of a loop that minimises cost, on either machine. It is the only change
// that the loop needs:
//
//	solver = gradcheck.Watch(solver, cost)
//
// If cost is nil, the Watcher finds it on each step from the learnables' graph. It then serves
// several graphs, or a graph or a cost that is new on every step.
//
// On every step it makes cheap tests: for NaN and Inf, and that the solver gets the gradient which
// the last run computed. On steps 1, 2, 4, 8 and so on, or as [WithEvery] says, it compares the
// gradients with differences. It does so at once when the learnables, the graph or an op's mode
// change. A right loop gives the same weights with it as without, bit for bit.
//
// Each finding is logged once, when it first appears; see [WithLogger] and [WarnOnly]. A loop that
// changes its gradients on purpose says so with [WithSummedGradients] or [WithClippedGradients].
// The options for tolerances, seed, context, limits and progress apply to each check. The machine
// and the ops' modes are read from the graph. An error in the arguments is returned by Step.
func Watch(solver G.Solver, cost *G.Node, opts ...Option) *Watcher {
	w := &Watcher{loop: loop.Watcher{Solver: solver, Cost: cost}}
	w.cfg, w.err = configureAndLog(verbWatch, opts)
	switch {
	case w.err != nil:
		w.cfg = defaultConfig(verbWatch)
	case failure.IsNil(solver):
		w.err = failure.BadInput("the solver is nil; pass the one that you train with, such as G.NewAdamSolver()")
	case cost != nil:
		w.err = graph.ValidateCost(cost)
	}
	w.loop.Settings = w.cfg.check
	w.loop.Options = w.cfg.watch
	return w
}

// Solver returns the solver that the Watcher wraps. Gorgonia's options do nothing to a wrapper, so
// apply them to this:
//
//	G.WithLearnRate(rate)(watcher.Solver())
func (w *Watcher) Solver() G.Solver {
	if w == nil {
		return nil
	}
	return w.loop.Solver
}

// Step checks the gradients of model, and then lets the solver apply them.
//
// If one is wrong it returns [ErrWrongGradient], with the faulty op, the mistake in the loop, or
// the evidence if no cause could be verified, in several lines as [Report.Err] gives them.
// If one holds a NaN or an infinity it returns [ErrNotFinite], with the op that made it. The weights
// and the gradients then stay as they were, and the step does not count. A check that is
// inconclusive, or cannot be made, never stops training.
func (w *Watcher) Step(model []G.ValueGrad) error {
	if w == nil || w.cfg == nil {
		return failure.BadInput("the Watcher has no solver; make one with Watch")
	}
	if w.err != nil {
		w.logError(w.err)
		return w.err
	}
	fault, err := w.loop.Step(w.cfg.ctx, model)
	w.logNews()
	if fault != nil {
		w.logFault(fault)
	}
	if fault != nil && !w.cfg.watch.WarnOnly {
		return w.errorOf(fault)
	}
	if err != nil {
		w.logError(err)
	}
	return err
}

// errorOf returns the error that tells of a fault.
func (w *Watcher) errorOf(fault *loop.Fault) error {
	kind := ErrWrongGradient
	if fault.NotFinite {
		kind = ErrNotFinite
	}
	return w.cfg.newReport(fault.Outcome).explain(fmt.Errorf("%w at step %d", kind, fault.Step))
}

// Report returns the latest check, with the warnings on the training so far. With [WarnOnly],
// it is the first check that failed, if any has. It is never nil: before the first step it is
// Inconclusive.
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

// String returns plain text of at most 30 lines. It starts with the verdict of the latest check, its
// cause and the warnings. The cost follows, with each learnable's gradient norm and size of update.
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
		Failed:      report.Verdict == render.Fail,
		WarnOnly:    w.loop.Options.WarnOnly,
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
// checks steps 1, 2, 4, 8 and so on. It makes its cheap tests on every step either way.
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
// checks the gradient of that batch, and that the solver gets a gradient at all.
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

// WarnOnly makes a [Watcher] log a wrong or non-finite gradient, and apply the step all the same.
// Step then returns only the solver's own errors, and those in the arguments of [Watch].
func WarnOnly() Option {
	return option("WarnOnly", []verb{verbWatch}, func(cfg *config) error {
		cfg.watch.WarnOnly = true
		return nil
	})
}
