package replay

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// schedule is the order of a walk, and the buffers that it needs.
type schedule struct {
	stages []stage
	slots  int   // the buffers, of which each serves one node after another
	first  []int // for each node, the first stage that reads it or is it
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

func (r *Replay) plan() {
	nodes := r.program.Nodes
	stageOf, holder, lastRead := make([]int, len(nodes)), make([]int, len(nodes)), make([]int, len(nodes))
	r.first = make([]int, len(nodes))
	for i := range nodes {
		if holder[i], r.first[i] = i, graph.None; !r.varies[i] {
			continue
		}
		stageOf[i], lastRead[i] = len(r.stages), len(r.stages)
		r.stages = append(r.stages, stage{node: i, size: nodes[i].Form.Size(), kernel: r.kernels[i]})
		if _, ok := r.kernels[i].(identity); ok {
			holder[i] = holder[nodes[i].Operands[0]]
		}
		for _, operand := range nodes[i].Operands {
			if lastRead[holder[operand]] = stageOf[i]; r.first[operand] == graph.None {
				r.first[operand] = stageOf[i]
			}
		}
	}
	for k, i := range r.program.Outputs {
		if i != graph.None && r.varies[i] && r.weights[k] != nil {
			r.stages[stageOf[i]].weights, r.first[i] = append(r.stages[stageOf[i]].weights, r.weights[k]), stageOf[i]
		}
	}
	r.assignSlots(holder, lastRead)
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

// assignSlots lets a node use the buffer of an earlier one of its size that is no longer read.
func (r *Replay) assignSlots(holder, lastRead []int) {
	free, ending := map[int][]int{}, make([][]*stage, len(r.stages))
	for s := range r.stages {
		if st := &r.stages[s]; st.kernel != nil && holder[st.node] == st.node {
			if list := free[st.size]; len(list) > 0 {
				st.slot, free[st.size] = list[len(list)-1], list[:len(list)-1]
			} else {
				st.slot, r.slots = r.slots, r.slots+1
			}
			ending[lastRead[st.node]] = append(ending[lastRead[st.node]], st)
		}
		for _, done := range ending[s] {
			free[done.size] = append(free[done.size], done.slot)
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
