package page

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

// failing returns an input whose gradient is four times too large in its even rows.
func failing(name string, rows, cols int) Input {
	p := evidence.Patch{Rows: rows, Cols: cols}
	in := Input{Name: name, Shape: []int{rows, cols}, Verdict: Fail, Checked: rows * cols, Pattern: "is 4 times too large"}
	for i := range rows * cols {
		numeric := math.Sin(float64(i*i + 1))
		analytic, wrong := numeric, i/cols%2 == 0
		if wrong {
			analytic *= 4
			in.Wrong++
			in.Mismatches = append(in.Mismatches, Mismatch{[]int{i / cols, i % cols}, analytic, numeric, 1e-11})
		}
		p.Analytic, p.Numeric, p.Wrong = append(p.Analytic, analytic), append(p.Numeric, numeric), append(p.Wrong, wrong)
	}
	in.Evidence = &evidence.Input{Patch: p}
	for step := 1e-12; step < 1; step *= 4 {
		in.Evidence.Curve = append(in.Evidence.Curve, evidence.Rung{Step: step, Slope: p.Numeric[0] + step*step + 1e-16/step})
	}
	return in
}

func sample() Report {
	return Report{
		Verdict: Fail, Machine: "TapeMachine", Seed: 77,
		Inputs: []Input{
			failing("w0", 16, 24),
			failing("w1", 3, 4),
			{Name: "bias", Shape: []int{1024, 1024}, Verdict: Pass, Directions: 3, Resolution: 2.5e-9, Kinks: []string{"relu1"}},
			{Name: "unused", Verdict: Pass, Checked: 1, AbsResolution: 3e-12},
			{Name: "noisy", Shape: []int{2}, Verdict: Inconclusive, Checked: 2, Reason: "too noisy to tell"},
			{Name: "labels", Shape: []int{8}, Verdict: Skipped, Reason: "holds integers"},
		},
		Culprits: []Culprit{{
			Op: "Dropout(0.2)", Node: "drop1", Operands: []int{0}, Shapes: [][]int{{8, 24}},
			Pattern: "is off by a factor", Advice: "Use ops_extra.Dropout.", Reproducer: "package repro\n\nfunc less(a, b int) bool { return a < b }\n",
		}},
		Problems: []string{"a problem"}, Warnings: []string{"a warning"}, Notes: []string{"a note"},
		Path: evidence.Sketch{
			{Label: "w0", Shape: []int{16, 24}},
			{Label: "A × B", Shape: []int{8, 24}, Operands: []int{0}},
			{Label: "Dropout(0.2)", Shape: []int{8, 24}, Operands: []int{1}, Culprit: true},
			{Skipped: 12, Operands: []int{2}},
			{Label: "cost", Operands: []int{3}},
		},
	}
}

// parsed is what a browser would find in a fragment.
type parsed struct {
	text   string
	images []string // the SVG of each
}

