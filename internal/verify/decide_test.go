package verify

import (
	"math"
	"testing"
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
		{reason: "within the error", terms: Terms{Analytic: 100.25, Numeric: 100, Error: 0.25}},
		{
			reason: "an error that the gradient itself claims confirms nothing",
			terms:  Terms{Analytic: 100.25, Numeric: 100, Error: 0.25}, scale: slopeScale{claimed: 0.25}, doubt: TooUncertain,
		},
		{reason: "within the likely rounding", terms: Terms{Analytic: 0.25, Rounding: 0.25}, scale: slopeScale{rounding: 0.25}},
		{
			reason: "rounding beyond what is likely neither fails nor confirms",
			terms:  Terms{Analytic: 0.25, Rounding: 0.25}, scale: slopeScale{rounding: 0.125}, doubt: TooUncertain,
		},
		{reason: "unless the gap is harmless", terms: Terms{Analytic: 0.25, Rounding: 0.25}, scale: slopeScale{harmless: 0.25}},
		{reason: "no error confirms a gap above 1%", terms: Terms{Analytic: 102, Numeric: 100, Error: 2}, doubt: TooUncertain},
		{reason: "shown rounding is taken out", terms: Terms{Analytic: 2.5, Shown: 0.5, Numeric: 2}},
		{reason: "and hides no error", terms: Terms{Analytic: 2, Shown: 0.5, Numeric: 2}, wrong: true},
		{
			reason: "the four add up",
			terms:  Terms{Analytic: 2, Numeric: 1, Rtol: 0.25, Floor: 0.25, Error: 0.25, Rounding: 0.25}, doubt: TooUncertain,
		},
		{reason: "and no further", terms: Terms{Analytic: 2.01, Numeric: 1, Rtol: 0.25, Floor: 0.25, Error: 0.25, Rounding: 0.25}, wrong: true},
		{reason: "a NaN is never within", terms: Terms{Analytic: nan, Floor: inf}, wrong: true},
		{reason: "nor an infinity", terms: Terms{Analytic: inf, Floor: inf}, wrong: true},
		{reason: "an uncertain agreement confirms nothing", terms: Terms{Analytic: 1, Numeric: 1}, uncertainty: 0.02, doubt: TooUncertain},
		{reason: "a precise one does", terms: Terms{Analytic: 1, Numeric: 1}, uncertainty: 0.005},
		{reason: "a small element is measured against the typical one", uncertainty: 0.02, scale: slopeScale{typical: 10}},
		{reason: "and a zero gradient against the weights", uncertainty: 1e-7, scale: slopeScale{zero: 1e-6}},
		{
			reason: "an estimate near 0 does not confirm a small slope that it differs from",
			terms:  Terms{Analytic: 1e-8, Error: 1e-8}, uncertainty: 1e-7, scale: slopeScale{zero: 1e-6}, doubt: TooUncertain,
		},
		{
			reason: "unless that slope is only rounding",
			terms:  Terms{Analytic: 1e-8, Error: 1e-8}, uncertainty: 1e-7, scale: slopeScale{zero: 1e-6, rounding: 2e-8},
		},
		{reason: "an error beyond its bound is wrong", terms: Terms{Analytic: 2, Numeric: 1, Error: 0.5}, uncertainty: 5, wrong: true},
		{reason: "where there is no slope, none is wrong", terms: Terms{Analytic: inf}, given: Jump, doubt: Jump},
	} {
		wrong, doubt := decide(c.terms, c.uncertainty, c.scale, c.given)
		if wrong != c.wrong || doubt != c.doubt {
			t.Errorf("%s: got wrong %v and doubt %v, want %v and %v", c.reason, wrong, doubt, c.wrong, c.doubt)
		}
	}
}
