package proof

import (
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// These are minute slopes: those of losses at residuals that have converged, and of the tails of narrow bends.

func wantNoFail(t *testing.T, r *gradcheck.Report, err error) {
	t.Helper()
	if err != nil || r.Verdict == gradcheck.Fail {
		t.Errorf("a right gradient failed: %v\n%v", err, r)
	}
}

func TestASmoothAbsDoesNotFailAtItsTurningPoint(t *testing.T) {
	for _, width := range []float64{1e-6, 1e-3} {
		smoothAbs := func(x float64) float64 { return math.Hypot(width, x) }
		op := testop.Unary("smooth abs", smoothAbs, func(x float64) float64 { return x / smoothAbs(x) })
		for _, a := range arithmetics {
			for _, share := range []float64{1e-16, 1e-8, 1e-6} {
				t.Run(fmt.Sprint(width, a, share), func(t *testing.T) {
					op.Only32 = a.only32
					r, err := checkOneOp(op, value(a.dtype, around(0, share*width, 20)))
					wantNoFail(t, r, err)
				})
			}
		}
	}
}

// eˣ − 1 − x estimates a KL divergence from a ratio's logarithm. Where eˣ rounds to 1, its values have the slope −1.
func TestAnOperandThatATermSwallowsKeepsItsTrueSlope(t *testing.T) {
	divergence := func(x float64) float64 { return math.Exp(x) - 1 - x }
	for _, size := range []float64{1e-20, 1e-16, 1e-15} {
		x := value(f64, append(around(0, size, 4), 0.7))
		r, err := checkOneOp(testop.Unary("divergence", divergence, math.Expm1), x)
		wantReport(t, r, err, gradcheck.Pass)

		r, err = checkOneOp(testop.Unary("divergence", divergence, math.Exp), x)
		wantReport(t, r, err, gradcheck.Fail)
	}
}

// The tail of the bend is lower than the last place of the operand, which the op takes exactly.
func TestTheTailOfANarrowBendIsNotTakenForALine(t *testing.T) {
	const width = 1e-3
	op := testop.Unary("log cosh",
		func(x float64) float64 { return width * math.Log(math.Cosh((x-1)/width)) },
		func(x float64) float64 { return math.Tanh((x - 1) / width) })
	op.Only32 = true
	r, err := checkOneOp(op, value(f32, []float64{1.0034, 0.996, 1.0038}))
	wantNoFail(t, r, err)
}

// The third derivative jumps at 0, which can pass for a tie. The slopes 2⁻¹² away would hold either sign.
func TestCurvatureAroundMinuteOperandsHidesNoMistake(t *testing.T) {
	fair := func(x float64) float64 { return math.Abs(x) - math.Log(1+math.Abs(x)) }
	for sign, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, -1: gradcheck.Fail} {
		op := sumLoss(fair, func(x float64) float64 { return sign * x / (1 + math.Abs(x)) })
		r, err := checkOneOp(op, value(f32, around(0, 1e-5, 5)))
		wantReport(t, r, err, want)
	}
}

// The slope is 4e-8 at the first element. The op is flat to the bit on one side of that, and rises ever faster on the other.
func TestTheTailOfASteepGateIsNotTakenForAClip(t *testing.T) {
	const width = 1e-4
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x/width)) }
	op := testop.Unary("gate",
		func(x float64) float64 { return width * sigmoid(x) },
		func(x float64) float64 { return sigmoid(x) * sigmoid(-x) })
	op.Only32 = true
	r, err := checkOneOp(op, value(f32, []float64{0.0016988, -0.002}))
	wantNoFail(t, r, err)
}

// 1 + |x|/w rounds to 1 at these operands, and its first stair is far above them.
func TestAnOperandFarBelowTheFirstStairKeepsItsTrueSlope(t *testing.T) {
	const width = 0.01
	symlog := func(x float64) float64 { return math.Copysign(width*math.Log(1+math.Abs(x)/width), x) }
	slope := func(x float64) float64 { return 1 / (1 + math.Abs(x)/width) }
	for _, a := range arithmetics {
		for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.01: gradcheck.Fail} {
			op := testop.Unary("symlog", symlog, func(x float64) float64 { return factor * slope(x) })
			op.Only32 = a.only32
			r, err := checkOneOp(op, value(a.dtype, []float64{1e-25, -1e-21, 1e-19}))
			wantReport(t, r, err, want)
		}
	}
}

// 1 + tanh is a staircase this far down, and on each stair GELU has a small slope of the wrong sign.
func TestASaturatedGELUDoesNotFail(t *testing.T) {
	scale := math.Sqrt(2 / math.Pi)
	tanh := func(x float64) float64 { return math.Tanh(scale * (x + 0.044715*x*x*x)) }
	op := testop.Unary("gelu",
		func(x float64) float64 { return 0.5 * x * (1 + tanh(x)) },
		func(x float64) float64 {
			return 0.5*(1+tanh(x)) + 0.5*x*(1-tanh(x)*tanh(x))*scale*(1+3*0.044715*x*x)
		})
	for _, x := range []float64{-6.5, -6.75, -7, -7.125} {
		r, err := checkOneOp(op, value(f64, []float64{x, x}))
		wantNoFail(t, r, err)
	}
}

// 1 + eˣ is on one of its last stairs here, which are wider than most steps.
func TestASaturatedSoftplusDoesNotFail(t *testing.T) {
	op := testop.Unary("softplus",
		func(x float64) float64 { return math.Log(1 + math.Exp(x)) },
		func(x float64) float64 { return 1 / (1 + math.Exp(-x)) })
	for _, x := range []float64{-35.2, -36.6} {
		r, err := checkOneOp(op, value(f64, []float64{x, x}))
		wantNoFail(t, r, err)
	}
}

// e⁴⁰⁰ is lost in a sum with e⁵⁰⁰, and its square overflows.
func TestAHugeSlopeThatALargerTermSwallowsDoesNotFail(t *testing.T) {
	x := value(f64, []float64{1, 400, 1, 1, 1, 1, 500, 1})
	r, err := checkOneOp(sumLoss(math.Exp, math.Exp), x)
	wantNoFail(t, r, err)

	r, err = checkOneOp(sumLoss(math.Exp, func(x float64) float64 { return 1.01 * math.Exp(x) }), x)
	if err != nil || r.Verdict != gradcheck.Fail {
		t.Errorf("want a Fail, got %v\n%v", err, r)
	}
}

// Each term is √2 to the bit. The exponent is shared, so the op is not elementwise.
func TestASaturatedOpWithASharedOperandDoesNotFail(t *testing.T) {
	root := func(x, exponent float64) float64 { return math.Sqrt(2 + math.Pow(x, -exponent)) }
	op := testop.Op{
		Name: "compress",
		Forward: func(in [][]float64) []float64 {
			return testop.Map(in[0], func(_ int, x float64) float64 { return root(x, in[1][0]) - math.Sqrt2 })
		},
		Backward: func(in [][]float64, upstream []float64) [][]float64 {
			exponent := in[1][0]
			var byExponent float64
			byX := testop.Map(in[0], func(i int, x float64) float64 {
				shared := -upstream[i] * math.Pow(x, -exponent) / (2 * root(x, exponent))
				byExponent += shared * math.Log(x)
				return shared * exponent / x
			})
			return [][]float64{byX, {byExponent}}
		},
	}
	model := gradcheck.Binary(func(x, exponent *G.Node) (*G.Node, error) { return op.Apply(x, exponent) })
	r, err := gradcheck.Check(model, []G.Value{value(f64, []float64{10, 20, 11}), value(f64, []float64{20})})
	wantNoFail(t, r, err)
}
