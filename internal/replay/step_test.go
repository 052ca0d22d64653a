package replay

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

func TestAnElementwiseStepKeepsItsWindow(t *testing.T) {
	r := replayOf(t, with(G.HadamardProd, G.Square), vector(G.Float32, 1, 2, 3, 4, 5))
	s := r.lastStep(Change{Start: 2, Values: []float64{1, -1}})
	if s.Out.Start != 2 || s.Out.End() != 4 || s.Out.At(1) != 0 || s.Out.At(4) != 0 || !s.Elementwise() {
		t.Errorf("got %+v", s.Out)
	}
	expectNear(t, "3x²", s.Out.Values, []float64{27, -48}, 0)

	first := s.Only(func(operand int) bool { return operand == 0 })
	expectNear(t, "by the first operand only", first.Out.Values, []float64{9, -16}, 0)

	apart := applyKernel(s.kernel, []Change{{Start: 3, Values: []float64{1}}, {Start: 1, Values: []float64{1}}})
	expectNear(t, "two windows", apart.padded(apart.Out, 0, 5), []float64{0, 2, 0, 16, 0}, 0)
}

func TestDepthCountsTheTermsOfBackwardsSums(t *testing.T) {
	for name, c := range map[string]struct {
		f    function
		want float64
	}{
		"elementwise": {G.Sin, 1},
		"broadcast":   {with(G.Add, sumAlong()), 12},
		"softmax":     {chain(reshape(3, 4), softMaxAlong(1)), 4},
		"matrices":    {chain(reshape(6, 2), with(G.Mul, chain(G.Sin, reshape(2, 6)))), 6},
		"mixing":      {customVector(reversed), 12},
	} {
		s := replayOf(t, c.f, vector(G.Float64, random(2)(12)...)).lastStep(change(1))
		if s.Depth() != c.want || s.Elementwise() != (c.want == 1) {
			t.Errorf("%s: got the depth %v, want %v", name, s.Depth(), c.want)
		}
	}
}

func TestTermsAreThoseThatBackwardCancels(t *testing.T) {
	identical := func(x *G.Node) (*G.Node, error) { return x, nil }
	halfAndHalf := (1 + math.Ln2) / 2 // p·(1 − log p)
	for _, c := range []struct {
		name string
		f    function
		x    []float64
		want []float64 // for a change of 1 in the first element
	}{
		{"a square has none", G.Square, []float64{3, 3}, nil},
		{"1 − y²", G.Tanh, []float64{20, 20}, []float64{1}},
		{"a large angle", G.Sin, []float64{-99, 0}, []float64{100}},
		{"x − x", with(G.Sub, identical), []float64{3, 3}, []float64{2}},
		{"softmax", softMaxAlong(0), []float64{1, 1}, []float64{1.5 * halfAndHalf, 0.5 * halfAndHalf}},
		{"a custom op in its own dtype has none", customUnary(math.Tanh), []float64{8, 8}, nil},
	} {
		s := replayOf(t, c.f, vector(G.Float64, c.x...)).lastStep(change(1))
		expectNear(t, c.name, s.Terms(), c.want, 1e-9)
	}
}

func TestTheTermsOfAProductDoNotCancel(t *testing.T) {
	// Each result sums four terms of size 2·3, so their root sum of squares is 12.
	form := values.Form{Dtype: G.Float64, Shape: []int{4, 4}}
	for name, f := range map[string]function{
		"matrices": with(G.Mul, G.Neg),
		"batches":  chain(reshape(1, 4, 4), with(batchedProduct, G.Neg)),
	} {
		s := replayOf(t, f, form.New(slices.Repeat([]float64{2}, 16))).lastStep(change(slices.Repeat([]float64{3, -3}, 8)...))
		for operand := range 2 {
			terms := s.Only(func(other int) bool { return other == operand }).Terms()
			expectNear(t, name, terms, slices.Repeat([]float64{12}, 16), 1e-12)
		}
	}
}

func TestTheTermsOfANormGrowWithItsMean(t *testing.T) {
	k := &norm{runLength: 2, groups: 1}
	k.normalise(values.Numbers{Double: []float64{98, 102}}, 0) // the mean is 50 standard deviations of 2
	terms := applyKernel(k, []Change{change(-2)}).Terms()
	expectNear(t, "the terms", terms, []float64{51 * (2 + 1) / 2.0, 51 * (0 + 1) / 2.0}, 1e-12)
}

// In float32 tanh(9.1) is 1, which is 1 − tanh(9.1) too much. A result of 0 has no such terms.
func TestTheTermsOfAFloat32OpStandForItsMeasuredRounding(t *testing.T) {
	slopeError := (1 - math.Tanh(9.1)) / (shortestBend * 9.1)
	for name, f := range map[string]function{
		"elementwise": customUnary(math.Tanh),
		"mixing":      customVector(func(x []float64) []float64 { return []float64{math.Tanh(x[0] + x[1]), x[1]} }),
	} {
		terms := replayOf(t, f, vector(G.Float32, 9.1, 0)).lastStep(change(1, 1)).Terms()
		allowed := terms[0] * TermUlps * float32Eps
		if math.Abs(allowed/slopeError-1) > 1e-3 || terms[1] != 0 {
			t.Errorf("%s: the terms %v allow %v, want %v", name, terms, allowed, slopeError)
		}
	}
}

func TestCoherence(t *testing.T) {
	x := vector(G.Float64, 1, 2)
	softmax := replayOf(t, softMaxAlong(0), x)
	got := []float64{
		softmax.lastStep(change(-1, -2)).Coherence(),
		softmax.lastStep(change(3, -1)).Coherence(),
		replayOf(t, G.Sin, x).lastStep(change(1, 2)).Coherence(),
	}
	expectNear(t, "one sign, mixed signs, and no mean", got, []float64{1, 0.5, 0}, 0)
}
