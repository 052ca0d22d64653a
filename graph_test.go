package gradcheck_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func dropout(p float64) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return G.Dropout(x, p) }
}

func seededDropout(x *G.Node) (*G.Node, error) { return ops_extra.Dropout(x, 0.3, 7) }

// net is a graph as a user holds it: two dense layers with something between them.
type net struct {
	setting
	g          *G.ExprGraph
	cost       *G.Node
	learnables G.Nodes
	norm       *G.BatchNormOp
	read       G.Value // the target of a Read of the cost
	vm         G.VM
}

// layer is what a net has between its dense layers.
type layer func(n *net, x *G.Node) *G.Node

func plain(f unaryFunc) layer { return func(_ *net, x *G.Node) *G.Node { return G.Must(f(x)) } }

func batchNorm(n *net, x *G.Node) *G.Node {
	scale, bias := n.variable(n.g, "scale", x.Shape()...), n.variable(n.g, "bias", x.Shape()...)
	y, _, _, op, err := G.BatchNorm(x, scale, bias, 0.9, 1e-5)
	n.norm, n.learnables = op, append(n.learnables, scale, bias)
	return G.Must(y, err)
}

func newNet(s setting, layers ...layer) *net {
	n := &net{setting: s, g: G.NewGraph()}
	x, w1, w2 := s.variable(n.g, "x", 5, 3), s.variable(n.g, "w1", 3, 4), s.variable(n.g, "w2", 4, 2)
	n.learnables = G.Nodes{w1, w2}
	hidden := G.Must(G.Mul(x, w1))
	for _, l := range layers {
		hidden = l(n, hidden)
	}
	n.cost = G.Must(G.Mean(G.Must(G.Square(G.Must(G.Mul(hidden, w2))))))
	return n
}

func (n *net) want(t *testing.T, v gradcheck.Verdict, opts ...gradcheck.Option) *gradcheck.Report {
	t.Helper()
	return n.checkGraph(t, v, n.cost, n.learnables, opts...)
}

// compile makes the machine, and for a TapeMachine the gradient nodes.
func (n *net) compile(t *testing.T, opts ...G.VMOpt) *net {
	t.Helper()
	G.Read(n.cost, &n.read)
	if n.machine == gradcheck.Lisp {
		n.vm = G.NewLispMachine(n.g, opts...)
	} else {
		grad(t, n.cost, n.learnables...)
		n.vm = G.NewTapeMachine(n.g, append(opts, G.BindDualValues(n.learnables...))...)
	}
	t.Cleanup(func() { must(t, n.vm.Close()) })
	return n
}

// run runs the graph forward and backward. A LispMachine serves for only one run.
func (n *net) run(t *testing.T) {
	t.Helper()
	if n.machine == gradcheck.Lisp {
		must(t, n.vm.Close())
		n.vm = G.NewLispMachine(n.g)
	}
	must(t, n.vm.RunAll())
}

// step trains for one step, and pauses after the run and after the update.
func (n *net) step(t *testing.T, pause func()) {
	t.Helper()
	n.run(t)
	pause()
	must(t, G.NewVanillaSolver(G.WithLearnRate(1e-3)).Step(G.NodesToValueGrads(n.learnables)))
	n.vm.Reset()
	pause()
}

// results writes, bit for bit, what training has made of the net.
func (n *net) results() string {
	var b strings.Builder
	held := []G.Value{n.read}
	for _, w := range n.learnables {
		dw, _ := w.Grad() // nil before the first run
		held = append(held, w.Value(), dw)
	}
	if n.norm != nil {
		mean, variance := n.norm.Stats()
		held = append(held, mean, variance)
	}
	for _, v := range held {
		b.WriteString(bits(v))
	}
	return b.String()
}

