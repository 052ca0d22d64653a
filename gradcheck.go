package gradcheck

import (
	"errors"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/explore"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/opcheck"
)

// An error means that no verdict was reached. Unless it is the context's, it is
// one of these for errors.Is.
var (
	// ErrBadInput is for a model, input or option that cannot be checked, and for
	// an error that the model returned.
	ErrBadInput = failure.ErrBadInput
	// ErrNoGradient is for an op whose gradient Gorgonia cannot form.
	ErrNoGradient = failure.ErrNoGradient
	// ErrCrash is for a panic in the model, and for a panic or an error in an op or
	// a machine.
	ErrCrash = failure.ErrCrash
)

// The errors, for errors.Is, with which a [Watcher] refuses a step.
var (
	// ErrWrongGradient is for a check that failed. See also [Report.Err].
	ErrWrongGradient = errors.New("gradcheck: wrong gradient")
	// ErrNotFinite is for a NaN or an infinity in a gradient. The error of a check that finds
	// one in an input or an output is this as well as [ErrBadInput].
	ErrNotFinite = failure.ErrNotFinite
)

// Check checks the gradient of a model with respect to each of its float inputs.
// Other inputs, such as integer labels, are passed through and reported as Skipped.
// The model is called once. Its outputs are reduced to a scalar with seeded random
// weights, unless [WithUpstreams] supplies them.
//
// A wrong gradient is not an error but a Report whose Verdict is Fail. If the context
// ends, Check returns what it has, which is never a Pass, with the context's error.
func Check(model Model, inputs []G.Value, opts ...Option) (*Report, error) {
	cfg, err := configure(verbCheck, opts)
	if err != nil {
		return nil, err
	}
	var outcome *check.Outcome
	if cfg.points > 0 {
		outcome, err = explore.Model(cfg.ctx, cfg.check, cfg.points, model, inputs)
	} else {
		outcome, err = check.Model(cfg.ctx, cfg.check, model, inputs)
	}
	return cfg.newReport(outcome), err
}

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
	cfg, err := configure(verbCheckGraph, opts)
	if err != nil {
		return nil, err
	}
	outcome, err := loop.CheckGraph(cfg.ctx, cfg.check, cost, wrt)
	return cfg.newReport(outcome), err
}

// CheckOp checks an op at the given inputs for all that Gorgonia asks of one. Its gradient
// must be right on both machines, on a second run, and where an input is used twice. Do
// must change no input but the one that OverwritesInput names, and must return the shape
// that InferShape declares. UnsafeDo and UsePreallocDo must work, and agree with Do.
//
// The op may be what ops_extra.NewOp returns. With [Explore], it is checked at other values,
// dtypes, shapes and layouts too.
//
// Each rule that is broken is one of the report's Problems. The rest of the report is that
// of the first gradient check that did not pass, or else the TapeMachine's.
func CheckOp(op G.Op, inputs []G.Value, opts ...Option) (*Report, error) {
	cfg, err := configure(verbCheckOp, opts)
	if err != nil {
		return nil, err
	}
	if failure.IsNil(op) {
		return nil, failure.BadInput("the op is nil; pass the G.Op to check")
	}
	var outcome *check.Outcome
	if cfg.points > 0 {
		outcome, err = explore.Op(cfg.ctx, cfg.check, cfg.points, op, inputs)
	} else {
		outcome, err = opcheck.Op(cfg.ctx, cfg.check, op, inputs)
	}
	return cfg.newReport(opcheck.NoteUses(outcome)), err
}
