package known

import (
	"reflect"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// neutralOptions has the options that mean something to any solver, each with the value at which it
// changes nothing. The others, such as WithBeta1, are rightly ignored by a solver that has no such term.
var neutralOptions = map[string]float64{
	"WithLearnRate": 0.001,
	"WithBatchSize": 1,
	"WithL1Reg":     0,
	"WithL2Reg":     0,
	"WithClip":      0,
}

// adaGradEps is the default of the one solver that has an epsilon and ignores WithEps.
const adaGradEps = 1e-8

// LosesOption reports whether an option that ought to change a solver's steps does nothing to it. name is
// that of option, such as "WithL2Reg".
func LosesOption(solver G.Solver, name string, value float64, option func(float64) G.SolverOpt) bool {
	neutral, matters := neutralOptions[name]
	if _, isAdaGrad := solver.(*G.AdaGradSolver); isAdaGrad && name == "WithEps" {
		neutral = adaGradEps
		matters = true
	}
	if !matters || value == neutral {
		return false
	}
	if !adapter.IsGorgoniasSolver(solver) { // an option switches on the solver's type
		return true
	}
	key := optionOfSolver{option: name, solver: reflect.TypeOf(solver)}
	isLost, tried := lostOptions.Load(key)
	if !tried {
		isLost = changesNothing(option, solver)
		lostOptions.Store(key, isLost)
	}
	return isLost.(bool)
}

// lostOptions holds a bool for each optionOfSolver, since a loop may set its learn rate on every step.
var lostOptions sync.Map

type optionOfSolver struct {
	option string
	solver reflect.Type
}

func changesNothing(option func(float64) G.SolverOpt, solver G.Solver) bool {
	one := adapter.FreshSolver(solver)
	other := adapter.FreshSolver(solver)
	option(1)(one)
	option(2)(other)
	return reflect.DeepEqual(one, other)
}
