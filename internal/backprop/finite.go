package backprop

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// FirstNonFinite says, in whole sentences, which op first made the NaN or infinity in a program's
// gradients, forward or backward, with the element and the operands. It returns "" if the
// gradients are finite, or cannot be formed.
func FirstNonFinite(ctx context.Context, p *graph.Program, job Job) string {
	base, err := p.Evaluate(ctx)
	if err != nil {
		return ""
	}
	for _, out := range p.Outputs {
		if out != graph.None && !values.IsFinite(base[out]) {
			return "Its origin: " + p.Origin(base, out) + "."
		}
	}
	t, err := TraceOps(ctx, p, job, base)
	if err != nil {
		return ""
	}
	for _, i := range p.FloatInputs() {
		if reader, _ := t.spoiler(p, i); reader != graph.None {
			return t.Origin(p, base, i)
		}
	}
	return ""
}

// Source returns the op that made the NaN or the infinity in node i's gradient, or graph.None.
func (t *Trace) Source(p *graph.Program, i int) int {
	_, reader, _ := t.follow(p, i)
	return reader
}

// follow leads from node i towards the outputs, to the op that gave an operand a gradient that is
// not finite where its own upstream was.
func (t *Trace) follow(p *graph.Program, i int) (operand, reader int, grad []float64) {
	reader, grad = t.spoiler(p, i)
	if reader != graph.None && p.Nodes[reader].Source(t.Ops[reader].Upstream, len(grad), values.LeastFinite(grad)) >= 0 {
		return t.follow(p, reader)
	}
	return i, reader, grad
}

// Origin gives the account of node i, whose gradient is not finite.
func (t *Trace) Origin(p *graph.Program, base []G.Value, i int) string {
	i, reader, grad := t.follow(p, i)
	if reader == graph.None {
		return fmt.Sprintf("Its origin: the gradients that the readers of %s give it are each finite, but their sum in the backward pass is not.", p.Nodes[i].Mention())
	}
	n, at, upstream := &p.Nodes[reader], values.LeastFinite(grad), t.Ops[reader].Upstream
	account := fmt.Sprintf("Its origin: the gradient of %s gives %s %v%s in the backward pass, where %s and the upstream gradient %s.",
		n.WithOp(), p.Nodes[i].Mention(), grad[at], p.Nodes[i].At(at),
		p.OperandValues(base, reader, len(grad), at), n.Excerpt(n.Form.New(upstream), len(grad), at))
	// An infinity that the forward pass absorbed, as 1/Inf does, comes back in the gradient.
	for _, j := range append(slices.Clone(n.Operands), reader) {
		if n.Source(values.Floats(base[j]), len(grad), at) >= 0 {
			return account + " Before that, " + p.Origin(base, j) + "."
		}
	}
	return account
}

// spoiler returns a reader of node i that gives it a gradient that is not finite, and that
// gradient; or graph.None.
func (t *Trace) spoiler(p *graph.Program, i int) (reader int, grad []float64) {
	for reader := len(p.Nodes) - 1; reader > i; reader-- {
		for k, operand := range p.Nodes[reader].Operands {
			if op := t.Ops[reader]; operand == i && op.Upstream != nil && values.FirstNonFinite(op.Given[k]) >= 0 {
				return reader, op.Given[k]
			}
		}
	}
	return graph.None, nil
}
