package replay

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// schedule is the order of a walk, and the buffers that it needs.
type schedule struct {
	stages      []stage
	stageOf     []int // by node; graph.None for one that a walk does not visit
	bufferSizes []int // each buffer serves one stage after another

	// For each stage, about the nanoseconds of a walk from it on: if all elements have changed
	// before it, and if only one has.
	denseCost  []float64
	sparseCost []float64
}

// stage is one node that varies.
type stage struct {
	node    int
	size    int         // the number of its elements
	buffer  int         // the one that holds its change
	kernel  kernel      // nil for an input
	weights [][]float64 // of each output that it is
}

// newSchedule orders the nodes that vary. It puts each input just before its first reader, so that its
// change need not exist sooner.
func (r *Replay) newSchedule() schedule {
	nodes := r.program.Nodes
	sc := schedule{stageOf: slices.Repeat([]int{graph.None}, len(nodes))}
	add := func(node int) {
		if !r.varies[node] || sc.stageOf[node] != graph.None {
			return
		}
		sc.stageOf[node] = len(sc.stages)
		sc.stages = append(sc.stages, stage{node: node, size: r.sizeOf(node), kernel: r.kernels[node]})
	}
	for node := range nodes {
		if r.kernels[node] == nil {
			continue
		}
		for _, source := range nodes[node].Operands {
			add(source)
		}
		add(node)
	}
	for output, node := range r.program.Outputs {
		if node == graph.None || !r.varies[node] || r.weights[output] == nil {
			continue
		}
		add(node) // an input may be an output, and have no reader
		st := &sc.stages[sc.stageOf[node]]
		st.weights = append(st.weights, r.weights[output])
	}
	sc.assignBuffers(nodes)
	sc.estimateCosts()
	return sc
}

// estimateCosts adds up the costs from the last stage back. A change in one element stays cheap until
// it reaches an op that spreads it.
func (sc *schedule) estimateCosts() {
	dense := make([]float64, len(sc.stages)+1)
	sparse := make([]float64, len(sc.stages)+1)
	for i, st := range slices.Backward(sc.stages) {
		dense[i] = dense[i+1]
		if st.kernel != nil {
			dense[i] += st.kernel.cost()
		}
		_, isMatMul := st.kernel.(*matMul)
		switch {
		case keepsSparse(st.kernel):
			sparse[i] = sparse[i+1] + costPerStage
		case isMatMul: // it computes only one row or column, but later stages see a whole matrix
			sparse[i] = dense[i+1] + costPerStage + float64(st.size)
		default:
			sparse[i] = dense[i]
		}
	}
	sc.denseCost = dense
	sc.sparseCost = sparse
}

// keepsSparse reports whether a kernel turns a change in one element into a change in one element.
func keepsSparse(k kernel) bool {
	switch k := k.(type) {
	case nil, identity, total:
		return true
	case *pointwise:
		return !slices.Contains(k.isBroadcast, true)
	}
	return false
}

// Work returns about the nanoseconds of a walk in which one element of an input node moves.
func (r *Replay) Work(input int) float64 {
	first := r.schedule.stageOf[input]
	if first == graph.None {
		return 0
	}
	return r.schedule.sparseCost[first]
}

// FeedsLargeMixingOp reports whether an input node reaches a large op that is differenced along each direction.
// Every walk from that input runs the op several times, and what a run costs is not known.
func (r *Replay) FeedsLargeMixingOp(input int) bool {
	var largeOps []int
	for node, k := range r.kernels {
		if k, isMixing := k.(*mixing); isMixing && k.op.operandElements() > smallOpElements {
			largeOps = append(largeOps, node)
		}
	}
	return len(largeOps) > 0 && r.program.Upstream(largeOps...)[input]
}

// FullWork returns about the nanoseconds of a walk in which everything moves.
func (r *Replay) FullWork() float64 { return r.schedule.denseCost[0] }
