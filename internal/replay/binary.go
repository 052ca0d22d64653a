package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// rule is one of Gorgonia's functions of each pair of elements.
type rule struct {
	value func(a, b float64) float64
	// slopes gives the two slopes, and is nil for arithmetic whose slopes need no computing.
	slopes func(a, b, y float64) (byA, byB float64)
	// atTie is, for a function that branches on a == b, Kink or Jump. Near such a tie it is its
	// value at the two changes.
	atTie diff.Kind
}

func comparison(holds func(a, b float64) bool) rule {
	return rule{atTie: diff.Jump, value: func(a, b float64) float64 {
		if holds(a, b) {
			return 1
		}
		return 0
	}}
}

func extreme(pick func(a, b float64) float64) rule {
	return rule{pick, func(a, _, y float64) (byA, byB float64) {
		if y == a {
			return 1, 0
		}
		return 0, 1
	}, diff.Kink}
}

func powerSlopes(a, b, y float64) (byA, byB float64) {
	if b != 0 {
		byA = b * math.Pow(a, b-1)
	}
	if y != 0 {
		byB = y * math.Log(a)
	}
	return byA, byB
}

var rules = map[string]rule{
	"+": {value: func(a, b float64) float64 { return a + b }},
	"-": {value: func(a, b float64) float64 { return a - b }},
	"⊙": {value: func(a, b float64) float64 { return a * b }},
	"÷": {value: func(a, b float64) float64 { return a / b }, slopes: func(_, b, y float64) (byA, byB float64) { return 1 / b, -y / b }},
	"^": {value: math.Pow, slopes: powerSlopes},

	"<":  comparison(func(a, b float64) bool { return a < b }),
	">":  comparison(func(a, b float64) bool { return a > b }),
	"<=": comparison(func(a, b float64) bool { return a <= b }),
	">=": comparison(func(a, b float64) bool { return a >= b }),
	"==": comparison(func(a, b float64) bool { return a == b }),
	"!=": comparison(func(a, b float64) bool { return a != b }),

	"max": extreme(math.Max),
	"min": extreme(math.Min),
}

// sampled is about the most elements at which a sum or a product is compared with the op's.
// Those are single instructions, which can be wrong for a shape but not for a value.
const sampled = 2048

func (r *Replay) newBinary(i int, name string) kernel {
	rule, ok := rules[name]
	operands, k, p := r.program.Nodes[i].Operands, r.newPointwise(i), r.precisionOf(i)
	a, b, y := r.numbers(operands[0]), r.numbers(operands[1]), r.numbers(i)
	if !ok || a.Len() != 1 && a.Len() != k.size || b.Len() != 1 && b.Len() != k.size {
		return nil
	}
	stride := 1
	switch one := (values.Numbers{Double: []float64{1}}); name {
	case "+":
		k.slopes[0], k.slopes[1], stride = one, one, k.size/sampled|1
	case "-":
		k.slopes[0], k.slopes[1], stride = one, values.Numbers{Double: []float64{-1}}, k.size/sampled|1
	case "⊙":
		k.slopes[0], k.slopes[1], stride, k.product = b, a, k.size/sampled|1, true
	case "^": // its rounding grows with the exponent, and the slope by b has the logarithm's
		k.inner = func(_, j int) float64 { return math.Abs(y.At(j)) * powerTerms(a.At(j), b.At(j)) / orOne(a.At(j)) }
	}
	if rule.slopes != nil {
		k.slopes[0].Double, k.slopes[1].Double = make([]float64, k.size), make([]float64, k.size)
	}
	for j := 0; j < k.size; j += stride {
		u, v := a.At(j), b.At(j)
		value, terms := rule.value(u, v), 1.0
		if name == "^" {
			terms = powerTerms(u, v)
		}
		if !p.restates(value, y.At(j), terms*math.Abs(value)) {
			return nil
		}
		if rule.slopes != nil {
			k.slopes[0].Double[j], k.slopes[1].Double[j] = rule.slopes(u, v, value)
		}
		if u == v && rule.atTie != diff.Smooth && vec.Finite(u) {
			k.irregular = append(k.irregular, j)
		}
	}
	k.ties, k.sides = rule.atTie == diff.Kink, rule.sides
	k.markSteep(y)
	return k
}

func powerTerms(a, b float64) float64 { return (1 + math.Abs(b)) * (1 + math.Abs(math.Log(orOne(a)))) }

// sides returns the slopes or the jumps at a tie, for the changes in the two operands.
func (rule rule) sides(_ int, in []float64) (ahead, behind float64, kind diff.Kind) {
	ahead, behind = rule.value(in[0], in[1]), rule.value(-in[0], -in[1])
	if rule.atTie == diff.Kink {
		return ahead, -behind, diff.Kink
	}
	return ahead - rule.value(0, 0), behind - rule.value(0, 0), diff.Jump
}

func orOne(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Abs(x)
}
