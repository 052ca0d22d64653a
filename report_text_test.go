package gradcheck_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// errorBounds matches the figures that follow the processor's rounding.
var errorBounds = regexp.MustCompile(`(± ?|error of |one of )[0-9.]+(e[-+][0-9]+)?`)

func withoutErrorBounds(text string) string { return errorBounds.ReplaceAllString(text, "${1}…") }

// lineOfThisFile matches a position that moves whenever this file is edited.
var lineOfThisFile = regexp.MustCompile(`(report_text_test\.go):\d+`)

func TestAssertionText(t *testing.T) {
	of := gradcheck.NewTensor
	for _, c := range []struct {
		name   string
		model  gradcheck.Model
		inputs []G.Value
		opts   []gradcheck.Option
	}{
		{"log2", unary(G.Log2), []G.Value{of(numbers{1, 2, 3, 4, 5, 6, 7, 8}, 2, 4), of([]int{1, 2})}, nil},
		{"maxbetween", binary(G.MaxBetween), []G.Value{of([]float32{1, 4}), of([]float32{2, 3})}, lisp32.with(gradcheck.WithSeed(42))},
		{"small-error", unary(apply(testop.Scale(1.00001))), []G.Value{of(2.0), of(3.0)}, nil},
		{"jump", unary(apply(floor)), []G.Value{of(numbers{0.5, 1})}, nil},
		{"crash", unary(apply(testop.Hook("hook", func([]float64) { panic("boom") }))), []G.Value{of(2.0)}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			text := failureOf(t, func(tb gradcheck.TB) { gradcheck.Assert(tb, c.model, c.inputs, c.opts...) })
			wantGolden(t, c.name+".txt", lineOfThisFile.ReplaceAllString(withoutErrorBounds(text), "$1")+"\n")
		})
	}
}

func TestPassText(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(ops_extra.Relu(in[0])), G.Must(G.Exp(in[1]))}, nil
	}
	r := tape64.check(t, pass, model, []G.Value{tape64.value(numbers{-1, 0, 1}, 3), tape64.wave(0, 100, 100), tape64.wave(0)})
	wantGolden(t, "pass.txt", withoutErrorBounds(r.String())+"\n")
}

func TestTheManualShowsRealText(t *testing.T) {
	const path = "docs/reading-a-report.md"
	r := tape64.check(t, fail, unary(G.Log2, sum), []G.Value{gradcheck.NewTensor(numbers{1, 2})}, gradcheck.WithNames("x"))
	page, err := os.ReadFile(path)
	must(t, err)
	before, rest, _ := strings.Cut(string(page), "```text\n")
	shown, after, _ := strings.Cut(rest, "```")
	want := r.String() + "\n"
	if *update {
		must(t, os.WriteFile(path, []byte(before+"```text\n"+want+"```"+after), 0o644))
	} else if withoutErrorBounds(shown) != withoutErrorBounds(want) {
		t.Errorf("%s is out of date; run with -update. The report is\n%s", path, want)
	}
}

func TestTextCutsLongListsButShowsTheFailure(t *testing.T) {
	last := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{G.Must(doubled(in[99]))}, nil }
	text := tape64.check(t, fail, last, tape64.waves(100, 30)).String()
	wantWords(t, text, "input99 (30): Fail", "input99 fails; input0 to input98 pass")
	wantShortText(t, text)
}

// wantShortText requires that a text has at most 30 lines.
func wantShortText(t *testing.T, text string) {
	t.Helper()
	if lines := strings.Count(text, "\n") + 1; lines > 30 {
		t.Errorf("the text has %d lines:\n%s", lines, text)
	}
}

// hostileNames would break out of a line, a string, a comment, a table or a fence.
var hostileNames = []string{
	"a\nb\r\nPass\tc",
	"\x1b[2J\x00\u2028\u202e",
	"\xff\xfe",
	"%s %d %!",
	"```\n# heading ````",
	`"]; n9 [label="x \`,
	"*/ panic(1) // `",
	"<script>alert(1)</script> [a](b) ![c](d) *e* | @f &amp;",
	"math.Pi tensor.New ops_extra.Relu",
	strings.Repeat("é", 5000),
}

// reportNaming returns a failure in which an input, an op and its node all have one name.
func reportNaming(t *testing.T, name string) *gradcheck.Report {
	t.Helper()
	op := testop.Scale(2)
	op.Name = name
	x := tape64.variable(G.NewGraph(), name, 2)
	y := G.Must(op.Apply(x))
	G.WithName(name)(y)
	r := tape64.checkGraph(t, fail, sumOfSquares(y), G.Nodes{x})
	if r.Inputs[0].Name != name || len(r.Culprits) != 1 || r.Culprits[0].Op != name || r.Culprits[0].Node != name {
		t.Fatalf("the fields do not hold the name as it was given: %+v", *r)
	}
	return r
}

func forHostileNames(t *testing.T, test func(t *testing.T, hostile, tame *gradcheck.Report)) {
	tame := reportNaming(t, "tame")
	for i, name := range hostileNames {
		t.Run(fmt.Sprint(i), func(t *testing.T) { test(t, reportNaming(t, name), tame) })
	}
}

func TestNamesCannotBreakTheText(t *testing.T) {
	forHostileNames(t, func(t *testing.T, hostile, tame *gradcheck.Report) {
		text := hostile.String()
		drives := func(c rune) bool { return c != '\n' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) }
		if strings.ContainsFunc(text, drives) || !utf8.ValidString(text) || len(text) > 6000 {
			t.Errorf("got %q", text)
		}
		for _, line := range strings.Split(text, "\n") {
			// Every line that is not indented starts with the report's own words.
			label, _, _ := strings.Cut(line, " ")
			if label != "" && !strings.Contains(tame.String(), label) {
				t.Errorf("the name starts the line %q", line)
			}
		}
	})
}

func TestNamesOfConstants(t *testing.T) {
	got := strings.Fields(fmt.Sprintln(gradcheck.Verdict(0), pass, fail, gradcheck.Skipped, gradcheck.Verdict(9), gradcheck.Machine(0), gradcheck.Lisp, gradcheck.Machine(9)))
	if want := []string{"Inconclusive", "Pass", "Fail", "Skipped", "Verdict(9)", "TapeMachine", "LispMachine", "Machine(9)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A caller who ignores an error has a nil report, and one who stores reports makes their own.
func TestReportsThatNoCheckMade(t *testing.T) {
	made := &gradcheck.Report{Verdict: fail, Inputs: []gradcheck.InputReport{{Verdict: fail, Mismatches: make([]gradcheck.Mismatch, 1)}}, Culprits: make([]gradcheck.Culprit, 1)}
	for word, r := range map[string]*gradcheck.Report{"report": nil, "Inconclusive": {}, "Fail": made} {
		wantWords(t, r.String(), word)
		wantWords(t, r.BugReport(), word)
		wantWords(t, r.HTML(), word)
	}
}

// A notebook prints both results of a check that returned an error.
func TestAnErrorReadsWellBesideItsNilReport(t *testing.T) {
	if text := fmt.Sprint(gradcheck.Check(nil, nil)); !strings.HasPrefix(text, "(nil report) gradcheck: bad input") {
		t.Errorf("got %q", text)
	}
}
