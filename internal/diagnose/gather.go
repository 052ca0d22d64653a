package diagnose

import (
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/evidence"
)

// gather compares the elements around a failing input's worst one, as many as
// are affordable, and takes that element's error curve.
func gather(in *check.Input, shape []int) *evidence.Input {
	worst := Worst(*in)
	if len(worst) == 0 {
		return nil
	}
	budget := evidence.MaxElements
	if in.Directions > 0 {
		budget = in.Explorer.Affordable(budget)
	}
	found := &evidence.Input{Block: evidence.Around(shape, worst[0].Position, budget)}
	cell, positions := map[int]int{}, found.Block.Positions(shape)
	for j, position := range positions {
		cell[position] = j
	}
	in.Explorer.Compare(&in.Result, positions)
	found.Analytic, found.Numeric, found.Wrong = make([]float64, len(cell)), make([]float64, len(cell)), make([]bool, len(cell))
	filled := 0
	for _, e := range in.Elements {
		if j, ok := cell[e.Position]; ok {
			found.Analytic[j], found.Numeric[j] = e.Claim, e.Numeric
			filled++
		}
	}
	if filled < len(cell) {
		return nil // the check was cancelled
	}
	worst = Worst(*in)
	for _, e := range worst {
		if j, ok := cell[e.Position]; ok {
			found.Wrong[j] = true
		}
	}
	for _, point := range in.Explorer.Curve(worst[0].Position) {
		found.Curve = append(found.Curve, evidence.Rung(point))
	}
	return found
}
