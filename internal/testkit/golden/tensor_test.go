package golden

import (
	"slices"
	"testing"

	"gorgonia.org/tensor"
)

func TestEachLayoutHoldsTheSameElementsInOtherMemory(t *testing.T) {
	x := Tensor{Shape: []int{2, 3}, Data: []float64{1, 2, 3, 4, 5, 6}}
	for _, layout := range []Layout{Plain, Transposed, Sliced} {
		v := x.Value(tensor.Float64, layout)
		if got := Elements(v); !slices.Equal(got, x.Data) {
			t.Errorf("%s: got %v", layout, got)
		}
		if stored := v.Data().([]float64); slices.Equal(stored, x.Data) != (layout == Plain) {
			t.Errorf("%s: it is stored as %v", layout, stored)
		}
	}
}
