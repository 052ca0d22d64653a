// Command mnist checks a float32 convnet on real MNIST images, first as Gorgonia
// builds it, with a Dropout and an AveragePool2D that are wrong, and then after Repair.
//
//	go run . [-html report.html]
//	go run . -train [-steps 600] [-seeds 5]  # trains it both ways, and compares
//
// MNIST is the work of Yann LeCun, Corinna Cortes and Christopher J. C. Burges.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/examples/mnist/digits"
)

const checkedBatch = 4

func main() {
	page := flag.String("html", "", "save the report on the net before Repair as a page in this `file`")
	train := flag.Bool("train", false, "train with and without Repair, which takes minutes")
	steps := flag.Int("steps", 600, "with -train, the steps of each run")
	seeds := flag.Int("seeds", 5, "with -train, the runs of each kind")
	flag.Parse()
	var err error
	if *train {
		err = compare(os.Stdout, *steps, *seeds)
	} else {
		err = run(*page)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(page string) error {
	net, err := readyNet()
	if err != nil {
		return err
	}
	before, err := gradcheck.CheckGraph(net.cost, net.weights)
	if err != nil {
		return err
	}
	fmt.Printf("As Gorgonia builds it:\n\n%v\n\n", before)

	faults, err := gradcheck.Repair(net.cost.Graph(), gradcheck.WithSeed(1))
	if err != nil {
		return err
	}
	for _, fault := range faults {
		fmt.Println(fault)
	}
	after, err := gradcheck.CheckGraph(net.cost, net.weights)
	if err != nil {
		return err
	}
	fmt.Printf("\nAfter Repair:\n\n%v\n", after)

	if page == "" {
		return nil
	}
	return before.SaveHTML(page)
}

// readyNet sets the net up as for training, on the first few images.
func readyNet() (*convnet, error) {
	set, err := digits.Training()
	if err != nil {
		return nil, err
	}
	net, err := newConvnet(checkedBatch, 1)
	if err != nil {
		return nil, err
	}
	if _, err := G.Grad(net.cost, net.weights...); err != nil {
		return nil, err
	}
	return net, net.show(set, 0)
}
