package judge

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// unlucky[k-1] is how many times an error's norm can exceed the root mean square
// of what k random directions show of it, but for one time in 10,000: the
// reciprocal of that quantile of χₖ/√k.
var unlucky = [...]float64{8000, 100, 24, 12, 7.8, 5.9, 4.8, 4.2}

// byDirections checks the whole input along random directions.
func (t *trial) byDirections() (r Result) {
	defer t.tick()
	if len(t.broken) > 0 {
		r.Directions = 1
		t.compareAll(&r, t.broken[:min(len(t.broken), t.affordable(16))], func() {})
		return r
	}
	f, v := t.New(), make([]float64, len(t.X))
	if !t.survey(&r, f, v, band{scale: t.size}, !t.Exact) {
		// No one step suits elements of very different sizes, so each size gets its own.
		for _, b := range t.bands() {
			t.survey(&r, f, v, b, false)
		}
	}
	r.conclude()
	return r
}

// band is the elements of an input that are of about one size; all if has is nil.
type band struct {
	scale float64
	has   func(x float64) bool
}

// bands sorts the elements by size, in factors of 1024. Zeros go with the typical ones.
func (t *trial) bands() (bands []band) {
	rank := func(x float64) int {
		_, exponent := math.Frexp(cmp.Or(x, t.size))
		_, typical := math.Frexp(t.size)
		return int(math.Floor(float64(exponent-typical+7) / 10))
	}
	ranks := map[int]bool{}
	for _, x := range t.X {
		ranks[rank(x)] = true
	}
	for _, k := range slices.Sorted(maps.Keys(ranks)) {
		bands = append(bands, band{math.Ldexp(t.size, 10*k), func(x float64) bool { return rank(x) == k }})
	}
	return bands
}

// survey checks a band along directions until their residuals rule out an error of four
// times the tolerance, so a sharp agreement needs one direction and a blunt one several.
// If mayDecline, it gives up on estimates that are blunt, and returns false.
func (t *trial) survey(r *Result, f Function, v []float64, b band, mayDecline bool) bool {
	var residuals, allowed, resolution float64
	for k, searches := 0, 0; k < len(unlucky) && r.Doubt == NoDoubt && r.Verdict != Fail; k++ {
		seed := t.Seed.Sub(r.Directions)
		seed.Fill(v)
		for i := 0; b.has != nil && i < len(v); i++ {
			if !b.has(t.X[i]) {
				v[i] = 0
			}
		}
		l := t.along(f, seed, v)
		l.scale = b.scale
		found := t.compare(f, l)
		if t.ctx.Err() != nil {
			break
		}
		if mayDecline && k == 0 && found.blunt && len(t.bands()) > 1 {
			return false
		}
		// With little noise, it is kinks very near that forced the steps down into it.
		if found.doubt == Lost && !t.Generic && found.noise <= 0x1p-12*b.scale*t.sharp(l) {
			found.doubt, found.OnKink = NoDoubt, true
		}
		r.Directions++
		r.note(&found)
		residual := math.Abs(l.claim - found.Numeric)
		if found.Wrong {
			gross := residual > found.Tolerance+found.Width+t.spread()
			if searches++; searches <= 2 || gross {
				t.locate(r, f, v, found)
			}
			switch {
			case r.Verdict == Fail:
			case !gross:
			case !found.blunt || t.Exact || t.Narrow && !found.OnKink:
				r.Verdict, r.Along = Fail, &found.Element
			case mayDecline && len(t.bands()) > 1:
				return false
			case !t.Generic:
				r.OnKink, found.OnKink = true, true
			default:
				r.Doubt, r.Where = Lost, -1
			}
		}
		if found.OnKink && !t.Generic {
			break // a nearby point will decide
		}
		residuals, allowed = math.Hypot(residuals, residual), max(allowed, found.Tolerance)
		bound := unlucky[k] * residuals / math.Sqrt(float64(k+1))
		// Errors within the tolerance of each element are never failed.
		resolution = max(bound, 2*allowed, t.spread())
		if bound <= 2*t.spread() || bound <= 2*allowed {
			break
		}
	}
	r.Resolution = max(r.Resolution, resolution)
	return true
}

// spread is how far a direction's slope can be off with every element right.
func (t *trial) spread() float64 {
	if t.Tolerance != nil {
		return 5 * (t.Tolerance.Abs*math.Sqrt(float64(len(t.X))) + t.Tolerance.Rel*t.norm)
	}
	return 2 * t.rel * t.norm
}
