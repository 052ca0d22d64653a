// Package model has the parts that the programs here share.
package model

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Unary is a function such as G.Tanh.
type Unary func(*G.Node) (*G.Node, error)

// Values returns a tensor of distinct numbers between 0.5 and 1.5.
func Values(shape ...int) *tensor.Dense {
	data := make([]float64, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = 1 + math.Sin(float64(1+2*i))/2
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}

// Input returns the one input of a new graph.
func Input(shape ...int) *G.Node {
	return G.NodeFromAny(G.NewGraph(), Values(shape...), G.WithName("w"))
}

// Net is a cost and its weights.
type Net struct {
	W, Cost *G.Node
	Machine G.VM
}

// Cost returns the mean of f(w)².
func Cost(f Unary, w *G.Node) *G.Node {
	y := G.Must(f(w)) // @model.f
	return G.Must(G.Mean(G.Must(G.Square(y))))
}

// OnTape returns Cost on a TapeMachine.
func OnTape(f Unary) *Net {
	w := Input(2, 3)
	cost := Cost(f, w) // @model.OnTape
	_, err := G.Grad(cost, w)
	Must(err)
	return &Net{W: w, Cost: cost, Machine: G.NewTapeMachine(w.Graph(), G.BindDualValues(w))}
}

// Run computes the gradient.
func (n *Net) Run() {
	n.Machine.Reset()
	Must(n.Machine.RunAll())
}

// Step applies it.
func (n *Net) Step(solver G.Solver) {
	Must(solver.Step(G.NodesToValueGrads(G.Nodes{n.W}))) // @model.Step
}

// Train makes some steps.
func (n *Net) Train(solver G.Solver, steps int) {
	for i := 0; i < steps; i++ {
		n.Run()
		n.Step(solver)
	}
}

// Must panics on an error.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}
