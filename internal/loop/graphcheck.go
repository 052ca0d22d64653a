package loop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// CheckGraph checks the gradient of a user's own graph, as the machine that trains it would give it.
//
// A check runs a tidy copy of what the cost needs. Where the graph shows that the user's machine may
// do otherwise, a rehearsal of the whole graph is run first, and says which gradient to judge.
func CheckGraph(ctx context.Context, s check.Settings, cost *G.Node, wrt G.Nodes) (*check.Outcome, error) {
	reader := s.NewReader()
	defer reader.Close()
	p, err := reader.FromGraph(cost, wrt)
	if err != nil {
		return nil, err
	}
	spec := s.OfCost(p)
	if s.Overrides != nil { // no machine of the user's runs the registered gradients
		outcome, err := check.Run(ctx, spec)
		return outcome.WithGuesses(), err
	}

	wiring := live.WiringOf(p, cost, wrt, s.Lisp)
	if s.Training != nil {
		wiring.Unset = nil
	}
	var rehearsed trouble
	suspect := live.Suspect(p, s.Lisp)
	if suspect {
		rehearsed = investigate(ctx, reader, cost, wrt, s.Lisp)
	}
	if rehearsed.disturbed || copyMisleads(ctx, spec, cost, rehearsed) {
		spec.Source = verify.Given(rehearsed.grads)
	}

	outcome, err := check.Run(ctx, spec)
	if outcome == nil {
		return nil, err
	}
	unexplained := err == nil && outcome.Verdict() == check.Fail && len(outcome.Culprits) == 0 && !outcome.BreaksRule()
	if unexplained && !suspect {
		rehearsed = investigate(ctx, reader, cost, wrt, s.Lisp)
		err = ctx.Err()
	}
	if outcome.BreaksRule() {
		rehearsed.rules = nil // they are told already
	}
	outcome = outcome.With(rehearsed.findings(outcome.Verdict())...)
	if len(rehearsed.faults()) == 0 {
		outcome = outcome.WithGuesses()
	}
	return outcome.With(wiringWarnings(wiring)...), err
}

// copyMisleads reports whether the tidy copy goes wrong where the whole graph does not. A reader
// that the cost does not need, such as a metric, can keep the TapeMachine from working in place on
// a shared value. After G.Grad the user may run the cost's subgraph alone, so the copy then counts.
func copyMisleads(ctx context.Context, spec check.Spec, cost *G.Node, rehearsed trouble) bool {
	if rehearsed.grads == nil || spec.Settings.Lisp || cost.Deriv() != nil {
		return false
	}
	run, err := runCopy(ctx, spec)
	return err == nil && !slices.EqualFunc(run.Grads, rehearsed.grads, same)
}

// runCopy runs backprop on a copy of a check's program.
func runCopy(ctx context.Context, spec check.Spec) (*backprop.Result, error) {
	job, err := spec.Job()
	if err != nil {
		return nil, err
	}
	return check.Await(ctx, func() (*backprop.Result, error) { return backprop.Run(ctx, spec.Program, job) })
}

// findings returns what the trouble adds to a check that has some verdict. A cause whose effect is
// within the tolerance goes unsaid.
func (t trouble) findings(v check.Verdict) []finding.Finding {
	var causes []finding.Finding
	switch v {
	case check.Fail:
		causes = finding.Each(finding.DisturbedRun, t.causes)
	case check.Inconclusive:
		causes = finding.Each(finding.FragileRun, t.causes)
	}
	if v != check.Pass || len(t.overwrites) > 0 {
		causes = append(causes, t.rules...)
	}
	return slices.Concat(
		causes,
		finding.Each(finding.OverwrittenWeight, t.overwrites),
		finding.Each(finding.FragileRun, t.warnings),
	)
}
