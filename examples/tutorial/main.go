// Tutorial trains a small network that does not learn. docs/tutorial.md finds the
// cause and fixes it.
//
//	go run ./examples/tutorial
package main

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
)

func main() {
	log.SetFlags(0)
	if err := train(newNetwork()); err != nil {
		log.Fatal(err)
	}
}

func train(net network) error {
	machine := G.NewTapeMachine(net.cost.Graph(), G.BindDualValues(net.weights...))
	defer func() { _ = machine.Close() }()
	solver := G.NewAdamSolver(G.WithLearnRate(0.1))

	for step := 0; step <= 300; step++ {
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			return err
		}
		if err := solver.Step(G.NodesToValueGrads(net.weights)); err != nil {
			return err
		}
		if step%100 == 0 {
			fmt.Printf("step %3d: cost %.3f\n", step, net.cost.Value().Data())
		}
	}
	return nil
}
