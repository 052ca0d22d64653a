package randgraph

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/values"
)

// builder grows a graph. It knows each node's values as it goes, so it can put a threshold
// or the edge of a domain beside them.
type builder struct {
	graph
	rng      *rand.Rand
	matrices []*node // what a step may read
	side     func() int
	zeros    bool // inputs are likely to hold exact zeros and ties
}

const (
	mostInputs = 5
	// tameSize bounds what a step reads, so that sines and exponentials mean something.
	tameSize = 40
	// wideSize is the number of elements from which a graph has no matrix products.
	wideSize = 5000
)

func (b *builder) chance(p float64) bool { return b.rng.Float64() < p }

// between draws a whole number from a range that includes both ends.
func (b *builder) between(low, high int) int { return low + b.rng.IntN(high-low+1) }

// magnitude draws a number whose logarithm is uniform, and which both dtypes can hold.
func (b *builder) magnitude(low, high float64) float64 {
	return round32(low * math.Pow(high/low, b.rng.Float64()))
}

func (b *builder) sign() float64 { return pick(b.rng, -1.0, 1.0) }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func round32(v float64) float64 { return float64(float32(v)) }

// stored rounds some values to the graph's dtype, in place.
func (g *graph) stored(data []float64) []float64 {
	if g.dtype == tensor.Float32 {
		for i, v := range data {
			data[i] = round32(v)
		}
	}
	return data
}

// ulp is the spacing of the graph's dtype at 1.
func (g *graph) ulp() float64 {
	if g.dtype == tensor.Float32 {
		return 0x1p-23
	}
	return 0x1p-52
}

func (b *builder) add(n *node) *node {
	n.id, b.nodes = len(b.nodes), append(b.nodes, n)
	return n
}

// apply adds an op whose result has the shape of its first operand.
func (b *builder) apply(o op, operands ...*node) *node {
	return b.applyAs(operands[0].shape, o, operands...)
}

func (b *builder) applyAs(shape []int, o op, operands ...*node) *node {
	n := &node{op: &o, operands: operands, shape: shape}
	n.values = oracle.Values(b.evaluate(n, func(x *node) []num { return oracle.Float64().Constants(x.values) }))
	return b.add(n)
}

// grow draws a graph. If custom is set, at least one of its ops can hold a fault.
func grow(rng *rand.Rand, custom bool, t trait) *graph {
	b := &builder{rng: rng}
	b.dtype, b.lisp, b.zeros = pick(rng, tensor.Float64, tensor.Float32), b.chance(0.4), b.chance(0.3)
	shape, steps := b.size()
	b.matrices = []*node{b.input(1, shape...)}
	if t == padding {
		b.pad()
	}
	if t != noTrait {
		b.matrices = append(b.matrices, b.tamed(b.traitStep(t, b.matrices[0])))
		steps = (steps + 1) / 2 // so that the trait is a large part of the graph
	}
	if b.zeros && b.chance(0.5) { // a kink under each zero, on the way or as a penalty beside it
		kinked := b.apply(pick(rng, abs, abs, relu, rectify), b.matrices[0])
		b.matrices = slices.Insert(b.matrices, rng.IntN(2), kinked)
	}
	customShare, surely := pick(rng, 0, 0.25, 0.5), rng.IntN(steps)
	for i := range steps {
		step := b.builtinStep
		if custom && i == surely || b.chance(customShare) {
			step = b.customStep
		}
		x := b.matrices[len(b.matrices)-1]
		if b.chance(0.25) { // start a branch
			x = pick(rng, b.matrices...)
		}
		b.matrices = append(b.matrices, b.tamed(step(x)))
	}
	for _, n := range b.unread() {
		b.finish(n)
	}
	return &b.graph
}

// size draws the first input's shape and the number of steps. Most graphs are tiny, for speed.
func (b *builder) size() (shape []int, steps int) {
	low, high, steps := 2, 4, b.between(1, 7)
	switch p := b.rng.Float64(); {
	case p < 0.004: // for sums of very many terms
		b.side = func() int { return 4 }
		return []int{b.between(wideSize/4, wideSize), 4}, b.between(1, 3)
	case p < 0.05: // too large to check element by element
		low, high, steps = 24, 40, b.between(1, 4)
	case p < 0.2:
		low, high = 5, 12
	}
	b.side = func() int { return b.between(low, high) }
	return []int{b.side(), b.side()}, steps
}

func (b *builder) tamed(x *node) *node {
	if size := largest(x.values); size > tameSize && !math.IsInf(size, 0) {
		return b.apply(times(math.Ldexp(4, -math.Ilogb(size))), x)
	}
	return x
}

// unread returns the nodes that no op reads.
func (b *builder) unread() []*node {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *node) bool {
		return slices.ContainsFunc(b.nodes, func(reader *node) bool { return slices.Contains(reader.operands, n) })
	})
}

// partner returns a second operand for x: often a node that is already read.
func (b *builder) partner(x *node) *node {
	alike := slices.DeleteFunc(slices.Clone(b.matrices), func(n *node) bool { return n == x || !slices.Equal(n.shape, x.shape) })
	switch {
	case len(alike) > 0 && b.chance(0.7):
		return pick(b.rng, alike...)
	case b.chance(0.1):
		return x
	}
	return b.input(1, x.shape...)
}

// finish makes an output of y: itself, a sum, a mean or a loss, often at an odd scale.
func (b *builder) finish(y *node) {
	if b.chance(0.25) {
		y = b.apply(times(b.magnitude(1e-9, 1e9)), y)
	}
	if b.chance(0.12) { // a constant that dwarfs the changes
		y = b.apply(plus(round32(largest(y.values)*b.magnitude(1, 1e9))), y)
	} else if b.chance(0.25) {
		y = b.applyAs(nil, mean, b.apply(square, b.apply(subtract, y, b.targets(y))))
	}
	if y.shape != nil && b.chance(0.35) {
		y = b.applyAs(nil, pick(b.rng, sum, mean), y)
	}
	upstream := slices.Repeat([]float64{1}, values.Size(y.shape))
	if b.chance(0.75) {
		upstream = tabulate(len(upstream), func(int) float64 { return b.sign() * b.magnitude(0.25, 2) })
	}
	b.outputs, b.upstreams = append(b.outputs, y), append(b.upstreams, upstream)
}

// targets returns data that y has converged to, more or less.
func (b *builder) targets(y *node) *node {
	residual := largest(y.values) * pick(b.rng, 0, 1, b.magnitude(b.ulp(), 1e-2), b.magnitude(1e-5, 1e-1))
	return b.data(y.shape, tabulate(len(y.values), func(i int) float64 { return y.values[i] + residual*b.rng.NormFloat64() }))
}
