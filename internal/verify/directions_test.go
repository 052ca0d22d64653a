package verify

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/vec"
)

func TestDirectionsMissNoMoreOftenThanStated(t *testing.T) {
	for n := 1; n <= maxDirections; n++ {
		factor := confidenceFactor(n)
		chance := distuv.ChiSquared{K: float64(n)}.CDF(float64(n) / factor / factor)
		if chance > 1e-4*(1+1e-6) || chance < 1e-4/2 {
			t.Errorf("%d directions miss with the chance %v", n, chance)
		}
	}
}

func TestADirectionAlwaysHasAPartAlongTheGradient(t *testing.T) {
	v := described(t, chain(t, vector(random(1, 100)...), G.Sin))
	in := v.input(0)
	for seed := range draw.Seed(20) {
		move, analytic := v.randomMove(in, 3, seed)
		change := make([]float64, in.size)
		move.Fill(change)
		wantNear(t, "the analytic slope", analytic, floats.Dot(in.Analytic.Floats(), change), 1e-12)
		wantNear(t, "the size of the elements", vec.RMS(change), 3, 0.2)
		if part := math.Abs(analytic) / (3 * in.Norm); part < 1 || part > 2 {
			t.Errorf("seed %d: the part along the gradient is %v", seed, part)
		}
	}
}

func TestAPoorDirectionTakesNothingFromEnoughGoodOnes(t *testing.T) {
	poor := Comparison{Uncertainty: 50, Doubt: TooUncertain}
	good := Comparison{Uncertainty: 0.1}
	var s survey
	s.add(poor, 0)
	for range leastCounted {
		if !s.isUnconfirmed() || s.resolution() != 100 {
			t.Errorf("%d directions give the resolution %v", len(s.found), s.resolution())
		}
		s.add(good, 0)
	}
	if s.isUnconfirmed() || s.resolution() != 0.2 {
		t.Errorf("enough good directions give the resolution %v", s.resolution())
	}

	poor.Wrong = true
	s.add(poor, 0)
	if !s.foundWrong() || len(s.counted()) != len(s.found) {
		t.Error("a wrong direction was left out")
	}
}

func TestASurveyKeepsItsWorstDirectionAndCountsItsBounds(t *testing.T) {
	var s survey
	s.add(Comparison{Terms: Terms{Analytic: 3}}, 0)
	s.add(Comparison{Terms: Terms{Analytic: 4}, Doubt: Jump}, 1)
	if !s.foundDoubt() || s.foundWrong() {
		t.Errorf("got the worst direction %+v", s.worst)
	}
	wantNear(t, "from the gaps", s.resolution(), 100*5/math.Sqrt2, 1e-9)
	s.add(Comparison{Wrong: true, excess: 1, Uncertainty: 1000}, 2)
	wantNear(t, "from the uncertainty", s.resolution(), 2000, 0)
	s.add(Comparison{Wrong: true, excess: -3, Terms: Terms{Error: 1000, Rounding: 500}}, 3)
	wantNear(t, "from what was allowed", s.resolution(), 3000, 0)
	s.add(Comparison{Wrong: true, excess: 2}, 4)
	if s.worstSeed != 3 {
		t.Errorf("the worst direction is number %d", s.worstSeed)
	}
}

func TestRightInputsShareOneDirection(t *testing.T) {
	r := verified(t, sumOfSines(t, largeSize, slices.Repeat([]testop.Op{testop.Scale(1)}, 5)...))
	for k, in := range r.Inputs {
		if !in.Right() || in.Directions != 1 || len(in.Elements) > 0 {
			t.Errorf("input %d: right %v, %d directions, %d elements", k, in.Right(), in.Directions, len(in.Elements))
		}
		wantNear(t, "the resolution", in.Resolution, in.Promised/2, 1e-9)
	}
}

