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

// observeSolver looks at what a solver that is not Gorgonia's has done with a gradient that two
// learnables share. If it has cleared the gradient, moved the first and never moved the second, it clears
// at once. If the second has moved, weight decay alone may have done that, so the question stays open.
//
// This cannot be known before the solver's first step. A trial on other values would change the solver's
// state, and refusing every shared gradient would stop a solver that clears gradients last, or never.
func (w *Watcher) observeSolver(pt *part) {
	if w.solver.clearsAtOnce || pt.group.steps > patience {
		return
	}
	hasMoved := func(t *Track) bool { return t.Update.Peak > 0 }
	for _, n := range pt.sharingMemory() {
		k := slices.IndexFunc(pt.Params, func(p param) bool { return p.Node == n })
		switch {
		case !live.IsZero(pt.Params[k].Grad): // the solver does not clear it
		case hasMoved(pt.group.tracks[k]):
			w.History.warn(finding.SharedGradient, "The gradient of %s is the same memory as another learnable's, and "+
				"the solver clears it. If it does so as soon as it has used it, as Gorgonia's solvers do, this learnable "+
				"gets zeros. Make the machine with G.BindDualValues, which gives each learnable its own gradient.",
				live.LabelOf(n))
		case slices.ContainsFunc(pt.group.tracks[:k], hasMoved):
			w.solver.clearsAtOnce = true
			w.History.warn(finding.SharedGradient, "Step %d did not train %s. Its gradient is the same memory as another "+
				"learnable's, and the solver cleared that memory after its first use. Make the machine with "+
				"G.BindDualValues, which gives each learnable its own gradient.", w.History.Steps, live.LabelOf(n))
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
