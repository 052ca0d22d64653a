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

// IsCoarse reports whether an error of the promised size could have passed.
func (in *Input) IsCoarse() bool { return in.At.Tolerance == nil && !(in.Resolution <= in.Promised) }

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
		isPrecise := c.Doubt == NoDoubt && c.Uncertainty < in.precision.promised*c.termSize
		withinRounding := math.Abs(c.Numeric) <= roundingUlps*in.precision.eps*c.termSize+c.Uncertainty
		in.Cancels = isPrecise && withinRounding && math.Abs(c.Analytic) <= c.RoundingBound
	}
}
