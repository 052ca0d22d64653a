package diff

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	eps64 = 0x1p-52
	eps32 = 0x1p-23
	goal  = 1e-8
)

type function = func(float64) float64

func round32(x float64) float64 { return float64(float32(x)) }

func constant(c float64) function { return func(float64) float64 { return c } }

// separate returns the problem of differencing f at each point, in the precision eps.
// It rounds the points to that precision.
func separate(f function, eps float64, points []float64) Problem {
	round := func(x float64) float64 { return x }
	if eps == eps32 {
		round = round32
	}
	p := Problem{UnitStep: 1, Separate: true, Eps: eps, Goal: goal}
	for i := range points {
		points[i] = round(points[i])
		p.Y = append(p.Y, round(f(points[i])))
		p.OperandScale = append(p.OperandScale, math.Abs(points[i]))
		p.WideScale = append(p.WideScale, max(math.Abs(points[i]), 1))
	}
	p.At = func(steps []float64) (y []float64) {
		for i, x := range points {
			y = append(y, round(f(round(x+steps[i]))))
		}
		return y
	}
	return p
}

func solve(f function, eps float64, points ...float64) Derivatives {
	return Solve(separate(f, eps, points))
}

// solveShared differences functions that share a step, at the scale 1.
func solveShared(functions ...function) Derivatives {
	at := func(steps []float64) (y []float64) {
		for _, f := range functions {
			y = append(y, f(steps[0]))
		}
		return y
	}
	return Solve(Problem{
		Y:            at([]float64{0}),
		At:           at,
		OperandScale: []float64{1},
		WideScale:    []float64{1},
		UnitStep:     1,
		Eps:          eps64,
		Goal:         goal,
	})
}

func randomPoints(centre, radius float64) []float64 {
	rng := rand.New(rand.NewPCG(1, 2))
	points := make([]float64, 300)
	for i := range points {
		points[i] = centre + radius*(2*rng.Float64()-1)
	}
	return points
}

// covers reports whether a slope is within its error bound of the truth.
func covers(d Derivatives, fn int, want float64) bool {
	return math.Abs(d.Slopes[fn]-want) <= d.ErrorBounds[fn]
}

func deadZone(width float64) function {
	return func(x float64) float64 {
		if math.Abs(x) > width {
			return math.Sin(x)
		}
		return 0
	}
}

// tableSine interpolates the sine linearly between knots that are 1/tableSize apart.
const tableSize = 4096

func tableKnot(x float64) float64 { return math.Floor(tableSize*x) / tableSize }
func tableSine(x float64) float64 { return math.Sin(tableKnot(x)) + tableSlope(x)*(x-tableKnot(x)) }

func tableSlope(x float64) float64 {
	return tableSize * (math.Sin(tableKnot(x)+1.0/tableSize) - math.Sin(tableKnot(x)))
}

func reciprocal(x float64) float64        { return 1 / x }
func log1pSlope(x float64) float64        { return 1 / (1 + x) }
func floorPlusIdentity(x float64) float64 { return math.Floor(x) + x }
func cancellingSine(x float64) float64    { return (1e6 + math.Sin(x)) - 1e6 }

