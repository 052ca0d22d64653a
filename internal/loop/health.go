package loop

import (
	"cmp"
	"maps"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/words"
)

// The thresholds of the warnings. They are far from what healthy training shows.
const (
	// patience is how many steps in a row a gradient must be zero or negligible. One batch can be unlucky.
	patience = 3
	// negligible is the ratio below which one gradient's norm vanishes beside another's. Their sum
	// would lose it in float32.
	negligible = 1e-6
	// unconverged is the share of its peak that a gradient keeps while training is still under way.
	unconverged = 1e-3
	// flat is the slope, relative to the cost, along which a unit step is lost in a float32 cost.
	flat = 1e-8
	// A gradient explodes if its norm grows gradientGrowth times while the size of the cost grows
	// costGrowth times, or if it passes huge, where a learn rate of 1e-6 moves a weight by 100.
	gradientGrowth, costGrowth, huge = 1e3, 10, 1e8
)

// warn keeps a warning for good, unless there already is one of its kind.
func (h *History) warn(kind finding.Kind, format string, args ...any) {
	if !slices.ContainsFunc(h.events, func(f finding.Finding) bool { return f.Kind == kind }) {
		h.events = append(h.events, finding.New(kind, format, args...))
	}
}

// compare looks at the gradients of one step together.
func (h *History) compare(tracks []*Track) {
	var total float64
	largest := tracks[0]
	for _, t := range tracks {
		total = math.Hypot(total, t.Gradient.Last)
		if t.Gradient.Last > largest.Gradient.Last {
			largest = t
		}
	}
	underWay := largest.Gradient.Last > unconverged*largest.Gradient.Peak
	for _, t := range tracks {
		tinyBesideOthers := underWay && t.Gradient.Last < negligible*largest.Gradient.Last
		tinyBesideCost := t.Gradient.Peak < flat*math.Abs(h.Cost.Last)
		if t.Gradient.Last != 0 && (tinyBesideOthers || tinyBesideCost) {
			t.tinySteps++
		} else {
			t.tinySteps = 0
		}
	}
	if h.firstNorm == 0 {
		h.firstNorm = total
	}
	bothGrew := total > gradientGrowth*h.firstNorm && math.Abs(h.Cost.Last) >= costGrowth*math.Abs(h.Cost.First)
	if total > huge || bothGrew {
		h.warn(finding.GradientExplodes, "The gradient explodes: its norm is %.3g at step %d, from %.3g at the start, and "+
			"is largest for %s. Lower the learn rate, scale the inputs and the first weights down, or clip with G.WithClip.",
			total, h.Steps, h.firstNorm, largest.Name)
	}
}

// states are the unhealthy states that a learnable can be in. Each text names the learnables at %s.
var states = []struct {
	kind  finding.Kind
	holds func(*History, *Track) bool
	text  string
}{
	{
		kind: finding.WeightsNotMoved,
		holds: func(_ *History, t *Track) bool {
			return t.Update.Count > 0 && t.Update.Peak == 0 && t.Gradient.Peak > 0
		},
		text: "The solver does not move %s, though the gradient is not zero. G.AdamW moves no weight, so use " +
			"G.NewAdamSolver; with another solver, raise the learn rate.",
	},
	{
		kind: finding.GradientStaysZero,
		holds: func(h *History, t *Track) bool {
			fitted := h.Cost.Last == 0 && t.Gradient.Peak != 0
			return t.zeroSteps >= patience && !t.converged && !fitted
		},
		text: "The gradient of %s stays zero, so nothing is learned there. Look for dead or saturated units, " +
			"weights that all start at zero, or a machine that is not Reset.",
	},
	{
		kind:  finding.GradientVanishes,
		holds: func(_ *History, t *Track) bool { return t.tinySteps >= patience },
		text: "The gradient of %s vanishes: it is negligible beside the others, or beside the cost. Look for " +
			"saturated units or too small first weights; residual connections and normalisation help.",
	},
	{
		kind:  finding.UncheckedLearnable,
		holds: func(_ *History, t *Track) bool { return t.unchecked },
		text: "The gradient of %s is not checked, since no input of the graph holds that value. " +
			"Give the solver the nodes themselves.",
	},
}

// warnings returns what is wrong so far. One about a learnable's state goes when that state ends.
func (h *History) warnings() (warnings []finding.Finding) {
	for _, state := range states {
		var affected []string
		for _, t := range h.Tracks {
			if state.holds(h, t) {
				affected = append(affected, t.Name)
			}
		}
		if len(affected) > 0 {
			warnings = append(warnings, finding.New(state.kind, state.text, words.Enumerate(affected)))
		}
	}
	if len(h.idle) > 0 {
		idle := slices.SortedFunc(maps.Keys(h.idle), func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
		warnings = append(warnings, finding.New(finding.UntrainedLearnable, "There is a gradient for %s, which the solver "+
			"is not given and so never trains. Add it to the solver's learnables, or leave it out of G.Grad.", names(idle)))
	}
	return append(warnings, h.events...)
}
