package repair_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/networks"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestARightGraphIsLeftUntouched(t *testing.T) {
	for _, name := range networks.Names() {
		t.Run(name, func(t *testing.T) {
			if name == "deep100" {
				t.Skip("deep10 has the same layers")
			}
			net, err := networks.Build(name, networks.Config{Width: 0.1, Batch: 0.25})
			ok(t, err)
			switch name {
			case "attention":
				repair(t, net.Cost.Graph(), 4) // each block's SoftMax, and nothing else
			case "resnet":
				repair(t, net.Cost.Graph(), 0, gradcheck.WithTraining(true))
				repair(t, net.Cost.Graph(), 12) // each BatchNorm, for eval mode
			}
			repair(t, net.Cost.Graph(), 0)
			grad(t, net.Cost, net.Learnables...)
			repair(t, net.Cost.Graph(), 0)
		})
	}
	repair(t, G.NewGraph(), 0)
}

func TestAnOpIsJudgedAsItIsUsed(t *testing.T) {
	indices := func(x *G.Node, list ...int) *G.Node {
		return G.NodeFromAny(x.Graph(), tensor.New(tensor.WithBacking(list)), G.WithName("indices"))
	}
	for _, c := range []struct {
		name       string
		shape      []int
		build      func(x *G.Node) (*G.Node, error)
		tape, lisp int
	}{
		{"a sum along axis 2", []int{2, 2, 3, 2}, func(x *G.Node) (*G.Node, error) { return G.Sum(x, 2) }, 1, 1},
		{"a sum along axis 1", []int{2, 2, 3, 2}, func(x *G.Node) (*G.Node, error) { return G.Sum(x, 1) }, 0, 0},
		{"a sum along an axis 2 of length 2", []int{2, 3, 2, 2}, func(x *G.Node) (*G.Node, error) { return G.Sum(x, 2) }, 0, 0},
		{"a sum along axis 3 of five", []int{1, 2, 2, 3, 2}, func(x *G.Node) (*G.Node, error) { return G.Sum(x, 3) }, 1, 1},
		{"an embedding", []int{5, 3}, func(x *G.Node) (*G.Node, error) { return G.ByIndices(x, indices(x, 4, 0), 0) }, 0, 1},
		{"elements of a vector", []int{5}, func(x *G.Node) (*G.Node, error) { return G.ByIndices(x, indices(x, 4, 0), 0) }, 1, 1},
		{"Log2", []int{3}, G.Log2, 1, 0},
		{"SoftMax", []int{3}, func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }, 0, 1},
		{"Log2 of a constant", []int{3}, func(x *G.Node) (*G.Node, error) {
			return G.HadamardProd(x, must(G.Log2(x.Graph().Constant(G.NewF64(8)))))
		}, 0, 0},
		{"a product whose gradient is an OuterProd", []int{3}, func(x *G.Node) (*G.Node, error) {
			return G.Mul(wave(x.Graph(), G.Float64, "w", 2, 3), x)
		}, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s setting) {
				x := wave(G.NewGraph(), G.Float64, "x", c.shape...)
				cost := sum(must(G.Square(must(c.build(x)))))
				s.prepare(t, cost, G.Nodes{x}, map[gradcheck.Machine]int{gradcheck.Tape: c.tape, gradcheck.Lisp: c.lisp}[s.machine])
				gradcheck.AssertGraph(t, cost, G.Nodes{x}, gradcheck.WithMachine(s.machine))
			})
		})
	}
}

func TestScanNeedsNoValues(t *testing.T) {
	x := G.NewTensor(G.NewGraph(), G.Float32, 4, G.WithShape(1, 1, 4, 4), G.WithName("x"))
	pooled := must(G.AveragePool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	G.WithName("pooled")(pooled)
	sum(must(G.Dropout(must(G.Ravel(pooled)), 0.3)))
	faults := repair(t, x.Graph(), 2)
	if faults[0].Node != "pooled" || !strings.Contains(faults[0].Op, "AvgPool") || !strings.Contains(faults[1].Advice, "ops_extra.Dropout") {
		t.Errorf("want the pool and then the Dropout, got %v", faults)
	}
	if !slices.Equal(x.Graph().ByName("pooled"), G.Nodes{pooled}) {
		t.Error("the pool has lost its name")
	}
}

func TestWhatCannotBeRepairedIsReturned(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 2, 4, 8, 16})
	cost := sum(must(G.Log2(must(G.Slice(x, G.S(0, 5, 2))))))
	grad(t, cost, x)
	for _, want := range []int{2, 1} {
		faults, err := gradcheck.Repair(x.Graph())
		ok(t, err)
		if len(faults) != want || faults[0].Repaired || faults[0].Repairable || !strings.Contains(faults[0].Advice, "ops_extra.ByIndices") {
			t.Fatalf("want %d faults, the first a Slice that is not repaired, got %v", want, faults)
		}
		if want == 2 && !faults[1].Repaired {
			t.Errorf("Log2 was not repaired: %v", faults[1])
		}
	}
}

