package proof

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// move is one way to extend a random graph. All nodes are matrices of one shape, and
// a move may read two earlier ones. Every gradient here is right on both machines.
type move struct {
	name  string
	apply func(a, b *G.Node, c float64) (*G.Node, error)
}

func lift(name string, l layer) move {
	return move{name, func(a, _ *G.Node, _ float64) (*G.Node, error) { return l(a) }}
}

func pairwise(name string, f func(a, b *G.Node) (*G.Node, error)) move {
	return move{name, func(a, b *G.Node, _ float64) (*G.Node, error) { return f(a, b) }}
}

var positive = chain(G.Square, plus(0.25))

var moves = []move{
	lift("tanh", G.Tanh), lift("sigmoid", G.Sigmoid), lift("sin", G.Sin), lift("cos", G.Cos), lift("softplus", G.Softplus),
	lift("square", G.Square), lift("neg", G.Neg), lift("abs", G.Abs), lift("rectify", G.Rectify),
	lift("exp∘sin", chain(G.Sin, G.Exp)), lift("log", chain(positive, G.Log)), lift("sqrt", chain(positive, G.Sqrt)),
	lift("inverse", chain(positive, G.Inverse)), lift("softmax", softmax),
	lift("my tanh", myTanh), lift("my sin", mySin), lift("my log", chain(positive, myLog)), lift("my relu", myRelu(0)), lift("my curved relu", curvedRelu(1)),
	lift("relu", ops_extra.Relu), lift("gelu", ops_extra.GELU),
	lift("clip", func(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, -1, 1) }),
	lift("fused softmax", func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 0) }),
	{"scale", func(a, _ *G.Node, c float64) (*G.Node, error) { return times(c)(a) }},
	{"shift", func(a, _ *G.Node, c float64) (*G.Node, error) { return plus(c)(a) }},
	pairwise("add", G.Add), pairwise("sub", G.Sub), pairwise("product", G.HadamardProd),
	pairwise("quotient", func(a, b *G.Node) (*G.Node, error) { return G.HadamardDiv(a, must(positive(b))) }),
	pairwise("matmul", func(a, b *G.Node) (*G.Node, error) {
		return G.Mul(must(G.Mul(a, must(G.Transpose(must(G.Sin(b)))))), must(G.Tanh(b)))
	}),
	pairwise("fused matmul", func(a, b *G.Node) (*G.Node, error) {
		return ops_extra.MatMul(must(G.Tanh(b)), must(ops_extra.MatMul(must(G.Cos(b)), a, true, false)), false, false)
	}),
}

// graph is a random model with its inputs.
type graph struct {
	dtype      tensor.Dtype
	machine    gradcheck.Machine
	seed       uint64
	rows, cols int
	scales     []float64 // of the inputs, which the model undoes
	zeros      bool      // a third of the elements are 0
	steps      []graphStep
	gain, bias float64 // of the output
	reduce     bool
}

type graphStep struct {
	move, b int // the move reads the latest node, and node b
	c       float64
}

func (g graph) String() string {
	s := fmt.Sprintf("%v %v seed %d, %d×%d at %v, zeros %v:", g.dtype, g.machine, g.seed, g.rows, g.cols, g.scales, g.zeros)
	for _, step := range g.steps {
		s += fmt.Sprintf(" %s(%d, %.3g)", moves[step.move].name, step.b, step.c)
	}
	return s + fmt.Sprintf(" × %g + %g, sum %v", g.gain, g.bias, g.reduce)
}

var graphs = rapid.Custom(func(t *rapid.T) graph {
	// rapid favours small numbers, so the choices are spread evenly from one seed.
	g := graph{seed: rapid.Uint64().Draw(t, "seed")}
	g.seed ^= rapid.Uint64().Draw(t, "more seed") * 0x9e3779b97f4a7c15
	rng := seeded(g.seed)
	decade := func(most int) float64 {
		if rng.IntN(2) == 0 {
			return 1
		}
		return math.Pow(10, float64(rng.IntN(2*most+1)-most))
	}
	g.dtype, g.machine = dtypes[rng.IntN(2)], machines[rng.IntN(2)]
	g.rows, g.cols, g.zeros, g.reduce = 2+rng.IntN(3), 2+rng.IntN(4), rng.IntN(5) == 0, rng.IntN(3) == 0
	if rng.IntN(50) == 0 { // large enough to be checked along directions
		g.rows, g.cols = 36, 30
	}
	for range 1 + rng.IntN(3) {
		g.scales = append(g.scales, decade(9))
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "fewest steps") + rng.IntN(5) {
		g.steps = append(g.steps, graphStep{rng.IntN(len(moves)), rng.IntN(len(g.scales) + i), 3 * rng.NormFloat64()})
	}
	if g.gain = decade(9); rng.IntN(4) == 0 {
		g.bias = g.gain * decade(9)
	}
	return g
})

func (g graph) inputs() (inputs []G.Value) {
	rng := rand.New(rand.NewPCG(g.seed, 1))
	for _, scale := range g.scales {
		data := values.Floats(normal(rng, f64, scale, g.rows, g.cols))
		for i := range data {
			if g.zeros && rng.IntN(3) == 0 {
				data[i] = 0
			}
		}
		inputs = append(inputs, value(g.dtype, data, g.rows, g.cols))
	}
	return inputs
}

// model builds the graph with hook after the node numbered at: an input, or a step.
func (g graph) model(at int, hook layer) gradcheck.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		var nodes G.Nodes
		add := func(n *G.Node) {
			if len(nodes) == at {
				n = must(hook(n))
			}
			nodes = append(nodes, n)
		}
		for k, x := range in {
			add(must(times(1 / g.scales[k])(x)))
		}
		for _, step := range g.steps {
			add(must(moves[step.move].apply(nodes[len(nodes)-1], nodes[step.b], step.c)))
		}
		y := must(chain(times(g.gain), plus(g.bias))(nodes[len(nodes)-1]))
		if g.reduce {
			y = must(G.Sum(y))
		}
		return G.Nodes{y}, nil
	}
}

func (g graph) options() []gradcheck.Option {
	return []gradcheck.Option{gradcheck.WithMachine(g.machine), gradcheck.WithSeed(g.seed)}
}

// fault returns a random edit of a gradient. The small ones are between one and a
// hundred times the error that must be caught.
func fault(rng *rand.Rand, dt tensor.Dtype) (string, func(g []float64)) {
	size, spot := target[dt]*math.Pow(100, rng.Float64())*1.05, rng.Float64()
	at := func(g []float64) int { return int(spot * float64(len(g))) }
	switch rng.IntN(7) {
	case 0:
		return "reversed", slices.Reverse[[]float64]
	case 1:
		return "one element dropped", func(g []float64) { g[at(g)] = 0 }
	case 2:
		return "one NaN", func(g []float64) { g[at(g)] = math.NaN() }
	case 3:
		return "one element a little off", func(g []float64) { g[at(g)] += size * euclid(g) }
	case 4:
		return "each element a little off", func(g []float64) {
			copy(g, testop.Map(g, func(i int, v float64) float64 { return v * (1 + 1.5*size*math.Sin(float64(i)+spot)) }))
		}
	case 5:
		size = -size
	}
	return "scaled a little", func(g []float64) { copy(g, testop.Map(g, func(_ int, v float64) float64 { return v * (1 + size) })) }
}

func euclid(x []float64) (norm float64) {
	for _, v := range x {
		norm = math.Hypot(norm, v)
	}
	return norm
}
