package corpus

import (
	"hash/fnv"
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"
)

// extent is the shape of a batch. The shapes of all operands follow from it.
type extent struct{ rows, cols int }

var (
	smallExtent = extent{3, 4}
	largeExtent = extent{48, 96}
	// largeCubic is for ops whose time grows faster than their operands do.
	largeCubic = extent{28, 32}
)

// operand says how to draw one operand.
type operand struct {
	shape func(e extent) tensor.Shape
	draw  distribution
	fixed bool // it is data, and has no gradient
}

// distribution draws the element at some row and column.
type distribution func(rng *rand.Rand, row, col int, e extent) float64

func batch(d distribution) operand {
	return operand{draw: d, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows, e.cols} }}
}

func square(d distribution) operand {
	return operand{draw: d, shape: func(e extent) tensor.Shape { return tensor.Shape{e.cols, e.cols} }}
}

// perColumn is a vector that the rows of a batch share.
func perColumn(d distribution) operand {
	return operand{draw: d, shape: func(e extent) tensor.Shape { return tensor.Shape{e.cols} }}
}

// parameter is a scalar.
func parameter(d distribution) operand {
	return operand{draw: d, shape: func(extent) tensor.Shape { return tensor.ScalarShape() }}
}

func data(o operand) operand {
	o.fixed = true
	return o
}

func normal(mean, deviation float64) distribution {
	return func(rng *rand.Rand, _, _ int, _ extent) float64 { return mean + deviation*rng.NormFloat64() }
}

var standard = normal(0, 1)

func uniform(low, high float64) distribution {
	return func(rng *rand.Rand, _, _ int, _ extent) float64 { return low + (high-low)*rng.Float64() }
}

// probabilities are the outputs of a sigmoid.
func probabilities(rng *rand.Rand, _, _ int, _ extent) float64 { return sigmoid(2 * rng.NormFloat64()) }

// shares are positive, and a row of them adds up to about 1.
func shares(rng *rand.Rand, _, _ int, e extent) float64 {
	return (0.1 + 1.8*rng.Float64()) / float64(e.cols)
}

func coinFlips(rng *rand.Rand, _, _ int, _ extent) float64 { return float64(rng.IntN(2)) }

func counts(rng *rand.Rand, _, _ int, _ extent) float64 { return float64(rng.IntN(6)) }

func oneHot(_ *rand.Rand, row, col int, e extent) float64 {
	return indicator[float64](col == (7*row+1)%e.cols)
}

// weights make a square matrix whose norm is about 0.6.
func weights(rng *rand.Rand, _, _ int, e extent) float64 {
	return 0.3 * rng.NormFloat64() / math.Sqrt(float64(e.cols))
}

// dominantDiagonal makes a square matrix that is far from singular.
func dominantDiagonal(rng *rand.Rand, row, col int, e extent) float64 {
	return weights(rng, row, col, e) + 2*indicator[float64](row == col)
}

// array is the value of an operand, or of a result.
type array struct {
	shape    tensor.Shape
	elements []float64
}

func (o Op) extent(size Size) extent {
	switch {
	case size != Large:
		return smallExtent
	case o.large != extent{}:
		return o.large
	}
	return largeExtent
}

// generator returns random numbers of the op's own, so that a change to one op leaves the others alone.
func (o Op) generator(seed uint64) *rand.Rand {
	name := fnv.New64a()
	_, _ = name.Write([]byte(o.Name)) // a hash never fails
	return rand.New(rand.NewPCG(seed, name.Sum64()))
}

// drawOperands returns values that both dtypes hold exactly.
func (o Op) drawOperands(rng *rand.Rand, size Size) []array {
	e := o.extent(size)
	arrays := tabulate(len(o.operands), func(k int) array {
		return drawArray(rng, o.operands[k].shape(e), o.operands[k].draw, e)
	})
	if size == Padded {
		first := arrays[0].elements
		clear(first[len(first)-e.cols:])
	}
	return arrays
}

func drawArray(rng *rand.Rand, shape tensor.Shape, draw distribution, e extent) array {
	cols := lastAxis(shape)
	return array{shape, tabulate(elementCount(shape), func(i int) float64 {
		return float64(float32(draw(rng, i/cols, i%cols, e)))
	})}
}

func lastAxis(shape tensor.Shape) int {
	if len(shape) == 0 {
		return 1
	}
	return shape[len(shape)-1]
}

func elementCount(shape tensor.Shape) int { return max(shape.TotalSize(), 1) }
