package gradcheck_test

import (
	"errors"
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

// mistake is a small training loop, which is right until a test spoils it. Its cost is Σw².
type mistake struct {
	trainer
	w, cost *G.Node
	wrt     G.Nodes              // what G.Grad is given, if not the learnables
	newVM   func(G.Nodes) G.VM   // makes the TapeMachine from the gradient nodes, if not in the usual way
	loop    func(step int) error // does what comes before the solver's step, if not the usual run
}

func newMistake(machine gradcheck.Machine, build func(m *mistake)) *mistake {
	m := &mistake{trainer: trainer{machine: machine, g: G.NewGraph()}}
	m.w = m.input("w", 0.1, 0.2, 0.3, 0.4)
	m.learnables = G.Nodes{m.w}
	if build(m); m.cost == nil {
		m.cost = sumOfSquares(m.w)
	}
	return m
}

func (m *mistake) input(name string, data ...float64) *G.Node {
	return G.NodeFromAny(m.g, tape64.value(data, 2, 2), G.WithName(name))
}

// regress makes the cost Σ(x·w)², and returns x.
func (m *mistake) regress(v G.Value) *G.Node {
	x := G.NodeFromAny(m.g, v, G.WithName("x"))
	m.cost = sumOfSquares(G.Must(G.Mul(x, m.w)))
	return x
}

func (m *mistake) differentiate(t *testing.T) {
	t.Helper()
	if m.wrt == nil {
		m.wrt = m.learnables
	}
	if m.machine == gradcheck.Lisp || len(m.wrt) == 0 {
		return
	}
	grads, err := G.Grad(m.cost, m.wrt...)
	must(t, err)
	if m.newVM != nil {
		m.vm = m.newVM(grads)
	} else {
		m.vm = G.NewTapeMachine(m.g, G.BindDualValues(m.wrt...))
	}
}

// train returns the step that is refused and its error, or 0.
func (m *mistake) train(t *testing.T, solver G.Solver, steps int) (int, error) {
	t.Helper()
	for step := 1; step <= steps; step++ {
		if m.loop != nil {
			must(t, m.loop(step))
		} else {
			must(t, m.run())
		}
		before := bits(m.w.Value())
		if err := solver.Step(G.NodesToValueGrads(m.learnables)); err != nil {
			if bits(m.w.Value()) != before {
				t.Errorf("the weights moved in a step that was refused: %v", err)
			}
			return step, err
		}
	}
	return 0, nil
}

func (m *mistake) gradient() numbers {
	grad, _ := m.w.Grad()
	return values.Floats(grad)
}

func (m *mistake) watch(opts ...gradcheck.Option) *gradcheck.Watcher {
	return gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(1e-3)), m.cost, append(opts, quiet)...)
}

// after makes a loop that runs and then does something else.
func (m *mistake) after(f func(step int) error) {
	m.loop = func(step int) error { return errors.Join(m.run(), f(step)) }
}

func (m *mistake) editGradient(edit func(grad numbers)) {
	m.after(func(int) error { edit(m.gradient()); return nil })
}

func columns() G.Value {
	view, _ := gradcheck.NewTensor(numbers{1, 2, 3, 4, 5, 6, 7, 8, 9}, 3, 3).(tensor.Tensor).Slice(nil, G.S(0, 2))
	return view.(G.Value)
}

func sharedReshape(reshape func(*G.Node, tensor.Shape) (*G.Node, error)) func(*mistake) {
	return func(m *mistake) {
		f := G.Must(reshape(G.Must(G.Exp(m.w)), tensor.Shape{4}))
		y := G.Must(G.Exp(f))
		m.cost = G.Must(G.Sum(y))
		G.Must(G.HadamardProd(f, y))
	}
}

func weightedSoftmax(softmax unaryFunc) func(*mistake) {
	return func(m *mistake) {
		m.cost = G.Must(G.Sum(G.Must(G.HadamardProd(G.Must(softmax(m.w)), m.input("c", 1, -2, 3, 0.5)))))
	}
}

