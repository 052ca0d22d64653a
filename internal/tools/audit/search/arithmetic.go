package search

import "math"

func add(a, b number) number { return a.ledger.record(a.value+b.value, term{a, 1}, term{b, 1}) }

func sub(a, b number) number { return a.ledger.record(a.value-b.value, term{a, 1}, term{b, -1}) }

func mul(a, b number) number {
	return a.ledger.record(a.value*b.value, term{a, b.value}, term{b, a.value})
}

func div(a, b number) number {
	b.singularAt(0)
	quotient := a.value / b.value
	return a.ledger.record(quotient, term{a, 1 / b.value}, term{b, -quotient / b.value})
}

func pow(base, exponent number) number {
	x := base.value
	p := exponent.value
	isPolynomial := exponent.entry == noEntry && p >= 0 && p == math.Trunc(p)
	isExactZero := x == 0 && base.rounding == 0
	if !isPolynomial && !isExactZero {
		base.singularAt(0)
	}
	if isExactZero && exponent.rounding > 0 && exponent.mayBe(1) {
		base.ledger.undefined = true
	}
	value := math.Pow(x, p)
	byBase := p * math.Pow(x, p-1)
	if p == 0 {
		byBase = 0
	}
	byExponent := value * math.Log(x)
	if x == 0 && p > 0 {
		byExponent = 0
	}
	return base.ledger.record(value, term{base, byBase}, term{exponent, byExponent})
}

func (a number) times(factor float64) number { return a.apply(a.value*factor, factor) }

func (a number) plus(offset float64) number { return a.apply(a.value+offset, 1) }

func (a number) toThe(exponent float64) number { return pow(a, a.ledger.constant(exponent)) }

func neg(a number) number { return a.times(-1) }

func exp(a number) number { return a.apply(math.Exp(a.value), math.Exp(a.value)) }

func expm1(a number) number { return a.apply(math.Expm1(a.value), math.Exp(a.value)) }

func ln(a number) number {
	a.singularAt(0)
	return a.apply(math.Log(a.value), 1/a.value)
}

func log1p(a number) number {
	a.singularAt(-1)
	return a.apply(math.Log1p(a.value), 1/(1+a.value))
}

func sin(a number) number {
	angle := reduced(a)
	return saturating(angle, math.Sin(angle.value), math.Cos(angle.value))
}

func cos(a number) number {
	angle := reduced(a)
	return saturating(angle, math.Cos(angle.value), -math.Sin(angle.value))
}

// reduced gives an angle the error of subtracting its whole turns. Gorgonia does that in float32 for
// a float32 angle, which costs one rounding of the angle, as the audit's page says.
func reduced(angle number) number {
	if angle.ledger.precision != single {
		return angle
	}
	return angle.apply(angle.value, 1)
}

