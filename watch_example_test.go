package gradcheck_test

import (
	"errors"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func ExampleWatch() {
	g := G.NewGraph()
	w := G.NodeFromAny(g, gradcheck.NewTensor([]float64{1, 2}), G.WithName("w"))
	cost := G.Must(G.Sum(G.Must(G.Square(w))))
	if _, err := G.Grad(cost, w); err != nil {
		log.Fatal(err)
	}
	machine := G.NewTapeMachine(g, G.BindDualValues(w))
	solver := gradcheck.Watch(G.NewVanillaSolver(), cost)

	for step := 1; step <= 2; step++ {
		// machine.Reset() is missing, so the second run does nothing.
		if err := machine.RunAll(); err != nil {
			log.Fatal(err)
		}
		err := solver.Step([]G.ValueGrad{w})
		fmt.Println(step, solver.Report().Verdict, errors.Is(err, gradcheck.ErrWrongGradient))
	}
	// Output:
	// 1 Pass false
	// 2 Fail true
}
