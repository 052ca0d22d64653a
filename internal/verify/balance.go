package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Along a direction, a right op conserves one number:
//
//	⟨upstream, change of its result⟩ = Σ ⟨its gradient for an operand, change of that operand⟩
//
// The right side less the left is the op's residual, and the residuals of all ops add up to the gap
// between the analytic and the numeric slope. Each op is allowed its residual as far as its own
// kinks, error bounds and rounding can explain it, and no further (account.go). So what one op may
// round never hides the fault of another, and only rounding that really happened is allowed for.

// balance adds up the ops' accounts along one walk. Its sums are multiplied by the point's scale.
type balance struct {
	point *Point
	query query
	trace *backprop.Trace // nil if backprop cannot be traced

	correction    float64 // the sum of what second estimates add to the replay's slope
	residual      float64 // the sum of all residuals
	kinkShift     float64 // the sum of their parts that are a choice of subgradient
	explained     float64 // the sum of their parts that are within the bounds
	shownRounding float64 // as much of that as is known to be rounding
	termSize      float64 // the largest norm of the terms that an op adds up
	uncertainty   float64 // the bound on the replay's error
	hiddenKinks   float64 // the part of that bound which only the ops' backwards tell of
	roundingBound float64 // the bound on backprop's rounding
	excessNorm    float64 // the norm of the faults' excesses, element by element, before they cancel

	faults  []fault
	tiedOps []int // the ops that are left to the test of ties

	cause     int     // the op with the largest explained part or uncertainty
	causeSize float64 // that part, not scaled
}

func newBalance(pt *Point, q query) *balance {
	return &balance{point: pt, query: q, trace: pt.Trace(), cause: graph.None}
}

// visit adds one op's step to the balance.
func (b *balance) visit(step *replay.Step) {
	if b.trace == nil || b.trace.Ops[step.Node].Upstream == nil {
		return
	}
	a := b.accountOf(step)
	excess := a.excess()
	if !vec.Finite(excess + a.uncertainty) {
		return // a NaN or an infinity fails by itself, and is traced to its source separately
	}
	if !vec.Finite(a.roundingBound) {
		b.addErrorOnly(a)
		return
	}

	if b.point.strategy.defersToTieTest(b.point, step.Node, a) {
		b.tiedOps = append(b.tiedOps, step.Node)
		if b.point.replay.Custom(step.Node) {
			// Its valid slopes are not all known, so any is accepted for the time being.
			a.kinkShift += excess
			excess = 0
		}
	}
	if math.Abs(excess) > ownRoundingShare*(math.Abs(a.residual)+a.roundingBound) {
		b.addFault(step, excess)
		b.excessNorm = math.Hypot(b.excessNorm, math.Sqrt(a.excessSquares)*b.point.scale)
	}
	b.add(step.Node, a)
}

// add adds an op's account to the sums. The ops round independently, so their rounding bounds add
// in squares. The errors of their differences may all have one sign.
func (b *balance) add(node int, a account) {
	scale := b.point.scale
	b.correction += a.correction * scale
	b.residual += a.residual * scale
	b.kinkShift += a.kinkShift * scale
	b.explained += a.explained * scale
	b.shownRounding += a.shownRounding * scale
	b.termSize = max(b.termSize, math.Sqrt(a.termSquares)*math.Abs(scale))
	b.uncertainty += a.uncertainty * math.Abs(scale)
	b.hiddenKinks += a.hiddenKinks * math.Abs(scale)
	b.roundingBound = math.Hypot(b.roundingBound, a.roundingBound*scale)

	size := max(math.Abs(a.explained), a.uncertainty)
	if size > b.causeSize {
		b.cause = node
		b.causeSize = size
	}
}

// addErrorOnly allows for the error of an op's estimate, where its terms are so large that their squares overflow.
func (b *balance) addErrorOnly(a account) {
	bound := customErrorFactor * a.uncertainty
	b.explained += clamp(a.residual, -bound, bound) * b.point.scale
	b.uncertainty += a.uncertainty * math.Abs(b.point.scale)
}

// explainAsRounding allows for a part of the gap that belongs to no op, as far as the rounding of
// all ops together could have made it.
func (b *balance) explainAsRounding(part float64) {
	if vec.Finite(part) {
		b.explained += clamp(part, -b.roundingBound, b.roundingBound)
	}
}

// fillIn gives a comparison what the balance found. relativeError is the largest of any
// differenced op along the walk.
func (b *balance) fillIn(c *Comparison, relativeError float64) {
	c.excess = c.Analytic - c.Numeric - b.explained
	c.RoundingBound = b.roundingBound
	c.termSize = b.termSize

	c.Uncertainty += b.uncertainty
	c.Uncertainty += b.unweighedUncertainty(c.Terms, relativeError)
	c.Uncertainty += b.cancellationError(relativeError)

	// What is shown to be rounding is taken out of the gap. The rest of the explained part counts as
	// the estimate's error as far as that can reach, and then as rounding. A user's tolerance already
	// says how much rounding they accept.
	if b.point.Tolerance == nil {
		c.Shown = b.shownRounding
	}
	explained := math.Abs(b.explained - c.Shown)
	c.Error += min(explained, b.uncertainty)
	plainUncertainty := b.uncertainty - b.hiddenKinks
	c.hiddenKinks = clamp(explained-plainUncertainty, 0, b.hiddenKinks)
	c.Error += b.cancellationError(relativeError)
	// Rounding is passed on by the ops before it, whose accounts are settled only to a share of it.
	c.Error += significantShare * c.Rtol * math.Abs(c.Shown)
	if b.point.Tolerance == nil {
		c.Rounding = max(explained-b.uncertainty, 0)
	}

	if c.Doubt == NoDoubt {
		c.Cause = b.cause
	}
	for _, node := range b.tiedOps {
		// A custom op was allowed any slope, so this comparison proved little.
		isCustom := b.point.replay.Custom(node)
		c.Kinks = union(c.Kinks, []int{node})
		c.followUp.add(followUp{tiedOps: []int{node}, checkNearby: isCustom, nearbyDecides: isCustom})
	}
	c.suspects = significantFaults(b.faults, c.Terms)
}

// cancellationError bounds what is left in the gap where the excesses of wrong ops cancel, so that
// the gradient is right after all. Each excess carries rounding and the differenced ops' errors in
// proportion to its size. Those do not cancel, and no account has explained them.
//
//	error = (roundingUlps·eps + relativeError) · ‖excesses‖
//
// relativeError is capped, so that an imprecise estimate cannot explain a fault away.
func (b *balance) cancellationError(relativeError float64) float64 {
	if !vec.Finite(b.excessNorm) {
		return 0
	}
	share := roundingUlps*b.query.precision.eps + min(relativeError, maxUncertainty)
	return share * b.excessNorm
}

// unweighedUncertainty bounds the errors that the balance could not weigh properly. It weighs each
// by the gradient that reached its op, and behind a wrong op that is not the true one.
func (b *balance) unweighedUncertainty(t Terms, relativeError float64) float64 {
	promised := b.query.precision.promised
	switch {
	case !vec.Finite(t.Analytic):
		return promised * math.Abs(t.Numeric)
	case len(b.faults) > 0 && vec.Finite(relativeError):
		return min(relativeError, promised) * math.Abs(t.Numeric)
	}
	return 0
}
