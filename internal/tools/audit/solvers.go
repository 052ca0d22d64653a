package audit

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// solverSteps is enough for a solver's state to matter, and for the gradient to change sign.
const solverSteps = 4

// solverShapes are the learnables that each solver is tried on. Gorgonia has code of its own for each.
var solverShapes = []struct {
	name  string
	shape []int
}{{"scalar", nil}, {"tensor of one element", []int{1}}, {"matrix", []int{2, 2}}}

// solverTolerance is how far the weights' change may be from the formula's, relative to its norm.
// A change of 0.001 in a float32 weight is itself rounded by some 1e-4 of it.
var solverTolerance = map[tensor.Dtype]float64{tensor.Float64: 1e-6, tensor.Float32: 1e-3}

// solverTrain returns how far some weights have changed after each step. Their gradient depends on
// them and on the step, as on batches, and is above the clip in some places and below it in others.
func solverTrain(size int, step func(t int, w, g []float64) error) ([]float64, error) {
	start := []float64{0.5, -0.75, 0.25, -1}[:size]
	w, changes := slices.Clone(start), []float64{}
	for t := 1; t <= solverSteps; t++ {
		g := make([]float64, size)
		for i := range g {
			g[i] = 0.4*w[i] + math.Sin(float64(2*t+i)-0.5)
		}
		if err := step(t, w, g); err != nil {
			return nil, err
		}
		changes = append(changes, floats.SubTo(make([]float64, size), w, start)...)
	}
	return changes, nil
}

// want returns the change that the formula gives.
func (u solverUnderAudit) want(o solverOption, size int, epsInside bool) []float64 {
	s := u.defaults()
	s.epsInside = epsInside
	o.set(&s)
	rule := u.rule(s, size)
	change, _ := solverTrain(size, func(t int, w, g []float64) error {
		for i := range g {
			g[i] = s.prepare(w[i], g[i])
		}
		rule(t, w, g)
		return nil
	})
	return change
}

// got returns the change that Gorgonia's solver makes. As a machine does, it adds each gradient to
// what the solver left.
func (u solverUnderAudit) got(o solverOption, form values.Form) (change []float64, err error) {
	solver, n := u.make(o.option), G.NodeFromAny(G.NewGraph(), form.Zero(), G.WithName("w"))
	G.WithGrad(form.Zero())(n)
	return solverTrain(form.Size(), func(t int, w, g []float64) error {
		if t == 1 {
			values.AddTo(n.Value(), w)
		}
		return failure.Catch(func() error {
			grad, _ := n.Grad() // WithGrad gave it one
			values.AddTo(grad, g)
			err := solver.Step([]G.ValueGrad{n})
			copy(w, values.Floats(n.Value()))
			return err
		})
	})
}

// finding says how a solver with an option does on a learnable of some form.
func (u solverUnderAudit) finding(o solverOption, form values.Form) string {
	got, err := u.got(o, form)
	near := func(want []float64) bool {
		return floats.Distance(got, want, 2) <= solverTolerance[form.Dtype]*floats.Norm(want, 2)
	}
	switch {
	case failure.IsPanic(err):
		return "panic"
	case err != nil:
		return "error"
	case floats.Norm(got, 2) == 0:
		return "moves no weight"
	case u.ignores(o, form):
		return "ignored"
	case near(u.want(o, form.Size(), false)) || near(u.want(o, form.Size(), true)):
		return "right"
	}
	return "wrong step"
}

// ignores reports whether an option changes the formula's steps and not the solver's. It looks in
// float64 too, since a batch size changes Adam's steps by less than float32 shows.
func (u solverUnderAudit) ignores(o solverOption, form values.Form) bool {
	none := solverOptions[0]
	for _, f := range []values.Form{form, form.As(tensor.Float64)} {
		with, _ := u.got(o, f)
		if without, _ := u.got(none, f); !slices.Equal(with, without) {
			return false
		}
	}
	return !slices.Equal(u.want(o, form.Size(), false), u.want(none, form.Size(), false))
}

// findings returns one cell for each of solverShapes, which tells the dtypes apart if they differ.
func (u solverUnderAudit) findings(o solverOption) (cells []string) {
	for _, s := range solverShapes {
		form := values.Form{Dtype: tensor.Float64, Shape: s.shape, Scalar: s.shape == nil}
		cell := u.finding(o, form)
		if narrow := u.finding(o, form.As(tensor.Float32)); narrow != cell {
			cell += "; in float32, " + narrow
		}
		cells = append(cells, cell)
	}
	return cells
}

// withSolvers writes the results for the solvers into the text of a page.
func withSolvers(text string) string {
	headings := []string{"solver", "option"}
	for _, s := range solverShapes {
		headings = append(headings, s.name)
	}
	results, formulas := newTable(headings...), newTable("solver", "formula")
	for _, u := range solversUnderAudit {
		formulas.add(code(u.name), u.formula)
		plain := u.findings(solverOptions[0])
		results.add(append([]string{code(u.name), "none, or any not listed"}, plain...)...)
		for _, o := range solverOptions[1:] {
			if cells := u.findings(o); !slices.Equal(cells, plain) {
				results.add(append([]string{"", code(o.name)}, cells...)...)
			}
		}
	}
	return strings.NewReplacer(
		"{solvers}", fmt.Sprint(len(solversUnderAudit)), "{options}", fmt.Sprint(len(solverOptions)-1), "{steps}", fmt.Sprint(solverSteps),
		"{results}", results.String(), "{formulas}", formulas.String(),
	).Replace(text)
}
