package search

import (
	"math"
	"slices"
	"testing"

	"github.com/gradcheck/gradcheck"
)

// networkOf makes a network of one call on a vector, with an upstream gradient of ones.
func networkOf(name string, data ...float64) *network {
	n := &network{}
	c := &composer{draw: newDrawer(1), network: n, ledger: &ledger{precision: double}}
	x := c.addInput(variable, operand{shape: shape{len(data)}, fixed: data}, largeMask)
	c.apply(named(name), x)
	n.outputs = []int{len(n.values) - 1}
	n.upstreams = [][]float64{slices.Repeat([]float64{1}, len(data))}
	return n
}

func TestAGradientIsJudged(t *testing.T) {
	e := math.E
	for _, c := range []struct {
		function string
		x, y     []float64
		gradient []float64
		isRight  bool
	}{
		{"Exp", []float64{0, 1}, []float64{1, e}, []float64{1, e}, true},
		{"Exp", []float64{0, 1}, []float64{1, e}, []float64{1, e + 1e-6}, false},
		{"Exp", []float64{0, 1}, []float64{1, e}, []float64{1, math.NaN()}, false},
		{"Square", []float64{-1e9, 1}, []float64{1e18, 1}, []float64{-2e9, 2}, true},
		{"Square", []float64{-1e9, 1}, []float64{1e18, 1}, []float64{-2e9, 2.001}, false},
		{"Abs", []float64{0, 1}, []float64{0, 1}, []float64{-1, 1}, true},
		{"Abs", []float64{0, 1}, []float64{0, 1}, []float64{0, 0}, false},
		{"Max", []float64{2, 2, 1}, []float64{2}, []float64{1, 0, 0}, true},
		{"Max", []float64{2, 2, 1}, []float64{2}, []float64{0.5, 0.5, 0}, true},
		{"Max", []float64{2, 2, 1}, []float64{2}, []float64{1, 1, 0}, false},
	} {
		n := networkOf(c.function, c.x...)
		mismatch := n.expect(nil).mismatch(n.quantities([][]float64{c.y}, [][]float64{c.gradient}))
		if (mismatch == "") != c.isRight {
			t.Errorf("%s at %v with the gradient %v: the mismatch is %q", c.function, c.x, c.gradient, mismatch)
		}
	}
}

func TestACallThatDiffersFromItsFormulaIsFaulty(t *testing.T) {
	n := networkOf("Sin", 0.5, 1)
	ofCos := networkOf("Cos", 0.5, 1).expect(nil)
	onTape := setting{machine: gradcheck.Tape}
	got := n.try(onTape, ofCos, func(outcome) {})
	if got.Ending != faulty {
		t.Errorf("against another formula, the ending is %v", got.Ending)
	}
	got = n.try(onTape, n.expect(nil), func(outcome) {})
	if got.Ending != right {
		t.Errorf("against its own formula, the ending is %v: %s", got.Ending, got.Detail)
	}
}

// In this float32 case a BatchNorm's input has a mean that is 1,000 times its deviation.
func TestTheRoundingOfALargeMeanIsAllowedFor(t *testing.T) {
	n := newCase(5004860)
	if !slices.ContainsFunc(n.steps, func(s step) bool { return s.function == "BatchNorm" }) {
		t.Fatalf("the seed now gives another case:\n%v", n)
	}
	got := n.try(setting{machine: gradcheck.Tape}, n.expect(nil), func(outcome) {})
	if got.Ending != right {
		t.Errorf("the ending is %v: %s", got.Ending, got.Detail)
	}
}

func TestEveryFunctionIsDrawn(t *testing.T) {
	drawn := map[string]bool{}
	for seed := range uint64(1000) {
		for _, s := range newCase(seed).steps {
			drawn[s.function] = true
		}
	}
	for _, f := range functions {
		if !drawn[f.name] {
			t.Errorf("no case calls %s", f.name)
		}
	}
}
