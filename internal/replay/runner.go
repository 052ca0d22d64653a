package replay

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// runner runs ops on moved operands.
type runner struct {
	ctx     context.Context
	goals   Goals
	foreign sync.Mutex // held while an op runs that is not known to be stateless
	crash   atomic.Pointer[error]
}

// Crash returns the first panic of an op at a moved point, if there was one.
func (r *runner) Crash() error {
	if err := r.crash.Load(); err != nil {
		return *err
	}
	return nil
}

// Exclusively calls f while the replay runs no op that may hold state.
func (r *runner) Exclusively(f func()) {
	r.foreign.Lock()
	defer r.foreign.Unlock()
	f()
}

func (r *runner) recordCrash(n *graph.Node, err error) {
	if failure.IsPanic(err) {
		err = n.Crashed("forward", err)
		r.crash.CompareAndSwap(nil, &err)
	}
}

// An op that may be random is run again until it has repeated steadyElements results, which a
// random one does not do by chance, or for steadyRuns runs.
const steadyElements, steadyRuns = 4096, 24

// Unsteady returns the first of p's nodes whose result changes from run to run by more than
// rounding, or graph.None. base is the result of p.Evaluate.
func Unsteady(ctx context.Context, p *graph.Program, base []G.Value) (node int, err error) {
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if n.Kind != graph.Apply || graph.Trusted(n.Op) {
			continue
		}
		want, run := values.Floats(base[i]), n.Func()
		limit := ulps * ulps * epsOf(n.Form.Dtype) * vec.Largest(want)
		for range min(steadyRuns, 1+steadyElements/len(want)) {
			if err := ctx.Err(); err != nil {
				return graph.None, err
			}
			operands := make([]G.Value, len(n.Operands))
			for k, operand := range n.Operands {
				operands[k] = values.Clone(base[operand])
			}
			got, err := run(operands)
			if failure.IsPanic(err) {
				return i, n.Crashed("forward", err)
			}
			if err != nil || !slices.EqualFunc(values.Floats(got), want, func(a, b float64) bool { return !(math.Abs(a-b) > limit) }) {
				return i, nil
			}
		}
	}
	return graph.None, nil
}
