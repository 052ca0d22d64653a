package gradcheck_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// The stored report was written by the first release. It is never refreshed.
func TestAStoredReportOpensAndIsWrittenAsItWas(t *testing.T) {
	stored, err := os.ReadFile("testdata/stored-report.json")
	must(t, err)
	var r gradcheck.Report
	must(t, json.Unmarshal(stored, &r))
	wantVerdicts(t, &r, fail, pass, gradcheck.Skipped, pass, pass)
	wantWords(t, r.String(), "Culprit: log2", "Relu #", "0.4805 times the true value")
	parseHTML(t, r.HTML()).want(t, "Worst elements", "ops_extra.Log2")
	for _, report := range []any{r, &r} {
		if again, err := json.Marshal(report); err != nil || string(again) != string(stored) {
			t.Errorf("got %s, %v\nwant %s", again, err, stored)
		}
	}
}

// These were written by the releases that brought strings for NaN and Inf, and Findings. They are
// never refreshed.
func TestLaterStoredReportsOpenWhole(t *testing.T) {
	for path, kinds := range map[string][]string{
		"testdata/stored-report-2.json": nil,
		"testdata/stored-report-3.json": {"unused-input", "random-weights"},
	} {
		stored, err := os.ReadFile(path)
		must(t, err)
		var r gradcheck.Report
		must(t, json.Unmarshal(stored, &r))
		wantVerdicts(t, &r, fail, pass)
		wantKinds(t, &r, kinds...)
		wantWords(t, r.String(), "+Inf", "does not depend on input1")
		if again, err := json.Marshal(r); err != nil || string(again) != string(stored) {
			t.Errorf("got %s, %v\nwant %s", again, err, stored)
		}
	}
}

func TestFiguresThatAreNotFiniteRoundTrip(t *testing.T) {
	spoil := testop.Hook("spoil", func(grad []float64) { copy(grad, numbers{math.NaN(), math.Inf(1), math.Inf(-1)}) })
	r := tape64.check(t, fail, unary(apply(spoil)), tape64.waves(1, 4))
	r.Inputs[0].Resolution, r.Inputs[0].AbsResolution, r.Inputs[0].Mismatches[0].Uncertainty = math.NaN(), math.Inf(1), math.Inf(1)
	written, err := json.Marshal(r)
	must(t, err)
	wantWords(t, string(written), `"Analytic":"NaN"`, `"Analytic":"+Inf"`, `"Analytic":"-Inf"`, `"Resolution":"NaN"`)
	var read gradcheck.Report
	must(t, json.Unmarshal(written, &read))
	wantSameText(t, &read, r)

	var m gradcheck.Mismatch
	if err := json.Unmarshal([]byte(`{"Analytic":"many"}`), &m); err == nil {
		t.Error("a word was read as a number:", fmt.Sprint(m))
	}
}

func TestTheEncoderChoosesHowNamesAreEscaped(t *testing.T) {
	for escape, want := range map[bool]string{true: `"a\u003cb"`, false: `"a<b"`} {
		var b strings.Builder
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(escape)
		must(t, encoder.Encode(gradcheck.Report{Inputs: []gradcheck.InputReport{{Name: "a<b"}}}))
		wantWords(t, b.String(), want)
	}
}
