package adapter

import (
	"reflect"

	G "gorgonia.org/gorgonia"
)

// SolverSettings are the type of one of Gorgonia's solvers, and the options by which it changes a
// gradient before it uses it. An option that is not set is 0.
type SolverSettings struct {
	Name string // such as "AdamSolver"
	L1   float64
	L2   float64
	Clip float64
}

// solverDepth is how many structs deep a user's solver is searched for one of Gorgonia's.
const solverDepth = 3

// InnerSolver returns solver if it is one of Gorgonia's. For a user's struct that holds exactly one
// of Gorgonia's solvers, it returns that one. Otherwise it returns nil.
func InnerSolver(solver G.Solver) G.Solver {
	found := map[G.Solver]bool{}
	findSolvers(reflect.ValueOf(solver), solverDepth, found)
	if len(found) == 1 {
		for inner := range found {
			return inner
		}
	}
	return nil
}

func findSolvers(v reflect.Value, depth int, found map[G.Solver]bool) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return
	}
	if v.CanAddr() {
		solver, ok := unlock(v).Addr().Interface().(G.Solver)
		if ok && IsGorgoniasSolver(solver) {
			found[solver] = true
			return
		}
	}
	if depth == 0 {
		return
	}
	for i := range v.NumField() {
		findSolvers(v.Field(i), depth-1, found)
	}
}

// SettingsOf reads one of Gorgonia's solvers.
func SettingsOf(solver G.Solver) SolverSettings {
	fields := reflect.ValueOf(solver).Elem()
	option := func(flag, number string) float64 {
		isSet := fields.FieldByName(flag)
		if !isSet.IsValid() || !isSet.Bool() {
			return 0
		}
		return fields.FieldByName(number).Float()
	}
	return SolverSettings{
		Name: fields.Type().Name(),
		L1:   option("useL1Reg", "l1reg"),
		L2:   option("useL2Reg", "l2reg"),
		Clip: option("useClip", "clip"),
	}
}

// FreshSolver returns a solver with the options of one of Gorgonia's, which has made no step and
// shares nothing with it.
func FreshSolver(solver G.Solver) G.Solver {
	original := reflect.ValueOf(solver).Elem()
	fresh := reflect.New(original.Type())
	fresh.Elem().Set(original)
	resetFields(fresh.Elem(), "cache", "prevDV", "iter")
	if states := fresh.Elem().FieldByName("states"); states.IsValid() {
		unlock(states).Set(reflect.MakeMap(states.Type()))
	}
	return fresh.Interface().(G.Solver)
}

// BareSolver is [FreshSolver] without the options in [SolverSettings].
func BareSolver(solver G.Solver) G.Solver {
	bare := FreshSolver(solver)
	resetFields(reflect.ValueOf(bare).Elem(), "useL1Reg", "useL2Reg", "useClip")
	return bare
}

// BatchSizeOf returns the number by which one of Gorgonia's solvers divides a gradient.
func BatchSizeOf(solver G.Solver) float64 {
	batch := reflect.ValueOf(solver).Elem().FieldByName("batch")
	if !batch.IsValid() {
		return 1
	}
	return batch.Float()
}

// resetFields sets to zero those of some fields that a struct has.
func resetFields(v reflect.Value, names ...string) {
	for _, name := range names {
		if f := v.FieldByName(name); f.IsValid() {
			unlock(f).SetZero()
		}
	}
}
