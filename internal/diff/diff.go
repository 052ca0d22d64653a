// Package diff estimates the derivative at 0 of a function of one variable,
// with a bound on its error. It knows only float64.
package diff

import "math"

// Problem is a function and what is known of its rounding.
type Problem struct {
	// F returns f(t) - f(0), or NaN or an infinity outside f's domain.
	F func(t float64) float64
	// The rounding error of F(t) is about Noise + Slack·|t|.
	Noise, Slack float64
	// The ladder of steps begins at Start and stays within [Min, Max].
	Start, Min, Max float64
	// Snap, if not nil, returns the step near h that can really be taken.
	Snap func(h float64) float64
	// Goal is an error that is small enough to stop at.
	Goal float64
}

// Kind is the behaviour of a function at 0.
type Kind int

// The kinds.
const (
	Undefined Kind = iota // no step on either side stays in the domain
	Smooth                // one slope, perhaps seen from one side only
	Kink                  // two finite slopes
	Jump                  // a jump, or an infinite slope
)

// Estimate is a derivative.
type Estimate struct {
	Kind Kind
	// Value is the slope, and on a kink the middle of the two. Err bounds its error.
	Value, Err float64
	// Lo and Hi enclose both one-sided slopes and their errors.
	Lo, Hi float64
	Step   float64 // the smallest step behind Value
	// Unsettled means that the slope went on changing with the step until noise hid it, or
	// that the domain ends within the step. It may be anything on a smaller scale.
	Unsettled bool
	// Lopsided means that Value comes from one side, at steps that the other did not bear out.
	Lopsided bool
}

// Derivative estimates the slope from the left, from the right and from both
// sides, each by Richardson extrapolation on a ladder of steps.
//
// Small steps have the last word, since large ones can agree on a wrong slope
// beyond a kink or across oscillations. So each estimate first descends until
// what separates its rungs is only rounding, and then climbs for as long as
// that makes it sharper and does not contradict it.
func Derivative(p Problem) Estimate {
	l := newLadder(p)
	e := l.estimate()
	if e.Kind == Kink && l.Goal > 0 {
		// A kink that is only very near shows in digits that the goal let pass.
		l.Goal = 0
		e = l.estimate()
	}
	return e
}

func (l *ladder) estimate() Estimate {
	// The two sides need only be sharp enough to show a kink that matters.
	goal := l.Goal
	l.Goal *= 50
	left, right := l.settle(fromLeft), l.settle(fromRight)
	l.Goal = goal
	switch {
	case left.diverges || right.diverges:
		return Estimate{Kind: Jump, Value: math.NaN(), Err: math.Inf(1)}
	case !left.valid && !right.valid:
		return Estimate{Kind: Undefined, Value: math.NaN(), Err: math.Inf(1)}
	case !left.valid:
		left = right
	case !right.valid:
		right = left
	}
	e := Estimate{
		Kind: Smooth,
		Lo:   min(left.value-left.err, right.value-right.err),
		Hi:   max(left.value+left.err, right.value+right.err),
	}
	if !left.agrees(right) {
		e.Kind, e.Value, e.Err, e.Step = Kink, left.value/2+right.value/2, max(left.err, right.err), min(left.step, right.step)
		return e
	}
	best, other := left, right
	if right.err < left.err {
		best, other = right, left
	}
	if l.isFaint(best) && best.value != 0 && best.step > 30*other.step {
		best = other // a side can level off far beyond a bend that only the other side shows
	}
	if best.err > l.goal(best.value) {
		if both := l.settle(central); both.valid && both.err < best.err && both.agrees(left) && both.agrees(right) && l.sidesAgree(both.rung) {
			best = both
		}
	}
	e.Value, e.Err, e.Step = best.value, best.err, best.step
	e.Lopsided = best.step > 8*min(left.step, right.step)
	if l.isFaint(best) {
		e.Err *= 8
		e.Unsettled = best.rung < 0 || left.wild || right.wild || math.IsNaN(l.quotient(central, best.rung))
	}
	return e
}

// isFaint reports whether a slope is so near the noise that the function could bend
// within the step, unseen.
func (l *ladder) isFaint(s slope) bool { return l.Noise > 0 && math.Abs(s.value) < 30*s.err }

// sidesAgree reports whether steps from rung k up show no kink. Across one, central
// differences converge too, to the middle of its slopes.
func (l *ladder) sidesAgree(k int) bool {
	return l.extrapolate(fromLeft, k, l.Noise).agrees(l.extrapolate(fromRight, k, l.Noise))
}

// slope is one extrapolated estimate.
type slope struct {
	value, err float64
	rung       int
	step       float64
	scatter    float64 // how far estimates from neighbouring rungs differ
	valid      bool
	resolved   bool // the scatter is only rounding, or too small to matter
	wild       bool // the smallest steps scattered far beyond the declared noise
	diverges   bool
}

func (s slope) agrees(t slope) bool { return math.Abs(s.value-t.value) <= s.err+t.err }

// settle finds the best estimate from one side.
func (l *ladder) settle(side side) slope {
	k, noise := 0, l.Noise
	best := l.extrapolate(side, k, noise)
	for stride := 4; !best.resolved && k > l.bottom; stride *= 2 {
		k = max(k-stride, l.bottom)
		best = l.extrapolate(side, k, noise)
	}
	if !best.valid {
		return best
	}
	if !best.resolved {
		if above := l.quotient(side, min(k+growthSpan, l.top)); math.Abs(best.value) > 8*math.Abs(above) {
			best.diverges = true
			return best
		}
		// There is more noise than was declared, or a kink too near to get under.
		noise = max(noise, best.scatter*best.step)
		best = l.extrapolate(side, k, noise)
	}
	for unresolved := 0; best.err > l.goal(best.value) && unresolved < 3 && k < l.top; {
		k++
		next := l.extrapolate(side, k, noise)
		if !next.valid || !next.agrees(best) || next.err > 30*best.err {
			break
		}
		if unresolved++; next.resolved {
			unresolved = 0
		}
		if next.err < best.err {
			best = next
		} else if noise == 0 {
			break // nothing is gained by larger steps
		}
	}
	best.wild = noise > 30*l.Noise
	return best
}

// growthSpan is the number of rungs over which a slope must grow eightfold to be
// taken for infinite. That of a square root grows about fifty times.
const growthSpan = 10