// parse fails the test unless the fragment is well formed, small, inert, and
// made of what Jupyter's sanitiser keeps.
func parse(t *testing.T, fragment string) parsed {
	t.Helper()
	if len(fragment) > 199_000 {
		t.Errorf("the fragment has %d bytes, want room for a page around it in 200,000", len(fragment))
	}
	tags := strings.Fields("div span table tr th td details summary pre img br")
	attributes := strings.Fields("style class open src alt title width height")
	asXML := strings.NewReplacer("<br>", "<br/>", "<details open>", `<details open="">`).Replace(fragment)
	asXML = regexp.MustCompile(`(<img [^>]*)>`).ReplaceAllString(asXML, "$1/>")

	var p parsed
	var text strings.Builder
	for _, token := range tokens(t, asXML) {
		switch token := token.(type) {
		case xml.CharData:
			text.Write(token)
		case xml.StartElement:
			if !slices.Contains(tags, token.Name.Local) {
				t.Errorf("found the element %s", token.Name.Local)
			}
			for _, a := range token.Attr {
				if !slices.Contains(attributes, a.Name.Local) || strings.Contains(a.Value, "url(") {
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

func tokens(t *testing.T, document string) (all []xml.Token) {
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
	tokens(t, string(svg))
	if regexp.MustCompile(`NaN|Inf`).Match(svg) {
		t.Errorf("an image has a number that is not finite: %s", svg)
	}
	return string(svg)
}

func (p parsed) want(t *testing.T, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.text, phrase) {
			t.Errorf("%q is missing from %.3000s", phrase, p.text)
		}
	}
}

func TestEveryFieldIsShown(t *testing.T) {
	p := parse(t, Fragment(sample()))
	p.want(t, "✗ Fail", "2 of 5 inputs", "TapeMachine", "seed 77",
		"(1024, 1024)", "✓ Pass", "3 directions", "2.5e-9", "relu1", "3.0e-12",
		"? Inconclusive", "too noisy to tell", "Skipped", "holds integers",
		"192 wrong of 384", "4 times too large", "[0, 0]", "3.3659", "0.84147", "1e-11",
		"drop1", "input 0", "(8, 24)", "off by a factor", "Use ops_extra.Dropout.", sample().Culprits[0].Reproducer,
		"✗ Dropout(0.2)", "A × B", "12 more nodes", "a problem", "a warning", "a note")
	if len(p.images) != 5 {
		t.Errorf("got %d images, want three maps for the large input and a curve for both", len(p.images))
	}
}

// saturated returns a report of n inputs, culprits, nodes and messages, with s in every string.
func saturated(s string, n int) Report {
	dims := slices.Repeat([]int{math.MaxInt}, n)
	texts := slices.Repeat([]string{s}, n)
	in := failing(s, evidence.MaxSide, evidence.MaxSide)
	in.Shape, in.Reason, in.Pattern, in.Kinks, in.Mismatches[0].Index = dims, s, s, texts, dims
	in.Evidence.Curve = slices.Repeat(in.Evidence.Curve, n)
	r := Report{
		Verdict: Verdict(s), Machine: s, Problems: texts, Warnings: texts, Notes: texts,
		Inputs:   slices.Repeat([]Input{in}, n),
		Culprits: slices.Repeat([]Culprit{{s, s, dims, slices.Repeat([][]int{dims}, n), s, s, s}}, n),
	}
	for i := range n {
		r.Culprits[i].Op = strconv.Itoa(i/100) + s[:min(len(s), 300)]
		r.Path = append(r.Path, evidence.Node{Label: s, Shape: dims, Operands: []int{i - 1}, Culprit: i%2 == 0})
	}
	return r
}

func TestNamesStayText(t *testing.T) {
	const hostile = `</pre></td><script>alert("x")</script><img src=x onerror='y'>&amp;`
	r := saturated(hostile, 3)
	parse(t, Fragment(r)).want(t, hostile)
	if strings.Contains(Document(r), "<script") {
		t.Error("the page holds a script")
	}
	parse(t, Fragment(saturated("a\x00b\u202ec\xff", 1))).want(t, `a\x00b\u202ec`+"\ufffd")
}

func TestSizeIsBounded(t *testing.T) {
	for _, s := range []string{"w", strings.Repeat(`"`, 250), strings.Repeat("<", 5000), strings.Repeat("\U000e0001", 250_000)} {
		parse(t, Fragment(saturated(s, 5000))).want(t, "Backprop", "input shapes", " more")
	}
}

func TestAFailureIsNotLostAmongManyInputs(t *testing.T) {
	inputs := slices.Repeat([]Input{{Name: "fine", Verdict: Pass}}, 3000)
	inputs = append(inputs, Input{Name: "doubtful", Verdict: Inconclusive}, Input{Name: "broken", Verdict: Fail})
	parse(t, Fragment(Report{Verdict: Fail, Inputs: inputs})).want(t, "1 of 3,002 inputs", "broken", "doubtful", "… and 2,9")
	if inputs[0].Name != "fine" {
		t.Error("rendering reordered the report")
	}
}

func TestExtremeValues(t *testing.T) {
	extremes := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64}
	for _, side := range []int{2, 12} {
		for _, a := range extremes {
			for _, b := range extremes {
				in := failing("x", side, side)
				in.Evidence.Patch.Analytic[0], in.Evidence.Patch.Numeric[0] = a, b
				in.Evidence.Curve[1] = evidence.Rung{Step: a, Slope: b}
				in.Mismatches[0] = Mismatch{Analytic: a, Numeric: b, Uncertainty: b}
				parse(t, Fragment(Report{Inputs: []Input{in}})).want(t, "Difference", string(number(a, 3))[:1])
			}
		}
	}
}

func TestBrokenEvidenceIsLeftOut(t *testing.T) {
	for reason, e := range map[string]*evidence.Input{
		"missing":     nil,
		"empty":       {},
		"short patch": {Patch: evidence.Patch{Rows: 9, Cols: 9, Analytic: []float64{1}}},
		"one rung":    {Curve: []evidence.Rung{{Step: 1, Slope: 2}}},
	} {
		in := failing("x", 9, 9)
		in.Evidence = e
		p := parse(t, Fragment(Report{Inputs: []Input{in}}))
		p.want(t, "Worst elements")
		if len(p.images) > 0 {
			t.Errorf("%s: got %d images, want none", reason, len(p.images))
		}
	}
}

func TestAMapShowsSignsByShape(t *testing.T) {
	h := heatMap{rows: 2, cols: 3, values: []float64{0, 0, 1, -1, math.NaN(), 0}, scale: 1}
	svg := parse(t, string(h.drawn())).images[0]
	for _, want := range []string{`"square" d="M2 0h0"`, `"round" d="M0 1h0"`, `d="M1 1m`} {
		if !strings.Contains(svg, want) {
			t.Errorf("%s is missing from %s", want, svg)
		}
	}
}

func TestTheCurveShowsTheFaultAsALevelLine(t *testing.T) {
	rungs := []evidence.Rung{{Step: 1e-6, Slope: 1}, {Step: 1e-3, Slope: 1 + 1e-6}, {Step: 1, Slope: 1.001}}
	svg := parse(t, string(errorCurve(rungs, Mismatch{Analytic: 101, Numeric: 1}))).images[0]
	// The errors span 1e-14 to 1e4. The first rung has none, and lies on the floor.
	for _, want := range []string{`points="0.0,20.0 180.0,20.0 360.0,20.0 "`, `points="0.0,180.0 180.0,100.0 360.0,70.0 "`} {
		if !strings.Contains(svg, want) {
			t.Errorf("%s is missing from %s", want, svg)
		}
	}
}

func TestThreeFullSizeFailuresFit(t *testing.T) {
	inputs := slices.Repeat([]Input{failing("w", evidence.MaxSide, evidence.MaxSide)}, 3)
	if got := len(parse(t, Fragment(Report{Inputs: inputs})).images); got != 12 {
		t.Errorf("got %d images, want four for each input", got)
	}
}

func TestShades(t *testing.T) {
	h := heatMap{values: []float64{4, -4, 1, 1e-300, 0, math.NaN()}, scale: 4}
	for i, want := range []int{shades, -shades, shades / 2, 1, 0, 0} {
		if got := h.shade(i); got != want {
			t.Errorf("%v has shade %d, want %d", h.values[i], got, want)
		}
	}
	h.marked = []bool{false, false, false, true, false, false}
	if right, wrong := h.shade(0), h.shade(3); right != 0 || wrong < shades/3 {
		t.Errorf("a right element has shade %d and a tiny wrong one %d; want only the wrong one to show, clearly", right, wrong)
	}
}

func TestNodesThatShareAFaultShareACard(t *testing.T) {
	p := parse(t, Fragment(Report{Culprits: []Culprit{
		{Op: "Dropout", Node: "first", Advice: "the advice"}, {Op: "log2", Node: "second"}, {Op: "Dropout", Node: "third", Advice: "the advice"},
	}}))
	p.want(t, "2 faulty ops", "first", "second", "third")
	if n := strings.Count(p.text, "the advice"); n != 1 {
		t.Errorf("the advice is given %d times, want once", n)
	}
}

func TestCloseValuesAreToldApart(t *testing.T) {
	in := Input{Mismatches: []Mismatch{{Analytic: 1.0000012, Numeric: 1.0000034}}}
	parse(t, Fragment(Report{Inputs: []Input{in}})).want(t, "1.0000012", "1.0000034")
}
