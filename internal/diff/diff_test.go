package diff

import (
	"math"
	"math/rand/v2"
	"testing"
)

const double, single = 0x1p-52, 0x1p-23

func round32(x float64) float64 { return float64(float32(x)) }

// solve differences f at each x, in the precision eps.
func solve(f func(float64) float64, eps float64, x ...float64) Derivatives {
	round := func(v float64) float64 { return v }
	if eps == single {
		round = round32
	}
	p := Problem{Separate: true, Eps: eps, Goal: 1e-8, At: func(steps []float64) (y []float64) {
		for j, v := range x {
			y = append(y, round(f(round(v+steps[j]))))
		}
		return y
	}}
	for j := range x {
		x[j] = round(x[j])
		p.Y, p.OperandScale, p.WideScale = append(p.Y, round(f(x[j]))), append(p.OperandScale, math.Abs(x[j])), append(p.WideScale, max(math.Abs(x[j]), 1))
	}
	return Solve(p)
}

func deadZone(width float64) func(float64) float64 {
	return func(x float64) float64 {
		if math.Abs(x) > width {
			return math.Sin(x)
		}
		return 0
	}
}

func TestSlopesLieWithinSharpBounds(t *testing.T) {
	zero := func(float64) float64 { return 0 }
	knot := func(x, ahead float64) float64 { return math.Sin((math.Floor(4096*x) + ahead) / 4096) }
	tableSlope := func(x float64) float64 { return 4096 * (knot(x, 1) - knot(x, 0)) }
	for _, c := range []struct {
		reason     string
		f, df      func(float64) float64
		eps        float64
		at, spread float64
		sharp      float64 // the largest bound, relative to the slope or to 1
	}{
		{"an ordinary function", math.Sin, math.Cos, double, 0, 3, 1e-8},
		{"the same in float32", math.Sin, math.Cos, single, 0, 3, 1e-4},
		{"tiny operands", math.Exp, math.Exp, double, 0, 1e-20, 1e-8},
		{"a pole at 0", math.Log, func(x float64) float64 { return 1 / x }, double, 2e-200, 1e-200, 1e-7},
		{"the same in float32", math.Log, func(x float64) float64 { return 1 / x }, single, 2e-6, 1e-6, 1e-3},
		{"a pole elsewhere", math.Tan, func(x float64) float64 { return 1 / math.Cos(x) / math.Cos(x) }, double, math.Pi/2 - 2e-11, 1e-11, 1e-2},
		{"the edge of a domain", math.Asin, func(x float64) float64 { return 1 / math.Sqrt((1-x)*(1+x)) }, double, 1 - 2e-6, 1e-6, 1e-7},
		{"a fast wave", func(x float64) float64 { return math.Sin(1e6*x) / 1e6 }, func(x float64) float64 { return math.Cos(1e6 * x) }, double, 0, 2, 2e-7},
		{"a ripple is no noise", func(x float64) float64 { return x + 1e-7*math.Sin(1e6*x) }, func(x float64) float64 { return 1 + 0.1*math.Cos(1e6*x) }, double, 0, 2, 1e-5},
		{"nor are crowded kinks", func(x float64) float64 { return knot(x, 0) + tableSlope(x)*(x-math.Floor(4096*x)/4096) }, tableSlope, double, 0, 1, 1e-5},
		{"nor is a dead zone", deadZone(1e-4), zero, double, 0, 9e-5, 1e-12},
		{"however narrow", deadZone(1e-12), zero, double, 0, 0, 1e-12},
		{"nor the stairs of floor", math.Floor, zero, double, 0.5, 0.499, 1e-12},
		{"however far out", func(x float64) float64 { return math.Floor(x) + x }, func(float64) float64 { return 1 }, double, 1e9 + 0.5, 0.4, 1e-3},
		{"a constant that cancels", func(x float64) float64 { return (1e6 + math.Sin(x)) - 1e6 }, math.Cos, double, 0, 3, 1e-6},
		{"log(1+x) done naively", func(x float64) float64 { return math.Log(1 + x) }, func(x float64) float64 { return 1 / (1 + x) }, double, 0, 1e-18, 1e-8},
		{"the same in float32", func(x float64) float64 { return math.Log(round32(1 + x)) }, func(x float64) float64 { return 1 / (1 + x) }, single, 0, 1e-9, 1e-3},
		{"float32 inside", func(x float64) float64 { return round32(math.Sin(round32(x))) }, math.Cos, double, 0, 3, 1e-2},
		{"stairs that slope", func(x float64) float64 { return x * round32(math.Tanh(x)) }, func(x float64) float64 {
			return math.Tanh(x) + x/math.Cosh(x)/math.Cosh(x)
		}, double, 2, 1, 1e-3},
	} {
		rng, x := rand.New(rand.NewPCG(1, 2)), make([]float64, 300)
		for j := range x {
			x[j] = c.at + c.spread*(2*rng.Float64()-1)
		}
		d, outside, blunt := solve(c.f, c.eps, x...), 0, 0
		for j, v := range x {
			if want := c.df(v); !(math.Abs(d.Slopes[j]-want) <= d.ErrorBounds[j]+1e-9*math.Abs(want)) {
				outside++
				t.Logf("%s: at %v got %v ± %v, want %v", c.reason, v, d.Slopes[j], d.ErrorBounds[j], want)
			} else if d.ErrorBounds[j] > c.sharp*max(math.Abs(want), 1) {
				blunt++
			}
		}
		if outside > 0 || blunt > len(x)/50 || len(d.Irregular) > 0 {
			t.Errorf("%s: %d slopes are outside their bounds, %d bounds are blunt, and %d functions are irregular", c.reason, outside, blunt, len(d.Irregular))
		}
	}
}

