package diff

import (
	"math"
	"testing"
)

// at returns the problem of f's slope at x, where f rounds as a library function does.
func at(f func(float64) float64, x float64) Problem {
	return Problem{
		F:     func(t float64) float64 { return f(x+t) - f(x) },
		Noise: ulp * math.Abs(f(x)),
		Start: 1e-4, Min: max(8*ulp*math.Abs(x), 1e-60), Max: 2, Goal: 1e-12,
		Snap: func(h float64) float64 { return (math.Abs(x) + h) - math.Abs(x) },
	}
}

func TestDerivative(t *testing.T) {
	for _, c := range []struct {
		reason        string
		f             func(float64) float64
		x             float64
		kind          Kind
		slope, within float64
	}{
		{"a smooth function", math.Exp, 1, Smooth, math.E, 1e-10},
		{"steps that leave the domain are dropped", math.Log, 1e-9, Smooth, 1e9, 1},
		{"only one side is in the domain", func(x float64) float64 { return x + x*x*math.Sqrt(x) }, 0, Smooth, 1, 1e-9},
		{"large steps agree on a slope of 0", func(x float64) float64 { return math.Sin(1e7 * x) }, 0, Smooth, 1e7, 1e-3},
		{"large steps cross a kink", math.Abs, 1e-13, Smooth, 1, 1e-9},
		{"a large constant calls for large steps", func(x float64) float64 { return 1e6 + math.Sin(x) }, 1, Smooth, math.Cos(1), 1e-6},
		{"the middle of a kink", func(x float64) float64 { return max(x, 0) }, 0, Kink, 0.5, 1e-9},
		{"a jump", math.Floor, 1, Jump, 0, 0},
		{"an infinite slope", math.Cbrt, 0, Jump, 0, 0},
		{"a lone point", func(x float64) float64 { return math.Sqrt(-math.Abs(x)) }, 0, Undefined, 0, 0},
	} {
		e := Derivative(at(c.f, c.x))
		if e.Kind != c.kind || c.within > 0 && !(math.Abs(e.Value-c.slope) <= e.Err && e.Err <= c.within) {
			t.Errorf("%s: got %+v, want kind %d and %v within %v", c.reason, e, c.kind, c.slope, c.within)
		}
	}
}

func TestAKinkEnclosesBothSlopes(t *testing.T) {
	e := Derivative(at(func(x float64) float64 { return max(3*x, -x) }, 0))
	if math.Abs(e.Lo+1) > 1e-9 || math.Abs(e.Hi-3) > 1e-9 {
		t.Errorf("got [%v, %v], want [-1, 3]", e.Lo, e.Hi)
	}
}

func TestCurveLeavesOutStepsBeyondTheDomain(t *testing.T) {
	curve := Curve(at(math.Log, 0.05).F, 1e-4, 1, 5)
	if len(curve) != 3 || math.Abs(curve[0].Slope-20) > 1e-3 {
		t.Errorf("got %v, want three steps with slopes near 20", curve)
	}
}
