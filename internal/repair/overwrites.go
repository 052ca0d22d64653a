package repair

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// The TapeMachine lets an elementwise op write over an operand that has no later reader. It
// does not know that a Reshape shares its operand's memory, so the other of the two may still
// be needed, or be a weight. This file finds those Reshapes by following the machine's order.

// spoiledViews returns the nodes that share memory in which a needed value is overwritten.
// If G.Grad has not been called, it allows for the nodes that any call might add.
func spoiledViews(d *graph.Draft, differentiated bool) []int {
	if !slices.ContainsFunc(d.Order(), func(i int) bool { return isView(&d.Nodes[i]) }) {
		return nil
	}
	var views []int
	if differentiated {
		views = (&tape{Draft: d, size: len(d.Nodes)}).spoiled()
	} else {
		for _, outputs := range likelyOutputs(d) {
			views = append(views, spoiledByBackprop(d, outputs)...)
		}
	}
	slices.Sort(views)
	return slices.Compact(views)
}

// mostCosts is how many scalar results are each tried as the cost, which keeps the time linear.
const mostCosts = 4

// likelyOutputs returns the sets of nodes that backprop may start from: each of the last few
// scalar results alone, all of them if there are more, and all results if none is a scalar.
func likelyOutputs(d *graph.Draft) (sets [][]int) {
	order := d.Order()
	varies, read := varyingWithVariables(d, order), make([]bool, len(d.Nodes))
	var results, scalars []int
	for _, i := range slices.Backward(order) {
		n := &d.Nodes[i]
		for _, operand := range n.Operands {
			read[operand] = read[operand] || varies[i]
		}
		if read[i] || !varies[i] || n.Kind != graph.Apply {
			continue
		}
		if results = append(results, i); n.Form.Scalar {
			scalars = append(scalars, i)
		}
	}
	if len(scalars) == 0 {
		return [][]int{results}
	}
	if sets = slices.Collect(slices.Chunk(scalars, 1)); len(sets) > mostCosts {
		return append(sets[:mostCosts], scalars)
	}
	return sets
}

func varyingWithVariables(d *graph.Draft, order []int) []bool {
	return varying(d, order, func(i int) bool { return d.Nodes[i].Kind == graph.Variable })
}

func spoiledByBackprop(d *graph.Draft, outputs []int) (views []int) {
	t := tape{Draft: d.Clone(), size: len(d.Nodes), origin: map[int]int{}}
	t.differentiate(outputs)
	for _, i := range t.spoiled() {
		if i >= t.size { // the gradient of a view is a view, so it is that which must change
			i = t.origin[i]
		}
		if i >= 0 && isView(&d.Nodes[i]) {
			views = append(views, i)
		}
	}
	return views
}

// isView reports whether n's result shares the memory of its first operand.
func isView(n *graph.Node) bool {
	if a := graph.AmendmentOf(n.Op); a != nil && a.Registered {
		return false
	}
	caller := graph.Caller(n.Op)
	return caller == "Reshape" || caller == "Concat" && len(n.Operands) == 1 && graph.AmendmentOf(n.Op) == nil
}

// tape is a graph with its gradient nodes. Those from size on are only what G.Grad may add.
type tape struct {
	*graph.Draft
	size int
	// origin tells which of those come together: it is the node whose SymDiff makes one, and
	// for a sum of terms a negative number of its own.
	origin map[int]int
}

// differentiate backpropagates from the outputs to every variable.
func (t *tape) differentiate(outputs []int) {
	order := t.Order()
	varies := varyingWithVariables(t.Draft, order)
	from := t.size
	made := func(origin int) {
		for ; from < len(t.Nodes); from++ {
			t.origin[from] = origin
		}
	}
	terms := map[int][]int{}
	for _, i := range outputs {
		terms[i] = []int{t.AddVariable(i)}
	}
	for _, i := range slices.Backward(order) {
		n := t.Nodes[i]
		if !varies[i] || len(terms[i]) == 0 {
			continue
		}
		// Where this fails, so would a G.Grad that came this way.
		sum, err := sumOf(t.Draft, terms[i])
		if made(-1 - i); err != nil {
			continue
		}
		if t.Derivs[i] = sum; n.Kind == graph.Apply {
			shares, _ := termsOf(t.Draft, i, sum)
			for k, share := range shares {
				if share != graph.None {
					terms[n.Operands[k]] = append(terms[n.Operands[k]], share)
				}
			}
			made(i)
		}
	}
}

