// This file stands for a layer library, and tests the functions of docs/libraries.md with it. The
// functions are appended to it.
package mymodel

import (
	"errors"
	"testing"

	"github.com/gradcheck/gradcheck"
	G "gorgonia.org/gorgonia"
)

type loss func(prediction, target *G.Node) (*G.Node, error)

// fitWith returns the training function of a library that has a faulty layer and drops Step's error.
func fitWith(loss loss) func(G.Solver) error {
	return func(solver G.Solver) error {
		g := G.NewGraph()
		w := G.NodeFromAny(g, gradcheck.NewTensor([]float64{1, 2, 3}), G.WithName("w"))
		target := G.NodeFromAny(g, gradcheck.NewTensor([]float64{2, 2, 2}), G.WithName("target"))
		cost, err := loss(G.Must(G.Log2(w)), target)
		if err != nil {
			return err
		}
		if _, err := G.Grad(cost, w); err != nil {
			return err
		}
		machine := G.NewTapeMachine(g, G.BindDualValues(w))
		for range 20 {
			machine.Reset()
			if err := machine.RunAll(); err != nil {
				return err
			}
			_ = solver.Step(G.NodesToValueGrads(G.Nodes{w}))
		}
		return nil
	}
}

func TestADroppedErrorIsReturned(t *testing.T) {
	plainLoss := func(prediction, target *G.Node) (*G.Node, error) {
		return G.Mean(G.Must(G.Square(G.Must(G.Sub(prediction, target)))))
	}
	if err := fitAndCheck(fitWith(plainLoss)); !errors.Is(err, gradcheck.ErrWrongGradient) {
		t.Errorf("got %v", err)
	}
}

func TestTheLossRepairsTheLayers(t *testing.T) {
	if err := fitAndCheck(fitWith(meanSquaredError)); err != nil {
		t.Error(err)
	}
}
