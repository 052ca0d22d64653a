package values_test

import (
	"slices"
	"testing"

	"github.com/gradcheck/gradcheck/internal/values"
)

func TestShapes(t *testing.T) {
	for _, c := range []struct {
		shape, fifth []int // fifth is the index of position 4, or of 0 in a scalar
		size         int
		text         string
	}{
		{nil, nil, 1, "()"},
		{[]int{5}, []int{4}, 5, "(5)"},
		{[]int{2, 1, 3}, []int{1, 0, 1}, 6, "(2, 1, 3)"},
	} {
		size, text, index := values.Size(c.shape), values.ShapeString(c.shape), values.Index(c.shape, min(4, c.size-1))
		if size != c.size || text != c.text || !slices.Equal(index, c.fifth) {
			t.Errorf("got size %d, text %s and index %v; want %+v", size, text, index, c)
		}
	}
}

func TestSameLayout(t *testing.T) {
	for _, c := range []struct {
		a, b []int
		want bool
	}{
		{nil, []int{1, 1}, true},
		{[]int{3, 1}, []int{1, 3}, true},
		{[]int{2, 3}, []int{3, 2}, false},
		{[]int{2, 3}, []int{6}, false},
	} {
		if got := values.SameLayout(c.a, c.b); got != c.want {
			t.Errorf("SameLayout(%v, %v) = %v", c.a, c.b, got)
		}
	}
}
