package ops_extra_test

import (
	"flag"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

const oneOfEachKind = 14

var (
	explorePoints = flag.Int("explore", oneOfEachKind, "the points to try around each case; by default, only an op's first case is tried")
	exploreSeed   = flag.Uint64("explore.seed", 1, "the seed of those points")
)

func TestNoCaseFailsAtOtherInputs(t *testing.T) {
	seen := map[string]bool{}
	eachCase(t, func(t *testing.T, c golden.Case, model golden.Model) {
		op, _, _ := strings.Cut(c.Name, "/")
		if seen[op] && *explorePoints == oneOfEachKind {
			return
		}
		seen[op] = true
		r, err := gradcheck.Check(model, c.Values(tensor.Float64, golden.Plain), gradcheck.Explore(*explorePoints), gradcheck.WithSeed(*exploreSeed))
		if err != nil || r.Verdict != gradcheck.Pass {
			t.Errorf("%v, %v", r, err)
		}
	})
}
