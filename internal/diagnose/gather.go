package diagnose

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/values"
)

// gather compares the elements around a failing input's worst one, as many as
// are affordable, and takes that element's error curve.
func gather(in *check.Input, shape []int) *evidence.Input {
	worst := Worst(*in)
	if len(worst) == 0 {
		return nil
	}
	cols := 1
	if len(shape) > 0 {
		cols = shape[len(shape)-1]
	}
	rows, budget := values.Size(shape)/cols, evidence.MaxSide*evidence.MaxSide
	if in.Directions > 0 {
		budget = in.Explorer.Affordable(budget)
	}
	var p evidence.Patch
	p.Rows = min(rows, int(math.Sqrt(float64(budget))))
	p.Cols = min(cols, evidence.MaxSide, budget/p.Rows)
	p.Row = min(max(worst[0].Position/cols-p.Rows/2, 0), rows-p.Rows)
	p.Col = min(max(worst[0].Position%cols-p.Cols/2, 0), cols-p.Cols)
	cell, positions := map[int]int{}, make([]int, p.Rows*p.Cols)
	for j := range positions {
		positions[j] = (p.Row+j/p.Cols)*cols + p.Col + j%p.Cols
		cell[positions[j]] = j
	}
	in.Explorer.Compare(&in.Result, positions)
	p.Analytic, p.Numeric, p.Wrong = make([]float64, len(cell)), make([]float64, len(cell)), make([]bool, len(cell))
	filled := 0
	for _, e := range in.Elements {
		if j, ok := cell[e.Position]; ok {
			p.Analytic[j], p.Numeric[j] = e.Claim, e.Numeric
			filled++
		}
	}
	if filled < len(cell) {
		return nil // the check was cancelled
	}
	worst = Worst(*in)
	for _, e := range worst {
		if j, ok := cell[e.Position]; ok {
			p.Wrong[j] = true
		}
	}
	found := &evidence.Input{Patch: p}
	for _, point := range in.Explorer.Curve(worst[0].Position) {
		found.Curve = append(found.Curve, evidence.Rung(point))
	}
	return found
}
