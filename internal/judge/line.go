package judge

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
)

// line is a direction that a Function is aimed along, and the claim about it.
type line struct {
	position int // of the element; -1 for a direction that moves many
	claim    float64
	typical  float64 // the usual size of such a claim
	scale    float64 // the size of what moves
	seed     draw.Seed
}

var unit = []float64{1}

func (t *trial) element(f Function, i int) line {
	f.Aim(i, unit)
	l := line{position: i, claim: t.Claim[i], typical: t.typical, scale: math.Abs(t.X[i]), seed: t.Seed.Sub(-2).Sub(i)}
	if l.scale == 0 {
		l.scale = t.size
	}
	return l
}

// direction aims along random weights, which it writes to v.
func (t *trial) direction(f Function, seed draw.Seed, v []float64) line {
	return t.along(f, seed, seed.Fill(v))
}

func (t *trial) along(f Function, seed draw.Seed, v []float64) line {
	f.Aim(0, v)
	return line{position: -1, claim: floats.Dot(t.Claim, v), typical: t.norm, scale: t.size, seed: seed}
}

// size is what an error along the line is measured against.
func (l line) size() float64 {
	if l.position < 0 || !finite(l.claim) {
		return l.typical
	}
	return max(math.Abs(l.claim), l.typical)
}

// tolerance returns the difference from a true slope that is no error. Along a
// direction it is only the floor, since one wrong element hardly moves the sum.
func (t *trial) tolerance(l line, slope float64) float64 {
	switch {
	case t.Tolerance != nil && l.position < 0:
		return t.Tolerance.Abs / 2
	case t.Tolerance != nil:
		return t.Tolerance.Abs + t.Tolerance.Rel*math.Abs(slope)
	case l.position < 0:
		return t.floor * l.typical
	}
	return t.rel*math.Abs(slope) + t.floor*l.typical
}

// sharp returns the error below which an estimate that agrees needs no second look.
func (t *trial) sharp(l line) float64 {
	if t.Tolerance != nil {
		return min(t.rel*l.size()/4, t.tolerance(l, l.claim))
	}
	return t.rel * l.size() / 4
}

// finding is the outcome along one line.
type finding struct {
	Element
	doubt Doubt
	sites []int
	step  float64
	// excused: several kinks meet on the line, so that a difference proves nothing.
	excused bool
}

// tinyStep is the relative step where there is no rounding to outgrow.
const tinyStep = 0x1p-40

// compare judges the claim along the line that f is aimed at.
func (t *trial) compare(f Function, l line) finding {
	found, ok := t.quick(f, l)
	if ok {
		return found
	}
	if l.position >= 0 && len(t.X) > 1 {
		// What was measured once for all elements bounds this one's rounding,
		// which is often enough.
		r := t.coarse()
		e := t.estimate(f, l, r)
		found = t.weigh(f, l, e, r)
		gap, tolerance := math.Abs(l.claim-e.Value), t.tolerance(l, e.Value)
		sharp := found.doubt == NoDoubt && e.Err <= t.sharp(l)
		switch {
		case found.excused,
			found.OnKink && sharp && l.claim >= e.Lo-tolerance && l.claim <= e.Hi+tolerance,
			!found.OnKink && sharp && gap <= tolerance+e.Err,
			!found.OnKink && found.Wrong && gap > tolerance+30*found.Err:
			return found
		}
	}
	r := t.measure(f, l)
	return t.weigh(f, l, t.estimate(f, l, r), r)
}

// estimate walks the ladder. A long sum inside an op can round far more coarsely than
// probing showed, and swallow small steps whole: they then give a blunt slope, or a
// wrong one that looks sharp. If ordinary steps bear out the claim much better, and
// such rounding can account for their scatter, they count instead.
func (t *trial) estimate(f Function, l line, r rounding) diff.Estimate {
	p := t.problem(f, l, r)
	fine := diff.Derivative(p)
	h := t.snap(l, 0x1p-14*max(l.scale, t.size))
	doubt := max(math.Abs(l.claim-fine.Value), fine.Err)
	if fine.Kind == diff.Jump {
		doubt = math.Inf(1)
	}
	if t.Exact || fine.Step > h || doubt <= max(t.tolerance(l, fine.Value), t.sharp(l)) ||
		!(math.Abs((f.At(h)-f.At(-h))/(2*h)-l.claim) < doubt/10) {
		return fine
	}
	p.Start, p.Min, p.Max = h, h, 256*h
	for range 3 {
		p.Noise *= 100
		if e := diff.Derivative(p); e.Kind == diff.Smooth && e.Err < doubt/10 && e.Err*e.Step <= 30*p.Noise {
			return e
		}
	}
	return fine
}

