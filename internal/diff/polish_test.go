package diff

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// float32Sum returns the problem of differencing Σ f(x + step·d) over n random x and d, added up in float32,
// and its true slope.
func float32Sum(seed uint64, n int, f, df function) (p Problem, slope float64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	x := make([]float64, n)
	direction := make([]float64, n)
	for i := range x {
		x[i] = round32(rng.NormFloat64())
		direction[i] = 2*rng.Float64() - 1
		slope += df(x[i]) * direction[i]
	}
	at := func(steps []float64) []float64 {
		var sum float32
		for i := range x {
			sum += float32(f(round32(x[i] + steps[0]*direction[i])))
		}
		return []float64{float64(sum)}
	}
	return Problem{
		Y:            at([]float64{0}),
		At:           at,
		OperandScale: []float64{1e-3},
		WideScale:    []float64{1},
		UnitStep:     1,
		Terms:        n,
		Eps:          eps32,
		Goal:         goal,
	}, slope
}

func TestPolishAveragesTheNoiseOfALongSum(t *testing.T) {
	const seeds = 20
	var logGain float64
	for seed := range uint64(seeds) {
		p, want := float32Sum(seed, 2000, math.Cosh, math.Sinh)
		plain := Solve(p)
		p.PolishGoal = goal
		polished := Solve(p)
		if miss := math.Abs(polished.Slopes[0] - want); miss > polished.ErrorBounds[0] {
			t.Errorf("seed %d: the slope is off by %g, beyond its bound %g", seed, miss, polished.ErrorBounds[0])
		}
		logGain += math.Log(plain.ErrorBounds[0] / polished.ErrorBounds[0])
	}
	if gain := math.Exp(logGain / seeds); gain < 4 {
		t.Errorf("polishing made the bounds only %.2g times smaller", gain)
	}
}

func TestPolishServesSeparateFunctionsAtOnce(t *testing.T) {
	fastExp := func(x float64) float64 { return math.Pow(round32(1+x/64), 64) }
	slope := func(x float64) float64 { return math.Pow(1+x/64, 63) }
	points := randomPoints(0, 2)
	p := separate(fastExp, eps32, points)
	plain := Solve(p)
	p.PolishGoal = goal
	polished := Solve(p)
	if missed := uncovered(polished, points, slope); missed > len(points)/100 {
		t.Errorf("the slope is ruled out at %d points", missed)
	}
	if gain := floats.Sum(plain.ErrorBounds) / floats.Sum(polished.ErrorBounds); gain < 3 {
		t.Errorf("polishing made the bounds only %.2g times smaller", gain)
	}
}

// So near the turning point, the odd part is as small as the noise at every step.
func TestPolishStopsShortOfTheBendAtATurningPoint(t *testing.T) {
	const width = 0.04
	bend := func(x float64) float64 { return math.Hypot(width, x) }
	slope := func(x float64) float64 { return x / bend(x) }
	points := randomPoints(0, 2e-8)
	p := separate(bend, eps32, points)
	p.PolishGoal = goal
	if missed := uncovered(Solve(p), points, slope); missed > len(points)/100 {
		t.Errorf("the slope is ruled out at %d of %d points", missed, len(points))
	}
}

// Near a pole, the steps are too short to show whether a function rounds its operand.
func TestPolishNarrowsASlopeNearAPoleWhetherItsOperandIsRoundedOrNot(t *testing.T) {
	for name, c := range map[string]struct{ f, slope function }{
		"exact": {math.Atanh, func(x float64) float64 { return 1 / (1 - x*x) }},
		"squared first": {
			func(x float64) float64 { return math.Sqrt(1 - round32(x*x)) },
			func(x float64) float64 { return -x / math.Sqrt(1-x*x) },
		},
	} {
		points := randomPoints(1-1e-3, 8e-4)
		p := separate(c.f, eps32, points)
		p.PolishGoal = goal
		d := Solve(p)
		if missed := uncovered(d, points, c.slope); missed > 0 {
			t.Errorf("%s: the slope is ruled out at %d points", name, missed)
		}
		plain := Solve(separate(c.f, eps32, points))
		gains := floats.DivTo(make([]float64, len(points)), plain.ErrorBounds, d.ErrorBounds)
		slices.Sort(gains)
		if median := gains[len(gains)/2]; median < 3 {
			t.Errorf("%s: polishing made the typical bound only %.2g times smaller", name, median)
		}
	}
}
