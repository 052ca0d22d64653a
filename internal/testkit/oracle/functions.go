package oracle

import "math"

// Const returns a constant in x's arithmetic.
func (x Num) Const(c float64) Num { return Num{V: c, in: x.in} }

func (x Num) unary(v, slope float64) Num { return result(v, x, slope, Num{}, 0) }

// The four operations, with a number and with a constant.

func (x Num) Add(y Num) Num { return result(x.V+y.V, x, 1, y, 1) }
func (x Num) Sub(y Num) Num { return result(x.V-y.V, x, 1, y, -1) }
func (x Num) Mul(y Num) Num { return result(x.V*y.V, x, y.V, y, x.V) }
func (x Num) Div(y Num) Num { return result(x.V/y.V, x, 1/y.V, y, -x.V/y.V/y.V) }

func (x Num) Plus(c float64) Num  { return x.unary(x.V+c, 1) }
func (x Num) Times(c float64) Num { return x.unary(x.V*c, c) }

// The elementary functions.

func (x Num) Neg() Num    { return x.Times(-1) }
func (x Num) Square() Num { return x.unary(x.V*x.V, 2*x.V) }
func (x Num) Inv() Num    { return x.unary(1/x.V, -1/x.V/x.V) }
func (x Num) Sqrt() Num   { return x.unary(math.Sqrt(x.V), 0.5/math.Sqrt(x.V)) }
func (x Num) Exp() Num    { y := math.Exp(x.V); return x.unary(y, y) }
func (x Num) Expm1() Num  { return x.unary(math.Expm1(x.V), math.Exp(x.V)) }
func (x Num) Log() Num    { return x.unary(math.Log(x.V), 1/x.V) }
func (x Num) Log1p() Num  { return x.unary(math.Log1p(x.V), 1/(1+x.V)) }
func (x Num) Sin() Num    { sin, cos := math.Sincos(x.V); return x.unary(sin, cos) }
func (x Num) Cos() Num    { sin, cos := math.Sincos(x.V); return x.unary(cos, -sin) }
func (x Num) Asin() Num   { return x.unary(math.Asin(x.V), 1/math.Sqrt((1-x.V)*(1+x.V))) }

// Pow returns x to a constant power.
func (x Num) Pow(c float64) Num { return x.unary(math.Pow(x.V, c), c*math.Pow(x.V, c-1)) }

// NormalCDF is the standard normal distribution function.
func (x Num) NormalCDF() Num {
	return x.unary(math.Erfc(-x.V/math.Sqrt2)/2, math.Exp(-x.V*x.V/2)/math.Sqrt(2*math.Pi))
}

// Tanh has a slope that is accurate however small, except in a noisy arithmetic. There it is
// off as 1 − y² is, which is how backprop forms it.
func (x Num) Tanh() Num {
	y, cosh := math.Tanh(x.V), math.Cosh(x.V)
	return x.unary(y, 1/cosh/cosh+x.in.noise*y*y)
}

// Sigmoid has a slope like Tanh's, which in a noisy arithmetic is off as y·(1 − y) is.
func (x Num) Sigmoid() Num {
	y := 1 / (1 + math.Exp(-x.V))
	return x.unary(y, y/(1+math.Exp(x.V))+x.in.noise*y*y)
}

// Rounded returns x with its value rounded to float32, and the same derivatives.
func (x Num) Rounded() Num {
	x.V = float64(float32(x.V))
	return x
}

// Join returns below if x is under the point at, and above if it is over. The two must meet
// there, in a kink whose slope is taken to be a share of above's and the rest of below's.
func (x Num) Join(at float64, below, above Num, share float64) Num {
	return x.join(x.Const(at), below, above, share)
}

func (x Num) join(at, below, above Num, share float64) Num {
	switch {
	case x.V < at.V:
		return below
	case x.V > at.V:
		return above
	case math.IsNaN(x.V):
		return x
	case below.position == 0 && above.position == 0:
		return below
	}
	y := x.in.record(below.V, entry{
		operands: [2]int32{below.position, above.position},
		slopes:   [2]float64{1 - share, share},
		slack:    max(share, 1-share),
	})
	x.in.kinks = append(x.in.kinks, kink{position: y.position, x: x.position, at: at.position})
	return y
}

// Relu is max(x, 0), with the slope 0 at 0.
func (x Num) Relu() Num { return x.Join(0, x.Const(0), x, 0) }

// Abs has the slope 0 at 0.
func (x Num) Abs() Num { return x.Join(0, x.Neg(), x, 0.5) }

// Clip limits x to a range, and has the slope 1 on its bounds.
func (x Num) Clip(low, high float64) Num {
	return x.Join(low, x.Const(low), x.Join(high, x, x.Const(high), 0), 1)
}

// Sum adds numbers from the first to the last.
func Sum(x []Num) Num {
	total := x[0]
	for _, v := range x[1:] {
		total = total.Add(v)
	}
	return total
}

// Mean returns the mean of some numbers.
func Mean(x []Num) Num { return Sum(x).Times(1 / float64(len(x))) }

// Dot returns the sum of the products of two lists.
func Dot(x, y []Num) Num {
	total := x[0].Mul(y[0])
	for i := 1; i < len(x); i++ {
		total = total.Add(x[i].Mul(y[i]))
	}
	return total
}

// Max returns the largest number. Those that tie share its slope equally.
func Max(x []Num) Num {
	top, tied := x[0], 1.0
	for _, v := range x[1:] {
		if v.V > top.V {
			tied = 1
		} else if v.V == top.V {
			tied++
		}
		top = v.join(top, top, v, 1/tied)
	}
	return top
}
