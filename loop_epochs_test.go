package gradcheck_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Random loops with epochs, validation and edits are run on a real TapeMachine, under a Watcher with
// the default schedule. A step is right if the solver gets the gradient of the training run's batch
// and weights, as differences of a plain Go function give it.

var loopEpochs = flag.Int("loop.epochs", 40, "how many random loops with epochs to run")

// epochLoop is a random graph with its machine.
type epochLoop struct {
	*randomLoop
	t      *testing.T
	vm     G.VM
	solved G.Nodes // the learnables that the solver gets
	noRun  bool    // the next step lacks its Reset
	// secondRun says that the graph's last run was that of a second machine, and its gradients are still there.
	secondRun bool
}

// habit is something that a loop does, on each step or at the end of some epochs.
type habit struct {
	name      string
	afterStep bool // and not between the run and the step
	needsDual bool // without BindDualValues it replaces the gradient, or leaves no evidence
	do        func(l *epochLoop)
}

var rightHabits = []habit{
	{name: "weight decay by hand", do: func(l *epochLoop) {
		for _, n := range l.learnables {
			addScaled(n.Value(), -math.Pow(10, -1-6*l.rng.Float64()), n.Value())
		}
	}},
	{name: "a prefetched batch", do: (*epochLoop).nextBatch},
	{name: "a prediction", do: func(l *epochLoop) { l.runForward(l.recent().node) }},
	{name: "a validation cost", do: func(l *epochLoop) { l.runForward(l.cost) }},
	{name: "validation on a second machine", afterStep: true, do: func(l *epochLoop) {
		l.nextBatch()
		must(l.t, G.NewTapeMachine(l.g).RunAll())
		l.secondRun = true
	}},
	{name: "validation, and then clearing", afterStep: true, do: func(l *epochLoop) {
		l.validate()
		clearGradients(l.learnables)
	}},
	{name: "a new machine", afterStep: true, needsDual: true, do: func(l *epochLoop) {
		l.vm = G.NewTapeMachine(l.g, G.BindDualValues(l.learnables...))
	}},
}

var wrongHabits = []habit{
	{name: "validation", afterStep: true, do: (*epochLoop).validate},
	{name: "no Reset", afterStep: true, do: func(l *epochLoop) { l.noRun = true }},
	{name: "a prediction on the training machine", needsDual: true, do: (*epochLoop).validate},
	{name: "clearing too soon", do: func(l *epochLoop) { clearGradients(l.solved) }},
	{name: "scaling", needsDual: true, do: func(l *epochLoop) {
		addScaled(gradientOf(l.solved[0]), 4*l.rng.Float64()-3, gradientOf(l.solved[0]))
	}},
	{name: "an edit of one element", needsDual: true, do: func(l *epochLoop) {
		values.Floats(gradientOf(l.solved[0]))[l.rng.IntN(4)] = l.rng.NormFloat64() / 10
	}},
	{name: "weight decay in the gradient", needsDual: true, do: func(l *epochLoop) {
		addScaled(gradientOf(l.solved[0]), 0.1, l.solved[0].Value())
	}},
}

func (l *epochLoop) nextBatch() { must(l.t, G.Let(l.x, tape64.value(l.draw(4), 2, 2))) }

func (l *epochLoop) run() {
	l.vm.Reset()
	must(l.t, l.vm.RunAll())
	l.secondRun = false
}

func (l *epochLoop) validate() {
	for range 1 + l.rng.IntN(3) {
		l.nextBatch()
		l.run()
	}
}

func (l *epochLoop) runForward(n *G.Node) {
	l.nextBatch()
	if n.Op() != nil && l.g.SubgraphRoots(l.cost).Has(n.ID()) {
		must(l.t, G.NewTapeMachine(l.g.SubgraphRoots(n)).RunAll())
	}
}

// newEpochLoop returns nil for a graph that is wrong by itself, which the other tests cover.
func newEpochLoop(t *testing.T, seed uint64) *epochLoop {
	l := &epochLoop{randomLoop: newRandomLoop(seed, gradcheck.Tape), t: t}
	l.solved = l.learnables
	l.nextBatch()
	grad(t, l.cost, l.learnables...)
	if l.ordinary {
		return l
	}
	if slices.ContainsFunc(l.story, func(line string) bool { return strings.Contains(line, "Reshape") }) {
		return nil // what it corrupts differs from one subgraph to the next
	}
	r, err := gradcheck.CheckGraph(l.cost, l.learnables)
	if err != nil || r.Verdict != pass || len(r.Warnings) > 0 {
		return nil
	}
	return l
}

// trainingRun runs the machine on a new batch, and returns the true gradient if there is any telling.
func (l *epochLoop) trainingRun() (want numbers, ok bool) {
	l.nextBatch()
	if !l.noRun {
		l.run()
	}
	l.noRun = false
	l.batch = slices.Clone(values.Floats(l.x.Value()))
	l.weights = slices.Concat(values.Floats(l.learnables[0].Value()), values.Floats(l.learnables[1].Value()))
	want, ok = l.gradient()
	if !ok {
		return nil, false
	}
	return want[:4*len(l.solved)], true
}

