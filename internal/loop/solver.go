package loop

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/live"
)

// solverFacts is what a Watcher knows of its solver.
type solverFacts struct {
	identified bool
	// clearsAtOnce says that the solver clears each gradient before it reads the next, as Gorgonia's do.
	clearsAtOnce bool
}

func (f *solverFacts) identify(solver G.Solver) {
	if !f.identified {
		f.identified = true
		f.clearsAtOnce = adapter.InnerSolver(solver) != nil
	}
}

// learnFrom looks at what a solver that is not Gorgonia's has done with a gradient that two learnables
// share. If it has cleared the gradient, moved the first and never moved the second, it clears at once.
func (f *solverFacts) learnFrom(s *step) {
	if f.clearsAtOnce {
		return
	}
	for _, pt := range s.Parts {
		if pt.group.steps > patience {
			continue
		}
		hasMoved := func(t *Track) bool { return t.Update.Peak > 0 }
		for _, n := range pt.sharingMemory() {
			k := slices.IndexFunc(pt.Params, func(p param) bool { return p.Node == n })
			wasLeftOut := !hasMoved(pt.group.tracks[k]) && slices.ContainsFunc(pt.group.tracks[:k], hasMoved)
			if wasLeftOut && live.IsZero(pt.Params[k].Grad) {
				f.clearsAtOnce = true
			}
		}
	}
}

// warnOfSolver tells of the known faults that the solver has with its present options.
func (w *Watcher) warnOfSolver(pt *part) {
	solver := adapter.InnerSolver(w.Solver)
	if solver == nil {
		return
	}
	hasScalar := slices.ContainsFunc(pt.Params, func(p param) bool {
		_, isScalar := p.Value.(G.Scalar)
		return isScalar
	})
	if causes := known.SolverFaults(solver, hasScalar); len(causes) > 0 {
		w.History.warn(finding.SolverFault, "%s Use G.NewAdamSolver or G.NewVanillaSolver, which follow their formulas.",
			strings.Join(causes, " "))
	}
	if known.IgnoresOptions(solver) {
		w.History.warn(finding.SolverOptions, "G.AdaGradSolver ignores every option, so its learn rate is 0.001.")
	}
}
