package render

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

func TestSlopesArePlottedOnlyIfTheyDiffer(t *testing.T) {
	slopes := evidence.Slopes{X: []float64{1, 2, 3}, True: []float64{2, 4, 6}}
	for _, c := range []struct {
		given []float64
		want  bool
	}{
		{[]float64{1, 2, 3}, true},
		{[]float64{2, 4, 6.5}, true},
		{[]float64{2, 4, 6}, false},
		{[]float64{2, 4, 6.0001}, false},
	} {
		slopes.Given = c.given
		points := strings.Count(slopeChart(&slopes).SVG, "<circle")
		const pointsAndLegend = 2 * (3 + 1)
		if c.want && points != pointsAndLegend || !c.want && points != 0 {
			t.Errorf("the plot of %v has %d markers", c.given, points)
		}
	}
}

func TestTheWatchersPageStartsWithItsVerdictAndIsBounded(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var curve Curve
	for step := range 2000 {
		curve.Steps = append(curve.Steps, float64(step+1))
		curve.Values = append(curve.Values, math.Exp(rng.NormFloat64()))
	}
	page := Training{Steps: 2000, Cost: curve, Checks: 11, CheckedStep: 1024}
	page.Report = &Report{Verdict: Fail, Warnings: []string{"The gradient vanishes."}}
	for k := range 1000 {
		name := fmt.Sprint("w", k)
		page.Learnables = append(page.Learnables, Learnable{Name: name, Gradient: curve, Update: curve})
		page.Report.Inputs = append(page.Report.Inputs, failing(name, 1, 2))
	}

	html := page.HTML()
	lead, _, _ := strings.Cut(html, "<img")
	wantWords(t, lead, "Fail", "Step 1024: The gradient is wrong", "The gradient vanishes.")
	if len(html) > 200_000 {
		t.Errorf("the page has %d bytes", len(html))
	}
}