// state writes the results, and all that can be seen of each node.
func (n *net) state() string {
	text := n.results()
	for _, node := range n.g.AllNodes() {
		text += fmt.Sprintf("%d %v %v %p %p %s", node.ID(), node.Op(), node.Shape(), node.Deriv(), node.Value(), bits(node.Value()))
	}
	return text
}

func bits(v G.Value) string {
	if values.Validate(v) != nil {
		return "none\n"
	}
	return fmt.Sprintf("%v %x\n", v.Shape(), values.Floats(v))
}

func grad(t *testing.T, cost *G.Node, wrt ...*G.Node) {
	t.Helper()
	_, err := G.Grad(cost, wrt...)
	must(t, err)
}

func TestGraphAtEveryStageOfTraining(t *testing.T) {
	for want, f := range map[gradcheck.Verdict]unaryFunc{pass: G.Sin, fail: doubled} {
		t.Run(want.String(), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				n := newNet(s, plain(f))
				check := func() {
					r := n.want(t, want)
					wantVerdicts(t, r, want, pass)
					wantNoWarning(t, r)
					if r.Inputs[0].Name != "w1" || r.Inputs[1].Name != "w2" {
						t.Errorf("the inputs have lost their names:\n%v", r)
					}
				}
				check()
				n.compile(t)
				check()
				n.step(t, check)
				n.step(t, check)
			})
		})
	}
}

func TestGraphIsCheckedAtItsPresentValues(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		n := newNet(s, plain(doubled)).compile(t)
		n.step(t, func() {})
		n.run(t)
		held, err := n.learnables[0].Grad()
		must(t, err)
		for _, m := range n.want(t, fail).Inputs[0].Mismatches {
			want := values.Floats(held)[4*m.Index[0]+m.Index[1]]
			gradcheck.CheckTensorValue(t, G.NewF64(m.Analytic), numbers{want}, nil, s.near())
			gradcheck.CheckTensorValue(t, G.NewF64(m.Numeric), numbers{want / 2}, nil, gradcheck.WithRelError(1e-5))
		}
	})
}

func TestTrainingIsTheSameWithChecks(t *testing.T) {
	for _, c := range []struct {
		name     string
		layers   []layer
		settings []setting
	}{
		{"Dropout", []layer{plain(G.Sin), plain(seededDropout)}, []setting{tape64, tape32, lisp64, lisp32}},
		{"a failing check", []layer{plain(doubled), plain(seededDropout)}, []setting{tape64, lisp32}},
		// The LispMachine cannot train BatchNorm.
		{"BatchNorm and Dropout", []layer{batchNorm, plain(G.Sin), plain(seededDropout)}, []setting{tape64, tape32}},
	} {
		t.Run(c.name, func(t *testing.T) {
			within(t, c.settings, func(t *testing.T, s setting) {
				checked, alone := newNet(s, c.layers...).compile(t), newNet(s, c.layers...).compile(t)
				for step := range 4 {
					alone.step(t, func() {})
					checked.step(t, func() {
						before := checked.state()
						for _, opts := range [][]gradcheck.Option{nil, {gradcheck.WithTraining(false)}, {gradcheck.WithTraining(true)}} {
							_, err := gradcheck.CheckGraph(checked.cost, checked.learnables, s.with(opts...)...)
							must(t, err)
						}
						if after := checked.state(); after != before {
							t.Fatalf("the graph changed from\n%s\nto\n%s", before, after)
						}
					})
					if got, want := checked.results(), alone.results(); got != want {
						t.Fatalf("after step %d, with checks:\n%s\nwithout:\n%s", step, got, want)
					}
				}
			})
		})
	}
}

func TestGraphIsLeftAsItWasBeforeGrad(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		n := newNet(s, plain(G.Sin), plain(dropout(0.2)))
		G.Read(n.cost, &n.read)
		before := n.state()
		n.want(t, fail, gradcheck.WithTraining(true))
		n.want(t, fail, gradcheck.WithTraining(false))
		if after := n.state(); after != before {
			t.Errorf("the graph changed from\n%s\nto\n%s", before, after)
		}
	})
}

