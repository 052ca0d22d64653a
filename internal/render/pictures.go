package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// chartWidth is the width of a chart, in pixels. Two fit across a page, and one is legible on a phone.
const chartWidth = 420

// pictures are the drawings of one input's evidence. Any of them may be empty.
type pictures struct {
	Maps    []plot.Image
	Caption string // of the maps
	Curve   plot.Image
}

func (in *Input) pictures() pictures {
	e := in.Evidence
	if e == nil {
		return pictures{}
	}
	var p pictures
	maps := in.heatMaps()
	for _, m := range maps {
		p.Maps = append(p.Maps, m.Draw())
	}
	if len(maps) > 0 {
		p.Caption = caption(in.Shape, e.Block, maps)
	}
	if len(in.Mismatches) > 0 {
		p.Curve = errorCurve(e.Curve, in.Mismatches[0])
	}
	return p
}

// heatMaps returns the maps that would show something. One cell shows no more than its number does, and
// neither does a map with no colour in it.
func (in *Input) heatMaps() []plot.HeatMap {
	e := in.Evidence
	if e == nil || len(e.Block.Shape) != len(in.Shape) || len(e.Analytic) < 2 || !slices.ContainsFunc(e.Analytic, vec.Finite) {
		return nil
	}
	backprop := plot.HeatMap{
		Title:  "Backprop",
		Grid:   gridOf(e.Block),
		Values: e.Analytic,
		Limit:  plot.Largest(e.Analytic, e.Numeric),
		Marked: -1,
	}
	if backprop.Limit == 0 {
		return nil
	}
	if e.Numeric == nil || len(in.Mismatches) == 0 {
		return []plot.HeatMap{backprop}
	}
	backprop.Marked = e.Block.Find(in.Mismatches[0].Index)

	numerical := backprop
	numerical.Title = "Numerical"
	numerical.Values = e.Numeric

	difference := backprop
	difference.Title = "Difference, where wrong"
	difference.Values = differenceWhereWrong(e)
	difference.Limit = plot.Largest(difference.Values)

	maps := []plot.HeatMap{backprop}
	if slices.ContainsFunc(e.Numeric, vec.Finite) {
		maps = append(maps, numerical)
	}
	if difference.Limit > 0 {
		maps = append(maps, difference)
	}
	return maps
}

// differenceWhereWrong is backprop's value less the numerical one for each wrong element, and 0 for the others.
func differenceWhereWrong(e *evidence.Input) []float64 {
	difference := make([]float64, len(e.Wrong))
	for i, wrong := range e.Wrong {
		if wrong {
			difference[i] = e.Analytic[i] - e.Numeric[i]
		}
	}
	return difference
}

const (
	// A vector of up to shortVector elements stands upright, with room for its numbers.
	shortVector = 9
	// One of up to mediumVector is wrapped in rows of mediumWidth, which are easy to count.
	mediumVector = 200
	mediumWidth  = 10
)

// gridOf lays out a block. If it is longer than 1 along any axis before the last two,
// those two make tiles, as the filters of a convolution do.
func gridOf(b evidence.Block) plot.Grid {
	grid := plot.Grid{Rows: plot.Axis{Length: 1}, Cols: plot.Axis{Length: 1}, TileRows: 1, TileCols: 1}
	outer := b.Shape
	rank := len(b.Shape)
	if rank > 2 && values.Size(b.Shape[:rank-2]) > 1 {
		outer = b.Shape[:rank-2]
		grid.TileRows = b.Shape[rank-2]
		grid.TileCols = b.Shape[rank-1]
	}

	var axes []plot.Axis
	for axis, length := range outer {
		if length > 1 {
			title := fmt.Sprint("axis ", axis)
			axes = append(axes, plot.Axis{Title: title, Length: length, First: b.Origin[axis], Every: 1})
		}
	}
	if len(axes) == 0 {
		return grid
	}

	size := values.Size(b.Shape)
	isVector := size == axes[0].Length
	switch {
	case len(axes) == 2:
		grid.Rows = axes[0]
		grid.Cols = axes[1]
	case isVector && size <= shortVector:
		grid.Rows = axes[0]
	case isVector && size <= mediumVector:
		grid.Rows, grid.Cols = wrap(axes[0], mediumWidth)
	default:
		grid.Rows, grid.Cols = wrap(axes[0], evidence.MaxSide/grid.TileCols)
	}
	return grid
}

