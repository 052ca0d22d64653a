package search

import (
	"iter"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/known"
)

// watch follows the building of a trial's graph, and notes the faults that the graph will not show.
type watch struct {
	trial *trial
	grids []grid
	// fault is the last one noted, or nil.
	fault *known.Fault

	hashes  map[*G.Node][]hash // of the calls on each first operand
	ids     map[int]int64      // of each result's node when it was made
	damaged map[int]bool       // the results that a rewrite has changed
}

func newWatch(t *trial) *watch {
	return &watch{
		trial:   t,
		grids:   t.network.evaluate(&ledger{precision: t.network.precision()}, nil),
		hashes:  map[*G.Node][]hash{},
		ids:     map[int]int64{},
		damaged: map[int]bool{},
	}
}

func (w *watch) note(fault *known.Fault) {
	if fault != nil {
		w.fault = fault
	}
}

// beforeStep notes a fault of the call itself, and a merge with an earlier call.
func (w *watch) beforeStep(s step, operands G.Nodes) {
	if s.call.unseen != nil {
		w.note(s.call.unseen(at(w.grids, s.operands)))
	}
	if s.function == "Log" && isProductOfLogSoftMax(operands[0]) {
		w.note(logOfProduct)
	}
	h := s.call.hash
	for _, earlier := range w.hashes[operands[0]] {
		isSameNode := earlier.fault == h.fault && earlier.includes == h.includes
		if isSameNode && earlier.omits != h.omits {
			w.note(h.fault)
		}
	}
	w.hashes[operands[0]] = append(w.hashes[operands[0]], h)
}

func isProductOfLogSoftMax(node *G.Node) bool {
	isLogSoftMax := func(factor *G.Node) bool { return adapter.Decode(factor.Op()).Func == "LogSoftMax" }
	return adapter.Decode(node.Op()).Func == "HadamardProd" && slices.ContainsFunc(adapter.Operands(node), isLogSoftMax)
}

// afterStep notes the damage that a rewrite has done, unless only the Log that caused it reads the node.
func (w *watch) afterStep(s step) {
	n := w.trial.network
	for _, position := range s.results {
		w.ids[position] = w.trial.nodes[position].ID()
	}
	for position, fault := range w.newDamage() {
		isOnlyUse := s.function == "Log" && n.uses(position) == 1 && n.uses(s.operands[0]) == 1
		if !isOnlyUse {
			w.note(fault)
		}
	}
	if w.cutsSoftplusShort(s) {
		w.note(shortSoftplus)
	}
}

func (w *watch) afterGrad() {
	for _, fault := range w.newDamage() {
		if fault == logOfSoftMax {
			fault = powerOfSoftMax
		}
		w.note(fault)
	}
}

// newDamage yields each result that a rewrite has changed since the last call, and how.
func (w *watch) newDamage() iter.Seq2[int, *known.Fault] {
	return func(yield func(int, *known.Fault) bool) {
		for _, s := range w.trial.network.steps {
			position := s.results[0]
			fault := w.damageTo(s)
			if fault == nil || w.damaged[position] {
				continue
			}
			w.damaged[position] = true
			if !yield(position, fault) {
				return
			}
		}
	}
}

func (w *watch) damageTo(s step) *known.Fault {
	node := w.trial.nodes[s.results[0]]
	switch {
	case node == nil: // it is not built yet
		return nil
	case node.Type() == nil, node.ID() != w.ids[s.results[0]]:
		return freedNode
	// The op's name, such as Softmax{1, true}(), is all that it exports of being a logarithm.
	case s.function == "SoftMax" && strings.Contains(node.Op().String(), "true"):
		return logOfSoftMax
	}
	return nil
}

// cutsSoftplusShort reports whether the step gives ±Softplus(x), as called or as rewritten, at an x
// for which Gorgonia drops a term that float64 can hold.
func (w *watch) cutsSoftplusShort(s step) bool {
	node := w.trial.nodes[s.results[0]]
	if adapter.Decode(node.Op()).Func == "Neg" {
		node = adapter.Operands(node)[0]
	}
	if adapter.Decode(node.Op()).Func != "Softplus" || w.trial.network.isFloat32 {
		return false
	}
	return slices.ContainsFunc(w.grids[s.results[0]].data, func(y number) bool {
		size := math.Abs(y.value)
		return size > 16 && size+math.Exp(-size) > size
	})
}
