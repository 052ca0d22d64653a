package known_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/values"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// forEachWitness runs a test for each witness, on each machine that its row is about.
func forEachWitness(t *testing.T, test func(t *testing.T, f *known.Fault, w known.Witness, machine gradcheck.Machine)) {
	for row, f := range known.All() {
		for k, w := range f.Witnesses() {
			for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
				if f.IsOn(machine == gradcheck.Lisp) {
					t.Run(fmt.Sprint(row, f.Funcs, k, machine), func(t *testing.T) { test(t, f, w, machine) })
				}
			}
		}
	}
}

func TestEachWitnessIsWrongOnThisGorgonia(t *testing.T) {
	forEachWitness(t, func(t *testing.T, f *known.Fault, w known.Witness, machine gradcheck.Machine) {
		err := w.Run(machine == gradcheck.Lisp)
		if err == nil {
			t.Fatalf("the witness comes out right: %s", f.Cause)
		}
		t.Log(err)
	})
}

func TestEachRowMatchesItsFirstWitness(t *testing.T) {
	for _, f := range known.All() {
		if f.Unseen != "" {
			continue
		}
		machine := gradcheck.Tape
		if f.On == known.Lisp {
			machine = gradcheck.Lisp
		}
		_, _, cost := f.Witnesses()[0].Build()
		faults, err := gradcheck.Scan(cost.Graph(), gradcheck.WithMachine(machine))
		ok(t, err)
		if !slices.ContainsFunc(faults, func(found gradcheck.Fault) bool { return strings.HasPrefix(found.Advice, f.Cause) }) {
			t.Errorf("got %v, want %s", faults, f.Cause)
		}
	}
}

// This shows that a witness can come out right: its value and its differences are what a right op gives.
func TestEachWitnessIsRightAfterItsRepair(t *testing.T) {
	forEachWitness(t, func(t *testing.T, _ *known.Fault, w known.Witness, machine gradcheck.Machine) {
		inputs, result, cost := w.Build()
		g := cost.Graph()
		faults, err := gradcheck.Repair(g, gradcheck.WithMachine(machine))
		ok(t, err)
		if len(faults) == 0 {
			t.Fatal("no row matches the witness")
		}
		if slices.ContainsFunc(faults, func(found gradcheck.Fault) bool { return strings.Contains(found.Advice, "cannot fix it:") }) {
			return
		}
		options := []G.VMOpt{G.BindDualValues(inputs...)}
		runs := 2
		for _, n := range g.AllNodes() {
			if adapter.Decode(n.Op()).Eval {
				options = append(options, G.EvalMode())
			}
			if _, isRandom := n.Op().(gradcheck.Freezer); isRandom {
				runs = 1 // each has another mask
			}
		}
		var value G.Value
		G.Read(result, &value)
		var want [][]float64
		if w.HasGradient() {
			want, err = known.Differences(cost, inputs)
			ok(t, err)
		}
		if machine == gradcheck.Tape && w.HasGradient() {
			_, err := G.Grad(cost, inputs...)
			ok(t, err)
		}
		for range runs {
			if machine == gradcheck.Tape {
				ok(t, G.NewTapeMachine(g, options...).RunAll())
			} else {
				ok(t, G.NewLispMachine(g).RunAll())
			}
			ok(t, known.CompareNumbers("value", values.Floats(value)[:len(w.Want())], w.Want()))
			for k := range want {
				gradient, err := inputs[k].Grad()
				ok(t, err)
				ok(t, known.CompareNumbers("gradient", values.Floats(gradient), want[k]))
				G.ZeroValue(gradient)
			}
		}
	})
}
