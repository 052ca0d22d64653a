package gradcheck_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file has what the tests of whole training loops share.

// quiet keeps a Watcher's findings out of the tests' output.
var quiet = gradcheck.WithLogger(nil)

// journal is a log that keeps what the default logger would show.
type journal struct{ lines []string }

func (j *journal) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (j *journal) WithAttrs([]slog.Attr) slog.Handler               { return j }
func (j *journal) WithGroup(string) slog.Handler                    { return j }
func (j *journal) option() gradcheck.Option                         { return gradcheck.WithLogger(slog.New(j)) }
func (j *journal) String() string                                   { return strings.Join(j.lines, "\n") }

func (j *journal) Handle(_ context.Context, r slog.Record) error {
	line := r.Level.String() + " " + r.Message
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	j.lines = append(j.lines, line)
	return nil
}

// wantLines requires one line for each of some words, which it holds.
func (j *journal) wantLines(t *testing.T, words ...string) {
	t.Helper()
	if !slices.EqualFunc(j.lines, words, strings.Contains) {
		t.Errorf("want lines with %q, got:\n%v", words, j)
	}
}

// checksOf returns how many full checks a Watcher says that it has made.
func checksOf(t *testing.T, w *gradcheck.Watcher) (checks int) {
	t.Helper()
	_, rest, _ := strings.Cut(w.String(), ", with ")
	_, err := fmt.Sscan(rest, &checks)
	must(t, err)
	return checks
}

// The size of a rig's batch, and of its hidden layers.
const rigRows, rigFeatures, rigWidth = 8, 4, 6

// rig is a small network with its data and its machine.
type rig struct {
	setting
	t          *testing.T
	rng        *rand.Rand
	g          *G.ExprGraph
	x, y       *G.Node // y is ±1, by the sign of x's first feature
	prediction *G.Node
	cost       *G.Node
	learnables G.Nodes
	prefix     string // of the learnables' names
	vm         G.VM
}

func newRig(t *testing.T, s setting) *rig {
	r := &rig{setting: s, t: t, rng: rand.New(rand.NewPCG(1, 2)), g: G.NewGraph()}
	r.x = r.input("x", 1, rigRows, rigFeatures)
	r.y = r.input("y", 1, rigRows, 1)
	r.nextBatch()
	return r
}

// newMLP returns a rig that fits two layers by their mean squared error.
func newMLP(t *testing.T, s setting) *rig {
	r := newRig(t, s)
	return r.fit(r.hidden(r.x))
}

func (r *rig) random(scale float64, dims ...int) G.Value {
	data := make(numbers, values.Size(dims))
	for i := range data {
		data[i] = scale * r.rng.NormFloat64()
	}
	return r.value(data, dims...)
}

func (r *rig) input(name string, scale float64, dims ...int) *G.Node {
	return G.NodeFromAny(r.g, r.random(scale, dims...), G.WithName(name))
}

func (r *rig) constant(x float64) *G.Node { return G.NewConstant(r.value(numbers{x})) }

func (r *rig) learnable(scale float64, dims ...int) *G.Node {
	n := r.input(fmt.Sprint(r.prefix, "w", len(r.learnables)), scale, dims...)
	r.learnables = append(r.learnables, n)
	return n
}

// scaledDense is a dense layer whose weights start at scale times the usual size, and whose bias at 0.
func (r *rig) scaledDense(h *G.Node, width int, scale float64) *G.Node {
	fanIn := h.Shape()[1]
	product := G.Must(G.Mul(h, r.learnable(scale/math.Sqrt(float64(fanIn)), fanIn, width)))
	return G.Must(G.BroadcastAdd(product, r.learnable(0, 1, width), nil, []byte{0}))
}

func (r *rig) dense(h *G.Node, width int) *G.Node { return r.scaledDense(h, width, 1) }

func (r *rig) hidden(h *G.Node) *G.Node { return G.Must(G.Tanh(r.dense(h, rigWidth))) }

func (r *rig) batchNorm(h *G.Node) (*G.Node, *G.BatchNormOp) {
	shape := h.Shape().Clone()
	scale := G.NodeFromAny(r.g, r.wave(0, shape...), G.WithName("scale"))
	y, _, _, op, err := G.BatchNorm(h, scale, r.input("shift", 0, shape...), 0.9, 1e-5)
	must(r.t, err)
	return y, op
}

func meanSquare(x *G.Node) *G.Node { return G.Must(G.Mean(G.Must(G.Square(x)))) }

// fit adds an output layer and the mean squared error.
func (r *rig) fit(h *G.Node) *rig {
	r.prediction = r.dense(h, 1)
	return r.minimise(meanSquare(G.Must(G.Sub(r.prediction, r.y))))
}

func (r *rig) minimise(cost *G.Node) *rig {
	r.cost = cost
	if r.machine == gradcheck.Tape {
		grad(r.t, cost, r.learnables...)
		r.vm = G.NewTapeMachine(r.g, G.BindDualValues(r.learnables...))
	}
	return r
}

func (r *rig) nextBatch() {
	x := r.random(1, rigRows, rigFeatures)
	y := make(numbers, rigRows)
	for i := range y {
		y[i] = math.Copysign(1, values.Floats(x)[i*rigFeatures])
	}
	must(r.t, G.Let(r.x, x))
	must(r.t, G.Let(r.y, r.value(y, rigRows, 1)))
}

func (r *rig) run() {
	if r.machine == gradcheck.Lisp {
		r.vm = G.NewLispMachine(r.g)
	} else {
		r.vm.Reset()
	}
	must(r.t, r.vm.RunAll())
}

// predict computes a node on a machine that has no backward pass.
func (r *rig) predict(n *G.Node) {
	if r.machine == gradcheck.Lisp {
		must(r.t, G.NewLispMachine(r.g.SubgraphRoots(n), G.ExecuteFwdOnly()).RunAll())
	} else {
		must(r.t, G.NewTapeMachine(r.g.SubgraphRoots(n)).RunAll())
	}
}

func (r *rig) model() []G.ValueGrad { return G.NodesToValueGrads(r.learnables) }

// step makes one step on a new batch. between, which may be nil, comes between the run and the step.
func (r *rig) step(solver G.Solver, between func()) error {
	r.nextBatch()
	r.run()
	if between != nil {
		between()
	}
	return solver.Step(r.model())
}

// train makes steps that must all be applied.
func (r *rig) train(solver G.Solver, steps int, between func()) {
	r.t.Helper()
	for range steps {
		must(r.t, r.step(solver, between))
	}
}

func gradientOf(n *G.Node) G.Value {
	grad, _ := n.Grad()
	return grad
}

func clearGradients(nodes G.Nodes) {
	for _, n := range nodes {
		G.ZeroValue(gradientOf(n))
	}
}

// addScaled adds factor times from to a value, in place.
func addScaled(to G.Value, factor float64, from G.Value) {
	data := slices.Clone(values.Floats(from))
	for i := range data {
		data[i] *= factor
	}
	values.AddTo(to, data)
}

// decay shrinks the weights by hand.
func (r *rig) decay() {
	for _, n := range r.learnables {
		addScaled(n.Value(), -1e-3, n.Value())
	}
}

// share gives r's learnables the very values of another rig's.
func (r *rig) share(learnables G.Nodes, from G.Nodes) {
	for k, n := range learnables {
		must(r.t, G.Let(n, from[k].Value().(tensor.Tensor)))
	}
}

func descent(rate float64) G.Solver { return G.NewVanillaSolver(G.WithLearnRate(rate)) }

func adam() G.Solver { return G.NewAdamSolver(G.WithLearnRate(0.02)) }
