package diff

import "math"

// The truncation error of a difference quotient is a series in h to one of these powers.
type errorPower int

const (
	oneSided errorPower = 1
	central  errorPower = 2
)

const (
	// orders is the number of columns of Richardson's table.
	orders = 4
	// comparedEstimates is how many neighbouring estimates of one order are compared to judge the
	// error of the first. Two can agree by chance.
	comparedEstimates = 3
	// changeUlps is the rounding of a change, or of its quotient, in units in its own last place.
	changeUlps = 2
	// boundSafety scales the scatter and the rounding of an estimate into a bound on its error.
	boundSafety = 2
	// roundingScatter is how many times their rounding estimates may differ by rounding alone.
	roundingScatter = 4
	// consistentBounds is how many of its error bounds an estimate extends when it limits those at larger steps.
	consistentBounds = 2
	// Two slopes nearly agree within nearBounds times their error bounds, and nearShare of their size.
	nearBounds = 3
	nearShare  = 1.0 / 16
	// maxErrorGrowth limits the growth of the truncation error that is expected from one rung to the next,
	// for each order. It matters only across the gap between two spans.
	maxErrorGrowth = float64Ratio * float64Ratio
	// impreciseShare is the relative error above which a slope is imprecise.
	impreciseShare = 1e-2
)

// slope is one extrapolated estimate.
type slope struct {
	value        float64
	bound        float64 // on the error of value
	step         float64 // the smallest that it rests on
	valid        bool    // the side has enough rungs for an estimate
	onlyRounding bool    // rounding explains how it differs from its neighbours
}

func (s slope) isImprecise() bool { return s.bound > impreciseShare*math.Abs(s.value) }

func (s slope) agrees(other slope) bool {
	return math.Abs(s.value-other.value) <= s.bound+other.bound
}

// nearlyAgrees reports whether two slopes disagree, but by too little to show a kink.
func (s slope) nearlyAgrees(other slope) bool {
	gap := math.Abs(s.value - other.value)
	return !s.agrees(other) && gap <= min(nearBounds*(s.bound+other.bound), nearShare*math.Abs(s.value))
}

// extrapolate returns the best slope of one side. Small steps have the last word, since large ones
// can agree on a wrong slope beyond a kink or across oscillations. So it climbs from the
// smallest for as long as rounding is all that it sees, and no smaller step contradicts it.
func extrapolate(s side, noise, eps float64, power errorPower) slope {
	if len(s.h) < comparedEstimates {
		return slope{}
	}
	t := table{h: s.h, power: power}
	t.fill(s.change, noise, eps)

	best := t.bestFrom(0)
	// The estimates so far all allow a slope from lowest to highest.
	lowest := best.value - consistentBounds*best.bound
	highest := best.value + consistentBounds*best.bound
	onlyRounding := best.onlyRounding
	for rung := 1; onlyRounding && rung+comparedEstimates <= len(s.h); rung++ {
		next := t.bestFrom(rung)
		if next.value+next.bound < lowest || next.value-next.bound > highest {
			break
		}
		lowest = max(lowest, next.value-consistentBounds*next.bound)
		highest = min(highest, next.value+consistentBounds*next.bound)
		if next.bound <= best.bound {
			best = next
		}
		onlyRounding = next.onlyRounding
	}
	if flat := s.flatUpTo(); best.value == 0 && flat > 0 {
		best.bound = min(best.bound, noise/flat) // a steeper slope would have shown by then
	}
	return best
}

// table is Richardson's. The entry [order][rung] uses the rungs from rung to rung+order, and is free
// of the first order terms of the truncation error.
type table struct {
	h        []float64
	power    errorPower
	value    [orders][maxRungs]float64
	rounding [orders][maxRungs]float64 // bounds the rounding error in value
}

// errorRatio returns how much larger the variable of the error series is on one rung than on another:
// (h[to]/h[from])^power.
func (t *table) errorRatio(from, to int) float64 {
	ratio := t.h[to] / t.h[from]
	if t.power == central {
		return ratio * ratio
	}
	return ratio
}

// fill computes the table by Neville's scheme:
//
//	T[0][k] = change[k] / h[k]
//	T[m][k] = T[m−1][k] + w·(T[m−1][k] − T[m−1][k+1]),  w = 1 / (errorRatio(k, k+m) − 1)
//
// The rounding errors go through the same sums, with absolute weights.
func (t *table) fill(change []float64, noise, eps float64) {
	for rung, h := range t.h {
		quotient := change[rung] / h
		t.value[0][rung] = quotient
		t.rounding[0][rung] = noise/h + changeUlps*eps*math.Abs(quotient)
	}
	for order := 1; order < orders; order++ {
		value := &t.value[order-1]
		rounding := &t.rounding[order-1]
		for rung := range len(t.h) - order {
			weight := 1 / (t.errorRatio(rung, rung+order) - 1)
			t.value[order][rung] = value[rung] + weight*(value[rung]-value[rung+1])
			t.rounding[order][rung] = (1+weight)*rounding[rung] + weight*rounding[rung+1]
		}
	}
}

// bestFrom returns the estimate with the smallest error bound among those that start on a rung.
// The truncation error of each is judged from its scatter: how it differs from the next two of its order.
func (t *table) bestFrom(rung int) slope {
	best := slope{bound: math.MaxFloat64, step: t.h[rung], valid: true}
	growth := 1.0 // of this order's truncation error, from one rung to the next
	for order := 0; order < orders && rung+order+comparedEstimates <= len(t.h); order++ {
		value := &t.value[order]
		rounding := t.rounding[order][rung]
		growth *= min(t.errorRatio(rung, rung+1), maxErrorGrowth)

		nearGap := math.Abs(value[rung] - value[rung+1])
		farGap := math.Abs(value[rung+1] - value[rung+2])
		scatter := max(nearGap, farGap/growth)
		if scatter <= roundingScatter*rounding {
			best.onlyRounding = true
		}
		bound := boundSafety*scatter + boundSafety*rounding
		if bound < best.bound {
			best.value = value[rung]
			best.bound = bound
		}
	}
	return best
}
