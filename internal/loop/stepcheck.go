package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// stepCheck is the check of one step of training.
type stepCheck struct {
	settings check.Settings
	options  Options
	step     *step
	scene    scene
	reader   *graph.Reader
	program  *graph.Program // with the random draws of the last run
	recall   live.Recall
	shared   G.Nodes // the learnables whose gradient is an earlier one's memory
}

// newStepCheck reads the graph at a step.
func (w *Watcher) newStepCheck(settings check.Settings, reader *graph.Reader, s *step) (*stepCheck, error) {
	nodes, given := s.checkable()
	c := &stepCheck{settings: settings, options: w.Options, step: s, reader: reader}
	if adapter.IsGorgoniasSolver(w.Solver) { // it is known what those clear
		given, c.shared = asApplied(nodes, given)
	}
	c.scene = scene{cost: w.Cost, nodes: nodes, given: given, lisp: settings.Lisp, first: w.History.Steps == 0}
	return c, failure.Catch(func() (err error) {
		c.program, c.recall, err = live.ReadLastRun(reader, w.Cost, nodes)
		return err
	})
}

// check returns the outcome of a step's check, which is Inconclusive if none can be made.
func (w *Watcher) check(ctx context.Context, settings check.Settings, s *step) *check.Outcome {
	reader := settings.NewReader()
	defer reader.Close()
	var outcome *check.Outcome
	c, err := w.newStepCheck(settings, reader, s)
	if err == nil {
		outcome, err = w.judge(ctx, c)
	}
	if outcome != nil {
		return outcome
	}
	w.History.warn(finding.UncheckedStep, "Step %d could not be checked, and was applied as it is: %v.", w.Checked, err)
	return settings.Empty().With(finding.New(finding.NotChecked, "The check could not be made: %v.", err))
}

// judge checks the solver's gradients or, where the run that made them cannot be repeated, a copy's.
func (w *Watcher) judge(ctx context.Context, c *stepCheck) (*check.Outcome, error) {
	if w.Options.Summed {
		return c.checkCopy(ctx, "the loop sums them over batches that the graph no longer holds")
	}
	if why := cmp.Or(c.recall.Lost, w.unrepeatable); why != "" {
		return c.checkCopy(ctx, why)
	}
	outcome, err := c.checkGiven(ctx)
	if err != nil || len(outcome.Culprits) > 0 {
		return outcome, err
	}
	failed := outcome.Verdict() == check.Fail
	mayFailLater := c.scene.first && live.Suspect(c.program, c.settings.Lisp)
	if !failed && !mayFailLater {
		return outcome, nil
	}
	if err := c.survey(ctx); err != nil {
		return outcome, err
	}
	c.scene.trouble = c.investigate(ctx)
	if !failed {
		w.warnOfLaterSteps(c)
		return outcome.With(c.scene.overwrites()...), nil
	}
	// The comparison is void if the present values are not those that the run saw.
	w.unrepeatable = c.whyValuesMoved()
	if w.unrepeatable != "" {
		return c.checkCopy(ctx, w.unrepeatable)
	}
	return outcome.With(c.scene.causes(max(outcome.FirstFailing(), 0))...), nil
}

// warnOfLaterSteps tells what a rehearsal shows of the LispMachine's steps after a right first one.
func (w *Watcher) warnOfLaterSteps(c *stepCheck) {
	later := slices.Concat(c.scene.trouble.causes, c.scene.trouble.warnings)
	if c.settings.Lisp && len(later) > 0 {
		w.History.warn(finding.FragileRun, "%s", later[0])
	}
}

// whyValuesMoved says why a right loop may fail a check at the present values; "" if nothing shows that.
func (c *stepCheck) whyValuesMoved() string {
	if !c.scene.stale() {
		return ""
	}
	if n := c.step.steppedElsewhere(); n != nil {
		return fmt.Sprintf("another solver has moved %s since the run", live.LabelOf(n))
	}
	if c.recall.Doubtful != "" {
		return fmt.Sprintf("the draw that %s made cannot be recovered", c.recall.Doubtful)
	}
	if c.scene.trouble.overwritesData && len(c.scene.trouble.causes) == 0 {
		return "the run overwrites its batch"
	}
	return ""
}

