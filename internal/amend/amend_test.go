package amend_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/values"
)

type gradientFunc = func(in G.Nodes, out, up *G.Node) (G.Nodes, error)

func vector(g *G.ExprGraph, name string, data ...float64) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithBacking(data)), G.WithName(name))
}

// amended applies the op of a function to x under an Amendment, and leaves no other node in x's graph.
func amended(change amend.Amendment, f func(*G.Node) (*G.Node, error), x *G.Node) *G.Node {
	op := G.Must(f(vector(G.NewGraph(), "apart", 1, 1))).Op()
	return G.Must(change.Apply(op, x))
}

// gradientOf runs a plain machine, and returns the gradient of cost for x.
func gradientOf(t *testing.T, cost, x *G.Node, lisp bool) []float64 {
	t.Helper()
	var vm G.VM
	if lisp {
		vm = G.NewLispMachine(cost.Graph())
	} else {
		if _, err := G.Grad(cost, x); err != nil {
			t.Fatal(err)
		}
		vm = G.NewTapeMachine(cost.Graph(), G.BindDualValues(x))
	}
	if err := vm.RunAll(); err != nil {
		t.Fatal(err)
	}
	gradient, err := x.Grad()
	if err != nil {
		t.Fatal(err)
	}
	return values.Floats(gradient)
}

func timesInput(in G.Nodes, _, up *G.Node) (G.Nodes, error) {
	grad, err := G.HadamardProd(in[0], up)
	return G.Nodes{grad}, err
}

// The cost is Σ sin x + Σ x, so the op's term must be added to a gradient of 1.
func TestBothMachinesUseTheGradient(t *testing.T) {
	none := func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return G.Nodes{nil}, nil }
	for _, c := range []struct {
		name   string
		change amend.Amendment
		want   []float64
	}{
		{"the op's own", amend.Amendment{}, []float64{1 + math.Cos(2), 1 + math.Cos(3)}},
		{"another", amend.Amendment{Gradient: timesInput}, []float64{3, 4}},
		{"a nil node", amend.Amendment{Gradient: none}, []float64{1, 1}},
		{"a registered nil function", amend.Amendment{Registered: true}, []float64{1, 1}},
	} {
		for _, lisp := range []bool{false, true} {
			x := vector(G.NewGraph(), "x", 2, 3)
			cost := G.Must(G.Add(G.Must(G.Sum(amended(c.change, G.Sin, x))), G.Must(G.Sum(x))))
			if got := gradientOf(t, cost, x, lisp); !floats.EqualApprox(got, c.want, 1e-12) {
				t.Errorf("%s, lisp %v: got %v, want %v", c.name, lisp, got, c.want)
			}
		}
	}
}

func TestForwardReplacesTheValue(t *testing.T) {
	twice := func(op G.Op, in []G.Value) (G.Value, error) {
		once, err := op.Do(in...)
		if err != nil {
			return nil, err
		}
		return op.Do(once)
	}
	y := amended(amend.Amendment{Forward: twice}, G.Square, vector(G.NewGraph(), "x", 2, 3))
	if err := G.NewTapeMachine(y.Graph()).RunAll(); err != nil {
		t.Fatal(err)
	}
	if got := values.Floats(y.Value()); !floats.Equal(got, []float64{16, 81}) {
		t.Errorf("got %v", got)
	}
}

// The root of 0 has an infinite slope, and its upstream gradient here is 0.
func TestOftenUnusedSkipsAnUpstreamOfZero(t *testing.T) {
	for _, skips := range []bool{false, true} {
		x := vector(G.NewGraph(), "x", 0, 4)
		root := amended(amend.Amendment{OftenUnused: skips}, G.Sqrt, x)
		cost := G.Must(G.Sum(G.Must(G.HadamardProd(root, vector(x.Graph(), "zeros", 0, 0)))))
		if got := gradientOf(t, cost, x, true); (got[0] == 0) != skips {
			t.Errorf("OftenUnused %v: got %v", skips, got)
		}
	}
}

func TestOverKeepsWhatIsNotSet(t *testing.T) {
	forward := func(op G.Op, in []G.Value) (G.Value, error) { return op.Do(in...) }
	earlier := &amend.Amendment{Gradient: timesInput, Registered: true}
	both := amend.Amendment{Forward: forward, FixesValue: true}.Over(earlier)
	if !both.Installs(timesInput) {
		t.Error("a new forward function dropped the registered gradient")
	}
	zero := amend.Amendment{Registered: true}.Over(&both)
	if !zero.Installs(nil) || zero.Forward == nil || !zero.FixesValue {
		t.Errorf("a registered gradient of zero gave %+v", zero)
	}
}

func TestABadGradientFunctionGivesAnError(t *testing.T) {
	for want, gradient := range map[string]gradientFunc{
		"panicked":        func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { panic("no") },
		"cannot be built": func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, errors.New("no") },
		"0 gradients":     func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, nil },
		"2 gradients":     func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{up, up}, nil },
		"another graph": func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) {
			return G.Nodes{vector(G.NewGraph(), "foreign", 1, 1)}, nil
		},
		"make them the same": func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) {
			return G.Nodes{vector(up.Graph(), "long", 1, 1, 1)}, nil
		},
	} {
		x := vector(G.NewGraph(), "x", 2, 3)
		y := amended(amend.Amendment{Gradient: gradient, Registered: true}, G.Sin, x)
		_, err := G.Grad(G.Must(G.Sum(y)), x)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
