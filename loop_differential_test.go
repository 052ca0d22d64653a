package gradcheck_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/values"
)

// The differential test: random graphs are trained for some steps on a real machine, and the
// gradients that a solver would get are compared with differences of a plain Go function.

var (
	loopGraphs = flag.Int("loop.graphs", 100, "how many random graphs to train on each machine")
	loopSeed   = flag.Uint64("loop.seed", 0, "the seed of the first of them")
)

// term is a 2×2 node of a random graph, or that reshaped to a vector, with what it should be.
type term struct {
	node *G.Node
	of   func(w numbers) numbers // w holds both learnables
}

type randomLoop struct {
	rng        *rand.Rand
	g          *G.ExprGraph
	terms      []term
	cost       *G.Node
	truth      func(w numbers) float64
	learnables G.Nodes
	weights    numbers
	x          *G.Node
	batch      numbers // what x holds
	story      []string
	ordinary   bool // it has no view, reshape, softmax or side result
}

func (l *randomLoop) draw(n int) numbers {
	data := make(numbers, n)
	for i := range data {
		data[i] = l.rng.Float64()*1.6 - 0.8
	}
	return data
}

func (l *randomLoop) add(what string, n *G.Node, of func(numbers) numbers) term {
	l.story = append(l.story, fmt.Sprintf("#%d = %s", n.ID(), what))
	l.terms = append(l.terms, term{n, of})
	return term{n, of}
}

// recent picks a term, most often a late one, so that graphs get deep.
func (l *randomLoop) recent() term {
	return l.terms[max(l.rng.IntN(len(l.terms)), l.rng.IntN(len(l.terms)))]
}

func (l *randomLoop) shaped(a term, shape ...int) term {
	if len(a.node.Shape()) == len(shape) {
		return a
	}
	l.ordinary = false
	return l.add(fmt.Sprintf("Reshape(#%d)", a.node.ID()), G.Must(G.Reshape(a.node, shape)), a.of)
}

func (l *randomLoop) addData() {
	x, kind := l.draw(4), l.rng.IntN(12)
	v := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(slices.Clone(x)))
	switch kind {
	case 0:
		wide := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking(numbers{x[0], x[1], 9, x[2], x[3], 9}))
		view, _ := wide.Slice(nil, G.S(0, 2))
		v = view.(*tensor.Dense)
	case 1:
		v = tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(numbers{x[0], x[2], x[1], x[3]}))
		_ = v.T()
	case 2:
		v = tensor.New(tensor.WithShape(2, 2), tensor.AsFortran(slices.Clone(x)))
	}
	l.ordinary = kind > 2
	l.x = G.NodeFromAny(l.g, v, G.WithName("x"))
	l.batch = x
	l.add(fmt.Sprint("data of kind ", min(kind, 3)), l.x, func(numbers) numbers { return l.batch })
}

func (l *randomLoop) elementwise(name string, a, b term, op func(x, y *G.Node) (*G.Node, error), f func(x, y float64) float64) {
	l.add(fmt.Sprintf("%s(#%d, #%d)", name, a.node.ID(), b.node.ID()), G.Must(op(a.node, b.node)), func(w numbers) numbers {
		x, y := a.of(w), b.of(w)
		return numbers{f(x[0], y[0]), f(x[1], y[1]), f(x[2], y[2]), f(x[3], y[3])}
	})
}

func (l *randomLoop) addOp() {
	a := l.recent()
	unary := func(name string, op unaryFunc, f func(float64) float64) {
		l.elementwise(name, a, a, func(x, _ *G.Node) (*G.Node, error) { return op(x) }, func(x, _ float64) float64 { return f(x) })
	}
	other := func() term { return l.shaped(l.recent(), a.node.Shape()...) }
	switch l.rng.IntN(12) {
	case 0:
		unary("Exp", G.Exp, math.Exp)
	case 1:
		unary("Tanh", G.Tanh, math.Tanh)
	case 2:
		unary("Sin", G.Sin, math.Sin)
	case 3:
		unary("Neg", G.Neg, func(x float64) float64 { return -x })
	case 4:
		l.elementwise("Add", a, other(), G.Add, func(x, y float64) float64 { return x + y })
	case 5:
		l.elementwise("Sub", a, other(), G.Sub, func(x, y float64) float64 { return x - y })
	case 6:
		l.elementwise("HadamardProd", a, other(), G.HadamardProd, func(x, y float64) float64 { return x * y })
	case 7, 8:
		a, b := l.shaped(a, 2, 2), l.shaped(l.recent(), 2, 2)
		l.add(fmt.Sprintf("Mul(#%d, #%d)", a.node.ID(), b.node.ID()), G.Must(G.Mul(a.node, b.node)), func(w numbers) numbers {
			x, y := a.of(w), b.of(w)
			return numbers{x[0]*y[0] + x[1]*y[2], x[0]*y[1] + x[1]*y[3], x[2]*y[0] + x[3]*y[2], x[2]*y[1] + x[3]*y[3]}
		})
	case 9:
		l.shaped(a, 4)
	case 10:
		a, l.ordinary = l.shaped(a, 2, 2), false
		l.add(fmt.Sprintf("Transpose(#%d)", a.node.ID()), G.Must(G.Transpose(a.node)), func(w numbers) numbers {
			x := a.of(w)
			return numbers{x[0], x[2], x[1], x[3]}
		})
	case 11:
		a, l.ordinary = l.shaped(a, 2, 2), false
		l.add(fmt.Sprintf("SoftMax(#%d)", a.node.ID()), G.Must(G.SoftMax(a.node)), func(w numbers) numbers {
			x := a.of(w)
			first := func(u, v float64) float64 { return 1 / (1 + math.Exp(v-u)) }
			return numbers{first(x[0], x[1]), first(x[1], x[0]), first(x[2], x[3]), first(x[3], x[2])}
		})
	}
}

