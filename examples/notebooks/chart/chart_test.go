package chart

import (
	"math"
	"strings"
	"testing"
)

func TestALogChartLeavesOutZeros(t *testing.T) {
	p, err := Draw(Chart{LogX: true, LogY: true, Lines: []Line{{"float64", []float64{1e-12, 1e-6, 1}, []float64{1e-4, 0, 0.1}}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"<svg", "float64", "1e-6"} {
		if !strings.Contains(p.SVG(), want) {
			t.Errorf("the picture lacks %q", want)
		}
	}
}

func TestAPictureIsAnImageElement(t *testing.T) {
	p, err := Draw(Chart{Title: `"><b>`, Lines: []Line{{"line", []float64{1, 2}, []float64{3, 4}}}})
	if err != nil {
		t.Fatal(err)
	}
	element := p.HTML()
	if strings.Count(element, "<") != 1 || !strings.Contains(element, `src="data:image/svg+xml;base64,`) {
		t.Errorf("got %.200s", element)
	}
}

func TestBadLinesAreErrors(t *testing.T) {
	for _, l := range []Line{
		{"uneven", []float64{1, 2}, []float64{1}},
		{"empty", nil, nil},
		{"infinite", []float64{1, 2}, []float64{1, math.Inf(1)}},
	} {
		if _, err := Draw(Chart{Lines: []Line{l}}); err == nil || !strings.Contains(err.Error(), l.Name) {
			t.Errorf("%s: got %v, want an error that names the line", l.Name, err)
		}
	}
}
