package audit

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
)

// solverSettings are the numbers that options set.
type solverSettings struct {
	rate, l1, l2, batch, clip, eps, beta1, beta2, rho, momentum float64

	epsInside bool // ε goes under the square root; both forms are published
}

// solverOption is one of Gorgonia's options, at a value that makes a clear difference.
type solverOption struct {
	name   string
	option G.SolverOpt
	set    func(*solverSettings)
}

var solverOptions = []solverOption{
	{"none", func(G.Solver) {}, func(*solverSettings) {}},
	{"WithLearnRate", G.WithLearnRate(0.05), func(s *solverSettings) { s.rate = 0.05 }},
	{"WithL1Reg", G.WithL1Reg(0.3), func(s *solverSettings) { s.l1 = 0.3 }},
	{"WithL2Reg", G.WithL2Reg(0.5), func(s *solverSettings) { s.l2 = 0.5 }},
	{"WithBatchSize", G.WithBatchSize(4), func(s *solverSettings) { s.batch = 4 }},
	{"WithClip", G.WithClip(0.5), func(s *solverSettings) { s.clip = 0.5 }},
	{"WithEps", G.WithEps(0.1), func(s *solverSettings) { s.eps = 0.1 }},
	{"WithBeta1", G.WithBeta1(0.6), func(s *solverSettings) { s.beta1 = 0.6 }},
	{"WithBeta2", G.WithBeta2(0.7), func(s *solverSettings) { s.beta2 = 0.7 }},
	{"WithRho", G.WithRho(0.8), func(s *solverSettings) { s.rho = 0.8 }},
	{"WithMomentum", G.WithMomentum(0.5), func(s *solverSettings) { s.momentum = 0.5 }},
}

// solverRule makes step t, counted from 1, on w in place.
type solverRule func(t int, w, g []float64)

// solverUnderAudit is one of Gorgonia's solvers, with its published rule.
type solverUnderAudit struct {
	name, formula string
	make          func(G.SolverOpt) G.Solver
	rho           float64 // its default
	rule          func(s solverSettings, size int) solverRule
}

var solversUnderAudit = []solverUnderAudit{
	{"VanillaSolver", "w ← w − ηg", func(o G.SolverOpt) G.Solver { return G.NewVanillaSolver(o) }, 0,
		solverByElement(func(s solverSettings, _ int, _, g float64, _ *[2]float64) float64 { return -s.rate * g })},
	{"Momentum", "v ← μv − ηg; w ← w + v", func(o G.SolverOpt) G.Solver { return G.NewMomentum(o) }, 0,
		solverByElement(func(s solverSettings, _ int, _, g float64, state *[2]float64) float64 {
			state[0] = s.momentum*state[0] - s.rate*g
			return state[0]
		})},
	{"AdaGradSolver", "r ← r + g²; w ← w − ηg/(√r + ε)", func(o G.SolverOpt) G.Solver { return G.NewAdaGradSolver(o) }, 0,
		solverByElement(func(s solverSettings, _ int, _, g float64, state *[2]float64) float64 {
			state[0] += g * g
			return -s.rate * g / s.root(state[0])
		})},
	{"RMSPropSolver", "r ← ρr + (1 − ρ)g²; w ← w − ηg/(√r + ε)", func(o G.SolverOpt) G.Solver { return G.NewRMSPropSolver(o) }, 0.999,
		solverByElement(func(s solverSettings, _ int, _, g float64, state *[2]float64) float64 {
			state[0] = s.rho*state[0] + (1-s.rho)*g*g
			return -s.rate * g / s.root(state[0])
		})},
	{"AdamSolver", "m ← β₁m + (1 − β₁)g; v ← β₂v + (1 − β₂)g²; w ← w − η(m/(1 − β₁ᵗ))/(√(v/(1 − β₂ᵗ)) + ε)",
		func(o G.SolverOpt) G.Solver { return G.NewAdamSolver(o) }, 0, solverByElement(solverAdam)},
	{"AdamW", "Adam's step, less ηλw; `WithRho` sets λ", func(o G.SolverOpt) G.Solver { return G.NewAdamW(o) }, 0.01,
		solverByElement(func(s solverSettings, t int, w, g float64, state *[2]float64) float64 {
			return solverAdam(s, t, w, g, state) - s.rate*s.rho*w
		})},
	{"BarzilaiBorweinSolver", "w ← w − ηg, and from step 2 on η = ⟨Δw, Δg⟩/⟨Δg, Δg⟩",
		func(o G.SolverOpt) G.Solver { return G.NewBarzilaiBorweinSolver(o) }, 0, solverBarzilaiBorwein},
}

func (u solverUnderAudit) defaults() solverSettings {
	return solverSettings{rate: 0.001, batch: 1, clip: math.Inf(1), eps: 1e-8, beta1: 0.9, beta2: 0.999, rho: u.rho, momentum: 0.9}
}

func (s solverSettings) root(r float64) float64 {
	if s.epsInside {
		return math.Sqrt(r + s.eps)
	}
	return math.Sqrt(r) + s.eps
}

// prepare applies the options that all solvers share, in the order of VanillaSolver.
func (s solverSettings) prepare(w, g float64) float64 {
	return min(max((g+math.Copysign(s.l1, w)+s.l2*w)/s.batch, -s.clip), s.clip)
}

// solverByElement makes a rule from the change of one element, which has two numbers of state.
func solverByElement(change func(s solverSettings, t int, w, g float64, state *[2]float64) float64) func(solverSettings, int) solverRule {
	return func(s solverSettings, size int) solverRule {
		state := make([][2]float64, size)
		return func(t int, w, g []float64) {
			for i := range w {
				w[i] += change(s, t, w[i], g[i], &state[i])
			}
		}
	}
}

func solverAdam(s solverSettings, t int, _, g float64, state *[2]float64) float64 {
	state[0], state[1] = s.beta1*state[0]+(1-s.beta1)*g, s.beta2*state[1]+(1-s.beta2)*g*g
	m, v := state[0]/(1-math.Pow(s.beta1, float64(t))), state[1]/(1-math.Pow(s.beta2, float64(t)))
	return -s.rate * m / (math.Sqrt(v) + s.eps)
}

func solverBarzilaiBorwein(s solverSettings, _ int) solverRule {
	var lastW, lastG []float64
	return func(t int, w, g []float64) {
		if t > 1 {
			var across, along float64
			for i := range w {
				across, along = across+(w[i]-lastW[i])*(g[i]-lastG[i]), along+(g[i]-lastG[i])*(g[i]-lastG[i])
			}
			s.rate = across / along
		}
		lastW, lastG = slices.Clone(w), slices.Clone(g)
		for i := range w {
			w[i] -= s.rate * g[i]
		}
	}
}
