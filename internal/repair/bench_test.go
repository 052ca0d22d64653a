//go:build unix

package repair_test

import (
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
)

// BenchmarkPass gives the processor time of a repaired graph's pass over the original's, as the median
// over alternating runs. The graph is a convolution of 8 channels, an Exp and one faulty layer, or
// the attention network.
//
// Matrix products skip zeros, so a wrong gradient that is mostly zeros saves the original some of the
// convolution's work. In the runs named "skip", a skip connection gives both graphs the same work.
func BenchmarkPass(b *testing.B) {
	log.SetOutput(io.Discard) // GroupNorm prints
	defer log.SetOutput(os.Stderr)
	for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
		for _, layer := range faultyLayers {
			if broken, panics := panicsOn[layer.name]; panics && broken == machine {
				continue
			}
			for _, wiring := range []string{"plain", "skip"} {
				b.Run(fmt.Sprint(machine, "/", wiring, "/", layer.name), func(b *testing.B) {
					comparePasses(b, machine, func() (*G.Node, G.Nodes) { return convolutionWith(layer.apply, wiring == "skip") })
				})
			}
		}
	}
	b.Run("attention", func(b *testing.B) {
		comparePasses(b, gradcheck.Tape, func() (*G.Node, G.Nodes) {
			net, err := networks.Build("attention", networks.Config{})
			ok(b, err)
			return net.Cost, net.Learnables
		})
	})
}

// model builds a new graph, and returns its cost and its learnables.
type model func() (*G.Node, G.Nodes)

func convolutionWith(layer func(*G.Node) (*G.Node, error), skip bool) (*G.Node, G.Nodes) {
	g := G.NewGraph()
	x, w := wave(g, G.Float32, "x", 16, 8, 16, 16), wave(g, G.Float32, "w", 8, 8, 3, 3)
	h := must(G.Conv2d(x, w, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
	scaled := must(G.HadamardProd(h, G.NewConstant(float32(0.01))))
	cost := sum(must(layer(must(G.Exp(scaled)))))
	if skip {
		cost = must(G.Add(cost, sum(scaled)))
	}
	return cost, g.Inputs()[1:]
}

func comparePasses(b *testing.B, machine gradcheck.Machine, m model) {
	var ratios []float64
	original, repaired := timer(b, machine, m, false), timer(b, machine, m, true)
	for range b.N {
		ratios = append(ratios, repaired().Seconds()/original().Seconds())
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "repaired/original")
	b.ReportMetric(0, "ns/op")
}

// processorTime returns what the process has used so far, which other processes do not add to.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	ok(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// timer returns a function that times one pass. The LispMachine gets a new graph each time,
// since it cannot run Gorgonia's convolution twice.
func timer(b *testing.B, machine gradcheck.Machine, m model, repair bool) func() time.Duration {
	build := func() G.VM {
		cost, learnables := m()
		g := cost.Graph()
		if repair {
			faults, err := gradcheck.Repair(g, gradcheck.WithMachine(machine))
			if ok(b, err); len(faults) == 0 {
				b.Skip("the layer is right on this machine")
			}
		}
		if machine == gradcheck.Lisp {
			return G.NewLispMachine(g)
		}
		grad(b, cost, learnables...)
		return G.NewTapeMachine(g)
	}
	vm := build()
	return func() time.Duration {
		if vm.Reset(); machine == gradcheck.Lisp {
			vm = build()
		}
		runtime.GC()
		start := processorTime(b)
		if err := vm.RunAll(); err != nil && !repair {
			b.Skip("the original does not run")
		} else {
			ok(b, err)
		}
		return processorTime(b) - start
	}
}

// BenchmarkRepair gives Repair's time for each node of a deep net that has a Dropout and a
// Reshape in every layer. It is linear if that stays the same as the net grows.
func BenchmarkRepair(b *testing.B) {
	for _, afterGrad := range []bool{false, true} {
		for _, layers := range []int{50, 200, 800, 3200} {
			b.Run(fmt.Sprintf("afterGrad=%v/layers=%d", afterGrad, layers), func(b *testing.B) {
				g := G.NewGraph()
				h := wave(g, G.Float32, "x", 2, 2)
				for i := range layers {
					h = must(G.Mul(h, must(G.Reshape(wave(g, G.Float32, fmt.Sprint("w", i), 4), tensor.Shape{2, 2}))))
					h = must(G.Dropout(must(G.Tanh(h)), 0.2))
				}
				if cost := sum(h); afterGrad {
					grad(b, cost, g.Inputs()...)
				}
				least := time.Duration(math.MaxInt64)
				for range b.N {
					clone := g.Clone().(*G.ExprGraph)
					start := processorTime(b)
					faults, err := gradcheck.Repair(clone)
					least = min(least, processorTime(b)-start)
					if ok(b, err); len(faults) != layers {
						b.Fatalf("got %d faults, want %d", len(faults), layers)
					}
				}
				b.ReportMetric(float64(len(g.AllNodes())), "nodes")
				b.ReportMetric(float64(least.Nanoseconds())/1e3/float64(len(g.AllNodes())), "µs/node")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
