package plot

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// texts requires well-formed SVG whose attributes hold only finite numbers, and returns its text.
func texts(t *testing.T, img Image) (all []string) {
	t.Helper()
	for d := xml.NewDecoder(strings.NewReader(img.SVG)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatalf("%v in %s", err, img.SVG)
		}
		switch token := token.(type) {
		case xml.CharData:
			all = append(all, string(token))
		case xml.StartElement:
			for _, a := range token.Attr {
				if regexp.MustCompile(`NaN|Inf|\d{6,}\.|-\d{5}`).MatchString(a.Value) {
					t.Fatalf("%s=%q is off the page", a.Name.Local, a.Value)
				}
			}
		}
	}
}

func wantTexts(t *testing.T, img Image, want ...string) {
	t.Helper()
	got := texts(t, img)
	for _, w := range want {
		if !slices.Contains(got, w) {
			t.Errorf("%q is missing from %q", w, got)
		}
	}
}

func wantShapes(t *testing.T, img Image, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(img.SVG, w) {
			t.Errorf("%s is missing from %s", w, img.SVG)
		}
	}
}

func TestChartPlacesPointsAndTitlesItsAxes(t *testing.T) {
	img := Chart{Title: "Cost", XLabel: "step", YLabel: "cost", LogY: true, Width: 482, Marks: []Mark{{2, "stopped"}},
		Series: []Series{{"train", []float64{0, 1, 2, 3, 4}, []float64{1, 0.1, 0, 0.01, 0.01}}}}.Draw()
	wantTexts(t, img, "Cost", "step", "cost", "train", "stopped", "0.01", "0.1", "1", "4")
	// The area is 400 by 190 from (58, 32), with a margin of 7 above and below the line. The zero breaks the line.
	wantShapes(t, img, `d="M58.0 39.0 158.0 127.0M358.0 215.0 458.0 215.0"`)
}

func TestAxesFitTheData(t *testing.T) {
	for name, c := range map[string]struct {
		ys  []float64
		log bool
	}{
		"a narrow range":           {[]float64{0.693, 0.691}, false},
		"a narrow logarithmic one": {[]float64{0.693, 0.691}, true},
		"just over a power of ten": {[]float64{1.1, 0.09}, true},
		"many powers of ten":       {[]float64{3, 2e-9}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScale([]float64{coordinate(c.ys[0], c.log), coordinate(c.ys[1], c.log)}, c.log).withMargin()
			used := s.fraction(coordinate(c.ys[0], c.log)) - s.fraction(coordinate(c.ys[1], c.log))
			if used < 0.9 || used > 1 {
				t.Errorf("the data take %.2f of the axis", used)
			}
			if ticks := s.ticks(); len(ticks) < 2 || len(ticks) > 9 {
				t.Errorf("the ticks are %v", ticks)
			}
		})
	}
}

func TestStepsGetWholeTicks(t *testing.T) {
	img := Chart{WholeX: true, Series: []Series{{X: []float64{1, 2}, Y: []float64{100, 200}}}}.Draw()
	if got := texts(t, img); slices.Contains(got, "1.2") || !slices.Contains(got, "2") {
		t.Errorf("the labels are %q", got)
	}
}

func TestChartWithNothingToShowIsEmpty(t *testing.T) {
	for _, c := range []Chart{{}, {LogY: true, Series: []Series{{X: []float64{1, 2, 3}, Y: []float64{0, math.NaN()}}}}} {
		if img := c.Draw(); img != (Image{}) {
			t.Errorf("got %v", img)
		}
	}
}

func TestLongLinesKeepTheirSpikes(t *testing.T) {
	s := Series{X: make([]float64, 100_000), Y: make([]float64, 100_000)}
	for i := range s.X {
		s.X[i] = float64(i)
	}
	s.Y[54_321] = 5
	img := Chart{Series: slices.Repeat([]Series{s}, MaxSeries+2)}.Draw()
	wantTexts(t, img, "2 more not drawn")
	if wantShapes(t, img, " 39.0 "); len(img.SVG) > 60_000 {
		t.Errorf("the chart has %d bytes", len(img.SVG))
	}
}

var matrix = Grid{Axis{"rows", 1, 0, 1, ""}, Axis{"columns", 2, 0, 1, ""}, 1, 1}

func TestExtremeValuesStayOnThePage(t *testing.T) {
	extremes := []float64{math.NaN(), math.Inf(-1), 0, 1, 1 + 1e-15, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64}
	for _, a := range extremes {
		for _, b := range extremes {
			v := []float64{a, b}
			texts(t, Chart{Series: []Series{{X: v, Y: v}}}.Draw())
			texts(t, Chart{LogX: true, LogY: true, Series: []Series{{X: v, Y: v}}, Marks: []Mark{{X: a}}}.Draw())
			texts(t, HeatMap{Grid: matrix, Values: v, Limit: Largest(v)}.Draw())
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const name = `</text><script>&"`
	img := Chart{Title: name + "\x00\u202e\xff", Series: []Series{{name, []float64{1}, []float64{1}}}}.Draw()
	wantTexts(t, img, name, name+"\ufffd\ufffd\ufffd")
	if svg, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(img.URL()), "data:image/svg+xml;base64,")); err != nil || string(svg) != img.SVG {
		t.Errorf("the URL holds %q, %v", svg, err)
	}
}

func TestAHeatMapIsShadedByItsLimit(t *testing.T) {
	for size, shade := range map[float64]int{81: shades, 1: 1} {
		img := HeatMap{Title: "map", Grid: matrix, Values: []float64{size, -size}, Limit: 81, Marked: 1}.Draw()
		wantTexts(t, img, "map", "rows", "columns", "-81", "0", "81")
		wantShapes(t, img, `<path stroke="`+colour(shade), `<path stroke="`+colour(-shade))
		wantShapes(t, img, `<rect x="55" y="-1"`) // the ring round the second cell
	}
}

func TestTilesAreSetApart(t *testing.T) {
	l := Grid{Axis{Length: 2}, Axis{Length: 2}, 3, 3}.layout()
	for position, want := range map[int][2]int{0: {0, 0}, 5: {60, 30}, 9: {94, 0}, 18: {0, 94}, 35: {154, 154}} {
		if x, y := l.corner(position); [2]int{x, y} != want {
			t.Errorf("cell %d is at (%d, %d), want %v", position, x, y, want)
		}
	}
}
