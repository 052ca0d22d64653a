package replay

import (
	"context"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

const (
	// An op that may be random is run again until it has handled steadyElements elements in the same way,
	// which a random one does not do by chance, but at most maxSteadyRuns times.
	steadyElements = 4096
	maxSteadyRuns  = 24
	// steadyUlps is how far two runs may differ, in units in the last place of the largest result.
	// A parallel sum may add in another order each time.
	steadyUlps = 64
)

// Unsteady returns the first of p's nodes whose result changes from run to run by more than
// rounding, or graph.None. base is the result of p.Evaluate.
func Unsteady(ctx context.Context, p *graph.Program, base []G.Value) (node int, err error) {
	for node := range p.Nodes {
		n := &p.Nodes[node]
		if n.Kind != graph.Apply || isTrusted(n) {
			continue
		}
		want := values.Floats(base[node])
		tolerance := steadyUlps * precisionOf(n.Form.Dtype).eps * vec.Largest(want)
		run := n.Func()
		elements := len(want)
		for _, source := range n.Operands { // a loss sums what it does to each
			elements = max(elements, p.Nodes[source].Form.Size())
		}
		for range min(maxSteadyRuns, 1+steadyElements/elements) {
			if ctx.Err() != nil {
				return graph.None, ctx.Err()
			}
			got, err := run(cloneOperands(n, base))
			if failure.IsPanic(err) {
				return node, n.Crashed("forward", err)
			}
			if err != nil || !allWithin(values.Floats(got), want, tolerance) {
				return node, nil
			}
		}
	}
	return graph.None, nil
}

// cloneOperands returns copies of a node's operands, which its op may overwrite.
func cloneOperands(n *graph.Node, base []G.Value) []G.Value {
	operands := make([]G.Value, len(n.Operands))
	for operand, source := range n.Operands {
		operands[operand] = values.Clone(base[source])
	}
	return operands
}

// allWithin reports whether a and b have the same length, and differ nowhere by more than a tolerance.
// A difference of NaN, as between two infinities, does not count.
func allWithin(a, b []float64, tolerance float64) bool {
	return slices.EqualFunc(a, b, func(x, y float64) bool {
		differs := math.Abs(x-y) > tolerance
		return !differs
	})
}
