package replay

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// An op that proves to be elementwise is differenced once, for all its elements at a time and
// with steps that suit each.

// asPointwise returns the op's slopes, or nil if it mixes its elements. It also returns nil if it
// has several operands and a kink, since the slopes by each do not then add up.
func (op *custom) asPointwise() *pointwise {
	varying := 0
	for _, x := range op.x {
		if x != nil && len(x) != len(op.y) {
			return nil
		} else if x != nil {
			varying++
		}
	}
	isApart := op.apartness()
	if isApart == nil || slices.ContainsFunc(op.halves(), func(moves func(int) bool) bool { return !isApart(moves) }) {
		return nil
	}
	k := &pointwise{size: len(op.y), scalar: make([]bool, len(op.x)), slopes: make([]values.Numbers, len(op.x)), errs: make([][]float64, len(op.x)), op: op}
	for operand, x := range op.x {
		if x == nil {
			continue
		}
		d := op.slopesBy(operand)
		// A result that depends on another element does not converge, since each has steps of its own.
		converged := func(e int) bool { _, found := slices.BinarySearch(d.Surveyed, e); return !found }
		if len(d.Irregular) > 0 && varying > 1 || len(op.y) > thoroughly && len(d.Surveyed) > 0 && !isApart(converged) {
			return nil
		}
		k.slopes[operand].Double, k.errs[operand] = d.Slopes, d.Errs
		k.addIrregular(operand, d.Irregular)
	}
	inner := sync.OnceValue(func() [][]float64 { return op.innerTerms(k) })
	k.inner = func(operand, j int) float64 { return inner()[operand][j] }
	return k
}

func (k *pointwise) addIrregular(operand int, list []diff.Irregular) {
	for _, f := range list {
		k.irregular = append(k.irregular, f.Index)
	}
	k.sides = func(j int, in []float64) (ahead, behind float64, kind diff.Kind) {
		at, _ := slices.BinarySearch(k.irregular, j)
		switch f, d := list[at], in[operand]; {
		case f.Kind != diff.Kink:
			return 1, 0, f.Kind
		case d > 0:
			return f.Right * d, f.Left * d, f.Kind
		default:
			return f.Left * d, f.Right * d, f.Kind
		}
	}
}

// thoroughly is the most elements of an op for which halves tells every pair apart.
const thoroughly = 1 << 10

// apartness moves all elements, and returns a test of whether some set of them is apart from the
// rest: when only those move, each result must be, to the bit, what it was with its own element
// where it is. It returns nil if no move stays in the domain.
func (op *custom) apartness() func(moves func(e int) bool) bool {
	// A tiny element may reach no other result at its own scale; a larger move may leave the domain.
	for _, least := range []float64{1, 0} {
		far := op.moved(func(k, e int, x float64) float64 {
			return x - math.Copysign(0x1p-3*max(math.Abs(x), least)*op.seed.Sub(k).Weight(e), x)
		})
		with := func(moves func(e int) bool) []float64 {
			return op.at(op.moved(func(k, e int, x float64) float64 {
				if moves(e) {
					return far[k][e]
				}
				return x
			}))
		}
		if all := with(func(int) bool { return true }); all != nil {
			return func(moves func(int) bool) bool { return op.isMixOf(with(moves), all, moves) }
		}
	}
	return nil
}

// halves returns sets of elements. For a small op each element is outside one that holds any other.
// For a large one they are a random half and the rest.
func (op *custom) halves() (sets []func(e int) bool) {
	splits, label := bits.Len(uint(len(op.y)-1)), func(e int) int { return e }
	if len(op.y) > thoroughly {
		splits, label = 1, func(e int) int { return int(op.seed.Sub(e)) }
	}
	for n := range 2 * splits {
		sets = append(sets, func(e int) bool { return label(e)>>(n/2)&1 == n%2 })
	}
	return sets
}

// isMixOf reports whether y is moved where moves holds, and the op's own result elsewhere.
func (op *custom) isMixOf(y, moved []float64, moves func(e int) bool) bool {
	for j, want := range op.y {
		if moves(j) {
			want = moved[j]
		}
		if y == nil || y[j] != want && !math.IsNaN(want) {
			return false
		}
	}
	return true
}

// slopesBy differences each result by its own element of one operand.
func (op *custom) slopesBy(operand int) diff.Derivatives {
	x := op.x[operand]
	p := diff.Problem{Y: op.y, Own: make([]float64, len(x)), Wide: make([]float64, len(x)), Separate: true, Eps: op.eps(), Goal: op.goal()}
	for j, v := range x {
		if p.Wide[j] = 1; vec.Finite(v) {
			p.Own[j], p.Wide[j] = math.Abs(v), max(math.Abs(v), 1)
		}
	}
	moved := make([][]float64, len(op.x))
	p.At = func(steps []float64) []float64 {
		moved[operand] = slices.Grow(moved[operand][:0], len(x))[:len(x)]
		for j, v := range x {
			moved[operand][j] = v + steps[j]
		}
		return op.at(moved)
	}
	return diff.Solve(p)
}

// innerTerms returns, for each slope, the size of the terms that the op's backward may form it
// from: those of a saturated op, and in float32 what the rounding of its operands does to it.
func (op *custom) innerTerms(k *pointwise) [][]float64 {
	terms := make([][]float64, len(op.x))
	var near *custom
	if op.single {
		near = op.nudged(op.seed)
	}
	for operand, x := range op.x {
		if x == nil {
			continue
		}
		terms[operand] = op.rises(func(other int) bool { return other == operand })
		for j, v := range x {
			terms[operand][j] *= saturation / orOne(v)
		}
		if near == nil {
			continue
		}
		for j, slope := range near.slopesBy(operand).Slopes {
			if _, irregular := slices.BinarySearch(k.irregular, j); !irregular {
				terms[operand][j] += math.Abs(slope-k.slopes[operand].Double[j]) * conditioning
			}
		}
	}
	return terms
}
