package gradcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file runs a configured check and turns its outcome into a Report.

func (cfg *config) newReader() *graph.Reader {
	return &graph.Reader{Seed: draw.Seed(cfg.seed), Training: cfg.training}
}

// newCheck returns the check of p, with the user's upstreams in place of weights.
func (cfg *config) newCheck(p *graph.Program, weights [][]float64) (*check.Check, error) {
	if err := check.SupplyWeights(weights, p.WeightForms(), cfg.upstreams); err != nil {
		return nil, err
	}
	return &check.Check{
		Program: p, Seed: draw.Seed(cfg.seed), Exhaustive: cfg.exhaustive, Tolerance: cfg.tolerance, Progress: cfg.progress,
		Job: backprop.Job{Lisp: cfg.machine == Lisp, Weights: weights, Overrides: cfg.registry.overrides()},
	}, nil
}

func (cfg *config) checkOfModel(r *graph.Reader, model Model, inputs []G.Value) (*check.Check, error) {
	p, err := r.FromModel(cfg.named(model), inputs)
	if err != nil {
		return nil, err
	}
	c, err := cfg.newCheck(p, check.RandomWeights(p.WeightForms(), draw.Seed(cfg.seed)))
	if err == nil {
		c.RandomWeights = cfg.upstreams == nil
	}
	return c, err
}

// grace is how long a cancelled check waits for its work to stop by itself. Work
// that does not is inside an op or Gorgonia's compiler, and stops on coming out.
const grace = 200 * time.Millisecond

// await runs work, and returns when it is done or soon after the context ends. It
// reports whether work is done; if not, nothing that work writes may be read.
func (cfg *config) await(work func() error) (done bool, err error) {
	if cfg.ctx.Done() == nil {
		err = failure.Catch(work)
	} else if done, err = race(cfg.ctx, work); !done {
		return false, cfg.ctx.Err()
	}
	switch {
	case cfg.ctx.Err() != nil:
		return true, cfg.ctx.Err()
	case err != nil && !failure.HasKind(err):
		return true, failure.Crash("%w", err)
	}
	return true, err
}

// race runs work in a goroutine, and waits for it until ctx ends and the grace is over.
func race(ctx context.Context, work func() error) (done bool, err error) {
	result := make(chan error, 1)
	go func() {
		err := errors.New("an op or a callback ended its goroutine, as t.Fatal does")
		defer func() { result <- err }()
		err = failure.Catch(work)
	}()
	select {
	case err = <-result:
		return true, err
	case <-ctx.Done():
	}
	select {
	case err = <-result:
		return true, err
	case <-time.After(grace):
		return false, nil
	}
}

// report prepares a check, runs it and explains it.
func (cfg *config) report(prepare func(*graph.Reader) (*check.Check, error)) (*Report, error) {
	reader := cfg.newReader()
	defer reader.Close()
	c, err := prepare(reader)
	if err != nil {
		return nil, err
	}
	if check.Blind(c.Job.Weights) {
		return nil, failure.BadInput("every upstream is zero, so any gradient would pass; give some weight to an output")
	}
	var whole *Report
	done, err := cfg.await(func() error {
		pt, err := c.Run(cfg.ctx)
		if err == nil {
			inputs := c.Inputs()
			whole = cfg.assemble(c, pt, inputs, diagnose.Explain(cfg.ctx, c, inputs))
		}
		return err
	})
	if err == nil {
		return whole, nil
	}
	if !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) || cfg.ctx.Err() == nil {
		return nil, err
	}
	var partial *Report
	if done {
		partial = whole
	}
	if partial == nil {
		inputs := c.Inputs()
		partial = cfg.assemble(c, nil, inputs, diagnose.Diagnosis{Inputs: make([]diagnose.Input, len(inputs))})
	}
	if partial.Verdict == Pass {
		partial.Verdict = Inconclusive
	}
	partial.Notes = append(partial.Notes, fmt.Sprintf("The check was stopped early: %v.", err))
	return partial, err
}

func (cfg *config) assemble(c *check.Check, pt *check.Point, inputs []check.Input, d diagnose.Diagnosis) *Report {
	r := &Report{
		Verdict: Pass, Machine: cfg.machine, Seed: cfg.seed, Problems: d.Problems, path: d.Path,
		Warnings: diagnose.Warnings(c, pt, inputs), Notes: diagnose.Notes(c, pt),
	}
	for k, in := range inputs {
		r.Inputs = append(r.Inputs, inputReport(c.Program, k, in, d.Inputs[k]))
		if v := r.Inputs[k].Verdict; v == Fail || v == Inconclusive && r.Verdict != Fail {
			r.Verdict = v
		}
	}
	if !slices.ContainsFunc(inputs, func(in check.Input) bool { return !in.Skipped }) {
		r.Verdict = Inconclusive
	}
	if c.RandomWeights && slices.ContainsFunc(r.Inputs, func(in InputReport) bool { return len(in.Mismatches) > 0 }) {
		r.Notes = append(r.Notes, "The values are derivatives of the outputs summed with random weights. WithUpstreams sets the weights.")
	}
	for _, c := range d.Culprits {
		r.Culprits = append(r.Culprits, Culprit{
			Op: c.Op, Node: c.Node, Operands: c.Operands, Shapes: c.Shapes,
			Pattern: c.Pattern, Advice: c.Advice, Reproducer: c.Reproducer, around: c.Around,
		})
	}
	return r
}

// maxMismatches is the most that an InputReport lists.
const maxMismatches = 100

func inputReport(p *graph.Program, k int, in check.Input, found diagnose.Input) InputReport {
	node := &p.Nodes[p.Inputs[k]]
	r := InputReport{
		Name: node.Label(), Shape: slices.Clone(node.Form.Shape), Reason: diagnose.Reason(p, k, in),
		Directions: in.Directions, Checked: len(in.Elements), Pattern: found.Pattern, evidence: found.Evidence,
	}
	for _, i := range in.Kinks {
		r.Kinks, r.kinks = append(r.Kinks, p.Nodes[i].Label()), append(r.kinks, p.Nodes[i].Mention())
	}
	switch {
	case in.Skipped:
		r.Verdict = Skipped
	case in.Verdict == judge.Pass:
		r.Verdict, r.AbsResolution, r.evidence = Pass, in.Resolution, evidence.Passed(r.Shape, in.Claim)
		if in.Norm > 0 {
			r.Resolution = in.Resolution / in.Norm
		}
	case in.Verdict == judge.Fail:
		wrong := diagnose.Worst(in)
		r.Verdict, r.Wrong = Fail, len(wrong)
		for _, e := range wrong[:min(len(wrong), maxMismatches)] {
			r.Mismatches = append(r.Mismatches, Mismatch{values.Index(r.Shape, e.Position), e.Claim + 0, e.Numeric + 0, e.Err}) // +0 turns -0 into 0
		}
	}
	return r
}