// smoothCases are functions with their derivatives, and an interval in which they are differenced.
var smoothCases = []struct {
	name           string
	f, df          function
	eps            float64
	centre, radius float64
	maxBound       float64 // relative to the slope or to 1
}{
	{"an ordinary function", math.Sin, math.Cos, eps64, 0, 3, 1e-8},
	{"an ordinary function in float32", math.Sin, math.Cos, eps32, 0, 3, 1e-4},
	{"tiny operands", math.Exp, math.Exp, eps64, 0, 1e-20, 1e-8},
	{"a pole at 0", math.Log, reciprocal, eps64, 2e-200, 1e-200, 1e-7},
	{"a pole at 0 in float32", math.Log, reciprocal, eps32, 2e-6, 1e-6, 1e-3},
	{
		"a pole elsewhere", math.Tan,
		func(x float64) float64 { return 1 / math.Cos(x) / math.Cos(x) },
		eps64, math.Pi/2 - 2e-11, 1e-11, 1e-2,
	},
	{
		"the edge of a domain", math.Asin,
		func(x float64) float64 { return 1 / math.Sqrt((1-x)*(1+x)) },
		eps64, 1 - 2e-6, 1e-6, 1e-7,
	},
	{
		"a fast wave",
		func(x float64) float64 { return math.Sin(1e6*x) / 1e6 },
		func(x float64) float64 { return math.Cos(1e6 * x) },
		eps64, 0, 2, 2e-7,
	},
	{
		"a ripple is not noise",
		func(x float64) float64 { return x + 1e-7*math.Sin(1e6*x) },
		func(x float64) float64 { return 1 + 0.1*math.Cos(1e6*x) },
		eps64, 0, 2, 1e-5,
	},
	{"dense kinks are not noise", tableSine, tableSlope, eps64, 0, 1, 1e-5},
	{"a dead zone is not noise", deadZone(1e-4), constant(0), eps64, 0, 9e-5, 1e-12},
	{"a very narrow dead zone", deadZone(1e-12), constant(0), eps64, 0, 0, 1e-12},
	{"the stairs of floor are not noise", math.Floor, constant(0), eps64, 0.5, 0.499, 1e-12},
	{"the stairs of floor far out", floorPlusIdentity, constant(1), eps64, 1e9 + 0.5, 0.4, 1e-3},
	{"a constant that cancels", cancellingSine, math.Cos, eps64, 0, 3, 1e-6},
	{"a naive log(1+x)", func(x float64) float64 { return math.Log(1 + x) }, log1pSlope, eps64, 0, 1e-18, 1e-8},
	{
		"a naive log(1+x) in float32",
		func(x float64) float64 { return math.Log(round32(1 + x)) },
		log1pSlope, eps32, 0, 1e-9, 1e-3,
	},
	{"float32 inside", func(x float64) float64 { return round32(math.Sin(round32(x))) }, math.Cos, eps64, 0, 3, 1e-2},
	{
		"stairs that slope",
		func(x float64) float64 { return x * round32(math.Tanh(x)) },
		func(x float64) float64 { return math.Tanh(x) + x/math.Cosh(x)/math.Cosh(x) },
		eps64, 2, 1, 1e-3,
	},
}

func TestSlopesLieWithinTightBounds(t *testing.T) {
	for _, c := range smoothCases {
		points := randomPoints(c.centre, c.radius)
		d := solve(c.f, c.eps, points...)
		loose := 0
		for i, x := range points {
			want := c.df(x)
			tolerance := d.ErrorBounds[i] + 1e-9*math.Abs(want) // the formula rounds too
			if !(math.Abs(d.Slopes[i]-want) <= tolerance) {
				t.Errorf("%s: at %v got %v ± %v, want %v", c.name, x, d.Slopes[i], d.ErrorBounds[i], want)
			}
			if d.ErrorBounds[i] > c.maxBound*max(math.Abs(want), 1) {
				loose++
			}
		}
		if loose > len(points)/50 || len(d.Irregular) > 0 {
			t.Errorf("%s: %d bounds are loose, and %d functions are irregular", c.name, loose, len(d.Irregular))
		}
	}
}

// The slope of 1 + x·log|x| keeps growing at steps that the rounding of 1 hides.
func TestTheBoundAllowsForABendUnderTheNoise(t *testing.T) {
	f := func(x float64) float64 { return 1 + x*math.Log(math.Abs(x)) }
	for _, eps := range []float64{eps64, eps32} {
		for _, x := range []float64{1e-16, 1e-20, 1e-30} {
			d := solve(f, eps, x)
			want := 1 + math.Log(x)
			if !covers(d, 0, want) {
				t.Errorf("at %v, to %.0e: got %v ± %v, want %v", x, eps, d.Slopes[0], d.ErrorBounds[0], want)
			}
		}
	}
}

// A slope of 0 is always imprecise in relative terms, but long steps confirm it, so its bound stays small.
func TestASlopeOfZeroKeepsATightBound(t *testing.T) {
	d := solve(math.Cos, eps32, 0)
	if !covers(d, 0, 0) || d.ErrorBounds[0] > 100*eps32 {
		t.Errorf("got %v ± %v, want 0", d.Slopes[0], d.ErrorBounds[0])
	}
}

