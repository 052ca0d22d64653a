package loop

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
)

// Options are those that only a Watcher reads.
type Options struct {
	Every    int  // the steps between checks; 0 for the powers of two
	Summed   bool // the loop sums or edits gradients on purpose
	Clipped  bool // the loop clips them
	WarnOnly bool // a wrong step is applied all the same
}

// Watcher checks the steps of a solver. gradcheck.Watcher says how.
type Watcher struct {
	Solver   G.Solver
	Cost     *G.Node // nil to find it at each step
	Settings check.Settings
	Options  Options

	History History
	Checks  int            // how many full checks were made
	Checked int            // the step that Outcome is about
	shown   *check.Outcome // of that step

	spare     *step // an empty one, since making it anew is a fifth of the work on a small model's step
	schedule  schedule
	solver    solverFacts
	faults    map[string]int // how many times each has come, by its signature
	undecided int            // how many checks were inconclusive; -1 once one was not
}

// Fault is a step whose gradient is wrong or not finite.
type Fault struct {
	Step      int
	NotFinite bool
	Outcome   *check.Outcome
	// Times counts the steps that have had the same fault, this one included.
	Times int

	signature string
}

// refusal is a fault that has kept a group's steps from being applied, some times in a row.
type refusal struct {
	fault   Fault
	symptom symptomKind
	times   int
}

// Observer is called before each step of every Watcher, and its result afterwards, with the step's fault
// or nil. Only the gradcheck command sets it, while the program initialises.
var Observer = func(context.Context) (after func(*Watcher, *Fault)) { return func(*Watcher, *Fault) {} }

// Step tests the gradients of model, and lets the solver apply them unless there is a fault. With
// WarnOnly it does so even then. The error is the solver's, or says what is wrong with model.
func (w *Watcher) Step(ctx context.Context, model []G.ValueGrad) (*Fault, error) {
	after := Observer(ctx)
	fault, err := w.testAndApply(ctx, model)
	after(w, fault)
	return fault, err
}

func (w *Watcher) testAndApply(ctx context.Context, model []G.ValueGrad) (*Fault, error) {
	number := w.History.Steps + 1
	s := w.spare
	w.spare = nil
	if s == nil {
		s = new(step)
	}
	err := s.read(w.Cost, model)
	if err != nil && w.Options.WarnOnly {
		w.warnUnchecked(number, err)
		return nil, w.History.record(&step{}, func() error { return w.apply(model) })
	}
	if err != nil {
		return nil, err
	}
	w.solver.identify(w.Solver)

	var fault *Fault
	for k, pt := range s.Parts {
		w.recognise(k, pt)
		found := w.test(ctx, number, pt)
		if fault == nil {
			fault = found
		}
		if fault != nil && !w.Options.WarnOnly {
			return fault, nil
		}
	}
	if err := w.History.record(s, func() error { return w.apply(model) }); err != nil {
		return fault, err
	}
	for _, pt := range s.Parts {
		w.observeSolver(pt)
	}
	if !s.first.checked {
		s.empty()
		w.spare = s
	}
	return fault, nil
}

// recognise finds what the Watcher remembers of a step's k-th part, and what has changed since.
func (w *Watcher) recognise(k int, pt *part) {
	pt.group = w.schedule.groupOf(k, pt)
	if pt.group.tracks == nil {
		pt.group.tracks = w.History.tracksOf(k, pt)
	}
	if pt.Graph == nil {
		pt.state = &graphState{}
	} else {
		pt.state = pt.group.visit(pt)
	}
	pt.Cost = w.likelyCost(pt)
}

// test makes the cheap tests of a part, and a full check if one is called for.
func (w *Watcher) test(ctx context.Context, number int, pt *part) *Fault {
	g := pt.group
	if pt.state.evalSteps == 2 { // so a whole run has been made in eval mode
		w.warnOfEvalMode(number-1, pt)
	}
	// This comes before the cheap tests, so that a fault which they show again does not count as news.
	due := w.schedule.isDue(g, w.Options.period(number)) || g.isUnusual(pt.changes)

	pt.symptom = w.examine(pt)
	kind := pt.symptom.kind
	if kind != noSymptom {
		g.symptoms[kind]++
	}
	repeatsRefusal := g.refusal != nil && g.refusal.symptom == kind && !isRechecked(g.refusal.times+1)
	repeatsSymptom := g.refusal == nil && kind != noSymptom && !isRechecked(g.symptoms[kind])
	switch {
	case !due && repeatsRefusal:
		g.refusal.times++
		return w.count(g.refusal.fault, number)
	case !due && repeatsSymptom:
		return w.conclude(number, pt, w.Settings.Empty().With(pt.symptom.finding()))
	case due, g.refusal != nil, kind != noSymptom, g.isUnusual(pt.changes):
		return w.conclude(number, pt, w.check(ctx, number, pt))
	}
	return nil
}

// conclude remembers the outcome for a part, and returns its fault if it fails.
func (w *Watcher) conclude(number int, pt *part, outcome *check.Outcome) *Fault {
	w.show(number, outcome)
	if outcome.Verdict() != check.Fail {
		pt.group.refusal = nil
		pt.group.countHarmless(pt.changes)
		return nil
	}
	fault := Fault{NotFinite: pt.symptom.kind == notFinite, Outcome: outcome, signature: signatureOf(pt.symptom, outcome)}
	if !w.Options.WarnOnly {
		fault = pt.group.refuse(fault, pt.symptom.kind)
	}
	return w.count(fault, number)
}

// refuse notes that a step is refused. A loop that drops the error goes on to add up its gradients, so
// refusals in a row count as one fault whatever they show.
func (g *group) refuse(fault Fault, kind symptomKind) Fault {
	times := 1
	if g.refusal != nil {
		times += g.refusal.times
		fault.signature = g.refusal.fault.signature
	}
	g.refusal = &refusal{fault: fault, symptom: kind, times: times}
	return fault
}