// shifted subtracts from a reshaped w, which the TapeMachine does in w's own memory.
func shifted(m *mistake) *G.Node {
	return G.Must(G.Sub(G.Must(G.Reshape(m.w, tensor.Shape{4})), tape64.variable(m.g, "target", 4)))
}

func presetGradient(m *mistake) { G.WithGrad(tape64.value(make(numbers, 4), 2, 2))(m.w) }

func secondLearnable(m *mistake) *G.Node {
	v := m.input("v", 1, 2, 3, 4)
	m.learnables, m.cost = G.Nodes{m.w, v}, G.Must(G.Add(sumOfSquares(m.w), sumOfSquares(v)))
	return v
}

func readMetric(m *mistake) {
	m.cost = sumOfSquares(m.w)
	G.Read(m.cost, new(G.Value))
	G.Read(G.Must(G.Sum(G.Must(G.Exp(m.w)))), new(G.Value))
}

func validateFirst(m *mistake) { m.after(func(int) error { return m.run() }) }

// shows says whether CheckGraph is to see a mistake.
type shows int

const (
	unseen     shows = iota
	fails            // before G.Grad and after it
	warns            // likewise
	warnsAfter       // after G.Grad
	warnsOnRun       // after a run
)

var (
	onTape = []gradcheck.Machine{gradcheck.Tape}
	onLisp = []gradcheck.Machine{gradcheck.Lisp}
	onBoth = []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp}
)

