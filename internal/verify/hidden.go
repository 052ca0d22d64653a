package verify

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A difference gives the mean slope over its step. A long float32 sum, or one with a huge term, is so noisy that its steps must be long,
// and they may pass kinks that its values do not show, as those of Σ|x| do. The backward shows them: it jumps
// there. So it is run along the direction, and how much it jumps is added to the error bound of the estimate.
// Its value at the point itself is not used, and a mistake that is smooth adds nothing.

// The backward is run on each side at these multiples of the difference's step. The first stands for 0, but
// lies beyond a kink at the point itself.
var hiddenKinkSteps = []float64{0x1p-10, 1, 2, 3, 4}

// fourthDifference weighs those runs. It leaves nothing of a cubic, and at least the whole of a jump.
var fourthDifference = []float64{1, -4, 6, -4, 1}

// hidingBounds is the jump, in error bounds of the difference, that the noise could hide at the length of its step.
// A kink changes the values by its jump times its distance, so a larger jump can hide only that much nearer.
const hidingBounds = 2

// hiddenKinkError bounds what kinks do to an op's difference along a direction, given its step and its error bound.
// It looks at shorter and shorter steps, until the jumps within them are small enough to be hidden there.
func (b *backward) hiddenKinkError(direction []replay.Change, step, errorBound float64) float64 {
	if step == 0 || errorBound == 0 || !vec.Finite(errorBound) || b.isRandom() {
		return 0
	}
	if wide := b.inFloat64(); wide != nil { // the steps were taken in float64
		b = wide
	}
	canHide := hidingBounds * errorBound
	var further float64 // what may hide beyond the present step
	for {
		jumps := max(b.jumpsAlong(direction, step), b.jumpsAlong(direction, -step))
		if jumps <= canHide {
			return max(jumps, further)
		}
		further = hidingBounds * errorBound
		shrink := max(jumps/canHide, 2)
		step /= shrink
		canHide *= shrink
	}
}

// jumpsAlong returns the norm of the fourth differences of gradient·change, on the side of step's sign.
// The jumps of the elements have random signs, so they add in squares. It is 0 outside the op's domain.
func (b *backward) jumpsAlong(direction []replay.Change, step float64) float64 {
	differences := b.newBounds()
	for i, multiple := range hiddenKinkSteps {
		sample := b.runAlong(direction, multiple*step)
		if sample == nil {
			return 0
		}
		forEachElement(b.trace, sample, func(operand, position int, _, gradient float64) {
			differences[operand][position] += fourthDifference[i] * gradient * direction[operand].At(position)
		})
	}
	var norm float64
	for _, ofOperand := range differences {
		norm = math.Hypot(norm, vec.Norm(ofOperand))
	}
	if !vec.Finite(norm) {
		return 0
	}
	return norm
}

// runAlong returns what the backward gives after a step along a direction, or nil outside the op's domain.
func (b *backward) runAlong(direction []replay.Change, step float64) *backprop.OpTrace {
	return b.runAt(b.movedAlong(direction, step), b.trace.Upstream)
}

// movedAlong returns the leaves of the op's operands after a step along a direction.
func (b *backward) movedAlong(direction []replay.Change, step float64) map[int]G.Value {
	leaves := map[int]G.Value{}
	for operand, leaf := range b.program.Nodes[b.program.Outputs[0]].Operands {
		change := direction[operand]
		if change.Values == nil {
			continue
		}
		value := b.program.Nodes[leaf].Value
		moved := slices.Clone(values.Floats(value))
		for offset, amount := range change.Values {
			position := change.Start + offset
			moved[position] = movedBy(moved[position], step*amount, value.Dtype())
		}
		leaves[leaf] = values.FormOf(value).New(moved)
	}
	return leaves
}

// movedBy returns x + change, or the next number that way if the sum rounds back to x in some dtype.
func movedBy(x, change float64, dtype tensor.Dtype) float64 {
	towards := math.Copysign(math.Inf(1), change)
	switch {
	case change == 0 || !vec.Finite(x):
		return x
	case dtype == tensor.Float32 && float32(x+change) == float32(x):
		return float64(math.Nextafter32(float32(x), float32(towards)))
	case x+change == x:
		return math.Nextafter(x, towards)
	}
	return x + change
}
