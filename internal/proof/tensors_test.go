package proof

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"sync/atomic"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Checks of many tensors at once.

var tensorTries = flag.Int("tensors.tries", 1, "faults to plant in each net of 200 tensors")

const (
	manyTensors = 200
	manyWidth   = 10
)

// gain is what the net multiplies a tensor by before use, and so about the size of its
// gradient: from 1e-3 to 1e3, or 0.
func gain(position int) float64 { return [...]float64{1, 1e-3, 1, 1e3, 1, 1, 0}[position%7] }

// manyLayers is a hundred layers of h + activation(h·w + b). With zeros, one example and all
// biases are 0, so that a relu sits on its kink in every layer.
func manyLayers(dt tensor.Dtype, activation layer, zeros bool, hook func(int, *G.Node) (*G.Node, error)) (cost *G.Node, learnables G.Nodes) {
	const batch, deviation = 4, 0.05
	g, rng := G.NewGraph(), seeded(1)
	learnable := func(deviation float64, shape ...int) *G.Node {
		k := len(learnables)
		if gain(k) != 0 {
			deviation /= gain(k)
		}
		learnables = append(learnables, G.NodeFromAny(g, normal(rng, dt, deviation, shape...), G.WithName(fmt.Sprint("w", k))))
		if gain(k) == 1 {
			return must(hook(k, learnables[k]))
		}
		return must(times(gain(k))(must(hook(k, learnables[k]))))
	}
	x, biases := draws(2, batch*manyWidth), deviation
	if zeros {
		clear(x[:manyWidth])
		biases = 0
	}
	h := G.NodeFromAny(g, value(dt, x, batch, manyWidth), G.WithName("x"))
	for range manyTensors / 2 {
		product := must(G.Mul(h, learnable(deviation, manyWidth, manyWidth)))
		h = must(G.Add(h, must(activation(must(ops_extra.BiasAdd(product, learnable(biases, manyWidth)))))))
	}
	targets := G.NodeFromAny(g, normal(rng, dt, 1, batch, manyWidth), G.WithName("targets"))
	return must(G.Mean(must(G.Square(must(G.Sub(h, targets)))))), learnables
}

func TestOneWrongElementAmong200Tensors(t *testing.T) {
	skipUnlessLong(t)
	for _, c := range []struct {
		name       string
		dt         tensor.Dtype
		activation layer
		zeros      bool
		first      int // the tensor that holds the first fault
	}{
		{"tanh, a tiny gradient", f32, G.Tanh, false, 92},
		{"tanh, a zero gradient", f64, G.Tanh, false, 48},
		{"kinks, a tiny gradient", f64, ops_extra.Relu, true, 8},
		{"kinks, a huge gradient", f32, ops_extra.Relu, true, 150},
		{"custom ops, a tiny gradient", f64, myTanh, false, 197},
		{"custom kinks, an ordinary gradient", f32, curvedRelu(0), false, 0},
	} {
		t.Run(c.name+"/"+c.dt.String(), func(t *testing.T) {
			for try := range *tensorTries {
				// The other 199 tensors are the right gradients that must pass.
				position, element := (c.first+37*try)%manyTensors, (63+11*try)%(manyWidth*manyWidth)
				if position%2 == 1 {
					element %= manyWidth
				}
				fault := testop.Hook("one", func(g []float64) {
					g[element%len(g)] += 1.05 * target[c.dt] * max(euclid(g), 1e-12)
				})
				cost, learnables := manyLayers(c.dt, c.activation, c.zeros, onWeight(position, layerOf(fault)))
				r, err := gradcheck.CheckGraph(cost, learnables, gradcheck.WithSeed(uint64(try)))
				if err != nil {
					t.Fatal(err)
				}
				expectOneWrongElement(t, r, position, element)
			}
		})
	}
}

func expectOneWrongElement(t *testing.T, r *gradcheck.Report, position, element int) {
	t.Helper()
	for k, in := range r.Inputs {
		if k != position && in.Verdict != gradcheck.Pass {
			t.Errorf("%s is right, but got %v. %s", in.Name, in.Verdict, in.Reason)
		}
	}
	in := r.Inputs[position]
	if in.Verdict != gradcheck.Fail || len(in.Mismatches) != 1 || flatIndex(in.Mismatches[0].Index, in.Shape) != element {
		t.Errorf("element %d of %s alone is wrong, but got %+v", element, in.Name, in)
	}
	if !blames(r, "one") || len(r.Culprits) != 1 {
		t.Errorf("the fault in %s gives %v and %d culprits, want the op called one alone", in.Name, r.Verdict, len(r.Culprits))
	}
}

// fuse is a context that ends once it has been asked some number of times. A check asks at every op,
// so that counts its work with no clock.
type fuse struct {
	context.Context
	left atomic.Int64
}

func (f *fuse) Err() error {
	if f.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

// stoppedAfter checks a small network with a layer at its end, and returns how much work that took.
func stoppedAfter(t *testing.T, name string, l layer, work int64) (*gradcheck.Report, int64, error) {
	net, err := networks.Differentiated(name, networks.Config{Width: 0.25, Batch: 0.25, AtEnd: l})
	if err != nil {
		t.Fatal(err)
	}
	ctx := &fuse{Context: context.Background()}
	ctx.left.Store(work)
	r, err := gradcheck.CheckGraph(net.Cost, net.Learnables, gradcheck.WithContext(ctx))
	return r, work - ctx.left.Load(), err
}

func TestAStoppedCheckNamesTheCulprit(t *testing.T) {
	const patience = 4 // in passing checks
	for _, name := range []string{"deep10", "attention"} {
		t.Run(name, func(t *testing.T) {
			r, passing, err := stoppedAfter(t, name, layerOf(testop.Scale(1)), math.MaxInt64)
			if err != nil || r.Verdict != gradcheck.Pass {
				t.Fatal(r, err)
			}
			for work := passing / 2; ; work += passing / 8 {
				r, _, err := stoppedAfter(t, name, layerOf(testop.Scale(1.01)), work)
				if !errors.Is(err, context.Canceled) || r == nil || r.Verdict == gradcheck.Pass {
					t.Fatalf("stopped after %d steps, want a partial report and the context's error, got:\n%v %v", work, r, err)
				}
				if r.Verdict == gradcheck.Fail && blames(r, "scaled") && len(r.Culprits) == 1 {
					return
				}
				if len(r.Culprits) > 0 || work > patience*passing {
					t.Fatalf("stopped after %d steps, where a passing check takes %d, want the op called scaled alone:\n%v", work, passing, r)
				}
			}
		})
	}
}
