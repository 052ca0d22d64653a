// Package replay computes how a program's outputs change when an input changes.
//
// It carries changes, not values: each op turns the changes in its operands
// into the change in its result, in float64, about the values that the op saw
// in the user's dtype. So a float32 graph is replayed on the branches that it
// really took. For Gorgonia's own ops the change is formed without subtracting
// nearly equal numbers, so it is as exact for a tiny step as for a large one.
// Any other op is opaque: it is run on the moved operands, and its rounding is
// measured.
package replay

import (
	"context"
	"math"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Replay is a program, its values at one point, and its outputs' weights.
type Replay struct {
	// Generic keeps Gorgonia's comparisons and maxima on the branch that they
	// took, even where they are exactly tied.
	Generic bool

	ctx     context.Context
	program *graph.Program
	base    []G.Value
	weights [][]float64
	seed    draw.Seed

	floats  [][]float64 // base, widened; filled as kernels need it
	varies  []bool
	kernels []kernel

	foreign sync.Mutex // held while an op runs that is not known to be stateless
	mu      sync.Mutex // guards crash
	crash   error
}

// New prepares the replay of p at base, the result of p.Evaluate.
func New(ctx context.Context, p *graph.Program, base []G.Value, weights [][]float64, seed draw.Seed) *Replay {
	r := &Replay{
		ctx: ctx, program: p, base: base, weights: weights, seed: seed.Sub(draw.ForProbes),
		floats: make([][]float64, len(base)), varies: p.Between(p.FloatInputs()...), kernels: make([]kernel, len(base)),
	}
	for i := range p.Nodes {
		if r.varies[i] && p.Nodes[i].Kind == graph.Apply && ctx.Err() == nil {
			r.kernels[i] = r.newKernel(i)
		}
	}
	return r
}

// at returns node i's value in float64. It is for use while r is being made.
func (r *Replay) at(i int) []float64 {
	if r.floats[i] == nil {
		r.floats[i] = values.Floats(r.base[i])
	}
	return r.floats[i]
}

// Crash returns the first panic of an op at a moved point, if there was one.
func (r *Replay) Crash() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.crash
}

// Narrow returns the nodes whose ops could not be run in float64.
func (r *Replay) Narrow() (nodes []int) {
	for i, k := range r.kernels {
		if o, ok := k.(*opaque); ok && o.narrow {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// OnKink returns the elements of node i's result that sit on a kink and that a
// gradient is claimed through. It is nil for an op that claims none.
func (r *Replay) OnKink(i int) []int {
	if k, ok := r.kernels[i].(interface{ onKink() []int }); ok {
		return k.onKink()
	}
	return nil
}

// Unsteady runs again, up to some times, the ops that may be random. It returns
// the first whose result changes by more than rounding, or graph.None.
func (r *Replay) Unsteady(times int) int {
	for i := range r.program.Nodes {
		n := &r.program.Nodes[i]
		if n.Kind != graph.Apply || graph.Trusted(n.Op) {
			continue
		}
		want, run := values.Floats(r.base[i]), n.Func()
		limit := 64 * epsOf(n.Form.Dtype) * largest(want)
		// A large result that is random does not repeat by chance.
		for range max(1, min(times, 4096*times/len(want)/16)) {
			if r.ctx.Err() != nil {
				return graph.None
			}
			operands := make([]G.Value, len(n.Operands))
			for k, operand := range n.Operands {
				operands[k] = values.Clone(r.base[operand])
			}
			got, err := run(operands)
			if err != nil {
				r.recordCrash(n, err)
			}
			if err != nil || !slices.EqualFunc(values.Floats(got), want, func(a, b float64) bool { return !(math.Abs(a-b) > limit) }) {
				return i
			}
		}
	}
	return graph.None
}

func epsOf(dt tensor.Dtype) float64 {
	if dt == tensor.Float32 {
		return 0x1p-23
	}
	return 0x1p-52
}

// largest returns the largest finite size in x.
func largest(x []float64) (m float64) {
	for _, v := range x {
		if a := math.Abs(v); a > m && a <= math.MaxFloat64 {
			m = a
		}
	}
	return m
}
