package judge

import (
	"maps"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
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
	if r.conclude(); r.Verdict == Pass && t.Tolerance == nil && !t.Exact {
		r.Resolution += t.unusedAllowance(f, r.Resolution)
	}
	return r
}

// unusedAllowance returns how much a direction that agreed at once would have been allowed
// for backprop's rounding. Measuring that takes many evaluations, so it is 0 if two
// cheaper bounds show that it is small beside the resolution. f is aimed along a direction.
func (t *trial) unusedAllowance(f Function, resolution float64) float64 {
	margin := unlucky[len(unlucky)-1]
	if t.Rounding == 0 && (margin*t.mostSaturated() <= resolution || margin*5*t.eps*f.RoughSaturated(0x1p-20*t.size, t.Seed) <= resolution) {
		return 0
	}
	return margin * t.allowance(line{position: -1, claim: t.norm}, t.norm, t.coarse())
}

// band is the elements of an input that are of about one size; all if has is nil.
type band struct {
	scale float64
	has   func(x float64) bool
}

// bands sorts the elements by size, in factors of 1024. Zeros have no size of their own,
// and take the typical one.
func (t *trial) bands() (bands []band) {
	const zeros = math.MinInt
	rank := func(x float64) int {
		if x == 0 {
			return zeros
		}
		_, exponent := math.Frexp(x)
		_, typical := math.Frexp(t.size)
		return int(math.Floor(float64(exponent-typical+7) / 10))
	}
	ranks := map[int]bool{}
	for _, x := range t.X {
		ranks[rank(x)] = true
	}
	for _, k := range slices.Sorted(maps.Keys(ranks)) {
		b := band{t.size, func(x float64) bool { return rank(x) == k }}
		if k != zeros {
			b.scale = math.Ldexp(t.size, 10*k)
		}
		bands = append(bands, b)
	}
	return bands
}

// oneSigned is how much less a direction shows of an error if its weights have one sign.
// It is their root mean square over their deviation.
const oneSigned = 3.6

// alongBand aims along random weights on a band's elements, and writes them to v. With
// zerosUpwards, those of zeros are positive, so that a domain which ends there is not left.
func (t *trial) alongBand(f Function, seed draw.Seed, v []float64, b band, zerosUpwards bool) line {
	seed.Fill(v)
	for i := 0; (b.has != nil || zerosUpwards) && i < len(v); i++ {
		switch x := t.X[i]; {
		case b.has != nil && !b.has(x):
			v[i] = 0
		case zerosUpwards && x == 0:
			v[i] = math.Abs(v[i])
		}
	}
	l := t.along(f, seed, v)
	l.scale = b.scale
	return l
}

// survey checks a band along directions until their residuals rule out an error of four
// times the tolerance, so a sharp agreement needs one direction and a blunt one several.
// If mayDecline, it gives up on estimates that are blunt, and returns false.
func (t *trial) survey(r *Result, f Function, v []float64, b band, mayDecline bool) bool {
	var residuals, allowed, resolution float64
	var upwards bool
	for k, searches := 0, 0; k < len(unlucky) && r.Doubt == NoDoubt && r.Verdict != Fail; k++ {
		l := t.alongBand(f, t.Seed.Sub(r.Directions), v, b, upwards)
		found := t.compare(f, l)
		if found.doubt == Undefined && !upwards && slices.Contains(t.X, 0) {
			upwards = true
			l = t.alongBand(f, l.seed, v, b, upwards)
			found = t.compare(f, l)
		}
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
			// In float32 one element near a kink can sway a direction. So a blunt one counts only
			// if it is far off, and single elements are too faint to tell.
			case !found.blunt || t.Exact || t.Narrow && !found.OnKink && r.Doubt != NoDoubt && residual > t.norm/8:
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
		if upwards {
			residual *= oneSigned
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
