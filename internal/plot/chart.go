package plot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Chart is a line chart or a scatter plot.
type Chart struct {
	Title, XLabel, YLabel string
	// A point that is not finite, or not positive on a logarithmic axis, leaves a gap.
	LogX, LogY bool
	WholeX     bool     // x counts something, so only whole numbers get a tick
	Scatter    bool     // the points are marked and not joined, since nothing is known of what lies between two
	Series     []Series // the first MaxSeries are drawn
	Marks      []Mark
	Width      int // in pixels; 560 if it is 0
}

// Series is one line, in the order of X. Values without a partner are ignored.
type Series struct {
	Name string
	X, Y []float64
}

// Mark is an upright line at a value of x, for an event.
type Mark struct {
	X     float64
	Label string
}

// MaxSeries is the most lines in a chart. Each has its own pair of colour and dashes.
const MaxSeries = 12

// The colours are ones that colour-blind readers can tell apart.
var (
	lineColours = []string{"#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#555"}
	lineDashes  = []string{"none", "6 3", "1 4", "9 3 1 3"}
)

// The layout, in pixels.
const (
	chartWidth = 560
	areaHeight = 190
	areaTop    = 32
	areaRight  = 24 // room for half of the last tick's label
	legendRow  = 16
	legendKey  = 28
)

// maxPoints is about the most points drawn of an unbroken line.
const maxPoints = 300

// point is in the coordinates of the axes, unless it is said to be in pixels.
type point struct{ x, y float64 }

// area is the rectangle that holds the lines.
type area struct {
	x, y        scale
	left, width int
}

func (a area) across(fraction float64) float64 { return float64(a.left) + fraction*float64(a.width) }
func (a area) down(fraction float64) float64   { return areaTop + (1-fraction)*areaHeight }

// Draw returns the chart, or the zero Image if it has no point to show.
func (c Chart) Draw() Image {
	hidden := max(len(c.Series)-MaxSeries, 0)
	c.Series = c.Series[:len(c.Series)-hidden]
	c.Marks = slices.DeleteFunc(slices.Clone(c.Marks), func(m Mark) bool { return !finite(coordinate(m.X, c.LogX)) })
	c.Width = cmp.Or(c.Width, chartWidth)
	lines := make([][][]point, len(c.Series))
	for i, s := range c.Series {
		lines[i] = c.runs(s)
	}
	points := slices.Concat(slices.Concat(lines...)...)
	if len(points) == 0 {
		return Image{}
	}
	a := c.area(points)
	var svg canvas
	svg.text(10, 19, heading, c.Title)
	c.drawAxes(&svg, a)
	c.drawMarks(&svg, a)
	for i, runs := range slices.Backward(lines) { // the first on top
		if c.Scatter {
			drawPoints(&svg, a, slices.Concat(runs...), i)
		} else {
			drawLine(&svg, a, runs, i)
		}
	}
	height := c.drawLegend(&svg, hidden)
	return svg.image(c.Width, height, fmt.Sprintf("%s: %s against %s", c.Title, cmp.Or(c.YLabel, "its value"), c.XLabel))
}

// runs splits a series at the points that cannot be shown.
func (c Chart) runs(s Series) (runs [][]point) {
	broken := true
	for i := range min(len(s.X), len(s.Y)) {
		p := point{coordinate(s.X[i], c.LogX), coordinate(s.Y[i], c.LogY)}
		if !finite(p.x) || !finite(p.y) {
			broken = true
			continue
		}
		if broken {
			runs, broken = append(runs, nil), false
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], p)
	}
	return runs
}

func (c Chart) area(points []point) area {
	var xs, ys []float64
	for _, p := range points {
		xs, ys = append(xs, p.x), append(ys, p.y)
	}
	for _, m := range c.Marks {
		xs = append(xs, coordinate(m.X, c.LogX))
	}
	a := area{x: newScale(xs, c.LogX), y: newScale(ys, c.LogY).withMargin()}
	a.x.whole = c.WholeX
	for _, t := range a.y.ticks() {
		a.left = max(a.left, 30+charWidth*len(t.label))
	}
	a.width = c.Width - a.left - areaRight
	return a
}

