package gradcheck_test

import (
	"encoding/json"
	"math"
	"regexp"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// slipTanh is tanh with the slope 1 - y in place of 1 - y².
var slipTanh = ops_extra.NewOp("SlipTanh",
	func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Out[i] = math.Tanh(x)
		}
		return nil
	},
	func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Grads[0][i] = a.Upstream[i] * (1 - math.Tanh(x))
		}
		return nil
	})

// checkDeepNet checks a narrow net of 100 layers, in which some use slipTanh. Layer k has the weights
// w2k and the bias w2k+1.
func checkDeepNet(t *testing.T, want gradcheck.Verdict, isFaulty func(layer int) bool) *gradcheck.Report {
	t.Helper()
	layer := -1
	activation := func(x *G.Node) (*G.Node, error) {
		layer++
		if isFaulty(layer) {
			return slipTanh.Apply(x)
		}
		return G.Tanh(x)
	}
	net, err := networks.Build("deep100", networks.Config{Dtype: G.Float64, Width: 0.03, Batch: 0.1, Activation: activation})
	must(t, err)
	return tape64.checkGraph(t, want, net.Cost, net.Learnables)
}

// unfolded returns the text of a page before its first closed fold that holds inputs.
func unfolded(t *testing.T, r *gradcheck.Report) string {
	t.Helper()
	html := r.HTML()
	fold := regexp.MustCompile(`<details><summary[^>]*>All 200 inputs`).FindStringIndex(html)
	if fold == nil {
		t.Fatal("the table of inputs is not folded away")
	}
	return parseHTML(t, html[:fold[0]]+"</div>").text
}

func TestADeepNetsReportStartsWithItsFaultyOp(t *testing.T) {
	r := checkDeepNet(t, fail, func(layer int) bool { return layer == 60 })
	cause := []string{"SlipTanh (defined at report_large_test.go:", "after w120", "your backward gives slope", "Fix"}
	const summary = "w0 to w121 fail; w122 to w199 pass"
	for _, text := range []string{r.String(), r.Err().Error(), unfolded(t, r)} {
		wantShortText(t, text)
		lead, _, found := strings.Cut(text, summary)
		if !found {
			t.Errorf("%q is missing from:\n%s", summary, text)
		}
		wantWords(t, lead, cause...)
		wantNoWords(t, lead, "w0 ")
	}
	wantWords(t, parseHTML(t, r.HTML()).images[0], ">backward pass<", ">true slope<")

	written, err := json.Marshal(r)
	must(t, err)
	var read gradcheck.Report
	must(t, json.Unmarshal(written, &read))
	wantSameText(t, &read, r)
}

func TestAnOpThatIsWrongInEveryLayerIsToldOfOnce(t *testing.T) {
	r := checkDeepNet(t, fail, func(int) bool { return true })
	wantShortText(t, r.String())
	wantWords(t, r.String(), "at 100 nodes", "All 200 inputs fail")
	if n := strings.Count(r.String(), "Fix:"); n != 1 {
		t.Errorf("the text has %d fixes:\n%v", n, r)
	}
}

func TestALargePassIsFoldedAway(t *testing.T) {
	r := checkDeepNet(t, pass, func(int) bool { return false })
	wantShortText(t, r.String())
	wantWords(t, unfolded(t, r), "All 200 inputs pass", "Least precise")
	wantNoWords(t, r.HTML(), "<details open>")
}
