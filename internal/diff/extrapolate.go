package diff

import (
	"math"
	"slices"
)

const (
	// orders is the number of columns of Richardson's table.
	orders = 4
	// A slope is infinite if it grows by the factor divergence as the step shrinks by growthSpan.
	// That of a square root grows tenfold.
	divergence, growthSpan = 4, 100
	// A slope is faint if its error is above faintShare of it, and its steps were held below
	// shortStep of the wide size. The function may then go on bending under the noise, as
	// x·log x does, so the error is taken faintMargin times.
	faintShare, shortStep, faintMargin = 1e-2, 0x1p-10, 64
)

// slope is one extrapolated estimate.
type slope struct {
	value, err float64
	step       float64 // the smallest behind it
	valid      bool
	resolved   bool // what separates it from its neighbours is only rounding
}

func (s slope) faint() bool         { return s.err > faintShare*math.Abs(s.value) }
func (s slope) agrees(t slope) bool { return math.Abs(s.value-t.value) <= s.err+t.err }

// derivative is the outcome for one function.
type derivative struct {
	kind                    Kind
	slope, err, left, right float64
}

// estimate finds the slope from the left, from the right and from both sides.
func estimate(below, above side, noise, eps, wide float64) derivative {
	left, right := settle(below, noise, eps, 1), settle(above, noise, eps, 1)
	switch {
	case left.diverges(below, right, noise) || right.diverges(above, left, noise):
		return derivative{kind: Jump}
	case !left.valid && !right.valid:
		return derivative{kind: Undefined}
	case !left.valid:
		left = right
	case !right.valid:
		right = left
	case !left.agrees(right):
		return kink(left, right)
	}
	best, other, otherSide := left, right, above
	if right.err < left.err {
		best, other, otherSide = right, left, below
	}
	// One side can level off, under the noise, at a bend that only the other side shows.
	if best.faint() && !otherSide.leavesFlatSharply(noise) {
		best = other
	}
	var room [maxRungs]float64
	both := side{below.h[:min(len(below.h), len(above.h))], room[:0]}
	for k := range both.h {
		both.d = append(both.d, below.d[k]/2+above.d[k]/2)
	}
	// The two halves may be far larger than their mean, and their rounding with them.
	slack := 4 * eps * (math.Abs(left.value) + math.Abs(right.value))
	if central := settle(both, noise/2, eps, 2); central.valid && central.err+slack < best.err && central.agrees(left) && central.agrees(right) {
		best, best.err = central, central.err+slack
	}
	if best.faint() && best.step < shortStep*wide {
		best.err *= faintMargin
	}
	return derivative{slope: best.value, err: best.err}
}

// kink returns two slopes with the sharper one's error. The other is moved outwards by the rest of
// its own, since a kink a few places away leaves it little room.
func kink(left, right slope) derivative {
	err, outwards := min(left.err, right.err), math.Copysign(1, right.value-left.value)
	return derivative{Kink, left.value/2 + right.value/2, err, left.value - outwards*(left.err-err), right.value + outwards*(right.err-err)}
}

// leavesFlatSharply reports whether a side is exactly flat and then at once straight, as it is with
// a kink a little way off.
func (s side) leavesFlatSharply(noise float64) bool {
	k := slices.IndexFunc(s.d, func(d float64) bool { return d != 0 })
	if k < 1 || k+4 > len(s.h) {
		return false
	}
	return side{s.h[k : k+4], s.d[k : k+4]}.roughness(nil, 0)[0] <= 2*noise && math.Abs(s.d[k+3]) > level*noise
}

// table is Richardson's: by order and first rung, each estimate and the rounding in it.
type table struct {
	h             []float64
	power         float64 // of the step, in whose powers the truncation error is a series
	value, rounds [orders][maxRungs]float64
}

// settle returns the best slope of one side. Small steps have the last word, since large ones
// can agree on a wrong slope beyond a kink or across oscillations. So it climbs from the
// smallest for as long as rounding is all that it sees, and no smaller step contradicts it.
func settle(s side, noise, eps, power float64) (best slope) {
	if len(s.h) < 3 {
		return best
	}
	t := table{h: s.h, power: power}
	t.fill(s.d, noise, eps)
	best = t.at(0)
	lo, hi := best.value-2*best.err, best.value+2*best.err
	for k, resolved := 1, best.resolved; resolved && k+2 < len(s.h); k++ {
		next := t.at(k)
		if next.value+next.err < lo || next.value-next.err > hi {
			break
		}
		if lo, hi = max(lo, next.value-2*next.err), min(hi, next.value+2*next.err); next.err <= best.err {
			best = next
		}
		resolved = next.resolved
	}
	return best
}

// diverges reports whether a side's slope rises without bound as the step shrinks: to the smallest,
// or at the edge of the domain to the smallest that stands clear of the noise.
func (s slope) diverges(on side, other slope, noise float64) bool {
	from := slices.Index(on.h, s.step)
	if !s.valid || !s.faint() || other.valid && (from > 0 || s.resolved) {
		return false
	}
	k := from
	for k < len(on.h)-1 && on.h[k] < growthSpan*on.h[from] {
		k++
	}
	return math.Abs(on.d[from]) > 2*noise && math.Abs(on.d[from]/on.h[from]) > divergence*math.Abs(on.d[k]/on.h[k])
}

// spread returns how much larger the error series' variable is on one rung than on another.
func (t *table) spread(from, to int) float64 {
	r := t.h[to] / t.h[from]
	if t.power == 2 {
		return r * r
	}
	return r
}

// fill computes the table by Neville's scheme.
func (t *table) fill(d []float64, noise, eps float64) {
	for k, h := range t.h {
		t.value[0][k] = d[k] / h
		t.rounds[0][k] = noise/h + 2*eps*math.Abs(t.value[0][k])
	}
	for m := 1; m < orders; m++ {
		for k := range len(t.h) - m {
			c := 1 / (t.spread(k, k+m) - 1)
			t.value[m][k] = t.value[m-1][k] + c*(t.value[m-1][k]-t.value[m-1][k+1])
			t.rounds[m][k] = (1+c)*t.rounds[m-1][k] + c*t.rounds[m-1][k+1]
		}
	}
}

// at returns the best estimate that starts on rung k. The error of each order is judged from
// three overlapping runs of rungs, since two can agree by chance.
func (t *table) at(k int) slope {
	best := slope{err: math.MaxFloat64, step: t.h[k], valid: true}
	growth := 1.0
	for m := 0; m < orders && k+m+2 < len(t.h); m++ {
		v := &t.value[m]
		growth *= min(t.spread(k, k+1), doubleRatio*doubleRatio)
		scatter := max(math.Abs(v[k]-v[k+1]), math.Abs(v[k+1]-v[k+2])/growth)
		best.resolved = best.resolved || scatter <= 4*t.rounds[m][k]
		if err := 2*scatter + 2*t.rounds[m][k]; err < best.err {
			best.value, best.err = v[k], err
		}
	}
	return best
}
