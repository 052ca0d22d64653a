// Quickstart checks the gradients of a small classifier on the Iris data of Fisher and
// Anderson. It then measures the same loss in bits, and catches a real fault: the
// gradient of Gorgonia's Log2 is wrong.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func main() {
	flowers, labels, err := loadIris()
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("A classifier of 150 irises (data: Fisher and Anderson), with its loss in nats:")
	check(classifier(flowers, labels, G.Log))

	fmt.Println("\nThe same classifier with its loss in bits, by Gorgonia's Log2:")
	check(classifier(flowers, labels, G.Log2))

	fmt.Println("\nOne function alone takes one line:")
	report, err := gradcheck.Check(gradcheck.Unary(G.Tanh), gradcheck.RandomInputs(G.Float64, []int{3, 4}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
}

// check is all that gradcheck needs. In a test it is gradcheck.AssertGraph(t, cost, learnables),
// and gradcheck.Learnables(cost) finds the learnables of a graph that you did not build.
func check(cost *G.Node, learnables G.Nodes) {
	report, err := gradcheck.CheckGraph(cost, learnables)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
}

// classifier builds an ordinary Gorgonia graph: one hidden layer, and a cross-entropy
// that is taken with the given logarithm.
func classifier(flowers, labels G.Value, logarithm func(*G.Node) (*G.Node, error)) (cost *G.Node, learnables G.Nodes) {
	const hidden = 8
	g, rng := G.NewGraph(), rand.New(rand.NewPCG(1, 2))
	weights := func(name string, rows, columns int) *G.Node {
		data := make([]float64, rows*columns)
		for i := range data {
			data[i] = 0.2 * rng.NormFloat64()
		}
		return G.NodeFromAny(g, gradcheck.NewTensor(data, rows, columns), G.WithName(name))
	}
	x, y := G.NodeFromAny(g, flowers, G.WithName("x")), G.NodeFromAny(g, labels, G.WithName("y"))
	w1, w2 := weights("w1", measurements, hidden), weights("w2", hidden, len(species))

	scores := G.Must(G.Mul(G.Must(G.Tanh(G.Must(G.Mul(x, w1)))), w2))
	ofTrueSpecies := G.Must(G.Sum(G.Must(G.HadamardProd(G.Must(G.SoftMax(scores)), y)), 1))
	return G.Must(G.Neg(G.Must(G.Mean(G.Must(logarithm(ofTrueSpecies)))))), G.Nodes{w1, w2}
}
