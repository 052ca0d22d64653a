package replay

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// The errors of an op's results may be independent, or may all come from one sum. So the bounds of the
// single results say little about the error of their weighted sum: for n results, the two cases are √n apart.
// This file measures it, by differencing that sum as one function.

// Weighted is a second estimate of ⟨weights, Out⟩.
type Weighted struct {
	Correction float64 // the estimate less ⟨weights, Out⟩
	ErrorBound float64 // of the estimate
	Step       float64 // the shortest that it rests on

	sum        diff.Problem // under weights of norm 1
	weightNorm float64
	plainSlope float64 // of sum, from Out
}

// Weigh estimates ⟨weights, Out⟩ anew, for a custom op that mixes its elements. It runs the op again, and returns
// nil for any other op and where the sum is not smooth.
func (s *Step) Weigh(weights []float64) *Weighted {
	k, isMixing := s.kernel.(*mixing)
	if !isMixing || len(s.Kinks) > 0 || len(s.jumps) > 0 {
		return nil
	}
	p, moves := k.op.problemAlong(s.In)
	norm := vec.Norm(weights)
	if !moves || norm == 0 || !vec.Finite(norm) {
		return nil
	}

	// With weights of norm 1, the sum is about as large and as noisy as one result.
	unitWeights := floats.ScaleTo(make([]float64, len(weights)), 1/norm, weights)
	w := Weighted{sum: weightedSum(p, unitWeights), weightNorm: norm, plainSlope: floats.Dot(unitWeights, s.Out.Values)}
	return w.solved()
}

// Polished returns an estimate from about a hundred more runs, which average the noise out.
func (w *Weighted) Polished() *Weighted {
	polished := *w
	polished.sum.PolishGoal = w.sum.Goal
	return polished.solved()
}

// solved returns w with its estimate, or nil if the sum is not smooth.
func (w *Weighted) solved() *Weighted {
	d := diff.Solve(w.sum)
	if len(d.Irregular) > 0 {
		return nil
	}
	w.Correction = w.weightNorm * (d.Slopes[0] - w.plainSlope)
	w.ErrorBound = w.weightNorm * d.ErrorBounds[0]
	w.Step = d.Step
	return w
}

// weightedSum turns a problem's functions into one: c + Σ weight·change. The constant c is the norm of the
// weighted values, so that the sum is taken to round as much as its terms do together.
func weightedSum(p diff.Problem, weights []float64) diff.Problem {
	var constant float64
	for position, y := range p.Y {
		if vec.Finite(y) {
			constant = math.Hypot(constant, weights[position]*y)
		}
	}

	sumAt := func(steps []float64) []float64 {
		moved := p.At(steps)
		if moved == nil {
			return nil
		}
		var change float64
		for position, y := range p.Y {
			if weights[position] != 0 && vec.Finite(y) {
				change += weights[position] * (moved[position] - y)
			}
		}
		return []float64{constant + change}
	}

	sum := p
	sum.Y = []float64{constant}
	known := map[float64][]float64{} // polishing starts with the same steps again
	sum.At = func(steps []float64) []float64 {
		if _, isKnown := known[steps[0]]; !isKnown {
			known[steps[0]] = sumAt(steps)
		}
		return known[steps[0]]
	}
	return sum
}
