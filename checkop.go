package gradcheck

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// CheckOp checks an op at the given inputs for all that Gorgonia asks of one. Its gradient
// must be right on both machines, on a second run, and where an input is used twice. Do
// must change no input but the one that OverwritesInput names, and must return the shape
// that InferShape declares. UnsafeDo and UsePreallocDo must work, and agree with Do.
//
// The op may be what ops_extra.NewOp returns. With [Explore], it is checked at other values,
// dtypes, shapes and layouts too.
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
	if cfg.points > 0 {
		return cfg.exploreOp(op, inputs)
	}
	t := cfg.checkOp(usesOf(applying(op), inputs), inputs)
	return t.report, t.err
}

// applying returns the model whose one output is op's result.
func applying(op G.Op) Model {
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := G.ApplyOp(op, slices.Clone(in)...)
		if again, ok := op.(Reapplier); ok && err != nil {
			y, err = again.Reapply(in)
		}
		if err != nil {
			return nil, failure.BadInput("the op %s does not take these inputs; check their number, shapes and dtypes: %w", graph.OpName(op), err)
		}
		return G.Nodes{y}, nil
	}
}

// trial is the result of a check at one point.
type trial struct {
	report *Report
	err    error
	// stopped, if not nil, says that the report fails only because a run stopped, and why.
	stopped error
}

// errBreach marks a broken rule of an op that stops a run.
var errBreach = errors.New("a rule is broken")

// checkOp checks some uses of an op at one point. The first is the plain one.
func (cfg *config) checkOp(uses []use, inputs []G.Value) trial {
	breaches, runnable, err := cfg.breaches(uses[0].model, inputs)
	if err != nil && !errors.Is(err, cfg.ctx.Err()) {
		return trial{err: err}
	}
	var found findings
	for _, b := range breaches {
		if b.Loud {
			found.add(b.Text, errBreach)
		} else {
			found.add(b.Text, nil)
		}
	}
	if !runnable && err == nil { // a cancelled check goes on to make its partial report
		return found.conclude(cfg.unrunnable(inputs))
	}
	var shown *Report
	var refusals []error
	for _, m := range []Machine{Tape, Lisp} {
		on := *cfg
		on.machine = m
		r, problem, err := on.tryUses(uses, inputs)
		switch {
		case cfg.ctx.Err() != nil:
			return trial{report: r, err: cfg.ctx.Err()}
		case errors.Is(err, ErrBadInput):
			return trial{err: err}
		case err != nil:
			refusals = append(refusals, err)
		case shown == nil || shown.Verdict != Fail && r.Verdict != Pass:
			shown = r
		}
		found.add(problem, err)
	}
	if shown == nil {
		return trial{err: refusals[0]}
	}
	return found.conclude(shown)
}

// findings are the problems of an op at one point.
type findings struct {
	problems []string
	stops    []error // the causes of those that stop a run
}

func (f *findings) add(problem string, stop error) {
	if problem != "" {
		f.problems = append(f.problems, problem)
	}
	if stop != nil {
		f.stops = append(f.stops, stop)
	}
}

// conclude puts the findings in r.
func (f *findings) conclude(r *Report) trial {
	t := trial{report: r}
	if r.Problems = f.problems; len(f.problems) > 0 {
		r.Verdict = Fail
	} else if r.Verdict == Pass {
		r.Notes = append(r.Notes, "The op also passed on the LispMachine, on a second run, and with its inputs used twice.")
	}
	if len(f.stops) == len(f.problems) {
		t.stopped = errors.Join(f.stops...)
	}
	return t
}

// unrunnable returns a report on inputs at which no gradient could be had.
func (cfg *config) unrunnable(inputs []G.Value) *Report {
	r := &Report{Seed: cfg.seed}
	for k, v := range inputs {
		r.Inputs = append(r.Inputs, InputReport{Name: cfg.nameOf(k), Shape: v.Shape().Clone(), Reason: "No machine can run to the end here."})
	}
	return r
}

// withProgram reads the model of an op, and lets use look at it and at the op's node.
func (cfg *config) withProgram(apply Model, inputs []G.Value, use func(p *graph.Program, node int) error) error {
	reader := cfg.newReader()
	defer reader.Close()
	p, err := reader.FromModel(cfg.named(apply), inputs)
	if err != nil {
		return err
	}
	if p.Outputs[0] == graph.None {
		return failure.BadInput("the op's Reapply returned no node; return one, or an error")
	}
	if err := p.CheckInputs(); err != nil {
		return err
	}
	_, err = cfg.await(func() error { return use(p, p.Outputs[0]) })
	return err
}

func (cfg *config) breaches(apply Model, inputs []G.Value) ([]graph.Breach, bool, error) {
	var breaches []graph.Breach
	var runnable bool
	if err := cfg.withProgram(apply, inputs, func(p *graph.Program, node int) (err error) {
		breaches, runnable, err = p.Breaches(node)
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

func usesOf(apply Model, inputs []G.Value) []use {
	uses := []use{
		{model: apply},
		{when: " on a second run", model: apply, twice: true},
		{when: " when an input has another reader too; add to an input's gradient, never replace it", model: func(in G.Nodes) (G.Nodes, error) {
			y, err := apply(in)
			return append(y, in...), err
		}},
	}
	for j, b := range inputs {
		i := slices.IndexFunc(inputs[:j], func(a G.Value) bool { return a.Dtype() == b.Dtype() && slices.Equal(a.Shape(), b.Shape()) })
		if i >= 0 && values.IsFloat(b.Dtype()) {
			uses = append(uses, use{when: fmt.Sprintf(" when one node is both its input %d and its input %d", i, j), optional: true,
				model: func(in G.Nodes) (G.Nodes, error) {
					in[j] = in[i]
					return apply(in)
				}})
		}
	}
	return uses
}

// tryUses checks each use of an op on one machine, until one does not pass. It returns that
// one's report, or else the first.
func (cfg *config) tryUses(uses []use, inputs []G.Value) (first *Report, problem string, err error) {
	for _, u := range uses {
		scenario := *cfg
		if first != nil {
			scenario.upstreams = nil // they are for the op's one output
		}
		r, err := scenario.report(func(reader *graph.Reader) (*verify.Check, error) {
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