func TestOnAnErrorTheGraphIsAsItWas(t *testing.T) {
	withGradient := func(f gradcheck.GradientFunc) gradcheck.Option {
		registry := new(gradcheck.GradientRegistry)
		ok(t, registry.Register(gradcheck.UnaryOp(G.Exp), f))
		return gradcheck.WithRegistry(registry)
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, c := range []struct {
		name   string
		option gradcheck.Option
		want   error
	}{
		{"a nil option", nil, gradcheck.ErrBadInput},
		{"a context that has ended", gradcheck.WithContext(ended), context.Canceled},
		{"a gradient that panics", withGradient(func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { panic("no") }), gradcheck.ErrCrash},
		{"a gradient that fails", withGradient(func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, errors.New("no") }), gradcheck.ErrNoGradient},
		{"too few gradients", withGradient(func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error) { return nil, nil }), gradcheck.ErrBadInput},
		{"a gradient of another shape", withGradient(func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{sum(up)}, nil }), gradcheck.ErrBadInput},
	} {
		t.Run(c.name, func(t *testing.T) {
			x := wave(G.NewGraph(), G.Float64, "x", 3)
			cost := sum(must(G.Exp(must(G.Log2(x)))))
			for range 2 {
				before := picture(x.Graph())
				if faults, err := gradcheck.Repair(x.Graph(), c.option); !errors.Is(err, c.want) || faults != nil {
					t.Errorf("got %v, %v; want %v", faults, err, c.want)
				}
				wantPicture(t, x.Graph(), before)
				if x.Deriv() == nil {
					grad(t, cost, x)
				}
			}
		})
	}
}

func TestRepairNeedsAWholeGraph(t *testing.T) {
	y := must(G.Log2(wave(G.NewGraph(), G.Float64, "x", 3)))
	part := y.Graph().SubgraphRoots(y)
	for _, g := range []*G.ExprGraph{nil, part} {
		if _, err := gradcheck.Repair(g); !errors.Is(err, gradcheck.ErrBadInput) {
			t.Errorf("got %v, want bad input", err)
		}
	}
	if faults, err := gradcheck.Scan(part); err != nil || len(faults) != 1 {
		t.Errorf("Scan of a subgraph gave %v, %v", faults, err)
	}
}

func TestDropoutMasks(t *testing.T) {
	const n, p = 400, 0.25
	// masks returns the gradients of two layers, which are their masks.
	masks := func(t *testing.T, s setting, opts []gradcheck.Option, machine ...G.VMOpt) (a, b []float64) {
		g := G.NewGraph()
		x, y := variable(g, "x", make([]float64, n)), variable(g, "y", slices.Repeat([]float64{1}, n))
		dropped := must(G.Dropout(y, p))
		cost := must(G.Add(sum(must(G.Dropout(x, p))), sum(dropped)))
		s.prepare(t, cost, G.Nodes{x, y}, 2, opts...)
		s.run(t, g, machine...)
		wantGradient(t, y, values.Floats(dropped.Value())...)
		dx, _ := x.Grad()
		return values.Floats(dx), values.Floats(dropped.Value())
	}
	seeded := []gradcheck.Option{gradcheck.WithSeed(1)}
	first, _ := masks(t, setting{}, seeded)
	inEverySetting(t, func(t *testing.T, s setting) {
		a, b := masks(t, s, seeded)
		kept := len(slices.DeleteFunc(slices.Clone(a), func(v float64) bool { return v != 1/(1-p) }))
		if math.Abs(float64(kept)-n*(1-p)) > 4*math.Sqrt(n*p*(1-p)) {
			t.Errorf("%d of %d elements are kept", kept, n)
		}
		if slices.Equal(a, b) {
			t.Error("two layers have one mask")
		}
		if !slices.Equal(a, first) {
			t.Error("the same graph and seed give another mask")
		}
		unseeded, _ := masks(t, s, nil)
		if again, _ := masks(t, s, nil); slices.Equal(unseeded, again) {
			t.Error("with no seed, a graph that is built again has the same mask")
		}
		if other, _ := masks(t, s, []gradcheck.Option{gradcheck.WithSeed(2)}); slices.Equal(a, other) {
			t.Error("another seed gives the same mask")
		}
		if a, b = masks(t, s, nil, G.EvalMode()); slices.Min(a) != 1 || slices.Max(b) != 1 {
			t.Error("eval mode does not give the identity")
		}
	})
}

