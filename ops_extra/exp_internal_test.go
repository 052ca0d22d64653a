package ops_extra

import (
	"math"
	"testing"
)

func TestExpsAgreesWithMathExp(t *testing.T) {
	x := []float64{0, -1e-300, -700, -746, math.Inf(-1), math.NaN()}
	for v := -750.0; v < 0; v += 0.00731 {
		x = append(x, v)
	}
	got := make([]float64, len(x))
	exps(got, x, 0)
	for i, v := range x {
		want := math.Exp(v)
		if got[i] != want && !(math.Abs(got[i]-want) <= 0x1p-50*want) && !(math.IsNaN(v) && math.IsNaN(got[i])) {
			t.Fatalf("exp(%v) = %v, want %v", v, got[i], want)
		}
	}
	if got[0] != 1 {
		t.Errorf("exp(0) = %v, want exactly 1", got[0])
	}
}
