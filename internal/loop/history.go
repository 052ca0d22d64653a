package loop

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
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

// History is the record of a run of training. Its memory does not grow with the steps.
type History struct {
	Steps  int
	Cost   Curve
	Tracks []*Track // in the order in which the solver first met them

	byKey     map[trackKey]*Track
	idle      map[*G.Node]float64 // the norm of each learnable that no solver has been seen to get
	firstNorm float64             // the first norm of the whole gradient that was not 0
	events    []event
}

// Track is the record of one learnable.
type Track struct {
	Name             string
	Gradient, Update Curve // Euclidean norms

	before     values.Snapshot
	zero, tiny int  // for how many steps in a row the gradient has been so
	converged  bool // the last gradient that was not 0 was negligible beside its peak
	unchecked  bool
}

// trackKey is a learnable's node or, if it has none, its position.
type trackKey struct {
	node     *G.Node
	position int
}

// event is a warning that stands once it is given. Only the first of each kind is kept.
type event struct{ kind, text string }

// Warn keeps a warning, unless there already is one of its kind.
func (h *History) Warn(kind, format string, args ...any) {
	if !h.Warned(kind) {
		h.events = append(h.events, event{kind, fmt.Sprintf(format, args...)})
	}
}

// Warned reports whether there is a warning of some kind.
func (h *History) Warned(kind string) bool {
	return slices.ContainsFunc(h.events, func(e event) bool { return e.kind == kind })
}

// Record calls apply, which is to make the step, and records the step unless that fails.
func (h *History) Record(s *Step, apply func() error) error {
	if h.byKey == nil {
		h.begin(s)
	}
	tracks := make([]*Track, len(s.Params))
	for k, p := range s.Params {
		tracks[k] = h.track(k, p)
		tracks[k].before.Take(p.Value)
	}
	cost := s.lastCost()
	if err := apply(); err != nil {
		return err
	}
	h.Steps++
	h.Cost.Add(h.Steps, cost)
	for k, p := range s.Params {
		h.recordParam(tracks[k], p)
	}
	h.compare(tracks)
	for n, norm := range h.idle {
		if values.Validate(n.Value()) != nil || values.Norm(n.Value()) != norm {
			delete(h.idle, n) // another solver has it
		}
	}
	if len(s.Twice) > 0 {
		h.Warn("twice", "The solver is given %s more than once, and so takes a second step there with a gradient of zero. List each learnable once.", graph.Enumerate(s.Twice))
	}
	return nil
}

func (h *History) begin(s *Step) {
	h.byKey, h.idle = map[trackKey]*Track{}, map[*G.Node]float64{}
	for _, n := range graph.Trained(s.Cost) {
		if values.Validate(n.Value()) == nil {
			h.idle[n] = values.Norm(n.Value())
		}
	}
}

func (h *History) track(position int, p Param) *Track {
	key := trackKey{node: p.Node}
	if p.Node == nil {
		key.position = position
	}
	if h.byKey[key] == nil {
		h.byKey[key] = &Track{Name: p.Name, unchecked: p.Node == nil}
		h.Tracks = append(h.Tracks, h.byKey[key])
		delete(h.idle, p.Node)
	}
	return h.byKey[key]
}

func (h *History) recordParam(t *Track, p Param) {
	t.Gradient.Add(h.Steps, p.Norm)
	if t.zero++; p.Norm > 0 {
		t.zero, t.converged = 0, p.Norm < negligible*t.Gradient.Peak
	}
	after := p.source.Value() // a solver may bind a new value
	if values.Validate(after) != nil {
		return
	}
	update := t.before.Distance(after)
	t.Update.Add(h.Steps, update)
	if !(update <= math.MaxFloat64) && !values.IsFinite(after) && !math.IsInf(slices.Min(values.Floats(after)), -1) {
		h.Warn("spoiled", "At step %d the solver left a NaN or an infinity in %s, from a finite gradient. Lower the learn rate, or stop when training has converged.", h.Steps, t.Name)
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
