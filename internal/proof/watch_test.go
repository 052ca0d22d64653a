package proof

import (
	"flag"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
)

// timedSolver adds up the time that a solver takes.
type timedSolver struct {
	G.Solver
	spent time.Duration
}

func (s *timedSolver) Step(model []G.ValueGrad) error {
	defer func(start time.Time) { s.spent += time.Since(start) }(time.Now())
	return s.Solver.Step(model)
}

// watchNetwork trains one of the six networks under a Watcher, which must end with a Pass. It
// returns the time of the training itself, and what the Watcher added on each step.
func watchNetwork(tb testing.TB, name string, cfg networks.Config, steps int) (training time.Duration, added []time.Duration) {
	net, err := networks.Differentiated(name, cfg)
	if err != nil {
		tb.Fatal(err)
	}
	machine := G.NewTapeMachine(net.Cost.Graph(), G.BindDualValues(net.Learnables...))
	defer func() { _ = machine.Close() }()
	// Plain descent is the cheapest solver, beside which a Watcher costs the most.
	solver := &timedSolver{Solver: G.NewVanillaSolver(G.WithLearnRate(1e-3))}
	watcher := gradcheck.Watch(solver, nil, gradcheck.WithLogger(nil))
	model := G.NodesToValueGrads(net.Learnables)
	for range steps {
		start := time.Now()
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			tb.Fatal(err)
		}
		training += time.Since(start)

		start = time.Now()
		solvingBefore := solver.spent
		if err := watcher.Step(model); err != nil {
			tb.Fatal(err)
		}
		added = append(added, time.Since(start)-(solver.spent-solvingBefore))
	}
	if r := watcher.Report(); r.Verdict != gradcheck.Pass {
		tb.Errorf("want a Pass, got\n%v", watcher)
	}
	return training + solver.spent, added
}

var watchSteps = flag.Int("watch.steps", 100, "how many of BenchmarkWatch's 1,000 steps are run; at least 100")

// BenchmarkWatch reports what a Watcher adds to 1,000 steps, in percent: in all, and on the steps that
// it does not check. It runs the first steps. Each of the rest counts as the mean of the later half of
// those, the checked and the unchecked apart. Run it with -benchtime 1x.
func BenchmarkWatch(b *testing.B) {
	const steps = 1000
	run := min(max(*watchSteps, 100), steps)
	for _, name := range networks.Names() {
		b.Run(name, func(b *testing.B) {
			var training, checked, unchecked float64 // in seconds
			for range b.N {
				spent, added := watchNetwork(b, name, networks.Config{}, run)
				training += spent.Seconds() * steps / float64(run)
				checked += extendTo(steps, added, isChecked)
				unchecked += extendTo(steps, added, func(step int) bool { return !isChecked(step) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(training*1e3/steps/float64(b.N), "ms/step")
			b.ReportMetric(100*(checked+unchecked)/training, "%-added")
			b.ReportMetric(100*unchecked/training, "%-between-checks")
		})
	}
}

func isChecked(step int) bool { return step&(step-1) == 0 }

// extendTo returns the seconds that some of the steps up to last take, from the times of the first steps.
func extendTo(last int, times []time.Duration, chosen func(step int) bool) (total float64) {
	var measured []float64
	remaining := 0
	for step := 1; step <= last; step++ {
		switch {
		case !chosen(step):
		case step <= len(times):
			measured = append(measured, times[step-1].Seconds())
		default:
			remaining++
		}
	}
	later := measured[len(measured)/2:]
	return floats.Sum(measured) + float64(remaining)*floats.Sum(later)/float64(len(later))
}

// A rehearsal of the whole graph costs two more machines, which an ordinary graph must be spared.
func TestTheNetworksAreWatchedAndNotRehearsed(t *testing.T) {
	small := networks.Config{Width: 0.05, Batch: 0.1}
	for _, name := range networks.Names() {
		if name == "deep100" {
			continue // deep10 again, with a long compilation
		}
		t.Run(name, func(t *testing.T) {
			for _, build := range []func(string, networks.Config) (*networks.Network, error){networks.Build, networks.Differentiated} {
				net, err := build(name, small)
				if err != nil {
					t.Fatal(err)
				}
				G.Read(net.Cost, new(G.Value))
				if p, err := new(graph.Reader).FromGraph(net.Cost, net.Learnables); err != nil || live.Suspect(p, false) {
					t.Errorf("it is a suspect, or gives the error %v", err)
				}
			}
			watchNetwork(t, name, small, 1)
		})
	}
}
