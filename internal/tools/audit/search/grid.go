package search

import (
	"cmp"
	"iter"
	"slices"
)

// shape is the lengths of the axes. A scalar has none.
type shape []int

func (s shape) size() int {
	size := 1
	for _, length := range s {
		size *= length
	}
	return size
}

// indices yields the coordinates of each element in row-major order, in a slice that it reuses.
func (s shape) indices() iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		at := make([]int, len(s))
		for i := range s.size() {
			for axis := len(s) - 1; axis >= 0; axis-- {
				at[axis] = i % s[axis]
				i /= s[axis]
			}
			if !yield(at) {
				return
			}
		}
	}
}

// offset broadcasts: it ignores the coordinate on an axis of length 1, and all for a scalar.
func (s shape) offset(at []int) int {
	offset := 0
	for axis, length := range s {
		offset *= length
		if length > 1 {
			offset += at[axis]
		}
	}
	return offset
}

// with returns a copy in which the axes have the given length.
func (s shape) with(length int, axes ...int) shape {
	s = slices.Clone(s)
	for _, axis := range axes {
		s[axis] = length
	}
	return s
}

// only returns the lengths of the axes, in their order.
func (s shape) only(axes []int) shape {
	lengths := shape{}
	for _, axis := range axes {
		lengths = append(lengths, s[axis])
	}
	return lengths
}

// otherAxes returns all axes but the given ones.
func (s shape) otherAxes(axes ...int) []int {
	return slices.DeleteFunc(span(0, len(s), 1), func(axis int) bool { return slices.Contains(axes, axis) })
}

func (s shape) without(axes ...int) shape { return s.only(s.otherAxes(axes...)) }

func span(start, end, step int) (positions []int) {
	for i := start; i < end; i += step {
		positions = append(positions, i)
	}
	return positions
}

// grid is row-major numbers with a shape.
type grid struct {
	shape shape
	data  []number
}

func tabulate(s shape, f func(at []int) number) grid {
	g := grid{shape: s, data: make([]number, 0, s.size())}
	for at := range s.indices() {
		g.data = append(g.data, f(at))
	}
	return g
}

func (g grid) get(at ...int) number { return g.data[g.shape.offset(at)] }

func (g grid) constant(value float64) number { return g.data[0].ledger.constant(value) }

func (g grid) reshaped(s shape) grid { return grid{s, g.data} }

func (g grid) mapped(f func(number) number) grid { return grid{g.shape, each(g.data, f)} }

// transposed makes axis i of the result of axis order[i].
func (g grid) transposed(order []int) grid {
	from := make([]int, len(order))
	return tabulate(g.shape.only(order), func(at []int) number {
		for i, axis := range order {
			from[axis] = at[i]
		}
		return g.get(from...)
	})
}

// picked returns the given positions along an axis.
func (g grid) picked(axis int, positions []int) grid {
	return tabulate(g.shape.with(len(positions), axis), func(at []int) number {
		return g.get(shape(at).with(positions[at[axis]], axis)...)
	})
}

// lanes returns each set of elements whose coordinates differ only on the axes.
func (g grid) lanes(axes ...int) [][]number {
	moved := g.transposed(slices.Concat(g.shape.otherAxes(axes...), axes))
	return slices.Collect(slices.Chunk(moved.data, g.shape.only(axes).size()))
}

// reduced makes one number of each lane.
func (g grid) reduced(f func([]number) number, axes ...int) grid {
	result := grid{shape: g.shape.without(axes...)}
	for _, lane := range g.lanes(axes...) {
		result.data = append(result.data, f(lane))
	}
	return result
}

// normalized replaces each lane.
func (g grid) normalized(f func([]number) []number, axes ...int) grid {
	order := slices.Concat(g.shape.otherAxes(axes...), axes)
	moved := grid{shape: g.shape.only(order)}
	for _, lane := range g.lanes(axes...) {
		moved.data = append(moved.data, f(lane)...)
	}
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return moved.transposed(back)
}

// combine applies f to two grids, which may be scalars or have axes of length 1.
func combine(f func(a, b number) number, a, b grid) grid {
	s := slices.Clone(a.shape)
	if len(s) == 0 {
		s = slices.Clone(b.shape)
	}
	for axis, length := range b.shape {
		s[axis] = max(s[axis], length)
	}
	return tabulate(s, func(at []int) number { return f(a.get(at...), b.get(at...)) })
}

// contract sums products over pairs of axes. The result has a's other axes, and then b's.
func contract(a, b grid, aAxes, bAxes []int) grid {
	result := grid{shape: slices.Concat(a.shape.without(aAxes...), b.shape.without(bAxes...))}
	columns := b.lanes(bAxes...)
	for _, row := range a.lanes(aAxes...) {
		for _, column := range columns {
			result.data = append(result.data, dot(row, column))
		}
	}
	return result
}

func descending(all []number) []number {
	return slices.SortedFunc(slices.Values(all), func(a, b number) int { return cmp.Compare(b.value, a.value) })
}
