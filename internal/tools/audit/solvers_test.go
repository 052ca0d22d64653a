package audit

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// The first step of each formula can be worked out on paper: for w = 0.5 and g = 2, Adam and
// AdaGrad move by the learn rate, and RMSProp by that over √(1 − ρ).
func TestSolverFormulas(t *testing.T) {
	want := []float64{-0.002, -0.002, -0.001, -0.0316227766, -0.001, -0.001005, -0.002}
	for k, u := range solversUnderAudit {
		w := []float64{0.5}
		u.rule(u.defaults(), 1)(1, w, []float64{2})
		if !floats.EqualApprox([]float64{w[0] - 0.5}, want[k:k+1], 1e-8) {
			t.Errorf("%s moves by %v, want %v", u.name, w[0]-0.5, want[k])
		}
	}
}

// These are the findings that the prose explains. If one changes, so must the prose.
func TestSolverFindings(t *testing.T) {
	const right, wrong, ignored, still = "right", "wrong step", "ignored", "moves no weight"
	want := map[string][3]string{
		"Momentum none":               {wrong, right, right},
		"Momentum WithL2Reg":          {wrong, wrong, wrong},
		"AdaGradSolver none":          {wrong, right, right},
		"AdaGradSolver WithLearnRate": {ignored, ignored, ignored},
		"RMSPropSolver WithEps":       {right, right, right},
		"RMSPropSolver WithL2Reg":     {wrong, wrong, wrong},
		"RMSPropSolver WithClip":      {ignored, wrong, wrong},
		"AdamW none":                  {"panic", still, still},
		"BarzilaiBorweinSolver none":  {"error", "right; in float32, error", "right; in float32, error"},
	}
	for _, u := range solversUnderAudit {
		for _, o := range solverOptions {
			cells, listed := want[u.name+" "+o.name]
			if u.name == "VanillaSolver" || u.name == "AdamSolver" {
				cells, listed = [3]string{right, right, right}, true
			}
			if got := u.findings(o); listed && !slices.Equal(got, cells[:]) {
				t.Errorf("%s with %s: got %q, want %q", u.name, o.name, got, cells)
			}
		}
	}
}
