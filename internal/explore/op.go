package explore

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/opcheck"
	"github.com/gradcheck/gradcheck/internal/spell"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Op checks an op at its inputs and at a number of points made from them.
func Op(ctx context.Context, s check.Settings, points int, op G.Op, inputs []G.Value) (*check.Outcome, error) {
	maker, err := opcheck.Inspect(ctx, s, opcheck.Applying(op), inputs, makerOf)
	if err != nil {
		return opcheck.Op(ctx, s, op, inputs) // for its error, or its partial outcome
	}
	if again, ok := op.(opcheck.Reapplier); ok {
		maker.remake = again.Reapply
	}
	given := Point{Inputs: inputs}
	adapts := !maker.gorgonias || maker.remake != nil
	trials := &opTrials{op: op, maker: maker, given: given}
	e := exploration{
		settings: s,
		search: Search{
			Given:  given,
			Points: points,
			Dtypes: adapts,
			Shapes: adapts,
			// That Gorgonia's own ops misread views is known, and not for their users to fix.
			Layouts: !maker.gorgonias,
		},
		check: func(s check.Settings, p Point) opcheck.Result { return trials.check(ctx, s, p) },
	}
	return e.run(ctx)
}

// opMaker says how to get an op's like for other operands.
type opMaker struct {
	gorgonias bool                           // the op is Gorgonia's, and so made for one dtype and shape
	remake    func(G.Nodes) (*G.Node, error) // nil if there is no way
}

func makerOf(p *graph.Program, node int) (opMaker, error) {
	remake, gorgonias := spell.Reapply(&p.Nodes[node])
	return opMaker{gorgonias: gorgonias, remake: remake}, nil
}

// opTrials checks an op at one point after another.
type opTrials struct {
	op    G.Op
	maker opMaker
	given Point

	count      int
	failedOnce bool
}

// The uses of an op beyond the plain one seldom depend on values and take most of the time, so
// only one point in this many gets them, until there is a failure to shrink.
const allUsesEvery = 3

func (t *opTrials) check(ctx context.Context, s check.Settings, p Point) opcheck.Result {
	apply := t.modelFor(p)
	uses := opcheck.Uses(apply, p.Inputs)
	t.count++
	if s.VerdictOnly && !t.failedOnce && t.count%allUsesEvery != 0 {
		uses = uses[:1]
	}
	trial := opcheck.Run(ctx, s, uses, p.Inputs)
	outcome := classify(trial)
	if outcome == Failed {
		t.failedOnce = true
	}
	if outcome == Passed && p.Layout != RowMajor {
		return checkOnViews(ctx, s, apply, p, trial.Outcome)
	}
	return trial
}

// modelFor returns the model that applies the op, or its like, to a point's inputs.
func (t *opTrials) modelFor(p Point) graph.Model {
	fits := p.SameShapes(t.given) && (!t.maker.gorgonias || p.SameDtypes(t.given))
	if fits || t.maker.remake == nil {
		return opcheck.Applying(t.op)
	}
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := t.maker.remake(in)
		return G.Nodes{y}, err
	}
}

// checkOnViews checks an op on views, given the outcome of its pass on the same values in
// row-major order. Only the TapeMachine is used: the LispMachine lays out a gradient like
// its value, and Gorgonia's own ops then add to it wrongly.
func checkOnViews(ctx context.Context, s check.Settings, apply graph.Model, p Point, plain *check.Outcome) opcheck.Result {
	const remedy = "Follow the strides, call Materialize first, or return an error for a view."
	s.Lisp = false
	onViews := func(in G.Nodes) (G.Nodes, error) {
		views, err := p.Layout.Views(in)
		if err != nil {
			return nil, err
		}
		return apply(views)
	}
	want, err := check.Forward(ctx, s, apply, p.Inputs)
	if err != nil {
		return opcheck.Result{Err: err}
	}
	got, err := check.Forward(ctx, s, onViews, p.Inputs)
	if err != nil {
		return opcheck.Result{Err: err}
	}
	if !values.Close(got[0], want[0]) {
		return opcheck.Result{Outcome: plain.With(finding.New(finding.OpRule,
			"Do gives another result for %s than for the same values in row-major order. %s", p.Layout, remedy))}
	}
	outcome, err := check.Model(ctx, s, onViews, p.Inputs)
	if err != nil || outcome.Verdict() != check.Fail {
		return opcheck.Result{Outcome: outcome, Err: err}
	}
	// Only the comparison is shown, since a culprit's reproducer would have row-major inputs, and pass.
	compared := s.Empty()
	compared.Inputs = outcome.Inputs
	return opcheck.Result{Outcome: compared.With(finding.New(finding.OpGradient,
		"On the TapeMachine the gradient is wrong for %s, and right for the same values in row-major order. %s",
		p.Layout, remedy))}
}
