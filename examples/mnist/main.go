// Command mnist checks a float32 convnet on real MNIST images, first with
// Gorgonia's Dropout, whose gradient is wrong, and then with that of ops_extra.
//
//	go run . [-html report.html]
//
// MNIST is the work of Yann LeCun, Corinna Cortes and Christopher J. C. Burges.
package main

import (
	"flag"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/examples/mnist/digits"
	"github.com/gradcheck/gradcheck/ops_extra"
)

const batchSize = 4

func main() {
	page := flag.String("html", "", "save the report on Gorgonia's Dropout as a page in this `file`")
	flag.Parse()
	if err := run(*page); err != nil {
		log.Fatal(err)
	}
}

func run(page string) error {
	set, err := digits.Training()
	if err != nil {
		return err
	}
	before, err := check(set, gorgoniaDropout)
	if err != nil {
		return err
	}
	fmt.Printf("With G.Dropout:\n\n%v\n\n", before)

	after, err := check(set, ops_extra.Dropout)
	if err != nil {
		return err
	}
	fmt.Printf("With ops_extra.Dropout:\n\n%v\n", after)

	if page == "" {
		return nil
	}
	return before.SaveHTML(page)
}

// check sets the net up as for training, and checks the graph as it stands.
func check(set *digits.Set, drop dropout) (*gradcheck.Report, error) {
	images, labels := set.Batch(0, batchSize, 1, digits.Side, digits.Side)
	cost, weights, err := convnet(images, labels, drop)
	if err != nil {
		return nil, err
	}
	if _, err := G.Grad(cost, weights...); err != nil {
		return nil, err
	}
	return gradcheck.CheckGraph(cost, weights)
}
