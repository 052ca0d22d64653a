package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// CheckGraph checks the gradient of cost with respect to each node of wrt, at the
// values that the graph holds. It may be called before G.Grad, after it, or between
// two steps of training, but not while a machine runs the graph.
//
// If the graph holds this cost's gradient nodes, those are judged, since they are
// what it trains with; any other node of wrt is differentiated in a copy. Dropout
// masks and random nodes are frozen for the check, and every op stays in its train
// or eval mode unless [WithTraining] is given. The graph is left as it was.
func CheckGraph(cost *G.Node, wrt G.Nodes, opts ...Option) (*Report, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	return cfg.report(func(r *graph.Reader) (*check.Check, error) {
		if cfg.upstreams != nil {
			return nil, failure.BadInput("WithUpstreams does not apply to a graph, whose cost is already a scalar; leave it out")
		}
		p, err := r.FromGraph(cost, wrt)
		if err != nil {
			return nil, err
		}
		weight := p.Weight
		if cfg.machine == Lisp || cfg.registry != nil {
			weight = 1
		}
		return cfg.newCheck(p, check.EqualWeights(p.WeightForms(), weight))
	})
}
