package replay

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// assignBuffers gives each stage a buffer for its change. It reuses that of an earlier stage which is no longer read.
func (sc *schedule) assignBuffers(nodes []graph.Node) {
	owner, lastRead := sc.lifetimes(nodes)
	var pool bufferPool
	freeAfter := make([][]int, len(sc.stages)) // the buffers that each stage is the last to read
	for i := range sc.stages {
		if owner[i] == i {
			st := &sc.stages[i]
			st.buffer = pool.take(st.size)
			freeAfter[lastRead[i]] = append(freeAfter[lastRead[i]], st.buffer)
		}
		for _, buffer := range freeAfter[i] {
			pool.release(buffer)
		}
	}
	sc.bufferSizes = pool.sizes
}

// lifetimes returns, for each stage, the stage that owns the buffer of its change, and for each owner
// the last stage that reads that buffer. An identity owns none, since it passes its operand's on.
func (sc *schedule) lifetimes(nodes []graph.Node) (owner, lastRead []int) {
	owner = make([]int, len(sc.stages))
	lastRead = make([]int, len(sc.stages))
	for i, st := range sc.stages {
		owner[i] = i
		lastRead[i] = i
		_, isIdentity := st.kernel.(identity)
		for _, source := range nodes[st.node].Operands {
			from := sc.stageOf[source]
			if from == graph.None {
				continue
			}
			lastRead[owner[from]] = i
			if isIdentity {
				owner[i] = owner[from]
			}
		}
	}
	return owner, lastRead
}

// bufferPool numbers the buffers of a schedule, and finds how large each must be.
type bufferPool struct {
	sizes []int // by buffer
	free  []int // the buffers that are not in use, from the smallest up
}

// take returns the smallest free buffer that holds size elements. If none does it grows the largest,
// and if none is free it adds one.
func (p *bufferPool) take(size int) (buffer int) {
	if len(p.free) == 0 {
		p.sizes = append(p.sizes, size)
		return len(p.sizes) - 1
	}
	rank := min(p.countSmaller(size), len(p.free)-1)
	buffer = p.free[rank]
	p.free = slices.Delete(p.free, rank, rank+1)
	p.sizes[buffer] = max(p.sizes[buffer], size)
	return buffer
}

func (p *bufferPool) release(buffer int) {
	p.free = slices.Insert(p.free, p.countSmaller(p.sizes[buffer]), buffer)
}

// countSmaller returns the number of free buffers that are smaller than size.
func (p *bufferPool) countSmaller(size int) int {
	count, _ := slices.BinarySearchFunc(p.free, size, func(buffer, size int) int { return p.sizes[buffer] - size })
	return count
}

// resize makes a buffer n elements long, and returns it. Its contents are arbitrary.
func resize[T float32 | float64](buffer *[]T, n int) []T {
	if cap(*buffer) < n {
		*buffer = make([]T, n)
	}
	return (*buffer)[:n]
}

// stepBuffers is the memory that a step reuses from one op to the next.
type stepBuffers struct {
	result  *[]float64 // for Step.Out, which outlives the step
	bounds  []float64  // for Step.ErrorBounds
	scratch []float64

	// For a product of matrices in float32.
	factor32 []float32
	result32 []float32
}
