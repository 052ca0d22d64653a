package verify

import "github.com/gradcheck/gradcheck/internal/replay"

// Along a random direction the slope is about ‖g‖, for a gradient g of n elements. Along one that moves each
// element the way its gradient points, it is about √n·‖g‖, while an op's noise is the same along both. So where
// noise keeps random directions from their goal, this one still shows an error that has a part along g, as a
// wrong factor and most missing terms have. It proves nothing about other errors, so it can only fail an input.

// checkAligned compares the two sides along the direction that is aligned with an input's gradient.
func (v *verifier) checkAligned(in *Input) {
	w := v.takeWalker()
	defer v.releaseWalkers(w)

	c := v.compare(w, v.alignedQuery(in))
	if c.Wrong && c.Gap() > c.Allowed()+in.alignedRounding(c.RoundingBound) {
		in.Wrong = true
		in.Along = &c
		v.result.addSuspects(c.suspects...)
	}
}

// alignedRounding bounds what a gradient's rounding e adds to its slope along that direction, given a bound on ‖e‖.
// The direction follows the rounding too, so the errors of the elements do not cancel:
//
//	⟨e, direction⟩ ≈ √n · ‖e‖² / ‖g‖
func (in *Input) alignedRounding(roundingNorm float64) float64 {
	return in.sqrtSize() * roundingNorm * min(roundingNorm/in.Norm, 1)
}

// alignedQuery returns the query about that direction. Its tolerance is the most that elements which are
// within their own tolerances can add up to, times detectionMargin.
func (v *verifier) alignedQuery(in *Input) query {
	typical := in.Norm / in.sqrtSize()
	change := make([]float64, in.size)
	for position := range change {
		// A few large changes would leave only short steps for all the others.
		change[position] = clamp(in.Analytic.At(position)/typical, -1, 1)
	}
	v.replay.HoldMasked(in.node, change)
	in.holdOutliers(change)

	q := v.elementQuery(in, 0)
	q.position = alongDirection
	q.moves = []replay.Move{in.move(0, change)}
	q.terms.Analytic = in.Analytic.Dot(0, change)
	q.terms.Rtol *= detectionMargin
	q.terms.Floor *= detectionMargin * float64(in.size)
	q.balanceAtOnce = true
	return q
}
