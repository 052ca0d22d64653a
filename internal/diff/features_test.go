package diff

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// uncovered counts the points at which a slope's error bound misses the truth.
func uncovered(d Derivatives, points []float64, df function) (count int) {
	for i, x := range points {
		if !covers(d, i, df(x)) {
			count++
		}
	}
	return count
}

func quantiser(levels float64) function {
	return func(x float64) float64 { return math.Round(levels*x) / levels }
}

func TestAQuantiserHasTheSlopeOfItsStairs(t *testing.T) {
	for _, levels := range []float64{127, 1270, 4096, 32767, 1e5} {
		for _, centre := range []float64{0.02, -3} {
			d := solve(quantiser(levels), eps64, randomPoints(centre, centre/2)...)
			for i, slope := range d.Slopes {
				if slope != 0 || d.ErrorBounds[i] > 1e-6 {
					t.Fatalf("%v levels near %v: got %v ± %v, want 0", levels, centre, slope, d.ErrorBounds[i])
				}
			}
		}
	}
}

// Each of these could be the other, so no slope between that of a stair and that of the trend may be ruled out.
func TestStairsOfEitherOriginLeaveBothSlopesOpen(t *testing.T) {
	cancelling := func(x float64) float64 { return round32(1000+x) - 1000 }
	for _, c := range []struct {
		name string
		f    function
		eps  float64
	}{
		{"seven decimals", quantiser(1e7), eps64},
		{"16 bits in float32", quantiser(32767), eps32},
		{"a constant that cancels in float32", cancelling, eps32},
	} {
		points := randomPoints(0.02, 0.01)
		d := solve(c.f, c.eps, points...)
		for _, slope := range []float64{0, 1} {
			if missed := uncovered(d, points, constant(slope)); missed > 0 {
				t.Errorf("%s: the slope %v is ruled out at %d points", c.name, slope, missed)
			}
		}
	}
}

// Far up, 1 − σ(x) has few digits left, and its logarithm has tall stairs. Nearer to 0 it has none.
func TestTallStairsThatEndElsewhereAreNotAQuantisers(t *testing.T) {
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	loss := func(x float64) float64 { return -math.Log(1 - round32(sigmoid(x))) }
	points := randomPoints(12, 1)
	if missed := uncovered(solve(loss, eps32, points...), points, sigmoid); missed > 0 {
		t.Errorf("the slope is ruled out at %d points", missed)
	}
}

// These results have no digits to spare, and some sit on the very edge of a stair.
func TestAStairAtTheSmallestStepIsNoise(t *testing.T) {
	const eps = 1.054709319880942e-09
	squarePlus := func(x float64) float64 { return (x + math.Sqrt(float64(x*x)+eps)) / 2 }
	const x = -0.44736165681847095
	d := solve(squarePlus, eps64, x)
	if want := eps / (4 * x * x); len(d.Irregular) > 0 || math.Abs(d.Slopes[0]-want) > d.ErrorBounds[0]+1e-8*want {
		t.Errorf("got %+v, want the slope %v", d, want)
	}
}

func TestStepsWiderThanAWaveAreNotBelieved(t *testing.T) {
	snake := func(x float64) float64 { return x + math.Sin(x)*math.Sin(x) }
	slope := func(x float64) float64 { return 1 + math.Sin(2*x) }
	for eps, centres := range map[float64][]float64{eps64: {1e8, 1e11, -1e13, 1e14}, eps32: {1e3, -1e5}} {
		for _, centre := range centres {
			points := randomPoints(centre, centre/4)
			if missed := uncovered(solve(snake, eps, points...), points, slope); missed > len(points)/100 {
				t.Errorf("near %v: the slope is ruled out at %d points", centre, missed)
			}
		}
	}
}

func TestAnOperandThatIsTakenExactlyKeepsATightBoundNearAPole(t *testing.T) {
	points := randomPoints(1-2e-10, 1e-10)
	d := solve(func(x float64) float64 { return math.Log(1 - x) }, eps64, points...)
	for i, x := range points {
		if want := 1 / (x - 1); !covers(d, i, want) || d.ErrorBounds[i] > 1e-7*math.Abs(want) {
			t.Fatalf("at %v: got %v ± %v, want %v", x, d.Slopes[i], d.ErrorBounds[i], want)
		}
	}

	circle := func(x float64) float64 { return math.Sqrt(1 - float64(x*x)) }
	slope := func(x float64) float64 { return -x / math.Sqrt((1-x)*(1+x)) }
	points = randomPoints(1-1e-6, 9e-7)
	if missed := uncovered(solve(circle, eps64, points...), points, slope); missed > 0 {
		t.Errorf("an operand that is squared first: the slope is ruled out at %d points", missed)
	}
}

