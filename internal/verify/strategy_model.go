package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// modelStrategy judges a gradient model. The model computes the gradient in its own way, so the
// ops' residuals say nothing about it. The trace serves only to weigh the ops' error and rounding
// bounds, on the assumption that the model rounds about as much as backprop does.
type modelStrategy struct{}

// canRunConcurrently never holds, since nothing is known of the model's ops.
func (modelStrategy) canRunConcurrently(Check) bool { return false }

// shapeFits demands the input's very shape, since the user wrote the model to give that.
func (modelStrategy) shapeFits(gradient, input []int) bool {
	return values.SameLayout(gradient, input) && slices.Equal(gradient, input)
}

// tiedOps returns none, since the ops' gradients are not under test.
func (modelStrategy) tiedOps(*replay.Replay, []int) []int { return nil }

// needsFullerBound always holds, since the model may round where backprop happens not to.
func (modelStrategy) needsFullerBound(account, float64) bool { return true }

// defersToTieTest never holds, since no op is tested alone.
func (modelStrategy) defersToTieTest(*Point, int, account) bool { return false }

// explainGap sets the ops' residuals aside, and holds the whole gap to the bounds of all ops together.
func (m modelStrategy) explainGap(b *balance, w *replay.Walker, slope replay.Slope, c *Comparison) {
	shift := b.kinkShift
	if slope.KinkCount > 0 {
		uncorrected := b.query
		uncorrected.terms.Analytic -= b.correction // the walks there have no second estimates
		shift = m.subgradientShift(b.point, w, uncorrected, slope, &c.followUp)
	}
	c.shiftNumeric(shift)

	b.explained = 0
	b.shownRounding = 0
	b.roundingBound += b.uncertainty
	b.explainAsRounding(c.Analytic - c.Numeric)
}

// subgradientShift returns the distance from the replay's slope to the valid slope that is nearest
// to the model's, which need not choose as the ops do.
func (modelStrategy) subgradientShift(
	pt *Point, w *replay.Walker, q query, slope replay.Slope, next *followUp,
) float64 {
	analytic := q.terms.Analytic
	if slope.KinkCount > 1 && vec.Finite(analytic) && !pt.Nearby {
		// Where several kinks meet, the one-sided slopes do not bound the valid ones. Any slope
		// is accepted here, and the point nearby decides.
		next.checkNearby = true
		next.nearbyDecides = true
		return analytic - slope.Value
	}

	// On one kink, every slope between the two one-sided ones is valid.
	ahead := w.Walk(q.moves, replay.Options{Side: replay.Ahead}).Value
	behind := w.Walk(q.moves, replay.Options{Side: replay.Behind}).Value
	if math.IsNaN(analytic) {
		return 0
	}
	least := min(ahead, behind, slope.Value)
	greatest := max(ahead, behind, slope.Value)
	return clamp(analytic, least, greatest) - slope.Value
}

// checkTies compares each input that met a kink along a direction that keeps its own ties.
func (m modelStrategy) checkTies(v *verifier, inputs []int) {
	for _, k := range inputs {
		in := v.input(k)
		if !in.Right() || len(in.Kinks) == 0 {
			continue
		}
		c := v.compare(v.replay.NewWalker(), m.tieQuery(v, in))
		if c.Wrong && vec.Finite(c.Analytic) {
			in.Wrong = true
			in.Tie = &TieFault{Node: graph.None, Analytic: c.Analytic, Least: c.Numeric, Greatest: c.Numeric}
		}
	}
}

// tieQuery returns a direction along which the input's equal elements stay equal. It fails only by
// more than right elements could make it.
func (modelStrategy) tieQuery(v *verifier, in *Input) query {
	direction := tieKeepingDirection(v.replay.Floats(in.node), v.point.Seed.Sub(draw.ForProbes))
	v.replay.HoldMasked(in.node, direction)
	return query{
		moves:     []replay.Move{in.move(0, direction)},
		position:  alongDirection,
		terms:     Terms{Analytic: in.Analytic.Dot(0, direction), Floor: v.limitsOf(in).maxRightGap},
		scale:     slopeScale{typical: in.Norm, zero: v.zeroSlope},
		precision: in.precision,
	}
}
