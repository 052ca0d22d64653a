package replay

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
)

// Only one of the two parts meets the coarse rounding, so the sum must keep the bounds of both.
func TestTheErrorBoundsOfThePartsOfADirectionAddUp(t *testing.T) {
	f := customVector(func(x []float64) []float64 {
		if slices.Min(x) < 0 {
			return []float64{math.NaN(), math.NaN()}
		}
		return []float64{(1e6 + math.Sin(1+x[0])) - 1e6, x[1]}
	})
	r := replayOf(t, f, vector(G.Float64, 0, 0))
	for _, sign := range []float64{1, -1} {
		s := applyKernel(newMixing(r.newCustom(r.output())), []Change{change(sign, -sign)})
		if want := sign * math.Cos(1); math.Abs(s.Out.Values[0]-want) > s.ErrorBounds[0] {
			t.Errorf("got %v ± %v, want %v", s.Out.Values[0], s.ErrorBounds[0], want)
		}
	}
}

func TestADirectionThatIsWalkedAgainCostsNoRuns(t *testing.T) {
	runs := 0
	r := replayOf(t, customVector(func(x []float64) []float64 {
		runs++
		return reversed(x)
	}), vector(G.Float64, 1, 2))
	r.slope(change(1, 2), Options{PerturbSeed: 7})
	before := runs
	expectNear(t, "the same direction", r.lastStep(change(1, 2)).Out.Values, []float64{2, 1}, 1e-10)
	if runs != before {
		t.Errorf("the op ran %d more times", runs-before)
	}
	expectNear(t, "another direction", r.lastStep(change(1, 3)).Out.Values, []float64{3, 1}, 1e-10)
}

// No step that suits the first element moves the second at all.
func TestAHugeElementGetsStepsOfItsOwn(t *testing.T) {
	const huge = 1e20
	f := customVector(func(x []float64) []float64 { return []float64{x[1] - huge, math.Sin(x[0])} })
	s := replayOf(t, f, vector(G.Float64, 1, huge)).lastStep(change(1, 2))
	expectNear(t, "the slopes", s.Out.Values, []float64{2, math.Cos(1)}, 1e-8)
}
