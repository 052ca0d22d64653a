package repair

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// The TapeMachine lets an elementwise op write over an operand that has no later reader. It does
// not know that a view, such as a Reshape, shares its operand's memory, so the other of the two may
// still be needed, or be a weight. This file finds those views by following the machine's order.

// corruptedViews returns the views that share memory in which a needed value is overwritten. If
// G.Grad has not been called, it allows for the nodes that any call might add.
func corruptedViews(d *Draft, differentiated bool) []int {
	if !slices.ContainsFunc(d.order(), d.isView) {
		return nil
	}
	var views []int
	if differentiated {
		t := tape{draft: d, certain: len(d.nodes)}
		views = t.corruptedViews()
	} else {
		for _, outputs := range likelyOutputs(d) {
			views = append(views, corruptedByBackprop(d, outputs)...)
		}
	}
	slices.Sort(views)
	return slices.Compact(views)
}

// isView reports whether node i's result is sure to share the memory of its first operand.
func (d *Draft) isView(i int) bool {
	n := &d.nodes[i]
	if adapter.SharingOf(n.Op, len(n.Operands)) != adapter.AlwaysShares {
		return false
	}
	// An amended op copies its result, unless it is a Reshape with no registered gradient.
	change := amend.Of(n.Op)
	if change == nil {
		return true
	}
	return adapter.KindOf(n.Op) == adapter.OpReshape && !change.Registered
}

// maxCosts is how many scalar results are each tried as the cost, which keeps the time linear.
const maxCosts = 4

// likelyOutputs returns the sets of nodes that backprop may start from: each of the last few
// scalar results alone, all of them if there are more, and all results if none is a scalar.
func likelyOutputs(d *Draft) [][]int {
	order := d.order()
	varies := d.varyingWithVariables(order)
	isRead := make([]bool, len(d.nodes))
	var results, scalars []int
	for _, i := range slices.Backward(order) {
		if !varies[i] || !d.isOp(i) {
			continue
		}
		for _, operand := range d.nodes[i].Operands {
			isRead[operand] = true
		}
		if isRead[i] {
			continue
		}
		results = append(results, i)
		if d.nodes[i].Form.Scalar {
			scalars = append(scalars, i)
		}
	}
	if len(scalars) == 0 {
		return [][]int{results}
	}
	sets := slices.Collect(slices.Chunk(scalars, 1))
	if len(sets) > maxCosts {
		return append(sets[:maxCosts], scalars)
	}
	return sets
}

func (d *Draft) varyingWithVariables(order []int) []bool {
	return d.varying(order, func(i int) bool { return d.nodes[i].Kind == graph.Variable })
}

// corruptedByBackprop returns the views of d that would be corrupted after backprop from outputs.
func corruptedByBackprop(d *Draft, outputs []int) (views []int) {
	t := tape{draft: d.clone(), certain: len(d.nodes), origin: map[int]origin{}}
	t.differentiate(outputs)
	for _, i := range t.corruptedViews() {
		if i >= t.certain { // the gradient of a view is a view, so it is the first that must change
			if t.origin[i].isSum {
				continue
			}
			i = t.origin[i].node
		}
		if d.isView(i) {
			views = append(views, i)
		}
	}
	return views
}

// tape is a graph with its gradient nodes.
type tape struct {
	draft *Draft
	// certain is how many of the nodes are in the graph. The rest are only what G.Grad may add.
	certain int
	// origin tells which of the rest come together.
	origin map[int]origin
}

// origin is the step of backprop that makes a node: adding up the terms of a node's gradient, or
// calling that node's SymDiff.
type origin struct {
	node  int
	isSum bool
}

// differentiate backpropagates from the outputs to every variable.
func (t *tape) differentiate(outputs []int) {
	d := t.draft
	order := d.order()
	varies := d.varyingWithVariables(order)
	next := t.certain
	attributeNewNodes := func(step origin) {
		for ; next < len(d.nodes); next++ {
			t.origin[next] = step
		}
	}
	terms := map[int][]int{}
	for _, i := range outputs {
		terms[i] = []int{d.addVariable(i)}
	}
	// Where a step fails, so would a G.Grad that came this way.
	for _, i := range slices.Backward(order) {
		if !varies[i] || len(terms[i]) == 0 {
			continue
		}
		sum, err := d.sumOf(terms[i])
		attributeNewNodes(origin{node: i, isSum: true})
		if err != nil {
			continue
		}
		d.derivs[i] = sum
		if !d.isOp(i) {
			continue
		}
		shares, _ := d.termsOf(i, sum)
		attributeNewNodes(origin{node: i})
		for k, share := range shares {
			if share != graph.None {
				operand := d.nodes[i].Operands[k]
				terms[operand] = append(terms[operand], share)
			}
		}
	}
}

