package main

import (
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestFromFailToPass(t *testing.T) {
	r := check(firstBackward)
	if r.Verdict != gradcheck.Fail || len(r.Culprits) != 1 || r.Culprits[0].Op != "Swish" || !strings.Contains(r.Culprits[0].Pattern, "upstream") {
		t.Errorf("want Swish blamed for ignoring its upstream, got\n%v", r)
	}
	if r := check(fixedBackward, gradcheck.Explore(100)); r.Verdict != gradcheck.Pass {
		t.Errorf("want a Pass, got\n%v", r)
	}
}

func TestAPlainSumMissesTheFault(t *testing.T) {
	swish := gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return ops_extra.NewOp("Swish", forward, firstBackward).Apply(x) })
	gradcheck.Assert(t, swish, gradcheck.RandomInputs(G.Float64, []int{3}), gradcheck.WithUpstreams(gradcheck.NewTensor([]float64{1, 1, 1})))
}
