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
	job.Trace = true
	run, err := Run(ctx, p, job)
	if err != nil {
		return ""
	}
	k := slices.IndexFunc(run.Grads, func(grad G.Value) bool { return grad != nil && !values.IsFinite(grad) })
	if k < 0 {
		return ""
	}
	t := trail{ctx: ctx, p: p, job: job, base: base, upstreams: run.Upstreams, varies: p.Between(p.FloatInputs()...)}
	return t.follow(p.Inputs[k])
}

// trail leads from a gradient that is not finite towards the outputs.
type trail struct {
	ctx             context.Context
	p               *graph.Program
	job             Job
	base, upstreams []G.Value
	varies          []bool
}

// follow gives the account of node i, whose gradient is not finite.
func (t *trail) follow(i int) string {
	reader, grad := t.spoiler(i)
	if reader == graph.None {
		return fmt.Sprintf("Its origin: the gradients that the readers of %s give it are each finite, but their sum in the backward pass is not.", t.p.Nodes[i].Mention())
	}
	n, at := &t.p.Nodes[reader], values.LeastFinite(grad)
	if n.Source(values.Floats(t.upstreams[reader]), len(grad), at) >= 0 {
		return t.follow(reader)
	}
	account := fmt.Sprintf("Its origin: the gradient of %s gives %s %v%s in the backward pass, where %s and the upstream gradient %s.",
		n.WithOp(), t.p.Nodes[i].Mention(), grad[at], t.p.Nodes[i].At(at),
		t.p.OperandValues(t.base, reader, len(grad), at), n.Excerpt(t.upstreams[reader], len(grad), at))
	// An infinity that the forward pass absorbed, as 1/Inf does, comes back in the gradient.
	for _, j := range append(slices.Clone(n.Operands), reader) {
		if n.Source(values.Floats(t.base[j]), len(grad), at) >= 0 {
			return account + " Before that, " + t.p.Origin(t.base, j) + "."
		}
	}
	return account
}

// spoiler returns a reader of node i that gives it a gradient that is not finite, and that
// gradient; or graph.None.
func (t *trail) spoiler(i int) (reader int, grad []float64) {
	for reader := len(t.p.Nodes) - 1; reader > i; reader-- {
		if t.upstreams[reader] == nil || !t.varies[reader] || !slices.Contains(t.p.Nodes[reader].Operands, i) {
			continue
		}
		alone, operands := t.p.Alone(reader, t.base, t.varies)
		run, err := Run(t.ctx, alone, Job{Lisp: t.job.Lisp, Overrides: t.job.Overrides, Weights: [][]float64{values.Floats(t.upstreams[reader])}})
		if k := slices.Index(operands, i); err == nil && k >= 0 && run.Grads[k] != nil && !values.IsFinite(run.Grads[k]) {
			return reader, values.Floats(run.Grads[k])
		}
	}
	return graph.None, nil
}