func TestDropoutKeepsItsMode(t *testing.T) {
	x := wave(G.NewGraph(), G.Float64, "x", 50)
	y := must(G.Dropout(x, 0.5))
	cost := sum(y)
	ok(t, y.Op().(G.TrainModeOp).SetTraining(false))
	repair(t, x.Graph(), 1)
	report, err := gradcheck.CheckGraph(cost, G.Nodes{x}, gradcheck.WithTraining(false))
	ok(t, err)
	asItIs, err := gradcheck.CheckGraph(cost, G.Nodes{x})
	ok(t, err)
	if asItIs.Verdict != gradcheck.Pass || asItIs.Inputs[0].Resolution != report.Inputs[0].Resolution {
		t.Errorf("got\n%v\nwant, as in eval mode,\n%v", asItIs, report)
	}
}

func TestBatchNormKeepsItsStatisticsAndBothModes(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		x := variable(g, "x", []float64{1, 2, 3, 6}, 2, 1, 1, 2)
		y, _, _, op, err := G.BatchNorm(x, variable(g, "scale", []float64{1, 1, 1, 1}, 2, 1, 1, 2), wave(g, G.Float64, "bias", 2, 1, 1, 2), 0.5, 1e-5)
		ok(t, err)
		cost := sum(must(G.HadamardProd(y, variable(g, "c", []float64{1, -2, 3, 5}, 2, 1, 1, 2))))
		if faults, _ := gradcheck.Scan(g, gradcheck.WithTraining(true)); len(faults) > 0 {
			t.Errorf("for training alone, want no fault, got %v", faults)
		}
		s.prepare(t, cost, G.Nodes{x}, 1)
		s.run(t, g)
		// Half way from 0 and 1 to the batch's mean and unbiased variance.
		const variance = (1 + 14.0/3) / 2
		for _, training := range []bool{true, false} {
			gradcheck.AssertGraph(t, cost, G.Nodes{x}, gradcheck.WithMachine(s.machine), gradcheck.WithTraining(training))
			mean, running := op.Stats()
			wantValue(t, "the running mean", mean, 1.5)
			wantValue(t, "the running variance", running, variance)
		}
		dx, _ := x.Grad()
		G.ZeroValue(dx)
		s.run(t, g, G.EvalMode())
		k := 1 / math.Sqrt(variance+1e-5)
		wantGradient(t, x, k, -2*k, 3*k, 5*k)
	})
}

func TestAReshapeThatIsOverwritten(t *testing.T) {
	data := []float64{0.1, 0.2, 0.3, 0.4}
	for _, afterGrad := range []bool{false, true} {
		s := setting{gradcheck.Tape, afterGrad}
		t.Run("by a metric", func(t *testing.T) {
			w := variable(G.NewGraph(), "w", data, 2, 2)
			f := must(G.Reshape(must(G.Exp(w)), tensor.Shape{4}))
			y := must(G.Exp(f))
			cost, metric := sum(y), must(G.HadamardProd(f, y))
			s.prepare(t, cost, G.Nodes{w}, 1)
			runTape(t, w.Graph())
			var want []float64
			for _, v := range data {
				want = append(want, math.Exp(v+math.Exp(v)))
			}
			wantGradient(t, w, want...)
			wantValue(t, "the metric", metric.Value(), want...)
		})
		t.Run("with a weight under it", func(t *testing.T) {
			w := variable(G.NewGraph(), "w", data, 2, 2)
			cost := sum(must(G.Add(must(G.Ravel(w)), wave(w.Graph(), G.Float64, "c", 4))))
			s.prepare(t, cost, G.Nodes{w}, 1)
			runTape(t, w.Graph())
			wantValue(t, "w", w.Value(), data...)
		})
		t.Run("in the gradient alone", func(t *testing.T) {
			g := G.NewGraph()
			w, b := variable(g, "w", []float64{1, 2, 4, 8}, 2, 2), wave(g, G.Float64, "b", 4)
			// b's gradient is the upstream of the sum, and Log's gradient divides a view of it.
			y := must(G.Add(b, must(G.Ravel(must(G.Log(w))))))
			cost := must(G.Mul(y, variable(g, "c", []float64{3, 5, 7, 9})))
			s.prepare(t, cost, G.Nodes{w, b}, 1)
			runTape(t, g)
			wantGradient(t, b, 3, 5, 7, 9)
			wantGradient(t, w, 3, 2.5, 1.75, 1.125)
		})
	}
}

