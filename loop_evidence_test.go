package gradcheck_test

import (
	"fmt"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
)

// These tests are about loops without BindDualValues, whose graphs keep little evidence of a run.

// smallLoop has the cost Σ sin(x + w). The TapeMachine writes its gradient over cos(x + w), which is
// the only other result of the backward pass that depends on x.
type smallLoop struct {
	*mistake
	t *testing.T
	x *G.Node
}

func newSmallLoop(t *testing.T) *smallLoop {
	l := &smallLoop{t: t}
	l.mistake = newMistake(gradcheck.Tape, func(m *mistake) {
		l.x = m.input("x", 0.5, -0.3, 0.9, 0.2)
		m.cost = G.Must(G.Sum(G.Must(G.Sin(G.Must(G.Add(l.x, m.w))))))
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	})
	l.differentiate(t)
	must(t, l.vm.RunAll())
	return l
}

func (l *smallLoop) bind(batch ...float64) { must(l.t, G.Let(l.x, tape64.value(batch, 2, 2))) }

func (l *smallLoop) stepOf(solver G.Solver) error {
	return solver.Step(G.NodesToValueGrads(l.learnables))
}

func TestAValidationCostThatLeavesNoEvidenceIsNotRefused(t *testing.T) {
	l := newSmallLoop(t)
	l.bind(-0.7, 0.6, 0.1, -0.9)
	must(t, G.NewTapeMachine(l.g.SubgraphRoots(l.cost)).RunAll())

	var log journal
	w := gradcheck.Watch(descent(0.1), l.cost, log.option())
	must(t, l.stepOf(w))
	if verdict := w.Report().Verdict; verdict != gradcheck.Inconclusive {
		t.Errorf("an edit would leave the same graph, yet the verdict is %v", verdict)
	}
	wantWords(t, log.String(), "WARN", "another value of x", "G.BindDualValues")
}

func TestWeightDecayAndAValidationCostThatLeaveNoEvidenceAreNotRefused(t *testing.T) {
	m := newMistake(gradcheck.Tape, func(m *mistake) {
		m.cost = G.Must(G.Sum(G.Must(G.Sin(m.w))))
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	})
	m.differentiate(t)
	must(t, m.vm.RunAll())
	addScaled(m.w.Value(), -0.1, m.w.Value())
	must(t, G.NewTapeMachine(m.g.SubgraphRoots(m.cost)).RunAll())

	var log journal
	must(t, gradcheck.Watch(descent(0.1), m.cost, log.option()).Step(G.NodesToValueGrads(m.learnables)))
	wantWords(t, log.String(), "WARN", "another value of w", "G.BindDualValues")
}

func TestAnEditIsRefusedWhereTheGraphKeepsNoOtherResult(t *testing.T) {
	for name, edit := range map[string]func(gradient, weight G.Value){
		"scaled":       func(gradient, _ G.Value) { addScaled(gradient, 1.5, gradient) },
		"reversed":     func(gradient, _ G.Value) { addScaled(gradient, -2, gradient) },
		"weight decay": func(gradient, weight G.Value) { addScaled(gradient, 0.01, weight) },
		"one element":  func(gradient, _ G.Value) { values.Floats(gradient)[2] = 3 },
	} {
		t.Run(name, func(t *testing.T) {
			l := newSmallLoop(t)
			edit(gradientOf(l.w), l.w.Value())
			wantRefusal(t, l.stepOf(gradcheck.Watch(descent(0.1), l.cost, quiet)))
		})
	}
}

func TestAnyEditIsRefusedWhereTheGraphKeepsAnotherResult(t *testing.T) {
	m := newMistake(gradcheck.Tape, func(m *mistake) {
		m.regress(tape64.value(numbers{0.5, -0.3, 0.9, 0.2}, 2, 2))
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	})
	m.differentiate(t)
	must(t, m.vm.RunAll())
	copy(values.Floats(gradientOf(m.w)), numbers{0.3, -0.1, 0.7, 0.2})
	wantRefusal(t, gradcheck.Watch(descent(0.1), m.cost, quiet).Step(G.NodesToValueGrads(m.learnables)))
}

// A Watcher sees only the graph. So it must accept both of these loops or neither.
func TestAMissingResetCanLeaveTheGraphOfARightLoop(t *testing.T) {
	graphAfter := func(runFirstBatch func(l *smallLoop) error) (contents string) {
		l := newSmallLoop(t)
		must(t, l.stepOf(descent(0.1)))
		l.bind(-0.7, 0.6, 0.1, -0.9)
		must(t, runFirstBatch(l))
		l.bind(0.4, 0.8, -0.2, 0.3)
		must(t, l.vm.RunAll()) // this does nothing, for lack of a Reset
		for _, n := range l.g.AllNodes() {
			contents += fmt.Sprintln(n.Name(), n.Value())
		}
		return contents
	}
	prefetching := graphAfter(func(l *smallLoop) error {
		l.vm.Reset()
		return l.vm.RunAll()
	})
	validating := graphAfter(func(l *smallLoop) error { return G.NewTapeMachine(l.g).RunAll() })
	if prefetching != validating {
		t.Errorf("the graphs differ, so a Watcher could refuse the second:\n%s\n%s", prefetching, validating)
	}
}

func TestASharedGradientUnderAHiddenSolverIsReportedOnTheFirstStep(t *testing.T) {
	clearsLast := func(model []G.ValueGrad) error {
		var learnables G.Nodes
		for _, n := range model {
			learnables = append(learnables, n.(*G.Node))
			addScaled(n.Value(), -0.01, gradientOf(n.(*G.Node)))
		}
		clearGradients(learnables)
		return nil
	}
	for name, c := range map[string]struct {
		solver  solverFunc
		warning string
		isRight bool
	}{
		"plain descent": {solver: descent(0.01).Step, warning: "Step 1 did not train v"},
		"weight decay": {
			solver:  G.NewVanillaSolver(G.WithLearnRate(0.01), G.WithL2Reg(0.1)).Step,
			warning: "gradient of v is the same memory",
		},
		"one that clears last": {solver: clearsLast, warning: "If it does so as soon as", isRight: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newSharedGradient(t)
			var log journal
			w := gradcheck.Watch(c.solver, m.cost, log.option())
			_, err := m.train(t, w, 1)
			must(t, err)
			wantWords(t, log.String(), "WARN", c.warning, "G.BindDualValues")
			if c.isRight {
				_, err = m.train(t, w, 5)
				must(t, err)
			}
		})
	}
}
