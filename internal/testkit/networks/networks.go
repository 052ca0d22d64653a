// Package networks builds six networks of the kinds that people train, from Gorgonia's own
// ops, for tests and benchmarks. Each has seeded weights and data, and a mean squared error
// against random targets. They are for the TapeMachine.
package networks

import (
	"fmt"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Layer is a function of one node that keeps its shape.
type Layer func(x *G.Node) (*G.Node, error)

// Config varies a network. Its zero value gives the standard one, in float32.
type Config struct {
	Dtype tensor.Dtype
	Seed  uint64
	// Width multiplies the hidden widths and channels, and Batch the examples, or the tokens
	// of attention. 0 means 1, and no size falls below 2.
	Width, Batch float64

	// Each of these hooks may be nil.
	AtStart Layer // applied to the result of the first layer
	AtEnd   Layer // applied to the prediction
	// OnWeight is applied to each learnable, with its position, before anything reads it.
	OnWeight func(position int, w *G.Node) (*G.Node, error)
	// Activation replaces Rectify or, in deep10 and deep100, Tanh. The lstm ignores it.
	Activation Layer
}

// Network is a graph whose inputs hold values. G.Grad has not been called on it.
type Network struct {
	Cost       *G.Node
	Learnables G.Nodes // named w0, w1 and so on, from the first layer to the last
}

// Names lists the networks.
func Names() []string {
	return []string{"convnet", "resnet", "deep10", "deep100", "lstm", "attention"}
}

var predictions = map[string]func(*builder) *G.Node{
	"convnet":   convnet,
	"resnet":    resnet,
	"deep10":    func(b *builder) *G.Node { return deep(b, 10) },
	"deep100":   func(b *builder) *G.Node { return deep(b, 100) },
	"lstm":      lstm,
	"attention": attention,
}

// Build builds one of [Names] in a new graph.
func Build(name string, cfg Config) (net *Network, err error) {
	predict, ok := predictions[name]
	if !ok {
		return nil, fmt.Errorf("networks: there is no %q; choose one of %v", name, Names())
	}
	if cfg.Dtype == (tensor.Dtype{}) {
		cfg.Dtype = tensor.Float32
	}
	defer func() { // the layers use G.Must
		if r := recover(); r != nil {
			net, err = nil, fmt.Errorf("networks: building %s: %v", name, r)
		}
	}()
	b := &builder{Config: cfg, graph: G.NewGraph(), rng: rand.New(rand.NewPCG(cfg.Seed, 0))}
	y := hooked(cfg.AtEnd, predict(b))
	residual := G.Must(G.Sub(y, b.data("targets", y.Shape()...)))
	return &Network{Cost: G.Must(G.Mean(G.Must(G.Square(residual)))), Learnables: b.learnables}, nil
}

// Differentiated is [Build] followed by G.Grad for all the learnables.
func Differentiated(name string, cfg Config) (*Network, error) {
	net, err := Build(name, cfg)
	if err != nil {
		return nil, err
	}
	if _, err := G.Grad(net.Cost, net.Learnables...); err != nil {
		return nil, fmt.Errorf("networks: differentiating %s: %w", name, err)
	}
	return net, nil
}
