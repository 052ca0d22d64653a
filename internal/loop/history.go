package loop

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// History is the record of a run of training. Its memory does not grow with the steps.
type History struct {
	Steps  int
	Cost   Curve
	Tracks []*Track // in the order in which the solver first met them

	byKey     map[trackKey]*Track
	idle      map[*G.Node]float64 // the norm of each learnable that no solver has been seen to get
	firstNorm float64             // the first norm of the whole gradient that was not 0
	events    []finding.Finding   // the warnings that stand once they are given
}

// Track is the record of one learnable.
type Track struct {
	Name             string
	Gradient, Update Curve // Euclidean norms

	before    values.Snapshot
	zeroSteps int  // for how many steps in a row the gradient has been zero
	tinySteps int  // the same for a gradient that is negligible
	converged bool // the last gradient that was not 0 was negligible beside its peak
	unchecked bool
}

// trackKey is a learnable's node or, if it has none, its position.
type trackKey struct {
	node     *G.Node
	position int
}

// record calls apply, which is to make the step, and records the step unless that fails.
func (h *History) record(s *step, apply func() error) error {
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
		h.warn(finding.RepeatedLearnable, "The solver is given %s more than once, and so takes a second step there "+
			"with a gradient of zero. List each learnable once.", words.Enumerate(s.Twice))
	}
	return nil
}

func (h *History) begin(s *step) {
	h.byKey = map[trackKey]*Track{}
	h.idle = map[*G.Node]float64{}
	for _, n := range live.Trained(s.Cost) {
		if values.Validate(n.Value()) == nil {
			h.idle[n] = values.Norm(n.Value())
		}
	}
}

func (h *History) track(position int, p param) *Track {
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

func (h *History) recordParam(t *Track, p param) {
	t.Gradient.Add(h.Steps, p.Norm)
	t.zeroSteps++
	if p.Norm > 0 {
		t.zeroSteps = 0
		t.converged = p.Norm < negligible*t.Gradient.Peak
	}
	after := p.source.Value() // a solver may bind a new value
	if values.Validate(after) != nil {
		return
	}
	update := t.before.Distance(after)
	t.Update.Add(h.Steps, update)
	if update <= math.MaxFloat64 || values.IsFinite(after) {
		return
	}
	isMask := math.IsInf(slices.Min(values.Floats(after)), -1)
	if !isMask {
		h.warn(finding.NonFiniteWeight, "At step %d the solver left a NaN or an infinity in %s, from a finite gradient. "+
			"Lower the learn rate, or stop when training has converged.", h.Steps, t.Name)
	}
}