func TestAnOperandOfZeroFollowsABendAtATinyEpsilon(t *testing.T) {
	for _, eps := range []float64{eps64, eps32} {
		d := solve(func(x float64) float64 { return math.Log(x + 1e-12) }, eps, 0)
		if !covers(d, 0, 1e12) || d.ErrorBounds[0] > 1e9 || len(d.Irregular) > 0 {
			t.Errorf("to %.0e: got %+v, want the slope 1e12", eps, d)
		}
	}
}

func TestAResultThatHasCancelledToZeroMayHaveASlope(t *testing.T) {
	const x = -10
	d := solve(func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 }, eps64, x)
	want := math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
	if !covers(d, 0, want) || d.ErrorBounds[0] > 1e-14 {
		t.Errorf("got %v ± %v, want %v", d.Slopes[0], d.ErrorBounds[0], want)
	}
}

func TestManySmoothFloat32FunctionsNeedNoSurvey(t *testing.T) {
	var points []float64
	for centre := -4.0; centre <= 4; centre += 2 {
		points = append(points, randomPoints(centre, 1)...)
	}
	d := solve(math.Tanh, eps32, points...)
	slope := func(x float64) float64 { return 1 / (math.Cosh(x) * math.Cosh(x)) }
	if missed := uncovered(d, points, slope); missed > 0 || len(d.Surveyed) > 0 {
		t.Errorf("%d bounds miss the slope, and %d functions were surveyed", missed, len(d.Surveyed))
	}
}

// This is a log-sum-exp near 10,000 as a function of one element, whose probability is its slope. On the left it
// levels off within a few units in the last place, and only the right shows the slope.
func TestASideThatLevelsOffDoesNotDecide(t *testing.T) {
	for _, probability := range []float64{0.001, 0.002, 0.003, 0.005, 0.009} {
		f := func(x float64) float64 { return 10004.3 + math.Log1p(probability*math.Expm1(min(x-1e4, 100))) }
		if d := solve(f, eps32, 1e4); !covers(d, 0, probability) {
			t.Errorf("got %v ± %v, want %v", d.Slopes[0], d.ErrorBounds[0], probability)
		}
	}
}

// The first two estimates agree by chance, and the third shows how far off they are.
func TestTwoEstimatesThatAgreeByChanceAreNotBelieved(t *testing.T) {
	s := side{h: []float64{1, 3, 9}, change: []float64{1.1, 3 * 1.1, 9 * 2}}
	if got := extrapolate(s, 0, eps64, oneSided); got.bound < 0.1 {
		t.Errorf("got %+v, though the next quotient is 2", got)
	}
}

// The last function has the same noise as the others, but happens to show none.
func TestMeasuredNoiseIsSharedAmongFunctionsWithOneStep(t *testing.T) {
	at := func(steps []float64) []float64 {
		h := steps[0]
		return []float64{cancellingSine(0.3 + h), cancellingSine(0.7 + h), math.Sin(0.5 + h)}
	}
	p := Problem{Y: at([]float64{0}), At: at, OperandScale: []float64{1}, WideScale: []float64{1}, UnitStep: 1, Eps: eps64}
	if noise := p.newLadder([]int{0, 1, 2}).measureNoise().bounds; noise[2] < 0x1p-34 {
		t.Errorf("the noise is %v", noise)
	}
}

func TestABendThatIsFarSmootherThanNoiseIsFollowed(t *testing.T) {
	const centre, height = 1e-9, 1e-8
	length := func(x float64) float64 { return math.Sqrt((x+centre)*(x+centre) + 1e-12) }
	energy := func(x float64) float64 { return (length(x) + height) * (length(x) + height) / 2 }
	want := (length(0) + height) * centre / length(0)
	p := separate(energy, eps64, []float64{0})
	p.Separate = false
	p.Terms = 13
	if d := Solve(p); !covers(d, 0, want) || d.ErrorBounds[0] > 1e-4*want {
		t.Errorf("got %v ± %v, want %v", d.Slopes[0], d.ErrorBounds[0], want)
	}
}

func TestADeadZoneIsNoStairOfRounding(t *testing.T) {
	for _, width := range []float64{1e-10, 1e-6, 0.0035, 0.007, 0.2} {
		shrink := func(x float64) float64 {
			if math.Abs(x) > width {
				return x
			}
			return 0
		}
		for _, share := range []float64{1e-3, 0.3, 0.99} {
			if d := solve(shrink, eps64, share*width); d.Slopes[0] != 0 || d.ErrorBounds[0] > 1e-9 {
				t.Errorf("at %v of the width %v: got %v ± %v, want 0", share, width, d.Slopes[0], d.ErrorBounds[0])
			}
		}
	}
}

