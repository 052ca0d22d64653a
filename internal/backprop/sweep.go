package backprop

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Gradients adds to the outputs' graph the gradients of wrt, nil for one that no
// output reaches. They are G.Backpropagate's but for the overrides. Unlike it,
// this can be called again on the same graph, and names the op that fails.
func Gradients(outputs, upstreams, wrt G.Nodes, overrides Overrides) (G.Nodes, error) {
	built, err := sweep(outputs, upstreams, wrt, overrides)
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(wrt))
	for k, input := range wrt {
		grads[k], err = shapedLike(built.total[input], input)
		if err != nil {
			return nil, failure.NoGradient("the gradient of input %d cannot be given its shape: %w", k, err)
		}
	}
	return grads, nil
}

// shapedLike undoes the dropping and adding of axes of length 1, which Gorgonia's gradients do.
// A gradient that differs from its input in any other way stays as it is, for the check to find.
func shapedLike(grad, input *G.Node) (*G.Node, error) {
	if grad == nil || slices.Equal(grad.Shape(), input.Shape()) {
		return grad, nil
	}
	if !values.SameLayout(grad.Shape(), input.Shape()) {
		return grad, nil
	}
	return G.Reshape(grad, input.Shape())
}

// gradientNodes are the nodes that differentiation has added to a graph.
type gradientNodes struct {
	total map[*G.Node]*G.Node // the gradient of each node that has one
	given map[*G.Node]G.Nodes // what each op gives each of its operands, nil for nothing
}

// sweep is reverse-mode differentiation. It visits each node after all of its readers, adds up the
// terms that they gave it, and from that sum builds a term for each of its operands.
func sweep(outputs, upstreams, wrt G.Nodes, overrides Overrides) (gradientNodes, error) {
	p, sources, err := graph.Outline(wrt, outputs)
	if err != nil {
		return gradientNodes{}, err
	}
	active := overrides.active(p.Nodes, p.Inputs, p.Outputs)
	terms := make([]G.Nodes, len(p.Nodes))
	for k, i := range p.Outputs {
		if i != graph.None && upstreams[k] != nil {
			terms[i] = append(terms[i], upstreams[k])
		}
	}

	built := gradientNodes{total: map[*G.Node]*G.Node{}, given: map[*G.Node]G.Nodes{}}
	for i, source := range slices.Backward(sources) {
		if !active[i] || len(terms[i]) == 0 {
			continue
		}
		n := &p.Nodes[i]
		total, err := sumOfTerms(n, terms[i])
		if err != nil {
			return gradientNodes{}, err
		}
		built.total[source] = total

		receivers := receivingOperands(n, active, overrides)
		if len(receivers) == 0 {
			continue
		}
		grads, err := operandGradients(n, adapter.Operands(source), source, total, overrides)
		if err != nil {
			return gradientNodes{}, err
		}
		given := make(G.Nodes, len(n.Operands))
		for _, k := range receivers {
			if grads[k] != nil {
				operand := n.Operands[k]
				terms[operand] = append(terms[operand], grads[k])
				given[k] = grads[k]
			}
		}
		built.given[source] = given
	}
	return built, nil
}

func sumOfTerms(n *graph.Node, terms G.Nodes) (*G.Node, error) {
	sum, err := catch(func() (*G.Node, error) { return G.ReduceAdd(terms) })
	if err != nil {
		return nil, failure.NoGradient(
			"the gradients that the readers of %s give it cannot be added; check their shapes: %w", n.Label(), err)
	}
	return sum, nil
}

// receivingOperands returns each k for which n's k-th operand needs a gradient, and n passes one to it.
func receivingOperands(n *graph.Node, active []bool, overrides Overrides) []int {
	var receivers []int
	for k, operand := range n.Operands {
		if active[operand] && overrides.flowsTo(n, k) {
			receivers = append(receivers, k)
		}
	}
	return receivers
}

// operandGradients builds the gradients of n's operands, with its override or else its SymDiff.
func operandGradients(n *graph.Node, inputs G.Nodes, output, upstream *G.Node, overrides Overrides) (G.Nodes, error) {
	build, overridden := overrides.find(n.Op)
	if !overridden {
		op, hasSymDiff := n.Op.(G.SDOp)
		if !hasSymDiff || adapter.IsGradientOp(n.Op) {
			return nil, noGradient(n, "has no SymDiff")
		}
		build = op.SymDiff
	}

	grads, err := catch(func() (G.Nodes, error) { return build(slices.Clone(inputs), output, upstream) })
	if failure.IsPanic(err) {
		return nil, n.Caused(failure.Crash(
			"%s panicked while its gradient was built; fix it, or register a gradient for it: %w", n.OpLabel(), err))
	}
	if err != nil {
		return nil, n.Caused(failure.NoGradient(
			"the gradient of %s cannot be built; use an op from ops_extra, or register a gradient for it: %w",
			n.OpLabel(), err))
	}
	if err := amend.ValidateGradients(grads, inputs, output, overridden, n.OpLabel); err != nil {
		return nil, n.Caused(err)
	}
	if overridden {
		return grads, nil // an override may leave out any operand
	}
	for k := range inputs {
		if grads[k] == nil && overrides.flowsTo(n, k) {
			why := fmt.Sprintf("promises a gradient for its input %d in DiffWRT, but its SymDiff returns nil", k)
			return nil, noGradient(n, why)
		}
	}
	return grads, nil
}
