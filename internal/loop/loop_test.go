package loop

import (
	"math"
	"math/rand/v2"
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

// A sum of runs must never be taken for an earlier run's gradient, and an independent one usually is.
func TestMayBeSum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var ruledOut32, ruledOut64 int
	const trials = 100_000
	for range trials {
		a := rng.NormFloat64()
		b := rng.NormFloat64() * math.Pow(2, float64(rng.IntN(5)-2))
		a32 := float32(a)
		b32 := float32(b)
		if !mayBeSum(a+b, b, tensor.Float64) || !mayBeSum(float64(a32+b32), float64(b32), tensor.Float32) {
			t.Fatalf("the sum of %v and %v was ruled out", a, b)
		}
		if !mayBeSum(a, b, tensor.Float64) {
			ruledOut64++
		}
		if !mayBeSum(float64(a32), float64(b32), tensor.Float32) {
			ruledOut32++
		}
	}
	if min(ruledOut32, ruledOut64) < trials/10 {
		t.Errorf("only %d and %d of %d independent numbers were ruled out", ruledOut32, ruledOut64, trials)
	}
}

func TestWhatCountsAsAnExplosion(t *testing.T) {
	for name, c := range map[string]struct {
		norm func(step int) float64 // the cost is its square
		want bool
	}{
		"steady growth":        {func(step int) float64 { return math.Pow(5, float64(step)) }, true},
		"noisy growth":         {func(step int) float64 { return math.Pow(1.2, float64(step)) * float64(1+step%2) }, true},
		"large and steady":     {func(int) float64 { return 3e8 }, false},
		"one hard batch":       {func(step int) float64 { return 2e-5 + 0.2*float64(step/30%2*(step%30/29)) }, false},
		"one easy first batch": {func(step int) float64 { return 2e-5 + 0.2*float64(min(step, 1)) }, false},
		"back up to the start": {func(step int) float64 { return math.Pow(10, -math.Abs(float64((step+10)%20-10))) }, false},
	} {
		var tr trend
		got := false
		for step := range 100 {
			tr.add(c.norm(step), c.norm(step)*c.norm(step))
			_, explodes := tr.explodes()
			got = got || explodes
		}
		if got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
