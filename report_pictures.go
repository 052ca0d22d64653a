package gradcheck

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
)

// pictures are the drawings of one input's evidence. Any of them may be empty.
type pictures struct {
	Gradient, Difference, Curve plot.Image
	Caption                     string
}

func (in *InputReport) pictures() pictures {
	e := in.evidence
	if e == nil || len(e.Block.Shape) != len(in.Shape) {
		return pictures{}
	}
	grid := gridOf(e.Block)
	maps := plot.HeatMaps{Grid: grid, Marked: -1, Panels: []plot.Panel{{Title: "Backprop", Values: e.Analytic}}}
	if e.Numeric == nil || len(in.Mismatches) == 0 {
		const ofWhat = " If the result is not one number, this is the gradient of its elements' weighted sum."
		return pictures{Gradient: maps.Draw(), Caption: caption(in.Shape, e.Block, maps) + ofWhat}
	}
	worst := in.Mismatches[0]
	maps.Marked = e.Block.Find(worst.Index)
	maps.Panels = append(maps.Panels, plot.Panel{Title: "Numerical", Values: e.Numeric})
	difference := plot.Panel{Title: "Difference, where wrong", Values: make([]float64, len(e.Wrong))}
	for i, wrong := range e.Wrong {
		if wrong {
			difference.Values[i] = e.Analytic[i] - e.Numeric[i]
		}
	}
	return pictures{
		Gradient:   maps.Draw(),
		Difference: plot.HeatMaps{Grid: grid, Marked: maps.Marked, Panels: []plot.Panel{difference}}.Draw(),
		Curve:      errorCurve(e.Curve, worst),
		Caption:    caption(in.Shape, e.Block, maps),
	}
}

// gridOf lays out a block. If it is longer than 1 along any axis before the last two,
// those two make tiles, as the filters of a convolution do.
func gridOf(b evidence.Block) plot.Grid {
	g, outer := plot.Grid{TileRows: 1, TileCols: 1}, b.Shape
	if rank := len(b.Shape); rank > 2 && values.Size(b.Shape[:rank-2]) > 1 {
		outer, g.TileRows, g.TileCols = b.Shape[:rank-2], b.Shape[rank-2], b.Shape[rank-1]
	}
	var axes []plot.Axis
	for axis, length := range outer {
		if length > 1 {
			axes = append(axes, plot.Axis{Title: fmt.Sprint("axis ", axis), Length: length, First: b.Origin[axis], Every: 1})
		}
	}
	// A vector up to shortVector long stands upright, with room for its numbers. Up to
	// mediumVector it is wrapped in tens, which are easy to count.
	const shortVector, mediumVector = 9, 200
	g.Rows, g.Cols = plot.Axis{Length: 1}, plot.Axis{Length: 1}
	switch size := values.Size(b.Shape); {
	case len(axes) == 0:
	case len(axes) == 2:
		g.Rows, g.Cols = axes[0], axes[1]
	case size == axes[0].Length && size <= shortVector:
		g.Rows = axes[0]
	case size == axes[0].Length && size <= mediumVector:
		g.Rows, g.Cols = wrap(axes[0], 10)
	default:
		g.Rows, g.Cols = wrap(axes[0], evidence.MaxSide/g.TileCols)
	}
	return g
}

// wrap breaks one axis into rows of some width.
func wrap(a plot.Axis, width int) (rows, cols plot.Axis) {
	if a.Length <= width {
		return plot.Axis{Length: 1}, a
	}
	return plot.Axis{Title: a.Title, Length: (a.Length + width - 1) / width, First: a.First, Every: width},
		plot.Axis{Title: a.Title + ", along the row", Length: width, Every: 1, Prefix: "+"}
}

// caption tells how to read the heat maps of a block of an input.
func caption(shape []int, b evidence.Block, maps plot.HeatMaps) string {
	var sentences []string
	if !slices.Equal(b.Shape, shape) {
		ranges := make([]string, len(shape))
		for axis, from := range b.Origin {
			ranges[axis] = fmt.Sprintf("%d:%d", from, from+b.Shape[axis])
		}
		sentences = append(sentences, fmt.Sprintf("Shown is the part [%s].", strings.Join(ranges, ", ")))
	}
	if g := maps.Grid; g.TileRows*g.TileCols > 1 {
		sentences = append(sentences, fmt.Sprintf("Each %d×%d tile spans the last two axes, as a filter does.", g.TileRows, g.TileCols))
	}
	if maps.Marked >= 0 {
		sentences = append(sentences, "The ring marks the worst element.")
	}
	if slices.ContainsFunc(maps.Panels, func(p plot.Panel) bool { return values.FirstNonFinite(p.Values) >= 0 }) {
		sentences = append(sentences, "A cross is NaN or infinite.")
	}
	return strings.Join(sentences, " ")
}

// errorCurve plots, against the step, how far the central difference of the worst element
// lies from backprop's value and from the numerical one. The first line levels off at the
// size of the fault. The second dips to where truncation meets rounding, which shows that
// the differences can be trusted.
func errorCurve(rungs []evidence.Rung, worst Mismatch) plot.Image {
	if len(rungs) < 2 || values.FirstNonFinite([]float64{worst.Analytic, worst.Numeric}) >= 0 {
		return plot.Image{}
	}
	// A logarithmic axis has no zero, so exact agreement is drawn at the last digit.
	const lastDigit = 0x1p-53
	floor := lastDigit * math.Abs(worst.Numeric)
	if floor == 0 {
		floor = lastDigit * math.Abs(worst.Analytic)
	}
	distance := func(name string, from float64) plot.Series {
		s := plot.Series{Name: name}
		for _, r := range rungs {
			s.X, s.Y = append(s.X, r.Step), append(s.Y, max(math.Abs(r.Slope-from), floor))
		}
		return s
	}
	return plot.Chart{
		Title: "Error against step size", XLabel: "step", YLabel: "distance of the central difference", LogX: true, LogY: true, Width: 420,
		Series: []plot.Series{distance("from backprop", worst.Analytic), distance("from the numerical value", worst.Numeric)},
	}.Draw()
}
