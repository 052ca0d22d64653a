package diff

import "math"

const (
	// ratio is that of neighbouring steps. It is not a whole number, or a fast
	// oscillation that one rung mistook for a slow one would fool all above it.
	ratio = 2.17
	// span is the most rungs in one extrapolation.
	span = 6
	// sharp is a relative error that is never worth improving on.
	sharp = 1e-12
	ulp   = 0x1p-52
)

type side int

const (
	fromLeft side = iota
	fromRight
	central
)

// ladder evaluates a function at the steps Start·ratioᵏ, once each.
type ladder struct {
	Problem
	bottom, top int
	rungs       map[int]rung
}

type rung struct{ h, below, above float64 }

func newLadder(p Problem) *ladder {
	rungsTo := func(h float64) float64 { return (math.Log(h) - math.Log(p.Start)) / math.Log(ratio) }
	return &ladder{
		Problem: p,
		bottom:  min(0, int(math.Ceil(rungsTo(p.Min)))),
		top:     max(2, int(math.Floor(rungsTo(p.Max)))),
		rungs:   map[int]rung{},
	}
}

func (l *ladder) goal(value float64) float64 {
	if l.Goal == 0 {
		return 0
	}
	return max(l.Goal, sharp*math.Abs(value))
}

func (l *ladder) rung(k int) rung {
	r, ok := l.rungs[k]
	if !ok {
		if r.h = l.Start * math.Pow(ratio, float64(k)); l.Snap != nil {
			r.h = l.Snap(r.h)
		}
		r.below, r.above = l.F(-r.h), l.F(r.h)
		l.rungs[k] = r
	}
	return r
}

// quotient returns the plain difference quotient on rung k.
func (l *ladder) quotient(side side, k int) float64 {
	switch r := l.rung(k); side {
	case fromLeft:
		return -r.below / r.h
	case fromRight:
		return r.above / r.h
	default:
		return (r.above/r.h - r.below/r.h) / 2
	}
}

// extrapolate returns the best estimate that starts on rung k, by Neville's
// scheme. The error of each order is judged from three overlapping runs of
// rungs, since two can agree by chance.
func (l *ladder) extrapolate(side side, k int, noise float64) slope {
	var x, rounding [span]float64   // the variable of the error series, and each quotient's rounding
	var t, amp [span][span]float64  // by order and first rung: the estimate, and its rounding
	best := slope{err: math.Inf(1)} // not valid
	power := 1.0                    // a central difference has only even powers, and spans twice the step
	if side == central {
		power = 2
	}
	for n := 0; n < span && k+n <= l.top; n++ {
		q, h := l.quotient(side, k+n), l.rung(k+n).h
		if !(math.Abs(q) <= math.MaxFloat64) {
			break
		}
		x[n] = math.Pow(h/l.rung(k).h, power)
		rounding[n] = (noise+math.SmallestNonzeroFloat64)/(power*h) + l.Slack + 4*ulp*math.Abs(q)
		if side == central { // whose two halves may be far larger than it
			rounding[n] += ulp * math.Abs(l.quotient(fromRight, k+n))
		}
		t[0][n], amp[0][n] = q, rounding[n]
		for m := 1; m <= n; m++ {
			i := n - m
			c := x[i] / (x[n] - x[i])
			t[m][i] = t[m-1][i] + c*(t[m-1][i]-t[m-1][i+1])
			amp[m][i] = (1+c)*amp[m-1][i] + c*amp[m-1][i+1]
		}
		m := n - 2
		if m < 0 {
			continue
		}
		growth := math.Pow(ratio, power*float64(m+1))
		scatter := max(math.Abs(t[m][0]-t[m][1]), math.Abs(t[m][1]-t[m][2])/growth)
		s := slope{value: t[m][0], err: 2*scatter + 2*amp[m][0], rung: k, step: l.rung(k).h, scatter: scatter, valid: true}
		s.resolved = scatter <= 2*amp[m][0] || s.err <= l.goal(s.value)
		if s.err < best.err {
			s.resolved = s.resolved || best.resolved
			best = s
		} else {
			best.resolved = best.resolved || s.resolved && s.err <= 2*best.err
		}
		if best.err <= l.goal(best.value) {
			break
		}
	}
	return best
}

// Point is a central difference and its step.
type Point struct{ Step, Slope float64 }

// Curve returns the central difference at n steps from lo to hi, evenly spread
// on a log scale, less those that leave the domain.
func Curve(f func(t float64) float64, lo, hi float64, n int) (curve []Point) {
	for i := range n {
		h := lo * math.Pow(hi/lo, float64(i)/float64(n-1))
		if slope := (f(h) - f(-h)) / (2 * h); math.Abs(slope) <= math.MaxFloat64 {
			curve = append(curve, Point{h, slope})
		}
	}
	return curve
}
