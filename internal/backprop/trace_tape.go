package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
)

// traceTape fills t from the gradient nodes of the TapeMachine, which it runs one by one. That spares
// compiling them, and no op can overwrite another's value, so a fault of the machine itself shows as
// a difference from Run.
func (t *Trace) traceTape(ctx context.Context, p *graph.Program, job Job, base []G.Value) error {
	// To tell whether an op is right to stop a gradient, the gradient must be followed as far as that op.
	targets := slices.Concat(p.FloatInputs(), gradientStoppers(p, job.Overrides))
	err := t.traceTo(ctx, p, job, base, targets)
	if err == nil || ctx.Err() != nil {
		return err
	}
	// An op that lies between a stopper and the outputs need not have a gradient.
	return t.traceTo(ctx, p, job, base, p.FloatInputs())
}

// gradientStoppers returns the ops that vary with an input, but give no gradient to any operand. It leaves
// out Gorgonia's elementwise ops of that kind, the comparisons and step functions, whose derivative is zero.
func gradientStoppers(p *graph.Program, overrides Overrides) []int {
	var stoppers []int
	for i, varies := range p.Between(p.FloatInputs()...) {
		n := &p.Nodes[i]
		if !varies || n.Kind != graph.Apply || !values.IsFloat(n.Form.Dtype) {
			continue
		}
		if overrides.flowsToAny(n) {
			continue
		}
		class := n.Describe().Class
		elementwise := class == adapter.Unary || class == adapter.Binary
		if overrides.Has(n.Op) || !elementwise {
			stoppers = append(stoppers, i)
		}
	}
	return stoppers
}

// traceTo traces the gradients of the targets, and of all nodes between them and the outputs.
func (t *Trace) traceTo(ctx context.Context, p *graph.Program, job Job, base []G.Value, targets []int) error {
	plain := p.PlainCopy()
	outputs, upstreams := addSeeds(plain, seedsOf(p, job.Weights))
	built, err := sweep(outputs, upstreams, graph.Pick(plain.Nodes, targets), job.Overrides)
	if err != nil {
		return err
	}
	wanted := t.plan(p, plain, built)
	tape, err := plain.Tape(wanted.nodes, built.total)
	if err != nil {
		return err
	}
	results, err := tape.Evaluate(ctx, base)
	if err != nil {
		return err
	}
	numbers := asFloats(results, tape.Grads)
	for k, field := range wanted.fields {
		*field = numbers[tape.Grads[k]]
	}
	for i := range t.Ops {
		// An upstream gradient of the wrong size is the fault of a reader, which has it in Misshapen.
		if len(t.Ops[i].Upstream) != p.Nodes[i].Form.Size() {
			t.Ops[i].Upstream = nil
		}
	}
	return nil
}

// wantedValues pairs gradient nodes with the fields of a Trace that are to get their values.
type wantedValues struct {
	nodes  G.Nodes
	fields []*[]float64
}

func (w *wantedValues) add(n *G.Node, field *[]float64) {
	w.nodes = append(w.nodes, n)
	w.fields = append(w.fields, field)
}

// plan notes the gradients of a wrong shape, and returns those that are to be evaluated.
func (t *Trace) plan(p *graph.Program, plain *graph.Copy, built gradientNodes) wantedValues {
	var wanted wantedValues
	for i, copied := range plain.Nodes {
		n := &p.Nodes[i]
		upstream := built.total[copied]
		if upstream == nil || n.Kind != graph.Apply {
			continue
		}
		op := &t.Ops[i]
		wanted.add(upstream, &op.Upstream)
		for k, grad := range built.given[copied] {
			if grad == nil {
				continue
			}
			form := p.Nodes[n.Operands[k]].Form
			if !values.SameLayout(grad.Shape(), form.Shape) {
				op.Misshapen = append(op.Misshapen, k)
			}
			if values.Size(grad.Shape()) == form.Size() {
				wanted.add(grad, &op.Given[k])
			}
		}
	}
	return wanted
}

// asFloats converts the results at some positions to float64. What one op gives is often the upstream
// gradient of the next, so a position may be listed several times. It is converted once.
func asFloats(results []G.Value, positions []int) [][]float64 {
	const resultsPerChunk = 16
	distinct := slices.Compact(slices.Sorted(slices.Values(positions)))
	numbers := make([][]float64, len(results))
	parallel.Chunks(len(distinct), resultsPerChunk, func(k int) {
		position := distinct[k]
		numbers[position] = values.Floats(results[position])
	})
	return numbers
}
