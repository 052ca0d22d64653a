package randgraph

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/values"
)

// data adds values that have no gradient.
func (b *builder) data(shape []int, data []float64) *node {
	return b.add(&node{shape: shape, values: b.stored(data)})
}

// leaf adds an input or, if there are enough of those, data.
func (b *builder) leaf(shape []int, data []float64) *node {
	n := b.data(shape, data)
	if len(b.inputs) < mostInputs {
		b.inputs = append(b.inputs, n)
	}
	return n
}

// input returns new values of about some size. They may be held at an odd scale, which is
// undone exactly.
func (b *builder) input(size float64, shape ...int) *node {
	draw, scale := b.distribution(), 1.0
	if len(shape) > 0 && b.chance(0.15) {
		scale = math.Ldexp(1, b.between(-30, 30))
	}
	n := b.leaf(shape, tabulate(values.Size(shape), func(int) float64 { return scale * size * draw() }))
	if scale != 1 {
		return b.apply(times(1/scale), n)
	}
	return n
}

// distribution chooses how the elements of one input are drawn.
func (b *builder) distribution() func() float64 {
	normal := b.rng.NormFloat64
	sometimes := func(odd func() float64) func() float64 {
		return func() float64 { return pick(b.rng, odd, normal, normal)() }
	}
	zero := func() float64 { return 0 }
	if b.zeros && b.chance(0.7) {
		tied := func() float64 { return float64(b.between(-3, 3)) / 2 }
		if len(b.inputs) > 0 && b.chance(0.15) { // as biases start
			return zero
		}
		return pick(b.rng, sometimes(zero), sometimes(zero), tied)
	}
	if b.chance(0.7) {
		return normal
	}
	small := b.magnitude(1e-6, 1e-2)
	return pick(b.rng,
		sometimes(func() float64 { return b.sign() * b.magnitude(1e-8, 1e-2) }), // beside a kink at 0
		func() float64 { return small * normal() },
		func() float64 { return 5 * normal() },       // some saturate
		func() float64 { return 6.5 + 0.3*normal() }, // all saturate, and their mean dwarfs their spread
		func() float64 { return 0.5 + b.rng.Float64() },
	)
}

// domain is where a function of one element is defined.
type domain int

const (
	anywhere    domain = iota
	modest             // not so large that its exponential overflows
	positive           // above 0
	nonNegative        // 0 too
	withinOne          // between −1 and 1
)

// gap draws a distance from the edge of a domain, relative to the values beside it. It
// leaves room for the rounding of earlier ops.
func (b *builder) gap() float64 {
	const leastUlps = 16
	if b.chance(0.5) {
		return b.magnitude(0.05, 0.5)
	}
	return b.magnitude(max(leastUlps*b.ulp(), 1e-10), 0.05)
}

// into returns x, moved into a domain and often to its edge; or a new input that lies there.
func (b *builder) into(d domain, x *node) *node {
	size := largest(x.values)
	switch {
	case d == anywhere || d == modest && size < 8:
		return x
	case d == modest:
		return b.apply(times(0.125), x)
	case b.chance(0.3) || size < 1e-20:
		return b.leaf(x.shape, tabulate(len(x.values), func(int) float64 { return b.inside(d) }))
	case d == withinOne:
		return b.apply(times(b.stored([]float64{(1 - b.gap()) / size})[0]), x)
	case d == nonNegative && b.chance(0.5):
		return b.apply(relu, x)
	case b.chance(0.5):
		return b.apply(plus(b.gap()), b.apply(square, x))
	}
	return b.apply(plus(b.stored([]float64{size*b.gap() - slices.Min(x.values)})[0]), x)
}

// inside draws one element of a domain.
func (b *builder) inside(d domain) float64 {
	switch {
	case d == withinOne:
		return b.sign() * (1 - pick(b.rng, b.gap(), b.magnitude(0.1, 1)))
	case d == nonNegative && b.zeros && b.chance(0.3):
		return 0
	}
	return pick(b.rng, b.gap(), b.magnitude(0.1, 3))
}

// threshold draws a positive place for a kink or a jump: tiny, ordinary, or just beside the
// size of one of x's elements.
func (b *builder) threshold(x *node) float64 {
	if size := math.Abs(pick(b.rng, x.values...)); size > 1e-10 && b.chance(0.3) {
		return round32(size * (1 + b.sign()*b.magnitude(1e-4, 1e-2)))
	}
	return pick(b.rng, b.magnitude(1e-6, 1e-2), b.magnitude(0.1, 2))
}