func TestIrregularFunctions(t *testing.T) {
	for _, c := range []struct {
		reason string
		f      func(float64) float64
		at     float64
		want   Irregular
	}{
		{"a straight kink", math.Abs, 0, Irregular{Kind: Kink, Left: -1, Right: 1}},
		{"a kink that rounds on one side", func(x float64) float64 { return max(x, 0) + 2*(math.Exp(min(x, 0))-1) }, 0, Irregular{Kind: Kink, Left: 2, Right: 1}},
		{"a kink away from 0", func(x float64) float64 { return max(x*x, 1) }, 1, Irregular{Kind: Kink, Right: 2}},
		{"a jump", math.Floor, 1, Irregular{Kind: Jump}},
		{"a jump at 0", math.Floor, 0, Irregular{Kind: Jump}},
		{"an infinite slope", math.Sqrt, 0, Irregular{Kind: Jump}},
		{"the same away from 0", math.Asin, -1, Irregular{Kind: Jump}},
		{"a jump far out", func(x float64) float64 { return math.Floor(x) + x }, 1000, Irregular{Kind: Jump}},
		{"a domain of one point", func(x float64) float64 { return math.Sqrt(-math.Abs(x - 1)) }, 1, Irregular{Kind: Undefined}},
	} {
		for _, eps := range []float64{double, single} {
			got := solve(c.f, eps, c.at).Irregular
			if len(got) != 1 || got[0].Kind != c.want.Kind || math.Abs(got[0].Left-c.want.Left)+math.Abs(got[0].Right-c.want.Right) > math.Sqrt(eps) {
				t.Errorf("%s, to %.0e: got %+v, want %+v", c.reason, eps, got, c.want)
			}
		}
	}
}

func TestFunctionsThatShareAStep(t *testing.T) {
	at := func(t float64) []float64 { return []float64{math.Exp(2 + t), math.Abs(t), 5, math.Inf(-1)} }
	d := Solve(Problem{Y: at(0), At: func(steps []float64) []float64 { return at(steps[0]) }, OperandScale: []float64{2}, WideScale: []float64{2}, Eps: double, Goal: 1e-8})
	for j, want := range []float64{math.Exp(2), 0, 0, 0} {
		if !(math.Abs(d.Slopes[j]-want) <= d.ErrorBounds[j]) || d.ErrorBounds[j] > 1e-8 {
			t.Errorf("function %d: got %v ± %v, want %v", j, d.Slopes[j], d.ErrorBounds[j], want)
		}
	}
	if len(d.Irregular) != 1 || d.Irregular[0].Index != 1 {
		t.Errorf("want only the kink to be irregular, got %+v", d.Irregular)
	}
}
