package gradcheck_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func ExampleRepair() {
	g := G.NewGraph()
	x := G.NodeFromAny(g, gradcheck.NewTensor([]float64{1, 4}), G.WithName("x"))
	cost := G.Must(G.Sum(G.Must(G.InverseSqrt(x))))
	grads, err := G.Grad(cost, x)
	if err != nil {
		log.Fatal(err)
	}
	run := func() {
		if err := G.NewTapeMachine(g).RunAll(); err != nil {
			log.Fatal(err)
		}
		fmt.Println(grads[0].Value().Data())
	}
	run()

	faults, err := gradcheck.Repair(g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(faults[0])
	run()
	// Output:
	// [-0.5 -4]
	// Repaired G.InverseSqrt #1: Gorgonia's InverseSqrt divides its gradient by the cube of its result where it should multiply. On the LispMachine it gives a scalar none, and fails on a tensor.
	// [-0.5 -0.0625]
}

func ExampleScan() {
	x := G.NewMatrix(G.NewGraph(), G.Float32, G.WithShape(32, 100), G.WithName("x"))
	G.WithName("dropped")(G.Must(G.Dropout(x, 0.2)))

	faults, err := gradcheck.Scan(x.Graph())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(faults[0])
	// Output:
	// dropped: Gorgonia's Dropout divides its gradient by p, not by 1-p, does so in eval mode too, and gives none where the input is 0. gradcheck.Repair fixes it in place. Use ops_extra.Dropout to avoid it.
}
