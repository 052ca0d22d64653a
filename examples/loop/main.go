// Loop finds out why a training loop does not learn, and fixes it.
//
// The loop fits a small network to a sine. Every op in it is right, so a check of the graph
// passes, yet the cost stays where it started. Watch finds the two mistakes, one after the other.
//
//	go run ./examples/loop
//	go run ./examples/loop -html training.html  # also saves the curves of the fixed loop
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

const points, hidden, steps = 32, 8, 500

// network is a graph that is ready to train.
type network struct {
	cost       *G.Node
	learnables G.Nodes
}

func newNetwork() network {
	g, rng := G.NewGraph(), rand.New(rand.NewPCG(1, 1))
	matrix := func(name string, rows, columns int, element func(i int) float64) *G.Node {
		data := make([]float64, rows*columns)
		for i := range data {
			data[i] = element(i)
		}
		return G.NodeFromAny(g, gradcheck.NewTensor(data, rows, columns), G.WithName(name))
	}
	place := func(i int) float64 { return 6*float64(i)/points - 3 }
	random := func(int) float64 { return rng.NormFloat64() / 2 }
	x, y := matrix("x", points, 1, place), matrix("y", points, 1, func(i int) float64 { return math.Sin(place(i)) })
	w1, w2 := matrix("w1", 1, hidden, random), matrix("w2", hidden, 1, random)

	prediction := G.Must(G.Mul(G.Must(G.Tanh(G.Must(G.Mul(x, w1)))), w2))
	n := network{G.Must(G.Mean(G.Must(G.Square(G.Must(G.Sub(prediction, y)))))), G.Nodes{w1, w2}}
	if _, err := G.Grad(n.cost, n.learnables...); err != nil {
		log.Fatal(err)
	}
	return n
}

// train is the loop. Its first version left out the Reset.
func (n network) train(solver G.Solver, reset bool) error {
	machine := G.NewTapeMachine(n.cost.Graph(), G.BindDualValues(n.learnables...))
	defer func() { _ = machine.Close() }()
	for range steps {
		if reset {
			machine.Reset()
		}
		if err := machine.RunAll(); err != nil {
			return err
		}
		if err := solver.Step(G.NodesToValueGrads(n.learnables)); err != nil {
			return err
		}
	}
	return nil
}

// watch trains a new network. Wrapping the solver is the only change that the loop needs.
func watch(solver G.Solver, reset bool) (*gradcheck.Watcher, error) {
	n := newNetwork()
	watcher := gradcheck.Watch(solver, n.cost, gradcheck.WithLogger(nil)) // main prints the findings itself
	return watcher, n.train(watcher, reset)
}

func adamW() G.Solver { return G.NewAdamW(G.WithLearnRate(0.03)) }
func adam() G.Solver  { return G.NewAdamSolver(G.WithLearnRate(0.03)) }

func main() {
	path := flag.String("html", "", "save the curves of the fixed loop in this `file`")
	flag.Parse()

	n := newNetwork()
	if err := n.train(adamW(), false); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("1. The loop gives no error, but after %d steps the cost is still %.3v.\n\n", steps, n.cost.Value())

	_, err := watch(adamW(), false)
	fmt.Printf("2. With Watch:\n%v\n\n", err)

	watcher, err := watch(adamW(), true)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("3. With Reset, the gradient is right, but there are warnings:\n%v\n\n", watcher)

	if watcher, err = watch(adam(), true); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("4. With Adam, it learns:\n%v\n", watcher)
	if *path != "" {
		if err := os.WriteFile(*path, []byte(`<!DOCTYPE html><meta charset="utf-8">`+watcher.HTML()), 0o666); err != nil {
			log.Fatal(err)
		}
	}
}
