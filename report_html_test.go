package gradcheck_test

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// parsedHTML is what a browser would find in a fragment.
type parsedHTML struct {
	text   string
	images []string // the SVG of each
}

// parseHTML fails the test unless the fragment is well formed, small, inert, and
// made of what Jupyter's sanitiser keeps.
func parseHTML(t *testing.T, fragment string) parsedHTML {
	t.Helper()
	if len(fragment) > 199_000 {
		t.Errorf("the fragment has %d bytes, want room for a page around it in 200,000", len(fragment))
	}
	tags := strings.Fields("div span table tr th td details summary pre img b")
	attributes := strings.Fields("style class open src alt title width height")
	asXML := strings.NewReplacer("<details open>", `<details open="">`).Replace(fragment)
	asXML = regexp.MustCompile(`(<img [^>]*)>`).ReplaceAllString(asXML, "$1/>")

	var p parsedHTML
	var text strings.Builder
	for _, token := range xmlTokens(t, asXML) {
		switch token := token.(type) {
		case xml.CharData:
			text.Write(token)
		case xml.StartElement:
			if !slices.Contains(tags, token.Name.Local) {
				t.Errorf("found the element %s", token.Name.Local)
			}
			for _, a := range token.Attr {
				if !slices.Contains(attributes, a.Name.Local) || strings.Contains(a.Value, "url(") || strings.Contains(a.Value, "ZgotmplZ") {
					t.Errorf("found the attribute %s=%q", a.Name.Local, a.Value)
				}
				if a.Name.Local == "src" {
					p.images = append(p.images, decodeImage(t, a.Value))
				}
			}
		}
	}
	p.text = text.String()
	return p
}

func xmlTokens(t *testing.T, document string) (all []xml.Token) {
	t.Helper()
	for d := xml.NewDecoder(strings.NewReader(document)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("not well formed: %v", err)
		}
		all = append(all, xml.CopyToken(token))
	}
}

func decodeImage(t *testing.T, src string) string {
	t.Helper()
	encoded, ok := strings.CutPrefix(src, "data:image/svg+xml;base64,")
	svg, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil {
		t.Fatalf("an image comes from %.60q, want SVG in a data URI", src)
	}
	xmlTokens(t, string(svg))
	return string(svg)
}

func (p parsedHTML) want(t *testing.T, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.text, phrase) {
			t.Errorf("%q is missing from %.3000s", phrase, p.text)
		}
	}
}

// heatMaps returns the images that have a colour scale.
func (p parsedHTML) heatMaps() []string {
	return slices.DeleteFunc(slices.Clone(p.images), func(svg string) bool { return !strings.Contains(svg, "linearGradient") })
}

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

func TestHTMLShowsTheEvidenceOnAMillionParameters(t *testing.T) {
	p := parseHTML(t, log2Report(t, "embedding", 1000, 1000).HTML())
	p.want(t, "✗ Fail", "TapeMachine", "embedding", "(1000, 1000)", "ops_extra.Log2", "func Test", "Only the part [")
	wantWords(t, strings.Join(p.images, ""), ">Backprop<", ">Numerical<", ">Difference", ">axis 0<", ">axis 1<", ">Error against step size<", ">step<")
}

func TestAnErrorHasOneMeasureOfSize(t *testing.T) {
	for factor, size := range map[float64]string{
		81: "81 times", 0.25: "0.25 times", 1.02: "1.02 times", 1 + 4e-6: "1.000004 times", -2: "-2 times",
	} {
		r := tape64.check(t, fail, unary(apply(testop.Scale(factor))), tape64.waves(1, 3), gradcheck.WithRelError(1e-7))
		for _, text := range []string{r.String(), parseHTML(t, r.HTML()).text} {
			wantWords(t, text, size+" the true value at its worst element")
			wantNoWords(t, text, "too large", "too small")
		}
		parseHTML(t, r.HTML()).want(t, "backprop gives "+size+" the true value") // over the bars
	}
}

func TestAGradientOfNaNsGetsNoHeatMap(t *testing.T) {
	r := tape64.check(t, fail, unary(apply(testop.Scale(math.NaN()))), tape64.waves(1, 3, 4))
	p := parseHTML(t, r.HTML())
	p.want(t, "NaN in place of")
	if len(p.images) > 0 {
		t.Errorf("got %d images", len(p.images))
	}
}

func TestAWatcherLeadsWithANaNAndItsCure(t *testing.T) {
	w := G.NodeFromAny(G.NewGraph(), gradcheck.NewTensor(numbers{0, 0}), G.WithName("w"))
	norm := G.Must(G.Sqrt(sumOfSquares(w)))
	_, err := G.Grad(norm, w)
	must(t, err)
	must(t, G.NewTapeMachine(w.Graph(), G.BindDualValues(w)).RunAll())
	watcher := gradcheck.Watch(G.NewVanillaSolver(), norm, gradcheck.WithLogger(nil))
	err = watcher.Step(G.NodesToValueGrads(G.Nodes{w}))
	if !errors.Is(err, gradcheck.ErrNotFinite) {
		t.Fatalf("got %v", err)
	}

	page := parseHTML(t, watcher.HTML())
	page.want(t, "✗ FailStep 1: A gradient is NaN or infinite", "No step has been applied")
	for _, text := range []string{err.Error(), watcher.String(), page.text} {
		wantWords(t, text, "G.Sqrt", "under the root")
	}
}

