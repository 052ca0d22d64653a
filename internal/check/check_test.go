package check

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
)

func TestVerdict(t *testing.T) {
	failed := finding.New(finding.OpRule, "failure")
	doubt := finding.New(finding.Stopped, "doubt")
	warning := finding.New(finding.UnusedInput, "warning")
	type comparisons = []Comparison
	type findings = []finding.Finding
	type verdicts = []Verdict
	for name, c := range map[string]struct {
		compared comparisons
		findings findings
		want     Verdict
		inputs   verdicts
	}{
		"nothing":                {nil, nil, Inconclusive, nil},
		"only labels":            {comparisons{NotFloat}, nil, Inconclusive, verdicts{Skipped}},
		"agreement and labels":   {comparisons{Agrees, NotFloat}, nil, Pass, verdicts{Pass, Skipped}},
		"a warning":              {comparisons{Agrees}, findings{warning}, Pass, verdicts{Pass}},
		"one input undecided":    {comparisons{Agrees, Undecided}, nil, Inconclusive, verdicts{Pass, Inconclusive}},
		"wrong beside undecided": {comparisons{Undecided, Differs}, findings{doubt}, Fail, verdicts{Inconclusive, Fail}},
		"a doubt":                {comparisons{Agrees}, findings{doubt, warning}, Inconclusive, verdicts{Pass}},
		"a failure":              {comparisons{Agrees}, findings{failed, doubt}, Fail, verdicts{Pass}},
		"a failure alone":        {nil, findings{failed}, Fail, nil},
		"a failure of one input": {comparisons{Agrees, Agrees}, findings{failed.OnInput(1)}, Fail, verdicts{Pass, Fail}},
		"a doubt on every input": {
			comparisons{Agrees, NotFloat, Differs}, findings{doubt.OnInput(finding.EveryInput)}, Fail, verdicts{Inconclusive, Skipped, Fail},
		},
	} {
		o := new(Outcome)
		for _, compared := range c.compared {
			o.Inputs = append(o.Inputs, Input{Comparison: compared})
		}
		o = o.With(c.findings...)
		if got := o.Verdict(); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		for k, want := range c.inputs {
			if got := o.InputVerdict(k); got != want {
				t.Errorf("%s: input %d got %v, want %v", name, k, got, want)
			}
		}
	}
}

func TestWithLeavesTheEarlierOutcomeAsItWas(t *testing.T) {
	earlier := &Outcome{Inputs: []Input{{Comparison: Agrees}}, Findings: make([]finding.Finding, 0, 4)}
	failed := earlier.With(finding.New(finding.OpRule, "failure"))
	warned := earlier.With(finding.New(finding.UnusedInput, "warning"))
	if earlier.Verdict() != Pass || failed.Verdict() != Fail || warned.Verdict() != Pass {
		t.Errorf("got %v, %v and %v", earlier.Verdict(), failed.Verdict(), warned.Verdict())
	}
}

func TestReason(t *testing.T) {
	o := &Outcome{Inputs: []Input{{Comparison: Agrees}, {Comparison: Undecided, Reason: "Own."}}}
	o = o.With(
		finding.New(finding.TooFewPoints, "All.").OnInput(finding.EveryInput),
		finding.New(finding.ExploredFailure, "Second.").OnInput(1),
		finding.New(finding.OpRule, "None."),
	)
	if o.Reason(0) != "All." || o.Reason(1) != "Second. Own." {
		t.Errorf("got %q and %q", o.Reason(0), o.Reason(1))
	}
}

func TestAwait(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for name, work := range map[string]func() (int, error){
		"a panic":          func() (int, error) { panic("no") },
		"an unknown error": func() (int, error) { return 0, errors.New("no") },
		"t.Fatal":          func() (int, error) { runtime.Goexit(); return 0, nil },
	} {
		if _, err := Await(ctx, work); !errors.Is(err, failure.ErrCrash) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if got, err := Await(ctx, func() (int, error) { cancel(); return 7, nil }); got != 7 || !errors.Is(err, context.Canceled) {
		t.Errorf("work that stopped in time gave %v, %v", got, err)
	}
	stuck := make(chan struct{})
	defer close(stuck)
	if got, err := Await(ctx, func() (int, error) { <-stuck; return 7, nil }); got != 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("work that is stuck gave %v, %v", got, err)
	}
}
