package backprop

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// differentiate returns a tape with the gradients of the wanted inputs.
func differentiate(p *graph.Program, job Job, wanted []bool) (*graph.Tape, error) {
	var wrt []int
	for k, i := range p.Inputs {
		if wanted[k] {
			wrt = append(wrt, i)
		}
	}
	active := job.Overrides.active(p.Nodes, wrt, p.Outputs)
	own := false // Backpropagate knows no overrides, and trusts what gradient ops inherit
	for i := range p.Nodes {
		own = own || job.Overrides.Has(p.Nodes[i].Op) || graph.IsGradientOp(p.Nodes[i].Op)
	}
	if own {
		return differentiateWith(p, sweep, job, wanted, active)
	}
	t, err := differentiateWith(p, backpropagate, job, wanted, active)
	if err == nil || failure.HasKind(err) {
		return t, err
	}
	// Backpropagate does not say which op failed.
	if _, named := differentiateWith(p, sweep, job, wanted, active); named != nil {
		return nil, named
	}
	for i := range p.Nodes {
		if _, ok := p.Nodes[i].Op.(G.SDOp); !ok && len(p.Nodes[i].Operands) > 0 {
			return nil, noGradient(&p.Nodes[i], "has no SymDiff, which G.Grad needs even where no gradient flows")
		}
	}
	return nil, failure.NoGradient("Gorgonia cannot differentiate this graph; check each op's DiffWRT: %w", err)
}

// differentiator returns the gradient of every node that has one.
type differentiator func(outputs, upstreams, wrt G.Nodes, overrides Overrides) (map[*G.Node]*G.Node, error)

func backpropagate(outputs, upstreams, wrt G.Nodes, _ Overrides) (map[*G.Node]*G.Node, error) {
	if len(wrt) == 0 {
		return nil, nil
	}
	if err := failure.Catch(func() error { _, err := G.Backpropagate(outputs, upstreams, wrt); return err }); err != nil {
		return nil, err
	}
	derivs := map[*G.Node]*G.Node{}
	for _, n := range wrt[0].Graph().AllNodes() {
		derivs[n] = n.Deriv()
	}
	return derivs, nil
}

func differentiateWith(p *graph.Program, run differentiator, job Job, wanted, active []bool) (*graph.Tape, error) {
	c := p.PlainCopy()
	// Backpropagate refuses outputs and inputs that no gradient joins, and drops
	// an upstream if an output is listed twice.
	var outputs, upstreams, wrt G.Nodes
	for _, seed := range seeds(p, job.Weights) {
		if active[seed.node] {
			outputs, upstreams = append(outputs, c.Nodes[seed.node]), append(upstreams, c.Upstream(seed.node, seed.weights))
		}
	}
	for k, i := range p.Inputs {
		if wanted[k] && active[i] {
			wrt = append(wrt, c.Nodes[i])
		}
	}
	derivs, err := run(outputs, upstreams, wrt, job.Overrides)
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(p.Inputs))
	for k, i := range p.Inputs {
		if wanted[k] {
			grads[k] = derivs[c.Nodes[i]]
		}
	}
	return c.Tape(grads, derivs)
}

// seed is the upstream gradient of one node.
type seed struct {
	node    int
	weights []float64
}

// seeds adds up the weights of the outputs by node.
func seeds(p *graph.Program, weights [][]float64) (seeds []seed) {
	for k, w := range weights {
		if w == nil {
			continue
		}
		j := slices.IndexFunc(seeds, func(s seed) bool { return s.node == p.Outputs[k] })
		if j < 0 {
			seeds = append(seeds, seed{p.Outputs[k], slices.Clone(w)})
			continue
		}
		for e := range w {
			seeds[j].weights[e] += w[e]
		}
	}
	return seeds
}
