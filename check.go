package gradcheck

import (
	"context"
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// report is a check from top to bottom: read, backprop, verify, diagnose, report.
func (cfg *config) report(read func(*graph.Reader) (*verify.Check, error)) (*Report, error) {
	reader := cfg.newReader()
	defer reader.Close()
	check, err := read(reader)
	if err != nil {
		return nil, err
	}
	if verify.Blind(check.Job.Weights) {
		return nil, failure.BadInput("every upstream is zero, so any gradient would pass; give some weight to an output")
	}
	var report *Report
	done, err := cfg.await(func() error {
		point, err := check.Prepare(cfg.ctx)
		if err != nil {
			return diagnose.WithAdvice(err, check.Program, check.Job)
		}
		result := verify.Verify(cfg.ctx, point)
		diagnosis := diagnose.Explain(cfg.ctx, check, point, result)
		report = cfg.newReport(check.Program, result, diagnosis)
		return result.Crash
	})
	switch {
	case err == nil:
		return report, nil
	case cfg.ctx.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		return nil, err
	case done && report != nil:
		return report.stoppedBy(err), err
	}
	result := verify.Unchecked(check.Program)
	return cfg.newReport(check.Program, result, diagnose.Explain(cfg.ctx, check, nil, result)).stoppedBy(err), err
}

// stoppedBy marks a report as that of a check whose context ended, which is never a Pass.
func (r *Report) stoppedBy(err error) *Report {
	if r.Verdict == Pass {
		r.Verdict = Inconclusive
	}
	r.Notes = append(r.Notes, fmt.Sprintf("The check was stopped early: %v.", err))
	return r
}

func (cfg *config) newReader() *graph.Reader {
	return &graph.Reader{Seed: draw.Seed(cfg.seed), Training: cfg.training, Limits: cfg.limits.orDefault(), SetsModes: true}
}

// newCheck returns the check of p, with the user's upstreams in place of weights.
func (cfg *config) newCheck(p *graph.Program, weights [][]float64) (*verify.Check, error) {
	if err := verify.SupplyWeights(weights, p.WeightForms(), cfg.upstreams); err != nil {
		return nil, err
	}
	return &verify.Check{
		Program: p, Seed: draw.Seed(cfg.seed), Exhaustive: cfg.exhaustive, Tolerance: cfg.tolerance, Progress: cfg.progress, VerdictOnly: cfg.verdictOnly,
		Job: backprop.Job{Lisp: cfg.machine == Lisp, Weights: weights, Overrides: cfg.registry.overrides()},
	}, nil
}

func (cfg *config) checkOfModel(r *graph.Reader, model Model, inputs []G.Value) (*verify.Check, error) {
	p, err := r.FromModel(cfg.named(model), inputs)
	if err != nil {
		return nil, err
	}
	c, err := cfg.newCheck(p, verify.RandomWeights(p.WeightForms(), draw.Seed(cfg.seed)))
	if err == nil {
		c.RandomWeights = cfg.upstreams == nil
	}
	return c, err
}
