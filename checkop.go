package gradcheck

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// CheckOp checks an op at the given inputs for all that Gorgonia asks of one. Its gradient
// must be right on both machines, on a second run, and where an input is used twice. Do
// must change no input but the one that OverwritesInput names, and must return the shape
// that InferShape declares. UnsafeDo and UsePreallocDo must agree with Do.
//
// Each rule that is broken is one of the report's Problems. The rest of the report is that
// of the first gradient check that did not pass, or else the TapeMachine's. [WithMachine]
// is ignored.
func CheckOp(op G.Op, inputs []G.Value, opts ...Option) (*Report, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if v := reflect.ValueOf(op); op == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, failure.BadInput("the op is nil; pass the G.Op to check")
	}
	cfg.machine = Tape
	problems, runnable, err := cfg.breaches(op, inputs)
	if err != nil && !errors.Is(err, cfg.ctx.Err()) {
		return nil, err
	}
	runnable = runnable || err != nil // a cancelled check goes on to make its partial report
	var shown *Report
	var refusals []error
	for _, m := range []Machine{Tape, Lisp} {
		if cfg.machine = m; !runnable {
			break
		}
		r, problem, err := cfg.tryUses(op, inputs)
		switch {
		case cfg.ctx.Err() != nil:
			return r, cfg.ctx.Err()
		case errors.Is(err, ErrBadInput):
			return nil, err
		case err != nil:
			refusals = append(refusals, err)
		case shown == nil || shown.Verdict != Fail && r.Verdict != Pass:
			shown = r
		}
		if problem != "" {
			problems = append(problems, problem)
		}
	}
	if len(refusals) == 2 {
		return nil, refusals[0]
	}
	if shown == nil {
		shown = &Report{Seed: cfg.seed}
		for k, v := range inputs {
			shown.Inputs = append(shown.Inputs, InputReport{
				Name: fmt.Sprint("input", k), Shape: v.Shape().Clone(), Reason: "The op's result does not fit its node, so no machine can run it.",
			})
		}
	}
	if shown.Problems = problems; len(problems) > 0 {
		shown.Verdict = Fail
	} else if shown.Verdict == Pass {
		shown.Notes = append(shown.Notes, "The op also passed on the LispMachine, on a second run, and with its inputs used twice.")
	}
	return shown, nil
}

func applying(op G.Op) Model {
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := G.ApplyOp(op, in...)
		if err != nil {
			return nil, failure.BadInput("the op %s does not take these inputs; check their number, shapes and dtypes: %w", graph.OpName(op), err)
		}
		return G.Nodes{y}, nil
	}
}

func (cfg *config) breaches(op G.Op, inputs []G.Value) ([]string, bool, error) {
	reader := cfg.newReader()
	defer reader.Close()
	p, err := reader.FromModel(applying(op), inputs)
	if err == nil {
		err = p.CheckInputs()
	}
	if err != nil {
		return nil, false, err
	}
	var breaches []string
	var runnable bool
	if _, err := cfg.await(func() (err error) {
		breaches, runnable, err = p.Breaches(p.Outputs[0])
		return err
	}); err != nil {
		return nil, false, err
	}
	return breaches, runnable, nil
}

// use is one way for a graph to use an op.
type use struct {
	when     string
	model    Model
	twice    bool
	optional bool // the op need not be defined or smooth there
}

func usesOf(op G.Op, inputs []G.Value) []use {
	uses := []use{
		{model: applying(op)},
		{when: " on a second run", model: applying(op), twice: true},
		{when: " when an input has another reader too; add to an input's gradient, never replace it", model: func(in G.Nodes) (G.Nodes, error) {
			y, err := applying(op)(in)
			return append(y, in...), err
		}},
	}
	for j, b := range inputs {
		i := slices.IndexFunc(inputs[:j], func(a G.Value) bool { return a.Dtype() == b.Dtype() && slices.Equal(a.Shape(), b.Shape()) })
		if i >= 0 && values.IsFloat(b.Dtype()) {
			uses = append(uses, use{when: fmt.Sprintf(" when one node is both its input %d and its input %d", i, j), optional: true,
				model: func(in G.Nodes) (G.Nodes, error) {
					in[j] = in[i]
					return applying(op)(in)
				}})
		}
	}
	return uses
}

// tryUses checks each use of an op on one machine, until one does not pass. It returns that
// one's report, or else the first.
func (cfg *config) tryUses(op G.Op, inputs []G.Value) (first *Report, problem string, err error) {
	for _, u := range usesOf(op, inputs) {
		scenario := *cfg
		if first != nil {
			scenario.upstreams = nil // they are for the op's one output
		}
		r, err := scenario.report(func(reader *graph.Reader) (*check.Check, error) {
			c, err := scenario.checkOfModel(reader, u.model, inputs)
			if err == nil {
				c.Job.Twice = u.twice
			}
			return c, err
		})
		switch {
		case err == nil && r.Verdict == Fail:
			return r, fmt.Sprintf("On the %v the gradient is wrong%s.", cfg.machine, u.when), nil
		case u.optional && cfg.ctx.Err() == nil:
		case err != nil:
			return r, fmt.Sprintf("On the %v the op cannot be checked%s: %v", cfg.machine, u.when, err), err
		case r.Verdict != Pass:
			return r, "", nil
		case first == nil:
			first = r
		}
	}
	return first, "", nil
}