// distance returns the largest error in the solver's gradients, relative to the largest true element.
func (l *epochLoop) distance(want numbers) (worst float64) {
	size := 0.01 + max(slices.Max(want), -slices.Min(want))
	for k, n := range l.solved {
		for i, got := range values.Floats(gradientOf(n)) {
			worst = max(worst, math.Abs(got-want[4*k+i])/size)
		}
	}
	return worst
}

// plan is what one loop does.
type plan struct {
	dual, nilCost, byHand bool
	epoch                 int
	eachStep, atEpochEnd  []habit
}

func (l *epochLoop) drawPlan() plan {
	p := plan{dual: l.rng.IntN(5) > 0, nilCost: l.rng.IntN(2) == 0, byHand: l.rng.IntN(5) == 0, epoch: 3 + l.rng.IntN(7)}
	for _, h := range rightHabits {
		if h.needsDual && !p.dual {
			continue
		}
		switch l.rng.IntN(8) {
		case 0:
			p.eachStep = append(p.eachStep, h)
		case 1:
			p.atEpochEnd = append(p.atEpochEnd, h)
		}
	}
	if h := wrongHabits[l.rng.IntN(len(wrongHabits))]; l.rng.IntN(3) > 0 && (p.dual || !h.needsDual) {
		p.atEpochEnd = append(p.atEpochEnd, h)
	}
	return p
}

func (l *epochLoop) act(p plan, step int, afterStep bool) {
	habits := p.eachStep
	if step%p.epoch == 0 {
		habits = slices.Concat(habits, p.atEpochEnd)
	}
	for _, h := range habits {
		if h.afterStep == afterStep {
			l.story = append(l.story, fmt.Sprint(h.name, " at step ", step))
			h.do(l)
		}
	}
}

// train runs the loop, which skips the batch of a refused step, and counts its steps in tally.
func (l *epochLoop) train(p plan, tally map[string]int) error {
	const steps = 24
	l.vm = G.NewTapeMachine(l.g, G.BindDualValues(l.learnables...))
	if !p.dual {
		l.vm = G.NewTapeMachine(l.g)
	}
	if p.byHand {
		l.solved = l.learnables[:1]
	}
	cost := l.cost
	if p.nilCost {
		cost = nil
	}
	w := gradcheck.Watch(descent(0.02), cost, quiet)

	for step := 1; step <= steps; step++ {
		want, ok := l.trainingRun()
		if !ok {
			return nil
		}
		l.act(p, step, false)
		distance := l.distance(want)
		if p.byHand {
			addScaled(l.learnables[1].Value(), -0.02, gradientOf(l.learnables[1]))
			clearGradients(l.learnables[1:])
		}
		err := w.Step(G.NodesToValueGrads(l.solved))
		// See TestAMissingResetCanLeaveTheGraphOfARightLoop.
		cannotBeSeen := l.secondRun && !p.dual
		l.secondRun = false
		switch {
		case cannotBeSeen && distance > 1e-5 && err == nil:
			tally["wrong steps that were applied, since they leave the graph of a right loop"]++
		case distance < 1e-7 && err != nil:
			return fmt.Errorf("step %d is right: %w", step, err)
		case distance > 1e-5 && !errors.Is(err, gradcheck.ErrWrongGradient):
			return fmt.Errorf("step %d is off by %.2g, and was not refused:\n%v", step, distance, w)
		}
		tally[fmt.Sprintf("steps that are right=%v refused=%v", distance < 1e-7, err != nil)]++
		if err != nil {
			clearGradients(l.learnables)
		}
		l.act(p, step, true)
	}
	return nil
}

// sharesGradients reports whether a solver would need BindDualValues for the graph's own sake.
func (l *epochLoop) sharesGradients() bool {
	return l.learnables[0].Deriv() == l.learnables[1].Deriv()
}

func TestWatchAgainstLoopsWithEpochs(t *testing.T) {
	tally := map[string]int{}
	for seed := *loopSeed; tally["loops"] < *loopEpochs; seed++ {
		l := newEpochLoop(t, seed)
		if l == nil {
			continue
		}
		p := l.drawPlan()
		p.dual = p.dual || l.sharesGradients()
		tally["loops"]++
		if !p.dual {
			tally["loops without BindDualValues"]++
		}
		if err := l.train(p, tally); err != nil {
			t.Errorf("seed %d, dual=%v, by hand=%v: %s\n%v", seed, p.dual, p.byHand, strings.Join(l.story, "; "), err)
		}
	}
	t.Log(tally)
	if tally["steps that are right=false refused=true"] == 0 {
		t.Error("no step was wrong")
	}
}
