package replay

import (
	"math"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Differences in float64 are far more precise than in float32. But it is the float32 forward that
// trains, so an op is run in float64 only if it is the same function there. For most ops a few runs show
// that (samefunction.go). The others are differenced in both dtypes, and float64 is used unless float32
// finds another slope.

// comparedElements is the size up to which an op is differenced in both dtypes even if their gap is small.
// That takes hundreds of runs.
const comparedElements = 1 << 8

// float32Kernel returns the kernel of an op that the user runs in float32.
func (op *custom) float32Kernel() kernel {
	op64 := op.inFloat64()
	if op64 == nil {
		return op.kernel()
	}
	op64.forwardRounding = sync.OnceValue(func() []float64 { return measureForwardRounding(op, op64) })
	both := bothDtypes{op32: op, op64: op64}
	gap := both.judgeGap()
	isCostly := op.operandElements() > comparedElements
	if gap == negligibleGap || gap == smallGap && isCostly {
		return op64.kernel()
	}

	k32 := op.kernel()
	if gap == unexplainedGap && !both.resultsAreAlike() {
		return k32
	}
	k64 := op64.kernel()
	for _, direction := range [][]Change{op.randomDirection(0), op.scalingDirection()} {
		if slopesDiffer(applyKernel(k32, direction), applyKernel(k64, direction)) {
			return k32
		}
	}
	return k64
}

// scalingDirection changes each element in proportion to itself. Such changes tend to add up in a sum,
// where random ones are lost in float32's noise.
func (op *custom) scalingDirection() []Change {
	direction := op.randomDirection(0)
	for operand, c := range direction {
		for position, weight := range c.Values {
			c.Values[position] = 0
			if x := op.x[operand][position]; !math.IsInf(x, 0) {
				c.Values[position] = x * math.Abs(weight)
			}
		}
	}
	return direction
}

// differingBounds is how many times their error bounds two slopes must be apart to differ.
const differingBounds = 2

// slopesDiffer reports whether some result has another slope in float32 than in float64. A result with a
// kink or a jump in float32 shows nothing, since coarse rounding can look like either.
func slopesDiffer(in32, in64 *Step) bool {
	isIrregular := map[int]bool{}
	for _, sides := range slices.Concat(in32.Kinks, in32.jumps, in64.Kinks) {
		isIrregular[sides.Position] = true
	}
	typical := medianSize(in64.Out.Values)
	for position, slope := range in64.Out.Values {
		allowed := differingBounds * (in32.ErrorBounds[position] + in64.ErrorBounds[position])
		allowed += negligibleShare * (math.Abs(slope) + typical)
		if math.Abs(in32.Out.Values[position]-slope) > allowed && !isIrregular[position] {
			return true
		}
	}
	return false
}

// inFloat64 returns the op with its float32 operands converted, or nil if it does not run in float64.
func (op *custom) inFloat64() *custom {
	op64 := *op
	op64.forward = op.node.WideFunc()
	if op64.forward == nil {
		return nil
	}
	op64.runsInFloat32 = false
	op64.forms = slices.Clone(op.forms)
	op64.operands = slices.Clone(op.operands)
	for operand, form := range op.forms {
		if form.Dtype != tensor.Float32 {
			continue
		}
		elements := op.x[operand]
		if elements == nil {
			elements = values.Floats(op.operands[operand])
		}
		op64.forms[operand] = form.As(tensor.Float64)
		op64.operands[operand] = op64.forms[operand].New(elements)
	}

	v, err := op64.run(op64.unmoved())
	if err != nil || v.Dtype() == tensor.Float32 || values.Size(v.Shape()) != len(op.y) {
		return nil
	}
	op64.y = values.Floats(v)
	return &op64
}