// wrap breaks one axis into rows of some width.
func wrap(a plot.Axis, width int) (rows, cols plot.Axis) {
	if a.Length <= width {
		return plot.Axis{Length: 1}, a
	}
	rows = plot.Axis{Title: a.Title, Length: (a.Length + width - 1) / width, First: a.First, Every: width}
	cols = plot.Axis{Title: a.Title + ", along the row", Length: width, Every: 1, Prefix: "+"}
	return rows, cols
}

// caption tells how to read the heat maps of a block of an input.
func caption(shape []int, b evidence.Block, maps []plot.HeatMap) string {
	backprop := maps[0]
	var sentences []string
	if !slices.Equal(b.Shape, shape) {
		ranges := make([]string, len(shape))
		for axis, from := range b.Origin {
			ranges[axis] = fmt.Sprintf("%d:%d", from, from+b.Shape[axis])
		}
		sentences = append(sentences, fmt.Sprintf("Only the part [%s] is shown.", strings.Join(ranges, ", ")))
	}
	if backprop.Grid.TileRows*backprop.Grid.TileCols > 1 {
		tile := fmt.Sprintf("%d×%d", backprop.Grid.TileRows, backprop.Grid.TileCols)
		sentences = append(sentences, "Each "+tile+" tile spans the last two axes, as a filter does.")
	}
	if backprop.Marked >= 0 {
		sentences = append(sentences, "The ring marks the worst element.")
	}
	if slices.ContainsFunc(maps, plot.HeatMap.HasCrosses) {
		sentences = append(sentences, "A cross marks a NaN or an infinity.")
	}
	return strings.Join(sentences, " ")
}

// slopeChart plots an elementwise op's slope against its input, as its backward pass gives it and as it is.
// It is empty if the two would look the same, as when the error is tiny or a NaN.
func slopeChart(slopes *evidence.Slopes) plot.Image {
	if slopes == nil || !differVisibly(slopes.Given, slopes.True) {
		return plot.Image{}
	}
	chart := plot.Chart{
		Title:   "The op's slope",
		XLabel:  "x, the op's input",
		YLabel:  "slope",
		Width:   chartWidth,
		Scatter: true,
		Series: []plot.Series{
			{Name: "backward pass", X: slopes.X, Y: slopes.Given},
			{Name: "true slope", X: slopes.X, Y: slopes.True},
		},
	}
	return chart.Draw()
}

// differVisibly reports whether two series of one length lie apart anywhere in a chart that fits both.
func differVisibly(a, b []float64) bool {
	const visibleShare = 0.01 // of the chart's height, which is about two pixels
	both := slices.Concat(a, b)
	height := slices.Max(both) - slices.Min(both)
	for i := range a {
		if math.Abs(a[i]-b[i]) > visibleShare*height {
			return true
		}
	}
	return false
}

// errorCurve plots, against the step, how far the central difference of the worst element
// lies from backprop's value and from the numerical one. The first line levels off at the
// size of the fault. The second dips to where truncation meets rounding, which shows that
// the differences can be trusted.
func errorCurve(differences []evidence.Rung, worst Mismatch) plot.Image {
	if len(differences) < 2 || !vec.Finite(worst.Analytic) || !vec.Finite(worst.Numeric) {
		return plot.Image{}
	}
	// A logarithmic axis has no zero, so exact agreement is drawn at the last digit.
	const lastDigit = 0x1p-53
	floor := lastDigit * math.Abs(worst.Numeric)
	if floor == 0 {
		floor = lastDigit * math.Abs(worst.Analytic)
	}
	distance := func(name string, from float64) plot.Series {
		series := plot.Series{Name: name}
		for _, d := range differences {
			series.X = append(series.X, d.Step)
			series.Y = append(series.Y, max(math.Abs(d.Slope-from), floor))
		}
		return series
	}
	chart := plot.Chart{
		Title:  "Error against step size",
		XLabel: "step",
		YLabel: "distance of the central difference",
		LogX:   true,
		LogY:   true,
		Width:  chartWidth,
		Series: []plot.Series{
			distance("from backprop", worst.Analytic),
			distance("from the numerical value", worst.Numeric),
		},
	}
	return chart.Draw()
}
