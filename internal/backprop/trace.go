package backprop

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Trace is what each op was given and gave back in one backward pass.
type Trace struct {
	Ops []OpTrace // for each node
	// Clobbers lists the nodes whose DoDiff changed the value of an operand.
	Clobbers []int
}

// OpTrace is one op's part in a backward pass. Its slices are shared, and must not be changed.
type OpTrace struct {
	// Upstream is nil if no gradient reached the node.
	Upstream []float64
	// Given holds the gradient for each operand, nil for none. On the LispMachine, a node that is
	// several operands of the op has their sum in the place of the first.
	Given [][]float64
	// Held is, on the LispMachine, the gradient that each operand had before, if that was not zero.
	Held [][]float64
	// Misshapen lists the operands that were given a gradient of another shape.
	Misshapen []int
}

// TraceOps runs a backward pass that keeps each op's part. base is the result of p.Evaluate.
func TraceOps(ctx context.Context, p *graph.Program, job Job, base []G.Value) (*Trace, error) {
	t := &Trace{Ops: make([]OpTrace, len(p.Nodes))}
	for i := range p.Nodes {
		operands := len(p.Nodes[i].Operands)
		t.Ops[i].Given = make([][]float64, operands)
		t.Ops[i].Held = make([][]float64, operands)
	}
	err := failure.Catch(func() error {
		if job.Lisp {
			_, err := runOnLisp(ctx, p, job, t)
			return err
		}
		return t.traceTape(ctx, p, job, base)
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}