// together reports whether node j is sure to be in the graph if node i is.
func (t *tape) together(i, j int) bool {
	return j < t.size || i >= t.size && t.origin[i] == t.origin[j]
}

// spoiled returns the views of each block of memory that may be overwritten too soon.
func (t *tape) spoiled() (views []int) {
	order := t.Order()
	time, readers := make([]int, len(t.Nodes)), make([][]int, len(t.Nodes))
	block, blocks := make([]int, len(t.Nodes)), map[int][]int{}
	for now, i := range order {
		n := &t.Nodes[i]
		time[i], block[i] = now, i
		for _, operand := range n.Operands {
			readers[operand] = append(readers[operand], i)
		}
		if isView(n) {
			block[i] = block[n.Operands[0]]
			blocks[block[i]] = append(blocks[block[i]], i)
		}
	}
	kept := t.keptToTheEnd(order)
	useful := t.useful(order, readers, kept)
	for base, list := range blocks {
		// Only the two members that are needed longest matter, since a write is to one member.
		longest, needed, next := graph.None, -1, -1
		members := append([]int{base}, list...)
		for _, m := range members {
			if until := t.neededUntil(m, readers[m], time, useful, kept[m]); until > needed {
				longest, needed, next = m, until, needed
			} else {
				next = max(next, until)
			}
		}
		if slices.ContainsFunc(members, func(m int) bool {
			w := t.firstWriter(m, readers[m], kept[m])
			return w != graph.None && (m != longest && time[w] < needed || time[w] < next)
		}) {
			views = append(views, list...)
		}
	}
	return views
}

// keptToTheEnd marks the nodes that the machine never writes over by their own name: the
// leaves, and the gradients of variables.
func (t *tape) keptToTheEnd(order []int) []bool {
	kept := make([]bool, len(t.Nodes))
	for _, i := range order {
		if t.Nodes[i].Kind == graph.Apply {
			continue
		}
		kept[i] = kept[i] || i < t.size
		if t.Derivs[i] != graph.None {
			kept[t.Derivs[i]] = true
		}
	}
	return kept
}

// useful marks the nodes whose value matters. G.Grad also makes the gradients of constants and
// of data, which nothing reads.
func (t *tape) useful(order []int, readers [][]int, kept []bool) []bool {
	useful := make([]bool, len(t.Nodes))
	for _, i := range slices.Backward(order) {
		useful[i] = kept[i] || t.isResult(i, readers[i]) || slices.ContainsFunc(readers[i], func(r int) bool { return useful[r] })
	}
	return useful
}

// isResult reports whether node i is one of the user's that none of theirs reads.
func (t *tape) isResult(i int, readers []int) bool {
	return i < t.size && !t.Terms[i] && !slices.ContainsFunc(readers, func(r int) bool { return r < t.size && !t.Terms[r] })
}

// neededUntil returns the time of the last read of node m's elements that matters, or -1. Any
// read in place does: it would spoil the result that an earlier one left there.
func (t *tape) neededUntil(m int, readers, time []int, useful []bool, kept bool) int {
	if kept || t.isResult(m, readers) {
		return math.MaxInt // the user reads it after the run
	}
	for _, r := range slices.Backward(readers) {
		if useful[r] && graph.Caller(t.Nodes[r].Op) != "SizeOf" || t.writesOver(r, m) {
			return time[r]
		}
	}
	return -1
}

// firstWriter returns the first of m's readers that may be its last and write over it.
func (t *tape) firstWriter(m int, readers []int, kept bool) int {
	if kept && (m < t.size || len(readers) == 0) {
		return graph.None
	}
	for k, r := range readers {
		if last := k == len(readers)-1 || !t.together(r, readers[k+1]); last && t.writesOver(r, m) {
			return r
		}
	}
	return graph.None
}

// writesOver reports whether node r puts its result in m's memory, if it is m's last reader.
func (t *tape) writesOver(r, m int) bool {
	n := &t.Nodes[r]
	target := graph.WritesOver(n.Op)
	return target >= 0 && target < len(n.Operands) && n.Operands[target] == m
}