var mistakes = []struct {
	name     string
	machines []gradcheck.Machine
	build    func(m *mistake)
	step     int // the first that is wrong
	shows    shows
	words    []string
}{
	{"a view", onBoth, func(m *mistake) { m.regress(columns()) }, 1, fails, []string{"x holds a view", "Materialize"}},
	{"a column-major input", onBoth, func(m *mistake) {
		x := G.NodeFromAny(m.g, tensor.New(tensor.WithShape(2, 2), tensor.AsFortran(numbers{1, 2, 3, 4})), G.WithName("x"))
		m.cost = sumOfSquares(G.Must(G.Mul(x, m.w)))
	}, 1, fails, []string{"column-major"}},
	{"a masked input", onBoth, func(m *mistake) {
		x := G.NodeFromAny(m.g, tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(numbers{1, 2, 3, 4}, []bool{false, true, false, false})), G.WithName("x"))
		m.cost = sumOfSquares(G.Must(G.HadamardProd(m.w, x)))
	}, 1, fails, []string{"masked"}},
	{"a metric that spoils a Reshape", onTape, sharedReshape(G.Reshape), 1, fails, []string{"G.Reshape", "shares memory", "ops_extra.Reshape"}},
	{"a run that overwrites a weight", onTape, func(m *mistake) {
		m.cost = sumOfSquares(shifted(m))
	}, 1, fails, []string{"overwrites the value of w", "G.Reshape"}},
	{"a run that overwrites a weight, and keeps its gradient", onTape, func(m *mistake) {
		m.cost = G.Must(G.Sum(shifted(m)))
	}, 1, fails, []string{"overwrites the value of w"}},
	{"a run that overwrites a weight with what a rerun writes too", onTape, func(m *mistake) {
		flat := G.Must(G.Reshape(m.w, tensor.Shape{4}))
		m.cost = G.Must(G.Sum(G.Must(G.Sin(G.Must(G.Sub(flat, flat))))))
	}, 1, fails, []string{"overwrites the value of w"}},
	{"a backward pass that overwrites a weight", onTape, func(m *mistake) {
		v := m.input("v", 1, 2, 3, 4)
		again := G.Must(G.Reshape(G.Must(G.Reshape(m.w, tensor.Shape{4})), tensor.Shape{2, 2}))
		m.learnables, m.cost = G.Nodes{v, m.w}, G.Must(G.Sum(G.Must(G.Sin(G.Must(G.HadamardProd(v, again))))))
	}, 1, fails, []string{"overwrites the value of w"}},
	{"G.Set", onTape, func(m *mistake) {
		h := G.Must(G.Sin(m.w))
		m.cost = sumOfSquares(h)
		G.Set(m.input("state", 0, 0, 0, 0), G.Must(G.Exp(h)))
	}, 1, fails, []string{"G.Set", "G.Let"}},
	{"names whose hashes collide", onTape, func(m *mistake) {
		a, b := tape64.variable(m.g, "layer7755_w5", 30, 2), tape64.variable(m.g, "layer8032_w0", 30, 2)
		m.cost = G.Must(G.Add(sumOfSquares(G.Must(G.Mul(a, m.w))), G.Must(G.Sum(G.Must(G.Mul(b, m.w))))))
	}, 1, fails, []string{"layer7755_w5", "layer8032_w0", "Rename"}},
	{"WithGrad without BindDualValues", onTape, func(m *mistake) {
		presetGradient(m)
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	}, 1, warns, []string{"G.WithGrad", "G.BindDualValues"}},
	{"a learnable left out of G.Grad", onTape, func(m *mistake) { m.wrt = G.Nodes{secondLearnable(m)} }, 1, warnsAfter, []string{"G.Grad was not given w"}},
	{"two costs", onTape, func(m *mistake) {
		_, _ = G.Grad(G.Must(G.Sum(G.Must(G.Exp(m.w)))), m.w)
	}, 1, warns, []string{"another cost"}},
	{"a metric that is read", onLisp, readMetric, 1, warns, []string{"second root", "SubgraphRoots"}},
	{"a cost that is read twice", onLisp, func(m *mistake) {
		m.cost = sumOfSquares(m.w)
		G.Read(m.cost, new(G.Value))
		G.Read(m.cost, new(G.Value))
	}, 1, warns, []string{"read more than once"}},
	{"SoftMax", onLisp, weightedSoftmax(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }), 2, warns, []string{"only the first step", "SoftMax"}},
	{"a machine on the cost's subgraph", onTape, func(m *mistake) {
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g.SubgraphRoots(m.cost), G.BindDualValues(m.w)) }
	}, 1, warnsOnRun, []string{"leaves out the gradient nodes", "SubgraphRoots"}},
	{"a function compiled for the cost", onTape, func(m *mistake) {
		m.newVM = func(G.Nodes) G.VM {
			program, locations, _ := G.CompileFunction(m.g, m.learnables, G.Nodes{m.cost})
			return G.NewTapeMachine(m.g, G.WithPrecompiled(program, locations), G.BindDualValues(m.w))
		}
	}, 1, warnsOnRun, []string{"CompileFunction"}},
	{"two learnables with one gradient node", onTape, func(m *mistake) {
		v := m.input("v", 1, 2, 3, 4)
		m.learnables, m.cost = G.Nodes{m.w, v}, sumOfSquares(G.Must(G.Add(m.w, v)))
		m.newVM = func(G.Nodes) G.VM { return G.NewTapeMachine(m.g) }
	}, 1, warnsOnRun, []string{"same memory", "G.BindDualValues"}},
	{"no backward pass, and the next batch bound too soon", onLisp, func(m *mistake) {
		x := m.regress(tape64.wave(0, 3, 2))
		m.loop = func(step int) error {
			return errors.Join(G.NewLispMachine(m.g, G.ExecuteFwdOnly()).RunAll(), G.Let(x, tape64.wave(step, 3, 2)))
		}
	}, 1, unseen, []string{"ExecuteFwdOnly"}},
	{"no G.Grad", onTape, func(m *mistake) { m.wrt = G.Nodes{} }, 1, unseen, []string{"G.Grad was never called"}},
	{"no run", onTape, func(m *mistake) { m.loop = func(int) error { return nil } }, 1, unseen, []string{"RunAll"}},
	{"no Reset", onTape, func(m *mistake) { m.loop = func(int) error { return m.vm.RunAll() } }, 2, unseen, []string{"all zeros", "Reset"}},
	{"one LispMachine for all steps", onLisp, func(m *mistake) {
		m.loop = func(step int) error {
			if step == 1 {
				return m.run()
			}
			return m.vm.RunAll()
		}
	}, 2, unseen, []string{"new LispMachine"}},
	{"a validation run", onBoth, validateFirst, 1, unseen, []string{"2 times", "validation", "WithSummedGradients"}},
	{"a validation run on another batch", onBoth, func(m *mistake) {
		x := m.regress(tape64.wave(0, 3, 2))
		m.loop = func(int) error {
			return errors.Join(G.Let(x, tape64.wave(1, 3, 2)), m.run(), G.Let(x, tape64.wave(2, 3, 2)), m.run())
		}
	}, 1, unseen, []string{"add up", "validation", "WithSummedGradients"}},
	{"clipping", onBoth, func(m *mistake) {
		m.editGradient(func(grad numbers) { grad[2], grad[3] = 0.5, 0.5 })
	}, 1, unseen, []string{"clipped", "WithClippedGradients"}},
	{"one element a little off", onBoth, func(m *mistake) {
		m.editGradient(func(grad numbers) { grad[1] *= 1.001 })
	}, 1, unseen, []string{"w[0 1]", "code that changes the gradient"}},
	{"a wrong op", onBoth, func(m *mistake) { m.cost = sumOfSquares(G.Must(testop.Scale(2).Apply(m.w))) }, 1, unseen, []string{"faulty op", "scaled"}},
}

