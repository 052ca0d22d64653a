package audit

import (
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

// The audit vouches for the checker only if it would notice a wrong verdict.
func TestAWrongVerdictIsDisputed(t *testing.T) {
	for _, c := range []struct {
		reason  string
		f       function
		verdict gradcheck.Verdict
		status  status
		dispute string
	}{
		{"a right gradient passes", unary("Log", G.Log, positive, math.Log), gradcheck.Pass, right, ""},
		{"a false alarm", unary("Log", G.Log, positive, math.Log), gradcheck.Fail, right, "agrees with the formula"},
		{"no verdict", unary("Log", G.Log, positive, math.Log), gradcheck.Inconclusive, right, "Inconclusive"},
		{"a wrong gradient fails", unary("Log2", G.Log2, positive, math.Log2), gradcheck.Fail, wrongGradient, ""},
		{"a wrong gradient passes", unary("Log2", G.Log2, positive, math.Log2), gradcheck.Pass, wrongGradient, "the formula gives"},
		{"another function", unary("Log", G.Log, positive, math.Log2), gradcheck.Pass, wrongValue, ""},
	} {
		t.Run(c.reason, func(t *testing.T) {
			first := c.f.runs()[0]
			r := result{first, outcome{Stage: finished, Checked: checked{Verdict: c.verdict}, Witnessed: witness(first, func(stage, witnessed) {})}}
			if got := r.status(); got != c.status {
				t.Errorf("the status is %q, want %q", got, c.status)
			}
			if got := r.dispute(); !strings.Contains(got, c.dispute) || (got == "") != (c.dispute == "") {
				t.Errorf("the dispute is %q, want one with %q", got, c.dispute)
			}
		})
	}
}