// checkGiven checks the gradients that the solver gets.
func (c *stepCheck) checkGiven(ctx context.Context) (*check.Outcome, error) {
	if c.options.Clipped {
		if err := c.survey(ctx); err != nil {
			return nil, err
		}
		c.scene.given = unclip(c.scene.given, c.scene.copy.Grads)
	}
	spec := c.settings.OfCost(c.program)
	spec.Source = verify.Given(c.scene.given)
	return check.Run(ctx, spec)
}

// checkCopy checks the graph as CheckGraph does, and the solver's gradients as far as they can be.
func (c *stepCheck) checkCopy(ctx context.Context, why string) (*check.Outcome, error) {
	outcome, err := CheckGraph(ctx, c.settings, c.scene.cost, c.scene.nodes)
	if outcome == nil {
		return nil, err
	}
	outcome = outcome.With(finding.New(finding.CopyChecked,
		"A copy of the graph was checked, and not the solver's own gradients: %s.", why))
	editsAllowed := c.options.Summed || c.options.Clipped
	if outcome.Verdict() == check.Fail || !c.scene.anyIrregular(editsAllowed) {
		return outcome, err
	}
	if c.survey(ctx) != nil {
		return outcome, err
	}
	if k := c.scene.tampered(editsAllowed); k >= 0 {
		symptom := finding.New(finding.SolverGradient, "The solver does not get the gradient that the run computed.")
		cause := finding.New(finding.SolverGradient, "%s", c.scene.uncomputed(k))
		outcome = outcome.With(symptom.OnInput(k), cause)
	}
	return outcome, err
}

// survey fills in the scene with what a copy gives and what the graph shows, once.
func (c *stepCheck) survey(ctx context.Context) error {
	if c.scene.copy != nil {
		return nil
	}
	run, err := runCopy(ctx, c.settings.OfCost(c.program))
	if err != nil {
		return err
	}
	c.scene.copy = run
	c.scene.wiring = live.WiringOf(c.program, c.scene.cost, c.scene.nodes, c.settings.Lisp)
	c.scene.wiring.Conflated = c.shared
	return nil
}

func (c *stepCheck) investigate(ctx context.Context) trouble {
	return investigate(ctx, c.reader, c.scene.cost, c.scene.nodes, c.settings.Lisp)
}

// traceNotFinite says where the NaN or infinity in a step's gradients comes from.
func (w *Watcher) traceNotFinite(ctx context.Context, settings check.Settings, s *step) string {
	reader := settings.NewReader()
	defer reader.Close()
	var origin string
	c, err := w.newStepCheck(settings, reader, s)
	if err == nil {
		origin, err = c.firstNonFinite(ctx)
	}
	if err != nil {
		return fmt.Sprintf("Its origin could not be traced: %v.", err)
	}
	if origin != "" {
		return origin
	}
	if faults := c.investigate(ctx).faults(); len(faults) > 0 {
		return faults[0].Text
	}
	origin = "A copy of the graph gives finite gradients at the present values, so it comes from an earlier run or " +
		"from code that changed the gradient. Gradients add up until they are cleared: after a refused step, call " +
		"G.ZeroValue on each."
	if c.recall.Lost != "" {
		origin += fmt.Sprintf(" It may also be this run's own, since %s.", c.recall.Lost)
	}
	return origin
}

// firstNonFinite says where a copy of the graph first makes a NaN or an infinity; "" if it makes none.
func (c *stepCheck) firstNonFinite(ctx context.Context) (string, error) {
	job, err := c.settings.OfCost(c.program).Job()
	if err != nil {
		return "", err
	}
	return check.Await(ctx, func() (string, error) { return backprop.FirstNonFinite(ctx, c.program, job), nil })
}
