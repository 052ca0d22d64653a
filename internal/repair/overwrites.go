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
//
// Which reader is the last depends on the machine. One that is made of a subgraph, to predict or to
// validate, runs only some nodes and all that they read. So a view is safe only if it is in every
// such part of the graph.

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
	// origin tells which step made each of the rest.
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
	// earliest holds the first position among each node and all that read it, however indirectly. A
	// machine takes the nodes by position, each after its operands, so none runs the node sooner.
	earliest []int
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
		tape:     t,
		earliest: make([]int, len(d.nodes)),
		time:     make([]int, len(d.nodes)),
		readers:  make([][]int, len(d.nodes)),
		kept:     make([]bool, len(d.nodes)),
		useful:   make([]bool, len(d.nodes)),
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
		s.earliest[i] = i
		for _, reader := range s.readers[i] {
			s.earliest[i] = min(s.earliest[i], s.earliest[reader])
		}
	}
	return s
}

// isUsers reports whether node i is in the graph, and no term of a gradient.
func (s *schedule) isUsers(i int) bool { return i < s.tape.certain && !s.tape.draft.isTerm[i] }

// isResult reports whether node i is one of the user's that none of theirs reads.
func (s *schedule) isResult(i int) bool {
	return s.isUsers(i) && !slices.ContainsFunc(s.readers[i], s.isUsers)
}

// write is an op that puts its result in the memory of one of its operands, if that has no later reader.
type write struct {
	op, over int
	// laterReaders are sure to read the operand after the op. A machine that runs one is safe.
	laterReaders []int
}

// overwritesTooSoon reports whether some machine may write over one of some nodes that share memory
// while another of them is still needed.
func (s *schedule) overwritesTooSoon(members []int) bool {
	for _, m := range members {
		if s.kept[m] && m < s.tape.certain {
			continue
		}
		for _, reader := range s.readers[m] {
			if !s.writesOver(reader, m) {
				continue
			}
			w := write{op: reader, over: m, laterReaders: s.readersAfter(m, reader)}
			if slices.ContainsFunc(members, func(other int) bool { return other != m && s.corrupts(w, other) }) {
				return true
			}
		}
	}
	return false
}

// readersAfter returns the readers of m that every machine runs after op.
func (s *schedule) readersAfter(m, op int) []int {
	return slices.DeleteFunc(slices.Clone(s.readers[m]), func(reader int) bool { return !s.isAlwaysBefore(op, reader) })
}

// corrupts reports whether some machine makes the write and then needs node m.
func (s *schedule) corrupts(w write, m int) bool {
	// The user reads a weight after any run, and may make a root of any node that the op does not need.
	isReadAfterTheRun := s.kept[m] || s.isResult(m) || (s.isUsers(m) && !s.dependsOn(w.op, m))
	if isReadAfterTheRun && !s.dependsOn(m, w.laterReaders...) {
		return true
	}
	for _, reader := range s.readers[m] {
		// Any read in place matters, because it would corrupt the result that the write left there.
		usesElements := s.useful[reader] && adapter.KindOf(s.tape.draft.nodes[reader].Op) != adapter.OpSize
		matters := usesElements || s.writesOver(reader, m)
		if !matters || reader == w.op || s.isAlwaysBefore(reader, w.op) {
			continue
		}
		if !s.dependsOn(reader, w.laterReaders...) {
			return true
		}
	}
	return false
}

// isAlwaysBefore reports whether every machine that runs both nodes runs i before j.
func (s *schedule) isAlwaysBefore(i, j int) bool {
	return s.time[i] < s.time[j] && (i < s.earliest[j] || s.dependsOn(j, i))
}

// dependsOn reports whether node i is one of some others, or needs the value of one.
func (s *schedule) dependsOn(i int, others ...int) bool {
	first := math.MaxInt
	for _, other := range others {
		first = min(first, s.time[other])
	}
	seen := map[int]bool{i: true}
	for queue := []int{i}; len(queue) > 0; queue = queue[1:] {
		if slices.Contains(others, queue[0]) {
			return true
		}
		for _, operand := range s.tape.draft.nodes[queue[0]].Operands {
			if !seen[operand] && s.time[operand] >= first {
				seen[operand] = true
				queue = append(queue, operand)
			}
		}
	}
	return false
}

// writesOver reports whether reader puts its result in m's memory, if it is m's last reader.
func (s *schedule) writesOver(reader, m int) bool {
	n := &s.tape.draft.nodes[reader]
	target := adapter.WritesOver(n.Op)
	return target >= 0 && target < len(n.Operands) && n.Operands[target] == m
}