// addSideResults adds Reads of what the cost needs, and metrics. The LispMachine takes only scalar ones.
func (l *randomLoop) addSideResults(machine gradcheck.Machine) {
	needed := slices.Clone(l.terms)
	for range l.rng.IntN(3) {
		a := needed[l.rng.IntN(len(needed))]
		switch l.rng.IntN(4) {
		case 0:
			l.story = append(l.story, "Read(cost)")
			G.Read(l.cost, new(G.Value))
		case 1:
			l.story = append(l.story, fmt.Sprintf("Read(#%d)", a.node.ID()))
			G.Read(a.node, new(G.Value))
		default:
			b := l.shaped(needed[l.rng.IntN(len(needed))], a.node.Shape()...)
			metric := G.Must(G.HadamardProd(a.node, b.node))
			l.story, l.ordinary = append(l.story, fmt.Sprintf("metric(#%d, #%d)", a.node.ID(), b.node.ID())), false
			if machine == gradcheck.Lisp || l.rng.IntN(2) == 0 {
				G.Read(G.Must(G.Sum(metric)), new(G.Value))
			}
		}
	}
}

func newRandomLoop(seed uint64, machine gradcheck.Machine) *randomLoop {
	l := &randomLoop{rng: rand.New(rand.NewPCG(seed, 0)), g: G.NewGraph()}
	l.addData()
	l.weights = l.draw(8)
	for k, name := range []string{"v", "w"} {
		n := G.NodeFromAny(l.g, tape64.value(l.weights[4*k:4*k+4], 2, 2), G.WithName(name))
		l.learnables = append(l.learnables, n)
		l.add(name, n, func(w numbers) numbers { return w[4*k : 4*k+4] })
	}
	for range 1 + l.rng.IntN(5) {
		l.addOp()
	}
	// The cost reads every term that nothing else does.
	var parts []term
	for _, a := range l.terms {
		if l.g.To(a.node.ID()).Len() > 0 {
			continue
		}
		parts = append(parts, a)
		if part := G.Must(G.Sum(G.Must(G.Sin(a.node)))); l.cost == nil {
			l.cost = part
		} else {
			l.cost = G.Must(G.Add(l.cost, part))
		}
	}
	l.truth = func(w numbers) (cost float64) {
		for _, part := range parts {
			for _, y := range part.of(w) {
				cost += math.Sin(y)
			}
		}
		return cost
	}
	l.addSideResults(machine)
	return l
}

// gradient extrapolates central differences of the truth. ok is false if it is too steep for them.
func (l *randomLoop) gradient() (want numbers, ok bool) {
	for i := range l.weights {
		slope := func(h float64) float64 {
			up, down := slices.Clone(l.weights), slices.Clone(l.weights)
			up[i], down[i] = up[i]+h, down[i]-h
			return (l.truth(up) - l.truth(down)) / (2 * h)
		}
		coarse, fine := slope(1e-4), slope(5e-5)
		if !(math.Abs(coarse-fine) <= 1e-4*math.Abs(fine)+1e-8) {
			return nil, false
		}
		want = append(want, fine+(fine-coarse)/3)
	}
	return want, true
}

// trainsRight runs some steps with a learn rate of 0, and reports whether each gives the solver
// the right gradient and leaves the weights alone. ok is false if there is no telling, as when the
// machine gives an error.
func (l *randomLoop) trainsRight(machine gradcheck.Machine, solver G.Solver) (right, ok bool) {
	want, ok := l.gradient()
	if !ok {
		return true, false
	}
	within := func(got numbers, tolerance float64) bool {
		return slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance*(math.Abs(b)+0.01) })
	}
	right = true
	tr := trainer{machine: machine, g: l.g, learnables: l.learnables}
	for range 3 {
		if failure.Catch(tr.run) != nil {
			return right, ok && !right
		}
		var got, weights numbers
		for _, n := range l.learnables {
			grad, _ := n.Grad()
			right = right && grad.Shape().Eq(n.Shape())
			got, weights = append(got, values.Floats(grad)...), append(weights, values.Floats(n.Value())...)
		}
		// An error about as large as a check's own tolerance may go either way.
		ok = ok && within(got, 1e-7) == within(got, 1e-5)
		right = right && within(got, 1e-7) && slices.Equal(weights, l.weights)
		// After a wrong step the values may be such that the machine ends the process.
		if solver.Step(G.NodesToValueGrads(l.learnables)) != nil || !right {
			break
		}
	}
	return right, ok
}

