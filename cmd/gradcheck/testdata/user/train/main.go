// Train fits a small network with Dropout, whose gradient Gorgonia gets wrong.
package main

import (
	"flag"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
)

func main() {
	epochs := flag.Int("epochs", 20, "")
	flag.Parse()

	g := G.NewGraph()
	cost, learnables := newModel(g)
	if _, err := G.Grad(cost, learnables...); err != nil {
		log.Fatal(err)
	}
	machine := G.NewTapeMachine(g, G.BindDualValues(learnables...))
	solver := G.NewVanillaSolver(G.WithLearnRate(0.01))
	for i := 0; i < *epochs; i++ {
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			log.Fatal(err)
		}
		if err := solver.Step(G.NodesToValueGrads(learnables)); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("trained for", *epochs, "epochs")
}