func TestOneWrongElementIsFoundAndItsOpSuspected(t *testing.T) {
	for wrong := range 3 {
		hooks := slices.Repeat([]testop.Op{testop.Scale(1)}, 3)
		hooks[wrong] = offBy(1e-4, 1234)
		r := verified(t, sumOfSines(t, largeSize, hooks...))
		for k, in := range r.Inputs {
			wantVerdict(t, fmt.Sprint("input ", k), in, k != wrong)
		}
		wantEqual(t, "the suspects", suspectNames(r), "wrong")
		in := r.Inputs[wrong]
		worst := in.Worst()
		if len(worst) != 1 || in.Along == nil || in.Block == nil || r.WrongDirection != nil {
			t.Fatalf("got the elements %v, the direction %v and the block %v", positionsOf(worst), in.Along, in.Block)
		}
		wantEqual(t, "the element", positionsOf(worst), 1234)
		wantNear(t, "its slope", worst[0].Numeric, math.Cos(draw.Seed(wrong).Weight(1234)), 1e-9)
		wantNear(t, "the gap along a direction of size 1", in.Along.Gap(), 1e-4, 0.5)
	}
}

func TestAGroupWithNoSuspectIsSplitInHalves(t *testing.T) {
	for wrong := range 4 {
		c := sumOfSines(t, largeSize, slices.Repeat([]testop.Op{testop.Scale(1)}, 4)...)
		var given Given
		for k := range draw.Seed(4) {
			gradient := testop.Map(random(k, largeSize), func(_ int, x float64) float64 { return math.Cos(x) })
			if int(k) == wrong {
				gradient[77] -= 1e-3
			}
			given = append(given, vector(gradient...))
		}
		c.Source = given
		for k, in := range verified(t, c).Inputs {
			wantVerdict(t, fmt.Sprintf("input %d, where %d is wrong", k, wrong), in, k != wrong)
		}
	}
}

func TestASmallGradientIsNotHiddenBesideALargeOne(t *testing.T) {
	c := sumOfSines(t, largeSize, testop.Scale(1), testop.Scale(1.001))
	c.Job.Weights = [][]float64{{1e9}, {1e-9}}
	for k, in := range verified(t, c).Inputs {
		wantVerdict(t, fmt.Sprint("input ", k), in, k == 0)
	}
}

func TestALargeZeroGradientIsChecked(t *testing.T) {
	c := sumOfSines(t, largeSize, testop.Scale(1), testop.Scale(0), testop.Scale(1))
	c.Job.Weights = [][]float64{{1}, {1e-12}, {0}}
	for k, in := range verified(t, c).Inputs {
		wantVerdict(t, fmt.Sprint("input ", k), in, k != 1)
	}
}

func TestBisectionFindsTheWrongElement(t *testing.T) {
	for _, wrong := range [][]int{{0}, {1}, {999}, {1000}, {largeSize - 1}, {5, 1900}, {100, 900, 1500}} {
		c := chain(t, vector(random(1, largeSize)...), custom(offBy(0.01, wrong...)), G.Sin)
		c.VerdictOnly = true
		in := verified(t, c).Inputs[0]
		wantEqual(t, "the wrong elements", slices.Sorted(slices.Values(positionsOf(in.Worst()))), wrong...)
	}
}

func TestTheCentroidPointsToALoneWrongElement(t *testing.T) {
	v := described(t, chain(t, vector(random(1, largeSize)...), custom(offBy(0.01, 1234))))
	b := v.newBisection(0, 1)
	w := v.takeWalker()
	from, to := b.aroundCentroid(w, 1000, largeSize, b.excessAlong(w, 0, b.direction))
	if from > 1234 || to <= 1234 || to-from > 20 {
		t.Errorf("got the range [%d, %d)", from, to)
	}
}

func TestALooseAgreementTakesMoreDirections(t *testing.T) {
	// A gap of about 2% of the goal is too large for one direction to rule out the goal.
	v := described(t, chain(t, vector(random(1, largeSize)...), custom(testop.Scale(1+2e-8))))
	s := v.surveyGroup([]int{0}, continuePastWrong)
	if len(s.found) < 2 || s.resolution() > 1 {
		t.Errorf("%d directions gave the resolution %v", len(s.found), s.resolution())
	}
}
