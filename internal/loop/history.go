package loop

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/words"
)

// History is the record of a run of training. Its memory does not grow with the steps.
type History struct {
	Steps  int
	Cost   Curve
	Tracks []*Track // in the order in which the solver first met them
	// Paused stops the record of the learnables, which only warnings and curves need.
	Paused bool

	byKey     map[trackKey]*Track
	untrained []untrained
	events    []finding.Finding // the findings that stand once they are given
	news      []finding.Finding
	told      []finding.Kind // the kinds that have been in news
}

// Track is the record of one learnable.
type Track struct {
	Name     string
	Gradient Curve // Euclidean norms
	Update   Curve // the same, on the steps at which it is measured

	unchecked bool
	cancels   bool    // the latest check found that the terms of its gradient cancel
	hadEffect bool    // some check found a gradient whose terms do not
	size      float64 // the norm of its value in the first steps
	idleSteps int     // on how many measured steps it had a gradient and did not move
	state     state

	scratch values.Snapshot // measures the update, if the learnable is small
}

// trackKey tells learnables apart without holding on to their graph.
type trackKey struct {
	part       int
	name       string
	shape      string
	occurrence int // among the learnables of the part that agree in the rest
}

// maxTracks bounds the memory of a loop that gives its learnables new names on each step.
const maxTracks = 4096

// tracksOf returns the track of each learnable of a step's k-th part.
func (h *History) tracksOf(k int, pt *part) []*Track {
	if h.byKey == nil {
		h.byKey = map[trackKey]*Track{}
	}
	tracks := make([]*Track, len(pt.Params))
	occurrences := map[trackKey]int{}
	for i, p := range pt.Params {
		alike := trackKey{part: k, name: p.name(), shape: values.ShapeString(p.Value.Shape())}
		key := alike
		key.occurrence = occurrences[alike]
		occurrences[alike]++

		tracks[i] = h.byKey[key]
		if tracks[i] != nil {
			continue
		}
		tracks[i] = &Track{Name: key.name, unchecked: p.Node == nil}
		if len(h.Tracks) < maxTracks {
			h.byKey[key] = tracks[i]
			h.Tracks = append(h.Tracks, tracks[i])
		}
	}
	return tracks
}

// Measuring an update takes a copy of the weights, which costs more than all else in a step. So for a
// large learnable it is done on the first steps, and then on one step in measureEvery.
const (
	measureEvery   = 50
	alwaysMeasured = 256 // elements
)

func (t *Track) measuresLargeUpdate() bool {
	step := t.Gradient.Count + 1
	return step <= patience || step%measureEvery == 0
}

// record calls apply, which is to make the step, and records the step unless that fails.
func (h *History) record(s *step, apply func() error) error {
	for _, pt := range s.Parts {
		if !h.Paused {
			pt.takeSnapshots()
		}
		pt.run = markOf(pt)
	}
	if err := apply(); err != nil {
		return err
	}

	h.Steps++
	costs := make([]float64, 0, len(s.Parts))
	for _, pt := range s.Parts {
		cost := math.NaN()
		if pt.run.cost != nil {
			cost = pt.run.number
			costs = append(costs, cost)
		}
		if !pt.allZero() {
			pt.group.lastRun = pt.run
		}
		pt.group.steps++
		if h.Paused {
			continue
		}
		for i := range pt.Params {
			h.recordParam(pt.group.tracks[i], &pt.Params[i])
		}
		h.assess(pt, cost)
	}
	if len(costs) > 0 {
		h.Cost.Add(h.Steps, floats.Sum(costs))
	}
	if len(s.Twice) > 0 {
		h.warn(finding.RepeatedLearnable, "The solver is given %s more than once, so it makes a second update "+
			"with a gradient of zero. List each learnable once.", words.Enumerate(s.Twice))
	}
	return nil
}

// takeSnapshots copies the learnables whose update is to be measured, as far as memory allows. The copy
// of a large one is dropped with the step.
func (pt *part) takeSnapshots() {
	var largeBytes float64
	for k := range pt.Params {
		p := &pt.Params[k]
		t := pt.group.tracks[k]
		switch {
		case p.size <= alwaysMeasured:
			p.before = &t.scratch
		case t.measuresLargeUpdate():
			largeBytes += float64(p.Value.MemSize())
			if largeBytes > freeMemory() {
				continue
			}
			p.before = new(values.Snapshot)
		default:
			continue
		}
		p.before.Take(p.Value)
	}
}

func (h *History) recordParam(t *Track, p *param) {
	t.Gradient.Add(h.Steps, p.Norm)
	if p.before == nil {
		return
	}
	after := p.source.Value() // a solver may bind a new value
	if values.Validate(after) != nil {
		return
	}
	update := p.before.Distance(after)
	t.Update.Add(h.Steps, update)
	if t.Update.Count <= patience {
		t.size = values.Norm(after)
	}
	if update == 0 && p.Norm > 0 {
		t.idleSteps++
	}
	if vec.Finite(update) || !vec.Finite(p.Norm) || values.IsFinite(after) {
		return
	}
	isMask := math.IsInf(slices.Min(values.Floats(after)), -1)
	if !isMask {
		h.warn(finding.NonFiniteWeight, "At step %d the solver left a NaN or an infinity in %s, from a finite gradient. "+
			"Lower the learn rate, or stop when training has converged.", h.Steps, t.Name)
	}
}
