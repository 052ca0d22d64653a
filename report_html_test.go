package gradcheck_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

// log2Report checks Gorgonia's Log2, whose gradient is wrong, on a named matrix.
func log2Report(t *testing.T, name string, rows, cols int) *gradcheck.Report {
	t.Helper()
	values := make([]float64, rows*cols)
	for i := range values {
		values[i] = 2 + math.Sin(float64(i))
	}
	x := G.NodeFromAny(G.NewGraph(), gradcheck.NewTensor(values, rows, cols), G.WithName(name))
	report, err := gradcheck.CheckGraph(G.Must(G.Sum(G.Must(G.Log2(x)))), G.Nodes{x})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func wantInHTML(t *testing.T, html string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(html, phrase) {
			t.Errorf("the HTML lacks %q", phrase)
		}
	}
}

func TestHTMLShowsTheEvidenceOnAMillionParameters(t *testing.T) {
	html := log2Report(t, "embedding", 1000, 1000).HTML()
	wantInHTML(t, html, "✗ Fail", "TapeMachine", "embedding", "(1000, 1000)", "✗ log2", "ops_extra.Log2", "func Test",
		">Backprop<span", ">Numerical<span", ">Difference<span", "Rows ", `alt="Error against step size"`)
	if len(html) >= 200_000 {
		t.Errorf("the HTML has %d bytes, want under 200,000", len(html))
	}
}

func TestHTMLKeepsNamesAsText(t *testing.T) {
	html := log2Report(t, `"><script>x</script>`, 2, 2).HTML()
	wantInHTML(t, html, "&#34;&gt;&lt;script&gt;x&lt;/script&gt;")
	if strings.Contains(html, "<script") {
		t.Error("a name became markup")
	}
}

func TestHTMLOfReportsThatNoCheckMade(t *testing.T) {
	wantInHTML(t, (*gradcheck.Report)(nil).HTML(), "Inconclusive", "no report")
	wantInHTML(t, new(gradcheck.Report).HTML(), "Inconclusive", "Nothing was compared")

	report := &gradcheck.Report{
		Verdict: 9, Machine: 7, Seed: 4242,
		Inputs: []gradcheck.InputReport{
			{Name: "first", Verdict: gradcheck.Pass, Directions: 3, Resolution: 1.5e-7, Kinks: []string{"kinked"}},
			{Name: "second", Verdict: gradcheck.Pass, AbsResolution: 2.5e-9},
			{Name: "third", Verdict: gradcheck.Fail, Checked: 31, Wrong: 17, Pattern: "is odd", Reason: "a reason",
				Mismatches: []gradcheck.Mismatch{{Index: []int{5, 6}, Analytic: math.NaN(), Numeric: math.Inf(-1)}}},
		},
		Culprits: []gradcheck.Culprit{{Op: "myOp", Node: "myNode", Operands: []int{1}, Shapes: [][]int{{7, 8}},
			Pattern: "is strange", Advice: "some advice", Reproducer: "package repro"}},
		Problems: []string{"a problem"}, Warnings: []string{"a warning"}, Notes: []string{"a note"},
	}
	wantInHTML(t, report.HTML(), "Verdict(9)", "Machine(7)", "4242", "first", "3 directions", "1.5e-7", "kinked", "2.5e-9",
		"17 wrong of 31", "is odd", "a reason", "[5, 6]", "NaN", "-Inf", "myOp", "myNode", "input 1", "(7, 8)",
		"is strange", "some advice", "package repro", "a problem", "a warning", "a note")
}

func TestSaveHTML(t *testing.T) {
	report, dir := log2Report(t, "x", 2, 3), t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := report.SaveHTML(path); err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	wantInHTML(t, string(page), "<!DOCTYPE html>", `<meta charset="utf-8">`, report.HTML())

	if err := report.SaveHTML(filepath.Join(dir, "missing", "report.html")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("saving into a missing directory gave %v, want fs.ErrNotExist", err)
	}
}
