package page

import (
	"fmt"
	"math"
	"strings"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

const (
	plotWidth, plotHeight = 360, 180 // pixels; both divide by every number of cells
	maxCells              = 6        // between grid lines, along one axis
	labelWidth            = 44
	maxPoints             = 80 // on one line
)

// point holds the logarithms of a step and of an error, which is -Inf for none.
type point struct{ x, y float64 }

// errorCurve plots, against the step, how far the central difference of the
// worst element lies from backprop's value and from the numerical one. The
// first line levels off at the size of the fault. The second dips to where
// truncation meets rounding, which shows that the differences can be trusted.
func errorCurve(rungs []evidence.Rung, worst Mismatch) markup {
	fromBackprop, fromNumeric := distances(rungs, worst.Analytic), distances(rungs, worst.Numeric)
	var xs, ys []float64
	for _, line := range [][]point{fromBackprop, fromNumeric} {
		for _, p := range line {
			xs, ys = append(xs, p.x), append(ys, p.y)
		}
	}
	x, okX := newAxis(xs)
	y, okY := newAxis(ys)
	if !okX || !okY || max(len(fromBackprop), len(fromNumeric)) < 2 {
		return ""
	}

	// The plot has a margin of half a label, so that labels centre on grid lines.
	const marginX, marginY = labelWidth / 2, 8
	var svg strings.Builder
	var xLabels, yLabels markup
	fmt.Fprintf(&svg, `<g fill="none" transform="translate(%d %d)"><path stroke="%s" d="`, marginX, marginY, hairline)
	for i := range x.cells + 1 {
		fmt.Fprintf(&svg, "M%d 0v%d", i*plotWidth/x.cells, plotHeight)
		var gap int
		if i > 0 {
			gap = plotWidth/x.cells - labelWidth
		}
		xLabels += div("width:"+px(labelWidth)+";margin-left:"+px(gap), x.label(i))
	}
	for i := range y.cells + 1 {
		fmt.Fprintf(&svg, "M0 %dh%d", i*plotHeight/y.cells, plotWidth)
		var gap int
		if i > 0 {
			gap = plotHeight/y.cells - 2*marginY
		}
		yLabels += div("margin-top:"+px(gap), y.label(y.cells-i))
	}
	svg.WriteString(`"/>`)
	polyline(&svg, fromNumeric, x, y, `stroke="rgb(`+blue+`)" stroke-width="2" stroke-dasharray="5 3"`)
	polyline(&svg, fromBackprop, x, y, `stroke="rgb(`+orange+`)" stroke-width="3"`)
	svg.WriteString("</g>")

	const tick = "font-size:11px;line-height:16px;opacity:0.75;white-space:nowrap"
	return div("margin-right:16px;max-width:100%;overflow-x:auto",
		caption("Error against step size, at ", index(worst.Index)),
		div("display:flex",
			div(tick+";text-align:right", yLabels),
			div("", image(plotWidth+2*marginX, plotHeight+2*marginY, "Error against step size", svg.String()),
				div(tick+";display:flex;text-align:center", xLabels))),
		div("margin-top:3px;font-size:12px", "Central difference against ",
			swatch("━━", orange), " backprop, ", swatch("╍╍", blue), " the numerical value"))
}

// distances returns the rungs that can be plotted, thinned if there are many.
func distances(rungs []evidence.Rung, from float64) []point {
	var line []point
	for i := 0; i < len(rungs); i += len(rungs)/maxPoints + 1 {
		p := point{math.Log10(rungs[i].Step), math.Log10(math.Abs(rungs[i].Slope - from))}
		if finite(p.x) && (finite(p.y) || math.IsInf(p.y, -1)) {
			line = append(line, p)
		}
	}
	return line
}

func polyline(svg *strings.Builder, line []point, x, y axis, attributes string) {
	fmt.Fprintf(svg, `<polyline stroke-linejoin="round" %s points="`, attributes)
	for _, p := range line {
		fmt.Fprintf(svg, "%.1f,%.1f ", plotWidth*x.fraction(p.x), plotHeight*(1-y.fraction(p.y)))
	}
	svg.WriteString(`"/>`)
}

// axis runs from 10^low in cells of some decades each.
type axis struct{ low, decades, cells int }

// newAxis covers the finite logarithms, if there are any.
func newAxis(logs []float64) (a axis, ok bool) {
	low, high := math.Inf(1), math.Inf(-1)
	exact := false
	for _, v := range logs {
		if finite(v) {
			low, high = min(low, v), max(high, v)
		} else {
			exact = true
		}
	}
	if low > high {
		return axis{}, false
	}
	if exact {
		// Errors of zero lie on the floor, which must be clear of the others.
		low = min(low-1, high-16)
	}
	a.low = int(math.Floor(low))
	width := max(1, int(math.Ceil(high))-a.low)
	a.decades = (width + maxCells - 1) / maxCells
	a.cells = (width + a.decades - 1) / a.decades
	return a, true
}

func (a axis) fraction(log float64) float64 {
	return max(0, (log-float64(a.low))/float64(a.decades*a.cells))
}

func (a axis) label(i int) markup {
	if power := a.low + i*a.decades; power != 0 {
		return markup(fmt.Sprintf("1e%d", power))
	}
	return "1"
}
