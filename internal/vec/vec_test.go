package vec

import (
	"math"
	"testing"
)

func TestNormNeitherOverflowsNorUnderflows(t *testing.T) {
	for _, scale := range []float64{1, 1e-200, 1e200} {
		if got := Norm([]float64{3 * scale, -4 * scale}); math.Abs(got/scale-5) > 1e-14 {
			t.Errorf("at the scale %v: got %v", scale, got)
		}
	}
}

func TestLargestPassesOverWhatIsNotFinite(t *testing.T) {
	if got := Largest([]float64{1, math.Inf(1), -2, math.NaN()}); got != 2 {
		t.Errorf("got %v, want 2", got)
	}
}
