// Package replay computes how a program's outputs change when its inputs change a little.
//
// It carries changes, not values: each op turns the changes in its operands into the change
// in its result, per unit of step, in float64 and about the values that the op saw in the
// user's dtype. So a float32 graph is replayed on the branches that it really took, and no
// step of one op has to suit another.
//
// Gorgonia's common ops have exact kernels, each used only where it gives the op's own result
// to rounding. Any other op is differenced: it is run on moved operands, and its changes come
// with error bounds. No op's gradient is ever used.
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

// Replay is a program, its values at one point, and its outputs' weights. It is safe for
// concurrent use.
type Replay struct {
	*runner
	program *graph.Program
	base    []G.Value
	weights [][]float64
	seed    draw.Seed

	varies  []bool // the nodes between the inputs and the outputs
	kernels []kernel
	widened []func() []float64
	indices sync.Map // the maps of gathers, which layers that are alike share

	schedule
}

// Goals are the relative errors at which the differences of an op are sharp enough, if the user runs
// it in float64 and in float32.
type Goals struct{ Double, Single float64 }

// New prepares the replay of p at base, the result of p.Evaluate.
func New(ctx context.Context, p *graph.Program, base []G.Value, weights [][]float64, seed draw.Seed, goals Goals) *Replay {
	r := newReplay(&runner{ctx: ctx, goals: goals}, p, base, weights, seed)
	size := 0
	for i := range p.Nodes {
		size += p.Nodes[i].Form.Size()
	}
	parallel.For(len(p.Nodes), size > 1<<14, func() func(int) {
		return func(i int) {
			if r.varies[i] && p.Nodes[i].Kind == graph.Apply && ctx.Err() == nil {
				r.kernels[i] = r.newKernel(i)
			}
		}
	})
	r.plan()
	return r
}

// Alone returns the replay of p, which is node i's op alone, with what is known of that op.
func (r *Replay) Alone(i int, p *graph.Program, base []G.Value, weights [][]float64) *Replay {
	alone := newReplay(r.runner, p, base, weights, r.seed)
	alone.kernels[p.Outputs[0]] = r.kernels[i]
	alone.plan()
	return alone
}

func newReplay(run *runner, p *graph.Program, base []G.Value, weights [][]float64, seed draw.Seed) *Replay {
	r := &Replay{
		runner: run, program: p, base: base, weights: weights, seed: seed.Sub(draw.ForProbes),
		varies: p.Between(p.FloatInputs()...), kernels: make([]kernel, len(base)), widened: make([]func() []float64, len(base)),
	}
	for i, v := range base {
		r.widened[i] = sync.OnceValue(func() []float64 { return values.Floats(v) })
	}
	return r
}

// at returns node i's value in float64.
func (r *Replay) at(i int) []float64 { return r.widened[i]() }

// Varies marks the nodes between the inputs and the outputs. It must not be changed.
func (r *Replay) Varies() []bool { return r.varies }

// Custom reports whether node i's op is differenced.
func (r *Replay) Custom(i int) bool { return customOf(r.kernels[i]) != nil }

// Floats returns node i's value in float64. It must not be changed.
func (r *Replay) Floats(i int) []float64 { return r.at(i) }

// Narrow returns the nodes whose ops had to be differenced in float32.
func (r *Replay) Narrow() (nodes []int) {
	for i, k := range r.kernels {
		if op := customOf(k); op != nil && op.narrow {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// HasBlackBox reports whether some op is differenced along each direction, as one that mixes
// its elements is. Such an op can have a kink that no single element shows.
func (r *Replay) HasBlackBox() bool {
	return slices.ContainsFunc(r.kernels, func(k kernel) bool { _, ok := k.(*mixing); return ok })
}

// Ties returns the results of node i that sit where several of its operands' elements are
// tied, so that one direction cannot show whether its gradient there is a subgradient.
func (r *Replay) Ties(i int) []int {
	if k, ok := r.kernels[i].(interface{ tied() []int }); ok {
		return k.tied()
	}
	return nil
}

// Element returns one element of node i's value.
func (r *Replay) Element(i, position int) float64 { return r.numbers(i).At(position) }

// Masked reports whether node i's value holds elements that are not finite.
func (r *Replay) Masked(i int) bool { return !r.numbers(i).Finite() }

// HoldMasked clears the elements of a change in node i where its value is not finite, as in a mask.
func (r *Replay) HoldMasked(i int, change []float64) {
	x := r.numbers(i)
	for j := range change {
		if !vec.Finite(x.At(j)) {
			change[j] = 0
		}
	}
}
