package proof

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/diff/fd"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// inTurns times some functions turn about, so that a busy machine slows all alike, and
// returns their medians in milliseconds.
func inTurns(b *testing.B, funcs ...func()) []float64 {
	times := make([][]float64, len(funcs))
	for range b.N {
		for i, f := range funcs {
			start := time.Now()
			f()
			times[i] = append(times[i], time.Since(start).Seconds()*1e3)
		}
	}
	medians := make([]float64, len(funcs))
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][len(times[i])/2]
	}
	b.ReportMetric(0, "ns/op")
	return medians
}

func (w workload) check(b testing.TB, want gradcheck.Verdict, opts ...gradcheck.Option) func() {
	return func() { expect(b, want, w.model, w.inputs, opts...) }
}

// gonum returns fd.Gradient with central differences on a reused TapeMachine that runs
// only the forward pass.
func (w workload) gonum() func() {
	g := G.NewGraph()
	var in G.Nodes
	var origin []float64
	for k, v := range w.inputs {
		in = append(in, G.NodeFromAny(g, values.Clone(v), G.WithName(string(rune('a'+k)))))
		origin = append(origin, values.Floats(v)...)
	}
	outputs, err := w.model(in)
	cost := must(G.Sum(must(outputs[0], err)))
	machine := training{machine: G.NewTapeMachine(g)}
	return func() {
		fd.Gradient(nil, func(x []float64) float64 {
			for _, n := range in {
				x = x[copy(n.Value().Data().([]float64), x):]
			}
			machine.pass()
			return cost.Value().Data().(float64)
		}, origin, &fd.Settings{Formula: fd.Central})
	}
}

func BenchmarkExhaustiveAgainstGonum(b *testing.B) {
	for _, w := range []workload{opWorkload(), smallNet.workload("small")} {
		b.Run(w.name, func(b *testing.B) {
			ms := inTurns(b, w.check(b, gradcheck.Pass, gradcheck.Exhaustive()), w.gonum())
			b.ReportMetric(ms[0], "check-ms")
			b.ReportMetric(ms[1], "gonum-ms")
			b.ReportMetric(ms[1]/ms[0], "times-faster")
		})
	}
}

func BenchmarkDefaultAgainstOnePass(b *testing.B) {
	for _, w := range []workload{opWorkload(), smallNet.workload("small"), largeNet.workload("large")} {
		b.Run(w.name, func(b *testing.B) {
			t := w.training()
			ms := inTurns(b, t.pass, w.check(b, gradcheck.Pass), t.checkGraph(b, gradcheck.Pass, new(*gradcheck.Report)))
			b.ReportMetric(ms[0], "pass-ms")
			b.ReportMetric(ms[1], "Check-ms")
			b.ReportMetric(ms[1]/ms[0], "Check/pass")
			b.ReportMetric(ms[2]/ms[0], "CheckGraph/pass")
		})
	}
}

func BenchmarkFailingAgainstPassing(b *testing.B) {
	wrongTanh, wrongElement := largeNet, largeNet
	wrongTanh.activation = chain(G.Tanh, layerOf(testop.Scale(1.01)))
	wrongElement.hook = layerOf(testop.Hook("one", func(g []float64) { g[len(g)*7/11] *= 1.5 }))
	for _, w := range []workload{wrongTanh.workload("every-element"), wrongElement.workload("one-element")} {
		b.Run(w.name, func(b *testing.B) {
			ms := inTurns(b, largeNet.workload("").check(b, gradcheck.Pass), w.check(b, gradcheck.Fail))
			b.ReportMetric(ms[1], "failing-ms")
			b.ReportMetric(ms[1]/ms[0], "failing/passing")
		})
	}
}

// allocated returns all the bytes that f allocates, which bounds its peak.
func allocated(f func()) float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	f()
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64() - before)
}

func BenchmarkMemoryAndGrowth(b *testing.B) {
	large := largeNet.workload("")
	for _, w := range []workload{tenfoldNet.workload("all-widths"), widerNet.workload("hidden-widths")} {
		b.Run(w.name, func(b *testing.B) {
			small, big := large.check(b, gradcheck.Pass), w.check(b, gradcheck.Pass)
			ms, bytes := inTurns(b, small, big, large.training().pass, w.training().pass), allocated(small)
			b.ReportMetric(ms[3]/ms[2], "Gorgonia's-time-growth")
			b.ReportMetric(bytes/float64(8*large.parameters()), "peak/parameters")
			b.ReportMetric(float64(w.parameters())/float64(large.parameters()), "parameter-growth")
			b.ReportMetric(ms[1]/ms[0], "time-growth")
			b.ReportMetric(allocated(big)/bytes, "memory-growth")
		})
	}
}
