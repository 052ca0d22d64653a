// Package opcheck checks one op for all that Gorgonia asks of it: the rules on how it computes,
// and its gradient in each use on each machine.
package opcheck

import (
	"context"
	"errors"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
)

// Result is what the check of an op found at one point.
type Result struct {
	Outcome *check.Outcome // nil if Err kept the check from a verdict
	Err     error
	// Stopped, if not nil, says that the outcome fails only because runs stopped, and why.
	Stopped error
}

// ErrBrokenRule is in Result.Stopped if a run would stop on a rule that the op breaks.
var ErrBrokenRule = errors.New("a rule is broken")

// Reapplier is gradcheck.Reapplier.
type Reapplier interface {
	Reapply(operands G.Nodes) (*G.Node, error)
}

// Applying returns the model whose one output is op's result.
func Applying(op G.Op) graph.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := G.ApplyOp(op, slices.Clone(in)...)
		if again, ok := op.(Reapplier); ok && err != nil {
			y, err = again.Reapply(in)
		}
		if err != nil {
			return nil, failure.BadInput("the op %s does not take these inputs; check their number, shapes and dtypes: %w",
				adapter.OpName(op), err)
		}
		return G.Nodes{y}, nil
	}
}

// Op checks an op at one point, in all its uses.
func Op(ctx context.Context, s check.Settings, op G.Op, inputs []G.Value) (*check.Outcome, error) {
	result := Run(ctx, s, Uses(Applying(op), inputs), inputs)
	return result.Outcome, result.Err
}

// Run checks an op's rules, and its gradient in some uses. The first use is the plain one.
func Run(ctx context.Context, s check.Settings, uses []Use, inputs []G.Value) Result {
	rules, err := Inspect(ctx, s, uses[0].model, inputs, checkRules)
	cancelled := err != nil && errors.Is(err, ctx.Err())
	if err != nil && !cancelled { // a cancelled check goes on, to make its partial outcome
		return Result{Err: err}
	}
	faults := rules.faults
	if !rules.runnable && !cancelled {
		return conclude(s.Unrunnable(inputs), faults)
	}
	var shown *check.Outcome
	var refusals []error
	for _, lisp := range []bool{false, true} {
		s.Lisp = lisp
		outcome, found, err := checkUses(ctx, s, uses, inputs)
		switch {
		case ctx.Err() != nil:
			return Result{Outcome: outcome, Err: ctx.Err()}
		case errors.Is(err, failure.ErrBadInput):
			return Result{Err: err}
		case err != nil:
			refusals = append(refusals, err)
		case shown == nil, shown.Verdict() != check.Fail && outcome.Verdict() != check.Pass:
			shown = outcome
		}
		faults = append(faults, found...)
	}
	if shown == nil {
		return Result{Err: refusals[0]}
	}
	return conclude(shown, faults)
}

// fault is something that is wrong with an op.
type fault struct {
	finding finding.Finding
	stop    error // why a run stops on it; nil if a run goes on with wrong numbers
}

// conclude adds an op's faults to the outcome that is shown for it.
func conclude(shown *check.Outcome, faults []fault) Result {
	var stops []error
	for _, f := range faults {
		shown = shown.With(f.finding)
		if f.stop != nil {
			stops = append(stops, f.stop)
		}
	}
	if len(stops) < len(faults) {
		return Result{Outcome: shown}
	}
	return Result{Outcome: shown, Stopped: errors.Join(stops...)}
}

// NoteUses adds to a passing outcome of Run a note on the uses that it does not show.
func NoteUses(o *check.Outcome) *check.Outcome {
	if o == nil || o.Verdict() != check.Pass {
		return o
	}
	return o.With(finding.New(finding.OpUses,
		"The op also passed on the LispMachine, on a second run, and with its inputs used twice."))
}

// Inspect reads the model of an op, and lets look see its program and the op's node there.
func Inspect[T any](ctx context.Context, s check.Settings, apply graph.Model, inputs []G.Value,
	look func(p *graph.Program, node int) (T, error)) (T, error) {
	var nothing T
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, apply, inputs)
	if err != nil {
		return nothing, err
	}
	if p.Outputs[0] == graph.None {
		return nothing, failure.BadInput("the op's Reapply returned no node; return one, or an error")
	}
	if err := nonfinite.CheckInputs(p); err != nil {
		return nothing, err
	}
	return check.Await(ctx, func() (T, error) { return look(p, p.Outputs[0]) })
}

// ruleResult is what an op's rules showed.
type ruleResult struct {
	faults   []fault
	runnable bool // some machine can run the op
}

func checkRules(p *graph.Program, node int) (ruleResult, error) {
	breaches, runnable, err := findBreaches(p, node)
	result := ruleResult{runnable: runnable}
	for _, breach := range breaches {
		f := fault{finding: finding.New(finding.OpRule, "%s", breach.Text)}
		if breach.Loud {
			f.stop = ErrBrokenRule
		}
		result.faults = append(result.faults, f)
	}
	return result, err
}
