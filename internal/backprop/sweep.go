package backprop

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// GradientFunc builds the gradients of an op's operands, nil for none.
type GradientFunc = func(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error)

// Overrides finds the user's gradient for an op. A nil function with ok set
// marks the op as not differentiable. A nil Overrides has no entries.
type Overrides func(op G.Op) (f GradientFunc, ok bool)

func (o Overrides) find(op G.Op) (GradientFunc, bool) {
	if o == nil || op == nil {
		return nil, false
	}
	return o(op)
}

// Has reports whether the op's gradient is overridden.
func (o Overrides) Has(op G.Op) bool {
	_, ok := o.find(op)
	return ok
}

// open reports whether a gradient flows from n to its k-th operand.
func (o Overrides) open(n *graph.Node, k int) bool {
	if f, ok := o.find(n.Op); ok {
		return f != nil
	}
	return n.Kind == graph.Apply && graph.DiffWRT(n.Op, len(n.Operands))[k]
}

// active marks the nodes that a gradient flows through.
func (o Overrides) active(nodes []graph.Node, wrt, outputs []int) []bool {
	return graph.Between(nodes, wrt, outputs, func(n *graph.Node, k int) bool {
		return values.IsFloat(nodes[n.Operands[k]].Form.Dtype) && o.open(n, k)
	})
}

func noGradient(n *graph.Node, why string) error {
	if graph.IsGradientOp(n.Op) {
		return failure.NoGradient("%s is part of a gradient, and Gorgonia cannot differentiate it again; build its forward from simpler ops, or register a gradient for it", n.OpLabel())
	}
	return failure.NoGradient("%s %s; use an op from ops_extra, or register a gradient for it", n.OpLabel(), why)
}

// Gradients adds to the outputs' graph the gradients of wrt, nil for one that no
// output reaches. They are G.Backpropagate's but for the overrides. Unlike it,
// this can be called again on the same graph, and names the op that fails.
func Gradients(outputs, upstreams, wrt G.Nodes, overrides Overrides) (G.Nodes, error) {
	derivs, err := sweep(outputs, upstreams, wrt, overrides)
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(wrt))
	for i, n := range wrt {
		// Gorgonia's gradients drop and add axes of length 1.
		if grads[i] = derivs[n]; grads[i] != nil && !slices.Equal(grads[i].Shape(), n.Shape()) && values.SameLayout(grads[i].Shape(), n.Shape()) {
			if grads[i], err = G.Reshape(grads[i], n.Shape()); err != nil {
				return nil, failure.NoGradient("the gradient of input %d cannot be given its shape: %w", i, err)
			}
		}
	}
	return grads, nil
}

// sweep returns the gradient of every node that has one.
func sweep(outputs, upstreams, wrt G.Nodes, overrides Overrides) (map[*G.Node]*G.Node, error) {
	return sweepOps(outputs, upstreams, wrt, overrides, map[*G.Node]G.Nodes{})
}

// sweepOps is sweep, and also fills given with the gradient that each op gives each operand.
func sweepOps(outputs, upstreams, wrt G.Nodes, overrides Overrides, given map[*G.Node]G.Nodes) (map[*G.Node]*G.Node, error) {
	p, order, err := graph.Outline(wrt, outputs)
	if err != nil {
		return nil, err
	}
	nodes := p.Nodes
	active := overrides.active(nodes, p.Inputs, p.Outputs)
	terms := make([]G.Nodes, len(nodes))
	for i, out := range outputs {
		if out != nil && upstreams[i] != nil {
			terms[p.Outputs[i]] = append(terms[p.Outputs[i]], upstreams[i])
		}
	}
	derivs := map[*G.Node]*G.Node{}
	for i, n := range slices.Backward(order) {
		if !active[i] || len(terms[i]) == 0 {
			continue
		}
		node := &nodes[i]
		if err := failure.Catch(func() (err error) { derivs[n], err = G.ReduceAdd(terms[i]); return err }); err != nil {
			return nil, failure.NoGradient("the gradients that the readers of %s give it cannot be added; check their shapes: %w", node.Label(), err)
		}
		flows := false
		for k, operand := range node.Operands {
			flows = flows || active[operand] && overrides.open(node, k)
		}
		if !flows {
			continue
		}
		grads, err := operandGradients(node, graph.Operands(n), n, derivs[n], overrides)
		if err != nil {
			return nil, err
		}
		given[n] = make(G.Nodes, len(node.Operands))
		for k, operand := range node.Operands {
			if grads[k] != nil && active[operand] && overrides.open(node, k) {
				terms[operand], given[n][k] = append(terms[operand], grads[k]), grads[k]
			}
		}
	}
	return derivs, nil
}

// operandGradients builds the gradients of n's operands.
func operandGradients(n *graph.Node, inputs G.Nodes, output, upstream *G.Node, overrides Overrides) (grads G.Nodes, err error) {
	f, registered := overrides.find(n.Op)
	if !registered {
		sd, ok := n.Op.(G.SDOp)
		if !ok || graph.IsGradientOp(n.Op) {
			return nil, noGradient(n, "has no SymDiff")
		}
		f = sd.SymDiff
	}
	err = failure.Catch(func() (err error) {
		grads, err = f(slices.Clone(inputs), output, upstream)
		return err
	})
	switch {
	case failure.IsPanic(err):
		return nil, failure.Crash("%s panicked while its gradient was built; mend it, or register a gradient for it: %w", n.OpLabel(), err)
	case err != nil:
		return nil, failure.NoGradient("the gradient of %s cannot be built; use an op from ops_extra, or register a gradient for it: %w", n.OpLabel(), err)
	}
	if err := graph.ValidateGradients(grads, inputs, output, registered, n.OpLabel); err != nil {
		return nil, err
	}
	for k, grad := range grads[:len(inputs)] {
		if grad == nil && !registered && overrides.open(n, k) {
			return nil, noGradient(n, fmt.Sprintf("promises a gradient for its input %d in DiffWRT, but its SymDiff returns nil", k))
		}
	}
	return grads, nil
}
