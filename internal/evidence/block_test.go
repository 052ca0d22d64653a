package evidence

import (
	"slices"
	"testing"

	"github.com/gradcheck/gradcheck/internal/values"
)

func TestAround(t *testing.T) {
	for _, c := range []struct {
		reason      string
		shape, want []int
		budget      int
	}{
		{"a scalar", []int{}, []int{}, MaxElements},
		{"a small matrix is whole", []int{3, 4}, []int{3, 4}, MaxElements},
		{"a large matrix is cut square", []int{100, 50}, []int{24, 24}, MaxElements},
		{"a vector wraps", []int{1000}, []int{576}, MaxElements},
		{"so does a row", []int{1, 100}, []int{1, 100}, MaxElements},
		{"filters stay whole", []int{64, 32, 3, 3}, []int{8, 8, 3, 3}, MaxElements},
		{"filters of one channel wrap", []int{32, 1, 3, 3}, []int{32, 1, 3, 3}, MaxElements},
		{"a budget drops filters before it cuts one", []int{64, 32, 3, 3}, []int{2, 2, 3, 3}, 40},
		{"large images", []int{16, 3, 28, 28}, []int{1, 1, 24, 24}, MaxElements},
		{"two outer axes at most", []int{5, 2, 2, 2, 2}, []int{1, 2, 2, 2, 2}, MaxElements},
		{"no budget", []int{4, 4, 4}, []int{1, 1, 1}, 0},
	} {
		for _, position := range []int{0, values.Size(c.shape) / 3, values.Size(c.shape) - 1} {
			b := Around(c.shape, position, c.budget)
			if !slices.Equal(b.Shape, c.want) {
				t.Errorf("%s: got the shape %v, want %v", c.reason, b.Shape, c.want)
			}
			positions := b.Positions(c.shape)
			if !slices.Contains(positions, position) || !slices.IsSorted(positions) {
				t.Errorf("%s: element %d is not in order among %v", c.reason, position, positions)
			}
			for place, p := range positions {
				if got := b.Find(values.Index(c.shape, p)); got != place {
					t.Fatalf("%s: element %d is found at %d, want %d", c.reason, p, got, place)
				}
			}
		}
	}
}

func TestPassedKeepsTheLargestElement(t *testing.T) {
	gradient := make([]float64, 100*100)
	gradient[0], gradient[7777] = 1, -2
	in := Passed([]int{100, 100}, values.Numbers{Double: gradient})
	if got := in.Analytic[in.Block.Find([]int{77, 77})]; got != -2 || in.Block.Find([]int{0, 0}) != -1 {
		t.Errorf("got %v in the block %v", got, in.Block)
	}
}
