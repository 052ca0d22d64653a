package search

import (
	"math"
	"math/rand/v2"
)

// precision describes a float type.
type precision struct {
	epsilon  float64 // the relative rounding error of one operation, with a margin
	smallest float64 // below this, a result may underflow
	largest  float64 // above this, the product of two values or slopes may overflow
}

var (
	single = precision{epsilon: 0x1p-22, smallest: 1e-36, largest: 1e15}
	double = precision{epsilon: 0x1p-51, smallest: 1e-300, largest: 1e100}
)

// ledger records scalar arithmetic, and then applies the chain rule to it. Differences would not
// do here: they lose their digits beside a mask of -1e9.
//
// With noise, each result and slope is perturbed by its rounding error, and each kink (a point
// with no derivative) gets a random one of its valid slopes. How far that moves a gradient is
// how far a right program may be from it.
type ledger struct {
	precision precision
	noise     *rand.Rand // nil for the exact result
	// firstWinsTies gives the slope of a maximum to the first of the tied elements, as pools do.
	firstWinsTies bool
	entries       [][]term // what each number was computed from
	// undefined is set once a result has no one right value in this precision.
	undefined bool
}

// number is a scalar in a ledger.
type number struct {
	ledger   *ledger
	entry    int // noEntry for a constant
	value    float64
	rounding float64 // a bound on the error that rounding has put in value
}

const noEntry = -1

// term is an operand, and the slope of a result with respect to it.
type term struct {
	operand number
	slope   float64
}

func (l *ledger) constant(value float64) number {
	return number{ledger: l, entry: noEntry, value: value}
}

func (l *ledger) variable(value float64) number {
	l.entries = append(l.entries, nil)
	return number{ledger: l, entry: len(l.entries) - 1, value: value}
}

// jitter is a random number between -1 and 1, or 0 without noise.
func (l *ledger) jitter() float64 {
	if l.noise == nil {
		return 0
	}
	return 2*l.noise.Float64() - 1
}

// record adds a result that is rounded once.
func (l *ledger) record(value float64, terms ...term) number {
	return l.recordRounded(value, math.Abs(value), terms...)
}

// recordRounded adds a result whose rounding error is that of a number of the given size.
func (l *ledger) recordRounded(value, size float64, terms ...term) number {
	result := l.variable(value)
	isMask := math.IsInf(value, -1)
	if !isMask && !l.holds(value) {
		l.undefined = true
	}
	if !isMask && size > 0 {
		result.rounding = l.precision.epsilon*size + l.precision.smallest
		result.value += result.rounding * l.jitter()
	}
	varying := terms[:0]
	for _, t := range terms {
		if t.operand.entry == noEntry {
			continue
		}
		if !l.holds(t.slope) {
			l.undefined = true
		}
		result.rounding += math.Abs(t.slope) * t.operand.rounding
		t.slope *= 1 + l.precision.epsilon*l.jitter()
		varying = append(varying, t)
	}
	l.entries[result.entry] = varying
	return result
}

// holds reports whether x is in the range of the precision. A NaN is not.
func (l *ledger) holds(x float64) bool { return math.Abs(x) <= l.precision.largest }

// slopes returns the slope of the cost with respect to each entry.
func (l *ledger) slopes(cost number) []float64 {
	slopes := make([]float64, len(l.entries))
	slopes[cost.entry] = 1
	for entry := cost.entry; entry >= 0; entry-- {
		if !l.holds(slopes[entry]) {
			l.undefined = true
		}
		for _, t := range l.entries[entry] {
			slopes[t.operand.entry] += t.slope * slopes[entry]
		}
	}
	return slopes
}

// between returns a slope that is valid at a kink with the given one-sided slopes.
func (l *ledger) between(left, right float64) float64 {
	return (left+right)/2 + (right-left)/2*l.jitter()
}

// mayEqual reports whether rounding could make a and b equal, or change their order.
func (a number) mayEqual(b number) bool {
	return a.value == b.value || math.Abs(a.value-b.value) <= 4*(a.rounding+b.rounding)
}

func (a number) mayBe(value float64) bool { return a.mayEqual(a.ledger.constant(value)) }

// jumpsAt notes that a function of a is not continuous where a equals b.
func (a number) jumpsAt(b number) {
	isExact := a.rounding == 0 && b.rounding == 0
	if !isExact && a.mayEqual(b) {
		a.ledger.undefined = true
	}
}

// singularAt notes that a function of a, or its slope, is infinite at the value.
func (a number) singularAt(value float64) {
	if a.mayBe(value) {
		a.ledger.undefined = true
	}
}

// apply records a function of a alone.
func (a number) apply(value, slope float64) number { return a.ledger.record(value, term{a, slope}) }
