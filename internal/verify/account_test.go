package verify

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/replay"
)

func TestAResidualIsAllowedNoFurtherThanItsBounds(t *testing.T) {
	for _, c := range []struct {
		reason                       string
		residual                     float64
		kink                         interval
		bound                        float64
		kinkShift, explained, excess float64
	}{
		{"only what happened is allowed for", 1, interval{}, 8, 0, 1, 0},
		{"a fault is left over", -10, interval{}, 8, 0, -8, -2},
		{"a subgradient is no rounding", 3, interval{-4, 4}, 8, 3, 0, 0},
		{"a kink opens one way only", -3, interval{0, 4}, 1, 0, -1, -2},
	} {
		var a account
		a.add(c.residual, c.kink, c.bound)
		got := []float64{a.kinkShift, a.explained, a.excess(), a.excessSquares}
		wantEqual(t, c.reason, got, c.kinkShift, c.explained, c.excess, c.excess*c.excess)
	}
}

func TestEachTermOfAnElementsBound(t *testing.T) {
	// The op is y = 3x, with the upstream 2 and the change 1, so both sides should be 6.
	const ulps = 16 * 0x1p-23
	for _, c := range []struct {
		reason            string
		held, inner, errs []float64
		bound             float64
	}{
		{reason: "the two sides", bound: ulps * (7 + 6)},
		{reason: "a gradient held before", held: []float64{-100}, bound: ulps * (7 + 6 + 100)},
		{reason: "inner terms", inner: []float64{50}, bound: ulps * (7 + 6 + 2*50)},
		{reason: "the estimate's error", errs: []float64{0.01}, bound: ulps*(7+6) + 3*2*0.01},
	} {
		step := &replay.Step{In: []replay.Change{{Values: []float64{1}}}, Out: replay.Change{Values: []float64{3}}, ErrorBounds: c.errs}
		op := &backprop.OpTrace{Upstream: []float64{2}, Given: [][]float64{{7}}, Held: [][]float64{c.held}}
		a := elementwiseAccount(allowance{precision: float32Precision, innerTerms: c.inner}, step, op)
		wantNear(t, c.reason+", residual", a.residual, 1, 0)
		wantNear(t, c.reason+", explained", a.explained, c.bound, 1e-12)
		wantNear(t, c.reason+", uncertainty", a.uncertainty, 2*floats.Sum(c.errs), 1e-12)
	}
}

func TestALargeElementsRoundingHidesNoFaultOfASmallOne(t *testing.T) {
	step := &replay.Step{In: []replay.Change{{Values: []float64{1, 1}}}, Out: replay.Change{Values: []float64{1e9, 1}}}
	op := &backprop.OpTrace{Upstream: []float64{1, 1}, Given: [][]float64{{1e9, 2}}, Held: [][]float64{nil}}
	wantNear(t, "the excess", elementwiseAccount(allowance{precision: float32Precision}, step, op).excess(), 1, 1e-4)
}

func TestASlopeThatUnderflowsIsAllowedFor(t *testing.T) {
	// exp(−110) is 0 in float32.
	wantVerdict(t, "exp", verified(t, chain(t, vector32(-110, -120), G.Exp)).Inputs[0], true)
	wantNear(t, "beside no terms", float32Precision.underflow(2, 0), 0x1p-125, 0)
	wantNear(t, "beside large terms", float32Precision.underflow(2, 1), 0, 0)
}

func TestTheRoundingBoundOfASum(t *testing.T) {
	// One result, whose change is 4, from four elements that each have the gradient 1 and change by 1.
	v := described(t, chain(t, vector32(1, 2, 3, 4), func(x *G.Node) (*G.Node, error) { return G.Sum(x) }))
	steps := 0
	visit := func(step *replay.Step) {
		steps++
		a := wholeAccount(allowance{precision: float32Precision, depth: step.Depth()}, step, &v.point.Trace().Ops[step.Node])
		depth := step.Depth()
		want := 0x1p-23 * (math.Sqrt(depth)*(16*4+2.0/4) + (16+depth/4)*2)
		wantNear(t, "the bound", a.roundingBound, want, 1e-12)
		wantNear(t, "the residual", a.residual, 0, 0)
		wantNear(t, "the uncertainty", a.uncertainty, 0x1p-52*2*(4+4), 1e-12)
	}
	v.takeWalker().Walk([]replay.Move{v.input(0).move(0, []float64{1, 1, 1, 1})}, replay.Options{Visit: visit})
	if steps != 1 {
		t.Errorf("got %d steps", steps)
	}
}

func TestManyErrorsAddInSquares(t *testing.T) {
	wantNear(t, "4 errors of 1", boundOfSum(4, 4), 4, 0)
	wantNear(t, "100 errors of 1", boundOfSum(100, 100), 30, 0)
}

func TestAnUnchangedElementIgnoresAnInfiniteGradient(t *testing.T) {
	got := sumProducts([]float64{math.Inf(1), 2, -3}, []float64{0, 1, 1})
	if got != (productSums{sum: -1, squares: 13, sizes: 5}) {
		t.Errorf("got %+v", got)
	}
}
