package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// sampledElements is about the most elements at which a sum or a product is compared with the op's.
// Those are single instructions, which can be wrong for a shape but not for a value.
const sampledElements = 2048

// binaryRule describes one of Gorgonia's functions of each pair of elements.
type binaryRule struct {
	value func(a, b float64) float64
	// slopes gives the two partial derivatives, where y is the value. It is nil if they need no computing.
	slopes func(a, b, y float64) (byA, byB float64)
	// knownSlopes gives those that need no computing, for all elements. A comparison has neither.
	knownSlopes func(a, b values.Numbers) (byA, byB values.Numbers)
	// roundingGrowth, if not nil, is how many times the ordinary rounding the op has at a and b.
	roundingGrowth func(a, b float64) float64
	// atTie is Kink or Jump for a function that branches on a == b.
	atTie     diff.Kind
	isProduct bool
}

// binaryRules holds the rules by the name of Gorgonia's function.
var binaryRules = map[string]binaryRule{
	"Add": {
		value:       func(a, b float64) float64 { return a + b },
		knownSlopes: func(_, _ values.Numbers) (byA, byB values.Numbers) { return uniform(1), uniform(1) },
	},
	"Sub": {
		value:       func(a, b float64) float64 { return a - b },
		knownSlopes: func(_, _ values.Numbers) (byA, byB values.Numbers) { return uniform(1), uniform(-1) },
	},
	"HadamardProd": {
		value:       func(a, b float64) float64 { return a * b },
		knownSlopes: func(a, b values.Numbers) (byA, byB values.Numbers) { return b, a },
		isProduct:   true,
	},
	"HadamardDiv": {
		value:  func(a, b float64) float64 { return a / b },
		slopes: func(_, b, y float64) (byA, byB float64) { return 1 / b, -y / b },
	},
	"Pow": {value: math.Pow, slopes: powerSlopes, roundingGrowth: powerRoundingGrowth},

	"Lt":  comparison(func(a, b float64) bool { return a < b }),
	"Gt":  comparison(func(a, b float64) bool { return a > b }),
	"Lte": comparison(func(a, b float64) bool { return a <= b }),
	"Gte": comparison(func(a, b float64) bool { return a >= b }),
	"Eq":  comparison(func(a, b float64) bool { return a == b }),
	"Ne":  comparison(func(a, b float64) bool { return a != b }),

	"MaxBetween": {value: math.Max, slopes: winnerSlopes, atTie: diff.Kink},
	"MinBetween": {value: math.Min, slopes: winnerSlopes, atTie: diff.Kink},
}

// newBinary returns the kernel of one of binaryRules, or nil.
func (r *Replay) newBinary(node int, name string) kernel {
	rule, ok := binaryRules[name]
	if !ok {
		return nil
	}
	k := r.newPointwise(node)
	left := r.numbers(r.operandsOf(node)[0])
	right := r.numbers(r.operandsOf(node)[1])
	result := r.numbers(node)
	pairsUp := func(operand values.Numbers) bool { return operand.Len() == 1 || operand.Len() == k.size }
	if !pairsUp(left) || !pairsUp(right) {
		return nil
	}

	stride := 1
	switch {
	case rule.knownSlopes != nil:
		k.slopes[0], k.slopes[1] = rule.knownSlopes(left, right)
		stride = (k.size / sampledElements) | 1 // odd, so that it does not stay in one column of an even shape
	case rule.slopes != nil:
		k.slopes[0].Double = make([]float64, k.size)
		k.slopes[1].Double = make([]float64, k.size)
	}

	precision := r.precisionAt(node)
	for position := 0; position < k.size; position += stride {
		a := left.At(position)
		b := right.At(position)
		y := rule.value(a, b)
		termSize := math.Abs(y)
		if rule.roundingGrowth != nil {
			termSize *= rule.roundingGrowth(a, b)
		}
		if !precision.matches(y, result.At(position), termSize) {
			return nil
		}
		if rule.slopes != nil {
			k.slopes[0].Double[position], k.slopes[1].Double[position] = rule.slopes(a, b, y)
		}
		if a == b && rule.atTie != diff.Smooth && vec.Finite(a) {
			k.irregular = append(k.irregular, position)
		}
	}

	if rule.roundingGrowth != nil { // the slopes of a power are about y/a, and round as it does
		k.termSize = func(_, position int) float64 {
			a := left.At(position)
			return math.Abs(result.At(position)) * rule.roundingGrowth(a, right.At(position)) / sizeOrOne(a)
		}
	}
	k.isProduct = rule.isProduct
	k.irregularAreTies = rule.atTie == diff.Kink
	k.sides = rule.sidesAtTie
	k.markInfiniteSlopes(result)
	return k
}

// sidesAtTie is a sidesFunc. Near a tie only the changes decide the branch, so the function is applied to them:
// max(t + h·da, t + h·db) = t + h·max(da, db), and (t + h·da < t + h·db) = (da < db).
func (rule binaryRule) sidesAtTie(_ int, in []float64) (ahead, behind float64, kind diff.Kind) {
	ahead = rule.value(in[0], in[1])
	behind = rule.value(-in[0], -in[1])
	if rule.atTie == diff.Kink {
		return ahead, -behind, diff.Kink
	}
	onTie := rule.value(0, 0)
	return ahead - onTie, behind - onTie, diff.Jump
}

// uniform returns one slope for all elements.
func uniform(slope float64) values.Numbers { return values.Numbers{Double: []float64{slope}} }

// comparison returns the rule of a function that is 1 where holds is true, and 0 elsewhere.
func comparison(holds func(a, b float64) bool) binaryRule {
	value := func(a, b float64) float64 {
		if holds(a, b) {
			return 1
		}
		return 0
	}
	return binaryRule{value: value, atTie: diff.Jump}
}

// winnerSlopes gives the whole slope to the operand that became the result, and on a tie to the first.
func winnerSlopes(a, _, y float64) (byA, byB float64) {
	if y == a {
		return 1, 0
	}
	return 0, 1
}

// powerSlopes returns b·a^(b−1) and y·log a. A factor of 0 makes the slope 0, even if the other is infinite.
func powerSlopes(a, b, y float64) (byA, byB float64) {
	if b != 0 {
		byA = b * math.Pow(a, b-1)
	}
	if y != 0 {
		byB = y * math.Log(a)
	}
	return byA, byB
}

// powerRoundingGrowth follows from a^b = exp(b·log a), whose rounding grows with the exponent and the logarithm.
func powerRoundingGrowth(a, b float64) float64 {
	return (1 + math.Abs(b)) * (1 + math.Abs(math.Log(sizeOrOne(a))))
}