// switchable returns an op whose SymDiff is wrong while *wrong is set.
func switchable(wrong *bool) unaryFunc { return applyOp(twoFaced{testop.Scale(1).Bound(1), wrong}) }

type twoFaced struct {
	*testop.Op
	wrong *bool
}

func (o twoFaced) SymDiff(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	if *o.wrong {
		return G.Nodes{G.Must(G.Neg(upstream))}, nil
	}
	return G.Nodes{upstream}, nil
}

func TestHeldGradientNodesAreTheOnesJudged(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		for _, heldIsWrong := range []bool{true, false} {
			g, wrong := G.NewGraph(), heldIsWrong
			held, other := s.variable(g, "held", 3), s.variable(g, "other", 3)
			cost := sumOfSquares(G.Must(switchable(&wrong)(G.Must(G.HadamardProd(held, other)))))
			grad(t, cost, held)
			wrong = !wrong
			want := []gradcheck.Verdict{pass, fail}
			if heldIsWrong {
				slices.Reverse(want)
			}
			wantVerdicts(t, s.checkGraph(t, fail, cost, G.Nodes{held, other}), want...)
		}
	})
}

func TestGradientFromBackpropagateWithAWeight(t *testing.T) {
	x := tape64.variable(G.NewGraph(), "x", 3)
	cost := sumOfSquares(x)
	_, err := G.Backpropagate(G.Nodes{cost}, G.Nodes{x.Graph().Constant(G.NewF64(1024))}, G.Nodes{x})
	must(t, err)
	tape64.checkGraph(t, pass, cost, G.Nodes{x})
}

func TestTwoCostsInOneGraph(t *testing.T) {
	for name, differentiate := range map[string]func(right, wrong, both *G.Node) *G.Node{
		"neither":       func(_, _, _ *G.Node) *G.Node { return nil },
		"the right one": func(right, _, _ *G.Node) *G.Node { return right },
		"the wrong one": func(_, wrong, _ *G.Node) *G.Node { return wrong },
		"their sum":     func(_, _, both *G.Node) *G.Node { return both },
	} {
		t.Run(name+" differentiated", func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				w := s.variable(G.NewGraph(), "w", 2, 3)
				shared := G.Must(G.Sin(w))
				right, wrong := sumOfSquares(shared), G.Must(G.Mean(G.Must(doubled(shared))))
				both := G.Must(G.Add(right, wrong))
				if cost := differentiate(right, wrong, both); cost != nil {
					grad(t, cost, w)
				}
				s.checkGraph(t, pass, right, G.Nodes{w})
				s.checkGraph(t, fail, wrong, G.Nodes{w})
				s.checkGraph(t, fail, both, G.Nodes{w})
			})
		})
	}
}

func TestTwoCostsWithTheirOwnLearnables(t *testing.T) {
	g := G.NewGraph()
	a, b := tape64.variable(g, "a", 3), tape64.variable(g, "b", 3)
	first, second := sumOfSquares(G.Must(G.Sin(a))), sumOfSquares(G.Must(G.HadamardProd(a, b)))
	grad(t, first, a)
	grad(t, second, b)
	tape64.checkGraph(t, pass, first, G.Nodes{a, b})
	tape64.checkGraph(t, pass, second, G.Nodes{a, b})
}

func TestLearnablesInAnyOrderAndTwice(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		n := newNet(s, plain(doubled))
		w1, w2 := n.learnables[0], n.learnables[1]
		labels := G.NodeFromAny(n.g, gradcheck.NewTensor([]int{1, 2}), G.WithName("labels"))
		wantVerdicts(t, s.checkGraph(t, fail, n.cost, G.Nodes{w2, w1, labels, w2, w1}), pass, fail, gradcheck.Skipped, pass, fail)
		grad(t, n.cost, w1, w2)
		wantVerdicts(t, s.checkGraph(t, fail, n.cost, G.Nodes{w2, w1, labels, w2, w1}), pass, fail, gradcheck.Skipped, pass, fail)
	})
}