func tanh(a number) number {
	y := math.Tanh(a.value)
	return saturating(a, y, 1-y*y)
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func sigmoid(a number) number {
	return saturating(a, logistic(a.value), logistic(a.value)*logistic(-a.value))
}

func softplus(a number) number {
	value := max(a.value, 0) + math.Log1p(math.Exp(-math.Abs(a.value)))
	return saturating(a, value, logistic(a.value))
}

// saturating records a function whose slope is usually computed by a difference such as 1 - y²,
// so that its error does not shrink with the slope.
func saturating(a number, value, slope float64) number {
	return a.apply(value, slope+a.ledger.precision.epsilon*a.ledger.jitter())
}

// bent is the function with the given slope below 0, and the slope 1 above.
func bent(a number, below float64) number {
	switch {
	case a.mayBe(0):
		return a.apply(max(a.value, below*a.value), a.ledger.between(below, 1))
	case a.value < 0:
		return a.times(below)
	}
	return a
}

func abs(a number) number { return bent(a, -1) }

func sum(all []number) number {
	terms := make([]term, len(all))
	total := 0.0
	size := 0.0
	for i, a := range all {
		terms[i] = term{a, 1}
		total += a.value
		size += math.Abs(a.value)
	}
	return all[0].ledger.recordRounded(total, size, terms...)
}

func mean(all []number) number { return sum(all).times(1 / float64(len(all))) }

func dot(a, b []number) number {
	products := make([]number, len(a))
	for i := range a {
		products[i] = mul(a[i], b[i])
	}
	return sum(products)
}

func each(all []number, f func(number) number) []number {
	results := make([]number, len(all))
	for i, a := range all {
		results[i] = f(a)
	}
	return results
}

func firstLargest(all []number) number {
	best := all[0]
	for _, a := range all {
		if a.value > best.value {
			best = a
		}
	}
	return best
}

// largest shares a slope of 1 among the elements that are tied for the maximum. With noise it gives
// the whole slope to one of them, since those are the valid choices furthest from equal shares.
func largest(all []number) number {
	best := firstLargest(all)
	var tied []term
	for _, a := range all {
		if a.mayEqual(best) {
			tied = append(tied, term{operand: a})
		}
	}
	l := best.ledger
	switch {
	case len(tied) == 0: // a NaN equals nothing
	case l.firstWinsTies:
		tied[0].slope = 1
	case l.noise != nil:
		tied[l.noise.IntN(len(tied))].slope = 1
	default:
		for i := range tied {
			tied[i].slope = 1 / float64(len(tied))
		}
	}
	return l.recordRounded(best.value, 0, tied...)
}

// belowLargest subtracts the largest value as a constant, which keeps exponentials in range.
//
// Its callers saturate once a difference is well above 1. If rounding errors of that size decide which
// element is the largest, their result is undefined, and a few passes with noise may not show it.
func belowLargest(all []number) []number {
	best := firstLargest(all)
	for _, a := range all {
		if a.entry != best.entry && a.mayEqual(best) && a.rounding+best.rounding > 1 {
			best.ledger.undefined = true
		}
	}
	return each(all, func(a number) number { return a.plus(-best.value) })
}

func logSumExp(all []number) number {
	return ln(sum(each(belowLargest(all), exp))).plus(firstLargest(all).value)
}

func logSoftMax(all []number) []number {
	shifted := belowLargest(all)
	logTotal := ln(sum(each(shifted, exp)))
	return each(shifted, func(a number) number { return sub(a, logTotal) })
}

func softMax(all []number) []number {
	powers := each(belowLargest(all), exp)
	total := sum(powers)
	return each(powers, func(a number) number { return div(a, total) })
}

// sparsemax subtracts the threshold above which the elements sum to 1, and cuts off at 0.
func sparsemax(all []number) []number {
	all = belowLargest(all)
	sorted := descending(all)
	var thresholds []number
	total := sorted[0].ledger.constant(-1)
	for i, a := range sorted {
		total = add(total, a)
		thresholds = append(thresholds, total.times(1/float64(i+1)))
	}
	threshold := largest(thresholds)
	return each(all, func(a number) number {
		return largest([]number{sub(a, threshold), a.ledger.constant(0)})
	})
}

// standardize takes out the mean and the variance.
//
// The variance's slope with respect to the mean is exactly 0, so the usual backward formula leaves
// that term out. It is left out here too: otherwise it would cancel the noise in the mean, which in
// a right program does reach the gradient.
func standardize(all []number, epsilon float64) []number {
	// The usual formulas multiply each element before they subtract the mean, as in x·α + β and
	// Σ x·dy, which costs one rounding at the element's own size.
	all = each(all, func(a number) number { return a.times(1) })
	centre := mean(all)
	centred := each(all, func(a number) number { return sub(a, centre) })
	fixedCentre := centre.ledger.constant(centre.value)
	deviations := each(all, func(a number) number { return sub(a, fixedCentre) })
	variance := dot(deviations, deviations).times(1 / float64(len(all)))
	scale := variance.plus(epsilon).toThe(-0.5)
	return each(centred, func(a number) number { return mul(a, scale) })
}
