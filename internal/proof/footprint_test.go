package proof

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
	"github.com/gradcheck/gradcheck/internal/values"
)

// BenchmarkCheckFootprint reports the most heap that a Watcher's checked step adds, beside the sizes
// from which the Watcher estimates that. Run it with -benchtime 1x.
func BenchmarkCheckFootprint(b *testing.B) {
	for _, c := range []struct {
		name    string
		network string
		cfg     networks.Config
	}{
		{"18M weights", "deep10", networks.Config{Width: 10.5}},
		{"5M weights in float64", "deep10", networks.Config{Width: 5.5, Dtype: tensor.Float64}},
		{"a large batch", "deep10", networks.Config{Batch: 30}},
		{"convnet", "convnet", networks.Config{}},
		{"resnet", "resnet", networks.Config{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			net, err := networks.Build(c.network, c.cfg)
			if err != nil {
				b.Fatal(err)
			}
			weights := elementsOf(net.Learnables)
			others := elementsOf(net.Cost.Graph().AllNodes()) - weights
			if _, err := G.Grad(net.Cost, net.Learnables...); err != nil {
				b.Fatal(err)
			}
			machine := G.NewTapeMachine(net.Cost.Graph(), G.BindDualValues(net.Learnables...))
			if err := machine.RunAll(); err != nil {
				b.Fatal(err)
			}
			watcher := gradcheck.Watch(G.NewVanillaSolver(), net.Cost, gradcheck.WithLogger(nil))
			added := heapAddedBy(func() { err = watcher.Step(G.NodesToValueGrads(net.Learnables)) })
			if err != nil {
				b.Fatal(err)
			}
			runtime.KeepAlive(machine)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(added/1e6, "MB-added")
			b.ReportMetric(weights/1e6, "M-weights")
			b.ReportMetric(others/1e6, "M-other-elements")
		})
	}
}

func elementsOf(nodes G.Nodes) (total float64) {
	for _, n := range nodes {
		total += float64(values.Size(n.Shape()))
	}
	return total
}

// heapAddedBy returns by how many bytes the heap grows at most while work runs. The collector runs
// often, as it does near a memory limit.
func heapAddedBy(work func()) float64 {
	defer debug.SetGCPercent(debug.SetGCPercent(5))
	heap := func() float64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before := heap()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for peak := before; ; peak = max(peak, heap()) {
		select {
		case <-done:
			return peak - before
		case <-time.After(time.Millisecond):
		}
	}
}
