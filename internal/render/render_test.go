package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func wantWords(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%.3000s", phrase, text)
		}
	}
}

// failing describes an input with one wrong element.
func failing(name string, analytic, numeric float64) Input {
	m := Mismatch{Index: []int{0}, Analytic: analytic, Numeric: numeric, Uncertainty: 1e-9}
	return Input{Name: name, Shape: []int{1}, Verdict: Fail, Checked: 1, Wrong: 1, Mismatches: []Mismatch{m}}
}

func TestErrorSizes(t *testing.T) {
	for want, in := range map[string]Input{
		"3 times the true value":        failing("x", 6, 2),
		"0.25 times the true value":     failing("x", 0.5, 2),
		"-1 times the true value":       failing("x", -2, 2),
		"1.02 times the true value":     failing("x", 2.04, 2),
		"1.000004 times the true value": failing("x", 2+8e-6, 2),
		"0 in place of 2":               failing("x", 0, 2),
		"7 in place of 0 ± 1e-9":        failing("x", 7, 1e-10),
		"NaN in place of 2":             failing("x", math.NaN(), 2),
		"1 in place of +Inf":            failing("x", 1, math.Inf(1)),
	} {
		got := in.Mismatches[0].size()
		if got != want {
			t.Errorf("%+v is %q, want %q", in.Mismatches[0], got, want)
		}
	}
}

func TestHeadlines(t *testing.T) {
	pass := Input{Verdict: Pass}
	unanswered := Input{Verdict: Inconclusive}
	for want, r := range map[string]Report{
		"G.Log2 has a wrong gradient":                 {Verdict: Fail, Culprits: []Culprit{{Func: "G.Log2"}, {Func: "G.Log2"}}},
		"a and b have wrong gradients":                {Verdict: Fail, Culprits: []Culprit{{Op: "a"}, {Op: "b"}}},
		"The gradient of w is wrong":                  {Verdict: Fail, Inputs: []Input{pass, {Name: "w", Verdict: Fail}}},
		"The gradient is wrong for 2 of 3 inputs":     {Verdict: Fail, Inputs: []Input{{Verdict: Fail}, {Verdict: Fail}, pass, {Verdict: Skipped}}},
		"The check found a problem":                   {Verdict: Fail, Inputs: []Input{pass}},
		"Nothing was compared":                        {Verdict: Inconclusive, Inputs: []Input{{Verdict: Skipped}}},
		"Backprop agrees with the numerical gradient": {Verdict: Pass, Inputs: []Input{pass}},
		"The check passed, with 1 warning":            {Verdict: Pass, Inputs: []Input{pass}, Warnings: []string{"w"}},
		"The check has no answer for 1 of 2 inputs":   {Verdict: Inconclusive, Inputs: []Input{unanswered, pass}},
		"The check has no answer":                     {Verdict: Inconclusive, Inputs: []Input{unanswered}},
	} {
		got := r.headline()
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFailureIsNotLostAmongManyInputs(t *testing.T) {
	inputs := slices.Repeat([]Input{{Name: "fine", Verdict: Pass}}, 3000)
	inputs = append(inputs, Input{Name: "doubtful", Verdict: Inconclusive}, Input{Name: "broken", Verdict: Fail})
	r := Report{Verdict: Fail, Inputs: inputs}
	wantWords(t, r.HTML(), "All 3002 inputs", "broken", "doubtful", "… and 2")
	wantWords(t, r.Text(), "Of 3002 inputs, broken fails; doubtful is inconclusive")
	if inputs[0].Name != "fine" {
		t.Error("rendering reordered the report")
	}
}

func TestNodesThatShareAFaultShareACard(t *testing.T) {
	r := Report{Culprits: []Culprit{
		{Op: "Dropout", Node: "first", Advice: "the advice"},
		{Op: "log2", Node: "second"},
		{Op: "Dropout", Node: "third", Advice: "the advice"},
	}}
	page := r.HTML()
	wantWords(t, page, "first", "second", "third")
	if strings.Count(page, "the advice") != 1 {
		t.Errorf("want the advice once in %s", page)
	}
}

func TestAnErrorsFirstLineNamesTheCause(t *testing.T) {
	inputs := []Input{failing("a\nb", 4, 2), {Name: "fine", Verdict: Pass}, failing("c", 1, 3)}
	for want, r := range map[string]Report{
		"; the faulty op is op":        {Verdict: Fail, Inputs: inputs, Culprits: []Culprit{{Op: "op"}, {Op: "op"}}},
		"; the faulty ops are f and g": {Verdict: Fail, Inputs: inputs, Culprits: []Culprit{{Op: "f"}, {Op: "g"}}},
		` for a\nb and c`:              {Verdict: Fail, Inputs: inputs},
	} {
		got, _, _ := strings.Cut(r.ErrorText(), "\n")
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnErrorGivesNotesOnlyIfNothingElseExplainsIt(t *testing.T) {
	r := Report{Verdict: Inconclusive, Notes: []string{"A note."}}
	wantWords(t, r.ErrorText(), "A note.")
	r.Problems = []string{"A problem."}
	if strings.Contains(r.ErrorText(), "A note.") {
		t.Errorf("got %s", r.ErrorText())
	}
}

func TestBarsShareAScale(t *testing.T) {
	for _, c := range []struct {
		x, other float64
		want     bar
	}{
		{1, 4, bar{0, 25}},
		{3, -1, bar{25, 75}},
		{-1, 3, bar{0, 25}},
		{math.MaxFloat64, -math.MaxFloat64, bar{50, 50}},
		{math.NaN(), 0, bar{}},
	} {
		got := barOf(c.x, c.other)
		if got != c.want {
			t.Errorf("the bar of %v beside %v is %v, want %v", c.x, c.other, got, c.want)
		}
	}
}

func TestTrainingShowsBothEndsOfALongNetwork(t *testing.T) {
	curve := Curve{Steps: []float64{1, 2}, Values: []float64{4, 3}, First: 4, Last: 3}
	page := Training{Steps: 2, Cost: curve, Checks: 1, CheckedStep: 1, Report: &Report{Verdict: Pass}}
	for i := range 50 {
		page.Learnables = append(page.Learnables, Learnable{Name: fmt.Sprint("w", i), Gradient: curve, Update: curve})
	}
	wantWords(t, page.Text(), "2 steps, with 1 check", "from 4 to 3", "w0 ", "w49 ", "38 more learnables", "Pass at step 1")
	charts := strings.Count(page.HTML(), "<img")
	if charts != 3 {
		t.Errorf("got %d charts, want 3", charts)
	}
}

func TestAProgressBarThatStoppedShortEndsItsLine(t *testing.T) {
	var b strings.Builder
	update := ProgressBar(&b)
	update(5, 10)
	update(1, 10)
	want := "\rgradcheck [###############...............]  50%\n\rgradcheck [###...........................]  10%"
	if b.String() != want {
		t.Errorf("got %q, want %q", b.String(), want)
	}
}