// G.BinaryXent brings in Gorgonia's own constant 1, so G.Grad would recycle the node 1 − p.
func TestAFocalLoss(t *testing.T) {
	g := G.NewGraph()
	p := variable(g, "p", []float64{0.5, 0.25})
	entropy := must(G.BinaryXent(p, variable(g, "y", []float64{1, 1})))
	focus := must(G.Pow(must(G.Sub(G.NewConstant(1.0), p)), G.NewConstant(2.0)))
	setting{}.prepare(t, must(G.Mul(focus, entropy)), G.Nodes{p}, 1)
	runTape(t, g)
	wantGradient(t, p, math.Log(0.5)-0.5, 1.5*math.Log(0.25)-2.25)
}

func TestWatchStopsAFaultAndLetsTheRepairedGraphTrain(t *testing.T) {
	for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
		g := G.NewGraph()
		x, w := wave(g, G.Float32, "x", 2, 2, 4, 4), wave(g, G.Float32, "w", 2, 2, 1, 1)
		h := must(G.Conv2d(x, w, tensor.Shape{1, 1}, nil, []int{1, 1}, nil))
		h = must(G.Dropout(must(G.AveragePool2D(h, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2})), 0.2))
		cost := must(G.Mean(must(G.Square(h))))
		if machine == gradcheck.Tape {
			grad(t, cost, w)
		}
		train := func() (err error) {
			solver := gradcheck.Watch(G.NewVanillaSolver(), cost, gradcheck.WithMachine(machine), gradcheck.WithEvery(1))
			for step := 0; step < 3 && err == nil; step++ {
				setting{machine: machine}.run(t, g, G.BindDualValues(w))
				err = solver.Step(G.NodesToValueGrads(G.Nodes{w}))
			}
			return cmp.Or(err, solver.Report().Err())
		}
		if err := train(); !errors.Is(err, gradcheck.ErrWrongGradient) {
			t.Errorf("%v: before Repair, got %v", machine, err)
		}
		_, err := gradcheck.Repair(g, gradcheck.WithMachine(machine))
		ok(t, err)
		if err := train(); err != nil {
			t.Errorf("%v: after Repair, got %v", machine, err)
		}
	}
}

func TestAnOldMachineStillRuns(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 4})
	cost := sum(must(G.InverseSqrt(x)))
	grad(t, cost, x)
	old := G.NewTapeMachine(x.Graph())
	repair(t, x.Graph(), 1)
	ok(t, old.RunAll())
	wantValue(t, "x", x.Value(), 1, 4)
	runTape(t, x.Graph())
	wantGradient(t, x, -0.5, -0.0625)
}

func TestRepairBetweenRunsOfTheLispMachine(t *testing.T) {
	w := variable(G.NewGraph(), "w", []float64{1, 2, 3, 4}, 2, 2)
	sum(must(G.Square(must(G.Ravel(w)))))
	lisp := setting{machine: gradcheck.Lisp}
	lisp.run(t, w.Graph())
	repair(t, w.Graph(), 1, gradcheck.WithMachine(gradcheck.Lisp))
	for range 2 {
		lisp.run(t, w.Graph())
		wantGradient(t, w, 2, 4, 6, 8)
		dw, _ := w.Grad()
		G.ZeroValue(dw)
	}
}

func TestARepairedGraphCanGrow(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{2, 4})
	first := must(G.Log2(x))
	repair(t, x.Graph(), 1)
	cost := sum(must(G.HadamardProd(first, must(ops_extra.Relu(must(G.Log2(x)))))))
	grad(t, cost, x)
	repair(t, x.Graph(), 1)
	runTape(t, x.Graph())
	wantGradient(t, x, 1/math.Ln2, 1/math.Ln2)
	clone := x.Graph().Clone().(*G.ExprGraph)
	runTape(t, clone)
	wantGradient(t, clone.ByName("x")[0], 1/math.Ln2, 1/math.Ln2)
}
