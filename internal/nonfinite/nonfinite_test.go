package nonfinite_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
)

// The tests of package diagnose follow each cure on Gorgonia's own machine.

// evaluate returns the program and the values of a function of two vectors, which are named x and y.
func evaluate(t *testing.T, f func(x, y *G.Node) *G.Node, x, y []float64) (*graph.Program, []G.Value) {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) {
		G.WithName("x")(in[0])
		G.WithName("y")(in[1])
		return G.Nodes{f(in[0], in[1])}, nil
	}
	p, err := new(graph.Reader).FromModel(model, []G.Value{tensor.New(tensor.WithBacking(x)), tensor.New(tensor.WithBacking(y))})
	if err != nil {
		t.Fatal(err)
	}
	base, err := p.Evaluate(scoped.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	return p, base
}

func product(x, y *G.Node) *G.Node   { return G.Must(G.HadamardProd(x, y)) }
func logTimesY(x, y *G.Node) *G.Node { return G.Must(G.Sum(product(G.Must(G.Log(x)), y))) }

func TestOriginIsTheFirstElementThatIsNotFinite(t *testing.T) {
	for name, c := range map[string]struct {
		f    func(x, y *G.Node) *G.Node
		x, y []float64
		want string
	}{
		"an op":    {logTimesY, []float64{1, -2, 3}, []float64{1, 1, 1}, "gives NaN at [1] in the forward pass, where operand 0, x, is -2 there"},
		"an input": {logTimesY, []float64{1, 2, 3}, []float64{1, 1, math.NaN()}, "the input y holds NaN at [2]"},
		// A mask may hold −Inf, so the op that makes a NaN of it is at fault.
		"a mask": {product, []float64{0, 2}, []float64{math.Inf(-1), 0}, "(G.HadamardProd #2) gives NaN at [0]"},
	} {
		p, base := evaluate(t, c.f, c.x, c.y)
		if got := nonfinite.Origin(p, base, p.Outputs[0]); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q in it", name, got, c.want)
		}
		if err := nonfinite.CheckOutputs(p, base); !errors.Is(err, failure.ErrNotFinite) || !errors.Is(err, failure.ErrBadInput) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}

func TestFiniteValuesHaveNoOrigin(t *testing.T) {
	p, base := evaluate(t, logTimesY, []float64{1, 2}, []float64{3, 4})
	if origin, err := nonfinite.Origin(p, base, p.Outputs[0]), nonfinite.CheckOutputs(p, base); origin != "" || err != nil {
		t.Errorf("got %q and %v", origin, err)
	}
}

func TestCheckInputsAllowsOnlyAMask(t *testing.T) {
	onlyX := func(x, _ *G.Node) *G.Node { return G.Must(G.Sum(x)) }
	for name, c := range map[string]struct {
		f         func(x, y *G.Node) *G.Node
		element   float64 // of y
		isAllowed bool
	}{
		"a number":          {product, 1, true},
		"a mask":            {product, math.Inf(-1), true},
		"an unread mask":    {onlyX, math.Inf(-1), false},
		"a NaN":             {product, math.NaN(), false},
		"positive infinity": {product, math.Inf(1), false},
	} {
		p, _ := evaluate(t, c.f, []float64{1, 2}, []float64{3, c.element})
		if err := nonfinite.CheckInputs(p); (err == nil) != c.isAllowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAdviceGivesThePlaceAndTheCure(t *testing.T) {
	p, base := evaluate(t, func(x, y *G.Node) *G.Node { return logTimesY(G.Must(G.Square(x)), y) }, []float64{1, 0}, []float64{3, 4})
	got := nonfinite.CauseOfValue(p, base, p.Outputs[0]).Advice(p)
	if want := "G.Log #3 is after x, before y. This is the logarithm of 0."; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want it to start with %q", got, want)
	}
}
