package search

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/known"
)

// rearrangements are the functions that only move, pick or repeat elements.
func rearrangements() []function {
	return []function{
		{name: "Reshape", ranks: anyRank, draw: drawReshape},
		{name: "Ravel", ranks: tensors, draw: drawRavel},
		{name: "Transpose", ranks: tensors, draw: drawTranspose},
		{name: "Slice", ranks: tensors, draw: drawSlice},
		{name: "At", ranks: tensors, draw: drawAt},
		{name: "Concat", ranks: tensors, draw: drawConcat},
		{name: "Unconcat", ranks: tensors, draw: drawUnconcat},
		{name: "ByIndices", ranks: tensors, draw: drawByIndices},
	}
}

func drawReshape(d *drawer, x shape) *call {
	var to shape
	for range d.from(0, highestRank-1) {
		to = append(to, d.divisor(x.size()/to.size()))
	}
	to = append(to, x.size()/to.size())
	given := to
	if d.oneIn(5) {
		given = to.with(-1, d.random.IntN(len(to)))
	}
	return newCall(fmt.Sprint("to ", given),
		func(in G.Nodes) (*G.Node, error) { return G.Reshape(in[0], tensor.Shape(slices.Clone(given))) },
		func(in []grid) grid { return in[0].reshaped(to) })
}

func drawRavel(_ *drawer, x shape) *call {
	return newCall("",
		func(in G.Nodes) (*G.Node, error) { return G.Ravel(in[0]) },
		func(in []grid) grid { return in[0].reshaped(shape{x.size()}) })
}

func drawTranspose(d *drawer, x shape) *call {
	order := d.random.Perm(len(x))
	given := order
	if d.oneIn(4) {
		given = nil
		order = x.otherAxes()
		slices.Reverse(order)
	}
	return newCall(fmt.Sprint("axes ", given),
		func(in G.Nodes) (*G.Node, error) { return G.Transpose(in[0], slices.Clone(given)...) },
		func(in []grid) grid { return in[0].transposed(order) })
}

// drawSlice cuts some of the first axes. As in Gorgonia, an axis that is cut to one position is dropped.
func drawSlice(d *drawer, x shape) *call {
	cuts := make([]tensor.Slice, d.from(1, len(x)))
	positions := make([][]int, len(cuts))
	var words []string
	var dropped []int
	for axis := range cuts {
		positions[axis] = span(0, x[axis], 1)
		if d.oneIn(3) {
			words = append(words, ":")
			continue
		}
		start := d.from(0, x[axis]-1)
		end := d.from(start+1, x[axis])
		step := oneOf(d, 1, 1, 1, 2, 3)
		cuts[axis] = G.S(start, end, step)
		positions[axis] = span(start, end, step)
		words = append(words, fmt.Sprintf("%d:%d:%d", start, end, step))
		if len(positions[axis]) == 1 {
			dropped = append(dropped, axis)
		}
	}
	return newCall(fmt.Sprint(words),
		func(in G.Nodes) (*G.Node, error) { return G.Slice(in[0], cuts...) },
		func(in []grid) grid {
			y := in[0]
			for axis := range cuts {
				y = y.picked(axis, positions[axis])
			}
			return y.reshaped(y.shape.without(dropped...))
		})
}

func drawAt(d *drawer, x shape) *call {
	at := make([]int, len(x))
	for axis, length := range x {
		at[axis] = d.random.IntN(length)
	}
	return newCall(fmt.Sprint(at),
		func(in G.Nodes) (*G.Node, error) { return G.At(in[0], slices.Clone(at)...) },
		func(in []grid) grid { return grid{data: []number{in[0].get(at...)}} })
}

func drawConcat(d *drawer, x shape) *call {
	axis := d.random.IntN(len(x))
	var others []operand
	total := x[axis]
	for range oneOf(d, 0, 1, 1, 1, 2, 3) {
		length := oneOf(d, x[axis], d.length())
		others = append(others, operand{shape: x.with(length, axis)})
		total += length
	}
	return newCall(fmt.Sprint("axis ", axis),
		func(in G.Nodes) (*G.Node, error) { return G.Concat(axis, in...) },
		func(in []grid) grid {
			return tabulate(x.with(total, axis), func(at []int) number {
				part := 0
				position := at[axis]
				for position >= in[part].shape[axis] {
					position -= in[part].shape[axis]
					part++
				}
				return in[part].get(shape(at).with(position, axis)...)
			})
		},
	).reading(others...)
}

func drawUnconcat(d *drawer, x shape) *call {
	const mostParts = 5
	axis := d.random.IntN(len(x))
	parts := d.divisor(x[axis])
	if parts > mostParts {
		return nil
	}
	length := x[axis] / parts
	return &call{
		arguments: fmt.Sprintf("into %d on axis %d", parts, axis),
		build:     func(in G.Nodes) (G.Nodes, error) { return G.Unconcat(in[0], axis, parts) },
		formula: func(in []grid) (results []grid) {
			for positions := range slices.Chunk(span(0, x[axis], 1), length) {
				results = append(results, in[0].picked(axis, positions))
			}
			return results
		},
		unseen: func([]grid) *known.Fault {
			const period = 256 // a bound is hashed as one byte
			for apart := 1; apart < parts; apart++ {
				if apart*length%period == 0 {
					return mergedSlices
				}
			}
			return nil
		},
	}
}

func drawByIndices(d *drawer, x shape) *call {
	axis := d.random.IntN(len(x))
	positions := make([]int, d.length())
	for i := range positions {
		positions[i] = d.random.IntN(x[axis])
	}
	return newCall(fmt.Sprint("axis ", axis),
		func(in G.Nodes) (*G.Node, error) { return G.ByIndices(in[0], in[1], axis) },
		func(in []grid) grid { return in[0].picked(axis, positions) },
	).reading(integers(shape{len(positions)}, positions))
}