func TestWatchStopsEachMistake(t *testing.T) {
	for _, c := range mistakes {
		for _, machine := range c.machines {
			t.Run(c.name+","+machine.String(), func(t *testing.T) {
				m := newMistake(machine, c.build)
				m.differentiate(t)
				w := m.watch()
				step, err := m.train(t, w, 4)
				if step != c.step || !errors.Is(err, gradcheck.ErrWrongGradient) {
					t.Fatalf("want step %d to be refused, got step %d: %v\n%v", c.step, step, err, w)
				}
				t.Log(err)
				wantWords(t, err.Error(), c.words...)
				if r := w.Report(); r.Verdict != fail || r.Machine != machine {
					t.Errorf("the report is\n%v", r)
				}
				if err := w.Step(G.NodesToValueGrads(m.learnables)); !errors.Is(err, gradcheck.ErrWrongGradient) {
					t.Errorf("a second try got through: %v", err)
				}
			})
		}
	}
}

func TestCheckGraphTellsOfEachMistakeThatShows(t *testing.T) {
	for _, c := range mistakes {
		for _, machine := range c.machines {
			if c.shows == unseen {
				continue
			}
			t.Run(c.name+","+machine.String(), func(t *testing.T) {
				m, s := newMistake(machine, c.build), setting{machine, tensor.Float64}
				check := func(shown bool) {
					t.Helper()
					before := bits(m.w.Value())
					switch {
					case c.shows == fails:
						wantWords(t, strings.Join(s.checkGraph(t, fail, m.cost, m.learnables).Problems, " "), c.words...)
					case shown:
						wantWarning(t, s.checkGraph(t, pass, m.cost, m.learnables), c.words...)
					default:
						wantNoWarning(t, s.checkGraph(t, pass, m.cost, m.learnables))
					}
					if bits(m.w.Value()) != before {
						t.Error("the check changed the weights")
					}
				}
				check(c.shows == warns)
				m.differentiate(t)
				check(c.shows != warnsOnRun)
				if c.shows != fails && c.step == 1 {
					must(t, m.run())
					check(true)
				}
			})
		}
	}
}

func TestCheckGraphFailsTheSecondStepOfALispMachine(t *testing.T) {
	m := newMistake(gradcheck.Lisp, weightedSoftmax(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }))
	_, err := m.train(t, G.NewVanillaSolver(), 1)
	must(t, err)
	r := lisp64.checkGraph(t, fail, m.cost, m.learnables)
	must(t, m.run())
	for _, mismatch := range r.Inputs[0].Mismatches {
		gradcheck.CheckTensorValue(t, G.NewF64(mismatch.Analytic), m.gradient()[2*mismatch.Index[0]+mismatch.Index[1]:][:1], nil, lisp64.near())
	}
}

