package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// Comparison is the outcome at one element, or along one direction.
type Comparison struct {
	Terms
	Position int // of the element; -1 for a direction
	Wrong    bool
	Doubt    Doubt
	// Cause is the node behind the doubt, or else behind most of Error and Rounding; or graph.None.
	Cause int

	// Uncertainty bounds the error of Numeric. Error is the part of it that showed.
	Uncertainty float64
	// Slack is how far rounding in the user's dtype may put the slope from the exact one.
	Slack float64
	// Kinks lists the nodes that have a result on a kink which is moved. Numeric is then the valid
	// slope that is nearest to Analytic, and Shift its distance from the one that the replay chose.
	Kinks []int
	Shift float64

	excess   float64 // the signed part of the gap that no bound explains
	suspects []Suspect
	needs    kinkNeeds
}

// question is a direction, with the analytic slope and the tolerance along it.
type question struct {
	Terms
	Scale
	moves    []replay.Move
	position int
	precision
	// recheck says to go straight to the balance, since agreement is not expected.
	recheck bool
}

// negligible is the share of the promised error below which the errors of differenced ops need no
// weighing, if the two sides agree.
const negligible = 1e-2

// compare estimates the slope, rechecks it if it is not settled, and decides.
func (v *verifier) compare(w *replay.Walker, q question) Comparison {
	var c Comparison
	var slope replay.Slope
	settled := false
	if !q.recheck {
		slope = w.Walk(q.moves, replay.Options{Rough: q.position < 0})
		c = v.estimated(q, slope)
		settled = c.Doubt == Jump || c.Doubt == Undefined || c.Holds() && slope.Blur <= negligible*q.promised
	}
	if !settled {
		c = v.recheck(w, q)
	}
	if v.ctx.Err() != nil {
		c.Doubt = Cancelled
	}
	// Where large terms cancel, an estimate can be no sharper than the promised share of those.
	q.Flat = max(q.Flat, q.promised*c.Slack/(ulps*q.eps))
	c.Wrong, c.Doubt = decide(c.Terms, c.Uncertainty, q.Scale, c.Doubt)
	return c
}

// estimated returns the comparison with a slope, before any error or rounding is weighed.
func (v *verifier) estimated(q question, slope replay.Slope) Comparison {
	c := Comparison{Terms: q.Terms, Position: q.position, Cause: graph.None, Kinks: slope.Kinks}
	c.Numeric, c.Error = slope.Value, ulps*double.eps*math.Abs(slope.Value)
	c.Uncertainty = c.Error
	if len(slope.Kinks) > 0 {
		c.needs = v.needsOf(q, slope)
	}
	switch {
	case slope.Break == diff.Jump:
		c.Doubt, c.Cause = Jump, slope.BreakNode
	case slope.Break == diff.Undefined:
		c.Doubt, c.Cause = Undefined, slope.BreakNode
	case !(math.Abs(slope.Value)*q.smallest <= 4) && q.position >= 0, math.IsNaN(slope.Value), math.IsInf(slope.Value, 0):
		c.Doubt = Overflow // the largest number of a dtype is 4 over its smallest
	}
	return c
}

// recheck walks again, and weighs each op's error and rounding by the gradient that reached it.
func (v *verifier) recheck(w *replay.Walker, q question) Comparison {
	b := v.newBalance(q)
	slope := w.Walk(q.moves, replay.Options{Visit: b.visit})
	c := v.estimated(q, slope)
	if b.trace == nil {
		b.uncertainty = v.shaken(w, q.moves, slope)
		b.explained = b.uncertainty
	}
	if !v.UsesOpGradients() && slope.Sites > 0 {
		b.kinks = v.otherSubgradient(w, q, slope, &c.needs)
	}
	b.close(&c, slope.Blur)
	return c
}

// Where no gradient is at hand to weigh them by, the ops' error bounds are added to their changes
// with random signs, shakes times, and the uncertainty is shakeMargin times the scatter.
const shakes, shakeMargin = 3, 4

func (v *verifier) shaken(w *replay.Walker, moves []replay.Move, plain replay.Slope) (uncertainty float64) {
	for i := 0; plain.Blur > 0 && i < shakes; i++ {
		uncertainty = math.Hypot(uncertainty, w.Walk(moves, replay.Options{Shake: v.Seed.Sub(draw.ForProbes).Sub(-1 - i)}).Value-plain.Value)
	}
	return shakeMargin * uncertainty / math.Sqrt(shakes)
}
