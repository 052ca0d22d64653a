package ops_extra

import (
	"math"
	"testing"
)

func TestNormalCDFAgreesWithErfc(t *testing.T) {
	var x []float64
	for v := -9.0; v < 9; v += 0.000317 {
		x = append(x, v)
	}
	density := make([]float64, len(x))
	normalPDFs(density, x)
	for i, v := range x {
		// Rounding the argument alone moves either result by about x² units in the last place.
		got, want := normalCDF(v, density[i]), 0.5*math.Erfc(-v/math.Sqrt2)
		if !(math.Abs(got/want-1) <= 0x1p-51*(4+v*v)) {
			t.Fatalf("Φ(%v) = %v, want %v", v, got, want)
		}
	}
}
