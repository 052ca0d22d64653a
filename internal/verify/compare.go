package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Comparison is the outcome at one element, or along one direction.
type Comparison struct {
	Terms
	Position int // of the element; -1 for a direction
	Wrong    bool
	Doubt    Doubt
	// Cause is the node behind the doubt, or else behind most of Error and Rounding; or graph.None.
	Cause int

	// Uncertainty bounds the error of Numeric. Error is the part of it that showed in the gap.
	Uncertainty float64
	// RoundingBound bounds how far rounding in the user's dtype may put the slope from the exact one.
	// Rounding is the part of it that showed in the gap.
	RoundingBound float64
	// Kinks lists the nodes that have a result on a kink which is moved. Numeric is then the valid
	// slope that is nearest to Analytic, and Shift its distance from the one that the replay chose.
	Kinks []int
	Shift float64

	excess   float64 // the signed part of the gap that no bound explains
	termSize float64 // the largest norm of the terms that an op adds up; 0 without a balance
	suspects []Suspect
	followUp followUp

	hiddenKinks float64 // the part of Error that only an op's backward tells of
}

// shiftNumeric moves Numeric from the replay's slope to another subgradient.
func (c *Comparison) shiftNumeric(shift float64) {
	c.Numeric += shift
	c.Shift = shift
}

// alongDirection is the position of a comparison that is not at one element.
const alongDirection = -1

// query is what to compare: a direction, with the analytic slope and the tolerance along it.
type query struct {
	moves     []replay.Move
	position  int   // of the element, or alongDirection
	terms     Terms // Analytic, Rtol and Floor
	scale     slopeScale
	precision precision
	// balanceAtOnce skips the quick comparison, where it is not expected to settle anything.
	balanceAtOnce bool
}

func (q *query) isElement() bool { return q.position != alongDirection }

// analyticSize is 0 for a NaN or an infinity, which must not keep the right ops' rounding from being measured.
func (q *query) analyticSize() float64 {
	if !vec.Finite(q.terms.Analytic) {
		return 0
	}
	return math.Abs(q.terms.Analytic)
}

// slopeSize is what an op's error bounds are measured against.
func (q *query) slopeSize() float64 { return max(q.analyticSize(), q.scale.typical) }

// harmlessGap is half of the promised error.
func (q *query) harmlessGap() float64 { return q.precision.promised * q.slopeSize() / 2 }

// move returns a change in the input's elements from some position on.
func (in *Input) move(from int, change []float64) replay.Move {
	return replay.Move{Node: in.node, Change: replay.Change{Start: from, Values: change}}
}

// compare estimates the slope that a query asks for, and decides.
func (v *verifier) compare(w *replay.Walker, q query) Comparison {
	var c Comparison
	settled := false
	if !q.balanceAtOnce {
		c, settled = v.compareQuickly(w, q)
	}
	if !settled {
		c = v.compareWithBalance(w, q)
	}
	if v.cancelled() {
		c.Doubt = Cancelled
	}

	// Where large terms cancel, an estimate need only be within the promised share of those terms.
	scale := q.scale
	scale.zero = max(scale.zero, q.precision.promised*c.termSize)
	scale.rounding += likelyRoundingShare * c.RoundingBound
	scale.harmless = q.harmlessGap()
	scale.claimed = c.hiddenKinks

	c.Wrong, c.Doubt = decide(c.Terms, c.Uncertainty, scale, c.Doubt)
	return c
}

// negligibleShare is the share of the promised error below which the errors of differenced ops
// need no weighing, if the two sides agree.
const negligibleShare = 1e-2

// compareQuickly walks once, with no trace of backprop. That settles the comparison if the two
// sides agree and the estimate is precise, or if there is no slope.
func (v *verifier) compareQuickly(w *replay.Walker, q query) (c Comparison, settled bool) {
	slope := w.Walk(q.moves, replay.Options{Side: v.point.side, Float32Products: !q.isElement()})
	c = v.newComparison(q, slope)
	if c.Doubt == Jump || c.Doubt == Undefined {
		return c, true
	}
	isPrecise := slope.RelativeError <= negligibleShare*q.precision.promised
	return c, isPrecise && c.Holds()
}

// compareWithBalance walks once, and weighs each op's error and rounding by the gradient that reached it.
func (v *verifier) compareWithBalance(w *replay.Walker, q query) Comparison {
	b := newBalance(v.point, q)
	slope := w.Walk(q.moves, replay.Options{Side: v.point.side, Visit: b.visit})
	c := v.newComparison(q, slope)
	c.Numeric += b.correction
	if b.trace == nil {
		b.uncertainty = v.perturbedUncertainty(w, q.moves, slope)
		b.explained = b.uncertainty
	}
	v.point.strategy.explainGap(b, w, slope, &c)
	b.fillIn(&c, slope.RelativeError)
	return c
}

// newComparison returns the comparison with a slope, before any op's error or rounding is weighed.
func (v *verifier) newComparison(q query, slope replay.Slope) Comparison {
	c := Comparison{Terms: q.terms, Position: q.position, Cause: graph.None, Kinks: slope.Kinks}
	c.Numeric = slope.Value
	c.Error = ownRoundingShare * math.Abs(slope.Value)
	c.Uncertainty = c.Error
	if len(slope.Kinks) > 0 {
		c.followUp = v.followUpOf(q, slope)
	}
	switch {
	case slope.Break == diff.Jump:
		c.Doubt = Jump
		c.Cause = slope.BreakNode
	case slope.Break == diff.Undefined:
		c.Doubt = Undefined
		c.Cause = slope.BreakNode
	case !vec.Finite(slope.Value), q.isElement() && math.Abs(slope.Value) > q.precision.maxFloat:
		c.Doubt = Overflow
	}
	return c
}

const (
	// perturbedWalks is the number of samples from which perturbedUncertainty takes a root mean square.
	perturbedWalks = 3
	// perturbedMargin turns that into a bound. It is large because the samples are few.
	perturbedMargin = 4
)

// perturbedUncertainty bounds the error of a slope where no gradient is at hand to weigh the ops'
// error bounds by. It walks again with each bound added to its op's change, with a random sign:
//
//	uncertainty = perturbedMargin · √(Σ (perturbed − plain)² / perturbedWalks)
func (v *verifier) perturbedUncertainty(w *replay.Walker, moves []replay.Move, plain replay.Slope) float64 {
	var deviations float64 // their norm
	if plain.RelativeError > 0 {
		for walk := range perturbedWalks {
			// The tests of ties use the streams from 0 up.
			seed := v.point.Seed.Sub(draw.ForProbes).Sub(-1 - walk)
			perturbed := w.Walk(moves, replay.Options{Side: v.point.side, PerturbSeed: seed})
			deviations = math.Hypot(deviations, perturbed.Value-plain.Value)
		}
	}
	return perturbedMargin * deviations / math.Sqrt(perturbedWalks)
}
