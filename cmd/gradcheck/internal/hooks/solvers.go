package hooks

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/known"
)

// solverState is what the hooks know of one of Gorgonia's solvers.
type solverState struct {
	made *call

	mu    sync.Mutex // a solver that keeps no state may serve several goroutines
	steps int
	watch *watch
}

// Solver is told of each new solver.
func (h *Hooks) Solver(solver G.Solver) {
	c := h.stacks.here()
	if c.byChecker {
		return
	}
	stateIn(solver, func() *solverState { return &solverState{made: c} })
	h.hasSolver.Store(true)
	h.awaitsStep.Store(true)
}

// optionUse is all that decides whether a given option is lost.
type optionUse struct {
	solver reflect.Type
	value  float64
}

// Option returns option(value), made to report a solver to which it does nothing.
func (h *Hooks) Option(name string, value float64, option func(float64) G.SolverOpt) G.SolverOpt {
	apply := option(value)
	c := h.stacks.here()
	if c.byChecker {
		return apply
	}
	return func(solver G.Solver) {
		apply(solver)
		use := optionUse{reflect.TypeOf(solver), value}
		if solver != nil && !c.repeats(use) && known.LosesOption(solver, name, value, option) {
			h.reportLostOption(solver, c.site)
		}
	}
}

// repeats spares a loop that makes a solver for each step the judging of its options.
func (c *call) repeats(use optionUse) bool {
	if first := c.firstUse.Load(); first != nil {
		return *first == use
	}
	first := use // so that only this one goes to the heap
	c.firstUse.Store(&first)
	return false
}

func (h *Hooks) reportLostOption(solver G.Solver, site callsite.Site) {
	text := fmt.Sprintf("It does nothing to a %T, since Gorgonia's options know only its own solvers.", solver)
	remedy := "Apply it to the solver inside. A Watcher gives that with its method Solver."
	if adapter.IsGorgoniasSolver(solver) {
		text = fmt.Sprintf("G.%s ignores this option.", adapter.SettingsOf(solver).Name)
		remedy = "Leave it out, or use G.NewAdamSolver or G.NewVanillaSolver."
	}
	h.report(newFinding(journal.Fault, finding.SolverOptions, site, text, remedy))
}

// Step takes the place of a solver's Step, which is step.
func (h *Hooks) Step(solver G.Solver, model []G.ValueGrad, step func([]G.ValueGrad) error) error {
	graph := h.graphOf(model)
	if graph != nil && graph.isCheckers {
		return step(model)
	}
	h.hasSolver.Store(true)
	h.awaitsStep.Store(false)
	state := stateIn(solver, func() *solverState { return &solverState{made: h.stacks.here()} })
	state.mu.Lock()
	defer state.mu.Unlock()
	state.steps++
	if state.steps == 1 {
		h.judgeSolver(solver, state.made.site, model)
	}
	f := graph.noteStep(model)
	if h.hasWatcher.Load() && h.stacks.here().inWatcher { // the program's own, which tells Hooks.observe of the step
		return step(model)
	}

	defer h.countStep()
	inner := unhooked{solver: solver, step: step}
	if state.steps == 1 && f != nil && f.solvers.Add(1) > alwaysDue {
		return h.stepShared(f, inner, model)
	}
	if state.watch == nil {
		state.watch = h.newWatch(false)
	}
	return state.watch.step(inner, model)
}

// stepShared serves a program that makes a new solver for each step. A Watcher for each would check every step.
func (h *Hooks) stepShared(f *family, inner unhooked, model []G.ValueGrad) error {
	f.sharedMu.Lock()
	defer f.sharedMu.Unlock()
	if f.shared == nil {
		f.shared = h.newWatch(false)
		f.shared.faultsOnly = true
	}
	return f.shared.step(inner, model)
}

// graphOf returns the state of the first learnable's graph, or nil if that is not known.
func (h *Hooks) graphOf(model []G.ValueGrad) *graphState {
	if len(model) == 0 {
		return nil
	}
	n, ok := model[0].(interface{ Graph() *G.ExprGraph })
	if !ok || failure.IsNil(n) || n.Graph() == nil {
		return nil
	}
	return h.stateOf(n.Graph())
}

// noteStep records that a solver trains the graph, and returns its family or nil.
func (s *graphState) noteStep(model []G.ValueGrad) *family {
	if s == nil {
		return nil
	}
	s.claim(model)
	f := s.family.Load()
	if s.stepped.Swap(true) {
		return f
	}
	if f != nil {
		f.stepped.Store(true)
	}
	for _, learnable := range model {
		if n, ok := learnable.(*G.Node); ok {
			s.locked(func() { s.calls.Changes(n) })
		}
	}
	return f
}

// judgeSolver reports a solver that does not follow its formula with these options and learnables.
func (h *Hooks) judgeSolver(solver G.Solver, made callsite.Site, model []G.ValueGrad) {
	hasScalar := slices.ContainsFunc(model, func(learnable G.ValueGrad) bool {
		if failure.IsNil(learnable) {
			return false
		}
		_, isScalar := learnable.Value().(G.Scalar)
		return isScalar
	})
	if causes := known.SolverFaults(solver, hasScalar); len(causes) > 0 {
		h.report(newFinding(journal.Fault, finding.SolverFault, made, strings.Join(causes, " "),
			"Use G.NewAdamSolver or G.NewVanillaSolver, which follow their formulas."))
	}
}