func TestTallStairsOnASlopeAreTheFunctionsOwnOnlyIfTheyGoOn(t *testing.T) {
	sawtooth := func(x float64) float64 { return x - math.Round(10*x)/10 }
	points := randomPoints(6.52, 0.02)
	d := solve(sawtooth, eps32, points...)
	if missed := uncovered(d, points, constant(1)); missed > 0 || slices.Max(d.ErrorBounds) > 1e-2 {
		t.Errorf("a sawtooth: the slope 1 is ruled out at %d points, and the bounds reach %v", missed, slices.Max(d.ErrorBounds))
	}

	logDensity := func(x float64) float64 {
		y := round32(math.Tanh(x))
		return x + math.Log(1-y*y+1e-6)
	}
	slope := func(x float64) float64 {
		flatness := 1 / (math.Cosh(x) * math.Cosh(x))
		return 1 - 2*math.Tanh(x)*flatness/(flatness+1e-6)
	}
	if missed := uncovered(solve(logDensity, eps32, points...), points, slope); missed > 0 {
		t.Errorf("a saturated tanh: the slope is ruled out at %d points", missed)
	}
}

// lookUp interpolates f linearly between knots that are a spacing apart.
func lookUp(f function, spacing float64) (interpolated, slope function) {
	slope = func(x float64) float64 {
		knot := math.Floor(x/spacing) * spacing
		return (f(knot+spacing) - f(knot)) / spacing
	}
	interpolated = func(x float64) float64 {
		knot := math.Floor(x/spacing) * spacing
		return f(knot) + (x-knot)*slope(x)
	}
	return interpolated, slope
}

func TestTheKnotsOfATableAreNeitherNoiseNorStairs(t *testing.T) {
	sine, slope := lookUp(math.Sin, 1.0/64)
	points := []float64{2.1985457912754702}
	if d := solve(sine, eps32, points...); !covers(d, 0, slope(points[0])) {
		t.Errorf("inside a cell: got %v ± %v, want %v", d.Slopes[0], d.ErrorBounds[0], slope(points[0]))
	}
	rough, _ := lookUp(func(k float64) float64 { return math.Sin(k * k) }, 1)
	if d := solve(rough, eps64, 52); len(d.Irregular) != 1 || d.ErrorBounds[0] > 1e-9 {
		t.Errorf("on a knot: got %+v, want a sharp kink", d)
	}
}

// The ladder of such an operand has a gap of many decades.
func TestAnOperandOfAnySmallnessKeepsItsSlope(t *testing.T) {
	shiftedSine := func(x float64) float64 { return math.Sin(x + 0.5) }
	for eps, leastExponent := range map[float64]int{eps64: -320, eps32: -44} {
		for exponent := leastExponent; exponent < 0; exponent++ {
			x := math.Pow10(exponent)
			d := solve(shiftedSine, eps, x)
			if !covers(d, 0, math.Cos(x+0.5)) || d.ErrorBounds[0] > math.Sqrt(eps) {
				t.Errorf("at %g: got %v ± %v", x, d.Slopes[0], d.ErrorBounds[0])
			}
		}
	}
}

// Nothing shows whether these stairs go on, so they may as well be rounding.
func TestStairsInANarrowDomainLeaveBothSlopesOpen(t *testing.T) {
	const point = 1.00002
	narrow := func(x float64) float64 {
		if math.Abs(x-point) > 0.1 {
			return math.NaN()
		}
		return quantiser(1e4)(x)
	}
	if d := solve(narrow, eps64, point); !covers(d, 0, 0) || !covers(d, 0, 1) {
		t.Errorf("got %v ± %v, want it to cover 0 and 1", d.Slopes[0], d.ErrorBounds[0])
	}
}

func TestAQuantiserInFloat32IsExactlyFlat(t *testing.T) {
	d := solve(quantiser(127), eps32, randomPoints(2, 1)...)
	if floats.Norm(d.Slopes, 1) != 0 || floats.Sum(d.ErrorBounds) > 1e-3 {
		t.Errorf("the slopes add up to %v, and their bounds to %v", floats.Norm(d.Slopes, 1), floats.Sum(d.ErrorBounds))
	}
}

// From far away, the flat piece of a soft threshold looks like one jump on a line.
func TestAShortFlatPieceFarAwayIsNoNoise(t *testing.T) {
	for _, width := range []float64{1e-5, 3.4e-4, 1e-3} {
		shrink := func(x float64) float64 { return math.Copysign(max(math.Abs(x)-width, 0), x) }
		d := solve(shrink, eps32, 0.0965, -0.22)
		for fn := range d.Slopes {
			if !covers(d, fn, 1) || d.ErrorBounds[fn] > 1e-4 {
				t.Errorf("width %v: got %v ± %v, want 1", width, d.Slopes[fn], d.ErrorBounds[fn])
			}
		}
	}
}
