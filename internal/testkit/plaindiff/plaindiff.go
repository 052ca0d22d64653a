// Package plaindiff is the simple way to check a gradient, which the checker must never do worse than:
// one central difference in float64 for each element, with the default step and tolerances of
// PyTorch's gradcheck.
package plaindiff

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
)

const (
	step              = 1e-6
	absoluteTolerance = 1e-5
	relativeTolerance = 1e-3
	// mostElements bounds the work on a large input. Those that the mistake moves most are tried.
	mostElements = 20
)

// Finds reports whether the method correctly finds the mistake in a wrong gradient of cost at x.
// That is so if, at some element, it rejects the wrong gradient and accepts the right one.
func Finds(cost func(x []float64) float64, x, right, wrong []float64) bool {
	moved := slices.Clone(x)
	for _, i := range mostWrong(right, wrong) {
		numeric := fd.Derivative(func(v float64) float64 {
			moved[i] = v
			return cost(moved)
		}, x[i], &fd.Settings{Formula: fd.Central, Step: step})
		moved[i] = x[i]
		if accepts(right[i], numeric) && !accepts(wrong[i], numeric) {
			return true
		}
	}
	return false
}

func tolerance(slope float64) float64 { return absoluteTolerance + relativeTolerance*math.Abs(slope) }

func accepts(analytic, numeric float64) bool { return math.Abs(analytic-numeric) <= tolerance(numeric) }

// mostWrong returns the elements whose errors are the largest parts of their tolerances.
func mostWrong(right, wrong []float64) []int {
	var elements []int
	excess := make([]float64, len(right))
	for i := range right {
		excess[i] = math.Abs(wrong[i]-right[i]) / tolerance(right[i])
		if math.IsNaN(excess[i]) {
			excess[i] = math.Inf(1)
		}
		if excess[i] > 0 {
			elements = append(elements, i)
		}
	}
	slices.SortStableFunc(elements, func(i, j int) int { return cmp.Compare(excess[j], excess[i]) })
	return elements[:min(len(elements), mostElements)]
}
