package proof

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// causalLogSoftMax is the log-softmax of the rows of a square matrix, with a mask added above the diagonal.
// Its backward is the right one times a factor.
func causalLogSoftMax(size int, mask, factor float64) testop.Op {
	forward := func(x [][]float64) []float64 {
		y := testop.Map(x[0], func(position int, v float64) float64 {
			if position%size > position/size {
				return v + mask
			}
			return v
		})
		for start := 0; start < len(y); start += size {
			row := y[start : start+size]
			floats.AddConst(-floats.LogSumExp(row), row)
		}
		return y
	}
	backward := func(x [][]float64, upstream []float64) [][]float64 {
		return [][]float64{testop.Map(forward(x), func(position int, y float64) float64 {
			start := position - position%size
			return factor * (upstream[position] - math.Exp(y)*floats.Sum(upstream[start:start+size]))
		})}
	}
	return testop.Op{Name: "causal log-softmax", Forward: forward, Backward: backward}
}

// Each masked result is rounded coarsely even in float64, but their errors are independent.
func TestTheRoundingOfMaskedResultsHidesNoMistake(t *testing.T) {
	const size = 40
	for _, mask := range []float64{-1e9, -1e10} {
		for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.0015: gradcheck.Fail} {
			t.Run(fmt.Sprint(mask, factor), func(t *testing.T) {
				r, err := checkOneOp(causalLogSoftMax(size, mask, factor), normal(seeded(1), f32, 1, size, size))
				wantReport(t, r, err, want)
			})
		}
	}
}

func TestALowResolutionPointsToHugeResults(t *testing.T) {
	const size = 5
	r, err := checkOneOp(causalLogSoftMax(size, -1e9, 1), normal(seeded(1), f64, 1, size, size))
	wantReport(t, r, err, gradcheck.Pass, "low-resolution")
	if !strings.Contains(r.String(), "results are as large as 1e+09") {
		t.Errorf("the mask is not named:\n%v", r)
	}

	// The advice works.
	r, err = checkOneOp(causalLogSoftMax(size, -100, 1), normal(seeded(1), f64, 1, size, size))
	wantReport(t, r, err, gradcheck.Pass)
}
