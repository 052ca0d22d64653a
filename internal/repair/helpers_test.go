package repair_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/values"
)

var must = G.Must

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func variable(g *G.ExprGraph, name string, data []float64, shape ...int) *G.Node {
	return G.NodeFromAny(g, gradcheck.NewTensor(slices.Clone(data), shape...), G.WithName(name))
}

// wave makes a variable whose elements differ, and lie between 0.5 and 1.5.
func wave(g *G.ExprGraph, dt tensor.Dtype, name string, shape ...int) *G.Node {
	data, phase := make([]float64, values.Size(shape)), 7*len(g.AllNodes())
	for i := range data {
		data[i] = 1 + math.Sin(float64(phase+3*i+1))/2
	}
	return G.NodeFromAny(g, values.Form{Dtype: dt, Shape: shape}.New(data), G.WithName(name))
}

func sum(x *G.Node) *G.Node { return must(G.Sum(x)) }

func grad(t testing.TB, cost *G.Node, wrt ...*G.Node) G.Nodes {
	t.Helper()
	grads, err := G.Grad(cost, wrt...)
	ok(t, err)
	return grads
}

// repair requires that Scan foretells what Repair finds, that Repair fixes it all, and that
// nothing is left to find.
func repair(t testing.TB, g *G.ExprGraph, want int, opts ...gradcheck.Option) []gradcheck.Fault {
	t.Helper()
	before := picture(g)
	scanned, err := gradcheck.Scan(g, opts...)
	ok(t, err)
	wantPicture(t, g, before)
	faults, err := gradcheck.Repair(g, opts...)
	ok(t, err)
	for i := range scanned {
		if scanned[i].Repaired {
			t.Errorf("Scan says that it repaired %v", scanned[i])
		}
		scanned[i].Repaired = true
	}
	if len(faults) != want || !slices.Equal(faults, scanned) {
		t.Fatalf("want %d faults, all repaired, from both.\nRepair: %v\nScan: %v", want, faults, scanned)
	}
	if want > 0 {
		before = picture(g)
	}
	if again, err := gradcheck.Repair(g, opts...); err != nil || len(again) > 0 {
		t.Fatalf("a second Repair gave %v, %v", again, err)
	}
	wantPicture(t, g, before)
	return faults
}

// picture writes down all that a machine or a user can learn of a graph without running it.
func picture(g *G.ExprGraph) string {
	var b strings.Builder
	for _, n := range g.AllNodes() {
		fmt.Fprintf(&b, "%p %d %s %T %v %x %p", n, n.ID(), n.Name(), n.Op(), n.Shape(), n.Hashcode(), n.Deriv())
		for _, other := range slices.Concat(adapter.Operands(n), n.DerivOf()) {
			fmt.Fprintf(&b, " %p", other)
		}
		fmt.Fprintln(&b, amend.Of(n.Op()) != nil)
	}
	return b.String()
}

func wantPicture(t testing.TB, g *G.ExprGraph, want string) {
	t.Helper()
	if got := picture(g); got != want {
		t.Fatalf("the graph has changed from\n%s\nto\n%s", want, got)
	}
}

func runTape(t testing.TB, g *G.ExprGraph, opts ...G.VMOpt) {
	t.Helper()
	vm := G.NewTapeMachine(g, opts...)
	ok(t, vm.RunAll())
	ok(t, vm.Close())
}

func wantValue(t testing.TB, what string, v G.Value, want ...float64) {
	t.Helper()
	if v == nil {
		t.Fatalf("%s has no value", what)
	}
	if got := values.Floats(v); !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(1, math.Abs(b)) }) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantGradient(t testing.TB, n *G.Node, want ...float64) {
	t.Helper()
	v, err := n.Grad()
	ok(t, err)
	wantValue(t, "the gradient of "+n.Name(), v, want...)
}

// setting is when Repair is called, and what then computes the gradient.
type setting struct {
	machine   gradcheck.Machine
	afterGrad bool
}

func inEverySetting(t *testing.T, test func(*testing.T, setting)) {
	t.Run("before G.Grad", func(t *testing.T) { test(t, setting{gradcheck.Tape, false}) })
	t.Run("after G.Grad", func(t *testing.T) { test(t, setting{gradcheck.Tape, true}) })
	t.Run("LispMachine", func(t *testing.T) { test(t, setting{gradcheck.Lisp, false}) })
}

// prepare repairs and differentiates in the setting's order, and returns the gradient nodes.
func (s setting) prepare(t *testing.T, cost *G.Node, wrt G.Nodes, faults int, opts ...gradcheck.Option) (grads G.Nodes) {
	t.Helper()
	if s.afterGrad {
		grads = grad(t, cost, wrt...)
	}
	repair(t, cost.Graph(), faults, append(opts, gradcheck.WithMachine(s.machine))...)
	if s.machine == gradcheck.Tape && !s.afterGrad {
		grads = grad(t, cost, wrt...)
	}
	return grads
}

func (s setting) run(t *testing.T, g *G.ExprGraph, opts ...G.VMOpt) {
	t.Helper()
	if s.machine == gradcheck.Tape {
		runTape(t, g, opts...)
		return
	}
	ok(t, G.NewLispMachine(g, opts...).RunAll())
}
