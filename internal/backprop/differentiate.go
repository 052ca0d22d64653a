package backprop

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// differentiate returns a tape with the gradients of the wanted inputs.
//
// It uses G.Backpropagate where it can, because that is what a user trains with, and so is under test.
// sweep takes its place where it cannot do the job, and finds the op at fault when it fails.
func differentiate(p *graph.Program, job Job, wanted []bool) (*graph.Tape, error) {
	if needsSweep(p, job.Overrides) {
		return differentiateWith(sweep, p, job, wanted)
	}
	tape, err := differentiateWith(backpropagate, p, job, wanted)
	if err == nil || failure.HasKind(err) {
		return tape, err
	}

	_, sweepErr := differentiateWith(sweep, p, job, wanted)
	if sweepErr != nil {
		return nil, sweepErr
	}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		_, hasSymDiff := n.Op.(G.SDOp)
		if !hasSymDiff && len(n.Operands) > 0 {
			return nil, noGradient(n, "has no SymDiff, which G.Grad needs even where no gradient flows")
		}
	}
	return nil, failure.NoGradient("Gorgonia cannot differentiate this graph; check each op's DiffWRT: %w", err)
}

// needsSweep reports whether G.Backpropagate would go wrong on p. It knows no overrides, and it
// trusts the SymDiff that a gradient op inherits from its forward op.
func needsSweep(p *graph.Program, overrides Overrides) bool {
	return slices.ContainsFunc(p.Nodes, func(n graph.Node) bool {
		return overrides.Has(n.Op) || adapter.IsGradientOp(n.Op)
	})
}

// differentiator is sweep or backpropagate.
type differentiator func(outputs, upstreams, wrt G.Nodes, overrides Overrides) (gradientNodes, error)

// backpropagate calls G.Backpropagate, which shows only the total gradient of each node.
func backpropagate(outputs, upstreams, wrt G.Nodes, _ Overrides) (gradientNodes, error) {
	if len(wrt) == 0 {
		return gradientNodes{}, nil
	}
	_, err := catch(func() (G.Nodes, error) { return G.Backpropagate(outputs, upstreams, wrt) })
	if err != nil {
		return gradientNodes{}, err
	}
	total := map[*G.Node]*G.Node{}
	for _, n := range wrt[0].Graph().AllNodes() {
		total[n] = n.Deriv()
	}
	return gradientNodes{total: total}, nil
}

// differentiateWith works on a copy of p with bare ops, since SymDiff looks at its operands' ops and
// may rewrite them.
func differentiateWith(method differentiator, p *graph.Program, job Job, wanted []bool) (*graph.Tape, error) {
	var inputs []int
	for k, i := range p.Inputs {
		if wanted[k] {
			inputs = append(inputs, i)
		}
	}

	// G.Backpropagate refuses outputs and inputs that no gradient joins.
	active := job.Overrides.active(p.Nodes, inputs, p.Outputs)
	inputs = slices.DeleteFunc(inputs, func(i int) bool { return !active[i] })
	seeds := slices.DeleteFunc(seedsOf(p, job.Weights), func(s seed) bool { return !active[s.node] })

	plain := p.PlainCopy()
	outputs, upstreams := addSeeds(plain, seeds)
	built, err := method(outputs, upstreams, graph.Pick(plain.Nodes, inputs), job.Overrides)
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(p.Inputs))
	for k, i := range p.Inputs {
		if wanted[k] {
			grads[k] = built.total[plain.Nodes[i]]
		}
	}
	return plain.Tape(grads, built.total)
}
