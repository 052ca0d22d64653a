package explore

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/values"
)

// An op's operands must go on fitting each other, so shapes change in step. If all tensors
// have one shape, they all get another. Otherwise the axes of one length get one new length.

// commonShapes are where code has special cases: scalars, single elements, rows and columns,
// squares, higher ranks, and lengths just past a block size.
var commonShapes = [][]int{
	{1}, {2, 3}, {5}, {3, 1}, {2, 3, 2}, {}, {17}, {1, 4}, {3, 3}, {2, 2, 3, 2}, {67},
	{5, 2}, {1, 1}, {2, 1, 3}, {8}, {9, 11}, {2}, {260},
}

// lengths are the new lengths of an axis.
var lengths = []int{1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 17, 33, 67}

// maxElements is the most elements that a change of shape gives to a small input.
const maxElements = 300

// sharedShape returns the shape of all the inputs that are not scalars, if they have one.
func (d draft) sharedShape() (shape []int, ok bool) {
	for _, form := range d.forms {
		if len(form.Shape) == 0 {
			continue
		}
		if shape != nil && !slices.Equal(shape, form.Shape) {
			return nil, false
		}
		shape = form.Shape
	}
	return shape, true
}

// reshaped returns the draft in its n-th other shape, with its elements drawn from the old.
func (d draft) reshaped(n int, rng *rand.Rand) draft {
	shapes := d.otherShapes(n, rng)
	shortest := slices.Min(append(slices.Concat(shapes...), math.MaxInt))
	for k, form := range d.forms {
		old := d.data[k]
		d.forms[k].Shape = shapes[k]
		d.forms[k].Scalar = len(shapes[k]) == 0
		d.data[k] = make([]float64, values.Size(shapes[k]))
		for i := range d.data[k] {
			d.data[k][i] = old[rng.IntN(len(old))]
			if !values.IsFloat(form.Dtype) {
				d.data[k][i] = math.Mod(d.data[k][i], float64(shortest)) // indices stay in range
			}
		}
	}
	return d
}

func (d draft) otherShapes(n int, rng *rand.Rand) [][]int {
	shapes := make([][]int, len(d.forms))
	shared, ok := d.sharedShape()
	if !ok {
		return d.otherLengths(rng)
	}
	// Every other shape keeps the rank, which may be the only one that the op takes.
	next := commonShapes[n/2%len(commonShapes)]
	if n%2 == 1 && len(shared) > 0 {
		next = randomShape(len(shared), rng)
	}
	for k, form := range d.forms {
		if len(form.Shape) == len(shared) {
			shapes[k] = slices.Clone(next)
		}
	}
	return shapes
}

// randomShape returns a shape of some rank that is not too large.
func randomShape(rank int, rng *rand.Rand) []int {
	// Each axis beyond the second rules out the two longest lengths, or few shapes would fit.
	choices := max(2, len(lengths)-2*max(rank-2, 0))
	shape := make([]int, rank)
	for {
		for axis := range shape {
			shape[axis] = lengths[rng.IntN(choices)]
		}
		if values.Size(shape) <= max(maxElements, 1<<rank) {
			return shape
		}
	}
}

// otherLengths gives some lengths a new one. Axes of length 1 may broadcast, and stay.
func (d draft) otherLengths(rng *rand.Rand) [][]int {
	for {
		to := map[int]int{1: 1}
		fits := true
		shapes := make([][]int, len(d.forms))
		for k, form := range d.forms {
			for _, length := range form.Shape {
				if to[length] == 0 {
					choices := []int{length, lengths[rng.IntN(len(lengths))], lengths[rng.IntN(len(lengths))]}
					to[length] = choices[rng.IntN(len(choices))]
				}
				shapes[k] = append(shapes[k], to[length])
			}
			fits = fits && values.Size(shapes[k]) <= max(maxElements, form.Size())
		}
		if fits {
			return shapes
		}
	}
}

// axisSet picks axes, by their place and their length, that must change together.
type axisSet struct{ axis, length int } // an axis of -1 stands for all of that length

func (s axisSet) has(axis, length int) bool {
	return length == s.length && (s.axis < 0 || s.axis == axis)
}

// axisSets returns the sets of axes that can be cut shorter.
func (d draft) axisSets() (sets []axisSet) {
	add := func(s axisSet) {
		if s.length > 1 && !slices.Contains(sets, s) {
			sets = append(sets, s)
		}
	}
	shared, _ := d.sharedShape()
	for axis, length := range shared {
		add(axisSet{axis: axis, length: length})
	}
	for _, form := range d.forms {
		for _, length := range form.Shape {
			add(axisSet{axis: -1, length: length})
		}
	}
	return sets
}

// cropped keeps the elements from one index up to another along a set of axes.
func (d draft) cropped(set axisSet, from, to int) draft {
	for k, form := range d.forms {
		block := evidence.Block{Origin: make([]int, len(form.Shape)), Shape: slices.Clone(form.Shape)}
		for axis, length := range form.Shape {
			if set.has(axis, length) {
				block.Origin[axis] = from
				block.Shape[axis] = to - from
			}
		}
		var data []float64
		for _, position := range block.Positions(form.Shape) {
			data = append(data, d.data[k][position])
		}
		d.forms[k].Shape = block.Shape
		d.data[k] = data
	}
	return d
}

// flattened turns tensors that share a shape into vectors.
func (d draft) flattened() draft {
	shared, _ := d.sharedShape()
	if len(shared) <= 1 {
		return d
	}
	for k, form := range d.forms {
		if len(form.Shape) > 0 {
			d.forms[k].Shape = []int{form.Size()}
		}
	}
	return d
}