// signatureOf returns a text that is the same for two faults that need not both be logged.
func signatureOf(sym symptom, outcome *check.Outcome) string {
	var ops []string
	for _, culprit := range outcome.Culprits {
		ops = append(ops, culprit.Op)
	}
	slices.Sort(ops)
	if len(ops) > 0 {
		return fmt.Sprint(slices.Compact(ops))
	}
	return fmt.Sprint(sym.kind)
}

// count returns a fault as that of a step, with the times that it has come.
func (w *Watcher) count(fault Fault, number int) *Fault {
	if w.faults == nil || len(w.faults) > maxGroups {
		w.faults = map[string]int{}
	}
	w.faults[fault.signature]++
	fault.Times = w.faults[fault.signature]
	fault.Step = number
	return &fault
}

// show makes an outcome the one to report. Once a wrong step has been applied, that stays, since no
// later step undoes it.
func (w *Watcher) show(number int, outcome *check.Outcome) {
	if w.Options.WarnOnly && w.shown != nil && w.shown.Verdict() == check.Fail {
		return
	}
	w.shown = outcome
	w.Checked = number
}

// Outcome returns the latest check, with the warnings on the training so far.
func (w *Watcher) Outcome() *check.Outcome {
	if w.shown == nil {
		unchecked := finding.New(finding.NotChecked, "No step has been checked yet.")
		return new(check.Outcome).With(unchecked).With(w.History.warnings()...)
	}
	return w.shown.With(w.History.warnings()...)
}

// check makes the full check of a part. A symptom fails it even if the check cannot tell or cannot be made.
func (w *Watcher) check(ctx context.Context, number int, pt *part) *check.Outcome {
	pt.checked = true
	sym := pt.symptom
	settings := w.Settings
	settings.Seed += draw.Seed(w.Checks) // so that the checks together cover more than one does
	w.schedule.count(pt.group)
	w.warnOfSolver(pt)

	var outcome *check.Outcome
	err := failure.Catch(func() (err error) {
		outcome, err = w.checkPart(ctx, settings, pt)
		return err
	})
	switch {
	case outcome != nil:
		w.Checks++
	case sym.kind == notFinite:
		return settings.Empty().With(finding.New(finding.NotFinite, "%s Its origin could not be traced: %v.", sym.text, err))
	case sym.kind != noSymptom:
		return settings.Empty().With(sym.finding())
	default:
		w.warnUnchecked(number, err)
		return settings.Empty().With(finding.New(finding.NotChecked, "The check could not be made: %v.", err))
	}

	if sym.kind != noSymptom && outcome.Verdict() == check.Inconclusive {
		outcome = outcome.With(sym.finding())
	}
	if pt.state.evalSteps == 1 && !pt.group.valuesMove { // or the mode may have changed after the run
		w.warnOfEvalMode(number, pt)
	}
	w.countUndecided(outcome)
	return w.History.takeIn(pt, outcome)
}

// checkPart returns an error in place of an outcome if no check can be made.
func (w *Watcher) checkPart(ctx context.Context, settings check.Settings, pt *part) (*check.Outcome, error) {
	if err := roomForCheck(pt); err != nil {
		return nil, err
	}
	if err := w.findCost(ctx, settings, pt); err != nil {
		return nil, err
	}
	settings = onItsMachine(settings, pt.Cost, pt.Nodes)
	reader := settings.NewReader()
	defer reader.Close()
	c, err := w.newStepCheck(settings, reader, pt)
	if err != nil {
		return nil, err
	}
	if pt.symptom.kind == notFinite {
		return c.traceNotFinite(ctx)
	}
	return c.judge(ctx)
}

func (w *Watcher) warnUnchecked(number int, err error) {
	w.History.warn(finding.UncheckedStep, "Step %d could not be checked, and was applied as it is: %v.", number, err)
}

// countUndecided warns if the first checks are all inconclusive. A few among others are normal.
func (w *Watcher) countUndecided(outcome *check.Outcome) {
	switch {
	case w.undecided < 0:
	case outcome.Verdict() != check.Inconclusive:
		w.undecided = -1
	default:
		w.undecided++
	}
	if w.undecided == patience {
		w.History.warn(finding.UncheckedStep, "The first %d checks were all inconclusive, so the gradient has not been "+
			"verified. %s", patience, whyUndecided(outcome))
	}
}

// whyUndecided returns the first reason that an inconclusive check gives.
func whyUndecided(outcome *check.Outcome) string {
	for _, f := range outcome.Findings {
		if f.Severity() == finding.Doubt {
			return f.Text
		}
	}
	for k, in := range outcome.Inputs {
		if outcome.InputVerdict(k) == check.Inconclusive {
			return fmt.Sprintf("For %s: %s", in.Name, outcome.Reason(k))
		}
	}
	return "No learnable could be compared."
}

func (w *Watcher) warnOfEvalMode(number int, pt *part) {
	w.History.warn(finding.EvalMode, "At step %d, training continues with %s in eval mode, after steps in train mode. "+
		"Making a machine with G.EvalMode sets the mode for every machine of the graph. Validate on a graph of its own, "+
		"or call SetTraining(true) on those ops afterwards, which resets a BatchNorm's statistics.",
		number, names(live.InEvalMode(pt.Graph)))
}

func (w *Watcher) apply(model []G.ValueGrad) error {
	var err error
	crash := failure.Catch(func() error {
		err = w.Solver.Step(model)
		return nil
	})
	if crash != nil {
		return failure.Crash("the solver %T panicked; check that it takes learnables of these shapes and dtypes: %w",
			w.Solver, crash)
	}
	return err
}
