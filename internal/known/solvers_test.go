package known

import (
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
)

// The expected faults are those that the audit finds against each solver's published formula.
func TestSolverFaults(t *testing.T) {
	l1 := G.WithL1Reg(1e-4)
	l2 := G.WithL2Reg(1e-4)
	clip := G.WithClip(5)
	batch := G.WithBatchSize(32)
	for name, c := range map[string]struct {
		solver    G.Solver
		hasScalar bool
		want      []string
	}{
		"Vanilla with all":       {G.NewVanillaSolver(l1, l2, clip, batch), true, nil},
		"Adam with all":          {G.NewAdamSolver(l1, l2, clip, batch), true, nil},
		"AdamW":                  {G.NewAdamW(), false, []string{"copy of the weights"}},
		"AdamW with L2":          {G.NewAdamW(l2), false, []string{"copy of the weights"}},
		"Momentum":               {G.NewMomentum(clip, batch), false, nil},
		"Momentum with L1":       {G.NewMomentum(l1), false, []string{"regularises"}},
		"Momentum with L2":       {G.NewMomentum(l2, batch), true, []string{"regularises", "scalar"}},
		"Momentum of 0":          {G.NewMomentum(G.WithMomentum(0)), true, nil},
		"AdaGrad":                {G.NewAdaGradSolver(), false, nil},
		"AdaGrad on a scalar":    {G.NewAdaGradSolver(), true, []string{"scalar"}},
		"RMSProp":                {G.NewRMSPropSolver(G.WithRho(0.9)), true, nil},
		"RMSProp with L2":        {G.NewRMSPropSolver(l2), false, []string{"WithL2Reg"}},
		"RMSProp with a clip":    {G.NewRMSPropSolver(clip), false, []string{"WithClip"}},
		"BarzilaiBorwein":        {G.NewBarzilaiBorweinSolver(), false, nil},
		"BarzilaiBorwein, clips": {G.NewBarzilaiBorweinSolver(clip), false, []string{"WithClip"}},
	} {
		if got := SolverFaults(c.solver, c.hasScalar); !slices.EqualFunc(got, c.want, strings.Contains) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := IgnoresOptions(c.solver); got != strings.HasPrefix(name, "AdaGrad") {
			t.Errorf("%s: IgnoresOptions is %v", name, got)
		}
	}
}

func TestATrialLeavesTheSolverAsItIs(t *testing.T) {
	examined := G.NewMomentum(G.WithL2Reg(0.1))
	alone := G.NewMomentum(G.WithL2Reg(0.1))
	trialSteps(examined, oneElement, falling)
	trialSteps(alone, oneElement, falling)
	SolverFaults(examined, true)
	got := trialSteps(examined, oneElement, falling)
	if want := trialSteps(alone, oneElement, falling); len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("it then moves by %v, want %v", got, want)
	}
}
