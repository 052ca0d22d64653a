package main

import (
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck"
)

func TestFromFailToPass(t *testing.T) {
	for _, m := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
		r := check(firstBackward, gradcheck.WithMachine(m))
		if r.Verdict != gradcheck.Fail || len(r.Culprits) != 1 || r.Culprits[0].Op != "Swish" || !strings.Contains(r.Culprits[0].Pattern, "upstream") {
			t.Errorf("want Swish blamed for ignoring its upstream, got\n%v", r)
		}
		if r := check(mendedBackward, gradcheck.WithMachine(m)); r.Verdict != gradcheck.Pass {
			t.Errorf("want a Pass, got\n%v", r)
		}
	}
}

func TestAPlainSumMissesTheFault(t *testing.T) {
	if r := check(firstBackward, gradcheck.WithUpstreams(gradcheck.NewTensor([]float64{1, 1, 1, 1, 1}))); r.Verdict != gradcheck.Pass {
		t.Errorf("want a Pass, got\n%v", r)
	}
}
