package replay

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
)

// formula is one of Gorgonia's functions of each element.
type formula struct {
	// at returns f(x), and the limit of (f(x+d) − f(x))/d in a form that does not cancel.
	at func(x float64) (y, slope float64)
	// inner is the size of the terms in Gorgonia's slope, if they can exceed it.
	inner func(x, y float64) float64
	// floor is the size of the terms in Gorgonia's value, if they can exceed it.
	floor float64
	// cutoff, if not 0, is the x above which Gorgonia drops the term exp(−x) from the value, and
	// perhaps from the slope. That is its rounding there.
	cutoff float64
	// Where irregular holds, sides gives the slopes or jumps for a change d.
	irregular func(x float64) bool
	sides     func(y, d float64) (ahead, behind float64, kind diff.Kind)
}

func isZero(x float64) bool  { return x == 0 }
func isWhole(x float64) bool { return x == math.Floor(x) }

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}

// logistic returns the function and its slope.
func logistic(x float64) (y, slope float64) {
	e := math.Exp(-math.Abs(x))
	if y = 1 / (1 + e); x < 0 {
		return e * y, e * y * y
	}
	return y, e * y * y
}

func tanh(x float64) (y, slope float64) {
	e := math.Exp(-2 * math.Abs(x))
	r := 1 / (1 + e)
	return math.Copysign((1-e)*r, x), 4 * e * r * r
}

// stair is a function that is flat but where irregular holds. There, a step in the direction d
// raises it from y by rise.
func stair(f func(float64) float64, irregular func(float64) bool, rise func(y, d float64) float64) formula {
	return formula{
		at: func(x float64) (y, slope float64) { return f(x), 0 }, irregular: irregular,
		sides: func(y, d float64) (ahead, behind float64, kind diff.Kind) { return rise(y, d), rise(y, -d), diff.Jump },
	}
}

// A large angle or exponent is reduced with an error in proportion to it.
func angle(x, _ float64) float64    { return 1 + math.Abs(x) }
func exponent(x, y float64) float64 { return math.Abs(x * y) }
func result(_, y float64) float64   { return math.Abs(y) }

var formulas = map[string]formula{
	"neg": {at: func(x float64) (y, slope float64) { return -x, -1 }},
	"abs": {at: func(x float64) (y, slope float64) { return math.Abs(x), sign(x) }, irregular: isZero,
		sides: func(_, d float64) (ahead, behind float64, kind diff.Kind) {
			return math.Abs(d), -math.Abs(d), diff.Kink
		}},
	"sign":  stair(sign, isZero, func(y, d float64) float64 { return sign(d) - y }),
	"ceil":  stair(math.Ceil, isWhole, func(_, d float64) float64 { return max(sign(d), 0) }),
	"floor": stair(math.Floor, isWhole, func(_, d float64) float64 { return min(sign(d), 0) }),

	"sin": {at: math.Sincos, inner: angle, floor: 1},
	"cos": {at: func(x float64) (y, slope float64) { return math.Cos(x), -math.Sin(x) }, inner: angle, floor: 1},

	"exp":   {at: func(x float64) (y, slope float64) { y = math.Exp(x); return y, y }, inner: exponent},
	"expm1": {at: func(x float64) (y, slope float64) { return math.Expm1(x), math.Exp(x) }, inner: exponent},
	"ln":    {at: func(x float64) (y, slope float64) { return math.Log(x), 1 / x }},
	"log2":  {at: func(x float64) (y, slope float64) { return math.Log2(x), 1 / (x * math.Ln2) }},
	"log1p": {at: func(x float64) (y, slope float64) { return math.Log1p(x), 1 / (1 + x) }},

	"square":  {at: func(x float64) (y, slope float64) { return x * x, 2 * x }},
	"cube":    {at: func(x float64) (y, slope float64) { return x * x * x, 3 * x * x }},
	"sqrt":    {at: func(x float64) (y, slope float64) { y = math.Sqrt(x); return y, 0.5 / y }},
	"inv":     {at: func(x float64) (y, slope float64) { y = 1 / x; return y, -y * y }},
	"invSqrt": {at: func(x float64) (y, slope float64) { y = 1 / math.Sqrt(x); return y, -0.5 * y / x }},

	"tanh":    {at: tanh, inner: result, floor: 1},
	"sigmoid": {at: logistic, inner: result, cutoff: 19},
	"softplus": {floor: 1, inner: func(_, _ float64) float64 { return 0 }, cutoff: 16, at: func(x float64) (y, slope float64) {
		slope, _ = logistic(x)
		return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))), slope
	}},
}

func (f *formula) dropped(x float64) float64 {
	if f.cutoff == 0 || x < f.cutoff {
		return 0
	}
	return math.Exp(-x)
}

func (r *Replay) newUnary(i int, name string) kernel {
	f, ok := formulas[name]
	if !ok {
		return nil
	}
	k, p := r.newPointwise(i), r.precisionOf(i)
	x, y, slopes := r.numbers(r.program.Nodes[i].Operands[0]), r.numbers(i), make([]float64, k.size)
	for j := range slopes {
		v := x.At(j)
		value, slope := f.at(v)
		if !p.restates(value, y.At(j), f.floor+math.Abs(value)+math.Abs(v*slope)+f.dropped(v)/p.eps) {
			return nil
		}
		if slopes[j] = slope; f.irregular != nil && f.irregular(v) {
			k.irregular = append(k.irregular, j)
		}
	}
	k.slopes[0] = values.Numbers{Double: slopes}
	k.sides = func(j int, in []float64) (ahead, behind float64, kind diff.Kind) { return f.sides(y.At(j), in[0]) }
	if f.inner != nil {
		k.inner = func(_, j int) float64 { return f.inner(x.At(j), y.At(j)) + f.dropped(x.At(j))/p.eps }
	}
	k.markSteep(y)
	return k
}

// newDropout reads the mask of a frozen Dropout by running it on ones.
func (r *Replay) newDropout(i int) kernel {
	n, k := &r.program.Nodes[i], r.newPointwise(i)
	ones, err := n.Func()([]G.Value{values.FormOf(r.base[i]).New(slices.Repeat([]float64{1}, k.size))})
	if err != nil {
		return nil
	}
	mask, x, y, p := values.Floats(ones), r.numbers(n.Operands[0]), r.numbers(i), r.precisionOf(i)
	for j, m := range mask {
		if !p.restates(m*x.At(j), y.At(j), math.Abs(y.At(j))) {
			return nil
		}
	}
	k.slopes[0] = values.Numbers{Double: mask}
	return k
}
