package search

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/known"
)

// watch follows the building of a trial's graph, and notes the faults that the graph will not show.
type watch struct {
	trial  *trial
	grids  []grid
	hashes map[*G.Node][]hash // of the calls on each first operand
	turned []int              // the results of SoftMax that have become logarithms
}

func newWatch(t *trial) *watch {
	grids := t.network.evaluate(&ledger{precision: t.network.precision()}, nil)
	return &watch{trial: t, grids: grids, hashes: map[*G.Node][]hash{}}
}

func (w *watch) note(fault *known.Fault) {
	if fault != nil {
		w.trial.unseen = fault
	}
}

func (w *watch) before(s step, operands G.Nodes) {
	if s.call.unseen != nil {
		w.note(s.call.unseen(at(w.grids, s.operands)))
	}
	h := s.call.hash
	for _, earlier := range w.hashes[operands[0]] {
		if earlier.fault == h.fault && earlier.includes == h.includes && earlier.omits != h.omits {
			w.note(h.fault)
		}
	}
	w.hashes[operands[0]] = append(w.hashes[operands[0]], h)
}

// after notes a SoftMax that the step has turned into a LogSoftMax, unless only a Log needs it.
func (w *watch) after(s step) {
	n := w.trial.network
	for _, position := range w.trial.turnedSoftMaxes() {
		if slices.Contains(w.turned, position) {
			continue
		}
		w.turned = append(w.turned, position)
		isOnlyUse := s.function == "Log" && n.uses(position) == 1 && n.uses(s.operands[0]) == 1
		if !isOnlyUse && s.function != "SoftMax" {
			w.note(logOfSoftMax)
		}
	}
}

// turnedSoftMaxes returns the results of SoftMax whose op takes the logarithm.
func (t *trial) turnedSoftMaxes() (positions []int) {
	for _, s := range t.network.steps {
		node := t.nodes[s.results[0]]
		if s.function != "SoftMax" || node == nil {
			continue
		}
		// The op's name, such as Softmax{1, true}(), is all that it exports of this.
		if strings.Contains(node.Op().String(), "true") {
			positions = append(positions, s.results[0])
		}
	}
	return positions
}
