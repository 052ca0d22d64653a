package plot

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Grid lays values out as tiles of cells: a matrix has tiles of one cell, and a bank of
// filters has a tile for each filter. Values run through one tile and then the next,
// both in row-major order. The last row of tiles may be short.
type Grid struct {
	Rows, Cols         Axis
	TileRows, TileCols int
}

// Axis numbers the tiles along one side of a Grid.
type Axis struct {
	Title        string
	Length       int
	First, Every int    // the number of the first tile, and the gap to the next
	Prefix       string // goes before each number
}

// HeatMap shows values as colours. Each map is an image of its own, so that a narrow page can stack several.
type HeatMap struct {
	Title  string
	Grid   Grid
	Values []float64
	Limit  float64 // the size that gets the full colour; maps with the same Limit share a scale
	Marked int     // the position of a cell to ring, or -1
}

// The layout, in pixels.
const (
	mapSide  = 228 // the most across or down a map
	maxCell  = 30
	tileGap  = 4
	mapTop   = 30
	mapLeft  = 48 // room for the title and numbers of the rows
	mapRight = 14
	barWidth = 160
	// A grid of up to maxWrittenCols has its numbers written in cells of this size.
	writtenWidth, writtenHeight    = 56, 24
	maxWrittenRows, maxWrittenCols = 9, 4
)

// shades is the number of colours on each side of zero. Cells of one shade share a
// path, which keeps a drawing small.
const shades = 16

// layout is a Grid with the size of its cells settled.
type layout struct {
	Grid
	cellWidth, cellHeight, gap int
	written                    bool
}

func (g Grid) layout() layout {
	l := layout{Grid: g}
	if g.TileRows*g.TileCols > 1 {
		l.gap = tileGap
	}
	rows, cols := g.Rows.Length*g.TileRows, g.Cols.Length*g.TileCols
	if l.written = rows <= maxWrittenRows && cols <= maxWrittenCols; l.written {
		l.cellWidth, l.cellHeight = writtenWidth, writtenHeight
		return l
	}
	side := min(maxCell, (mapSide-l.gap*(g.Rows.Length-1))/rows, (mapSide-l.gap*(g.Cols.Length-1))/cols)
	l.cellWidth, l.cellHeight = max(side, 2), max(side, 2)
	return l
}

// The distance from one tile to the next.
func (l layout) pitchX() int { return l.TileCols*l.cellWidth + l.gap }
func (l layout) pitchY() int { return l.TileRows*l.cellHeight + l.gap }

func (l layout) width() int  { return l.Cols.Length*l.pitchX() - l.gap }
func (l layout) height() int { return l.Rows.Length*l.pitchY() - l.gap }

// corner returns the top left of the cell at a position.
func (l layout) corner(position int) (x, y int) {
	tile, cell := position/(l.TileRows*l.TileCols), position%(l.TileRows*l.TileCols)
	return tile%l.Cols.Length*l.pitchX() + cell%l.TileCols*l.cellWidth, tile/l.Cols.Length*l.pitchY() + cell/l.TileCols*l.cellHeight
}

// Draw returns the heat map, or the zero Image if the grid is empty.
func (h HeatMap) Draw() Image {
	if min(h.Grid.Rows.Length, h.Grid.Cols.Length, h.Grid.TileRows, h.Grid.TileCols) < 1 {
		return Image{}
	}
	l := h.Grid.layout()
	var svg canvas
	svg.printf(`<g transform="translate(%d %d)">`, mapLeft, mapTop)
	svg.text(0, -10, heading, h.Title)
	l.drawCells(&svg, h.Values, h.Limit)
	l.drawAxes(&svg)
	if h.Marked >= 0 {
		l.drawRing(&svg, h.Marked)
	}
	svg.printf("</g>")

	width := max(l.width(), barWidth)
	barTop := mapTop + l.height() + 40
	drawBar(&svg, mapLeft, barTop, width, h.Limit)
	alt := fmt.Sprintf("Heat map: %s, on a colour scale from %s to %s. Rows: %s. Columns: %s.",
		h.Title, Number(-h.Limit, 3), Number(h.Limit, 3), h.Grid.Rows.Title, h.Grid.Cols.Title)
	return svg.image(mapLeft+width+mapRight, barTop+30, alt)
}

// HasCrosses reports whether the map marks a NaN or an infinity with a cross. A small one writes it out.
func (h HeatMap) HasCrosses() bool {
	return !h.Grid.layout().written && slices.ContainsFunc(h.Values, func(v float64) bool { return !finite(v) })
}

// Largest returns the largest size of the finite values in some lists, or 0 if there are none.
func Largest(lists ...[]float64) float64 {
	size := 0.0
	for _, v := range slices.Concat(lists...) {
		if finite(v) {
			size = max(size, math.Abs(v))
		}
	}
	return size
}

