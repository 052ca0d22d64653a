package opcheck

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Use is one way for a graph to use an op.
type Use struct {
	when      string // completes "the gradient is wrong"
	remedy    string // follows that, unless a broken rule is the cause
	model     graph.Model
	secondRun bool
	optional  bool // the op need not be defined or smooth there
}

// Uses returns the ways to use the op that apply applies, the plain one first.
func Uses(apply graph.Model, inputs []G.Value) []Use {
	uses := []Use{
		{model: apply},
		{when: " on a second run", model: apply, secondRun: true},
		withOtherReaders(apply),
	}
	for second, b := range inputs {
		first := slices.IndexFunc(inputs[:second], func(a G.Value) bool {
			return a.Dtype() == b.Dtype() && slices.Equal(a.Shape(), b.Shape())
		})
		if first >= 0 && values.IsFloat(b.Dtype()) {
			uses = append(uses, withOneNodeTwice(apply, first, second))
		}
	}
	return uses
}

func withOtherReaders(apply graph.Model) Use {
	return Use{
		when:   " when another op also reads one of its inputs",
		remedy: "; add to an input's gradient, never replace it",
		model: func(in G.Nodes) (G.Nodes, error) {
			outputs, err := apply(in)
			return append(outputs, in...), err
		},
	}
}

func withOneNodeTwice(apply graph.Model, first, second int) Use {
	return Use{
		when:     fmt.Sprintf(" when one node is both its input %d and its input %d", first, second),
		optional: true,
		model: func(in G.Nodes) (G.Nodes, error) {
			in[second] = in[first]
			return apply(in)
		},
	}
}

func (u Use) check(ctx context.Context, s check.Settings, inputs []G.Value) (*check.Outcome, error) {
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, u.model, inputs)
	if err != nil {
		return nil, err
	}
	return check.Run(ctx, check.Spec{Settings: s, Program: p, RandomWeights: true, SecondRun: u.secondRun})
}

// faults says what is wrong in a use whose check fails.
func (u Use) faults(s check.Settings, outcome *check.Outcome) []fault {
	var faults []fault
	for _, f := range outcome.Findings {
		if f.Kind == finding.OpRule {
			faults = append(faults, fault{finding: f})
		}
	}
	remedy := u.remedy
	if len(faults) > 0 {
		remedy = ""
		differs := func(in check.Input) bool { return in.Comparison == check.Differs }
		if !slices.ContainsFunc(outcome.Inputs, differs) {
			return faults
		}
	}
	wrong := finding.New(finding.OpGradient, "On the %s the gradient is wrong%s%s.", s.MachineName(), u.when, remedy)
	return append(faults, fault{finding: wrong})
}

// checkUses checks each use of an op on one machine, until one does not pass. It returns that
// one's outcome and fault, or else the first outcome.
func checkUses(ctx context.Context, s check.Settings, uses []Use, inputs []G.Value) (*check.Outcome, []fault, error) {
	var plain *check.Outcome
	for _, use := range uses {
		outcome, err := use.check(ctx, s, inputs)
		switch {
		case err == nil && outcome.Verdict() == check.Fail:
			return outcome, use.faults(s, outcome), nil
		case use.optional && ctx.Err() == nil:
			continue
		case err != nil:
			stopped := finding.New(finding.OpGradient, "On the %s the op cannot be checked%s: %v", s.MachineName(), use.when, err)
			return outcome, []fault{{finding: stopped, stop: err}}, err
		case outcome.Verdict() != check.Pass:
			return outcome, nil, nil
		case plain == nil:
			plain = outcome
		}
		s.Upstreams = nil // they are for the op's one output, and other uses have more
	}
	return plain, nil, nil
}
