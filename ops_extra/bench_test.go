package ops_extra_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

const rows, columns = 256, 1000

// bench makes the nodes of one benchmark's graph.
type bench struct {
	g     *G.ExprGraph
	dtype tensor.Dtype
	rng   *rand.Rand
	wrt   G.Nodes
}

func (b *bench) node(x golden.Tensor) *G.Node {
	return G.NodeFromAny(b.g, x.Value(b.dtype, golden.Plain), G.WithName(fmt.Sprint("in", len(b.g.AllNodes()))))
}

// data is random, and is not differentiated.
func (b *bench) data(shape ...int) *G.Node {
	x := golden.Tensor{Shape: shape, Data: make([]float64, tensor.Shape(shape).TotalSize())}
	for i := range x.Data {
		x.Data[i] = b.rng.NormFloat64()
	}
	return b.node(x)
}

func (b *bench) input(shape ...int) *G.Node {
	b.wrt = append(b.wrt, b.data(shape...))
	return b.wrt[len(b.wrt)-1]
}

func (b *bench) constant(v float64) *G.Node {
	return G.NewConstant(golden.Tensor{Data: []float64{v}}.Value(b.dtype, golden.Plain))
}

// classes returns one class for each row, as numbers or one-hot.
func (b *bench) classes(oneHot bool) *G.Node {
	numbers := golden.Tensor{Shape: []int{rows}, Integer: true}
	hot := golden.Tensor{Shape: []int{rows, columns}, Data: make([]float64, rows*columns)}
	for i := range rows {
		class := b.rng.IntN(columns)
		numbers.Data = append(numbers.Data, float64(class))
		hot.Data[i*columns+class] = 1
	}
	if oneHot {
		return b.node(hot)
	}
	return b.node(numbers)
}

var must = G.Must

func add(a, b *G.Node) *G.Node   { return must(G.Add(a, b)) }
func sub(a, b *G.Node) *G.Node   { return must(G.Sub(a, b)) }
func times(a, b *G.Node) *G.Node { return must(G.HadamardProd(a, b)) }

