package evidence

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/values"
)

// A picture has at most MaxSide cells across and down.
const (
	MaxSide     = 24
	MaxElements = MaxSide * MaxSide
)

// Block is a box of a tensor's elements: along each axis, Shape of them from Origin.
type Block struct{ Origin, Shape []int }

// Around returns a block of a tensor that holds the element at a row-major position, fits
// in a picture, and has at most budget elements, but at least one. The last two axes are
// kept whole for as long as possible, since they make a filter or an image.
func Around(shape []int, position, budget int) Block {
	b := Block{values.Index(shape, position), slices.Clone(shape)}
	outer, tile := b.Shape[:max(len(shape)-2, 0)], b.Shape[max(len(shape)-2, 0):]
	if len(outer) == 0 {
		limit(tile, MaxSide, MaxSide)
	} else {
		tile[0], tile[1] = min(tile[0], MaxSide), min(tile[1], MaxSide)
		limit(outer, MaxSide/tile[0], MaxSide/tile[1])
	}
	for values.Size(b.Shape) > max(budget, 1) {
		axes := outer
		if values.Size(outer) == 1 {
			axes = tile
		}
		axes[slices.Index(axes, slices.Max(axes))]--
	}
	for axis, length := range b.Shape {
		b.Origin[axis] = min(max(b.Origin[axis]-length/2, 0), shape[axis]-length)
	}
	return b
}

// limit cuts some axes to fit in sides, which are rows and columns. The last axes longer
// than 1 take a side each; one alone takes all, in wrapped rows.
func limit(axes []int, sides ...int) {
	var long []int
	for axis, length := range axes {
		if length > 1 {
			long = append(long, axis)
		}
	}
	if len(long) == 1 {
		sides = []int{values.Size(sides)}
	}
	for j, axis := range long {
		most := 1
		if side := j - (len(long) - len(sides)); side >= 0 {
			most = sides[side]
		}
		axes[axis] = min(axes[axis], most)
	}
}

// Positions returns where the block's elements lie in a row-major tensor of the given shape.
func (b Block) Positions(shape []int) []int {
	positions := make([]int, 1, values.Size(b.Shape))
	for axis, length := range b.Shape {
		// Each position so far makes way, from the back, for its run along this axis.
		known := len(positions)
		positions = positions[:known*length]
		for j := len(positions) - 1; j >= 0; j-- {
			positions[j] = positions[j/length]*shape[axis] + b.Origin[axis] + j%length
		}
	}
	return positions
}

// Find returns the place among the block's elements of the one with the given
// coordinates, or -1 if that is outside.
func (b Block) Find(index []int) (place int) {
	if len(index) != len(b.Shape) {
		return -1
	}
	for axis, at := range index {
		if at -= b.Origin[axis]; at < 0 || at >= b.Shape[axis] {
			return -1
		}
		place = place*b.Shape[axis] + at
	}
	return place
}