// together reports whether node j is sure to be in the graph if node i is.
func (t *tape) together(i, j int) bool {
	if j < t.certain {
		return true
	}
	return i >= t.certain && t.origin[i] == t.origin[j]
}

// corruptedViews returns the views of each block of memory that may be overwritten too soon.
func (t *tape) corruptedViews() (corrupted []int) {
	order := t.draft.order()
	owner := make([]int, len(t.draft.nodes)) // of each node's memory
	viewsOf := map[int][]int{}
	for _, i := range order {
		owner[i] = i
		if t.draft.isView(i) {
			owner[i] = owner[t.draft.nodes[i].Operands[0]]
			viewsOf[owner[i]] = append(viewsOf[owner[i]], i)
		}
	}
	s := newSchedule(t, order)
	for base, views := range viewsOf {
		if s.overwritesTooSoon(append([]int{base}, views...)) {
			corrupted = append(corrupted, views...)
		}
	}
	return corrupted
}

// schedule is when the machine runs each node of a tape, and how long it needs each value.
type schedule struct {
	tape    *tape
	time    []int
	readers [][]int // in the order of time
	// kept marks the nodes that the machine never writes over by their own name: the leaves, and
	// the gradients of variables.
	kept []bool
	// useful marks the nodes whose value matters. G.Grad also makes the gradients of constants and
	// of data, which nothing reads.
	useful []bool
}

func newSchedule(t *tape, order []int) *schedule {
	d := t.draft
	s := &schedule{
		tape:    t,
		time:    make([]int, len(d.nodes)),
		readers: make([][]int, len(d.nodes)),
		kept:    make([]bool, len(d.nodes)),
		useful:  make([]bool, len(d.nodes)),
	}
	for now, i := range order {
		s.time[i] = now
		for _, operand := range d.nodes[i].Operands {
			s.readers[operand] = append(s.readers[operand], i)
		}
		if d.isOp(i) {
			continue
		}
		if i < t.certain {
			s.kept[i] = true
		}
		if d.derivs[i] != graph.None {
			s.kept[d.derivs[i]] = true
		}
	}
	for _, i := range slices.Backward(order) {
		s.useful[i] = s.kept[i] || s.isResult(i) || anyMarked(s.useful, s.readers[i])
	}
	return s
}

// isResult reports whether node i is one of the user's that none of theirs reads.
func (s *schedule) isResult(i int) bool {
	isUsers := func(j int) bool { return j < s.tape.certain && !s.tape.draft.isTerm[j] }
	return isUsers(i) && !slices.ContainsFunc(s.readers[i], isUsers)
}

// overwritesTooSoon reports whether one of some nodes that share memory may be written over while
// another of them is still needed.
func (s *schedule) overwritesTooSoon(members []int) bool {
	// A write is to one member, so only the two that are needed longest matter.
	longest := graph.None
	latest, secondLatest := -1, -1
	for _, m := range members {
		until := s.neededUntil(m)
		if until > latest {
			longest = m
			secondLatest = latest
			latest = until
		} else {
			secondLatest = max(secondLatest, until)
		}
	}
	for _, m := range members {
		othersUntil := latest
		if m == longest {
			othersUntil = secondLatest
		}
		writer := s.firstWriter(m)
		if writer != graph.None && s.time[writer] < othersUntil {
			return true
		}
	}
	return false
}

// neededUntil returns the time of the last read of node m's elements that matters, or -1. Any read
// in place does, because it would corrupt the result that an earlier one left there.
func (s *schedule) neededUntil(m int) int {
	if s.kept[m] || s.isResult(m) {
		return math.MaxInt // the user reads it after the run
	}
	for _, reader := range slices.Backward(s.readers[m]) {
		usesElements := s.useful[reader] && adapter.KindOf(s.tape.draft.nodes[reader].Op) != adapter.OpSize
		if usesElements || s.writesOver(reader, m) {
			return s.time[reader]
		}
	}
	return -1
}

// firstWriter returns the first of m's readers that may be its last and write over it, or None.
func (s *schedule) firstWriter(m int) int {
	if s.kept[m] && m < s.tape.certain {
		return graph.None
	}
	readers := s.readers[m]
	for k, reader := range readers {
		mayBeLast := k == len(readers)-1 || !s.tape.together(reader, readers[k+1])
		if mayBeLast && s.writesOver(reader, m) {
			return reader
		}
	}
	return graph.None
}

// writesOver reports whether reader puts its result in m's memory, if it is m's last reader.
func (s *schedule) writesOver(reader, m int) bool {
	n := &s.tape.draft.nodes[reader]
	target := adapter.WritesOver(n.Op)
	return target >= 0 && target < len(n.Operands) && n.Operands[target] == m
}
