package verify

import (
	"context"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// apply is one op of a test's program.
type apply func(*G.Node) (*G.Node, error)

func custom(op testop.Op) apply {
	return func(x *G.Node) (*G.Node, error) { return op.Apply(x) }
}

func vector(x ...float64) G.Value {
	return values.Form{Dtype: G.Float64, Shape: []int{len(x)}}.New(slices.Clone(x))
}

func vector32(x ...float64) G.Value {
	return values.Form{Dtype: G.Float32, Shape: []int{len(x)}}.New(slices.Clone(x))
}

// random returns n numbers of either sign, with sizes in [0.5, 1.5).
func random(seed draw.Seed, n int) []float64 { return seed.Fill(make([]float64, n)) }

// checkOf returns the check of the plain sum of a model's outputs.
func checkOf(t *testing.T, model func(in G.Nodes) G.Nodes, inputs ...G.Value) Check {
	t.Helper()
	p, err := new(graph.Reader).FromModel(func(in G.Nodes) (G.Nodes, error) { return model(in), nil }, inputs)
	if err != nil {
		t.Fatal(err)
	}
	return Check{Program: p, Job: backprop.Job{Weights: EqualWeights(p.WeightForms(), 1)}}
}

// chain returns the check of some ops, applied to x one after another.
func chain(t *testing.T, x G.Value, ops ...apply) Check {
	t.Helper()
	return checkOf(t, func(in G.Nodes) G.Nodes {
		y := in[0]
		for _, op := range ops {
			y = G.Must(op(y))
		}
		return G.Nodes{y}
	}, x)
}

// sumOfSines returns the check of Σₖ Σ sin(hookₖ(xₖ)), where xₖ is random(k, size).
func sumOfSines(t *testing.T, size int, hooks ...testop.Op) Check {
	t.Helper()
	var inputs []G.Value
	for k := range hooks {
		inputs = append(inputs, vector(random(draw.Seed(k), size)...))
	}
	return checkOf(t, func(in G.Nodes) (outputs G.Nodes) {
		for k, hook := range hooks {
			outputs = append(outputs, G.Must(G.Sum(G.Must(G.Sin(G.Must(hook.Apply(in[k])))))))
		}
		return outputs
	}, inputs...)
}

// largeSize elements are too many to be checked one by one.
const largeSize = 2000

// offBy returns an identity op, named "wrong", that adds an error to some elements of its gradient.
func offBy(amount float64, positions ...int) testop.Op {
	return testop.Hook("wrong", func(gradient []float64) {
		for _, position := range positions {
			gradient[position] += amount
		}
	})
}

// absWith returns |x|, with the slopes that it claims below 0, at 0 and above.
func absWith(below, at, above float64) apply {
	return custom(testop.Unary("abs", math.Abs, func(x float64) float64 {
		switch {
		case x < 0:
			return below
		case x > 0:
			return above
		}
		return at
	}))
}

func prepared(t *testing.T, c Check) *Point {
	t.Helper()
	pt, err := c.Prepare(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	return pt
}

func verified(t *testing.T, c Check) Result {
	t.Helper()
	return Verify(context.Background(), prepared(t, c))
}

// described returns a verifier that is ready to compare.
func described(t *testing.T, c Check) *verifier {
	t.Helper()
	v := newVerifier(context.Background(), prepared(t, c), &progress{})
	v.describe(v.floatInputs())
	return v
}

// wantVerdict fails the test unless the input is right, or else wrong, with no doubt.
func wantVerdict(t *testing.T, what string, in Input, right bool) {
	t.Helper()
	if in.Right() != right || in.Wrong == right {
		t.Errorf("%s: want right = %v, got wrong = %v and the doubt %v", what, right, in.Wrong, in.Doubt)
	}
}

func wantNear(t *testing.T, what string, got, want, relative float64) {
	t.Helper()
	isNear := math.Abs(got-want) <= relative*math.Abs(want)
	if !isNear {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func suspectNames(r Result) (names []string) {
	for _, suspect := range r.Suspects {
		names = append(names, suspect.At.Program.Nodes[suspect.Node].Op.String())
	}
	return names
}

func positionsOf(comparisons []Comparison) (positions []int) {
	for _, c := range comparisons {
		positions = append(positions, c.Position)
	}
	return positions
}
