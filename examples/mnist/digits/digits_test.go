package digits

import (
	"slices"
	"testing"
)

func TestBatches(t *testing.T) {
	set, err := Training()
	if err != nil {
		t.Fatal(err)
	}
	// Batch 12,000 starts just past the end, so it is the first again.
	for _, i := range []int{0, 12_000} {
		images, labels := set.Batch(i, 5, 1, Side, Side)
		if got, want := labels.Ints(), []int{5, 0, 4, 1, 9}; !slices.Equal(got, want) {
			t.Errorf("batch %d has the labels %v, want %v", i, got, want)
		}
		if got, want := images.Shape(), []int{5, 1, 28, 28}; !slices.Equal(got, want) {
			t.Errorf("batch %d has the shape %v, want %v", i, got, want)
		}
		if low, high := slices.Min(images.Float32s()), slices.Max(images.Float32s()); low != 0 || high != 1 {
			t.Errorf("batch %d has pixels from %v to %v, want from 0 to 1", i, low, high)
		}
	}
}
