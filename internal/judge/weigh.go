package judge

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// allowance bounds backprop's own rounding. That follows the size of the terms,
// not of their sum, and grows with the number of terms added in a row.
func (t *trial) allowance(l line, slope float64, r rounding) float64 {
	underflow := math.SmallestNonzeroFloat64
	if t.Float32 {
		underflow = math.SmallestNonzeroFloat32
	}
	a := 5 * t.eps * r.terms * max(1, math.Sqrt(t.Fan)/4)
	// A slope formed as 1 - p is 0 or at least one unit in the last place of 1.
	// A claim between the two did not come about that way, unless it is the forward
	// that was rounded flat.
	if s := min(5*t.eps*r.saturated, t.mostSaturated()); l.claim == 0 || slope == 0 || math.Abs(l.claim) >= s/64 {
		a = max(a, s)
	}
	if l.position < 0 {
		a += 4 * t.Rounding * math.Sqrt(float64(len(t.X)))
	} else {
		a += 4 * t.Rounding
	}
	return a + t.eps*t.Fan/8*math.Abs(slope) + 16*underflow*(1+r.largest)
}

// mostSaturated bounds the rounding of slopes that are formed from terms near 1.
func (t *trial) mostSaturated() float64 { return 64 * t.eps * t.Unit }

// margin is what is allowed beyond an estimate's error, where that bound is less sure.
func (t *trial) margin(l line, e diff.Estimate, r rounding) (margin float64) {
	switch {
	case t.Exact:
	// Steps that float32 can feel may cross kinks. Then neighbouring rungs share much of
	// their error, and deep in a network either side may be the right one.
	case t.Narrow && l.position < 0:
		margin = 4 * e.Err
	case t.Narrow:
		if e.Kind == diff.Smooth && t.Buried {
			margin = max(e.Hi-e.Value, e.Value-e.Lo)
		}
		if e.Err > 16*t.sharp(l) {
			margin = max(margin, 8*e.Err)
		}
	case l.position >= 0 && e.Err*e.Step > 1e3*(r.noise+eps64*r.terms*e.Step): // rounding that probing missed
		margin = 4 * e.Err
	}
	return margin
}

// weigh sets the claim against an estimate.
func (t *trial) weigh(f Function, l line, e diff.Estimate, r rounding) finding {
	found := finding{
		Element: Element{Position: l.position, Claim: l.claim, Numeric: e.Value, Err: e.Err},
		step:    e.Step, noise: r.noise, blunt: !(e.Err <= t.sharp(l)),
	}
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
	tolerance += t.margin(l, e, r)
	// The estimate is taken at the values that backprop saw, so it shares their rounding.
	found.Err, found.Tolerance = e.Err+allowance, tolerance+e.Err
	found.Wrong = !(math.Abs(l.claim-e.Value) <= found.Tolerance)
	if found.Wrong || e.Kind == diff.Kink {
		found.sites = f.Kinks(max(e.Step, t.problem(f, l, r).Start))
		found.OnKink = e.Kind == diff.Kink || len(found.sites) > 0 && !t.Generic
	}
	if found.Wrong && l.position < 0 && e.Hi-e.Lo > 1e3*e.Err+t.spread() {
		found.blunt = true // among many kinks close by, one side can look sharp by chance
	}
	if found.OnKink {
		found.Width = (e.Hi - e.Lo) / 2
		if found.Wrong && t.Tolerance == nil && r.step > 0 {
			// Backprop may have taken the other side, where the terms can be far larger.
			if other, _, _ := f.Terms(-r.step, l.seed); other > r.terms && finite(other) {
				r.terms = other
				tolerance += t.allowance(l, e.Value, r) - allowance
			}
		}
		// Kinks that are only very near have no site, and a direction may meet many.
		unsited := len(found.sites) == 0
		several := len(found.sites) > 1 || unsited && l.position < 0
		found.blunt = found.blunt || unsited
		if t.Generic && several { // kinks met by chance can partly cancel
			tolerance += 2 * found.Width
			found.Tolerance += 3 * found.Width
		}
		found.Wrong = !(l.claim >= e.Lo-tolerance && l.claim <= e.Hi+tolerance)
		if several && finite(l.claim) && !t.Generic {
			found.Wrong, found.excused = false, true
		}
	}
	switch {
	case found.Wrong && math.IsInf(l.claim, 0) && l.claim*e.Value > 0 && t.Float32 && math.Abs(e.Value) > math.MaxFloat32:
		found.Wrong, found.doubt = false, Overflow
	case found.Wrong && e.Unsettled && finite(l.claim),
		// One side may be rounded flat, or its bend be lost in float32.
		found.Wrong && (e.Value == 0 || t.Narrow && e.Lopsided) && l.claim >= e.Lo && l.claim <= e.Hi:
		found.Wrong, found.doubt = false, Lost
	case found.Wrong || found.OnKink && !t.Generic:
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
