package loop

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/words"
)

// The thresholds of the warnings on a learnable. They are far from what healthy training shows.
const (
	// patience is how many steps a state must last from the start. A layer that starts at zero keeps the
	// gradient from those before it for a step or two.
	patience = 5
	// longPatience is the same for a state that begins later. A hinge loss may be satisfied by many batches.
	longPatience = 50
	// negligible is the ratio below which one gradient's norm vanishes beside another's. Their sum
	// would lose it in float32.
	negligible = 1e-6
	// converged is the share of its peak below which a gradient has faded.
	converged = 1e-3
	// flat is the slope, relative to the cost, along which a unit step is lost in a float32 cost.
	flat = 1e-8
	// still is the size of update, relative to the learnable's norm or to 1, that float32 would lose.
	still = 1e-7
)

// state says for how long a learnable has been getting no useful gradient, and what is wrong with it.
type state struct {
	zeroSteps int  // in a row
	tinySteps int  // in a row, not counting zeros
	faded     bool // the last gradient that was not zero was small beside its peak

	staysZero bool
	vanishes  bool
	notMoved  bool
}

// ailments are the unhealthy states that a learnable can be in. Each text names the learnables at %s.
var ailments = []struct {
	kind  finding.Kind
	holds func(*Track) bool
	text  string
}{
	{
		kind:  finding.WeightsNotMoved,
		holds: func(t *Track) bool { return t.state.notMoved && !t.cancels },
		text: "The solver does not move %s, though the gradient is not zero. Either the update is too small for the " +
			"dtype, so raise the learn rate, or the solver does not write to the weights.",
	},
	{
		kind:  finding.GradientStaysZero,
		holds: func(t *Track) bool { return t.state.staysZero && !t.cancels },
		text: "The gradient of %s stays zero, so nothing is learned there. Look for dead or saturated units, " +
			"weights that all start at zero, or a learnable that the cost does not use.",
	},
	{
		kind:  finding.GradientVanishes,
		holds: func(t *Track) bool { return t.state.vanishes && !t.cancels },
		text: "The gradient of %s vanishes: it is negligible beside the others or beside the cost, and so is the update. " +
			"Look for saturated units or very small initial weights; residual connections and normalisation help.",
	},
	{
		kind:  finding.UncheckedLearnable,
		holds: func(t *Track) bool { return t.unchecked },
		text: "The gradient of %s is not checked, since no input of the graph holds that value. " +
			"Give the solver the nodes themselves.",
	},
}

// assess looks at the health of a part after its step. cost is NaN if it is not known.
func (h *History) assess(pt *part, cost float64) {
	g := pt.group
	var squares float64
	largest := g.tracks[0]
	anyMoved := false
	for _, t := range g.tracks {
		squares += t.Gradient.Last * t.Gradient.Last
		anyMoved = anyMoved || t.Update.Peak > 0
		if t.Gradient.Last > largest.Gradient.Last {
			largest = t
		}
	}
	g.trend.add(math.Sqrt(squares), math.Abs(cost))
	if from, explodes := g.trend.explodes(); explodes {
		h.warn(finding.GradientExplodes, "The gradient explodes: its norm has grown from %.3g to %.3g at step %d, and "+
			"the cost with it. It is largest for %s. Lower the learn rate, or clip with G.WithClip.",
			from, math.Sqrt(squares), h.Steps, largest.Name)
	}

	for _, t := range g.tracks {
		t.assess(largest.Gradient.Last, cost, g.trend.hasLearned(), anyMoved)
	}
	for k, ailment := range ailments {
		if !slices.Contains(h.told, ailment.kind) && slices.ContainsFunc(g.tracks, ailment.holds) {
			h.tell(warningOf(k, g.tracks)[0])
		}
	}
	h.findUntrained(pt)
}

// assess updates a learnable's state. largest is the largest norm of a gradient at this step.
func (t *Track) assess(largest, cost float64, hasLearned, anyMoved bool) {
	s := &t.state
	norm := t.Gradient.Last
	isTiny := norm < negligible*largest || norm < flat*math.Abs(cost)
	isStill := t.Update.Last < still*max(t.size, 1)
	s.zeroSteps = inARow(s.zeroSteps, norm == 0)
	s.tinySteps = inARow(s.tinySteps, norm != 0 && isTiny && isStill)

	if norm > 0 {
		s.faded = norm < converged*t.Gradient.Peak
	}

	// A gradient that fades has converged. So has one that ends after the cost has fallen, or is 0.
	fromStart := func(steps int) bool { return steps == t.Gradient.Count && steps >= patience }
	died := s.zeroSteps >= longPatience && !s.faded && !hasLearned
	s.staysZero = cost != 0 && (fromStart(s.zeroSteps) || died)
	s.vanishes = fromStart(s.tinySteps)

	// A warm-up may start with a learn rate of 0, and with updates that large weights lose.
	isStuck := t.idleSteps >= 2 && (!anyMoved || t.Gradient.Count >= longPatience)
	s.notMoved = t.Update.Peak == 0 && isStuck && !isTiny
}

func inARow(steps int, goesOn bool) int {
	if goesOn {
		return steps + 1
	}
	return 0
}

// warningOf returns the warning on those of some tracks that have the k-th ailment, or none.
func warningOf(k int, tracks []*Track) []finding.Finding {
	var affected []string
	for _, t := range tracks {
		if ailments[k].holds(t) {
			affected = append(affected, t.Name)
		}
	}
	if len(affected) == 0 {
		return nil
	}
	return []finding.Finding{finding.New(ailments[k].kind, ailments[k].text, words.Enumerate(affected))}
}

// warnings returns what is wrong so far. One about a learnable's state goes when that state ends.
func (h *History) warnings() (warnings []finding.Finding) {
	for k := range ailments {
		warnings = append(warnings, warningOf(k, h.Tracks)...)
	}
	return slices.Concat(warnings, h.untrainedFindings(), h.events)
}
