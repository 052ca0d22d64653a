package backprop

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Trace is what each op was given and gave back in one backward pass.
type Trace struct {
	Ops []OpTrace // for each node
	// Clobbers lists the nodes whose DoDiff changed the value of an operand.
	Clobbers []int
}

// OpTrace is one op's part in a backward pass. Its slices are shared, and must not be changed.
type OpTrace struct {
	Upstream []float64 // nil if no gradient reached the node
	// Given holds the gradient for each operand, nil for none. Held is, on the LispMachine, what
	// the operand had before, if that was not zero.
	Given, Held [][]float64
	Misshapen   []int // the operands that were given a gradient of another shape
}

// TraceOps runs a backward pass that keeps each op's part. base is the result of p.Evaluate.
//
// The TapeMachine's gradient nodes are run one by one. That spares compiling them, and no op can
// overwrite another's value, so a fault of the machine itself shows as a difference from Run.
func TraceOps(ctx context.Context, p *graph.Program, job Job, base []G.Value) (*Trace, error) {
	t := &Trace{Ops: make([]OpTrace, len(p.Nodes))}
	for i := range p.Nodes {
		n := len(p.Nodes[i].Operands)
		t.Ops[i].Given, t.Ops[i].Held = make([][]float64, n), make([][]float64, n)
	}
	err := failure.Catch(func() error {
		if job.Lisp {
			return onLisp(ctx, p, job, newResult(p), t)
		}
		err := t.symbolic(ctx, p, job, base, append(p.FloatInputs(), stoppers(p, job)...))
		if err != nil && ctx.Err() == nil { // an op beyond a stopper need not have a gradient
			err = t.symbolic(ctx, p, job, base, p.FloatInputs())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// stoppers returns the ops that give no gradient to any operand, other than comparisons and stairs.
// To tell whether that is right, the gradient must be followed as far as them.
func stoppers(p *graph.Program, job Job) (nodes []int) {
	for i, varies := range p.Between(p.FloatInputs()...) {
		n := &p.Nodes[i]
		if !varies || n.Kind != graph.Apply || !values.IsFloat(n.Form.Dtype) {
			continue
		}
		class, open := graph.Describe(n).Class, false
		for k := range n.Operands {
			open = open || job.Overrides.open(n, k)
		}
		if !open && (job.Overrides.Has(n.Op) || class != graph.Unary && class != graph.Binary) {
			nodes = append(nodes, i)
		}
	}
	return nodes
}

// symbolic traces the gradients of the nodes in wrt, and of all beyond them.
func (t *Trace) symbolic(ctx context.Context, p *graph.Program, job Job, base []G.Value, wrt []int) error {
	c := p.PlainCopy()
	var outputs, upstreams G.Nodes
	for _, seed := range seeds(p, job.Weights) {
		outputs, upstreams = append(outputs, c.Nodes[seed.node]), append(upstreams, c.Upstream(seed.node, seed.weights))
	}
	given := map[*G.Node]G.Nodes{}
	derivs, err := sweepOps(outputs, upstreams, graph.Pick(c.Nodes, wrt), job.Overrides, given)
	if err != nil {
		return err
	}
	var wanted G.Nodes
	var slots []*[]float64
	for i, n := range c.Nodes {
		if op := &t.Ops[i]; derivs[n] != nil && p.Nodes[i].Kind == graph.Apply {
			wanted, slots = append(wanted, derivs[n]), append(slots, &op.Upstream)
			for k, grad := range given[n] {
				if grad != nil && !values.SameLayout(grad.Shape(), p.Nodes[p.Nodes[i].Operands[k]].Form.Shape) {
					op.Misshapen = append(op.Misshapen, k)
				}
				if grad != nil && values.Size(grad.Shape()) == p.Nodes[p.Nodes[i].Operands[k]].Form.Size() {
					wanted, slots = append(wanted, grad), append(slots, &op.Given[k])
				}
			}
		}
	}
	tape, err := c.Tape(wanted, derivs)
	if err != nil {
		return err
	}
	all, err := tape.Evaluate(ctx, base)
	if err != nil {
		return err
	}
	distinct, widened := slices.Compact(slices.Sorted(slices.Values(tape.Grads))), make([][]float64, len(all))
	parallel.Chunks(len(distinct), 16, func(j int) { widened[distinct[j]] = values.Floats(all[distinct[j]]) })
	for j, slot := range slots {
		*slot = widened[tape.Grads[j]]
	}
	for i := range t.Ops {
		if op := &t.Ops[i]; len(op.Upstream) != p.Nodes[i].Form.Size() { // its reader is Misshapen
			op.Upstream = nil
		}
	}
	return nil
}

// record makes the backward of node i's guard note what it is given, what it adds to the
// gradients of its operands, and whether it spoils their values.
func (t *Trace) record(g *guard, i int) {
	backward, op := g.backward, &t.Ops[i]
	gradient := func(n *G.Node) []float64 {
		if grad, err := n.Grad(); err == nil && values.Validate(grad) == nil && values.Size(grad.Shape()) == values.Size(n.Shape()) {
			return slices.Clone(values.Floats(grad))
		}
		return nil
	}
	g.backward = func(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
		if op.Upstream = gradient(output); backward == nil {
			return nil
		}
		before := make([]G.Value, len(inputs))
		for k, n := range inputs {
			if before[k] = values.Clone(n.Value()); slices.Index(inputs, n) == k {
				if held := gradient(n); vec.Norm(held) != 0 {
					op.Held[k] = held
				}
			}
		}
		err := backward(ctx, inputs, output)
		for k, n := range inputs {
			if slices.Index(inputs, n) != k {
				continue
			}
			if op.Given[k] = gradient(n); op.Given[k] != nil && op.Held[k] != nil {
				subtractFinite(op.Given[k], op.Held[k])
			}
			if grad, err := n.Grad(); err == nil && values.Validate(grad) == nil && !values.SameLayout(grad.Shape(), n.Shape()) {
				op.Misshapen = append(op.Misshapen, k)
			}
		}
		if !slices.EqualFunc(inputs, before, func(n *G.Node, v G.Value) bool { return values.Same(n.Value(), v) }) {
			t.Clobbers = append(t.Clobbers, i)
		}
		return err
	}
}

// subtractFinite takes held from sum. What an op added to a NaN or an infinity cannot be told, and
// is left as nothing.
func subtractFinite(sum, held []float64) {
	floats.Sub(sum, held)
	for j, h := range held {
		if !vec.Finite(h) {
			sum[j] = 0
		}
	}
}
