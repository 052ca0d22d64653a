package gradcheck

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/explore"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// The uses of an op beyond the plain one seldom depend on values and take most of the time, so
// only one point in this many gets them, until there is a failure to shrink.
const allUsesEvery = 3

func (cfg *config) exploreOp(op G.Op, inputs []G.Value) (*Report, error) {
	var remake func(G.Nodes) (*G.Node, error)
	var gorgonias bool
	if err := cfg.withProgram(applying(op), inputs, func(p *graph.Program, node int) error {
		remake, gorgonias = p.Nodes[node].Respell()
		return nil
	}); err != nil {
		t := cfg.checkOp(usesOf(applying(op), inputs), inputs) // for its error, or its partial report
		return t.report, t.err
	}
	if again, ok := op.(Reapplier); ok {
		remake = again.Reapply
	}
	// That Gorgonia's own ops misread views is known, and not for their users to mend.
	given, adapts := explore.Point{Inputs: inputs}, !gorgonias || remake != nil
	search := explore.Search{Given: given, Dtypes: adapts, Shapes: adapts, Layouts: !gorgonias}
	trials, failedOnce := 0, false
	return exploration{cfg, search, func(cfg *config, p explore.Point) trial {
		apply := applying(op)
		if remake != nil && (!p.SameShapes(given) || gorgonias && !p.SameDtypes(given)) {
			apply = modelOf("Reapply", len(inputs), false, remake)
		}
		uses := usesOf(apply, p.Inputs)
		if trials++; cfg.verdictOnly && !failedOnce && trials%allUsesEvery != 0 {
			uses = uses[:1]
		}
		t := cfg.checkOp(uses, p.Inputs)
		failedOnce = failedOnce || t.outcome() == explore.Failed
		if p.Layout == explore.RowMajor || t.outcome() != explore.Passed {
			return t
		}
		return cfg.checkOnViews(apply, p, t.report)
	}}.run()
}

// checkOnViews checks an op on views, given the report of its pass on the same values in
// row-major order. Only the TapeMachine is used: the LispMachine lays out a gradient like
// its value, and Gorgonia's own ops then add to it wrongly.
func (cfg *config) checkOnViews(apply Model, p explore.Point, plain *Report) trial {
	const remedy = "Follow the strides, call Materialize first, or return an error for a view."
	onViews := func(in G.Nodes) (G.Nodes, error) {
		views, err := p.Layout.Views(in)
		if err != nil {
			return nil, err
		}
		return apply(views)
	}
	tape := *cfg
	tape.machine = Tape
	asConfigured := func(c *config) error { *c = tape; return nil }
	want, err := RunModel(apply, p.Inputs, asConfigured)
	if err != nil {
		return trial{err: err}
	}
	got, err := RunModel(onViews, p.Inputs, asConfigured)
	if err != nil {
		return trial{err: err}
	}
	if !graph.Close(got[0], want[0]) {
		plain.Verdict, plain.Notes = Fail, nil
		plain.Problems = []string{fmt.Sprintf("Do gives another result for %s than for the same values in row-major order. %s", p.Layout, remedy)}
		return trial{report: plain}
	}
	r, err := tape.checkModel(onViews, p.Inputs)
	if err == nil && r.Verdict == Fail {
		// A reproducer's inputs would be row-major, and pass.
		r.Culprits, r.path = nil, nil
		r.Problems = []string{fmt.Sprintf("On the TapeMachine the gradient is wrong for %s, and right for the same values in row-major order. %s", p.Layout, remedy)}
	}
	return trial{report: r, err: err}
}
