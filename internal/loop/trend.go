package loop

// A gradient explodes if its norm grows gradientGrowth times while the size of the cost grows costGrowth
// times. One hard batch can do that too, so the growth must build up over risingSteps steps in a row, or
// hold for as many steps as it is measured against.
const (
	gradientGrowth = 1e3
	costGrowth     = 10
	risingSteps    = 5
	earlySteps     = 16
)

// level is the norm of a whole gradient, and the size of the cost.
type level struct{ norm, cost float64 }

func (l level) farAbove(base level) bool {
	return base.norm > 0 && l.norm > gradientGrowth*base.norm && l.cost > costGrowth*base.cost
}

func (l level) atLeast(other level) level {
	return level{norm: max(l.norm, other.norm), cost: max(l.cost, other.cost)}
}

// trend follows the level of one group from step to step. A cost that is not known is NaN, and then
// nothing explodes.
type trend struct {
	steps int
	last  level
	peak  level // so far
	early level // the peak of the first steps

	rising     int   // for how many steps in a row the cost has risen
	beforeRise level // the peak up to then
	high       int   // for how many steps in a row the level has been far above the early one
}

func (t *trend) add(norm, cost float64) {
	now := level{norm: norm, cost: cost}
	t.steps++
	t.rising = inARow(t.rising, t.steps > 1 && cost > t.last.cost)
	t.high = inARow(t.high, t.steps > earlySteps && now.farAbove(t.early))
	t.last = now
	t.peak = t.peak.atLeast(now)
	if t.rising == 0 {
		t.beforeRise = t.peak
	}
	if t.steps <= earlySteps {
		t.early = t.peak
	}
}

// explodes reports whether the gradient explodes, and the norm that it has grown from.
func (t *trend) explodes() (from float64, explodes bool) {
	if t.rising >= risingSteps && t.last.farAbove(t.beforeRise) {
		return t.beforeRise.norm, true
	}
	return t.early.norm, t.high >= earlySteps
}

// hasLearned reports whether the cost has clearly fallen, or may have because it is not known.
func (t *trend) hasLearned() bool { return !(t.last.cost > t.early.cost/2) }
