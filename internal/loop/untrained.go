package loop

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// untrained is an input that G.Grad was given, and that nothing has been seen to change.
type untrained struct {
	name   string
	frozen bool // it looks left out on purpose
}

// findUntrained compares the other learnables of a part's cost after its first step and a few steps
// later. One that has changed is trained by another solver or by hand, or is data.
func (h *History) findUntrained(pt *part) {
	g := pt.group
	if pt.Cost == nil || g.steps != 1 && g.steps != patience {
		return
	}
	norms := map[string]float64{}
	var unchanged G.Nodes
	for _, n := range live.Trained(pt.Cost) {
		if slices.Contains(pt.Nodes, n) || values.Validate(n.Value()) != nil {
			continue
		}
		name := live.LabelOf(n)
		norms[name] = values.Norm(n.Value())
		if first, ok := g.idle[name]; ok && first == norms[name] && !h.isTrained(name) {
			unchanged = append(unchanged, n)
		}
	}
	g.idle = norms
	if len(unchanged) == 0 {
		return
	}
	frozen := live.LooksFrozen(pt.Cost, unchanged, pt.Nodes)
	for _, n := range unchanged {
		found := untrained{name: live.LabelOf(n), frozen: frozen}
		if !slices.Contains(h.untrained, found) && len(h.untrained) < maxTracks {
			h.untrained = append(h.untrained, found)
		}
	}
	for _, f := range h.untrainedFindings() {
		h.tell(f)
	}
}

func (h *History) isTrained(name string) bool {
	return slices.ContainsFunc(h.Tracks, func(t *Track) bool { return t.Name == name })
}

// untrainedFindings tells of the learnables that the solver has still not been given.
func (h *History) untrainedFindings() (found []finding.Finding) {
	var forgotten, frozen []string
	for _, u := range h.untrained {
		switch {
		case h.isTrained(u.name):
		case u.frozen:
			frozen = append(frozen, u.name)
		default:
			forgotten = append(forgotten, u.name)
		}
	}
	if len(forgotten) > 0 {
		found = append(found, finding.New(finding.UntrainedLearnable, "There is a gradient for %s, but the solver is not "+
			"given it, and it did not change in the first %d steps. Add it to the solver's learnables, or leave it out of G.Grad.",
			words.Enumerate(forgotten), patience))
	}
	if len(frozen) > 0 {
		found = append(found, finding.New(finding.FrozenLearnables, "This solver does not train %s. "+
			"If you intend that, leave them out of G.Grad to save time.", words.Enumerate(frozen)))
	}
	return found
}
