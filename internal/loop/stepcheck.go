package loop

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// stepCheck is the full check of one part of a step.
//
// It compares the solver's gradients with differences at the present values. That comparison is void
// if the run cannot be repeated from those values. Then a copy's gradients are checked in their place,
// and the solver's fail only on evidence that does not depend on the values.
type stepCheck struct {
	settings check.Settings
	options  Options
	history  *History
	part     *part

	reader  *graph.Reader
	program *graph.Program // with the random draws of the last run
	recall  live.Recall

	// judged are the gradients to check, for each of the part's nodes. For a loop that edits them on
	// purpose, they are those that the run computed, if the graph still holds them all.
	judged   []G.Value
	unedited bool
	// oldMachine says that the machine was made before Repair.
	oldMachine bool

	// These are filled in when they are needed.
	copy      *backprop.Result // of a copy at the present values
	wiring    live.Wiring
	trouble   *trouble
	leftovers *live.Leftovers
}

func (w *Watcher) newStepCheck(settings check.Settings, reader *graph.Reader, pt *part) (*stepCheck, error) {
	program, recall, err := live.ReadLastRun(reader, pt.Cost, pt.Nodes)
	if err != nil {
		return nil, err
	}
	c := &stepCheck{
		settings:   settings,
		options:    w.Options,
		history:    &w.History,
		part:       pt,
		reader:     reader,
		program:    program,
		recall:     recall,
		judged:     gradientsOf(pt.checkable()),
		oldMachine: !settings.Lisp && live.MachineIsOld(pt.Cost, pt.Nodes),
	}
	for _, n := range w.clearedTooSoon(pt) {
		k := slices.Index(pt.Nodes, n)
		c.judged[k] = values.FormOf(c.judged[k]).Zero()
	}
	if (w.Options.Summed || w.Options.Clipped) && pt.symptom.kind == noSymptom {
		c.judgeUnedited()
	}
	return c, nil
}

// judgeUnedited takes the gradients that the run computed in place of the solver's, if it can.
func (c *stepCheck) judgeUnedited() {
	overwritten := live.Overwritten(c.part.Graph)
	var computed []G.Value
	for _, p := range c.part.checkable() {
		if p.Computed == nil || overwritten[p.Node.Deriv()] {
			return
		}
		computed = append(computed, p.Computed)
	}
	c.judged = computed
	c.unedited = true
}

// judge returns the outcome of the check. It is nil if none could be made.
func (c *stepCheck) judge(ctx context.Context) (*check.Outcome, error) {
	if why := c.whyKnownVoid(ctx); why != "" {
		return c.checkCopy(ctx, why)
	}
	outcome, err := c.checkJudged(ctx)
	if err != nil {
		return outcome, err
	}
	if outcome.Verdict() != check.Fail {
		return c.withRemarks(ctx, outcome), nil
	}
	if statesItsCause(outcome) {
		return outcome, nil
	}
	if err := c.survey(ctx); err != nil {
		return outcome, nil // the gradient is wrong, whatever the cause
	}
	if why := c.whyVoid(ctx); why != "" {
		return c.checkCopy(ctx, why)
	}
	if causes := c.causes(ctx, outcome); len(causes) > 0 {
		return outcome.With(causes...), nil
	}
	if learnable, changed := c.unrecordedInput(outcome); changed != nil {
		return c.leaveOpen(ctx, learnable, changed)
	}
	return outcome.With(inLoop(c.loopEvidence(max(outcome.FirstFailing(), 0)))...), nil
}

// statesItsCause reports whether a check that fails has found the fault in the graph's own ops.
func statesItsCause(outcome *check.Outcome) bool {
	return len(outcome.Culprits) > 0 || outcome.BreaksRule() || outcome.Has(finding.KinksMeet)
}

const valuesMoved = "the present values do not give the last run's results, as when a weight or the batch changes " +
	"between the run and the step"

