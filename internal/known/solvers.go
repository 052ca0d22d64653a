package known

import (
	"math"
	"reflect"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// solverFault is a row of the table of Gorgonia's solvers. A solver that stops with an error has no
// row, since the error tells of it.
type solverFault struct {
	solver  string
	applies func(s adapter.SolverSettings, hasScalar bool) bool
	// shows makes a few steps with a copy of the solver, and reports whether they have the fault.
	shows func(solver G.Solver) bool
	cause string
}

var solverFaults = []solverFault{
	{
		solver:  "AdamW",
		applies: func(adapter.SolverSettings, bool) bool { return true },
		shows:   movesNothing,
		cause:   "G.AdamW updates a copy of the weights, so it trains nothing.",
	},
	{
		solver:  "Momentum",
		applies: func(s adapter.SolverSettings, _ bool) bool { return s.L1 != 0 || s.L2 != 0 },
		shows:   misappliesOptions,
		cause:   "With G.WithL1Reg or G.WithL2Reg, G.Momentum regularises its velocity and not the weights.",
	},
	{
		solver:  "Momentum",
		applies: func(_ adapter.SolverSettings, hasScalar bool) bool { return hasScalar },
		shows:   differsOnScalars,
		cause:   "G.Momentum keeps no velocity for a scalar learnable.",
	},
	{
		solver:  "AdaGradSolver",
		applies: func(_ adapter.SolverSettings, hasScalar bool) bool { return hasScalar },
		shows:   differsOnScalars,
		cause:   "G.AdaGradSolver keeps no sum of squares for a scalar learnable.",
	},
	{
		solver:  "RMSPropSolver",
		applies: func(s adapter.SolverSettings, _ bool) bool { return s.L2 != 0 },
		shows:   misappliesOptions,
		cause:   "With G.WithL2Reg, G.RMSPropSolver takes l2·w off the weights at each step, whatever the learn rate.",
	},
	{
		solver:  "RMSPropSolver",
		applies: func(s adapter.SolverSettings, _ bool) bool { return s.Clip != 0 },
		shows:   misappliesOptions,
		cause:   "With G.WithClip, G.RMSPropSolver records a gradient's square before it clips, and never clips a scalar.",
	},
	{
		solver:  "BarzilaiBorweinSolver",
		applies: func(s adapter.SolverSettings, _ bool) bool { return s.Clip != 0 },
		shows:   misappliesOptions,
		cause:   "With G.WithClip, G.BarzilaiBorweinSolver limits its learn rate and not the gradient.",
	},
}

// SolverFaults returns a sentence for each fault that one of Gorgonia's solvers has with its present
// options, and that a copy of it shows. hasScalar says that one of its learnables is a scalar.
func SolverFaults(solver G.Solver, hasScalar bool) (causes []string) {
	name := reflect.TypeOf(solver).Elem().Name() // the other settings take longer to read, and most solvers have no row
	for _, fault := range solverFaults {
		if fault.solver == name && fault.applies(adapter.SettingsOf(solver), hasScalar) && fault.shows(solver) {
			causes = append(causes, fault.cause)
		}
	}
	return causes
}

// IgnoresOptions reports whether one of Gorgonia's solvers ignores its options. Such a solver
// cannot show whether it was given any.
func IgnoresOptions(solver G.Solver) bool {
	if adapter.SettingsOf(solver).Name != "AdaGradSolver" {
		return false
	}
	faster := adapter.FreshSolver(solver)
	G.WithLearnRate(1)(faster)
	return !differ(trialSteps(faster, oneElement, falling), trialSteps(adapter.FreshSolver(solver), oneElement, falling))
}

// The two learnables that a trial trains. Gorgonia has code of its own for each.
var (
	oneElement = values.Form{Dtype: tensor.Float64, Shape: []int{1}}
	oneScalar  = values.Form{Dtype: tensor.Float64, Scalar: true}
)

// falling is a gradient that gets smaller from step to step.
func falling(step int, _ float64) float64 { return 1 / float64(step) }

func movesNothing(solver G.Solver) bool {
	moves := trialSteps(adapter.BareSolver(solver), oneElement, falling)
	return moves != nil && floats.Norm(moves, 2) == 0
}

func differsOnScalars(solver G.Solver) bool {
	onScalar := trialSteps(adapter.BareSolver(solver), oneScalar, falling)
	onTensor := trialSteps(adapter.BareSolver(solver), oneElement, falling)
	return differ(onScalar, onTensor)
}

// misappliesOptions compares a solver with a bare one, for which the gradient is regularised and
// clipped by hand.
func misappliesOptions(solver G.Solver) bool {
	s := adapter.SettingsOf(solver)
	limit := s.Clip * adapter.BatchSizeOf(solver)
	raw := func(step int, w float64) float64 {
		if limit == 0 {
			return falling(step, w)
		}
		return 2 * limit * falling(step, w) // above the limit at first, and below it later
	}
	byHand := func(step int, w float64) float64 {
		g := raw(step, w) + math.Copysign(s.L1, w) + s.L2*w
		if limit == 0 {
			return g
		}
		return min(max(g, -limit), limit)
	}
	withOptions := trialSteps(adapter.FreshSolver(solver), oneElement, raw)
	return differ(withOptions, trialSteps(adapter.BareSolver(solver), oneElement, byHand))
}

// trialSteps trains one weight for a few steps, and returns how far it is from its start after each.
// It returns nil if the solver fails.
func trialSteps(solver G.Solver, form values.Form, gradient func(step int, w float64) float64) (moves []float64) {
	const steps, start = 4, 0.5
	n := G.NodeFromAny(G.NewGraph(), form.New([]float64{start}), G.WithName("w"))
	G.WithGrad(form.Zero())(n)
	weight := func() float64 { return values.Floats(n.Value())[0] }
	for step := 1; step <= steps; step++ {
		grad, _ := n.Grad() // WithGrad gave it one
		values.AddTo(grad, []float64{gradient(step, weight())})
		if failure.Catch(func() error { return solver.Step([]G.ValueGrad{n}) }) != nil {
			return nil
		}
		moves = append(moves, weight()-start)
	}
	return moves
}

// differ reports whether two trials both ran, and differ by more than rounding.
func differ(a, b []float64) bool {
	const tolerance = 1e-8
	return a != nil && b != nil && !(floats.Distance(a, b, 2) <= tolerance*floats.Norm(b, 2))
}