// quick takes one central difference. It counts only if it agrees, shows no
// kink, and has a rounding error well below the tolerance.
func (t *trial) quick(f Function, l line) (finding, bool) {
	// Where all is claimed to be zero, nothing shows that the steps are large enough.
	if t.Narrow || !finite(l.claim) || t.norm == 0 && !t.Exact {
		return finding{}, false
	}
	h, bend, noise := tinyStep*l.scale, 1e-7, t.rough()
	if !t.Exact {
		scale := max(l.scale, t.size)
		h, bend = 0x1p-17*scale, 1e-3
		if enough := 4e3 * noise / (t.rel * l.size()); enough < h { // fewer kinks lie within a small step
			h = max(enough, 0x1p-30*scale)
		}
	}
	h = t.snap(l, h)
	right, left := f.At(h)/h, -f.At(-h)/h
	slope, err := right/2+left/2, 4*noise/h
	tolerance := t.tolerance(l, l.claim)
	gap := math.Abs(slope - l.claim)
	ok := err <= t.sharp(l) && gap <= tolerance+err && math.Abs(right-left) <= bend*l.size()
	return finding{Element: Element{Position: l.position, Claim: l.claim, Numeric: slope, Err: err, Tolerance: tolerance + err}, step: h}, ok
}

// grid returns the spacing of the values that the line's element can take.
func (t *trial) grid(l line) float64 {
	if l.position < 0 || t.Exact || t.X[l.position] == 0 {
		return 0
	}
	_, exponent := math.Frexp(t.X[l.position])
	if t.Narrow {
		return math.Ldexp(eps32, exponent-1)
	}
	return max(math.Ldexp(eps64, exponent-1), math.SmallestNonzeroFloat64)
}

// snap returns the step near h that the element can really take both ways.
func (t *trial) snap(l line, h float64) float64 {
	if t.grid(l) == 0 {
		return h
	}
	x := math.Abs(t.X[l.position])
	if t.Narrow {
		return float64(float32(x+h)) - x
	}
	return (x + h) - x
}

// rounding is what was measured of the rounding along a line.
type rounding struct{ noise, terms, saturated, largest float64 }

func (t *trial) measure(f Function, l line) (r rounding) {
	if !t.Exact {
		// A step of a few units in the last place leaves the sensitivities as they are.
		h := 5 * t.grid(l)
		if h == 0 {
			h = 0.7 * 0x1p-50 * l.scale
		}
		r.noise = f.Noise(h, l.seed)
	}
	// The terms are those at the point only if the step is in the linear range. At a
	// jump there is none, and they stay 0.
	for h, tries := t.problem(f, l, r).Start, 0; tries < 10; h, tries = h/64, tries+1 {
		if !t.Exact && (!linearUpTo(f, h, r.noise) || !linearUpTo(f, -h, r.noise)) {
			continue
		}
		if size, saturated, largest := f.Terms(h, l.seed); finite(size + saturated) {
			r.terms, r.saturated, r.largest = size, saturated, largest
			break
		}
	}
	return r
}

// linearUpTo reports whether f is roughly straight as far as h, or outside its domain
// all the way, as on one side of an edge.
func linearUpTo(f Function, h, noise float64) bool {
	far, near := f.At(h), 8*f.At(h/8)
	return math.Abs(far-near) <= min(math.Abs(far), math.Abs(near))/2+64*noise || math.IsNaN(near) && math.IsNaN(f.At(h*0x1p-40))
}