// shade runs from -shades to shades in proportion to v. Only 0 gets 0.
func shade(v, limit float64) int {
	if v == 0 || !finite(v) {
		return 0
	}
	return int(math.Copysign(max(1, math.Round(shades*(math.Abs(v)/limit))), v))
}

// colour runs from blue through near white to orange.
func colour(shade int) string {
	blank, full := [3]float64{243, 243, 243}, [3]float64{236, 116, 30}
	if shade < 0 {
		full = [3]float64{62, 144, 226}
	}
	share := math.Abs(float64(shade)) / shades
	mix := func(k int) int { return int(blank[k] + share*(full[k]-blank[k])) }
	return fmt.Sprintf("#%02x%02x%02x", mix(0), mix(1), mix(2))
}

func (l layout) drawCells(svg *canvas, values []float64, limit float64) {
	// A cell is a thick stroke, which takes fewer bytes than a rectangle.
	var paths [2*shades + 1]strings.Builder
	var crosses strings.Builder
	width, height := l.cellWidth-1, l.cellHeight-1
	for i, v := range values {
		x, y := l.corner(i)
		fmt.Fprintf(&paths[shades+shade(v, limit)], "M%d %dh%d", x, y, width)
		if !finite(v) && !l.written {
			fmt.Fprintf(&crosses, "M%d %dl%d %dm0-%[4]dl-%[3]d %[4]d", x, y, width, height)
		}
	}
	svg.printf(`<g stroke-width="%d" transform="translate(0 %g)">`, height, float64(height)/2)
	for i := range paths {
		if paths[i].Len() > 0 {
			svg.printf(`<path stroke="%s" d="%s"/>`, colour(i-shades), paths[i].String())
		}
	}
	svg.printf(`</g><path stroke="%s" stroke-width="1.5" d="%s"/>`, alarm, crosses.String())
	if l.written {
		for i, v := range values {
			x, y := l.corner(i)
			svg.text(x+width/2, y+height/2+4, centred, fitted(v))
		}
	}
}

// fitted writes x with as many digits, up to four, as fit in a cell.
func fitted(x float64) string {
	digits := 4
	for digits > 1 && len(Number(x, digits)) > writtenWidth/charWidth {
		digits--
	}
	return Number(x, digits)
}

func (l layout) drawRing(svg *canvas, position int) {
	x, y := l.corner(position)
	svg.printf(`<rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="none" stroke="#000" stroke-width="2"/>`, x-1, y-1, l.cellWidth+1, l.cellHeight+1)
}

func (l layout) drawAxes(svg *canvas) {
	const lineHeight = 14
	if l.Rows.Title != "" {
		for _, i := range l.Rows.numbered(lineHeight, l.pitchY()) {
			svg.text(-4, i*l.pitchY()+(l.pitchY()-l.gap)/2+3, right, l.Rows.label(i))
		}
		// A title that is longer than the map is high must not run off the top.
		svg.upright(-mapLeft+14, max(l.height()/2, len(l.Rows.Title)*3-mapTop), l.Rows.Title)
	}
	if l.Cols.Title != "" {
		for _, i := range l.Cols.numbered(charWidth*(len(l.Cols.label(l.Cols.Length))+1), l.pitchX()) {
			svg.text(i*l.pitchX()+(l.pitchX()-l.gap)/2, l.height()+13, centred, l.Cols.label(i))
		}
		svg.text(max(l.width()/2, len(l.Cols.Title)*3), l.height()+28, centred, l.Cols.Title)
	}
}

func (a Axis) label(tile int) string { return a.Prefix + strconv.Itoa(a.First+tile*a.Every) }

// numbered returns the tiles that get a number, if one needs some pixels of room.
func (a Axis) numbered(room, pitch int) (tiles []int) {
	for i := 0; i < a.Length; i += (room + pitch - 1) / pitch {
		tiles = append(tiles, i)
	}
	return tiles
}

// drawBar draws the colour scale from -limit to limit.
func drawBar(svg *canvas, x, y, width int, limit float64) {
	svg.printf(`<linearGradient id="bar"><stop stop-color="%s"/><stop offset=".5" stop-color="%s"/><stop offset="1" stop-color="%s"/></linearGradient>`,
		colour(-shades), colour(0), colour(shades))
	svg.printf(`<rect x="%d" y="%d" width="%d" height="9" fill="url(#bar)"/>`, x, y, width)
	svg.text(x, y+22, left, Number(-limit, 3))
	svg.text(x+width/2, y+22, centred, "0")
	svg.text(x+width, y+22, right, Number(limit, 3))
}
