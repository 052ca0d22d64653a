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
	glimpse  float64 // the size of the slope, if one difference has shown it to be smooth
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
	noise float64
	// excused: several kinks meet on the line, so that a difference proves nothing.
	excused bool
	// blunt: the estimate is not as sharp as it should be, or has a kink of no known site.
	blunt bool
}

// tinyStep is the relative step where there is no rounding to outgrow.
const tinyStep = 0x1p-40

// compare judges the claim along the line that f is aimed at.
func (t *trial) compare(f Function, l line) finding {
	found, ok := t.quick(f, l)
	if ok {
		return found
	}
	if finite(found.Numeric) {
		l.glimpse = math.Abs(found.Numeric)
	}
	if l.position < 0 && l.scale == t.size { // all such directions round alike
		return t.weigh(f, l, t.estimate(f, l, t.coarse()), t.coarse())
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
			found.OnKink && sharp && !found.blunt && l.claim >= e.Lo-tolerance && l.claim <= e.Hi+tolerance,
			!found.OnKink && sharp && gap <= tolerance+e.Err,
			!found.OnKink && found.Wrong && gap > tolerance+30*found.Err && (t.Exact || math.Abs(e.Value) > 4*e.Err):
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
		e := diff.Derivative(p)
		// A wave too fast for these steps looks like noise about a level line.
		level := e.Err > loose*math.Abs(e.Value) && math.Abs(l.claim-e.Value) > e.Err
		if e.Kind == diff.Smooth && e.Err < doubt/10 && e.Err*e.Step <= 30*p.Noise && !level {
			return e
		}
	}
	return fine
}

// quick takes one difference. It counts only if it agrees, shows no kink, and has a
// rounding error well below the tolerance.
func (t *trial) quick(f Function, l line) (finding, bool) {
	if t.Narrow {
		return finding{}, false
	}
	h, noise := tinyStep*l.scale, t.rough()
	var left, right float64
	if t.Exact { // so small a step has no curvature to cancel, and kinks are known
		right = f.Smoothly(h) / h
		left = right
	} else {
		scale := l.scale
		if l.position >= 0 {
			scale = max(scale, t.size)
		}
		h = 0x1p-17 * scale
		if enough := 4e3 * noise / (t.rel * l.size()); enough < h { // fewer kinks lie within a small step
			h = max(enough, 0x1p-30*scale)
		}
		h = t.snap(l, h)
		right, left = f.At(h)/h, -f.At(-h)/h
	}
	slope, err := right/2+left/2, 4*noise/h
	tolerance := t.tolerance(l, l.claim)
	gap := math.Abs(slope - l.claim)
	// Where all is claimed to be zero, nothing shows that the step is large enough.
	ok := finite(l.claim) && err <= t.sharp(l) && gap <= tolerance+err && math.Abs(right-left) <= 1e-3*l.size() && (t.Exact || t.norm > 0)
	if !ok && !(math.Abs(right-left)+err <= 1e-3*math.Abs(slope)) {
		slope = math.NaN()
	}
	return finding{Element: Element{Position: l.position, Claim: l.claim, Numeric: slope, Err: err, Tolerance: tolerance + err}, step: h}, ok
}
