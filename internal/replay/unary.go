package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
)

// unaryRule describes one of Gorgonia's functions of each element.
type unaryRule struct {
	// at returns f(x) and f′(x), the latter in a form that does not cancel.
	at func(x float64) (y, slope float64)
	// slopeTerms is the size of the terms in Gorgonia's slope, if they can exceed it.
	slopeTerms func(x, y float64) float64
	// valueTerms is the size of the terms in Gorgonia's value, if they can exceed it.
	valueTerms float64
	// cutoff, if not 0, is the x from which Gorgonia drops the term exp(−x) from the value, and
	// perhaps from the slope. That is its rounding there.
	cutoff float64
	// isIrregular, if not nil, reports whether f has a kink or a jump at x.
	isIrregular func(x float64) bool
	// sides gives the two slopes or heights there, for a change in x.
	sides func(y, change float64) (ahead, behind float64, kind diff.Kind)
}

// unaryRules holds the rules by the name of Gorgonia's function.
var unaryRules = map[string]unaryRule{
	"Neg": {at: func(x float64) (y, slope float64) { return -x, -1 }},
	"Abs": {
		at:          func(x float64) (y, slope float64) { return math.Abs(x), sign(x) },
		isIrregular: isZero,
		sides: func(_, change float64) (ahead, behind float64, kind diff.Kind) {
			return math.Abs(change), -math.Abs(change), diff.Kink
		},
	},
	"Sign":  staircase(sign, isZero, func(y, change float64) float64 { return sign(change) - y }),
	"Ceil":  staircase(math.Ceil, isWhole, func(_, change float64) float64 { return max(sign(change), 0) }),
	"Floor": staircase(math.Floor, isWhole, func(_, change float64) float64 { return min(sign(change), 0) }),

	"Sin": {at: math.Sincos, slopeTerms: angleTerms, valueTerms: 1},
	"Cos": {at: cosine, slopeTerms: angleTerms, valueTerms: 1},

	"Exp":   {at: exponential, slopeTerms: exponentTerms},
	"Expm1": {at: func(x float64) (y, slope float64) { return math.Expm1(x), math.Exp(x) }, slopeTerms: exponentTerms},
	"Log":   {at: func(x float64) (y, slope float64) { return math.Log(x), 1 / x }},
	"Log2":  {at: func(x float64) (y, slope float64) { return math.Log2(x), 1 / (x * math.Ln2) }},
	"Log1p": {at: func(x float64) (y, slope float64) { return math.Log1p(x), 1 / (1 + x) }},

	"Square":      {at: func(x float64) (y, slope float64) { return x * x, 2 * x }},
	"Cube":        {at: func(x float64) (y, slope float64) { return x * x * x, 3 * x * x }},
	"Sqrt":        {at: squareRoot},
	"Inverse":     {at: inverse},
	"InverseSqrt": {at: inverseSquareRoot},

	"Tanh":     {at: tanh, slopeTerms: resultTerms, valueTerms: 1},
	"Sigmoid":  {at: sigmoid, slopeTerms: resultTerms, cutoff: 19},
	"Softplus": {at: softplus, slopeTerms: noTerms, valueTerms: 1, cutoff: 16},
}

// newUnary returns the kernel of one of unaryRules, or nil.
func (r *Replay) newUnary(node int, name string) kernel {
	rule, ok := unaryRules[name]
	if !ok {
		return nil
	}
	k := r.newPointwise(node)
	precision := r.precisionAt(node)
	operand := r.numbers(r.operandsOf(node)[0])
	result := r.numbers(node)

	slopes := make([]float64, k.size)
	for position := range slopes {
		x := operand.At(position)
		y, slope := rule.at(x)
		// x·slope allows for the rounding of x inside the op.
		termSize := rule.valueTerms + math.Abs(y) + math.Abs(x*slope) + rule.droppedTerm(x)/precision.eps
		if !precision.matches(y, result.At(position), termSize) {
			return nil
		}
		slopes[position] = slope
		if rule.isIrregular != nil && rule.isIrregular(x) {
			k.irregular = append(k.irregular, position)
		}
	}

	k.slopes[0] = values.Numbers{Double: slopes}
	k.sides = func(position int, in []float64) (ahead, behind float64, kind diff.Kind) {
		return rule.sides(result.At(position), in[0])
	}
	if rule.slopeTerms != nil {
		k.termSize = func(_, position int) float64 {
			x := operand.At(position)
			return rule.slopeTerms(x, result.At(position)) + rule.droppedTerm(x)/precision.eps
		}
	}
	k.markInfiniteSlopes(result)
	return k
}

// droppedTerm returns what Gorgonia leaves out at x. Divided by eps, it is the size of a term that rounds as much.
func (rule *unaryRule) droppedTerm(x float64) float64 {
	if rule.cutoff == 0 || x < rule.cutoff {
		return 0
	}
	return math.Exp(-x)
}

// staircase returns the rule of a function that is flat between its edges. On an edge, a small step with
// the sign of change raises it from y by rise(y, change).
func staircase(f func(float64) float64, isEdge func(float64) bool, rise func(y, change float64) float64) unaryRule {
	return unaryRule{
		at:          func(x float64) (y, slope float64) { return f(x), 0 },
		isIrregular: isEdge,
		sides: func(y, change float64) (ahead, behind float64, kind diff.Kind) {
			return rise(y, change), rise(y, -change), diff.Jump
		},
	}
}

func isZero(x float64) bool  { return x == 0 }
func isWhole(x float64) bool { return x == math.Floor(x) }

// A large angle or exponent is reduced with an error in proportion to it.
func angleTerms(x, _ float64) float64    { return 1 + math.Abs(x) }
func exponentTerms(x, y float64) float64 { return math.Abs(x * y) }

// resultTerms is for a slope that is formed from the result, as 1 − y² and y·(1 − y) are.
func resultTerms(_, y float64) float64 { return math.Abs(y) }

// noTerms is for a slope whose only error beyond its own rounding is the dropped term.
func noTerms(_, _ float64) float64 { return 0 }

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

func cosine(x float64) (y, slope float64) { return math.Cos(x), -math.Sin(x) }

func exponential(x float64) (y, slope float64) {
	y = math.Exp(x)
	return y, y
}

func squareRoot(x float64) (y, slope float64) {
	y = math.Sqrt(x)
	return y, 0.5 / y
}

func inverse(x float64) (y, slope float64) {
	y = 1 / x
	return y, -y * y
}

func inverseSquareRoot(x float64) (y, slope float64) {
	y = 1 / math.Sqrt(x)
	return y, -0.5 * y / x
}

// sigmoid uses e = exp(−|x|), which cannot overflow. The slope is e/(1 + e)².
func sigmoid(x float64) (y, slope float64) {
	e := math.Exp(-math.Abs(x))
	reciprocal := 1 / (1 + e)
	slope = e * reciprocal * reciprocal
	if x < 0 {
		return e * reciprocal, slope
	}
	return reciprocal, slope
}

// tanh uses e = exp(−2|x|). The value is ±(1 − e)/(1 + e), and the slope 4e/(1 + e)².
func tanh(x float64) (y, slope float64) {
	e := math.Exp(-2 * math.Abs(x))
	reciprocal := 1 / (1 + e)
	return math.Copysign((1-e)*reciprocal, x), 4 * e * reciprocal * reciprocal
}

// softplus is log(1 + exp x), in a form that cannot overflow.
func softplus(x float64) (y, slope float64) {
	slope, _ = sigmoid(x)
	return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))), slope
}
