package plaindiff

import (
	"math"
	"testing"
)

func TestFinds(t *testing.T) {
	// The gradient at (1, 0) is (2, 0), where 0 is one valid slope on the kink.
	cost := func(x []float64) float64 { return x[0]*x[0] + max(x[1], 0) }
	for _, c := range []struct {
		name  string
		wrong []float64
		want  bool
	}{
		{"no error", []float64{2, 0}, false},
		{"within the tolerance", []float64{2.0019, 0}, false},
		{"beyond it", []float64{2.0021, 0}, true},
		{"NaN", []float64{math.NaN(), 0}, true},
		{"on a kink, where it rejects the right slope too", []float64{2, 5}, false},
	} {
		if got := Finds(cost, []float64{1, 0}, []float64{2, 0}, c.wrong); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