func TestTheRestOfTheGraphIsNotRun(t *testing.T) {
	for name, add := range map[string]func(n *net, w *G.Node){
		"a branch whose input has no value": func(n *net, w *G.Node) {
			G.Must(G.Mul(G.NewMatrix(n.g, n.dtype, G.WithShape(2, 3), G.WithName("testSet")), w))
		},
		"an update of the weights": func(_ *net, w *G.Node) { G.Set(w, G.Must(G.Sub(w, w.Deriv()))) },
		"a user's op":              func(_ *net, w *G.Node) { G.Must(watched(func() { panic("run") }).Apply(w)) },
	} {
		t.Run(name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				n := newNet(s)
				grad(t, n.cost, n.learnables...)
				add(n, n.learnables[0])
				before := n.state()
				if n.want(t, pass); n.state() != before {
					t.Error("the graph changed")
				}
			})
		})
	}
}

func TestLearnablesThatShareMemory(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		g, v := G.NewGraph(), s.wave(0, 3)
		a, b := G.NodeFromAny(g, v, G.WithName("a")), G.NodeFromAny(g, v, G.WithName("b"))
		s.checkGraph(t, pass, sumOfSquares(G.Must(G.HadamardProd(a, b))), G.Nodes{a, b})
	})
}

func TestCostThatIsALearnable(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		x := G.NodeFromAny(G.NewGraph(), s.wave(0), G.WithName("x"))
		wantNoWarning(t, s.checkGraph(t, pass, x, G.Nodes{x}))
	})
}

func TestGraphWithAMaskOfMinusInfinity(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		x := s.variable(G.NewGraph(), "x", 2, 3)
		mask := G.NodeFromAny(x.Graph(), s.value(numbers{0, 0, math.Inf(-1), 0, 0, 0}, 2, 3), G.WithName("mask"))
		s.checkGraph(t, pass, sumOfSquares(G.Must(ops_extra.SoftMax(G.Must(G.Add(x, mask)), 1))), G.Nodes{x})
	})
}

func TestDropout(t *testing.T) {
	for _, c := range []struct {
		name        string
		f           unaryFunc
		train, eval gradcheck.Verdict
	}{
		{"Gorgonia's at 0.5", dropout(0.5), pass, fail},
		{"Gorgonia's at 0.2", dropout(0.2), fail, fail},
		{"Gorgonia's at 0.6", dropout(0.6), fail, fail},
		{"ops_extra's", seededDropout, pass, pass},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				// A graph that no machine has seen yet is about to be trained.
				wantVerdicts(t, newNet(s, plain(c.f)).want(t, c.train), c.train, pass)

				training, evaluating := newNet(s, plain(c.f)).compile(t), newNet(s, plain(c.f)).compile(t, G.EvalMode())
				training.step(t, func() {})
				for _, n := range []*net{training, evaluating} {
					n.want(t, c.train, gradcheck.WithTraining(true))
					n.want(t, c.eval, gradcheck.WithTraining(false))
				}
				wantSameText(t, training.want(t, c.train), training.want(t, c.train, gradcheck.WithTraining(true)))
				wantSameText(t, evaluating.want(t, c.eval), evaluating.want(t, c.eval, gradcheck.WithTraining(false)))
			})
		})
	}
}

func TestTwoDropoutsHaveTheirOwnMasks(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Dropout(in[0], 0.5)), G.Must(G.Dropout(in[1], 0.5))}, nil
	}
	x := tape64.wave(0, 64)
	if got := tape64.run(t, model, []G.Value{x, x}); bits(got[0]) == bits(got[1]) {
		t.Errorf("both gave %v", got[0])
	}
}

