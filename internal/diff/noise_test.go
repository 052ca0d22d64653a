package diff

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMeasuredNoiseIsThatOfTheCoarsestRounding(t *testing.T) {
	threshold := func(x float64) float64 { return math.Sin(x) + 1e-9*math.Copysign(1, x-1) }
	for _, c := range []struct {
		name           string
		f              function
		centre, radius float64
		spacing        float64 // of the coarsest numbers that f goes through
	}{
		{"only the result rounds", math.Sin, 1, 0.2, 0x1p-53},
		{"a constant that cancels", cancellingSine, 1, 0.2, 0x1p-33},
		{"float32 inside", func(x float64) float64 { return round32(math.Sin(x)) }, 1, 0.2, 0x1p-24},
		{"one threshold nearby", threshold, 1 + 2e-9, 1e-9, 0x1p-53},
		{"dense kinks", tableSine, 1, 0.2, 0x1p-53},
	} {
		p := separate(c.f, eps64, randomPoints(c.centre, c.radius))
		functions := make([]int, len(p.Y))
		for fn := range functions {
			functions[fn] = fn
		}
		noise := p.newLadder(functions).measureNoise().bounds
		slices.Sort(noise)
		low := noise[len(noise)/10] / c.spacing
		high := noise[len(noise)*9/10] / c.spacing
		if low < 0.5 || high > 8 {
			t.Errorf("%s: the noise is from %v to %v times the spacing", c.name, low, high)
		}
	}
}

func TestRoughnessIgnoresAParabolaAndMeasuresRandomErrors(t *testing.T) {
	const deviation = 1e-6
	parabola := sampleSide(func(h float64) float64 { return h - 3*h*h }, 1e-3, 6)
	if got := slices.Max(parabola.roughness(nil, eps64)); got > 1e-15 {
		t.Errorf("a parabola has the roughness %v", got)
	}

	rng := rand.New(rand.NewPCG(1, 2))
	var squares, count float64
	for range 500 {
		noisy := side{h: parabola.h}
		for _, change := range parabola.change {
			noisy.change = append(noisy.change, change+deviation*rng.NormFloat64())
		}
		for _, roughness := range noisy.roughness(nil, eps64) {
			squares += roughness * roughness
			count++
		}
	}
	if got := math.Sqrt(squares / count); math.Abs(got/deviation-1) > 0.1 {
		t.Errorf("errors of %v have the roughness %v", deviation, got)
	}
}

func TestOnlyALevelAndPlausiblePlateauIsNoise(t *testing.T) {
	level := []float64{2, 1, 2, 1, 2, 1, 2, 1, 2}
	late := append(make([]float64, 9), level...)
	for _, c := range []struct {
		name        string
		roughness   []float64
		least, most float64
		isNoise     bool
	}{
		{"level from the smallest steps", level, 1e-9, 10, true},
		{"too high", level, 1e-9, 1, false},
		{"late, and near the result's rounding", late, 0.1, 10, true},
		{"late, and far above it", late, 1e-9, 10, false},
		{"late, with smooth stretches", []float64{0, 1e-3, 1e-3, 2, 1, 2, 1e-3, 1e-3, 1, 2}, 0.1, 10, false},
		{"growing steadily", []float64{1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7, 1.8}, 1e-9, 10, false},
		{"dying away", []float64{2, 1, 2, 0.1, 0.2, 0.1, 0.01, 0.02, 0.01}, 1e-9, 10, false},
	} {
		got := plateauNoise(c.roughness, c.roughness, c.least, plausibleNoiseUlps*c.least, c.most)
		if c.isNoise && got < 2 || !c.isNoise && got != c.least {
			t.Errorf("%s: got the noise %v", c.name, got)
		}
	}
}

func TestALatePlateauIsNoiseOnlyIfTheOtherSideIsRoughOrExact(t *testing.T) {
	const least = 0.1
	late := append(make([]float64, 9), 2, 1, 2, 1, 2, 1, 2, 1, 2)
	for otherSide, isNoise := range map[float64]bool{1: true, 0: true, 1e-3: false} {
		got := plateauNoise(late, slices.Repeat([]float64{otherSide}, len(late)), least, plausibleNoiseUlps*least, 10)
		if got > least != isNoise {
			t.Errorf("beside a roughness of %v, got the noise %v", otherSide, got)
		}
	}
}

func TestFunctionsThatShareAStepShareTheNoiseOfMost(t *testing.T) {
	l := ladder{problem: &Problem{Y: []float64{1, 1, 1}, Eps: eps64, UnitStep: 1}, functions: []int{0, 1, 2}}
	for _, c := range []struct{ noise, want []float64 }{
		{[]float64{1e-9, eps64, 1e-8}, []float64{1e-9, 1e-9, 1e-8}},
		{[]float64{4 * eps64, eps64, 1e-8}, []float64{4 * eps64, eps64, 1e-8}},
	} {
		l.shareNoise(c.noise)
		if !slices.Equal(c.noise, c.want) {
			t.Errorf("got %v, want %v", c.noise, c.want)
		}
	}
}

// Moving all elements together leaves each one's distance from their mean as it is. But the partial sums swallow
// the smallest steps, which then show the slope 1.
func TestALongSumThatSwallowsSmallStepsIsNoise(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	x := make([]float64, 5000)
	for i := range x {
		x[i] = round32(rng.NormFloat64() - 3) // so that their sum is exact
	}
	centred := func(steps []float64) []float64 {
		var sum float64
		for _, element := range x {
			sum += element + steps[0]
		}
		y := make([]float64, len(x))
		for i, element := range x {
			y[i] = element + steps[0] - sum/float64(len(x))
		}
		return y
	}
	d := Solve(Problem{
		Y:            centred([]float64{0}),
		At:           centred,
		OperandScale: []float64{0.01},
		WideScale:    []float64{1},
		UnitStep:     1,
		Terms:        len(x),
		Eps:          eps64,
		Goal:         1e-9,
	})
	for i, slope := range d.Slopes {
		if math.Abs(slope) > d.ErrorBounds[i] || d.ErrorBounds[i] > 1e-9 {
			t.Fatalf("element %d has the slope %v ± %v, want 0", i, slope, d.ErrorBounds[i])
		}
	}
}
