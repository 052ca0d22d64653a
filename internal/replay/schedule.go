package replay

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// schedule is the order of a walk, and the buffers that it needs.
type schedule struct {
	stages []stage
	slots  []int // the size of each buffer, which serves one node after another
	first  []int // for each input, its stage, or graph.None if it reaches no output
	// For each stage, about the nanoseconds of a walk from it on: if all elements have changed
	// before it, and if only one has.
	dense, sparse []float64
}

// stage is one node that varies.
type stage struct {
	node, size, slot int
	kernel           kernel      // nil for an input
	weights          [][]float64 // of each output that it is
}

// plan puts each input just before its first reader, so that its change need not exist sooner.
func (r *Replay) plan() {
	nodes := r.program.Nodes
	r.first = slices.Repeat([]int{graph.None}, len(nodes))
	add := func(i int) {
		if r.varies[i] && r.first[i] == graph.None {
			r.first[i], r.stages = len(r.stages), append(r.stages, stage{node: i, size: nodes[i].Form.Size(), kernel: r.kernels[i]})
		}
	}
	for i := range nodes {
		if r.kernels[i] != nil {
			for _, operand := range nodes[i].Operands {
				add(operand)
			}
			add(i)
		}
	}
	for k, i := range r.program.Outputs {
		if i != graph.None && r.varies[i] && r.weights[k] != nil {
			add(i)
			r.stages[r.first[i]].weights = append(r.stages[r.first[i]].weights, r.weights[k])
		}
	}
	r.assignSlots()
	r.estimateWork()
}

func (r *Replay) estimateWork() {
	r.dense, r.sparse = make([]float64, len(r.stages)+1), make([]float64, len(r.stages)+1)
	for s, st := range slices.Backward(r.stages) {
		r.dense[s], r.sparse[s] = r.dense[s+1], r.sparse[s+1]+perStage
		if st.kernel != nil {
			r.dense[s] += st.kernel.cost()
		}
		switch k := st.kernel.(type) {
		case nil, identity, total:
		case *matMul: // one element changes one row or column
			r.sparse[s] = r.dense[s+1] + perStage + float64(st.size)
		case *pointwise:
			if k.spreads() {
				r.sparse[s] = r.dense[s]
			}
		default:
			r.sparse[s] = r.dense[s]
		}
	}
}

// assignSlots lets a node use the buffer of an earlier one that is no longer read.
func (r *Replay) assignSlots() {
	holder, lastRead := make([]int, len(r.stages)), make([]int, len(r.stages))
	for s, st := range r.stages {
		holder[s], lastRead[s] = s, s
		for _, operand := range r.program.Nodes[st.node].Operands {
			if from := r.first[operand]; from != graph.None {
				if lastRead[holder[from]] = s; st.kernel == (identity{}) {
					holder[s] = holder[from]
				}
			}
		}
	}
	var free []int // by size
	bySize := func(slot, size int) int { return r.slots[slot] - size }
	ending := make([][]int, len(r.stages))
	for s := range r.stages {
		if st := &r.stages[s]; holder[s] == s {
			if len(free) == 0 {
				free, r.slots = append(free, len(r.slots)), append(r.slots, 0)
			}
			at, _ := slices.BinarySearchFunc(free, st.size, bySize)
			at = min(at, len(free)-1)
			st.slot = free[at]
			free = slices.Delete(free, at, at+1)
			r.slots[st.slot], ending[lastRead[s]] = max(r.slots[st.slot], st.size), append(ending[lastRead[s]], st.slot)
		}
		for _, slot := range ending[s] {
			at, _ := slices.BinarySearchFunc(free, r.slots[slot], bySize)
			free = slices.Insert(free, at, slot)
		}
	}
}

// Work returns about the nanoseconds of a walk in which one element of an input node moves.
func (r *Replay) Work(input int) float64 {
	if r.first[input] == graph.None {
		return 0
	}
	return r.sparse[r.first[input]]
}

// FullWork returns about the nanoseconds of a walk in which everything moves.
func (r *Replay) FullWork() float64 { return r.dense[0] }
