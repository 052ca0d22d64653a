package proof

import (
	"math"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/corpus"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// float32Loss returns an op that takes only float32. Its first result is Σ f(x), added up in float32, and the
// others are 0. Its backward claims the slope df.
func float32Loss(f, df func(float64) float64) testop.Op {
	op := sumLoss(f, df)
	op.Only32 = true
	op.Forward = func(x [][]float64) []float64 {
		var sum float32
		for _, element := range x[0] {
			sum += float32(f(element))
		}
		y := make([]float64, len(x[0]))
		y[0] = float64(sum)
		return y
	}
	return op
}

func checkFloat32Loss(t *testing.T, seed uint64, size int, f, df func(float64) float64) *gradcheck.Report {
	t.Helper()
	r, err := checkOneOp(float32Loss(f, df), tensorOf(f32, draws(seed, size), size), gradcheck.WithSeed(seed))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestASmoothFloat32LossIsConfirmedThroughItsNoise(t *testing.T) {
	skipIfShort(t)
	if r := checkFloat32Loss(t, 1, 4000, math.Cosh, math.Sinh); r.Verdict != gradcheck.Pass {
		t.Errorf("want a Pass, got\n%v", r)
	}
}

// Among thousands of results, some always have a kink or two a few hundred last places away.
func TestKinksCloseByDoNotBlurALargeFloat32Op(t *testing.T) {
	skipIfShort(t)
	op := corpusOp("Sparsemax")
	setting := corpus.Setting{Form: corpus.OnlyFloat32, Size: corpus.Large, Mistake: corpus.Right, Seed: 41}
	if problem := unlessCleanPass(checkCorpus(t, op.Case(setting))); problem != "" {
		t.Errorf("the right gradient gets %s", problem)
	}
	setting.Mistake = "dropped-term"
	if r, err := checkCorpus(t, op.Case(setting)); err != nil || !blames(r, op.Name) {
		t.Errorf("a dropped term gets the error %v, and\n%v", err, r)
	}
}

// Random directions cannot resolve this error, but one along the gradient can.
func TestASmallFactorInANoisyFloat32LossFails(t *testing.T) {
	skipIfShort(t)
	r := checkFloat32Loss(t, 1, 4000, math.Cosh, func(x float64) float64 { return 1.003 * math.Sinh(x) })
	if r.Verdict != gradcheck.Fail || !blames(r, "loss") {
		t.Errorf("want a Fail that blames the loss, got\n%v", r)
	}
}

// Some elements are so near their kinks that the sum's noise hides the steps which stop short of them.
func TestKinksUnderTheNoiseOfAFloat32LossRaiseNoAlarm(t *testing.T) {
	skipIfShort(t)
	sign := func(x float64) float64 { return math.Copysign(1, x) }
	for _, seed := range []uint64{4, 8, 14, 15, 27} {
		r := checkFloat32Loss(t, seed, 2000, math.Abs, sign)
		if r.Verdict == gradcheck.Fail {
			t.Errorf("seed %d: a right gradient failed:\n%v", seed, r)
		}
	}
}

func TestKinksUnderTheNoiseOfAFloat32LossDoNotExcuseAMistake(t *testing.T) {
	skipIfShort(t)
	for name, df := range map[string]func(float64) float64{
		"a factor":       func(x float64) float64 { return math.Copysign(1.02, x) },
		"a shifted kink": func(x float64) float64 { return math.Copysign(1, x-0.5) },
	} {
		if r := checkFloat32Loss(t, 4, 2000, math.Abs, df); r.Verdict != gradcheck.Fail {
			t.Errorf("%s: want a Fail, got\n%v", name, r)
		}
	}
}

// The bend of one element is far narrower than any step that the sum's noise allows.
func TestABendUnderTheNoiseOfAFloat32LossIsNoMistake(t *testing.T) {
	const epsilon = 1e-12
	smoothAbs := func(x float64) float64 { return math.Sqrt(x*x + epsilon) }
	x := tensorOf(f32, []float64{3, -2, 1e-5, 4}, 4)
	for factor, wantsFail := range map[float64]bool{1: false, 1.01: true} {
		r, err := checkOneOp(float32Loss(smoothAbs, func(x float64) float64 { return factor * x / smoothAbs(x) }), x)
		if err != nil || (r.Verdict == gradcheck.Fail) != wantsFail {
			t.Errorf("the factor %v gets the error %v, and\n%v", factor, err, r)
		}
	}
}

// The op's values cannot show a mistake in so narrow a range, but its backward jumps there.
func TestAMistakeAtExactlyZeroFailsInAFloat32Loss(t *testing.T) {
	forgetsZero := func(x float64) float64 {
		if x == 0 {
			return 0
		}
		return math.Exp(x)
	}
	r, err := checkOneOp(float32Loss(math.Exp, forgetsZero), tensorOf(f32, []float64{1, -2, 0, 0.5}, 4))
	wantReport(t, r, err, gradcheck.Fail)
}

// The op's rounding is a saw whose teeth have a slope of their own. Among its results, a search misses the nearest jumps of a few.
func TestASawOfRoundingIsNotTakenForABend(t *testing.T) {
	skipIfShort(t)
	setting := corpus.Setting{Form: corpus.OnlyFloat32, Size: corpus.Large, Mistake: corpus.Right, Seed: 71}
	if r, err := checkCorpus(t, corpusOp("TruncatedNormalSample").Case(setting)); err != nil || r.Verdict != gradcheck.Pass {
		t.Errorf("got the error %v, and\n%v", err, r)
	}
}

// The zone is narrower than the last place of 1, but the op keeps all its digits there.
func TestABackwardThatIgnoresANarrowDeadZoneFailsInFloat32(t *testing.T) {
	const width = 1e-8
	shrink := func(x float64) float64 {
		if math.Abs(x) < width {
			return 0
		}
		return x
	}
	op := testop.Unary("shrink", shrink, func(float64) float64 { return 1 })
	op.Only32 = true
	r, err := checkOneOp(op, tensorOf(f32, []float64{1, width / 2, -0.5}, 3))
	wantReport(t, r, err, gradcheck.Fail)
}