func (c Chart) drawAxes(svg *canvas, a area) {
	var grid strings.Builder
	for _, t := range a.x.ticks() {
		fmt.Fprintf(&grid, "M%.1f %dv%d", a.across(t.fraction), areaTop, areaHeight)
		svg.text(int(a.across(t.fraction)), areaTop+areaHeight+15, centred, t.label)
	}
	for _, t := range a.y.ticks() {
		fmt.Fprintf(&grid, "M%d %.1fh%d", a.left, a.down(t.fraction), a.width)
		svg.text(a.left-5, int(a.down(t.fraction))+4, right, t.label)
	}
	fmt.Fprintf(&grid, "M%d %dh%dv%dh-%[3]dz", a.left, areaTop, a.width, areaHeight)
	svg.printf(`<path fill="none" stroke="%s" d="%s"/>`, gridline, grid.String())
	svg.text(a.left+a.width/2, areaTop+areaHeight+31, centred, c.XLabel)
	svg.upright(17, areaTop+areaHeight/2, c.YLabel)
}

func (c Chart) drawMarks(svg *canvas, a area) {
	for i, m := range c.Marks {
		fraction := a.x.fraction(coordinate(m.X, c.LogX))
		x := int(a.across(fraction))
		svg.printf(`<path stroke="%s" stroke-dasharray="3 2" d="M%d %dv%d"/>`, ink, x, areaTop, areaHeight)
		// A label goes on the side that has room, and on another row than its neighbours.
		side, gap := left, 4
		if fraction > 0.5 {
			side, gap = right, -4
		}
		svg.text(x+gap, areaTop+13*(1+i%4), side, m.Label)
	}
}

func stroke(series int) string {
	return fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" stroke-linecap="round" stroke-dasharray="%s"`,
		lineColours[series%len(lineColours)], lineDashes[series%len(lineDashes)])
}

func drawLine(svg *canvas, a area, runs [][]point, series int) {
	total := len(slices.Concat(runs...))
	svg.printf(`<path %s d="`, stroke(series))
	for _, run := range runs {
		command := "M"
		for _, p := range thin(run, 2*total/maxPoints) {
			svg.printf("%s%.1f %.1f", command, a.across(a.x.fraction(p.x)), a.down(a.y.fraction(p.y)))
			command = " "
		}
		if len(run) == 1 {
			svg.printf("m-1 0h2") // a dot
		}
	}
	svg.printf(`"/>`)
}

func drawPoints(svg *canvas, a area, points []point, series int) {
	pixels := make([]point, len(points))
	for i, p := range points {
		pixels[i] = point{a.across(a.x.fraction(p.x)), a.down(a.y.fraction(p.y))}
	}
	drawMarkers(svg, pixels, series)
}

// drawMarkers draws dots for the first series, and for the others rings, in which a dot at the same place shows.
func drawMarkers(svg *canvas, pixels []point, series int) {
	colour := lineColours[series%len(lineColours)]
	radius, fill := 2, colour
	if series > 0 {
		radius, fill = 4, "none"
	}
	svg.printf(`<g stroke="%s" stroke-width="1.3" fill="%s">`, colour, fill)
	for _, p := range pixels {
		svg.printf(`<circle cx="%.1f" cy="%.1f" r="%d"/>`, p.x, p.y, radius)
	}
	svg.printf(`</g>`)
}

// thin keeps the lowest and highest of every n points, so that no spike is lost.
func thin(run []point, n int) (kept []point) {
	if n <= 2 {
		return run
	}
	byHeight := func(p, q point) int { return cmp.Compare(p.y, q.y) }
	kept = append(kept, run[0])
	for chunk := range slices.Chunk(run, n) {
		low, high := slices.MinFunc(chunk, byHeight), slices.MaxFunc(chunk, byHeight)
		kept = append(kept, slices.DeleteFunc(slices.Clone(chunk), func(p point) bool { return p != low && p != high })...)
	}
	return slices.Compact(append(kept, run[len(run)-1]))
}

// drawLegend names the series below the axes, and returns the height of the whole.
func (c Chart) drawLegend(svg *canvas, hidden int) int {
	const margin, longest = 12, 48
	x, y := c.Width, areaTop+areaHeight+34
	place := func(label string) int {
		width := legendKey + charWidth*utf8.RuneCountInString(label) + margin
		if x+width > c.Width {
			x, y = margin, y+legendRow
		}
		svg.text(x+legendKey, y, left, label)
		x += width
		return x - width
	}
	for i, s := range c.Series {
		if s.Name == "" {
			continue
		}
		at := place(clip(s.Name, longest))
		if c.Scatter {
			drawMarkers(svg, []point{{float64(at + legendKey - 10), float64(y - 4)}}, i)
		} else {
			svg.printf(`<path %s d="M%d %dh%d"/>`, stroke(i), at+2, y-4, legendKey-8)
		}
	}
	if hidden > 0 {
		place(fmt.Sprintf("%d more not drawn", hidden))
	}
	return y + 10
}
