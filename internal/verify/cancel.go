package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// A gradient can be zero because its terms cancel, as that of a bias before a normalisation does.
// Backprop then gives only rounding, and an error relative to its norm means nothing.

// visibleRounding is the share of a gradient's norm from which backprop's rounding is worth telling of.
const visibleRounding = 1e-2

// IsZero reports whether both sides gave exactly 0.
func (in *Input) IsZero() bool { return in.Norm == 0 && in.NumericIsZero }

// IsCoarse reports whether an error of the promised size could have passed. Where rounding has taken
// away most of the gradient, that size is a share of what was taken.
func (in *Input) IsCoarse() bool {
	promised := max(in.Promised, in.precision.promised*in.Rounded)
	return in.At.Tolerance == nil && !(in.Resolution <= promised)
}

// IsRounded reports whether a visible share of the analytic gradient was shown to be rounding.
func (in *Input) IsRounded() bool { return in.Rounded > visibleRounding*in.Norm }

// findCancellation marks the inputs that pass with a gradient that is nothing beside its terms.
func (v *verifier) findCancellation(inputs []int) {
	for _, k := range inputs {
		in := v.input(k)
		if !in.Right() || in.Unreached || !in.IsZero() && !in.IsCoarse() && !in.IsRounded() {
			continue
		}
		seed := v.point.Seed.Sub(draw.ForInputs).Sub(-2)
		c := v.compareDirections([]int{k}, seed, 1, true)[0]
		in.Cancels = c.Doubt == NoDoubt && cancels(&c, in.precision)
	}
}

// cancels reports whether both slopes are within rounding of 0, while the terms that they are sums of
// stand well clear of it. The terms behind a saturated op are as small as the slopes.
func cancels(c *Comparison, p precision) bool {
	negligible := p.promised * c.termSize
	return c.Uncertainty < negligible &&
		math.Abs(c.Numeric) <= min(c.RoundingBound, negligible)+c.Uncertainty &&
		math.Abs(c.Analytic) <= min(c.RoundingBound, maxUncertainty*c.termSize)
}
