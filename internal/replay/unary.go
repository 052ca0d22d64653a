package replay

import (
	"math"

	"github.com/chewxy/math32"
	"gorgonia.org/tensor"
)

// unary is a function of each element.
type unary struct {
	x, y []float64 // the operand, and what the formula wants to know of it
	formula
	isNeg    bool
	smallest float64 // the size below which the dtype holds f′ with fewer digits
}

// formula gives f(x+d) - f(x) with no cancellation.
type formula struct {
	change  func(x, y, d float64) float64
	prepare func(x float64) float64    // y; if nil, y is the op's own result
	terms   func(x, y float64) float64 // the size of the terms in Gorgonia's f′, if they can exceed it
	onKink  func(x float64) bool
	claims  bool // a gradient flows through the kink
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
func one(_, _ float64) float64   { return 1 }
func isZero(x float64) bool      { return x == 0 }
func isWhole(x float64) bool     { return x == math.Floor(x) }

// wave is the change in a sine or cosine with value y and slope s.
func wave(y, s, d float64) float64 {
	half := math.Sin(d / 2)
	return s*math.Sin(d) - 2*y*half*half
}

func tanhChange(x, y, d float64) float64 {
	if math.Abs(d) > 1 {
		return math.Tanh(x+d) - y
	}
	slope := 1 - y*y
	if slope < 1e-2 {
		e := math.Exp(-2 * math.Abs(x))
		slope = 4 * e / ((1 + e) * (1 + e))
	}
	t := d
	if math.Abs(d) > 1e-8 {
		t = math.Tanh(d)
	}
	return slope * t / (1 + y*t)
}

func sigmoidChange(x, y, d float64) float64 {
	if math.Abs(d) > 1 {
		return logistic(x+d) - y
	}
	q := 1 - y
	if q < 1e-2 {
		q = logistic(-x)
	}
	e := math.Expm1(d)
	return y * q * e / (1 + y*e)
}

func softplusChange(x, y, d float64) float64 {
	if math.Abs(d) > 1 && y < 1 {
		return softplus(x+d) - softplus(x)
	}
	if y == 1 {
		return d
	}
	return math.Log1p(y * math.Expm1(d))
}

// stair is the change in a function that is flat but for jumps of 1, at a point
// where onKink holds or not. Off a jump it stays on its step.
func stair(onKink func(float64) bool, jump func(y, d float64) float64) formula {
	return formula{onKink: onKink, change: func(x, y, d float64) float64 {
		if !onKink(x) {
			return 0
		}
		return jump(y, d)
	}}
}

var formulas = map[string]formula{
	"neg": {change: func(_, _, d float64) float64 { return -d }},
	"abs": {onKink: isZero, claims: true, change: func(x, _, d float64) float64 {
		if x < 0 || x == 0 && d < 0 {
			return -d
		}
		return d
	}},
	"sign":  stair(isZero, func(y, d float64) float64 { return math.Copysign(1, d) - y }),
	"ceil":  stair(isWhole, func(_, d float64) float64 { return max(math.Copysign(1, d), 0) }),
	"floor": stair(isWhole, func(_, d float64) float64 { return min(math.Copysign(1, d), 0) }),

	"sin": {prepare: math.Sin, terms: one, change: func(x, y, d float64) float64 { return wave(y, math.Cos(x), d) }},
	"cos": {prepare: math.Cos, terms: one, change: func(x, y, d float64) float64 { return wave(y, -math.Sin(x), d) }},

	"exp":   {prepare: math.Exp, change: func(_, y, d float64) float64 { return y * math.Expm1(d) }},
	"expm1": {prepare: math.Exp, change: func(_, y, d float64) float64 { return y * math.Expm1(d) }},
	"ln":    {change: func(x, _, d float64) float64 { return math.Log1p(d / x) }},
	"log2":  {change: func(x, _, d float64) float64 { return math.Log1p(d/x) / math.Ln2 }},
	"log1p": {change: func(x, _, d float64) float64 { return math.Log1p(d / (1 + x)) }},

	"square":  {change: func(x, _, d float64) float64 { return d * (2*x + d) }},
	"cube":    {change: func(x, _, d float64) float64 { return d * (3*x*(x+d) + d*d) }},
	"sqrt":    {prepare: math.Sqrt, change: func(x, y, d float64) float64 { return d / (math.Sqrt(x+d) + y) }},
	"inv":     {change: func(x, _, d float64) float64 { return -(d / x) / (x + d) }},
	"invSqrt": {prepare: math.Sqrt, change: func(x, y, d float64) float64 { return math.Expm1(-math.Log1p(d/x)/2) / y }},

	"tanh":     {prepare: math.Tanh, change: tanhChange, terms: func(_, y float64) float64 { return y * y }},
	"sigmoid":  {prepare: logistic, change: sigmoidChange},
	"softplus": {prepare: logistic, change: softplusChange},
}

// partners gives the function in the slope of each wave.
var partners = map[string]struct {
	narrow func(float32) float32
	wide   func(float64) float64
}{"sin": {math32.Cos, math.Cos}, "cos": {math32.Sin, math.Sin}}

func (r *Replay) newUnary(i int, name string) kernel {
	f, ok := formulas[name]
	if !ok {
		return nil
	}
	n := &r.program.Nodes[i]
	k := &unary{x: r.at(n.Operands[0]), y: r.at(i), formula: f, isNeg: name == "neg"}
	wide := n.Form.Dtype == tensor.Float64
	if !wide {
		k.smallest = 0x1p-126
	}
	if f.prepare != nil && (!wide || name != "tanh") { // tanh is the common case, and is at hand
		k.y = make([]float64, len(k.x))
		for j, x := range k.x {
			k.y[j] = f.prepare(x)
		}
	}
	if partner, ok := partners[name]; ok && !wide {
		// In float32, Gorgonia reduces a large angle with few digits.
		k.terms = func(x, _ float64) float64 {
			return 1 + math.Abs(float64(partner.narrow(float32(x)))-partner.wide(x))/epsOf(tensor.Float32)
		}
	}
	if name == "sigmoid" || name == "softplus" {
		// Above a cut-off Gorgonia's sigmoid is exactly 1, so a slope that is formed
		// from it loses all of 1 - y. The terms are those that would round so much.
		cut, eps := 15.0, epsOf(n.Form.Dtype)
		if wide {
			cut = 19
		}
		k.terms = func(x, y float64) float64 {
			if x > cut {
				return max(1, logistic(-x)/eps)
			}
			return y * y
		}
	}
	return k
}

func (k *unary) linear([]bool) bool { return k.isNeg }

func (k *unary) change(s *step) delta {
	in := s.in[0]
	out, x, y := s.buffer(0, len(in.v)), k.x[in.lo:in.hi()], k.y[in.lo:in.hi()]
	for j, d := range in.v {
		if out[j] = 0; d != 0 {
			out[j] = k.formula.change(x[j], y[j], d)
		}
	}
	if k.formula.onKink != nil {
		for j, d := range in.v {
			if d != 0 && k.formula.onKink(x[j]) {
				s.touch(in.lo + j)
				if s.frozen && !k.claims {
					out[j] = 0
				}
			}
		}
	}
	if s.mode == terms {
		for j, d := range in.v {
			size := k.smallest
			if k.terms != nil {
				size += k.terms(x[j], y[j])
			}
			out[j] += share * s.seed.Weight(j) * d * size
		}
	}
	return delta{in.lo, out}
}

func (k *unary) onKink() (elements []int) {
	for j, x := range k.x {
		if k.claims && k.formula.onKink(x) {
			elements = append(elements, j)
		}
	}
	return elements
}
