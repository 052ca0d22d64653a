package proof

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
)

// workload is a model that is checked on all its inputs.
type workload struct {
	name   string
	model  gradcheck.Model
	inputs []G.Value
}

func opWorkload() workload {
	rng := seeded(1)
	return workload{"op", func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{must(G.Tanh(must(G.Mul(in[0], in[1]))))}, nil
	}, []G.Value{normal(rng, f64, 1, 4, 5), normal(rng, f64, 0.5, 5, 3)}}
}

// net describes an MLP with no biases and a mean squared error.
type net struct {
	widths     []int
	batch      int
	dtype      tensor.Dtype
	activation layer
	hook       layer // applied to the first weights; may be nil
	seed       uint64
}

var (
	smallNet = net{widths: []int{32, 32, 32, 10}, batch: 16, dtype: f64, activation: G.Tanh}
	largeNet = net{widths: []int{784, 1024, 256, 10}, batch: 32, dtype: f64, activation: G.Tanh}
	// Ten times the parameters: every width times √10, or only the hidden layers wider.
	tenfoldNet = net{widths: []int{2479, 3238, 810, 32}, batch: 32, dtype: f64, activation: G.Tanh}
	widerNet   = net{widths: []int{784, 4096, 1812, 10}, batch: 32, dtype: f64, activation: G.Tanh}
)

func (n net) workload(name string) workload {
	rng := seeded(n.seed)
	x, y := normal(rng, n.dtype, 1, n.batch, n.widths[0]), normal(rng, n.dtype, 1, n.batch, n.widths[len(n.widths)-1])
	w := workload{name: name}
	for i, width := range n.widths[1:] {
		w.inputs = append(w.inputs, normal(rng, n.dtype, 1/math.Sqrt(float64(n.widths[i])), n.widths[i], width))
	}
	w.model = func(in G.Nodes) (G.Nodes, error) {
		g := in[0].Graph()
		h := G.NodeFromAny(g, x, G.WithName("x"))
		for i, weights := range in {
			if i == 0 && n.hook != nil {
				weights = must(n.hook(weights))
			}
			if h = must(G.Mul(h, weights)); i < len(in)-1 {
				h = must(n.activation(h))
			}
		}
		return G.Nodes{must(G.Mean(must(G.Square(must(G.Sub(h, G.NodeFromAny(g, y, G.WithName("y"))))))))}, nil
	}
	return w
}

func (w workload) parameters() (n int) {
	for _, v := range w.inputs {
		n += v.Size()
	}
	return n
}

// training is a workload as a user trains it: differentiated, on a TapeMachine.
type training struct {
	cost       *G.Node
	learnables G.Nodes
	machine    G.VM
}

func (w workload) training() training {
	g := G.NewGraph()
	var t training
	for k, v := range w.inputs {
		t.learnables = append(t.learnables, G.NodeFromAny(g, values.Clone(v), G.WithName(fmt.Sprint("w", k))))
	}
	outputs, err := w.model(t.learnables)
	t.cost = must(G.Sum(must(outputs[0], err)))
	if _, err := G.Grad(t.cost, t.learnables...); err != nil {
		panic(err)
	}
	t.machine = G.NewTapeMachine(g)
	return t
}

// pass runs forward and backward once.
func (t training) pass() {
	t.machine.Reset()
	if err := t.machine.RunAll(); err != nil {
		panic(err)
	}
}
