package loop

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

func TestCurveKeepsMeansInBoundedMemory(t *testing.T) {
	var c Curve
	const steps = 100_003
	for step := 1; step <= steps; step++ {
		c.Add(step, 3*float64(step))
		c.Add(step, math.NaN())
	}
	if n := len(c.Values); n > maxPoints || n <= maxPoints/2 || cap(c.Values) > 2*maxPoints {
		t.Errorf("it has %d points, and room for %d", n, cap(c.Values))
	}
	if c.First != 3 || c.Last != 3*steps || c.Peak != 3*steps || c.Count != steps {
		t.Errorf("got %v, %v, %v and %v", c.First, c.Last, c.Peak, c.Count)
	}
	// The mean of a line is on the line, and whole runs are 512 steps long by now.
	for i, x := range c.Steps[:len(c.Steps)-1] {
		if want := 512*float64(i) + 256.5; math.Abs(x-want) > 1e-6 || math.Abs(c.Values[i]-3*want) > 1e-6 {
			t.Fatalf("point %d is (%v, %v), want it at %v", i, x, c.Values[i], want)
		}
	}
}

func vector(data ...float64) G.Value {
	return values.Form{Dtype: tensor.Float32, Shape: []int{len(data)}}.New(data)
}

func TestIsClipped(t *testing.T) {
	right := vector(3, -4, 0.5)
	for _, c := range []struct {
		reason string
		given  G.Value
		want   bool
	}{
		{"unchanged", vector(3, -4, 0.5), true},
		{"scaled down", vector(0.3, -0.4, 0.05), true},
		{"cut to ±1", vector(1, -1, 0.5), true},
		{"all cut", vector(0.1, -0.1, 0.1), true},
		{"scaled up", vector(6, -8, 1), false},
		{"turned round", vector(-0.3, 0.4, -0.05), false},
		{"cut on one side only", vector(1, -4, 0.5), false},
		{"cut, and a small element changed", vector(1, -1, 0.4), false},
		{"zeros", vector(0, 0, 0), false},
		{"another size", vector(1, -1), false},
		{"none", nil, false},
	} {
		if got := isClipped(c.given, right); got != c.want {
			t.Errorf("%s: got %v", c.reason, got)
		}
	}
}
