package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/examples/mnist/digits"
)

func TestTheFaultsAreNamedAndRepaired(t *testing.T) {
	net, err := readyNet()
	if err != nil {
		t.Fatal(err)
	}
	report, err := gradcheck.CheckGraph(net.cost, net.weights)
	if err != nil {
		t.Fatal(err)
	}
	// The dense layer follows every faulty op.
	for i, want := range []gradcheck.Verdict{gradcheck.Fail, gradcheck.Fail, gradcheck.Pass} {
		if in := report.Inputs[i]; in.Verdict != want {
			t.Errorf("%s: got %v, want %v", in.Name, in.Verdict, want)
		}
	}
	if len(report.Culprits) != 4 {
		t.Errorf("want both pools and both Dropouts for culprits:\n%v", report)
	}
	for _, c := range report.Culprits {
		if !strings.Contains(c.Op, "Dropout") && !strings.Contains(c.Op, "AvgPool") {
			t.Errorf("%s is blamed", c.Op)
		}
	}
	if faults, err := gradcheck.Repair(net.cost.Graph()); err != nil || len(faults) != 4 {
		t.Fatalf("Repair gave %v, %v; want four faults", faults, err)
	}
	gradcheck.AssertGraph(t, net.cost, net.weights)
}

func TestTheRepairedNetLearns(t *testing.T) {
	set, err := digits.Training()
	if err != nil {
		t.Fatal(err)
	}
	_, accuracy, err := experiment{set, solvers[1], true, 40}.run(0.01, 1, set, set.Len()/trainedBatch-20)
	if err != nil || accuracy < 70 {
		t.Errorf("got an accuracy of %v%%, %v; want at least 70%%, where guessing gives 10%%", accuracy, err)
	}
}

// BenchmarkPass gives the time of the repaired net's pass over the original's, as the median
// over alternating runs.
func BenchmarkPass(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	set, err := digits.Training()
	must(err)
	timer := func(repair bool) func() float64 {
		net, err := newConvnet(trainedBatch, 1)
		must(err)
		if repair {
			_, err = gradcheck.Repair(net.cost.Graph())
			must(err)
		}
		_, err = G.Grad(net.cost, net.weights...)
		must(err)
		must(net.show(set, 0))
		vm := G.NewTapeMachine(net.cost.Graph())
		return func() float64 {
			vm.Reset()
			start := time.Now()
			must(vm.RunAll())
			return time.Since(start).Seconds()
		}
	}
	var ratios []float64
	original, repaired := timer(false), timer(true)
	b.ResetTimer()
	for range b.N {
		ratios = append(ratios, repaired()/original())
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "repaired/original")
}
