package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// CheckGraph checks the gradient of cost with respect to each node of wrt, at the
// values that the graph holds. It may be called before G.Grad, after it, or between
// two steps of training, but not while a machine runs the graph.
//
// If the graph holds this cost's gradient nodes, those are judged, since they are
// what it trains with; any other node of wrt is differentiated in a copy. Dropout
// masks and random nodes are frozen for the check, and every op stays in its train
// or eval mode unless [WithTraining] is given. The graph is left as it was.
//
// The check fails if a machine that runs the whole graph would get a wrong gradient,
// from a view that an op misreads, say, and warns if that depends on the loop. To
// check the loop itself, use [Watch].
func CheckGraph(cost *G.Node, wrt G.Nodes, opts ...Option) (*Report, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if cfg.upstreams != nil {
		return nil, failure.BadInput("WithUpstreams does not apply to a graph, whose cost is already a scalar; leave it out")
	}
	return cfg.checkGraph(cost, wrt)
}

func (cfg *config) checkGraph(cost *G.Node, wrt G.Nodes) (*Report, error) {
	r, explained, err := cfg.checkAsRun(cost, wrt, false)
	if err != nil || r.Verdict != Fail || explained || len(r.Culprits) > 0 || cfg.registry != nil {
		return r, err
	}
	// No op is at fault, so the whole graph may tell what is. Before G.Grad it may also show that
	// the results which the copy left out keep the gradient from harm.
	quiet := *cfg
	quiet.progress = nil
	whole, explained, err := quiet.checkAsRun(cost, wrt, true)
	if err == nil && (explained || whole.Verdict == Pass && cfg.machine == Tape && cost.Deriv() == nil) {
		return whole, nil
	}
	return r, cfg.ctx.Err()
}

// checkAsRun judges a copy's gradient, or that of a rehearsal of the whole graph if it differs or
// whole is set. It reports whether the rehearsal found a cause.
func (cfg *config) checkAsRun(cost *G.Node, wrt G.Nodes, whole bool) (r *Report, explained bool, err error) {
	var trouble loop.Trouble
	var wiring graph.Wiring
	lisp := cfg.machine == Lisp
	r, err = cfg.reportOnGraph(func(reader *graph.Reader) (*graph.Program, []G.Value, error) {
		p, err := reader.FromGraph(cost, wrt)
		if err != nil || cfg.registry != nil {
			return p, nil, err
		}
		wiring = graph.WiringOf(p, cost, wrt, lisp)
		if whole || p.Hazards.Suspect(lisp) {
			trouble = cfg.investigate(reader, cost, wrt)
		}
		if whole || len(trouble.Causes) > 0 {
			return p, trouble.Grads, nil
		}
		return p, nil, nil
	})
	if r == nil {
		return nil, false, err
	}
	if cfg.training != nil {
		wiring.Unset = nil
	}
	r.addTrouble(trouble)
	r.Warnings = append(r.Warnings, loop.WiringWarnings(wiring)...)
	return r, len(trouble.Causes)+len(trouble.Problems) > 0, err
}

// investigate finds nothing if the context ends first.
func (cfg *config) investigate(reader *graph.Reader, cost *G.Node, wrt G.Nodes) loop.Trouble {
	var trouble loop.Trouble
	if _, err := cfg.await(func() error {
		trouble = loop.Investigate(cfg.ctx, reader, cost, wrt, cfg.machine == Lisp)
		return nil
	}); err != nil {
		return loop.Trouble{}
	}
	return trouble
}

// addTrouble adds to a report on the trouble's gradients what else was found. A cause whose
// effect is within the tolerance goes unsaid.
func (r *Report) addTrouble(t loop.Trouble) {
	switch r.Verdict {
	case Fail:
		r.Problems = append(r.Problems, t.Causes...)
	case Inconclusive:
		r.Warnings = append(r.Warnings, t.Causes...)
	}
	r.addProblems(t.Problems...)
	r.Warnings = append(r.Warnings, t.Warnings...)
}

func (r *Report) addProblems(problems ...string) {
	if len(problems) > 0 {
		r.Verdict, r.Problems = Fail, append(r.Problems, problems...)
	}
}

// reportOnGraph checks the program that read returns. If read also returns gradients, one or nil
// for each input, those are judged in place of a copy's backprop.
func (cfg *config) reportOnGraph(read func(*graph.Reader) (*graph.Program, []G.Value, error)) (*Report, error) {
	return cfg.report(func(reader *graph.Reader) (*verify.Check, error) {
		p, given, err := read(reader)
		if err != nil {
			return nil, err
		}
		c, err := cfg.newCheck(p, verify.EqualWeights(p.WeightForms(), cfg.costWeight(p)))
		if err == nil && given != nil {
			c.Source = verify.Given(given)
		}
		return c, err
	})
}

// costWeight returns the upstream gradient of the cost, which only gradient nodes can make other than 1.
func (cfg *config) costWeight(p *graph.Program) float64 {
	if cfg.machine == Lisp || cfg.registry != nil {
		return 1
	}
	return p.Weight
}