func TestIrregularFunctions(t *testing.T) {
	elu := func(x float64) float64 { return max(x, 0) + 2*(math.Exp(min(x, 0))-1) }
	onePoint := func(x float64) float64 { return math.Sqrt(-math.Abs(x - 1)) }
	for _, c := range []struct {
		name string
		f    function
		at   float64
		want Irregular
	}{
		{"a straight kink", math.Abs, 0, Irregular{Kind: Kink, Left: -1, Right: 1}},
		{"a kink that rounds on one side", elu, 0, Irregular{Kind: Kink, Left: 2, Right: 1}},
		{"a kink away from 0", func(x float64) float64 { return max(x*x, 1) }, 1, Irregular{Kind: Kink, Right: 2}},
		{"a jump", math.Floor, 1, Irregular{Kind: Jump}},
		{"a jump on the right", math.Ceil, 1, Irregular{Kind: Jump}},
		{"a jump at 0", math.Floor, 0, Irregular{Kind: Jump}},
		{"an infinite slope", math.Sqrt, 0, Irregular{Kind: Jump}},
		{"an infinite slope away from 0", math.Asin, -1, Irregular{Kind: Jump}},
		{"a jump far out", floorPlusIdentity, 1000, Irregular{Kind: Jump}},
		{"a domain of one point", onePoint, 1, Irregular{Kind: Undefined}},
	} {
		for _, eps := range []float64{eps64, eps32} {
			d := solve(c.f, eps, c.at)
			if len(d.Irregular) != 1 {
				t.Fatalf("%s, to %.0e: got %+v, want %+v", c.name, eps, d.Irregular, c.want)
			}
			got := d.Irregular[0]
			gap := math.Abs(got.Left-c.want.Left) + math.Abs(got.Right-c.want.Right)
			gap += math.Abs(d.Slopes[0] - (c.want.Left+c.want.Right)/2)
			if got.Kind != c.want.Kind || gap > math.Sqrt(eps) {
				t.Errorf("%s, to %.0e: got %+v and the slope %v, want %+v", c.name, eps, got, d.Slopes[0], c.want)
			}
		}
	}
}

func TestOneSideIsEnough(t *testing.T) {
	for _, sign := range []float64{-1, 1} {
		d := solveShared(func(h float64) float64 {
			if sign*h < 0 {
				return math.NaN()
			}
			return math.Exp(3 * h)
		})
		if !covers(d, 0, 3) || d.ErrorBounds[0] > 1e-8 || len(d.Irregular) > 0 {
			t.Errorf("on the side %v: got %+v, want the slope 3", sign, d)
		}
	}
}

func TestFunctionsThatShareAStep(t *testing.T) {
	d := solveShared(func(h float64) float64 { return math.Exp(2 + h) }, math.Abs, constant(5), constant(math.Inf(-1)))
	for fn, want := range []float64{math.Exp(2), 0, 0, 0} {
		if !covers(d, fn, want) || d.ErrorBounds[fn] > 1e-8 {
			t.Errorf("function %d: got %v ± %v, want %v", fn, d.Slopes[fn], d.ErrorBounds[fn], want)
		}
	}
	if len(d.Irregular) != 1 || d.Irregular[0].Index != 1 || !slices.Equal(d.Surveyed, []int{1}) {
		t.Errorf("want only the kink to be surveyed and irregular, got %+v", d)
	}
}

func TestTheFirstStageSettlesSmoothFunctionsInFewRuns(t *testing.T) {
	for _, c := range []struct {
		name   string
		f      function
		points []float64
		runs   int
	}{
		{"smooth at the wide scale", math.Sin, []float64{0.3, 1, math.Pi / 2, -2}, 8},
		{"smooth at the operand's scale", math.Log, []float64{1e-9, 3e-5}, 28},
		{"flat", constant(2), []float64{0, 1}, 8},
	} {
		p := separate(c.f, eps64, slices.Repeat(c.points, fewFunctions))
		at := p.At
		runs := 0
		p.At = func(steps []float64) []float64 {
			runs++
			return at(steps)
		}
		d := Solve(p)
		if runs != c.runs || len(d.Surveyed) > 0 {
			t.Errorf("%s: %d runs, want %d; surveyed %v", c.name, runs, c.runs, d.Surveyed)
		}
	}
}

func TestAFunctionOfAnothersOperandIsSurveyed(t *testing.T) {
	d := Solve(Problem{
		Y:            []float64{1, 2},
		At:           func(h []float64) []float64 { return []float64{1 + h[0], 2 + h[0] + h[1]} },
		OperandScale: []float64{1, 1},
		WideScale:    []float64{1, 1},
		UnitStep:     1,
		Separate:     true,
		Eps:          eps64,
		Goal:         goal,
	})
	if !slices.Equal(d.Surveyed, []int{1}) {
		t.Errorf("surveyed %v, want only the second", d.Surveyed)
	}
}

func TestAFlatFunctionMayLieOnOneStairOfRounding(t *testing.T) {
	const smallSlope = 1e-9
	d := solveShared(
		func(h float64) float64 { return cancellingSine(0.5 + h) },
		func(h float64) float64 { return (1e6 + smallSlope*h) - 1e6 },
	)
	if !covers(d, 1, smallSlope) {
		t.Errorf("got %v ± %v, want %v", d.Slopes[1], d.ErrorBounds[1], smallSlope)
	}
}

// Central differences alone cannot see a small kink, since it is even.
func TestASmallKinkOnASlopeIsFound(t *testing.T) {
	d := solve(func(x float64) float64 { return x + 1e-5*math.Abs(x-1) }, eps64, 1)
	if len(d.Irregular) != 1 || d.Irregular[0].Kind != Kink {
		t.Errorf("got %+v, want a kink", d)
	}
}
