// Package chart draws line charts, as values that gophernotes shows by itself.
//
// It uses gradcheck's own plots. gonum/plot would bring golang.org/x/text, and a cell can
// import that only at the very version that its kernel was built with.
package chart

import (
	"fmt"
	"html"
	"math"

	"github.com/gradcheck/gradcheck/internal/plot"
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

// Picture is a finished chart.
type Picture struct{ image plot.Image }

// SVG returns the picture as an SVG document.
func (p Picture) SVG() string { return p.image.SVG }

// HTML is the form of a picture that Jupyter prefers. It gives an img element, as a report does,
// because JupyterLab shows no SVG output in a notebook that it does not trust yet.
func (p Picture) HTML() string {
	const element = `<img alt="%s" width="%d" height="%d" style="max-width:100%%;height:auto" src="%s">`
	return fmt.Sprintf(element, html.EscapeString(p.image.Alt), p.image.Width, p.image.Height, p.image.URL())
}

// Draw draws c. Lines differ in dashes as well as in colour.
func Draw(c Chart) (Picture, error) {
	chart := plot.Chart{Title: c.Title, XLabel: c.XLabel, YLabel: c.YLabel, LogX: c.LogX, LogY: c.LogY}
	for _, l := range c.Lines {
		if err := c.validate(l); err != nil {
			return Picture{}, err
		}
		chart.Series = append(chart.Series, plot.Series(l))
	}
	return Picture{chart.Draw()}, nil
}

func (c Chart) validate(l Line) error {
	if len(l.X) != len(l.Y) {
		return fmt.Errorf("chart: line %q has %d x values and %d y values", l.Name, len(l.X), len(l.Y))
	}
	points := 0
	for i, x := range l.X {
		y := l.Y[i]
		if math.IsInf(x, 0) || math.IsInf(y, 0) {
			return fmt.Errorf("chart: line %q has the point (%v, %v), which is not finite", l.Name, x, y)
		}
		if (!c.LogX || x > 0) && (!c.LogY || y > 0) {
			points++
		}
	}
	if points < 2 {
		return fmt.Errorf("chart: line %q has fewer than two points to draw", l.Name)
	}
	return nil
}
