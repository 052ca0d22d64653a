// Package oracle differentiates formulas of scalars, to give the checker's tests a truth. It
// takes no differences, and shares no code with the checker or with Gorgonia: each elementary
// operation records its slopes on a tape, and the chain rule is applied from the end.
package oracle

import (
	"math"
	"sync"
)

// Arithmetic says how the numbers made from it round, and records what is done to them.
// One with no variables records nothing, and may be shared between goroutines.
type Arithmetic struct {
	round func(float64) float64 // nil leaves float64's own rounding
	noise float64               // the relative error that round adds, if it adds one
	tape  []entry
	kinks []kink // in the order of the tape
}

// entry is one operation. A position on the tape counts from 1, and 0 is a constant.
type entry struct {
	operands [2]int32
	slopes   [2]float64
	slack    float64 // on a kink, how far another valid slope may be from each of these
}

// Num is a number that knows how it was computed.
type Num struct {
	V        float64
	position int32
	in       *Arithmetic
}

// Float64 returns plain float64 arithmetic.
func Float64() *Arithmetic { return &Arithmetic{} }

// Float32 returns an arithmetic that rounds every operation to float32.
func Float32() *Arithmetic {
	return &Arithmetic{round: func(v float64) float64 { return float64(float32(v)) }}
}

// Noisy returns an arithmetic that puts each result off by up to a relative error, to show
// what rounding can do to a gradient. The error is a function of the result and of the
// sample, so ties stay tied, and round numbers such as 0 and 1.5 are left exact.
func Noisy(relative float64, sample uint64) *Arithmetic {
	const lowBits = 1<<44 - 1 // all but the first 8 of the fraction
	return &Arithmetic{noise: relative, round: func(v float64) float64 {
		bits := math.Float64bits(v)
		if bits&lowBits == 0 {
			return v
		}
		hash := (bits ^ bits>>29 + sample*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
		hash = (hash ^ hash>>32) * 0x94d049bb133111eb
		return v + v*relative*float64(int64(hash))/(1<<63)
	}}
}

// Constant returns a number that has no gradient.
func (a *Arithmetic) Constant(value float64) Num { return Num{V: value, in: a} }

// Constants returns numbers that have no gradient.
func (a *Arithmetic) Constants(values []float64) []Num {
	x := make([]Num, len(values))
	for i, v := range values {
		x[i] = a.Constant(v)
	}
	return x
}

// Variables returns numbers to differentiate by.
func (a *Arithmetic) Variables(values []float64) []Num {
	x := a.Constants(values)
	for i := range x {
		x[i] = a.record(x[i].V, entry{})
	}
	return x
}

// Values returns the values of some numbers.
func Values(x []Num) []float64 {
	values := make([]float64, len(x))
	for i := range x {
		values[i] = x[i].V
	}
	return values
}

// spareTapes saves growing a tape for each gradient, which would take most of the time.
var spareTapes sync.Pool

func (a *Arithmetic) record(v float64, e entry) Num {
	if a.tape == nil {
		if spare, ok := spareTapes.Get().(*[]entry); ok {
			a.tape = (*spare)[:0]
		}
	}
	a.tape = append(a.tape, e)
	return Num{v, int32(len(a.tape)), a}
}

// result returns the value v of an operation on x and y, which has the slopes dx and dy.
func result(v float64, x Num, dx float64, y Num, dy float64) Num {
	if x.in.round != nil {
		v = x.in.round(v)
	}
	if x.position == 0 && y.position == 0 {
		return Num{V: v, in: x.in}
	}
	return x.in.record(v, entry{operands: [2]int32{x.position, y.position}, slopes: [2]float64{dx, dy}})
}

// Derivative is the derivative of a cost by one variable.
type Derivative struct {
	Value float64
	// Slack bounds how far the derivative moves if other valid slopes are chosen on kinks.
	Slack float64
	// Terms is the sum of the sizes of the products that add up to Value.
	Terms float64
}

// Gradient returns the derivatives of cost by each list of variables. That uses up
// cost's arithmetic and all its numbers.
func Gradient(cost Num, variables ...[]Num) [][]Derivative {
	tape := cost.in.tape
	cost.in.tape = nil
	defer spareTapes.Put(&tape)
	return backward(tape, cost, variables)
}

func backward(tape []entry, cost Num, variables [][]Num) [][]Derivative {
	by := make([]Derivative, len(tape)+1)
	by[cost.position] = Derivative{Value: 1, Terms: 1}
	for position := cost.position; position > 0; position-- {
		d, e := by[position], tape[position-1]
		if d == (Derivative{}) { // a branch that was not taken may have no finite slope
			continue
		}
		for k, operand := range e.operands {
			size := math.Abs(e.slopes[k])
			by[operand].Value += d.Value * e.slopes[k]
			by[operand].Slack += d.Slack*(size+e.slack) + math.Abs(d.Value)*e.slack
			by[operand].Terms += d.Terms * size
		}
	}
	gradient := make([][]Derivative, len(variables))
	for k, list := range variables {
		gradient[k] = make([]Derivative, len(list))
		for i, x := range list {
			gradient[k][i] = by[x.position]
		}
	}
	return gradient
}
