package backprop

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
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
	for _, output := range present(p.Outputs) {
		if !values.IsFinite(base[output]) {
			return "Its origin: " + nonfinite.Origin(p, base, output) + "."
		}
	}
	t, err := TraceOps(ctx, p, job, base)
	if err != nil {
		return ""
	}
	for _, i := range p.FloatInputs() {
		if t.nonFiniteTerm(p, i).reader != graph.None {
			return t.Origin(p, base, i)
		}
	}
	return ""
}

// Source returns the op that made the NaN or the infinity in node i's gradient, or graph.None.
func (t *Trace) Source(p *graph.Program, i int) int {
	return t.firstNonFiniteTerm(p, i).reader
}

// Origin says, in whole sentences, why the gradient of node i is not finite.
func (t *Trace) Origin(p *graph.Program, base []G.Value, i int) string {
	first := t.firstNonFiniteTerm(p, i)
	operand := &p.Nodes[first.operand]
	if first.reader == graph.None {
		return fmt.Sprintf("Its origin: the gradients that the readers of %s give it are each finite, "+
			"but their sum in the backward pass is not.", operand.Mention())
	}

	reader := &p.Nodes[first.reader]
	size := len(first.grad)
	element := values.LeastFinite(first.grad)
	upstream := reader.Form.New(t.Ops[first.reader].Upstream)
	account := fmt.Sprintf(
		"Its origin: the gradient of %s gives %s %v%s in the backward pass, where %s and the upstream gradient %s.",
		nonfinite.NameOp(reader), operand.Mention(), first.grad[element], nonfinite.Place(operand, element),
		nonfinite.OperandValues(p, base, first.reader, size, element), nonfinite.Excerpt(reader, upstream, size, element))

	// An infinity that the forward pass absorbed, as 1/Inf does, comes back in the gradient.
	for _, j := range append(slices.Clone(reader.Operands), first.reader) {
		if nonfinite.Source(reader, values.Floats(base[j]), size, element) >= 0 {
			return account + " Before that, " + nonfinite.Origin(p, base, j) + "."
		}
	}
	return account
}

// term is what one reader of a node adds to that node's gradient.
type term struct {
	operand int
	reader  int // graph.None if there is no such term
	grad    []float64
}

// firstNonFiniteTerm follows a NaN or an infinity from node i's gradient towards the outputs, as far
// as the op that made it from a finite upstream gradient.
func (t *Trace) firstNonFiniteTerm(p *graph.Program, i int) term {
	found := t.nonFiniteTerm(p, i)
	for found.reader != graph.None && t.cameFromUpstream(p, found) {
		found = t.nonFiniteTerm(p, found.reader)
	}
	return found
}

// cameFromUpstream reports whether the reader only passed on a NaN or an infinity that it was given.
func (t *Trace) cameFromUpstream(p *graph.Program, found term) bool {
	upstream := t.Ops[found.reader].Upstream
	element := values.LeastFinite(found.grad)
	return nonfinite.Source(&p.Nodes[found.reader], upstream, len(found.grad), element) >= 0
}

// nonFiniteTerm returns the first term of node i's gradient, in the order of the backward pass, that is not finite.
func (t *Trace) nonFiniteTerm(p *graph.Program, i int) term {
	for reader := len(p.Nodes) - 1; reader > i; reader-- {
		op := &t.Ops[reader]
		if op.Upstream == nil {
			continue
		}
		for k, operand := range p.Nodes[reader].Operands {
			if operand == i && values.FirstNonFinite(op.Given[k]) >= 0 {
				return term{operand: i, reader: reader, grad: op.Given[k]}
			}
		}
	}
	return term{operand: i, reader: graph.None}
}