func TestCheckGraphReportsWhatTheSolverGetsFromAView(t *testing.T) {
	m := newMistake(gradcheck.Tape, func(m *mistake) { m.regress(columns()) })
	got, right := make(numbers, 4), make(numbers, 4)
	for _, mismatch := range tape64.checkGraph(t, fail, m.cost, m.learnables).Inputs[0].Mismatches {
		i := 2*mismatch.Index[0] + mismatch.Index[1]
		got[i], right[i] = mismatch.Analytic, mismatch.Numeric
	}
	gradcheck.CheckTensorValue(t, gradcheck.NewTensor(slices.Concat(got, right)), numbers{33.4, 49.2, 42.4, 62.4, 60, 88.8, 71.4, 105.6}, []int{8}, gradcheck.WithRelError(1e-6))
}

func TestCheckGraphWarnsOfAModeThatNoMachineHasSet(t *testing.T) {
	op := &moded{Op: testop.Scale(1).Bound(1)}
	m := newMistake(gradcheck.Tape, func(m *mistake) { m.cost = sumOfSquares(G.Must(G.ApplyOp(op, m.w))) })
	wantWarning(t, tape64.checkGraph(t, pass, m.cost, m.learnables), "WithTraining(true)")
	wantNoWarning(t, tape64.checkGraph(t, pass, m.cost, m.learnables, gradcheck.WithTraining(true)))
	m.differentiate(t)
	must(t, m.run())
	wantNoWarning(t, tape64.checkGraph(t, pass, m.cost, m.learnables))
}

func TestEachRemedyWorks(t *testing.T) {
	for _, c := range []struct {
		name     string
		machines []gradcheck.Machine
		build    func(m *mistake)
	}{
		{"Materialize", onBoth, func(m *mistake) { m.regress(columns().(tensor.View).Materialize().(G.Value)) }},
		{"ops_extra.Reshape", onTape, sharedReshape(ops_extra.Reshape)},
		{"BindDualValues", onTape, presetGradient},
		{"ops_extra.SoftMax", onLisp, weightedSoftmax(func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 1) })},
		{"the cost's subgraph", onLisp, func(m *mistake) {
			readMetric(m)
			m.loop = func(int) error { return G.NewLispMachine(m.g.SubgraphRoots(m.cost)).RunAll() }
		}},
		{"a subgraph with the gradients", onTape, func(m *mistake) {
			m.newVM = func(grads G.Nodes) G.VM {
				return G.NewTapeMachine(m.g.SubgraphRoots(append(grads, m.cost)...), G.BindDualValues(m.w))
			}
		}},
		{"clearing after validation", onBoth, func(m *mistake) {
			m.after(func(int) error {
				grad, _ := m.w.Grad()
				G.ZeroValue(grad)
				return m.run()
			})
		}},
	} {
		for _, machine := range c.machines {
			t.Run(c.name+","+machine.String(), func(t *testing.T) {
				m := newMistake(machine, c.build)
				m.differentiate(t)
				w := m.watch(gradcheck.WithEvery(1))
				_, err := m.train(t, w, 3)
				wantNoWarning(t, wantVerdict(t, pass, w.Report(), err))
			})
		}
	}
}

func TestRepairMendsWhatItIsRecommendedFor(t *testing.T) {
	for _, c := range mistakes {
		if !slices.ContainsFunc([]string{"Reshape", "overwrites a weight", "SoftMax"}, func(word string) bool { return strings.Contains(c.name, word) }) {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			m := newMistake(c.machines[0], c.build)
			_, err := gradcheck.Repair(m.g, gradcheck.WithMachine(m.machine))
			must(t, err)
			setting{m.machine, tensor.Float64}.checkGraph(t, pass, m.cost, m.learnables)
			m.differentiate(t)
			w := m.watch(gradcheck.WithEvery(1))
			_, err = m.train(t, w, 3)
			if r := wantVerdict(t, pass, w.Report(), err); strings.Contains(r.String(), "Repair") {
				t.Errorf("Repair is still recommended:\n%v", r)
			}
		})
	}
}