// whyKnownVoid says why the solver's gradients need not even be compared; "" if they must be.
func (c *stepCheck) whyKnownVoid(ctx context.Context) string {
	// A comparison that fails costs far more than the forward pass which foresees that.
	mayHaveMoved := c.part.group.valuesMove || c.part.changes[newModes] || c.part.symptom.kind != noSymptom
	c.part.group.valuesMove = false
	switch {
	case c.options.Summed && !c.unedited && !c.part.allZero():
		return "the loop sums them over batches that the graph no longer holds"
	case c.recall.Lost != "":
		return c.recall.Lost
	case c.part.changes[laterRun]:
		c.part.group.valuesMove = true
		return "another machine has run the graph since the run that made them"
	case mayHaveMoved && c.forwardDiffers(ctx):
		return c.whyVoid(ctx)
	}
	return ""
}

// whyVoid says why a right gradient may fail at the present values; "" if nothing shows that.
func (c *stepCheck) whyVoid(ctx context.Context) string {
	moved := c.forwardDiffers(ctx)
	if c.oldMachine || !moved && !c.ranForwardAgain(ctx) {
		return ""
	}
	rehearsed := c.rehearse(ctx)
	if len(rehearsed.faults()) > 0 { // the run itself gives other results than its ops would
		return ""
	}
	c.part.group.valuesMove = true
	switch {
	case !moved:
		return "the forward pass has been run again since the backward pass"
	case c.part.lastCost() == nil:
		return "the graph does not hold the last run's results"
	case c.recall.Doubtful != "":
		return fmt.Sprintf("the draw that %s made cannot be recovered", c.recall.Doubtful)
	case rehearsed.overwritesData:
		return "the run overwrites its batch"
	}
	return valuesMoved
}

func (c *stepCheck) forwardDiffers(ctx context.Context) bool {
	return c.readLeftovers(ctx) != nil && c.leftovers.ForwardDiffers()
}

// readLeftovers makes a forward pass at the present values, once. It returns nil if that fails, which
// the check then reports.
func (c *stepCheck) readLeftovers(ctx context.Context) *live.Leftovers {
	if c.leftovers == nil {
		c.leftovers, _ = check.Await(ctx, func() (*live.Leftovers, error) { return live.ReadLeftovers(ctx, c.program) })
	}
	return c.leftovers
}

// ranForwardAgain reports whether the forward results are of the present values, and the backward
// results of others.
func (c *stepCheck) ranForwardAgain(ctx context.Context) bool {
	if c.settings.Lisp {
		return live.RanForwardOnly(c.part.Cost) && !c.part.allZero()
	}
	if c.mayBeOutdated() || c.leftovers == nil {
		return false
	}
	differs, err := check.Await(ctx, func() (bool, error) {
		return c.leftovers.BackwardDiffers(ctx, gradientsOf(c.part.Params)), nil
	})
	return err == nil && differs
}

// mayBeOutdated reports whether the machine may be older than a repair. Its results then look like
// those of a forward pass that was run again, so a repaired graph must pass once to rule that out.
func (c *stepCheck) mayBeOutdated() bool {
	return live.WasRepaired(c.part.Graph) && !c.part.group.verified
}

// checkJudged compares the solver's gradients with differences.
func (c *stepCheck) checkJudged(ctx context.Context) (*check.Outcome, error) {
	if c.options.Clipped && !c.unedited && !c.oldMachine && c.part.symptom.kind == noSymptom {
		if err := c.survey(ctx); err != nil {
			return nil, err
		}
		c.judged = unclip(c.judged, c.copy.Grads)
	}
	spec := c.settings.OfCost(c.program)
	spec.Source = verify.Given(c.judged)
	return check.Run(ctx, spec)
}

// withRemarks adds to a comparison that did not fail what the step shows besides.
func (c *stepCheck) withRemarks(ctx context.Context, outcome *check.Outcome) *check.Outcome {
	if c.oldMachine {
		c.history.warn(finding.OldMachine, "%s", oldMachineText)
	}
	if outcome.Verdict() == check.Pass && !c.part.allZero() {
		c.part.group.verified = true
	}
	isFirst := c.part.group.steps == 0 || c.part.changes[newGraph] || c.part.changes[editedGraph]
	if !isFirst || c.part.group.isRoutine(newGraph) || !live.Suspect(c.program, c.settings.Lisp) {
		return outcome
	}
	// A first step can be right, and leave behind what makes the next one wrong.
	rehearsed := c.rehearse(ctx)
	later := slices.Concat(rehearsed.causes, rehearsed.warnings)
	if c.settings.Lisp && len(later) > 0 {
		c.history.warn(finding.FragileRun, "%s", later[0])
	}
	return outcome.With(c.overwrites(ctx)...)
}

