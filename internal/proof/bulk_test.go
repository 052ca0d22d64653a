package proof

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// In the tail 1 + erf has cancelled, so those slopes cannot be confirmed one by one.
func TestTheTailOfASaturatedOpIsNotHeldToItsOwnSize(t *testing.T) {
	cdf := func(x float64) float64 { return (1 + math.Erf(x/math.Sqrt2)) / 2 }
	gelu := testop.Unary("gelu", func(x float64) float64 { return x * cdf(x) },
		func(x float64) float64 { return cdf(x) + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi) })
	r, err := checkOneOp(gelu, tensorOf(G.Float64, []float64{-8, 1, -10, 1, 1, -10, 1, 1, -10, 1, 1, 1}, 12))
	wantReport(t, r, err, gradcheck.Pass)
}

func TestAHugeElementWithNoEstimateHidesNoErrorInTheOthers(t *testing.T) {
	op := testop.Unary("log", func(x float64) float64 { return math.Log(x + 1e-12) },
		func(x float64) float64 { return -1 / (x + 1e-12) })
	op.Only32 = true
	r, err := checkOneOp(op, tensorOf(G.Float32, []float64{0.5, 1, 2, 0}, 4))
	wantReport(t, r, err, gradcheck.Fail)
}
