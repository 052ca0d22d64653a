package page

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

const (
	mapSide = 264 // the most pixels across or down a map
	// A patch up to this size has its numbers written in the cells.
	maxWrittenRows, maxWrittenCols = 8, 5
	digitWidth                     = 7 // pixels, in a cell
	// shades is the number of opacities. Cells of one shade share a path, which
	// keeps a drawing small.
	shades = 12
)

// heatMap is one panel: row-major values, and the size that gets the full shade.
type heatMap struct {
	title      markup
	rows, cols int
	values     []float64
	scale      float64
	marked     []bool // if not nil, the only cells to shade
}

// heatMaps shows backprop's gradient, the numerical one and their difference.
func heatMaps(p evidence.Patch, inputShape []int) markup {
	n := p.Rows * p.Cols
	if min(p.Rows, p.Cols) < 1 || max(p.Rows, p.Cols) > evidence.MaxSide || len(p.Analytic) != n || len(p.Numeric) != n || len(p.Wrong) != n {
		return ""
	}
	difference := make([]float64, n)
	for i := range difference {
		difference[i] = p.Analytic[i] - p.Numeric[i]
	}
	// One scale shows a constant factor, but a large one would blank a map.
	analytic, numeric := largest(p.Analytic), largest(p.Numeric)
	var scales markup
	if low, high := min(analytic, numeric), max(analytic, numeric); low == 0 || high <= 10*low {
		analytic, numeric = high, high
	} else {
		scales = "Each map has its own scale. "
	}
	written := p.Rows <= maxWrittenRows && p.Cols <= maxWrittenCols
	var panels markup
	for i, h := range []heatMap{
		{"Backprop", p.Rows, p.Cols, p.Analytic, analytic, nil},
		{"Numerical", p.Rows, p.Cols, p.Numeric, numeric, nil},
		{"Difference", p.Rows, p.Cols, difference, largest(difference), p.Wrong},
	} {
		picture := h.drawn
		if written {
			picture = h.written
		}
		var margin markup
		if i < 2 {
			margin = "margin-right:24px"
		}
		panels += div(margin, caption(h.title, span(quiet+";font-weight:400", " up to ", number(largest(h.values), 3))), picture())
	}
	var key markup
	if !written {
		key = swatch("■", orange) + " positive, " + swatch("●", blue) + " negative; stronger is larger. "
		if slices.ContainsFunc(difference, func(d float64) bool { return !finite(d) }) {
			key += "× is NaN or infinite. "
		}
	}
	return div(row, panels) + div("margin-top:5px;font-size:12px", key, scales, "The difference shows only wrong elements.", div("", extent(p, inputShape)))
}

func swatch(sign, rgb markup) markup { return span("color:rgb("+rgb+")", sign) }

// extent says which part of the input a patch is.
func extent(p evidence.Patch, inputShape []int) markup {
	size := 1
	for _, length := range inputShape {
		size *= length
	}
	var m markup
	if p.Rows*p.Cols < size {
		m = markup(fmt.Sprintf("Rows %d–%d, columns %d–%d. ", p.Row, p.Row+p.Rows-1, p.Col, p.Col+p.Cols-1))
	}
	if len(inputShape) > 2 {
		m += "Columns are the last axis."
	}
	return m
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func largest(values []float64) (size float64) {
	for _, v := range values {
		if finite(v) {
			size = max(size, math.Abs(v))
		}
	}
	return size
}

// shade is from 1 to shades, with the sign of cell i, or 0 for a blank cell.
func (h heatMap) shade(i int) int {
	v := h.values[i]
	if v == 0 || !finite(v) || h.marked != nil && !h.marked[i] {
		return 0
	}
	// The root keeps small values visible beside large ones.
	strength := max(1, math.Ceil(shades*math.Sqrt(math.Abs(v)/h.scale)))
	if h.marked != nil {
		strength = max(strength, shades/3)
	}
	return int(math.Copysign(strength, v))
}

func colour(shade int, fullOpacity float64) string {
	// Even the first shade stands out from a blank cell.
	opacity := fullOpacity * (2 + math.Abs(float64(shade))) / (2 + shades)
	switch {
	case shade > 0:
		return fmt.Sprintf("rgba(%s,%.2f)", orange, opacity)
	case shade < 0:
		return fmt.Sprintf("rgba(%s,%.2f)", blue, opacity)
	}
	return wash
}

// written is a grid of numbers, pale enough for text of either theme.
func (h heatMap) written() markup {
	var rows markup
	width := mapSide/max(h.cols, 3) - 2
	for r := range h.rows {
		var cells markup
		for i := r * h.cols; i < (r+1)*h.cols; i++ {
			var text markup = "·"
			if h.marked == nil || h.marked[i] {
				text = fitted(h.values[i], (width-4)/digitWidth)
			}
			cells += div("margin:0 2px 2px 0;width:"+px(width)+";background-color:"+markup(colour(h.shade(i), 0.6)), text)
		}
		rows += div("display:flex", cells)
	}
	return div("font-size:11px;line-height:26px;text-align:center;white-space:nowrap", rows)
}

// fitted writes x with up to four digits, in at most room characters if it can.
func fitted(x float64, room int) markup {
	digits := 4
	for digits > 1 && len(number(x, digits)) > room {
		digits--
	}
	return number(x, digits)
}

// drawn is an image in which the sign shows in the shape of a cell.
func (h heatMap) drawn() markup {
	// In units of one cell, a line of no length is a square or a disc by its caps.
	var paths [2*shades + 1]strings.Builder
	var crosses strings.Builder
	for i, v := range h.values {
		x, y := i%h.cols, i/h.cols
		if !finite(v) && (h.marked == nil || h.marked[i]) {
			fmt.Fprintf(&crosses, "M%d %dm-.3-.3l.6.6m0-.6l-.6.6", x, y)
		} else {
			fmt.Fprintf(&paths[shades+h.shade(i)], "M%d %dh0", x, y)
		}
	}
	side := min(33, mapSide/max(h.rows, h.cols))
	var svg strings.Builder
	fmt.Fprintf(&svg, `<g stroke-width="%.3f" transform="translate(%[2]g %[2]g) scale(%[3]d)">`, 1-1/float64(side), float64(side-1)/2, side)
	for i := range paths {
		if paths[i].Len() == 0 {
			continue
		}
		end := "square"
		if i < shades {
			end = "round"
		}
		fmt.Fprintf(&svg, `<path stroke="%s" stroke-linecap="%s" d="%s"/>`, colour(i-shades, 1), end, paths[i].String())
	}
	fmt.Fprintf(&svg, `<path stroke="%s" stroke-width=".15" d="%s"/></g>`, red, crosses.String())
	return image(h.cols*side, h.rows*side, h.title+" as a heat map", svg.String())
}
