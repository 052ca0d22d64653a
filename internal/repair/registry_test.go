package repair_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

func registryOf(t *testing.T, kind gradcheck.OpKind, f gradcheck.GradientFunc) gradcheck.Option {
	registry := new(gradcheck.GradientRegistry)
	if f == nil {
		ok(t, registry.NotDifferentiable(kind))
	} else {
		ok(t, registry.Register(kind, f))
	}
	return gradcheck.WithRegistry(registry)
}

func times(x *G.Node, factor float64) *G.Node { return must(G.HadamardProd(x, G.NewConstant(factor))) }

func TestTrainingUsesARegisteredGradientOnceItIsInstalled(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		x := variable(G.NewGraph(), "x", []float64{1, 2})
		y := must(testop.Unary("square", func(x float64) float64 { return x * x }, math.Abs).Apply(x))
		cost, machine := sum(y), gradcheck.WithMachine(s.machine)
		registry := registryOf(t, gradcheck.OpOf(y), func(in G.Nodes, _, up *G.Node) (G.Nodes, error) {
			return G.Nodes{must(G.HadamardProd(times(in[0], 2), up))}, nil
		})
		warned := func() bool {
			report, err := gradcheck.CheckGraph(cost, G.Nodes{x}, registry, machine)
			if err != nil || report.Verdict != gradcheck.Pass {
				t.Fatal(report, err)
			}
			return slices.ContainsFunc(report.Warnings, func(w string) bool { return strings.Contains(w, "training does not use") })
		}
		if !warned() {
			t.Error("before Repair, the check does not say that training lacks the gradient")
		}
		s.prepare(t, cost, G.Nodes{x}, 1, registry)
		if warned() {
			t.Error("after Repair, the check says that training lacks the gradient")
		}
		gradcheck.AssertGraph(t, cost, G.Nodes{x}, machine)
		s.run(t, x.Graph())
		wantGradient(t, x, 2, 4)
	})
}

func TestARegistryThatChangesNothingDrawsNoWarning(t *testing.T) {
	registry := registryOf(t, gradcheck.UnaryOp(G.Exp), func(_ G.Nodes, out, up *G.Node) (G.Nodes, error) {
		return G.Nodes{must(G.HadamardProd(up, out))}, nil
	})
	report, err := gradcheck.Check(gradcheck.Unary(G.Exp), gradcheck.RandomInputs(G.Float64, []int{3}), registry)
	if err != nil || report.Verdict != gradcheck.Pass || len(report.Warnings) > 0 {
		t.Error(report, err)
	}
}

func TestRegisteredGradients(t *testing.T) {
	type binary = func(a, b *G.Node) (*G.Node, error)
	onFirst := func(f func(*G.Node) (*G.Node, error)) binary {
		return func(a, b *G.Node) (*G.Node, error) { return G.HadamardProd(must(f(a)), b) }
	}
	through := func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{up}, nil }
	plusFirst := func(f func(*G.Node) (*G.Node, error)) binary {
		return func(a, b *G.Node) (*G.Node, error) { return G.HadamardProd(must(G.Add(must(f(a)), a)), b) }
	}
	for _, c := range []struct {
		name     string
		build    binary
		kind     gradcheck.OpKind
		gradient gradcheck.GradientFunc
		da, db   []float64 // at a = [1 2] and b = [3 5], for a cost of the sum weighted by [10 100]
	}{
		{"in place of a known fault", onFirst(G.Log2), gradcheck.UnaryOp(G.Log2), through, []float64{30, 500}, []float64{0, 100}},
		{"for an op that had none", plusFirst(G.Floor), gradcheck.UnaryOp(G.Floor), through, []float64{60, 1000}, []float64{20, 400}},
		{"not differentiable", onFirst(G.Square), gradcheck.UnaryOp(G.Square), nil, []float64{0, 0}, []float64{10, 400}},
		{"nil for one operand", G.HadamardProd, gradcheck.BinaryOp(G.HadamardProd),
			func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{nil, up}, nil }, []float64{0, 0}, []float64{10, 100}},
		{"for a bias, which has the sum's gradient node", func(a, b *G.Node) (*G.Node, error) { return G.Add(must(G.Square(a)), b) }, gradcheck.BinaryOp(G.Add),
			func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{times(up, 2), times(up, 3)}, nil }, []float64{40, 800}, []float64{30, 300}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s setting) {
				g := G.NewGraph()
				a, b := variable(g, "a", []float64{1, 2}), variable(g, "b", []float64{3, 5})
				cost := must(G.Mul(must(c.build(a, b)), variable(g, "weights", []float64{10, 100})))
				grads := s.prepare(t, cost, G.Nodes{a, b}, 1, registryOf(t, c.kind, c.gradient))
				s.run(t, g)
				wantGradient(t, a, c.da...)
				wantGradient(t, b, c.db...)
				if grads != nil {
					wantValue(t, "a's gradient node", grads[0].Value(), c.da...)
					wantValue(t, "b's gradient node", grads[1].Value(), c.db...)
				}
			})
		})
	}
}

func TestAnotherRegistryReplacesTheFirst(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 2})
	grad(t, sum(must(G.Exp(x))), x)
	for _, factor := range []float64{2, 3} {
		repair(t, x.Graph(), 1, registryOf(t, gradcheck.UnaryOp(G.Exp), func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) {
			return G.Nodes{times(up, factor)}, nil
		}))
		runTape(t, x.Graph())
		wantGradient(t, x, factor, factor)
	}
}

// Its mask must still be frozen by a check, and its mode still set by a machine.
func TestARegisteredGradientForGorgoniasDropout(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		x := wave(G.NewGraph(), G.Float64, "x", 20)
		y := must(G.Dropout(x, 0.2))
		cost := sum(y)
		s.prepare(t, cost, G.Nodes{x}, 1, registryOf(t, gradcheck.OpOf(y), func(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
			return G.Nodes{must(G.HadamardProd(up, must(G.HadamardDiv(out, in[0]))))}, nil
		}))
		gradcheck.AssertGraph(t, cost, G.Nodes{x}, gradcheck.WithMachine(s.machine))
		before := slices.Clone(x.Value().Data().([]float64))
		s.run(t, x.Graph(), G.EvalMode())
		wantGradient(t, x, slices.Repeat([]float64{1}, 20)...)
		wantValue(t, "x", x.Value(), before...)
	})
}

func TestARegisteredGradientDoesNotMendAValue(t *testing.T) {
	x := wave(G.NewGraph(), G.Float64, "x", 1, 1, 2, 2)
	y := must(G.AveragePool2D(x, tensor.Shape{1, 1}, []int{0, 0}, []int{1, 1}))
	faults, err := gradcheck.Repair(x.Graph(), registryOf(t, gradcheck.OpOf(y), func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) {
		return G.Nodes{times(up, 0.5)}, nil
	}))
	if err != nil || len(faults) != 2 || !faults[0].Repaired || faults[1].Repaired {
		t.Errorf("want the gradient installed and the value reported, got %v, %v", faults, err)
	}
}

// symbolicOnly hides an op's DoDiff.
type symbolicOnly struct{ G.SDOp }

func TestTheLispMachineGetsAUsersSymDiff(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 2})
	cube := testop.Unary("cube", func(x float64) float64 { return x * x * x }, func(x float64) float64 { return 3 * x * x })
	cost, s := sum(must(G.ApplyOp(symbolicOnly{cube.Bound(1)}, x))), setting{machine: gradcheck.Lisp}
	s.prepare(t, cost, nil, 1)
	s.run(t, x.Graph())
	wantGradient(t, x, 3, 12)
}
