package randgraph

import (
	"fmt"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/values"
)

// trait is something that real models have, and that random steps would seldom make.
type trait string

const (
	noTrait trait = ""
	// steep is a custom op that is very steep far from its operands, as 1/(x + ε) is at 0.
	steep trait = "a steep region"
	// padding is rows of zeros in the first input, which a normalisation then divides by its ε.
	padding trait = "rows of padding"
	// zeroLayer is a layer whose weights start at zero.
	zeroLayer trait = "a layer of zeros"
)

// TraitPeriod is the distance between the seeds whose graphs have a trait.
const TraitPeriod = 6

// traitOf uses random numbers of its own, so that it leaves the graphs of the other seeds alone.
func traitOf(seed uint64) trait {
	if seed%TraitPeriod != 1 {
		return noTrait
	}
	return pick(rand.New(rand.NewPCG(seed, 3)), steep, padding, zeroLayer)
}

// traitStep adds a trait to the matrix x, which for padding must be made from the first input alone.
func (b *builder) traitStep(t trait, x *node) *node {
	switch t {
	case steep:
		return b.steepStep(x)
	case padding:
		return b.paddedStep(x)
	}
	return b.zeroStep(x)
}

func (b *builder) steepStep(x *node) *node {
	epsilon := pick(b.rng, 1e-6, 1e-8, 1e-8, 1e-12)
	if b.chance(0.7) { // well away from the steep region
		x = b.apply(plus(b.magnitude(0.1, 2)), b.apply(square, x))
	} else {
		x = b.into(positive, x)
	}
	return b.applyCustom(pick(b.rng, steepOps(epsilon)...), x)
}

// steepOps are for positive operands.
func steepOps(epsilon float64) []custom {
	named := func(format string) string { return fmt.Sprintf(format, epsilon) }
	return []custom{
		pointwise(named("1/(x+%g)"), func(x num) num { return x.Plus(epsilon).Inv() },
			func(x num, f fault) num { return x.Plus(epsilon).Square().Inv().Times(f.constant(-1)) }),
		pointwise(named("1/√(x+%g)"), func(x num) num { return x.Plus(epsilon).Sqrt().Inv() },
			func(x num, f fault) num { return x.Plus(epsilon).Pow(-1.5).Times(f.constant(-0.5)) }),
		pointwise(named("log(x+%g)"), func(x num) num { return x.Plus(epsilon).Log() },
			func(x num, f fault) num { return x.Plus(epsilon).Inv().Times(f.constant(1)) }),
		pointwise(named("cos x/(x²+%g)"), func(x num) num { return x.Cos().Div(x.Square().Plus(epsilon)) },
			func(x num, f fault) num {
				below := x.Square().Plus(epsilon)
				byBelow := x.Cos().Mul(x).Div(below).Times(f.constant(2))
				return f.term(x.Sin()).Add(byBelow).Div(below).Neg()
			}, droppedTerm),
		unitLength(named("unit length(%g)"), epsilon),
	}
}

// pad clears the last rows of the first input, before anything else is made from it.
func (b *builder) pad() {
	first := b.inputs[0]
	rows, cols := first.shape[0], first.shape[1]
	kept := rows - b.between(1, rows/2)
	for _, n := range b.nodes { // the input, and the node that undoes its scale
		clear(n.values[kept*cols:])
	}
}

func (b *builder) paddedStep(x *node) *node {
	if len(x.values) < wideSize && b.chance(0.4) {
		x = b.dense(x)
	}
	if b.chance(0.25) {
		return b.normalise(x)
	}
	epsilon := pick(b.rng, 1e-6, 1e-8, 1e-12)
	return b.applyCustom(unitLength(fmt.Sprintf("unit length(%g)", epsilon), epsilon), x)
}

// zeroStep adds a head, a low-rank update or a gated branch, each of which starts at zero.
func (b *builder) zeroStep(x *node) *node {
	cols := x.shape[1]
	zeros := func(shape ...int) *node { return b.leaf(shape, make([]float64, values.Size(shape))) }
	switch b.rng.IntN(3) {
	case 0:
		head := b.apply(biasAdd, b.matMul(x, zeros(cols, cols)), zeros(cols))
		return b.apply(pick(b.rng, unaries[anywhere]...), head)
	case 1:
		down := b.matMul(x, b.input(1/math.Sqrt(float64(cols)), cols, 2))
		return b.apply(add, x, b.matMul(down, zeros(2, cols)))
	}
	branch := b.apply(pick(b.rng, unaries[anywhere]...), x)
	return b.apply(add, x, b.apply(multiply, branch, zeros(x.shape...)))
}

func (b *builder) matMul(x, w *node) *node {
	cols := w.shape[1]
	o := builtin("G.Mul", func(v G.Nodes) (*G.Node, error) { return G.Mul(v[0], v[1]) },
		func(v [][]num) []num { return product(v[0], v[1], cols) })
	return b.applyAs([]int{x.shape[0], cols}, o, x, w)
}

// unitLength scales each row to x/√(Σx² + ε).
func unitLength(name string, epsilon float64) custom {
	length := func(x []num) num { return oracle.Dot(x, x).Plus(epsilon).Sqrt() }
	forward := func(x []num) []num { return pairs(x, []num{length(x)}, num.Div) }
	return rowOp(name, forward, func(x, up []num, f fault) []num {
		norm := length(x)
		along := f.term(oracle.Dot(x, up).Div(norm.Square()).Times(f.constant(1)))
		return pairs(x, up, func(x, u num) num { return u.Sub(x.Mul(along)).Div(norm) })
	})
}
