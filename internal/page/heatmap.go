package page

import (
	"fmt"
	"math"
	"strings"

	"github.com/gradcheck/gradcheck/internal/evidence"
)

const (
	mapSide = 264 // the most pixels across or down a map
	// A patch up to this size has its numbers written in the cells.
	maxWrittenRows, maxWrittenCols = 8, 5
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
	// One scale for both gradients, or a constant factor would not show.
	scale := max(largest(p.Analytic), largest(p.Numeric))
	written := p.Rows <= maxWrittenRows && p.Cols <= maxWrittenCols
	var panels markup
	for i, h := range []heatMap{
		{"Backprop", p.Rows, p.Cols, p.Analytic, scale, nil},
		{"Numerical", p.Rows, p.Cols, p.Numeric, scale, nil},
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
	var key markup = "✗ marks a wrong element."
	if !written {
		key = swatch("■", orange) + " positive, " + swatch("●", blue) + " negative, × not finite. Stronger is larger. The difference shows only wrong elements."
	}
	return div(row, panels) + div("margin-top:5px;font-size:12px", key, " ", extent(p, inputShape))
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
	switch {
	case shade > 0:
		return fmt.Sprintf("rgba(%s,%.2f)", orange, fullOpacity*float64(shade)/shades)
	case shade < 0:
		return fmt.Sprintf("rgba(%s,%.2f)", blue, fullOpacity*float64(-shade)/shades)
	}
	return wash
}

// written is a grid of numbers, pale enough for text of either theme.
func (h heatMap) written() markup {
	var rows markup
	width := px(min(72, mapSide/h.cols) - 2)
	for r := range h.rows {
		var cells markup
		for i := r * h.cols; i < (r+1)*h.cols; i++ {
			digits := 3
			if size := math.Abs(h.values[i]); h.cols > 3 && (size < 0.1 || size >= 1000) {
				digits = 1
				if size >= 0.01 && size < 0.1 {
					digits = 2
				}
			}
			text := number(h.values[i], digits)
			switch {
			case h.marked == nil:
			case h.marked[i]:
				text = "✗" + text
			default:
				text = "·"
			}
			cells += div("margin:0 2px 2px 0;width:"+width+";background-color:"+markup(colour(h.shade(i), 0.6)), text)
		}
		rows += div("display:flex", cells)
	}
	return div("font-size:11px;line-height:26px;text-align:center;white-space:nowrap", rows)
}

// drawn is an image in which the sign shows in the shape of a cell.
func (h heatMap) drawn() markup {
	side := min(22, mapSide/max(h.rows, h.cols))
	inner := side - 1
	var paths [2*shades + 1]strings.Builder
	var crosses strings.Builder
	for i, v := range h.values {
		x, y := i%h.cols*side, i/h.cols*side
		shade := h.shade(i)
		switch {
		case !finite(v) && (h.marked == nil || h.marked[i]):
			fmt.Fprintf(&crosses, "M%d %dl%[3]d %[3]dm0-%[3]dl-%[3]d %[3]d", x+1, y+1, inner-2)
		case shade < 0:
			// A line of no length with round caps is a disc.
			fmt.Fprintf(&paths[shades+shade], "M%d %dh0", x, y)
		default:
			fmt.Fprintf(&paths[shades+shade], "M%d %dh.01", x, y)
		}
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<g stroke-width="%d" transform="translate(%[2]g %[2]g)">`, inner, float64(inner)/2)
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
	fmt.Fprintf(&svg, `</g><path stroke="%s" stroke-width="2" d="%s"/>`, red, crosses.String())
	return image(h.cols*side, h.rows*side, h.title+" as a heat map", svg.String())
}
