package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/replay"
)

// validSlope is a rule for the slopes that are valid on kinks. It returns the one that is nearest to a
// query's analytic slope. ahead is the whole function's slope for a step along the direction.
type validSlope func(w *replay.Walker, q query, ahead replay.Slope) float64

// betweenSides is the rule that allows the slopes between the two one-sided ones of the whole function.
func betweenSides(w *replay.Walker, q query, ahead replay.Slope) float64 {
	behind := w.Walk(q.moves, replay.Options{Side: replay.Behind})
	return clamp(q.terms.Analytic, min(ahead.Value, behind.Value), max(ahead.Value, behind.Value))
}

// sidesStrategy judges a gradient that has passed under another strategy, and allows no op a choice of
// its own on a kink. The point's walks must take the side Ahead.
type sidesStrategy struct {
	strategy
	nearestValid validSlope
}

// explainGap holds the gap from the nearest valid slope to the bounds of all ops together. The gradient
// that reaches a kink may be nothing but the rounding of the ops behind it, so their own parts of the
// gap are not enough. Where one side of a kink is flat, only the other shows that rounding.
func (s sidesStrategy) explainGap(b *balance, w *replay.Walker, ahead replay.Slope, c *Comparison) {
	if ahead.KinkCount == 0 {
		s.strategy.explainGap(b, w, ahead, c)
		return
	}
	c.Numeric = s.nearestValid(w, b.query, ahead)
	behind := newBalance(b.point, b.query)
	w.Walk(b.query.moves, replay.Options{Side: replay.Behind, Visit: behind.visit})
	b.roundingBound = math.Hypot(b.roundingBound, behind.roundingBound)
	// The two sides are the replay's own slopes, so what a second estimate would add to either is an error here.
	b.uncertainty = max(b.uncertainty+math.Abs(b.correction), behind.uncertainty+math.Abs(behind.correction))

	bound := math.Abs(b.explained) + b.roundingBound + b.uncertainty
	b.shownRounding = 0
	b.explained = clamp(c.Analytic-c.Numeric, -bound, bound)
}
