// Speed trains a network of two layers, and prints the seconds that took.
package main

import (
	"flag"
	"fmt"
	"time"

	G "gorgonia.org/gorgonia"

	"example.test/user/model"
)

var (
	inputs  = flag.Int("inputs", 4, "")
	hidden  = flag.Int("hidden", 8, "")
	batch   = flag.Int("batch", 16, "")
	steps   = flag.Int("steps", 1, "")
	rebuild = flag.Bool("rebuild", false, "make a new graph and machine for each step")
	renew   = flag.Bool("renew", false, "make a new solver for each step")
)

func main() {
	flag.Parse()
	const outputs = 10
	first := G.NewGraph()
	random := func(name string, rows, columns int) *G.Node {
		return G.NewMatrix(first, G.Float64, G.WithName(name), G.WithShape(rows, columns), G.WithInit(G.GlorotN(1)))
	}
	data := G.Nodes{
		random("x", *batch, *inputs), random("y", *batch, outputs),
		random("w1", *inputs, *hidden), random("w2", *hidden, outputs),
	}

	start := time.Now()
	solver := G.NewAdamSolver(G.WithLearnRate(1e-5))
	machine, learnables := build(data)
	for step := 0; step < *steps; step++ {
		if *rebuild {
			machine, learnables = build(data)
		}
		if *renew {
			solver = G.NewAdamSolver(G.WithLearnRate(1e-5))
		}
		machine.Reset()
		model.Must(machine.RunAll())
		model.Must(solver.Step(G.NodesToValueGrads(learnables)))
	}
	fmt.Println(time.Since(start).Seconds())
}

func build(data G.Nodes) (G.VM, G.Nodes) {
	g := G.NewGraph()
	var in G.Nodes
	for _, n := range data {
		in = append(in, G.NodeFromAny(g, n.Value(), G.WithName(n.Name())))
	}
	layer := G.Must(G.Tanh(G.Must(G.Mul(in[0], in[2]))))
	miss := G.Must(G.Sub(G.Must(G.Mul(layer, in[3])), in[1]))
	learnables := in[2:]
	_, err := G.Grad(G.Must(G.Mean(G.Must(G.Square(miss)))), learnables...)
	model.Must(err)
	return G.NewTapeMachine(g, G.BindDualValues(learnables...)), learnables
}
