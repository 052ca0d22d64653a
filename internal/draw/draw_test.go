package draw

import (
	"math"
	"slices"
	"testing"
)

func TestWeightsAndDirectionsAreCentredAndNeverSmall(t *testing.T) {
	for name, fill := range map[string]func(Seed, []float64) []float64{"Fill": Seed.Fill, "Direction": Seed.Direction} {
		w := fill(7, make([]float64, 10001))
		var sum, squares, neighbours float64
		for i, v := range w {
			if math.Abs(v) < 0.5 || math.Abs(v) >= 1.5 {
				t.Fatalf("%s: element %d is %v", name, i, v)
			}
			sum, squares, neighbours = sum+v, squares+v*v, neighbours+v*w[(i+1)%len(w)]
		}
		if n := float64(len(w)); math.Abs(sum)/n > 0.04 || math.Abs(neighbours)/n > 0.04 || squares/n < 1 || squares/n > 1.2 {
			t.Errorf("%s: the mean is %v, the mean square %v, and neighbours correlate by %v", name, sum/n, squares/n, neighbours/n)
		}
		if !slices.Equal(w, fill(7, make([]float64, len(w)))) || slices.Equal(w, fill(8, make([]float64, len(w)))) {
			t.Errorf("%s does not follow its seed", name)
		}
	}
}

func TestEqualValuesGetEqualWeights(t *testing.T) {
	if s := Seed(1); s.WeightOf(0) != s.WeightOf(math.Copysign(0, -1)) || s.WeightOf(1) == s.WeightOf(2) {
		t.Error("a weight does not follow its value")
	}
}
