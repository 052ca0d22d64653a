package render

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomReport has from none to hundreds of each kind of item, with messages of any length.
func randomReport(rng *rand.Rand) *Report {
	count := func() int { return []int{0, 1, 2, 3, 6, 12, 100}[rng.IntN(7)] }
	message := func() string {
		return strings.Repeat("This is one sentence of a message that may go on and on. ", rng.IntN(15))
	}
	messages := func() []string {
		list := make([]string, count())
		for i := range list {
			list[i] = "Mind this. " + message()
		}
		return list
	}
	r := &Report{Verdict: Fail, Problems: messages(), Warnings: messages(), Notes: messages(), CulpritNotes: messages()}
	for k := range count() {
		in := failing(fmt.Sprint("w", k), rng.Float64(), 2)
		in.Verdict = verdictVerbs[rng.IntN(len(verdictVerbs))].verdict
		in.Reason = message()
		in.Pattern = message()
		in.Kinks = []string{"Relu #1"}
		r.Inputs = append(r.Inputs, in)
	}
	ops := 1 + count()
	for k := range count() {
		r.Culprits = append(r.Culprits, Culprit{
			Op: fmt.Sprint("op", k%ops), Node: "n", OwnError: message(), Pattern: "is odd", Remedy: message(), Reproducer: "package p",
		})
	}
	return r
}

func TestEveryTextFitsAndStartsWithItsCause(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	curve := Curve{Steps: []float64{1}, Values: []float64{4}}
	for range 100 {
		r := randomReport(rng)
		training := Training{Steps: 1, Cost: curve, CheckedStep: 1, Report: r, Learnables: make([]Learnable, len(r.Inputs))}
		for form, text := range map[string]string{"report": r.Text(), "error": r.ErrorText(), "training": training.Text()} {
			lines := strings.Split(text, "\n")
			if len(lines) > 30 {
				t.Fatalf("the %s has %d lines:\n%s", form, len(lines), text)
			}
			if len(r.Culprits) > 0 && !strings.HasPrefix(lines[1], "Culprit: op0") {
				t.Fatalf("the %s does not start with its culprit:\n%s", form, text)
			}
			if len(r.Problems) > 0 {
				wantWords(t, text, "Problem: Mind this.")
			}
		}
	}
}

func TestWhatIsLeftOutIsCounted(t *testing.T) {
	r := Report{Verdict: Fail}
	for k := range 50 {
		r.Culprits = append(r.Culprits, Culprit{Op: fmt.Sprint("op", k)})
		r.Warnings = append(r.Warnings, "A warning.")
	}
	text := r.Text()
	const namedInRest = 3
	ops := 50 - strings.Count(text, "Culprit:") - namedInRest
	warnings := 50 - strings.Count(text, "Warning:")
	wantWords(t, text, "Also at fault: op", fmt.Sprint(ops, " more ops"), fmt.Sprint(warnings, " more warnings, in Report.Warnings"))
}

func TestInputsAreSummarisedAsRanges(t *testing.T) {
	verdictOf := map[rune]Verdict{'F': Fail, 'P': Pass, 'I': Inconclusive, 'S': Skipped}
	for verdicts, want := range map[string]string{
		"FFFFPPP":      "Of 7 inputs, w0 to w3 fail; w4 to w6 pass.",
		"PPPPPP":       "All 6 inputs pass: w0 to w5.",
		"PPPFPPP":      "Of 7 inputs, w3 fails; w0 to w2 and w4 to w6 pass.",
		"SFFIPP":       "Of 6 inputs, w1 and w2 fail; w3 is inconclusive; w4 and w5 pass; w0 is skipped.",
		"FPFPFPFPFPFP": "Of 12 inputs, w0, w2, w4, w6 and 2 more fail; w1, w3, w5, w7 and 2 more pass.",
	} {
		var r Report
		for k, letter := range verdicts {
			r.Inputs = append(r.Inputs, Input{Name: fmt.Sprint("w", k), Verdict: verdictOf[letter]})
		}
		if got := r.inputSummary(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALongMessageKeepsItsCure(t *testing.T) {
	message := "It starts at " + strings.Repeat("é", 5000) + ". Add an epsilon under the root."
	r := Report{Verdict: Fail, Problems: []string{message}}
	for _, text := range []string{r.Text(), r.ErrorText(), r.HTML(), r.Markdown()} {
		wantWords(t, text, "It starts at é", "Add an epsilon under the root.")
	}
}

func TestAPlaceHasTheLinesOfTheOpAndOfItsNode(t *testing.T) {
	c := Culprit{Op: "Swish", Node: "Swish #7", Defined: "ops.go:3", Position: "ops.go:3", Neighbours: "after w1"}
	r := Report{Culprits: []Culprit{c}}
	wantWords(t, r.Text(), "Culprit: Swish (defined at ops.go:3)\n  Where: node #7, after w1\n")

	r.Culprits[0].Position = "layer.go:9"
	r.Culprits[0].CalledFrom = []string{"net.go:20", "main.go:5"}
	wantWords(t, r.Text(), "(defined at ops.go:3)\n  Where: layer.go:9 (called from net.go:20, from main.go:5), node #7")
}
