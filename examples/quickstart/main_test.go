package main

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func iris(t *testing.T) (flowers, labels G.Value) {
	t.Helper()
	flowers, labels, err := loadIris()
	if err != nil {
		t.Fatal(err)
	}
	return flowers, labels
}

func TestIrisHasItsKnownTotals(t *testing.T) {
	flowers, labels := iris(t)
	totals, err := gradcheck.RunModel(func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Sum(in[0], 0)), G.Must(G.Sum(in[1], 0))}, nil
	}, []G.Value{flowers, labels})
	if err != nil {
		t.Fatal(err)
	}
	gradcheck.CheckTensorValue(t, totals[0], []float64{876.5, 458.6, 563.7, 179.9}, []int{4})
	gradcheck.CheckTensorValue(t, totals[1], []float64{50, 50, 50}, []int{3})
}

func TestLogPassesAndLog2IsCaught(t *testing.T) {
	flowers, labels := iris(t)
	cost, learnables := classifier(flowers, labels, G.Log)
	gradcheck.AssertGraph(t, cost, learnables)

	report, err := gradcheck.CheckGraph(classifier(flowers, labels, G.Log2))
	if err != nil || report.Verdict != gradcheck.Fail || len(report.Culprits) != 1 || report.Culprits[0].Op != "log2" {
		t.Errorf("want a Fail that blames log2 alone, got %v and\n%v", err, report)
	}
}
