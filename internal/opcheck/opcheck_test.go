package opcheck_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/opcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

func vector[T float64 | int](elements ...T) G.Value { return tensor.New(tensor.WithBacking(elements)) }

func TestOpNamesTheMachineAndTheUseThatFail(t *testing.T) {
	right := testop.Unary("sine", math.Sin, math.Cos)
	assigning := right
	assigning.Overwrites = true
	for name, c := range map[string]struct {
		op      testop.Op
		verdict check.Verdict
		want    []string
	}{
		"right": {right, check.Pass, nil},
		"wrong slope": {testop.Unary("sine", math.Sin, math.Sin), check.Fail, []string{
			"On the TapeMachine the gradient is wrong.",
			"On the LispMachine the gradient is wrong.",
		}},
		"DoDiff assigns": {assigning, check.Fail, []string{
			"On the LispMachine the gradient is wrong when another op also reads one of its inputs; add to an input's gradient, never replace it.",
		}},
	} {
		outcome, err := opcheck.Op(scoped.Context(t), check.Settings{}, c.op.Bound(1), []G.Value{vector(0.5, -1, 2)})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, f := range outcome.Findings {
			if f.Kind == finding.OpGradient {
				got = append(got, f.Text)
			}
		}
		if outcome.Verdict() != c.verdict || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v with %q, want %v with %q", name, outcome.Verdict(), got, c.verdict, c.want)
		}
		if isNoted := opcheck.NoteUses(outcome) != outcome; isNoted != (c.verdict == check.Pass) {
			t.Errorf("%s: the note on the other uses must come with a Pass, and only then", name)
		}
	}
}

func TestOnlyFloatInputsOfOneFormArePassedTwice(t *testing.T) {
	const usesOfAnyOp = 3 // plain, on a second run, and with other readers
	for name, c := range map[string]struct {
		inputs []G.Value
		pairs  int
	}{
		"one form":   {[]G.Value{vector(1.0, 2), vector(3.0, 4)}, 1},
		"two shapes": {[]G.Value{vector(1.0, 2), vector(3.0, 4, 5)}, 0},
		"integers":   {[]G.Value{vector(1, 2), vector(3, 4)}, 0},
	} {
		if got := len(opcheck.Uses(nil, c.inputs)); got != usesOfAnyOp+c.pairs {
			t.Errorf("%s: got %d uses, want %d", name, got, usesOfAnyOp+c.pairs)
		}
	}
}

func TestInputsThatTheOpCannotTakeAreAnError(t *testing.T) {
	sine := testop.Unary("sine", math.Sin, math.Cos).Bound(1)
	for name, inputs := range map[string][]G.Value{
		"too many": {vector(1.0, 2), vector(3.0, 4)},
		"a NaN":    {vector(1, math.NaN())},
	} {
		if outcome, err := opcheck.Op(scoped.Context(t), check.Settings{}, sine, inputs); outcome != nil || !errors.Is(err, failure.ErrBadInput) {
			t.Errorf("%s: got %v and %v", name, outcome, err)
		}
	}
}
