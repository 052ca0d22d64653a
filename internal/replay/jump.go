package replay

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// unknownHeight stands for the height of a jump that was not measured, or that is really an infinite slope.
// What matters is that it is not 0.
const unknownHeight = 1

// jump is a discontinuity in a node's value: it changes by some height, however small the step.
// It is followed downstream, since a later op may undo it, as the product in x·(x ≥ 0) does.
// Only a jump that reaches an output denies the derivative.
type jump struct {
	ahead  Change // the heights for a step along the direction
	behind Change // the heights for a step against it
	origin int    // the node where it arose
	cause  diff.Kind
}

// hasWeight reports whether an element that jumps has a weight other than 0.
func (j jump) hasWeight(weights []float64) bool {
	for _, heights := range []Change{j.ahead, j.behind} {
		for offset, height := range heights.Values {
			if height != 0 && weights[heights.Start+offset] != 0 {
				return true
			}
		}
	}
	return false
}

// passJumps passes the jumps in a step's operands through its op, and adds the op's own. size is that of its result.
func (w *Walker) passJumps(s *Step, size int) {
	n := &w.replay.program.Nodes[s.Node]
	out := jump{origin: s.Node, cause: s.jumpCause}
	ahead := make([]Change, len(n.Operands))
	behind := make([]Change, len(n.Operands))
	jumpingOperands := 0
	for operand, source := range n.Operands {
		in, hasJump := w.jumps[source]
		if !hasJump {
			continue
		}
		ahead[operand] = in.ahead
		behind[operand] = in.behind
		out.origin = in.origin
		out.cause = in.cause
		jumpingOperands++
	}

	k, isPointwise := s.kernel.(*pointwise)
	if isPointwise && k.isProduct && jumpingOperands > 0 && s.Out.moves() {
		addProductKinks(s, ahead, behind)
	}

	aheadHeights := passHeights(s.kernel, ahead, size)
	behindHeights := passHeights(s.kernel, behind, size)
	if jumpingOperands > 1 { // two branches that meet, as in a select, cancel only to rounding
		eps := precisionOf(n.Form.Dtype).eps
		dropRounding(aheadHeights, ahead, eps)
		dropRounding(behindHeights, behind, eps)
	}
	if len(s.jumps) > 0 && aheadHeights == nil {
		aheadHeights = make([]float64, size)
	}
	if len(s.jumps) > 0 && behindHeights == nil {
		behindHeights = make([]float64, size)
	}
	for _, own := range s.jumps {
		aheadHeights[own.Position] += own.Ahead
		behindHeights[own.Position] += own.Behind
	}

	out.ahead = changeUnlessZero(aheadHeights)
	out.behind = changeUnlessZero(behindHeights)
	if out.ahead.moves() || out.behind.moves() {
		w.jumps[s.Node] = out
	}
}

// passHeights returns what a kernel makes of the heights in its operands, for all size results.
// It returns nil if no operand jumps.
func passHeights(k kernel, in []Change, size int) []float64 {
	if !anyMoves(in) {
		return nil
	}
	s := applyKernel(k, in)
	return slices.Clone(s.padded(s.Out, 0, size))
}

func changeUnlessZero(heights []float64) Change {
	if slices.ContainsFunc(heights, func(height float64) bool { return height != 0 }) {
		return Change{Values: heights}
	}
	return Change{}
}

// dropRounding clears the heights that are only the rounding of those in the operands.
func dropRounding(heights []float64, in []Change, eps float64) {
	for position, height := range heights {
		var termSize float64
		for _, c := range in {
			termSize += math.Abs(c.At(position))
		}
		if math.Abs(height) <= kernelUlps*eps*termSize {
			heights[position] = 0
		}
	}
}

// addProductKinks finds the kinks of a product a·b of which one factor jumps while the other moves.
// On a side where the factors jump by Δa and Δb, the slope is
//
//	da·(b + Δb) + db·(a + Δa) = (the slope with no jump) + da·Δb + db·Δa
func addProductKinks(s *Step, ahead, behind []Change) {
	fromJumps := func(heights []Change, position int) float64 {
		return s.In[0].At(position)*heights[1].At(position) + s.In[1].At(position)*heights[0].At(position)
	}
	for offset, slope := range s.Out.Values {
		position := s.Out.Start + offset
		slopeAhead := slope + fromJumps(ahead, position)
		slopeBehind := slope + fromJumps(behind, position)
		if slopeAhead == slopeBehind { // as in x·(x ≠ 0)
			s.Out.Values[offset] = slopeAhead
		} else {
			s.addKink(position, slopeAhead, slopeBehind)
		}
	}
}