func (t *trial) problem(f Function, l line, r rounding) diff.Problem {
	reach := max(l.scale, 1) // beyond it, a wave lost in rounding would pass for flat
	p := diff.Problem{
		F: f.At, Noise: r.noise, Slack: 2 * eps64 * r.terms,
		Start: tinyStep * l.scale, Min: max(0x1p-200*l.scale, 0x1p-1020, 4*t.grid(l)), Max: 2 * reach,
		Snap: func(h float64) float64 { return t.snap(l, h) },
		Goal: max(1e-3*t.rel*l.size(), math.SmallestNonzeroFloat64),
	}
	if l.position >= 0 && finite(l.claim) {
		p.Goal = min(p.Goal, max(t.tolerance(l, l.claim)/16, math.SmallestNonzeroFloat64))
	}
	if !t.Exact {
		lowest, highest := 0x1p-30*l.scale, 0x1p-12*reach
		if t.Narrow {
			lowest, highest = 0x1p-14*l.scale, 0x1p-7*reach
		}
		p.Start = max(lowest, min(highest, 8*r.noise/p.Goal))
	}
	p.Start = max(p.Start, p.Min)
	return p
}

// allowance bounds backprop's own rounding. That follows the size of the terms,
// not of their sum, and grows with the number of terms added in a row.
func (t *trial) allowance(l line, slope float64, r rounding) float64 {
	underflow := math.SmallestNonzeroFloat64
	if t.Float32 {
		underflow = math.SmallestNonzeroFloat32
	}
	a := 5*t.eps*r.terms*max(1, math.Sqrt(t.Fan)/4) + t.eps*t.Fan/8*math.Abs(slope) + 16*underflow*(1+r.largest)
	// A slope formed as 1 - p is 0 or at least one unit in the last place of 1.
	// A claim between the two did not come about that way, unless it is the forward
	// that was rounded flat.
	if s := t.eps * min(5*r.saturated, 64*t.Unit); l.claim == 0 || slope == 0 || math.Abs(l.claim) >= s/64 {
		a += s
	}
	return a
}

// weigh sets the claim against an estimate.
func (t *trial) weigh(f Function, l line, e diff.Estimate, r rounding) finding {
	found := finding{Element: Element{Position: l.position, Claim: l.claim, Numeric: e.Value, Err: e.Err}, step: e.Step}
	switch e.Kind {
	case diff.Jump:
		found.doubt = Jump
		return found
	case diff.Undefined:
		found.doubt = Undefined
		return found
	}
	allowance := t.allowance(l, e.Value, r)
	tolerance := t.tolerance(l, e.Value)
	if t.Tolerance == nil {
		tolerance += allowance
	}
	if t.Narrow && l.position < 0 {
		// Steps that float32 can feel may cross so many kinks that neighbouring rungs
		// share much of their error.
		tolerance += 4 * e.Err
	}
	// The estimate is taken at the values that backprop saw, so it shares their rounding.
	found.Err, found.Tolerance = e.Err+allowance, tolerance+e.Err
	found.Wrong = !(math.Abs(l.claim-e.Value) <= found.Tolerance)
	if found.Wrong || e.Kind == diff.Kink {
		found.sites = f.Kinks(max(e.Step, t.problem(f, l, r).Start))
		found.OnKink = e.Kind == diff.Kink || len(found.sites) > 0 && !t.Generic
	}
	if found.OnKink {
		found.Width = (e.Hi - e.Lo) / 2
		if t.Generic && len(found.sites) > 1 { // kinks met by chance can partly cancel
			tolerance += 2 * found.Width
		}
		found.Wrong = !(l.claim >= e.Lo-tolerance && l.claim <= e.Hi+tolerance)
		if len(found.sites) > 1 && finite(l.claim) && !t.Generic {
			found.Wrong, found.excused = false, true
		}
	}
	switch {
	case found.Wrong && math.IsInf(l.claim, 0) && l.claim*e.Value > 0 && t.Float32 && math.Abs(e.Value) > math.MaxFloat32:
		found.Wrong, found.doubt = false, Overflow
	case found.Wrong || found.OnKink:
	case e.Err <= loose*max(l.size(), math.Abs(e.Value)) || t.Tolerance != nil && e.Err <= tolerance:
	case e.Err <= 200*allowance: // as sharp as backprop itself
	case math.Abs(l.claim) <= 30*allowance && e.Err <= 4*t.rel*r.terms: // terms that cancel
	case l.claim == 0 && e.Err <= t.flat():
	default:
		found.doubt = Lost
	}
	return found
}

// flat is the error within which an estimate of zero shows a slope of zero,
// where the gradient has no size of its own to measure against.
func (t *trial) flat() float64 {
	if t.Narrow {
		return 1e-4 * t.Unit
	}
	return 1e-6 * t.Unit
}
