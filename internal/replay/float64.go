package replay

import (
	"math"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Differences in float64 are far more precise than in float32. But it is the float32 forward that
// trains, so an op is run in float64 only if it then gives the same results to rounding, both at its
// operands and around them, where a slope of its own would show.

const (
	// A float32 result that sums n terms may be off by randomSumUlps·√n + biasedSumUlps·n units in its last
	// place. The first part is for errors that cancel at random, and the second for those that add up.
	randomSumUlps = 4
	biasedSumUlps = 1.0 / 64
	// sensitivitySafety scales what a move in the operands' last places does to a result.
	sensitivitySafety = 2
)

// probe is a random move to a point where the two precisions are compared.
type probe struct {
	share    float64 // how far an element moves, as a share of the larger of its size and 1
	fromZero float64 // how far an element of 0 moves
}

var probes = []probe{
	{share: 0x1p-5, fromZero: 0x1p-5},   // far enough for a small difference in slope to show
	{share: 0x1p-13, fromZero: 0x1p-40}, // near enough to stay in a narrow dead zone
}

// inFloat64IfSame returns a float32 op in float64, or as it is if it is then another function.
func (op *custom) inFloat64IfSame() *custom {
	op64 := op.inFloat64()
	if op64 == nil || !op64.roundsTo(op.y, op64.y) {
		return op
	}
	for _, p := range probes {
		probed := op.probed(p)
		if probed == nil {
			continue
		}
		probed64 := op64.movedTo(probed.x)
		if probed64 != nil && !probed64.roundsTo(probed.y, op64.y) {
			return op
		}
	}
	op64.forwardRounding = sync.OnceValue(func() []float64 { return measureForwardRounding(op, op64) })
	return op64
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

// probed returns the op at a probe's point, or nil outside its domain.
func (op *custom) probed(p probe) *custom {
	return op.movedTo(op.mapOperands(func(_, position int, x float64) float64 {
		weight := op.seed.Weight(position)
		if x == 0 {
			return p.fromZero * weight
		}
		return x + math.Copysign(p.share*max(math.Abs(x), 1)*weight, x) // away from an edge at 0
	}))
}

// roundsTo reports whether y32 is the result of op, which runs in float64, with the rounding of float32.
// That is some units in the last place of the result, of a typical result, and of the operands.
//
// baseY is the result at the point of the check. A result that is exactly 0 there and in y32 is not
// allowed the rounding of a typical one, which would hide a dead zone around it.
func (op *custom) roundsTo(y32, baseY []float64) bool {
	terms := op.termsPerResult()
	relativeError := float32Eps * (randomSumUlps*math.Sqrt(terms) + biasedSumUlps*terms)
	typicalSize := meanFiniteSize(op.y)

	var perturbed []*custom // made only if they are needed
	for position, y := range op.y {
		size := math.Abs(y)
		if baseY[position] != 0 || y32[position] != 0 {
			size += typicalSize
		}
		tolerance := relativeError * size
		gap := math.Abs(y - y32[position])
		if !vec.Finite(gap) || gap <= tolerance+float32MinNormal {
			continue
		}

		if perturbed == nil {
			perturbed = op.perturbedTwice()
		}
		exceedsSensitivity := func(moved *custom) bool {
			return moved != nil && gap > tolerance+sensitivitySafety*math.Abs(moved.y[position]-y)
		}
		if exceedsSensitivity(perturbed[0]) && exceedsSensitivity(perturbed[1]) {
			return false
		}
	}
	return true
}

// termsPerResult guesses how many terms each result sums, from the size of the largest operand.
func (op *custom) termsPerResult() float64 {
	largest := 0
	for _, form := range op.forms {
		largest = max(largest, form.Size())
	}
	return max(1, float64(largest)/float64(len(op.y)))
}

// meanFiniteSize returns the mean of |x| over the finite elements.
func meanFiniteSize(elements []float64) float64 {
	var sum, count float64
	for _, x := range elements {
		if vec.Finite(x) {
			sum += math.Abs(x)
			count++
		}
	}
	return sum / count
}
