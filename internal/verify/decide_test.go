package verify

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
)

func TestDecide(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		reason      string
		terms       Terms
		uncertainty float64
		scale       slopeScale
		given       Doubt
		wrong       bool
		doubt       Doubt
	}{
		{reason: "equal", terms: Terms{Analytic: 2, Numeric: 2}},
		{reason: "no term allows any gap", terms: Terms{Analytic: 2 + 1e-15, Numeric: 2}, wrong: true},
		{reason: "within rtol", terms: Terms{Analytic: -2.25, Numeric: -2, Rtol: 0.125}},
		{reason: "rtol is a share of the numeric side", terms: Terms{Analytic: 3, Numeric: 2, Rtol: 0.4}, wrong: true},
		{reason: "within the floor", terms: Terms{Analytic: 0.25, Floor: 0.25}},
		{reason: "within the error", terms: Terms{Analytic: 0.25, Error: 0.25}},
		{reason: "within the rounding", terms: Terms{Analytic: 0.25, Rounding: 0.25}},
		{reason: "the four add up", terms: Terms{2, 1, 0.25, 0.25, 0.25, 0.25}},
		{reason: "and no further", terms: Terms{2.01, 1, 0.25, 0.25, 0.25, 0.25}, wrong: true},
		{reason: "a NaN is never within", terms: Terms{Analytic: nan, Floor: inf}, wrong: true},
		{reason: "nor an infinity", terms: Terms{Analytic: inf, Floor: inf}, wrong: true},
		{reason: "a blunt agreement confirms nothing", terms: Terms{Analytic: 1, Numeric: 1}, uncertainty: 0.02, doubt: Lost},
		{reason: "a sharp one does", terms: Terms{Analytic: 1, Numeric: 1}, uncertainty: 0.005},
		{reason: "a small element is measured against the typical one", uncertainty: 0.02, scale: slopeScale{typical: 10}},
		{reason: "and a zero gradient against the weights", uncertainty: 1e-7, scale: slopeScale{zero: 1e-6}},
		{reason: "an error that bluntness does not explain is wrong", terms: Terms{Analytic: 2, Numeric: 1, Error: 0.5}, uncertainty: 5, wrong: true},
		{reason: "where there is no slope, none is wrong", terms: Terms{Analytic: inf}, given: Jump, doubt: Jump},
	} {
		if wrong, doubt := decide(c.terms, c.uncertainty, c.scale, c.given); wrong != c.wrong || doubt != c.doubt {
			t.Errorf("%s: got wrong %v and doubt %v, want %v and %v", c.reason, wrong, doubt, c.wrong, c.doubt)
		}
	}
}

func TestDirectionsMissNoMoreOftenThanStated(t *testing.T) {
	for k := 1; k <= maxDirections; k++ {
		chance := distuv.ChiSquared{K: float64(k)}.CDF(float64(k) / confidenceFactor(k) / confidenceFactor(k))
		if chance > missRate*(1+1e-6) || chance < missRate/2 {
			t.Errorf("%d directions miss with the chance %v", k, chance)
		}
	}
}

func TestAResidualIsExcusedNoFurtherThanItsBounds(t *testing.T) {
	for _, c := range []struct {
		reason                   string
		residual, lo, hi, bound  float64
		kinks, explained, excess float64
	}{
		{"only what happened is allowed for", 1, 0, 0, 8, 0, 1, 0},
		{"a fault is left over", -10, 0, 0, 8, 0, -8, -2},
		{"a subgradient is no rounding", 3, -4, 4, 8, 3, 0, 0},
		{"a kink opens one way only", -3, 0, 4, 1, 0, -1, -2},
	} {
		var a account
		if a.add(c.residual, interval{c.lo, c.hi}, c.bound); a.kinkShift != c.kinks || a.explained != c.explained || a.excess() != c.excess {
			t.Errorf("%s: got %+v", c.reason, a)
		}
	}
}
