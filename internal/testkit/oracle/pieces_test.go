package oracle

import "testing"

func TestPiecesHaveOneSidedSlopes(t *testing.T) {
	for _, c := range []struct {
		name        string
		f           func(x, y Num) Num
		left, right float64 // the slopes by x, where y rises by half as much as x moves
	}{
		{"abs", func(x, _ Num) Num { return x.Abs() }, -1, 1},
		{"kinks that cancel", func(x, _ Num) Num { return x.Relu().Sub(x.Neg().Relu()) }, 1, 1},
		{"a kink behind a kink", func(x, _ Num) Num { return x.Abs().Neg().Relu() }, 0, 0},
		{"a tie", func(x, y Num) Num { return Max([]Num{y, x}) }, 0, 1},
		{"a tie with what rises faster", func(x, y Num) Num { return Max([]Num{y.Times(4), x}) }, 0, 0},
	} {
		x := Float64().Variables([]float64{0, 0})
		pieces := PiecesOf(c.f(x[0], x[1]), x)
		left := pieces.Gradient([][]float64{{-1, 0.5}})[0][0].Value
		right := pieces.Gradient([][]float64{{1, 0.5}})[0][0].Value
		if left != c.left || right != c.right {
			t.Errorf("%s: got %v and %v, want %v and %v", c.name, left, right, c.left, c.right)
		}
	}
}
