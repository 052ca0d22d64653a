package judge

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// This file chooses the steps along a line, and measures the rounding there.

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
type rounding struct {
	noise, terms, saturated, largest float64
	step                             float64 // at which the terms were measured
}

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
	measured := func(h float64, aboveNoise bool) bool {
		size, saturated, largest := f.Terms(h, l.seed)
		noise := r.noise + eps64*size*h
		if !finite(size+saturated) || aboveNoise && size*h < 3e4*r.noise || !t.Exact && (!linearUpTo(f, h, noise) || !linearUpTo(f, -h, noise)) {
			return false
		}
		r.terms, r.saturated, r.largest, r.step = size, saturated, largest, h
		return true
	}
	// A step at the input's own scale is the safest, if it stands clear of the noise.
	h := t.problem(f, l, r).Start
	if own := 0x1p-20 * l.scale; !t.Narrow && h > own && measured(own, true) {
		return r
	}
	for tries := 0; tries < 10 && !measured(h, false); tries++ {
		h /= 64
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
	p.Goal = max(p.Goal, 1e-3*t.rel*l.glimpse)
	if !t.Exact {
		least, lowest, highest := 16*eps64*l.scale, 0x1p-30*l.scale, 0x1p-12*reach
		if t.Narrow {
			least, lowest, highest = 4*eps32*l.scale, 0x1p-14*l.scale, 0x1p-7*reach
			p.Slack = 2 * eps32 * r.terms
		}
		p.Start = max(lowest, min(highest, 8*r.noise/p.Goal))
		if l.position < 0 { // any less and the elements stay put, which would hide a jump
			p.Min = max(p.Min, least)
		}
	}
	p.Start = max(p.Start, p.Min)
	return p
}
