package replay

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A custom op that proves to be elementwise is differenced once, for all its elements at a time and
// with steps that suit each.

const (
	// smallOpElements is the most results of an op that is cheap enough to be examined thoroughly.
	smallOpElements = 1 << 10
	// independenceMoveShare is how far the elements move in a test of independence, as a share of their size.
	independenceMoveShare = 0x1p-3
	// float32PolishGoal is the relative error above which a slope would cost a float32 check its promised resolution.
	float32PolishGoal = 1e-4
)

// elementSet reports whether a position belongs to a set.
type elementSet func(position int) bool

// asPointwise returns the op's slopes, or nil if it mixes its elements. It also returns nil if it
// has several operands and a kink, since the slopes by each do not then add up.
func (op *custom) asPointwise() *pointwise {
	varyingOperands := 0
	for _, elements := range op.x {
		if elements == nil {
			continue
		}
		if len(elements) != len(op.y) {
			return nil
		}
		varyingOperands++
	}

	test := op.newIndependenceTest()
	if test == nil {
		return nil
	}
	for _, set := range op.separatingSets() {
		if !test.isIndependent(set) {
			return nil
		}
	}

	k := &pointwise{
		size:        len(op.y),
		isBroadcast: make([]bool, len(op.x)),
		slopes:      make([]values.Numbers, len(op.x)),
		slopeBounds: make([][]float64, len(op.x)),
		op:          op,
	}
	for operand, elements := range op.x {
		if elements == nil {
			continue
		}
		d := op.slopesBy(operand)
		if len(d.Irregular) > 0 && varyingOperands > 1 {
			return nil
		}
		// The sets of a large op can miss that one result depends on another element. But such a result does
		// not converge, since each element has steps of its own. So those that did are one more set to test.
		if len(op.y) > smallOpElements && len(d.Surveyed) > 0 && !test.isIndependent(allExcept(d.Surveyed)) {
			return nil
		}
		k.slopes[operand].Double = d.Slopes
		k.slopeBounds[operand] = d.ErrorBounds
		k.setIrregular(operand, d.Irregular)
	}
	if op.forwardRounding != nil {
		k.termSize = func(operand, position int) float64 {
			return termOfRounding(op.forwardRounding()[position], op.x[operand][position], k.slopes[operand].At(position))
		}
	}
	return k
}

// allExcept returns the set of the positions that are not in a sorted list.
func allExcept(sorted []int) elementSet {
	return func(position int) bool {
		_, found := slices.BinarySearch(sorted, position)
		return !found
	}
}

// setIrregular marks the results that are not smooth in an operand. Only one operand may have any.
func (k *pointwise) setIrregular(operand int, list []diff.Irregular) {
	for _, f := range list {
		k.irregular = append(k.irregular, f.Index)
	}
	k.sides = func(position int, in []float64) (ahead, behind float64, kind diff.Kind) {
		rank, _ := slices.BinarySearch(k.irregular, position)
		f := list[rank]
		change := in[operand]
		switch {
		case f.Kind != diff.Kink:
			return unknownHeight, 0, f.Kind
		case change > 0:
			return f.Right * change, f.Left * change, diff.Kink
		default:
			return f.Left * change, f.Right * change, diff.Kink
		}
	}
}

// slopesBy differences each result by its own element of one operand.
func (op *custom) slopesBy(operand int) diff.Derivatives {
	elements := op.x[operand]
	operandScale := make([]float64, len(elements))
	wideScale := make([]float64, len(elements))
	for position, x := range elements {
		if vec.Finite(x) {
			operandScale[position] = math.Abs(x)
		}
		wideScale[position] = max(operandScale[position], 1)
	}

	moved := op.unmoved()
	moved[operand] = make([]float64, len(elements))
	at := func(steps []float64) []float64 {
		for position, x := range elements {
			moved[operand][position] = x + steps[position]
		}
		return op.resultAt(moved)
	}
	p := diff.Problem{
		Y:              op.y,
		At:             at,
		OperandScale:   operandScale,
		WideScale:      wideScale,
		UnitStep:       1,
		LargestOperand: largestFinite(slices.Concat(op.x[:operand], op.x[operand+1:])),
		Separate:       true,
		Eps:            op.eps(),
		Goal:           op.goal(),
	}
	if op.runsInFloat32 {
		p.PolishGoal = float32PolishGoal
	}
	return diff.Solve(p)
}

// independenceTest finds out whether the elements in a set and those outside it affect each other's results.
type independenceTest struct {
	op     *custom
	movedX [][]float64 // the operands with every element moved
	movedY []float64   // the result there
}

// newIndependenceTest returns nil if it finds no move that stays in the op's domain.
func (op *custom) newIndependenceTest() *independenceTest {
	// At its own scale a tiny element may reach no other result, so each first moves as if its size were at
	// least 1. That may leave the domain.
	for _, leastSize := range []float64{1, 0} {
		test := &independenceTest{op: op}
		test.movedX = op.mapOperands(func(operand, position int, x float64) float64 {
			distance := independenceMoveShare * max(math.Abs(x), leastSize) * op.seed.Sub(operand).Weight(position)
			return x - math.Copysign(distance, x) // towards 0
		})
		test.movedY = test.resultMoving(func(int) bool { return true })
		if test.movedY != nil {
			return test
		}
	}
	return nil
}

// resultMoving returns the op's result when only a set of elements moves, or nil.
func (t *independenceTest) resultMoving(set elementSet) []float64 {
	return t.op.resultAt(t.op.mapOperands(func(operand, position int, x float64) float64 {
		if set(position) {
			return t.movedX[operand][position]
		}
		return x
	}))
}

// isIndependent moves only a set of elements. To the bit, the results in the set must then be what they
// are when all elements move, and the others what they are when none does.
func (t *independenceTest) isIndependent(set elementSet) bool {
	got := t.resultMoving(set)
	for position, want := range t.op.y {
		if got == nil {
			return false
		}
		if set(position) {
			want = t.movedY[position]
		}
		if got[position] != want && !math.IsNaN(want) {
			return false
		}
	}
	return true
}

// separatingSets returns the sets to test. Each element has a label, and each bit of the labels gives two sets.
// In a small op the label is the position, so that for any two elements some set holds the first and not the second.
// In a large op it is one random bit.
func (op *custom) separatingSets() (sets []elementSet) {
	labelBits := bits.Len(uint(len(op.y) - 1))
	label := func(position int) int { return position }
	if len(op.y) > smallOpElements {
		labelBits = 1
		label = func(position int) int { return int(op.seed.Sub(position)) }
	}
	for bit := range labelBits {
		for _, value := range []int{0, 1} {
			sets = append(sets, func(position int) bool { return (label(position)>>bit)&1 == value })
		}
	}
	return sets
}