// Each composed form is the shortest that Gorgonia's ops allow, even where that
// is less stable than the fused op.
var pairs = []struct {
	name            string
	fused, composed func(b *bench) *G.Node
}{
	{"CrossEntropy",
		func(b *bench) *G.Node { return must(crossEntropy(b.input(rows, columns), b.classes(false))) },
		func(b *bench) *G.Node {
			logs := must(G.Log(must(G.SoftMax(b.input(rows, columns)))))
			return must(G.Neg(must(G.Sum(times(logs, b.classes(true)), 1))))
		}},
	{"BinaryCrossEntropy",
		func(b *bench) *G.Node {
			return must(ops_extra.BinaryCrossEntropyWithLogits(b.input(rows, columns), b.classes(true)))
		},
		func(b *bench) *G.Node {
			x := b.input(rows, columns)
			return sub(must(G.Softplus(x)), times(x, b.classes(true)))
		}},
	{"LogSumExp",
		func(b *bench) *G.Node { return must(ops_extra.LogSumExp(b.input(rows, columns), 1)) },
		func(b *bench) *G.Node { return must(G.Log(must(G.Sum(must(G.Exp(b.input(rows, columns))), 1)))) }},
	{"SoftMax",
		func(b *bench) *G.Node { return must(ops_extra.SoftMax(b.input(rows, columns), 1)) },
		func(b *bench) *G.Node {
			e := must(G.Exp(b.input(rows, columns)))
			return must(G.BroadcastHadamardDiv(e, must(G.Sum(e, 1)), nil, []byte{1}))
		}},
	{"LayerNorm",
		func(b *bench) *G.Node {
			return must(ops_extra.LayerNorm(b.input(rows, columns), b.input(columns), b.input(columns), 1e-5))
		},
		func(b *bench) *G.Node {
			x := b.input(rows, columns)
			centered := must(G.BroadcastSub(x, must(G.Mean(x, 1)), nil, []byte{1}))
			deviation := must(G.Sqrt(add(must(G.Mean(must(G.Square(centered)), 1)), b.constant(1e-5))))
			z := must(G.BroadcastHadamardDiv(centered, deviation, nil, []byte{1}))
			scaled := must(G.BroadcastHadamardProd(z, b.input(columns), nil, []byte{0}))
			return must(G.BroadcastAdd(scaled, b.input(columns), nil, []byte{0}))
		}},
	{"GELU",
		func(b *bench) *G.Node { return must(ops_extra.GELU(b.input(rows, columns))) },
		func(b *bench) *G.Node { // by tanh, since Gorgonia has no erf
			x := b.input(rows, columns)
			inner := times(add(x, times(must(G.Cube(x)), b.constant(0.044715))), b.constant(math.Sqrt(2/math.Pi)))
			return times(times(x, b.constant(0.5)), add(must(G.Tanh(inner)), b.constant(1)))
		}},
	{"Relu",
		func(b *bench) *G.Node { return must(ops_extra.Relu(b.input(rows, columns))) },
		func(b *bench) *G.Node { return must(G.Rectify(b.input(rows, columns))) }},
	{"Clip",
		func(b *bench) *G.Node { return must(ops_extra.Clip(b.input(rows, columns), 0, 1)) },
		func(b *bench) *G.Node {
			x := b.input(rows, columns)
			return sub(must(G.Rectify(x)), must(G.Rectify(sub(x, b.constant(1)))))
		}},
	{"DivNoNan",
		func(b *bench) *G.Node {
			return must(ops_extra.DivNoNan(b.input(rows, columns), b.input(rows, columns)))
		},
		func(b *bench) *G.Node {
			x, y := b.input(rows, columns), b.input(rows, columns)
			zero := must(G.Eq(y, b.constant(0), true))
			return must(G.HadamardDiv(sub(x, times(x, zero)), add(y, zero)))
		}},
	{"BiasAdd",
		func(b *bench) *G.Node { return must(ops_extra.BiasAdd(b.input(rows, columns), b.input(columns))) },
		func(b *bench) *G.Node {
			return must(G.BroadcastAdd(b.input(rows, columns), b.input(columns), nil, []byte{0}))
		}},
	{"MatMul",
		func(b *bench) *G.Node {
			return must(ops_extra.MatMul(b.input(rows, rows), b.input(rows, rows), true, false))
		},
		func(b *bench) *G.Node {
			return must(G.Mul(must(G.Transpose(b.input(rows, rows))), b.input(rows, rows)))
		}},
	{"Gather",
		func(b *bench) *G.Node { return must(ops_extra.Gather(b.input(columns, rows), b.classes(false))) },
		func(b *bench) *G.Node { return must(G.Mul(b.classes(true), b.input(columns, rows))) }},
	{"GlobalAveragePool",
		func(b *bench) *G.Node { return must(ops_extra.GlobalAveragePool2D(b.input(16, 16, 32, 32))) },
		func(b *bench) *G.Node {
			return must(G.Mean(must(G.Reshape(b.input(16, 16, 32, 32), tensor.Shape{16 * 16, 32 * 32})), 1))
		}},
}

// benchMachine returns a TapeMachine that backpropagates a given upstream, so that
// no reduction to a cost is timed with the op.
func benchMachine(tb testing.TB, dtype tensor.Dtype, graph func(*bench) *G.Node) G.VM {
	b := &bench{g: G.NewGraph(), dtype: dtype, rng: rand.New(rand.NewPCG(1, 2))}
	out := graph(b)
	_, err := G.Backpropagate(G.Nodes{out}, G.Nodes{b.data(out.Shape()...)}, b.wrt)
	if err != nil {
		tb.Fatal(err)
	}
	return G.NewTapeMachine(b.g)
}

// BenchmarkFusedAgainstComposed reports the median time of a forward and a
// backward pass. The two forms take turns, so that a change in the computer's
// speed falls on both.
func BenchmarkFusedAgainstComposed(b *testing.B) {
	for _, pair := range pairs {
		for _, dtype := range []tensor.Dtype{tensor.Float64, tensor.Float32} {
			b.Run(fmt.Sprintf("%s/%v", pair.name, dtype), func(b *testing.B) {
				fusedVM, composedVM := benchMachine(b, dtype, pair.fused), benchMachine(b, dtype, pair.composed)
				var fused, composed []float64
				for range b.N {
					fused = append(fused, milliseconds(b, fusedVM))
					composed = append(composed, milliseconds(b, composedVM))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(fused), "fused-ms")
				b.ReportMetric(median(composed), "composed-ms")
				b.ReportMetric(median(composed)/median(fused), "speedup")
			})
		}
	}
}

func milliseconds(b *testing.B, vm G.VM) float64 {
	defer vm.Reset()
	start := b.Elapsed()
	if err := vm.RunAll(); err != nil {
		b.Fatal(err)
	}
	return (b.Elapsed() - start).Seconds() * 1000
}

func median(x []float64) float64 {
	slices.Sort(x)
	return x[len(x)/2]
}
