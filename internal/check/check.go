// Package check runs one check from top to bottom, and owns its verdict.
package check

import (
	"context"
	"errors"

	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Run checks a program: backprop, verify, diagnose. The outcome is nil if an error kept the check
// from a verdict. If ctx ends, Run returns what it has, which is never a Pass, with ctx's error.
func Run(ctx context.Context, s Spec) (*Outcome, error) {
	c, err := s.verification()
	if err != nil {
		return nil, err
	}
	if verify.AllZero(c.Job.Weights) {
		return nil, failure.BadInput("every upstream is zero, so any gradient would pass; give some weight to an output")
	}
	outcome, err := Await(ctx, func() (*Outcome, error) {
		point, err := c.Prepare(ctx)
		if err != nil {
			return nil, diagnose.WithAdvice(err, c.Program, c.Job)
		}
		result := verify.Verify(ctx, point)
		diagnosis := diagnose.Explain(ctx, c, point, result)
		return s.newOutcome(result, diagnosis), result.Crash
	})
	if err == nil {
		return outcome, nil
	}
	if !errors.Is(err, ctx.Err()) {
		return nil, err
	}
	if outcome == nil {
		result := verify.Unchecked(c.Program)
		outcome = s.newOutcome(result, diagnose.Explain(ctx, c, nil, result))
	}
	return outcome.With(finding.New(finding.Stopped, "The check was stopped early: %v.", err)), err
}
