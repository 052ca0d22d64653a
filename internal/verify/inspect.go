package verify

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// This file lets a diagnosis take single measurements at a point, at less cost than a whole check.

// CompareElements compares some elements of the k-th input, in the order given. It returns nil if the
// point has no numeric side, or the gradient has the wrong shape.
func (pt *Point) CompareElements(ctx context.Context, k int, positions []int) []Comparison {
	if pt.replay == nil {
		return nil
	}
	v := newVerifier(ctx, pt, &progress{})
	v.describe([]int{k})
	in := v.input(k)
	if in.isMisshapen() {
		return nil
	}
	v.compareElements(in, positions, false, uncounted)
	return in.Elements
}

// Response is the true change in an op's result, per unit of a change in one of its operands.
type Response struct {
	Change      replay.Change
	ErrorBounds replay.Change // of the elements of Change
	// Elementwise says that each element of the result follows from those at its own position.
	Elementwise bool
}

// Response moves the k-th input of a point that [Point.Alone] made. It reports false if the op has no
// derivative in that direction.
func (pt *Point) Response(k int, direction replay.Change) (Response, bool) {
	var response Response
	keep := func(step *replay.Step) {
		response = Response{
			Change:      replay.Change{Start: step.Out.Start, Values: slices.Clone(step.Out.Values)},
			ErrorBounds: replay.Change{Start: step.Out.Start, Values: slices.Clone(step.ErrorBounds)},
			Elementwise: step.Elementwise(),
		}
	}
	move := replay.Move{Node: pt.Program.Inputs[k], Change: direction}
	slope := pt.replay.NewWalker().Walk([]replay.Move{move}, replay.Options{Visit: keep})
	isSmooth := slope.Break == diff.Smooth && len(slope.Kinks) == 0 && vec.Finite(slope.Value)
	return response, isSmooth
}
