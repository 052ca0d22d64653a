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
		"3 times too large":           failing("x", 6, 2),
		"4 times too small":           failing("x", 0.5, 2),
		"6 times too large":           failing("x", -12, 2),
		"off by 300%":                 failing("x", -4, 2),
		"off by 2%":                   failing("x", 2.04, 2),
		"off by 4e-6 of its size":     failing("x", 2+8e-6, 2),
		"of the wrong sign":           failing("x", -2, 2),
		"zero where it should not be": failing("x", 0, 2),
		"7 where it should be zero":   failing("x", 7, 1e-10),
		"NaN or infinite":             failing("x", math.NaN(), 2),
		"wrong":                       failing("x", 1, math.Inf(1)),
	} {
		got := in.errorSize().words
		if got != want {
			t.Errorf("%+v is %q, want %q", in.Mismatches[0], got, want)
		}
	}
}

func TestHeadlines(t *testing.T) {
	pass := Input{Verdict: Pass}
	nearTie := []Input{failing("a", 2, 1), failing("b", 2.001, 1), pass}
	for want, r := range map[string]Report{
		"The gradient of a is 2 times too large; 2 of 3 inputs fail": {Verdict: Fail, Inputs: nearTie},
		"The gradient of b is 9 times too large; 2 of 2 inputs fail": {
			Verdict: Fail, Inputs: []Input{failing("a", 2, 1), failing("b", 9, 1), {Verdict: Skipped}},
		},
		"Wrong gradient for 1 of 2 inputs":            {Verdict: Fail, Inputs: []Input{{Verdict: Fail}, pass}},
		"The check found a fault":                     {Verdict: Fail, Inputs: []Input{pass}},
		"Nothing was compared":                        {Verdict: Inconclusive, Inputs: []Input{{Verdict: Skipped}}},
		"Backprop agrees with the numerical gradient": {Verdict: Pass, Inputs: []Input{pass}},
		"No answer for 1 of 2 inputs":                 {Verdict: Inconclusive, Inputs: []Input{{Verdict: Inconclusive}, pass}},
		"The check reached no answer":                 {Verdict: Inconclusive, Inputs: []Input{{Verdict: Inconclusive}}},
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
	wantWords(t, r.HTML(), "1 of 3002 inputs", "broken", "doubtful", "… and 29")
	wantWords(t, r.Text(), "broken", "doubtful", "and 2982 more inputs")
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

func TestGroundsStayOnOneLine(t *testing.T) {
	r := Report{
		Inputs:   []Input{failing("a\nb", 4, 2), {Name: "fine", Verdict: Pass}, failing("c", 1, 3)},
		Culprits: []Culprit{{Op: "op", Node: "n"}},
		Notes:    []string{"A note."},
	}
	want := ` for a\nb and c. For a\nb[0] it is 4, where differences give 2. The faulty op is op, at node n`
	if r.Grounds(Fail) != want {
		t.Errorf("got %q, want %q", r.Grounds(Fail), want)
	}
	wantWords(t, r.Grounds(Inconclusive), "A note")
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
	wantWords(t, page.Text(), "2 steps, with 1 check", "from 4 to 3", "w0 ", "w49 ", "30 more learnables", "step 1:")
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
