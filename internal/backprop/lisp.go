package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// addRoot gives the graph one scalar root. The LispMachine differentiates every
// root, and writes err.dot if one is not a scalar.
func (r *rig) addRoot(operands []int, weights [][]float64) {
	G.NewUniqueNode(G.WithType(G.Float64), G.In(r.graph), G.WithOp(seedOp{weights: weights}), G.WithChildren(graph.Pick(r.nodes, operands)))
}

func onLisp(ctx context.Context, p *graph.Program, job Job, run *Result, trace *Trace) error {
	active := job.Overrides.active(p.Nodes, p.FloatInputs(), p.Outputs)
	r, err := newRig(ctx, p.Nodes, p.Outputs, true)
	if err != nil {
		return err
	}
	r.foreign = r.foreign || job.Overrides != nil
	for i, g := range r.guards {
		if g == nil {
			continue
		}
		if err := g.chooseBackward(job.Overrides, active[i]); err != nil {
			return err
		}
		if trace != nil {
			trace.record(g, i)
		}
	}
	var roots []int
	var weights [][]float64
	for _, s := range seeds(p, job.Weights) {
		roots, weights = append(roots, s.node), append(weights, s.weights)
	}
	for _, i := range p.Outputs {
		if i != graph.None && !slices.Contains(roots, i) {
			roots = append(roots, i)
		}
	}
	r.addRoot(roots, weights)
	r.keep(p.Outputs)
	if err := r.run(1, func() G.VM { return G.NewLispMachine(r.graph) }); err != nil {
		return err
	}
	for k, i := range p.Outputs {
		run.Outputs[k] = r.kept(i)
	}
	for k, i := range p.Inputs {
		if r.nodes[i] != nil && values.IsFloat(p.Nodes[i].Form.Dtype) {
			if run.Grads[k], err = r.nodes[i].Grad(); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseBackward sets what the guard does on the way back. An op with SymDiff
// alone does nothing there, as on the user's machine.
func (g *guard) chooseBackward(overrides Overrides, active bool) error {
	if f, ok := overrides.find(g.node.Op); ok {
		if f != nil && active {
			g.backward = func(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
				return applyOverride(g.watch.ctx, g.node, overrides, inputs, output)
			}
		}
		return nil
	}
	op, hasDoDiff := g.Op.(G.ADOp)
	_, hasSymDiff := g.Op.(G.SDOp)
	switch {
	case active && (graph.IsGradientOp(g.Op) || !hasDoDiff && !hasSymDiff):
		return noGradient(g.node, "has neither DoDiff nor SymDiff")
	case hasDoDiff && !graph.IsGradientOp(g.Op):
		g.backward = op.DoDiff
	}
	return nil
}

// applyOverride serves as DoDiff for an op with a registered gradient: it builds
// that gradient in a graph of its own and adds its values to the operands'.
func applyOverride(ctx context.Context, n *graph.Node, overrides Overrides, inputs G.Nodes, output *G.Node) error {
	upstream, err := output.Grad()
	if err != nil {
		return err
	}
	g := G.NewGraph()
	like := func(n *G.Node, v G.Value) *G.Node {
		return graph.NewLeaf(g, "operand", values.Form{Dtype: n.Dtype(), Shape: n.Shape()}.New(values.Floats(v)))
	}
	leaves := make(G.Nodes, len(inputs))
	for k, in := range inputs {
		leaves[k] = like(in, in.Value())
	}
	grads, err := operandGradients(n, leaves, like(output, output.Value()), like(output, upstream), overrides)
	if err != nil {
		return err
	}
	p, err := new(graph.Reader).FromOutputs(grads)
	if err != nil {
		return err
	}
	all, err := p.Evaluate(ctx)
	if err != nil {
		return err
	}
	for k, i := range p.Outputs {
		if i != graph.None && values.IsFloat(inputs[k].Dtype()) {
			if err := addToGradient(inputs[k], values.Floats(all[i])); err != nil {
				return err
			}
		}
	}
	return nil
}
