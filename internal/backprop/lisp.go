package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// runOnLisp runs p forward and backward on the LispMachine. If trace is not nil, it gets each op's part.
func runOnLisp(ctx context.Context, p *graph.Program, job Job, trace *Trace) (*Result, error) {
	result := newResult(p)
	r, err := newLispRig(ctx, p, job, trace)
	if err != nil {
		return result, err
	}
	if err := r.run(1, func() G.VM { return G.NewLispMachine(r.graph) }); err != nil {
		return result, err
	}
	result.noteChangedLeaves(p, r.value)
	for k, i := range p.Outputs {
		result.Outputs[k] = r.value(i)
	}
	for k, i := range p.Inputs {
		if r.nodes[i] == nil || !values.IsFloat(p.Nodes[i].Form.Dtype) {
			continue
		}
		result.Grads[k], err = r.nodes[i].Grad()
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

// newLispRig copies p, gives each guard its backward step, and joins the outputs in one root.
func newLispRig(ctx context.Context, p *graph.Program, job Job, trace *Trace) (*rig, error) {
	active := job.Overrides.active(p.Nodes, p.FloatInputs(), p.Outputs)
	r, err := newRig(ctx, p.Nodes, p.Outputs, true)
	if err != nil {
		return nil, err
	}
	if job.Overrides != nil {
		r.runsUserCode = true
	}
	for i, g := range r.guards {
		if g == nil {
			continue
		}
		g.backward, err = chooseBackward(ctx, g, job.Overrides, active[i])
		if err != nil {
			return nil, err
		}
		if trace != nil {
			g.backward = trace.recording(i, g.backward)
		}
	}

	// The outputs that have a seed come first, in the order of their weights.
	var outputs []int
	var weights [][]float64
	for _, s := range seedsOf(p, job.Weights) {
		outputs = append(outputs, s.node)
		weights = append(weights, s.weights)
	}
	for _, i := range present(p.Outputs) {
		if !slices.Contains(outputs, i) {
			outputs = append(outputs, i)
		}
	}
	r.addRoot(outputs, weights)
	r.record(p.Outputs...)
	return r, nil
}

// backwardStep is the type of DoDiff. It reads the output's gradient, and adds to those of the inputs.
type backwardStep func(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error

// chooseBackward returns what a guard is to do in the backward pass, nil for nothing. active says
// whether a gradient flows through its node.
func chooseBackward(ctx context.Context, g *guard, overrides Overrides, active bool) (backwardStep, error) {
	override, overridden := overrides.find(g.node.Op)
	if overridden {
		if override == nil || !active {
			return nil, nil
		}
		return func(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
			return applyOverride(ctx, g.node, overrides, inputs, output)
		}, nil
	}

	op, hasDoDiff := g.Op.(G.ADOp)
	_, hasSymDiff := g.Op.(G.SDOp)
	// A gradient op has only the methods that it inherits from its forward op, which are wrong for it.
	inherited := adapter.IsGradientOp(g.Op)
	switch {
	case hasDoDiff && !inherited:
		return op.DoDiff, nil
	case hasSymDiff && !inherited:
		return nil, nil // the user's own machine skips such an op too
	case active:
		return nil, noGradient(g.node, "has neither DoDiff nor SymDiff")
	}
	return nil, nil
}

// applyOverride serves as DoDiff for an op with a registered gradient: it builds that gradient in a
// graph of its own, evaluates it, and adds the values to the operands' gradients.
func applyOverride(ctx context.Context, n *graph.Node, overrides Overrides, inputs G.Nodes, output *G.Node) error {
	upstream, err := output.Grad()
	if err != nil {
		return err
	}
	scratch := G.NewGraph()
	inputLeaves := make(G.Nodes, len(inputs))
	for k, input := range inputs {
		inputLeaves[k] = leafLike(scratch, input, input.Value())
	}
	outputLeaf := leafLike(scratch, output, output.Value())
	upstreamLeaf := leafLike(scratch, output, upstream)
	grads, err := operandGradients(n, inputLeaves, outputLeaf, upstreamLeaf, overrides)
	if err != nil {
		return err
	}

	p, err := new(graph.Reader).FromOutputs(grads)
	if err != nil {
		return err
	}
	results, err := p.Evaluate(ctx)
	if err != nil {
		return err
	}
	for k, i := range p.Outputs {
		if i == graph.None || !values.IsFloat(inputs[k].Dtype()) {
			continue
		}
		if err := addToGradient(inputs[k], values.Floats(results[i])); err != nil {
			return err
		}
	}
	return nil
}

// leafLike adds to g a leaf with the shape and dtype of n, and the numbers of v.
func leafLike(g *G.ExprGraph, n *G.Node, v G.Value) *G.Node {
	form := values.Form{Dtype: n.Dtype(), Shape: n.Shape()}
	return graph.NewLeaf(g, "operand", form.New(values.Floats(v)))
}
