package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/examples/mnist/digits"
)

const (
	trainedBatch = 25
	// heldOut is how many batches at the end of the training set only choose learning rates.
	heldOut = 200
)

// solver is a way to train, and the learning rates to choose from.
type solver struct {
	name  string
	rates []float64
	make  func(rate float64) G.Solver
}

var solvers = []solver{
	{"SGD", []float64{0.1, 0.3, 1, 3, 10}, func(rate float64) G.Solver { return G.NewVanillaSolver(G.WithLearnRate(rate)) }},
	{"Adam", []float64{0.003, 0.01, 0.03, 0.1, 0.3}, func(rate float64) G.Solver { return G.NewAdamSolver(G.WithLearnRate(rate)) }},
}

// experiment is all that a run depends on but its learning rate and its seed.
type experiment struct {
	training *digits.Set
	solver   solver
	repair   bool
	steps    int
}

// compare prints a table of the test set's loss and accuracy. The faults change the scale of
// the gradients, so each row gets the learning rate that suits it.
func compare(out io.Writer, steps, seeds int) error {
	if steps < 1 || seeds < 2 {
		return fmt.Errorf("%d steps and %d seeds are too few; give at least 1 and 2", steps, seeds)
	}
	training, err := digits.Training()
	if err != nil {
		return err
	}
	test, err := digits.Test()
	if err != nil {
		return err
	}
	table := "| solver | Repair | learning rate | test loss | test accuracy | lowest and highest |\n|---|---|---|---|---|---|\n"
	for _, solver := range solvers {
		for _, repair := range []bool{false, true} {
			row, err := experiment{training, solver, repair, steps}.row(test, seeds)
			if err != nil {
				return err
			}
			table += row
		}
	}
	_, err = io.WriteString(out, table)
	return err
}

func (e experiment) row(test *digits.Set, seeds int) (string, error) {
	rate, err := e.bestRate()
	if err != nil {
		return "", err
	}
	losses, accuracies := make([]float64, seeds), make([]float64, seeds)
	for i := range seeds {
		if losses[i], accuracies[i], err = e.run(rate, uint64(i+1), test, 0); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("| %s | %s | %v | %.3f ± %.3f | %.2f%% ± %.2f | %.2f%%, %.2f%% |\n",
		e.solver.name, map[bool]string{false: "no", true: "yes"}[e.repair], rate, stat.Mean(losses, nil), stat.StdDev(losses, nil),
		stat.Mean(accuracies, nil), stat.StdDev(accuracies, nil), slices.Min(accuracies), slices.Max(accuracies)), nil
}

// bestRate goes by the accuracy on the held-out images, with a seed that no other run has.
func (e experiment) bestRate() (best float64, err error) {
	highest := -1.0
	for _, rate := range e.solver.rates {
		_, accuracy, err := e.run(rate, 0, e.training, e.training.Len()/trainedBatch-heldOut)
		if err != nil {
			return 0, err
		}
		if accuracy > highest {
			best, highest = rate, accuracy
		}
	}
	return best, nil
}

// run trains a new net, and scores it on a set's batches from first on.
func (e experiment) run(rate float64, seed uint64, set *digits.Set, first int) (loss, percentRight float64, err error) {
	net, err := newConvnet(trainedBatch, seed)
	if err != nil {
		return 0, 0, err
	}
	if _, err := G.Grad(net.cost, net.weights...); err != nil {
		return 0, 0, err
	}
	if e.repair {
		if _, err := gradcheck.Repair(net.cost.Graph(), gradcheck.WithSeed(seed)); err != nil {
			return 0, 0, err
		}
	}
	if err := e.train(net, e.solver.make(rate), seed); err != nil {
		return 0, 0, err
	}
	loss, percentRight, err = score(net, set, first)
	log.Printf("%s, Repair %v, rate %v, seed %d: loss %.4f, accuracy %.2f%%", e.solver.name, e.repair, rate, seed, loss, percentRight)
	return loss, percentRight, err
}

func (e experiment) train(net *convnet, solver G.Solver, seed uint64) error {
	vm := G.NewTapeMachine(net.cost.Graph(), G.BindDualValues(net.weights...))
	order := rand.New(rand.NewPCG(seed, 3)).Perm(e.training.Len()/trainedBatch - heldOut)
	for step := range e.steps {
		if err := net.show(e.training, order[step%len(order)]); err != nil {
			return err
		}
		vm.Reset()
		if err := vm.RunAll(); err != nil {
			return err
		}
		if err := solver.Step(G.NodesToValueGrads(net.weights)); err != nil {
			return err
		}
	}
	return vm.Close()
}

// score runs the forward pass alone, in eval mode.
func score(net *convnet, set *digits.Set, first int) (loss, percentRight float64, err error) {
	vm := G.NewTapeMachine(net.cost.Graph().SubgraphRoots(net.cost), G.EvalMode())
	batches, right := set.Len()/trainedBatch-first, 0
	for i := range batches {
		if err := net.show(set, first+i); err != nil {
			return 0, 0, err
		}
		vm.Reset()
		if err := vm.RunAll(); err != nil {
			return 0, 0, err
		}
		loss += float64(net.cost.Value().Data().(float32)) / float64(batches)
		logits := net.logits.Value().Data().([]float32)
		for k, label := range net.labels.Value().Data().([]int) {
			if row := logits[10*k:][:10]; slices.Index(row, slices.Max(row)) == label {
				right++
			}
		}
	}
	return loss, 100 * float64(right) / float64(batches*trainedBatch), vm.Close()
}