func TestRandomNodesAreFrozen(t *testing.T) {
	for name, random := range map[string]func(*G.ExprGraph, tensor.Dtype, float64, float64, ...int) *G.Node{
		"uniform": G.UniformRandomNode, "Gaussian": G.GaussianRandomNode, "binomial": G.BinomialRandomNode,
	} {
		t.Run(name, func(t *testing.T) {
			noise := func(n *net, x *G.Node) *G.Node {
				a, b := 0.5, 2.0
				if name == "binomial" {
					a, b = 4, 0.5
				}
				return G.Must(G.HadamardProd(x, random(n.g, n.dtype, a, b, x.Shape()...)))
			}
			everywhere(t, func(t *testing.T, s setting) {
				for want, f := range map[gradcheck.Verdict]unaryFunc{pass: G.Sin, fail: doubled} {
					n := newNet(s, noise, plain(f))
					wantSameText(t, n.want(t, want), n.want(t, want))
					grad(t, n.cost, n.learnables...)
					n.want(t, want)
				}
			})
		})
	}
}

func TestBatchNorm(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		for want, f := range map[gradcheck.Verdict]unaryFunc{pass: G.Sin, fail: doubled} {
			n := newNet(s, plain(f), batchNorm, plain(G.Sin))
			wantVerdicts(t, n.want(t, want), want, pass, pass, pass)
			n.compile(t).step(t, func() {})
			training := n.want(t, want)
			evaluating := n.want(t, want, gradcheck.WithTraining(false))
			if allOf(training) == allOf(evaluating) {
				t.Errorf("the mode made no difference:\n%v", training)
			}
			must(t, n.norm.SetTraining(false))
			wantSameText(t, n.want(t, want), evaluating)
			wantSameText(t, n.want(t, want, gradcheck.WithTraining(true)), training)
		}
	})
}

func TestBatchNormOfImages(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		n := &net{setting: s, g: G.NewGraph()}
		n.learnables = G.Nodes{s.variable(n.g, "images", 2, 3, 2, 2)}
		n.cost = sumOfSquares(batchNorm(n, n.learnables[0]))
		n.want(t, pass)
	})
}

func TestBatchNormOnTheLispMachineIsAnError(t *testing.T) {
	leavesNoTrace(t)
	n := newNet(lisp64, batchNorm)
	wantError(t, errorAlone(gradcheck.CheckGraph(n.cost, n.learnables, n.with()...)), gradcheck.ErrCrash, "batchnorm", "backward")
}

// moded is a user's op whose gradient is right only in eval mode.
type moded struct {
	*testop.Op
	training bool
}

func (m *moded) SetTraining(training bool) error { m.training = training; return nil }

func TestUsersOpKeepsItsMode(t *testing.T) {
	op := new(moded)
	op.Op = testop.Hook("moded", func(grad []float64) {
		if op.training {
			clear(grad)
		}
	}).Bound(1)
	onBothMachines(t, func(t *testing.T, s setting) {
		n, verdicts := newNet(s, plain(applyOp(op))), map[bool]gradcheck.Verdict{true: fail, false: pass}
		for _, op.training = range []bool{true, false} {
			mode := op.training
			n.want(t, verdicts[!mode], gradcheck.WithTraining(!mode))
			if n.want(t, verdicts[mode]); op.training != mode {
				t.Errorf("the op was left with training = %v", op.training)
			}
		}
	})
}

func TestOneGraphCheckedSideBySide(t *testing.T) {
	n := newNet(tape32, batchNorm, plain(dropout(0.5)), plain(seededDropout)).compile(t)
	n.step(t, func() {})
	for seed := range uint64(4) {
		opts := []gradcheck.Option{gradcheck.WithSeed(seed), gradcheck.WithTraining(seed%2 == 0)}
		alone, err := gradcheck.CheckGraph(n.cost, n.learnables, opts...)
		must(t, err)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			wantSameText(t, n.want(t, alone.Verdict, opts...), alone)
		})
	}
}
