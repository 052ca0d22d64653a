// Package replay computes how a program's outputs change when its inputs change a little.
//
// It carries changes, not values: each op turns the changes in its operands into the change
// in its result, per unit of step, in float64 and about the values that the op saw in the
// user's dtype. So a float32 graph is replayed on the branches that it really took, and no
// step of one op has to suit another.
//
// A kernel is what does this for one op. Gorgonia's common ops have exact kernels, each used only where
// it gives the op's own result to rounding (choose.go). Any other op is custom, and is differenced: it is
// run on moved operands, and its changes come with error bounds (custom.go). No op's gradient is ever used.
//
// A walk applies the kernels in order, for one direction in the inputs (walk.go). On its way it can meet
// a kink, where a result has two different slopes, as |x| has at 0; a tie, which is a kink between equal
// elements, as in a maximum; or a jump, where a result has no slope (jump.go).
package replay

import (
	"context"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// minParallelElements is the number of elements in a program above which its kernels are built in parallel.
const minParallelElements = 1 << 14

// Replay is a program, its values at one point, and its outputs' weights. It is safe for
// concurrent use.
type Replay struct {
	runner  *runner
	program *graph.Program
	weights [][]float64 // by output
	seed    draw.Seed

	// These are indexed by node.
	base     []G.Value
	float64s []func() []float64 // base, converted on first use
	varies   []bool             // the node lies between the inputs and the outputs
	kernels  []kernel           // nil for an input, and for a node that does not vary

	gatherMaps sync.Map // the maps of elements, which gathers that are alike share
	schedule   schedule
}

// Goals are the relative errors at which the differences of an op are precise enough, if the user runs
// it in float64 (Double) and in float32 (Single).
type Goals struct{ Double, Single float64 }

// New prepares the replay of p at base, the result of p.Evaluate.
func New(
	ctx context.Context, p *graph.Program, base []G.Value, weights [][]float64, seed draw.Seed, goals Goals,
) *Replay {
	r := newReplay(&runner{ctx: ctx, goals: goals}, p, base, weights, seed)
	elements := 0
	for node := range p.Nodes {
		elements += r.sizeOf(node)
	}
	buildKernel := func(node int) {
		if r.varies[node] && p.Nodes[node].Kind == graph.Apply && ctx.Err() == nil {
			r.kernels[node] = r.newKernel(node)
		}
	}
	parallel.For(len(p.Nodes), elements > minParallelElements, func() func(int) { return buildKernel })
	r.schedule = r.newSchedule()
	return r
}

// Alone returns the replay of p, which holds only one node's op. It reuses that node's kernel.
func (r *Replay) Alone(node int, p *graph.Program, base []G.Value, weights [][]float64) *Replay {
	alone := newReplay(r.runner, p, base, weights, r.seed)
	alone.kernels[p.Outputs[0]] = r.kernels[node]
	alone.schedule = alone.newSchedule()
	return alone
}

// newReplay returns a replay that has no kernels and no schedule yet.
func newReplay(run *runner, p *graph.Program, base []G.Value, weights [][]float64, seed draw.Seed) *Replay {
	r := &Replay{
		runner:   run,
		program:  p,
		weights:  weights,
		seed:     seed.Sub(draw.ForProbes),
		base:     base,
		float64s: make([]func() []float64, len(base)),
		varies:   p.Between(p.FloatInputs()...),
		kernels:  make([]kernel, len(base)),
	}
	for node, v := range base {
		r.float64s[node] = sync.OnceValue(func() []float64 { return values.Floats(v) })
	}
	return r
}

func (r *Replay) operandsOf(node int) []int { return r.program.Nodes[node].Operands }
func (r *Replay) sizeOf(node int) int       { return r.program.Nodes[node].Form.Size() }

// numbers returns a node's value in its own precision, which saves the copy that Floats may make.
func (r *Replay) numbers(node int) values.Numbers { return values.NumbersOf(r.base[node]) }

// Floats returns a node's value in float64. It must not be changed.
func (r *Replay) Floats(node int) []float64 { return r.float64s[node]() }

// Element returns one element of a node's value.
func (r *Replay) Element(node, position int) float64 { return r.numbers(node).At(position) }

// Varies marks the nodes between the inputs and the outputs. It must not be changed.
func (r *Replay) Varies() []bool { return r.varies }

// Custom reports whether a node's op is differenced.
func (r *Replay) Custom(node int) bool { return customOf(r.kernels[node]) != nil }

// Elementwise reports whether each of a node's results depends only on the elements at its own position.
func (r *Replay) Elementwise(node int) bool { return r.elementwiseKernel(node) != nil }

// Widened reports whether a node's op is differenced in float64, though the user runs it in float32.
func (r *Replay) Widened(node int) bool {
	op := customOf(r.kernels[node])
	return op != nil && op.userFloat32 && !op.runsInFloat32
}

// Float32Nodes returns the nodes whose ops had to be differenced in float32.
func (r *Replay) Float32Nodes() (nodes []int) {
	for node, k := range r.kernels {
		op := customOf(k)
		if op != nil && op.runsInFloat32 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// HasMixingOp reports whether some op is differenced along each direction, as one that mixes
// its elements is. Such an op can have a kink that no single element shows.
func (r *Replay) HasMixingOp() bool {
	return slices.ContainsFunc(r.kernels, func(k kernel) bool {
		_, isMixing := k.(*mixing)
		return isMixing
	})
}

// Ties returns the results of a node that sit where several of its operands' elements are
// tied, so that one direction cannot show whether its gradient there is a subgradient.
func (r *Replay) Ties(node int) []int {
	k, ok := r.kernels[node].(kernelWithTies)
	if !ok {
		return nil
	}
	return k.tiedResults()
}

// Masked reports whether a node's value holds elements that are not finite, as a mask of −Inf does.
func (r *Replay) Masked(node int) bool { return !r.numbers(node).Finite() }

// HoldMasked clears the elements of a change in a node where its value is not finite.
func (r *Replay) HoldMasked(node int, change []float64) {
	x := r.numbers(node)
	for position := range change {
		if !vec.Finite(x.At(position)) {
			change[position] = 0
		}
	}
}

// Crash returns the first panic of an op at a moved point, if there was one.
func (r *Replay) Crash() error {
	err := r.runner.crash.Load()
	if err == nil {
		return nil
	}
	return *err
}

// Exclusively calls f while the replay runs no op that may hold state.
func (r *Replay) Exclusively(f func()) {
	r.runner.untrusted.Lock()
	defer r.runner.untrusted.Unlock()
	f()
}
