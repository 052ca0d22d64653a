package oracle

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats/scalar"
	"gonum.org/v1/gonum/num/dual"
)

func derivatives(a *Arithmetic, f func(x []Num) Num, at ...float64) (float64, []Derivative) {
	x := a.Variables(at)
	y := f(x)
	return y.V, Gradient(y, x)[0]
}

func TestFunctionsAgreeWithDualNumbers(t *testing.T) {
	type number = dual.Number
	one := number{Real: 1}
	for name, c := range map[string]struct {
		ours   func(Num) Num
		theirs func(number) number
	}{
		"sin": {Num.Sin, dual.Sin}, "cos": {Num.Cos, dual.Cos}, "exp": {Num.Exp, dual.Exp}, "log": {Num.Log, dual.Log},
		"tanh": {Num.Tanh, dual.Tanh}, "sqrt": {Num.Sqrt, dual.Sqrt}, "asin": {Num.Asin, dual.Asin}, "inv": {Num.Inv, dual.Inv},
		"square":  {Num.Square, func(x number) number { return dual.Mul(x, x) }},
		"expm1":   {Num.Expm1, func(x number) number { return dual.Sub(dual.Exp(x), one) }},
		"log1p":   {Num.Log1p, func(x number) number { return dual.Log(dual.Add(x, one)) }},
		"sigmoid": {Num.Sigmoid, func(x number) number { return dual.Inv(dual.Add(one, dual.Exp(dual.Scale(-1, x)))) }},
		"pow":     {func(x Num) Num { return x.Pow(1.5) }, func(x number) number { return dual.PowReal(x, 1.5) }},
		"shared operand": {
			func(x Num) Num { return x.Mul(x.Sin()).Sub(x.Times(3)).Div(x.Plus(1)).Add(x.Neg()) },
			func(x number) number {
				return dual.Sub(dual.Mul(dual.Sub(dual.Mul(x, dual.Sin(x)), dual.Scale(3, x)), dual.Inv(dual.Add(x, one))), x)
			},
		},
	} {
		for _, at := range []float64{0.05, 0.4, 0.93} {
			v, d := derivatives(Float64(), func(x []Num) Num { return c.ours(x[0]) }, at)
			want := c.theirs(number{Real: at, Emag: 1})
			if !scalar.EqualWithinRel(v, want.Real, 1e-14) || !scalar.EqualWithinRel(d[0].Value, want.Emag, 1e-14) {
				t.Errorf("%s(%v) is %v with slope %v, want %v", name, at, v, d[0].Value, want)
			}
		}
	}
}

func TestDerivatives(t *testing.T) {
	for _, c := range []struct {
		name string
		f    func(x []Num) Num
		at   []float64
		want []Derivative
	}{
		{"relu on its kink", func(x []Num) Num { return x[0].Relu().Times(3) }, []float64{0}, []Derivative{{0, 3, 0}}},
		{"abs on its kink", func(x []Num) Num { return x[0].Abs() }, []float64{0}, []Derivative{{0, 1, 1}}},
		{"a kink that nothing moves", func(x []Num) Num { return x[0].Relu().Abs() }, []float64{-1}, []Derivative{{}}},
		{"clip on a bound", func(x []Num) Num { return x[0].Clip(-1, 2) }, []float64{2}, []Derivative{{1, 1, 1}}},
		{"a tie", Max, []float64{2, 1, 2}, []Derivative{{0.5, 0.5, 0.5}, {}, {0.5, 0.5, 0.5}}},
		{"terms that cancel", func(x []Num) Num { return x[0].Times(5).Sub(x[0].Times(4)) }, []float64{1}, []Derivative{{1, 0, 9}}},
		{"a branch outside its domain", func(x []Num) Num { return x[0].Join(0, x[0], x[0].Sqrt(), 0) }, []float64{-1}, []Derivative{{1, 0, 1}}},
		{"a dot product", func(x []Num) Num { return Dot(x[:2], x[1:]) }, []float64{1, 2, -3}, []Derivative{{2, 0, 2}, {-2, 0, 4}, {2, 0, 2}}},
		{"a mean", Mean, []float64{1, 2}, []Derivative{{0.5, 0, 0.5}, {0.5, 0, 0.5}}},
	} {
		if _, got := derivatives(Float64(), c.f, c.at...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestSmallSlopesAreAccurate(t *testing.T) {
	_, d := derivatives(Float64(), func(x []Num) Num { return x[0].Tanh().Add(x[1].Sigmoid()).Add(x[2].NormalCDF()) }, 30, 60, 1)
	for i, want := range []float64{4 * math.Exp(-60), math.Exp(-60), 0.24197072451914337} {
		if !scalar.EqualWithinRel(d[i].Value, want, 1e-14) {
			t.Errorf("slope %d is %v, want %v", i, d[i].Value, want)
		}
	}
}

func TestRounding(t *testing.T) {
	if got := Float32().Constants([]float64{1})[0].Plus(1e-9).Plus(-1).V; got != 0 {
		t.Errorf("1 + 1e-9 − 1 is %v in float32", got)
	}
	x := Noisy(1e-7, 1).Constants([]float64{0.3, 0.3, 0.75})
	a, b, exact := x[0].Sin().V, x[1].Sin().V, x[2].Times(2).V
	if off := math.Abs(a/math.Sin(0.3) - 1); a != b || exact != 1.5 || off == 0 || off > 1e-7 {
		t.Errorf("noise gives sin 0.3 = %v and %v, and 2·0.75 = %v", a, b, exact)
	}
}
