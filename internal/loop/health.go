package loop

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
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

// event is a warning that stands once it is given. Only the first of each kind is kept.
type event struct{ kind, text string }

// Warn keeps a warning, unless there already is one of its kind.
func (h *History) Warn(kind, format string, args ...any) {
	if !slices.ContainsFunc(h.events, func(e event) bool { return e.kind == kind }) {
		h.events = append(h.events, event{kind, fmt.Sprintf(format, args...)})
	}
}

// compare looks at the gradients of one step together.
func (h *History) compare(tracks []*Track) {
	total, largest := 0.0, tracks[0]
	for _, t := range tracks {
		if total = math.Hypot(total, t.Gradient.Last); t.Gradient.Last > largest.Gradient.Last {
			largest = t
		}
	}
	underWay := largest.Gradient.Last > unconverged*largest.Gradient.Peak
	for _, t := range tracks {
		dwarfed := underWay && t.Gradient.Last < negligible*largest.Gradient.Last
		if t.tiny++; t.Gradient.Last == 0 || !dwarfed && t.Gradient.Peak >= flat*math.Abs(h.Cost.Last) {
			t.tiny = 0
		}
	}
	if h.firstNorm == 0 {
		h.firstNorm = total
	}
	if total > huge || total > gradientGrowth*h.firstNorm && math.Abs(h.Cost.Last) >= costGrowth*math.Abs(h.Cost.First) {
		h.Warn("explodes", "The gradient explodes: its norm is %.3g at step %d, from %.3g at the start, and is largest for %s. Lower the learn rate, scale the inputs and the first weights down, or clip with G.WithClip.", total, h.Steps, h.firstNorm, largest.Name)
	}
}

// Warnings returns what is amiss so far. One about a learnable's state goes when that state ends.
func (h *History) Warnings() (warnings []string) {
	for _, c := range []struct {
		holds  func(*Track) bool
		format string
	}{
		{func(t *Track) bool { return t.Update.Count > 0 && t.Update.Peak == 0 && t.Gradient.Peak > 0 },
			"The solver does not move %s, though the gradient is not zero. G.AdamW moves no weight, so use G.NewAdamSolver; with another solver, raise the learn rate."},
		{func(t *Track) bool {
			return t.zero >= patience && !t.converged && (h.Cost.Last != 0 || t.Gradient.Peak == 0)
		},
			"The gradient of %s stays zero, so nothing is learned there. Look for dead or saturated units, weights that all start at zero, or a machine that is not Reset."},
		{func(t *Track) bool { return t.tiny >= patience },
			"The gradient of %s vanishes: it is negligible beside the others, or beside the cost. Look for saturated units or too small first weights; residual connections and normalisation help."},
		{func(t *Track) bool { return t.unchecked },
			"The gradient of %s is not checked, since no input of the graph holds that value. Give the solver the nodes themselves."},
	} {
		var names []string
		for _, t := range h.Tracks {
			if c.holds(t) {
				names = append(names, t.Name)
			}
		}
		if len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(c.format, graph.Enumerate(names)))
		}
	}
	if len(h.idle) > 0 {
		idle := slices.SortedFunc(maps.Keys(h.idle), func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
		warnings = append(warnings, fmt.Sprintf("There is a gradient for %s, which the solver is not given and so never trains. Add it to the solver's learnables, or leave it out of G.Grad.", names(idle)))
	}
	for _, e := range h.events {
		warnings = append(warnings, e.text)
	}
	return warnings
}
