package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file holds the mistakes that make only some elements of a gradient wrong.

// whereWrong says which elements are wrong, if they have something in common.
func (o *loneOp) whereWrong() pattern {
	isSmall := func(e verify.Comparison) bool { return !isGross(e.Gap(), e) }
	// The tolerance grows with the op's gradient, so a slope within it need not be 0.
	hasSlope := func(e verify.Comparison) bool { return trueValue(e) != 0 }
	switch {
	case !slices.ContainsFunc(o.sample.all, hasSlope):
		return pattern{text: "is not zero, but the true gradient is zero in every element that was compared"}
	case slices.ContainsFunc(o.sample.wrong, isSmall):
		return pattern{} // the other elements may have the same error, only smaller
	case !slices.ContainsFunc(o.sample.wrong, hasSlope) && o.isFlatAtWorst():
		return pattern{text: "is wrong only where the true gradient is zero"}.
			withRemedy("If the forward pass clips, masks or skips those elements, give them no gradient.")
	}
	return o.wrongInARange()
}

// isFlatAtWorst reports whether the outputs ignore the worst element of x a little to one side of its value.
// That tells a clip, a mask or a stair from a turning point, such as that of x² at 0.
func (o *loneOp) isFlatAtWorst() bool {
	const movedShare = 1e-3
	position := o.sample.wrong[0].Position
	size := cmp.Or(math.Abs(o.x.elements[position]), vec.Largest(o.x.elements), 1)
	for _, side := range []float64{-1, 1} {
		moved := slices.Clone(o.x.elements)
		moved[position] += side * movedShare * size
		pt, err := o.pointWith(moved)
		if err != nil {
			continue // outside the op's domain
		}
		if c := columnAt(pt, o.input, position); c.exists && len(c.feeds) == 0 {
			return true
		}
	}
	return false
}

// mirroredGradient runs the backward pass with the elements of the upstream gradient and of every float operand
// in reverse order, and reverses the result again. An error that depends on an element's value then stays where it
// was, and one that depends on its position moves. It returns nil if the run fails.
func (o *loneOp) mirroredGradient() []float64 {
	leaves := map[int]G.Value{}
	for _, leaf := range o.node().Operands {
		if v := o.point.Base[leaf]; values.IsFloat(v.Dtype()) && values.Size(v.Shape()) > 1 {
			leaves[leaf] = values.FormOf(v).New(reversed(values.Floats(v)))
		}
	}
	return reversed(o.backwardOf(o.point.Program.WithValues(leaves), reversed(o.upstream)))
}

func reversed(elements []float64) []float64 {
	result := slices.Clone(elements)
	slices.Reverse(result)
	return result
}

// skipsLastElement reports whether the last element of x gets no gradient, whatever its value.
func (o *loneOp) skipsLastElement() bool {
	last := len(o.x.elements) - 1
	wrong := o.sample.wrong
	if len(wrong) != 1 || wrong[0].Position != last || !isDropped(wrong[0]) {
		return false
	}
	mirrored := o.mirroredGradient()
	return mirrored != nil && mirrored[0] == 0 && mirrored[last] != 0
}

// wrongInARange is for an elementwise op that is wrong in one or two ranges of x, and right elsewhere.
func (o *loneOp) wrongInARange() pattern {
	if !o.isFunctionOfX() {
		return pattern{}
	}
	const mostRanges = 3 // as for a clip: below it, within it and above it
	ranges := o.ranges()
	if len(ranges) < 2 || len(ranges) > mostRanges {
		return pattern{}
	}
	mirrored := o.mirroredGradient()
	hasMoved := func(e verify.Comparison) bool { return isGross(mirrored[e.Position]-e.Analytic, e) }
	if mirrored == nil || slices.ContainsFunc(o.sample.all, hasMoved) {
		return pattern{}
	}

	var wrong, right []string
	for _, r := range ranges {
		if r[0].Wrong {
			wrong = append(wrong, o.formatRange(r))
		} else {
			right = append(right, o.formatRange(r))
		}
	}
	where := fmt.Sprintf("where %s is %s", o.operandName(o.leaf()), strings.Join(wrong, " or "))
	return pattern{text: fmt.Sprintf("is wrong %s, and right where it is %s", where, strings.Join(right, " or "))}.
		withRemedy("If the op has a branch or a clip, check its condition, and the slope " + where + ".")
}

// ranges sorts the compared elements by their x, and splits them where right ones and wrong ones meet.
func (o *loneOp) ranges() [][]verify.Comparison {
	sorted := o.sortedByX(o.sample.all)
	var ranges [][]verify.Comparison
	start := 0
	for end := 1; end <= len(sorted); end++ {
		if end == len(sorted) || sorted[end].Wrong != sorted[start].Wrong {
			ranges = append(ranges, sorted[start:end])
			start = end
		}
	}
	return ranges
}

// formatRange returns "from -1.6 to -0.2", for elements that are sorted by their x.
func (o *loneOp) formatRange(sorted []verify.Comparison) string {
	low := fmt.Sprintf("%.4g", o.xOf(sorted[0]))
	high := fmt.Sprintf("%.4g", o.xOf(sorted[len(sorted)-1]))
	if low == high {
		return low
	}
	return fmt.Sprintf("from %s to %s", low, high)
}