func TestFiltersAreDrawnAsAGridOnOneScale(t *testing.T) {
	shape := []int{4, 2, 3, 3}
	ones := gradcheck.WithUpstreams(tape64.value(slices.Repeat(numbers{1}, 72), shape...))
	p := parseHTML(t, tape64.check(t, fail, unary(apply(testop.Scale(81))), tape64.waves(1, shape...), ones).HTML())
	p.want(t, "Each 3×3 tile", "The ring marks the worst element")
	maps := p.heatMaps()
	wantWords(t, maps[0], ">Backprop<", ">-81<", ">81<")
	wantWords(t, maps[1], ">Numerical<", ">-81<", ">81<")
}

func TestAPassShowsTheGradient(t *testing.T) {
	r := tape64.check(t, pass, unary(G.Square), []G.Value{tape64.value(numbers{1.5, -4}, 2)}, gradcheck.WithUpstreams(tape64.value(numbers{1, 1}, 2)))
	wantWords(t, strings.Join(parseHTML(t, r.HTML()).images, ""), ">3<", ">-8<")
}

func TestEveryShapeIsDrawn(t *testing.T) {
	for _, shape := range [][]int{{7}, {50}, {700}, {1, 30}, {30, 1}, {2, 3, 4}, {40, 1, 3, 3}, {9, 9, 1, 1}, {1, 1, 30, 30}, {2, 2, 2, 2, 2}} {
		p := parseHTML(t, tape64.check(t, fail, unary(doubled), tape64.waves(1, shape...)).HTML())
		if len(p.heatMaps()) != 3 {
			t.Errorf("the shape %v has %d heat maps, want the two gradients and their difference", shape, len(p.heatMaps()))
		}
	}
}

func TestOneCellGetsNoHeatMap(t *testing.T) {
	for _, shape := range [][]int{{}, {1}, {1, 1}} {
		failing := tape64.check(t, fail, unary(doubled), tape64.waves(1, shape...))
		passing := tape64.check(t, pass, unary(G.Exp), tape64.waves(1, shape...))
		for _, r := range []*gradcheck.Report{failing, passing} {
			if len(parseHTML(t, r.HTML()).heatMaps()) > 0 {
				t.Errorf("the shape %v has a heat map in a %v", shape, r.Verdict)
			}
		}
	}
}

func TestNamesStayTextInHTML(t *testing.T) {
	forHostileNames(t, func(t *testing.T, hostile, _ *gradcheck.Report) {
		if name, p := hostile.Inputs[0].Name, parseHTML(t, hostile.HTML()); strings.HasPrefix(name, "<script>") {
			p.want(t, name)
		}
	})
}

func TestHTMLIsBoundedInSize(t *testing.T) {
	const n = 500
	real := log2Report(t, "x", 24, 24)
	for _, s := range []string{"w", strings.Repeat(`"`, 5000), strings.Repeat("\U000e0001", 10_000)} {
		dims, texts := slices.Repeat([]int{math.MaxInt}, n), slices.Repeat([]string{s}, n)
		r, in := *real, real.Inputs[0]
		in.Name, in.Reason, in.Pattern, in.Kinks = s, s, s, texts
		r.Inputs, r.Problems, r.Warnings, r.Notes, r.Culprits = slices.Repeat([]gradcheck.InputReport{in}, n), texts, texts, texts, nil
		for i := range n {
			r.Culprits = append(r.Culprits, gradcheck.Culprit{Op: strconv.Itoa(i/10) + s, Node: s, Operands: dims, Shapes: [][]int{dims}, Pattern: s, Advice: s, Reproducer: s})
		}
		parseHTML(t, r.HTML()).want(t, "Worst elements", "input shape", " more")
	}
}

func TestHTMLOfReportsThatNoCheckMade(t *testing.T) {
	wantWords(t, (*gradcheck.Report)(nil).HTML(), "Inconclusive", "no report")
	wantWords(t, new(gradcheck.Report).HTML(), "Inconclusive", "Nothing was compared")

	report := &gradcheck.Report{
		Verdict: 9, Machine: 7, Seed: 4242,
		Inputs: []gradcheck.InputReport{
			{Name: "first", Verdict: gradcheck.Pass, Directions: 3, Resolution: 1.5e-7, Kinks: []string{"kinked"}},
			{Name: "second", Verdict: gradcheck.Pass, Checked: 1, AbsResolution: 2.5e-9},
			{Name: "third", Verdict: gradcheck.Fail, Checked: 31, Wrong: 17, Pattern: "is odd", Reason: "a reason",
				Mismatches: []gradcheck.Mismatch{{Index: []int{5, 6}, Analytic: math.NaN(), Numeric: math.Inf(-1)}}},
		},
		Culprits: []gradcheck.Culprit{{Op: "myOp", Node: "myNode", Operands: []int{1}, Shapes: [][]int{{2}, {7, 8}},
			Pattern: "is strange", Advice: "some advice", Reproducer: "package repro"}},
		Problems: []string{"a problem"}, Warnings: []string{"a warning"}, Notes: []string{"a note"},
	}
	wantWords(t, report.HTML(), "Verdict(9)", "Machine(7)", "4242", "first", "3 random directions", "1.5e-7", "kinked", "2.5e-9",
		"31 elements checked, 17 wrong", "is odd", "a reason", "[5, 6]", "NaN", "-Inf", "myOp", "myNode", "input 1", "(7, 8)",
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
	wantWords(t, string(page), "<!DOCTYPE html>", `<meta charset="utf-8">`, report.HTML())

	if err := report.SaveHTML(filepath.Join(dir, "missing", "report.html")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("saving into a missing directory gave %v, want fs.ErrNotExist", err)
	}
}
