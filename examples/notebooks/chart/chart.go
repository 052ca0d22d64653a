// Package chart draws line charts with gonum/plot, as values that gophernotes
// shows by itself.
package chart

import (
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Line is one named curve.
type Line struct {
	Name string
	X, Y []float64
}

// Chart describes a picture.
type Chart struct {
	Title, XLabel, YLabel string
	// A logarithmic axis leaves out the points that are not positive.
	LogX, LogY bool
	Lines      []Line
}

// Picture is an SVG image.
type Picture struct{ svg string }

// SVG is the method by which gophernotes shows a picture.
func (p Picture) SVG() string { return p.svg }

// Draw draws c. Lines differ in dashes as well as in colour.
func Draw(c Chart) (Picture, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.XLabel, c.YLabel
	p.Legend.Left = true
	p.Legend.ThumbnailWidth = 32
	if c.LogX {
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
	}
	if c.LogY {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
	}
	for i, l := range c.Lines {
		points, err := c.points(l)
		if err != nil {
			return Picture{}, err
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return Picture{}, fmt.Errorf("chart: line %q: %w", l.Name, err)
		}
		line.Width, line.Dashes = 1.5, plotutil.Dashes(i)
		line.Color = plotutil.DarkColors[[]int{0, 2, 1, 4}[i%4]] // red, then blue before green
		p.Add(line)
		p.Legend.Add(l.Name, line)
	}
	canvas := vgsvg.New(18*vg.Centimeter, 10*vg.Centimeter)
	p.Draw(draw.New(canvas))
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return Picture{}, err
	}
	return Picture{svg.String()}, nil
}

func (c Chart) points(l Line) (plotter.XYs, error) {
	if len(l.X) != len(l.Y) {
		return nil, fmt.Errorf("chart: line %q has %d x values and %d y values", l.Name, len(l.X), len(l.Y))
	}
	var points plotter.XYs
	for i, x := range l.X {
		if y := l.Y[i]; (!c.LogX || x > 0) && (!c.LogY || y > 0) {
			points = append(points, plotter.XY{X: x, Y: y})
		}
	}
	if len(points) < 2 {
		return nil, fmt.Errorf("chart: line %q has fewer than two points to draw", l.Name)
	}
	return points, nil
}

// decades labels a handful of round values. gonum's LogTicks labels every power
// of ten, which is too many on a long axis and too few on a short one.
func decades(lo, hi float64) (ticks []plot.Tick) {
	first, last := int(math.Ceil(math.Log10(lo))), int(math.Floor(math.Log10(hi)))
	if last-first < 3 {
		for power := first - 1; power <= last; power++ {
			for _, digit := range []float64{1, 2, 5} {
				value := digit * math.Pow10(power)
				ticks = append(ticks, plot.Tick{Value: value, Label: fmt.Sprintf("%.3g", value)})
			}
		}
		return ticks
	}
	every := (last-first)/9 + 1
	for power := first; power <= last; power++ {
		tick := plot.Tick{Value: math.Pow10(power)}
		if power%every == 0 {
			tick.Label = fmt.Sprintf("1e%d", power)
		}
		ticks = append(ticks, tick)
	}
	return ticks
}
