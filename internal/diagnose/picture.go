package diagnose

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// picture returns the two gradients of a failing input around its worst element, or nil if those
// elements were not all compared.
func picture(in verify.Input, shape []int) *evidence.Input {
	worst := in.Worst()
	if len(worst) == 0 {
		return nil
	}
	found := &evidence.Input{Block: evidence.Around(shape, worst[0].Position, evidence.MaxElements)}
	if in.Block != nil {
		found.Block = *in.Block
	}
	compared := map[int]verify.Comparison{}
	for _, e := range in.Elements {
		compared[e.Position] = e
	}
	for _, e := range worst {
		e.Wrong = true
		compared[e.Position] = e
	}
	for _, position := range found.Block.Positions(shape) {
		e, ok := compared[position]
		if !ok {
			return nil
		}
		if e.Doubt != verify.NoDoubt && e.Doubt != verify.TooUncertain {
			e.Numeric = math.NaN()
		}
		found.Analytic, found.Numeric, found.Wrong = append(found.Analytic, e.Analytic), append(found.Numeric, e.Numeric), append(found.Wrong, e.Wrong)
	}
	return found
}

// A curve runs all that lies downstream of an input twice for each step. So a program of more than
// smallProgram elements, each node counting for nodeElements, gets one curve of few steps.
const smallProgram, nodeElements = 1 << 14, 64

// curveBudget returns how many curves are drawn for a program, and of how many steps.
func curveBudget(p *graph.Program) (curves, steps int) {
	size := 0
	for i := range p.Nodes {
		size += nodeElements + p.Nodes[i].Form.Size()
	}
	if size > smallProgram {
		return 1, 3
	}
	return 3, 10
}

// curve returns the plain central differences of the k-th input's element, in the user's dtype and
// from its last place up to its size. They show a reader that no step gives the analytic value.
func curve(ctx context.Context, pt *verify.Point, k, position, steps int) (rungs []evidence.Rung) {
	p := pt.Program
	input := pt.Base[p.Inputs[k]]
	x, least := values.Floats(input), 1e-14
	if input.Dtype() == G.Float32 {
		least = 1e-6
	}
	at := func(step float64) (moved, sum float64) {
		data := slices.Clone(x)
		data[position] += step
		v := values.FormOf(input).New(data)
		all, err := p.Reevaluate(ctx, pt.Base, p.Inputs[k], v)
		for output, weights := range pt.Weights() {
			if err != nil {
				return 0, math.NaN()
			} else if weights != nil {
				sum += floats.Dot(weights, values.Floats(all[p.Outputs[output]]))
			}
		}
		return values.Floats(v)[position], sum
	}
	for _, share := range floats.LogSpan(make([]float64, steps), least, 0.1) {
		step := share * max(math.Abs(x[position]), 1)
		right, above := at(step)
		left, below := at(-step)
		if slope := (above - below) / (right - left); vec.Finite(slope) {
			rungs = append(rungs, evidence.Rung{Step: step, Slope: slope})
		}
	}
	return rungs
}
