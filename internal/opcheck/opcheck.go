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
	"github.com/gradcheck/gradcheck/internal/oprule"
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
	uses := Uses(Applying(op), inputs)
	result := Run(ctx, s, uses, inputs)
	passesInAllUses := func(s check.Settings) bool {
		again := Run(ctx, s, uses, inputs)
		return again.Err == nil && again.Outcome.Verdict() == check.Pass
	}
	return result.Outcome.AsShownFor(result.Outcome, s, passesInAllUses), result.Err
}

// Run checks an op's rules, and its gradient in some uses. The first use is the plain one.
func Run(ctx context.Context, s check.Settings, uses []Use, inputs []G.Value) Result {
	// The rules of the backward pass are tried along with the uses beyond the plain one.
	thorough := len(uses) > 1
	scope := oprule.Scope{Tape: thorough, Lisp: thorough, Overrides: s.Overrides}
	rules, err := Inspect(ctx, s, uses[0].model, inputs, func(p *graph.Program, node int) (ruleResult, error) {
		return checkRules(ctx, p, node, scope)
	})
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
		if !slices.Contains(shown.Findings, f.finding) { // a check that fails names broken rules itself
			shown = shown.With(f.finding)
		}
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

// checkRules finds the rules that a node's op breaks without declaring it. A node whose operands
// are not leaves, as a Reapply may make, has none.
func checkRules(ctx context.Context, p *graph.Program, node int, scope oprule.Scope) (ruleResult, error) {
	n := &p.Nodes[node]
	isOp := func(i int) bool { return p.Nodes[i].Kind == graph.Apply }
	if !isOp(node) || slices.ContainsFunc(n.Operands, isOp) {
		return ruleResult{runnable: true}, nil
	}
	leaves := make([]G.Value, len(p.Nodes))
	for i := range leaves {
		leaves[i] = p.Nodes[i].Value
	}
	found, err := oprule.Find(ctx, p, leaves, node, scope)
	result := ruleResult{runnable: found.Runnable}
	for _, breach := range found.Breaches {
		if breach.Declared {
			continue
		}
		f := fault{finding: breach.Finding(n)}
		if breach.Stops {
			f.stop = ErrBrokenRule
		}
		result.faults = append(result.faults, f)
	}
	return result, err
}
