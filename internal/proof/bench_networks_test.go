package proof

import (
	"context"
	"flag"
	"math"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// These benchmarks give a check's cost in passes: its time, less one NewTapeMachine, over
// that of one forward and backward run on a reused TapeMachine.

var growthFrom = flag.Float64("growth.from", 1, "the width or batch, as a multiple of the standard one, that BenchmarkNetworkGrowth multiplies by ten")

// wrongOp is the name of the op that a failing benchmark plants.
const wrongOp = "miscoded"

func network(b testing.TB, name string, cfg networks.Config) training {
	net, err := networks.Differentiated(name, cfg)
	if err != nil {
		b.Fatal(err)
	}
	return training{cost: net.Cost, learnables: net.Learnables, machine: G.NewTapeMachine(net.Cost.Graph())}
}

func (t training) compile() { G.NewTapeMachine(t.cost.Graph()) }

// firstRun makes a machine and runs it once.
func (t training) firstRun() {
	t.machine = G.NewTapeMachine(t.cost.Graph())
	t.pass()
}

// checkGraph returns a check that must end in some verdict, and that keeps its report.
func (t training) checkGraph(b *testing.B, want gradcheck.Verdict, report **gradcheck.Report) func() {
	return func() {
		r, err := gradcheck.CheckGraph(t.cost, t.learnables)
		if err != nil || r.Verdict != want {
			b.Fatalf("want %v, got:\n%v %v", want, r, err)
		}
		*report = r
	}
}

// blamesWithin reports whether a check that is stopped after some milliseconds names wrongOp.
func (t training) blamesWithin(ms float64) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(ms*float64(time.Millisecond)))
	defer cancel()
	r, _ := gradcheck.CheckGraph(t.cost, t.learnables, gradcheck.WithContext(ctx)) // the error is the deadline's
	return blames(r, wrongOp)
}

// leastEnough returns, to within 9%, the least number from 1 to most that is enough.
func leastEnough(most float64, enough func(float64) bool) float64 {
	high := 1.0
	for high < most && !enough(high) {
		high *= 2
	}
	for _, ratio := range []float64{math.Sqrt2, math.Pow(2, 0.25), math.Pow(2, 0.125)} {
		if high > 1 && enough(high/ratio) {
			high /= ratio
		}
	}
	return min(high, most)
}

func BenchmarkNetworkPassing(b *testing.B) {
	for _, name := range networks.Names() {
		b.Run(name, func(b *testing.B) {
			t := network(b, name, networks.Config{})
			var r *gradcheck.Report
			check, machine := t.checkGraph(b, gradcheck.Pass, &r), allocated(t.firstRun)
			t.pass() // the first run allocates
			ms := inTurns(b, t.pass, t.compile, check)
			var coarsest float64
			for _, in := range r.Inputs {
				coarsest = max(coarsest, in.Resolution)
			}
			b.ReportMetric(ms[0], "pass-ms")
			b.ReportMetric(ms[1], "compile-ms")
			b.ReportMetric(ms[2], "check-ms")
			b.ReportMetric((ms[2]-ms[1])/ms[0], "passes")
			b.ReportMetric(coarsest/target[f32], "resolution/promised")
			b.ReportMetric(allocated(check)/machine, "memory/machine")
		})
	}
}

// measureFailing times the whole check of a graph that holds wrongOp, and checks that are
// stopped early. It reports the share of the failing inputs that show a wrong element.
func measureFailing(b *testing.B, t training, others ...func()) (ms []float64) {
	const stop, tries = 12, 5
	var r *gradcheck.Report
	t.pass()
	ms = inTurns(b, append([]func(){t.pass, t.compile, t.checkGraph(b, gradcheck.Fail, &r)}, others...)...)
	if !blames(r, wrongOp) {
		b.Fatalf("%s is not blamed:\n%v", wrongOp, r)
	}
	var failing, located, blamed float64
	for _, in := range r.Inputs {
		if in.Verdict == gradcheck.Fail {
			failing++
			located += float64(min(len(in.Mismatches), 1))
		}
	}
	whole := (ms[2] - ms[1]) / ms[0]
	blamesAfter := func(passes float64) bool { return t.blamesWithin(ms[1] + passes*ms[0]) }
	for range tries {
		if blamesAfter(stop) {
			blamed++
		}
	}
	b.ReportMetric(ms[0], "pass-ms")
	b.ReportMetric(whole, "passes")
	b.ReportMetric(whole/float64(20+2*len(t.learnables)), "passes/(20+2·tensors)")
	b.ReportMetric(located/failing, "located/failing")
	b.ReportMetric(blamed/tries, "blamed-by-12-passes")
	b.ReportMetric(leastEnough(whole, blamesAfter), "passes-to-blame")
	return ms
}