// crashes reports whether a check foresees a panic, which on a real machine would end the process.
func crashes(r *gradcheck.Report) bool {
	return slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "panic") })
}

func TestCheckGraphAgainstRealMachines(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		scoped.Chdir(t, t.TempDir()) // for the LispMachine's err.dot
		tally, rights := map[string]int{}, 0
		for seed := *loopSeed; seed < *loopSeed+uint64(*loopGraphs); seed++ {
			l := newRandomLoop(seed, s.machine)
			check := func() *gradcheck.Report {
				r, err := gradcheck.CheckGraph(l.cost, l.learnables, s.with()...)
				if err != nil {
					return &gradcheck.Report{Warnings: []string{err.Error()}}
				}
				return r
			}
			reports := []*gradcheck.Report{check()}
			if s.machine == gradcheck.Tape {
				grad(t, l.cost, l.learnables...)
				reports = append(reports, check())
			}
			if crashes(reports[0]) {
				tally["not run"]++
				continue
			}
			right, ok := l.trainsRight(s.machine, G.NewVanillaSolver(G.WithLearnRate(0)))
			if right {
				rights++
			}
			for stage, r := range reports {
				// The warnings about a term that cancels say nothing of the loop.
				warned := slices.ContainsFunc(r.Warnings, func(w string) bool {
					return !strings.Contains(w, "training would not change it") && !strings.Contains(w, "could not resolve")
				})
				tally[fmt.Sprintf("ran=%v right=%v %v warned=%v", ok, right, r.Verdict, warned)]++
				switch story := strings.Join(l.story, "; "); {
				case !ok:
				case !right && r.Verdict != fail && !warned:
					t.Errorf("seed %d, stage %d: a wrong gradient went unnoticed in %s\n%v", seed, stage, story, r)
				case right && r.Verdict == fail:
					t.Errorf("seed %d, stage %d: a right gradient failed in %s\n%v", seed, stage, story, r)
				case right && l.ordinary && (warned || r.Verdict != pass):
					t.Errorf("seed %d, stage %d: no quiet pass for %s\n%v", seed, stage, story, r)
				}
			}
		}
		t.Log(tally)
		if rights == 0 || rights == *loopGraphs {
			t.Errorf("the graphs are not both right and wrong: %v", tally)
		}
	})
}

func TestWatchAgainstRealMachines(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		scoped.Chdir(t, t.TempDir())
		tally := map[string]int{}
		for seed := *loopSeed; seed < *loopSeed+uint64(*loopGraphs/2); seed++ {
			l := newRandomLoop(seed, s.machine)
			if s.machine == gradcheck.Tape {
				grad(t, l.cost, l.learnables...)
			}
			if r, err := gradcheck.CheckGraph(l.cost, l.learnables, s.with()...); err != nil || crashes(r) {
				continue
			}
			var refusal error
			w := gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(0)), l.cost, gradcheck.WithEvery(1), quiet)
			right, ok := l.trainsRight(s.machine, solverFunc(func(model []G.ValueGrad) error { refusal = w.Step(model); return refusal }))
			tally[fmt.Sprintf("ran=%v right=%v refused=%v", ok, right, refusal != nil)]++
			// A batch that the run overwrites is a fault only if it is used again, as it is here.
			if ok && right != (refusal == nil) && (right || !strings.Contains(w.String(), "Each run overwrites the value of x")) {
				t.Errorf("seed %d: right is %v for %s\n%v\n%v", seed, right, strings.Join(l.story, "; "), refusal, w)
			}
		}
		t.Log(tally)
	})
}

// trainer runs a graph in the usual way: on one TapeMachine that is reset, or on a new
// LispMachine each time.
type trainer struct {
	machine    gradcheck.Machine
	g          *G.ExprGraph
	learnables G.Nodes
	vm         G.VM
}

func (tr *trainer) run() error {
	switch {
	case tr.machine == gradcheck.Lisp:
		tr.vm = G.NewLispMachine(tr.g)
	case tr.vm == nil:
		tr.vm = G.NewTapeMachine(tr.g, G.BindDualValues(tr.learnables...))
	default:
		tr.vm.Reset()
	}
	return tr.vm.RunAll()
}