// checkCopy checks the graph as CheckGraph does, and the solver's gradients as far as they can be.
func (c *stepCheck) checkCopy(ctx context.Context, why string) (*check.Outcome, error) {
	settings := c.settings
	if c.part.state.evalSteps == 1 && c.part.group.valuesMove { // the run may have been made before the switch
		training := true
		settings.Training = &training
	}
	c.reader.Close() // it may hold the ops in another mode
	outcome, err := CheckGraph(ctx, settings, c.part.Cost, c.part.Nodes)
	if outcome == nil {
		return nil, err
	}
	outcome = outcome.With(finding.New(finding.CopyChecked,
		"A copy of the graph was checked, and not the solver's own gradients: %s.", why))
	if outcome.Verdict() == check.Fail {
		return outcome, err
	}
	c.wiring = live.WiringOf(c.program, c.part.Cost, c.part.Nodes, c.settings.Lisp)
	if c.history.Steps == 0 && len(c.rootsThatRan()) > 0 {
		c.history.warn(finding.SecondRoot, otherRootsText, names(c.rootsThatRan()))
	}
	k, cause := c.provenFault(ctx)
	if cause == "" {
		return outcome, err
	}
	symptom := finding.New(finding.SolverGradient, "The solver does not get the gradient of one run of this graph.")
	return outcome.With(symptom.OnInput(k), finding.New(finding.SolverGradient, "%s", cause)), err
}

// survey finds what a copy gives and what the graph shows, once.
func (c *stepCheck) survey(ctx context.Context) error {
	if c.copy != nil {
		return nil
	}
	run, err := runCopy(ctx, c.settings.OfCost(c.program))
	if err != nil {
		return err
	}
	c.copy = run
	c.wiring = live.WiringOf(c.program, c.part.Cost, c.part.Nodes, c.settings.Lisp)
	return nil
}

// rehearse finds what goes wrong when the whole graph is run, once.
func (c *stepCheck) rehearse(ctx context.Context) *trouble {
	if c.trouble != nil {
		return c.trouble
	}
	c.trouble = &trouble{}
	if !c.forwardDiffers(ctx) || live.Suspect(c.program, c.settings.Lisp) {
		*c.trouble = investigate(ctx, c.reader, c.part.Cost, c.part.Nodes, c.settings.Lisp)
	}
	return c.trouble
}

// traceNotFinite says where the NaN or infinity in a step's gradients comes from.
func (c *stepCheck) traceNotFinite(ctx context.Context) (*check.Outcome, error) {
	job, err := c.settings.OfCost(c.program).Job()
	if err != nil {
		return nil, err
	}
	type origin struct {
		text string
		site callsite.Site
	}
	found, err := check.Await(ctx, func() (origin, error) {
		return origin{
			text: diagnose.NonFiniteOrigin(ctx, c.program, job),
			site: diagnose.NonFiniteSite(ctx, c.program, job),
		}, nil
	})
	if err != nil {
		return nil, err
	}
	if found.text == "" {
		found.text = c.originOutsideOps(ctx)
	}
	outcome := c.settings.Empty().With(finding.New(finding.NotFinite, "%s %s", c.part.symptom.text, found.text))
	outcome.Origin = found.site
	return outcome, nil
}

// originOutsideOps says what is known of a NaN or an infinity that a copy of the graph does not make.
func (c *stepCheck) originOutsideOps(ctx context.Context) string {
	if c.oldMachine {
		return oldMachineText
	}
	if faults := c.rehearse(ctx).faults(); len(faults) > 0 {
		return faults[0].Text
	}
	origin := "A copy of the graph gives finite gradients at the present values, so it comes from an earlier run or " +
		"from code that changed the gradient. Gradients add up until they are cleared: after a refused step, call " +
		"G.ZeroValue on each."
	switch {
	case c.recall.Lost != "":
		return origin + fmt.Sprintf(" It may also be this run's own, since %s.", c.recall.Lost)
	case c.forwardDiffers(ctx):
		return origin + fmt.Sprintf(" It may also be this run's own, since %s.", valuesMoved)
	}
	return origin
}
