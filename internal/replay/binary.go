package replay

import "math"

// binary is a function of each pair of elements. An operand of one element is
// paired with every element of the other.
type binary struct {
	name    string
	a, b, y []float64
	rule
}

// rule gives a function's value, and f(a+da, b+db) - f(a, b) with no cancellation.
type rule struct {
	value  func(a, b float64) float64
	change func(a, b, da, db float64) float64
	// tied is, for a function that branches on a == b, the change at such a tie.
	tied func(y, da, db float64) float64
}

// times is a product in which a change of 0 stays 0 beside an infinite value.
func times(d, x float64) float64 {
	if d == 0 {
		return 0
	}
	return d * x
}

func powChange(a, b, da, db float64) float64 {
	if !(math.Abs(da) < math.Abs(a)/2) {
		return math.Pow(a+da, b+db) - math.Pow(a, b)
	}
	return math.Pow(a, b) * math.Expm1((b+db)*math.Log1p(da/a)+times(db, math.Log(a)))
}

// comparison keeps its result except at a tie, so no step crosses a jump that
// the point itself is not on.
func comparison(holds func(a, b float64) bool) rule {
	value := func(a, b float64) float64 {
		if holds(a, b) {
			return 1
		}
		return 0
	}
	return rule{value, func(_, _, _, _ float64) float64 { return 0 }, func(y, da, db float64) float64 { return value(da, db) - y }}
}

func extreme(pick func(a, b float64) float64) rule {
	return rule{pick, func(a, b, da, db float64) float64 {
		if pick(a, b) == a {
			return da
		}
		return db
	}, func(_, da, db float64) float64 { return pick(da, db) }}
}

var rules = map[string]rule{
	"+": {value: func(a, b float64) float64 { return a + b }, change: func(_, _, da, db float64) float64 { return da + db }},
	"-": {value: func(a, b float64) float64 { return a - b }, change: func(_, _, da, db float64) float64 { return da - db }},
	"⊙": {value: func(a, b float64) float64 { return a * b }, change: func(a, b, da, db float64) float64 { return times(da, b) + times(db, a) + da*db }},
	"÷": {value: func(a, b float64) float64 { return a / b }, change: func(a, b, da, db float64) float64 { return (da - times(db, a/b)) / (b + db) }},
	"^": {value: math.Pow, change: powChange},

	"<":  comparison(func(a, b float64) bool { return a < b }),
	">":  comparison(func(a, b float64) bool { return a > b }),
	"<=": comparison(func(a, b float64) bool { return a <= b }),
	">=": comparison(func(a, b float64) bool { return a >= b }),
	"==": comparison(func(a, b float64) bool { return a == b }),
	"!=": comparison(func(a, b float64) bool { return a != b }),

	"max": extreme(math.Max),
	"min": extreme(math.Min),
}

func (r *Replay) newBinary(i int, name string) kernel {
	rule, ok := rules[name]
	operands := r.program.Nodes[i].Operands
	k := &binary{name: name, a: r.at(operands[0]), b: r.at(operands[1]), y: r.at(i), rule: rule}
	fits := func(x []float64) bool { return len(x) == 1 || len(x) == len(k.y) }
	if !ok || !fits(k.a) || !fits(k.b) {
		return nil
	}
	if !spots(len(k.y), func(j int) bool {
		a, b := k.pair(j)
		return restates(k.value(a, b), k.y[j], math.Abs(k.y[j]))
	}) {
		return nil
	}
	return k
}

func (k *binary) pair(j int) (a, b float64) { return k.a[min(j, len(k.a)-1)], k.b[min(j, len(k.b)-1)] }

func (k *binary) linear(moves []bool) bool {
	switch k.name {
	case "+", "-":
		return true
	case "⊙":
		return !moves[0] || !moves[1]
	}
	return k.name == "÷" && !moves[1]
}

func (k *binary) change(s *step) delta {
	lo, hi := len(k.y), 0
	for i, x := range [2][]float64{k.a, k.b} {
		switch d := s.in[i]; {
		case d.v == nil:
		case len(x) == 1:
			lo, hi = 0, len(k.y)
		default:
			lo, hi = min(lo, d.lo), max(hi, d.hi())
		}
	}
	out, inA, inB := s.buffer(0, hi-lo), s.in[0], s.in[1]
	lastA, lastB := len(k.a)-1, len(k.b)-1
	for j := lo; j < hi; j++ {
		ja, jb := min(j, lastA), min(j, lastB)
		a, b, da, db := k.a[ja], k.b[jb], inA.at(ja), inB.at(jb)
		switch {
		case da == 0 && db == 0:
			out[j-lo] = 0
		case k.tied != nil && a == b && da != db && !s.frozen:
			s.touch(j)
			out[j-lo] = k.tied(k.y[j], da, db)
		default:
			out[j-lo] = k.rule.change(a, b, da, db)
		}
	}
	return delta{lo, out}
}

func (k *binary) onKink() (elements []int) {
	for j := range k.y {
		if a, b := k.pair(j); a == b && (k.name == "max" || k.name == "min") {
			elements = append(elements, j)
		}
	}
	return elements
}
