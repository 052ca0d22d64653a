package verify

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestTheExplainedGapIsErrorFirstAndThenRounding(t *testing.T) {
	b := balance{point: &Point{}, explained: -5, uncertainty: 2, roundingBound: 7, cause: 3}
	c := Comparison{Terms: Terms{Analytic: 4, Numeric: 10}}
	b.fillIn(&c, 0)
	wantEqual(t, "error and rounding", []float64{c.Error, c.Rounding}, 2, 3)
	wantEqual(t, "their bounds", []float64{c.Uncertainty, c.RoundingBound}, 2, 7)
	wantEqual(t, "excess and cause", []float64{c.excess, float64(c.Cause)}, -1, 3)
}

func TestWhatNoOpAccountsForIsHeldToTheRoundingOfAll(t *testing.T) {
	for part, want := range map[float64]float64{1: 1, -9: -2, math.Inf(1): 0} {
		b := balance{roundingBound: 2}
		b.explainAsRounding(part)
		wantNear(t, fmt.Sprint(part), b.explained, want, 0)
	}
}

func TestAWrongOpMakesTheEstimateLessCertain(t *testing.T) {
	b := balance{query: query{precision: float32Precision}}
	terms := Terms{Analytic: 1, Numeric: 2}
	wantNear(t, "no fault", b.unweighedUncertainty(terms, 1e-5), 0, 0)
	wantNear(t, "a NaN", b.unweighedUncertainty(Terms{Analytic: math.NaN(), Numeric: 2}, 0), 2e-3, 0)
	b.faults = []fault{{}}
	wantNear(t, "a fault", b.unweighedUncertainty(terms, 1e-5), 2e-5, 0)
	wantNear(t, "an imprecise op", b.unweighedUncertainty(terms, 1), 2e-3, 0)
}

func TestErrorsThatALaterSumCancelsLeaveOnlyTheirRounding(t *testing.T) {
	// A scalar is added to two elements, so its gradient is the sum of theirs. An op adds ±1e5 to
	// those, which rounds them to about 0.01 in float32.
	for remainder, right := range map[float64]bool{0: true, 1: false} {
		op := testop.Hook("cancels", func(gradient []float64) {
			gradient[0] += 1e5 + remainder
			gradient[1] -= 1e5
		})
		spread := func(x *G.Node) (*G.Node, error) { return G.Add(x, G.NewConstant(vector32(1, 2))) }
		c := chain(t, G.NewF32(0.25), spread, custom(op))
		c.Job.Weights[0] = values.Floats(vector32(0.3, 0.4))
		in := verified(t, c).Inputs[0]
		wantVerdict(t, fmt.Sprint("a remainder of ", remainder), in, right)
		if element := in.Elements[0]; element.Gap() < 10*element.Tolerance() {
			t.Errorf("the gap %v is too small to need any allowance", element.Gap())
		}
	}
}

func TestOnlyTheWrongOpIsSuspected(t *testing.T) {
	r := verified(t, chain(t, vector(0.1, 0.2, 0.3), G.Sin, custom(offBy(0.01, 0, 2)), G.Exp, custom(testop.Scale(1))))
	wantEqual(t, "the suspects", suspectNames(r), "wrong")
	wantEqual(t, "the wrong elements", positionsOf(r.Inputs[0].Worst()), 0, 2)
}

func TestOnlyTheWrongOperandIsBlamed(t *testing.T) {
	for wrong := range 2 {
		add := testop.Op{
			Name:    "add",
			Forward: func(x [][]float64) []float64 { return floats.AddTo(make([]float64, len(x[0])), x[0], x[1]) },
			Backward: func(_ [][]float64, upstream []float64) [][]float64 {
				gradients := [][]float64{slices.Clone(upstream), slices.Clone(upstream)}
				floats.Scale(2, gradients[wrong])
				return gradients
			},
		}
		// Both operands move with x.
		both := func(x *G.Node) (*G.Node, error) { return add.Apply(G.Must(G.Sin(x)), G.Must(G.Exp(x))) }
		r := verified(t, chain(t, vector(0.1, 0.2), both))
		if len(r.Suspects) != 1 {
			t.Fatalf("got the suspects %v", suspectNames(r))
		}
		wantEqual(t, "the operands", r.Suspects[0].Operands, wrong)
	}
}

func TestSmallFaultsAreBlamedOnlyIfTheyMatter(t *testing.T) {
	for _, c := range []struct {
		reason string
		sizes  []float64 // the tolerance is 1
		want   []int
	}{
		{"each beyond the tolerance", []float64{1000, 1, 0.9}, []int{0, 1}},
		{"several that fail together", []float64{0.8, 0.11, 0.09}, []int{0, 1}},
		{"none far below the tolerance", []float64{0.02, 0.01}, []int{0}},
	} {
		var faults []fault
		for node, size := range c.sizes {
			faults = append(faults, fault{suspect: Suspect{Node: node}, size: size})
		}
		var got []int
		for _, suspect := range significantFaults(faults, Terms{Floor: 1}) {
			got = append(got, suspect.Node)
		}
		wantEqual(t, c.reason, got, c.want...)
	}
}

func TestAMachineMayRoundDifferentlyFromTheTrace(t *testing.T) {
	b := &balance{residual: 1, explained: 1, roundingBound: 2}
	opStrategy{}.explainGap(b, nil, replay.Slope{}, &Comparison{Terms: Terms{Analytic: 2.5}})
	wantNear(t, "the explained part", b.explained, 2.5, 0)
}
