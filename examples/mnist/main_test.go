package main

import (
	"math"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/examples/mnist/digits"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func checked(t *testing.T, drop dropout) *gradcheck.Report {
	t.Helper()
	set, err := digits.Training()
	if err != nil {
		t.Fatal(err)
	}
	report, err := check(set, drop)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestGorgoniasDropoutIsCaughtAndNamed(t *testing.T) {
	report := checked(t, gorgoniaDropout)
	// Each Dropout on the way back multiplies the gradient by (1-p)/p = 4.
	for i, factor := range []float64{16, 4} {
		in := report.Inputs[i]
		if in.Verdict != gradcheck.Fail || len(in.Mismatches) == 0 {
			t.Fatalf("%s has no wrong element:\n%v", in.Name, report)
		}
		if m := in.Mismatches[0]; math.Abs(m.Analytic/m.Numeric/factor-1) > 0.01 {
			t.Errorf("%s is off by a factor of %v, want %v", in.Name, m.Analytic/m.Numeric, factor)
		}
	}
	if report.Inputs[2].Verdict != gradcheck.Pass {
		t.Errorf("the dense layer, which follows every Dropout, does not pass:\n%v", report)
	}
	if len(report.Culprits) == 0 {
		t.Errorf("there is no culprit:\n%v", report)
	}
	for _, c := range report.Culprits {
		if !strings.Contains(c.Op, "Dropout") {
			t.Errorf("%s is blamed, want only Dropout", c.Op)
		}
	}
}

func TestTheNetPassesWithOpsExtra(t *testing.T) {
	if report := checked(t, ops_extra.Dropout); report.Verdict != gradcheck.Pass {
		t.Error(report)
	}
}