func BenchmarkNetworkFailing(b *testing.B) {
	scaled := testop.Scale(1.01)
	scaled.Name = wrongOp
	oneElement := testop.Hook(wrongOp, func(g []float64) { g[len(g)*7/11] += 0.01 * euclid(g) })
	for _, name := range networks.Names() {
		for _, fault := range []struct {
			place string
			cfg   networks.Config
		}{
			{"end", networks.Config{AtEnd: layerOf(scaled)}},
			{"start", networks.Config{AtStart: layerOf(scaled)}},
			{"one-element", networks.Config{OnWeight: onWeight(2, layerOf(oneElement))}},
		} {
			if name == "lstm" && fault.place == "start" {
				continue // the first step's share of the weights' gradients is too small for 1% of it to count
			}
			b.Run(name+"/"+fault.place, func(b *testing.B) { measureFailing(b, network(b, name, fault.cfg)) })
		}
	}
}

// softsignFit is the mean squared error of a custom op of 100,000 elements, whose backward
// multiplies the slope of each element by a factor.
func softsignFit(factor func(i int) float64) training {
	const size = 100_000
	softsign := ops_extra.NewOp(wrongOp, func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Out[i] = x / (1 + math.Abs(x))
		}
		return nil
	}, func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			d := 1 + math.Abs(x)
			a.Grads[0][i] = factor(i) * a.Upstream[i] / (d * d)
		}
		return nil
	})
	rng := seeded(1)
	return workload{inputs: []G.Value{normal(rng, f32, 1, size)}, model: modelOf(func(x *G.Node) (*G.Node, error) {
		targets := G.NodeFromAny(x.Graph(), values.Clone(normal(rng, f32, 1, size)), G.WithName("targets"))
		return G.Mean(must(G.Square(must(G.Sub(must(softsign.Apply(x)), targets)))))
	})}.training()
}

func BenchmarkCustomOpFailing(b *testing.B) {
	for _, fault := range []struct {
		name   string
		factor func(i int) float64
	}{
		{"every-element", func(int) float64 { return 1.01 }},
		{"one-element", func(i int) float64 {
			if i == 63_636 {
				return 100
			}
			return 1
		}},
	} {
		b.Run(fault.name, func(b *testing.B) {
			right := softsignFit(func(int) float64 { return 1 })
			ms := measureFailing(b, softsignFit(fault.factor), right.checkGraph(b, gradcheck.Pass, new(*gradcheck.Report)))
			b.ReportMetric((ms[3]-ms[1])/ms[0], "passing-passes")
			b.ReportMetric(ms[2]/ms[3], "failing/passing")
		})
	}
}

// measureGrowth reports how much faster a passing check's time and memory grow from one
// network to another than those of a pass do.
func measureGrowth(b *testing.B, from, to training) {
	var funcs []func()
	var memory []float64
	for _, t := range []training{from, to} {
		check, machine := t.checkGraph(b, gradcheck.Pass, new(*gradcheck.Report)), allocated(t.firstRun)
		t.pass()
		funcs, memory = append(funcs, t.pass, t.compile, check), append(memory, allocated(check)/machine)
	}
	ms := inTurns(b, funcs...)
	before, after := (ms[2]-ms[1])/ms[0], (ms[5]-ms[4])/ms[3]
	b.ReportMetric(ms[3]/ms[0], "pass-growth")
	b.ReportMetric(after, "passes-after")
	b.ReportMetric(after/before, "time-growth/pass's")
	b.ReportMetric(memory[1]/memory[0], "memory-growth/pass's")
}

// At ten times the standard width, a network needs some gigabytes; see -growth.from.
func BenchmarkNetworkGrowth(b *testing.B) {
	b.Run("depth", func(b *testing.B) {
		measureGrowth(b, network(b, "deep10", networks.Config{}), network(b, "deep100", networks.Config{}))
	})
	from := *growthFrom
	for _, name := range networks.Names() {
		b.Run("batch/"+name, func(b *testing.B) {
			measureGrowth(b, network(b, name, networks.Config{Batch: from}), network(b, name, networks.Config{Batch: 10 * from}))
		})
		b.Run("width/"+name, func(b *testing.B) {
			measureGrowth(b, network(b, name, networks.Config{Width: from}), network(b, name, networks.Config{Width: 10 * from}))
		})
	}
}
