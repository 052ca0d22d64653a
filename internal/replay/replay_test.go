package replay

import (
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

type (
	function       = func(x *G.Node) (*G.Node, error)
	binaryFunction = func(a, b *G.Node) (*G.Node, error)
)

// evaluate returns the program of f, and its values at x.
func evaluate(t *testing.T, f function, x G.Value) (*graph.Program, []G.Value) {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) {
		y, err := f(in[0])
		return G.Nodes{y}, err
	}
	p, err := new(graph.Reader).FromModel(model, []G.Value{x})
	if err != nil {
		t.Fatal(err)
	}
	base, err := p.Evaluate(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	return p, base
}

// weightedReplay returns the replay of f at x. weights is given the number of results.
func weightedReplay(t *testing.T, f function, x G.Value, weights func(n int) []float64) *Replay {
	t.Helper()
	p, base := evaluate(t, f, x)
	w := weights(p.WeightForms()[0].Size())
	return New(context.Background(), p, base, [][]float64{w}, 1, Goals{Double: 1e-8, Single: 1e-6})
}

// replayOf returns the replay of the sum of f at x.
func replayOf(t *testing.T, f function, x G.Value) *Replay {
	t.Helper()
	return weightedReplay(t, f, x, ones)
}

func ones(n int) []float64 { return slices.Repeat([]float64{1}, n) }

// random returns a function that makes seeded numbers of either sign, with sizes from 0.5 to 1.5.
func random(seed draw.Seed) func(n int) []float64 {
	return func(n int) []float64 { return seed.Fill(make([]float64, n)) }
}

func vector(dtype tensor.Dtype, x ...float64) G.Value {
	return values.Form{Dtype: dtype, Shape: []int{len(x)}}.New(x)
}

// change returns a change in the first elements.
func change(elements ...float64) Change { return Change{Values: elements} }

func (r *Replay) input() int  { return r.program.Inputs[0] }
func (r *Replay) output() int { return r.program.Outputs[0] }

func (r *Replay) slope(c Change, opts Options) Slope {
	return r.NewWalker().Walk([]Move{{Node: r.input(), Change: c}}, opts)
}

// lastStep returns the step of the output's op. It stays valid, since its walker is not used again.
func (r *Replay) lastStep(c Change) (last *Step) {
	r.slope(c, Options{Visit: func(s *Step) { last = s }})
	return last
}

// with returns x ↦ f(x, g(x)).
func with(f binaryFunction, g function) function {
	return func(x *G.Node) (*G.Node, error) { return f(x, G.Must(g(x))) }
}

// chain applies functions from the first to the last.
func chain(functions ...function) function {
	return func(x *G.Node) (*G.Node, error) {
		for _, f := range functions {
			x = G.Must(f(x))
		}
		return x, nil
	}
}

func reshape(shape ...int) function {
	return func(x *G.Node) (*G.Node, error) { return G.Reshape(x, shape) }
}

func sumAlong(axes ...int) function {
	return func(x *G.Node) (*G.Node, error) { return G.Sum(x, axes...) }
}

func maxAlong(axes ...int) function {
	return func(x *G.Node) (*G.Node, error) { return G.Max(x, axes...) }
}

func constant(c float64) function {
	return func(*G.Node) (*G.Node, error) { return G.NewConstant(c), nil }
}

func apply(op testop.Op) function {
	return func(x *G.Node) (*G.Node, error) { return op.Apply(x) }
}

// customUnary returns a custom op that applies f to each element.
func customUnary(f func(float64) float64) function { return apply(testop.Unary("f", f, nil)) }

// customVector returns a custom op that maps a vector to one of the same length.
func customVector(f func(x []float64) []float64) function {
	return apply(testop.Op{Name: "f", Forward: func(x [][]float64) []float64 { return f(x[0]) }})
}

func expectNear(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if !floats.EqualApprox(got, want, tolerance) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestMaskedElementsAreHeldStill(t *testing.T) {
	for name, f := range map[string]function{"exact": G.Exp, "custom": customUnary(math.Exp)} {
		r := replayOf(t, f, vector(G.Float64, 0, math.Inf(-1)))
		if !r.Masked(r.input()) || r.Masked(r.output()) {
			t.Errorf("%s: want only the input to be masked", name)
		}
		c := change(2, 3)
		r.HoldMasked(r.input(), c.Values)
		expectNear(t, name+", the change", c.Values, []float64{2, 0}, 0)
		expectNear(t, name+", the slope", []float64{r.slope(c, Options{}).Value}, []float64{2}, 1e-8)
	}
}

func TestAnOpAloneKeepsItsKernel(t *testing.T) {
	r := replayOf(t, chain(G.Square, customUnary(math.Sin)), vector(G.Float64, 2, 3))
	p, _ := r.program.Alone(r.output(), r.base, r.Varies())
	base, err := p.Evaluate(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	alone := r.Alone(r.output(), p, base, [][]float64{ones(2)})
	expectNear(t, "the slope", []float64{alone.slope(change(1), Options{}).Value}, []float64{math.Cos(4)}, 1e-8)
}

func TestAWalkEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	p, base := evaluate(t, G.Sin, vector(G.Float64, 1, 2))
	r := New(ctx, p, base, [][]float64{ones(2)}, 1, Goals{})
	cancel()
	got := r.slope(change(1), Options{})
	if !math.IsNaN(got.Value) {
		t.Errorf("got %+v, want NaN", got)
	}
}

func TestAPanicAtAMovedPointIsKept(t *testing.T) {
	x := vector(G.Float64, 1, 1)
	fragile := func(x float64) float64 {
		if x != 1 {
			panic("moved")
		}
		return x
	}
	r := replayOf(t, customUnary(fragile), x)
	if r.Crash() == nil {
		t.Error("the panic was lost")
	}
	r = replayOf(t, customUnary(math.Sin), x)
	if r.Crash() != nil {
		t.Errorf("a sound op crashed: %v", r.Crash())
	}
}

func TestOnlyAnOpThatVariesBeyondRoundingIsUnsteady(t *testing.T) {
	for drift, want := range map[float64]bool{0: false, 1e-15: false, 1e-12: true} {
		calls := 0
		late := func(x float64) float64 { // its first few runs agree
			calls++
			if calls > 10 {
				return x + drift
			}
			return x
		}
		p, base := evaluate(t, customUnary(late), vector(G.Float64, 1, 2))
		node, err := Unsteady(context.Background(), p, base)
		if err != nil || (node == p.Outputs[0]) != want {
			t.Errorf("a drift of %v: got node %d and the error %v", drift, node, err)
		}
	}
}
