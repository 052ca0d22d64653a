package graph_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

var ctx = context.Background()

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func read(t *testing.T, r *graph.Reader, outputs ...*G.Node) *graph.Program {
	t.Helper()
	p, err := r.FromOutputs(outputs)
	faulttest.Must(t, err)
	return p
}

func result(t *testing.T, p *graph.Program) numbers {
	t.Helper()
	all, err := p.Evaluate(ctx)
	faulttest.Must(t, err)
	return values.Floats(all[p.Outputs[0]])
}

// weightedSquares returns Σ w·x², in a graph that also has a result which that does not need.
func weightedSquares() (cost, x, w *G.Node) {
	g := G.NewGraph()
	x = faulttest.Input(g, "x", 1, 2)
	w = faulttest.Input(g, "w", 3, 4)
	G.Must(G.Exp(x))
	return G.Must(G.Mul(G.Must(G.Square(x)), w)), x, w
}

func TestAProgramIsWhatTheCostNeeds(t *testing.T) {
	cost, x, w := weightedSquares()
	p, err := new(graph.Reader).FromGraph(cost, G.Nodes{w, x})
	faulttest.Must(t, err)
	wantEqual(t, "the nodes", p.MentionAll([]int{0, 1, 2, 3}), "x, w, G.Square #3 and G.Mul #4")
	wantEqual(t, "the inputs", p.Inputs, []int{1, 0})
	wantEqual(t, "the cost's operands", p.Nodes[p.Outputs[0]].Operands, []int{2, 1})
	wantEqual(t, "below w", p.Between(1), []bool{false, true, false, true})
	wantEqual(t, "above the square", p.Upstream(2), []bool{true, false, true, false})

	base, err := p.Evaluate(ctx)
	faulttest.Must(t, err)
	other := p.Nodes[0].Form.New(numbers{2, 3})
	moved, err := p.Reevaluate(ctx, base, 0, other)
	faulttest.Must(t, err)
	wantEqual(t, "the cost at another x", values.Floats(moved[3]), numbers{48})
	wantEqual(t, "with another x", result(t, p.WithValues(map[int]G.Value{0: other})), numbers{48})
	wantEqual(t, "the cost", result(t, p), numbers{19})
	wantEqual(t, "the user's cost has a value", cost.Value() != nil, false)

	alone, operands := p.Alone(3, base, p.Between(0))
	wantEqual(t, "the varying operands", operands, []int{2})
	wantEqual(t, "the last op alone", result(t, alone), numbers{19})
}

func TestACopyCanBeDifferentiated(t *testing.T) {
	cost, x, _ := weightedSquares()
	p := read(t, new(graph.Reader), cost)
	c := p.PlainCopy()
	grads, err := G.Backpropagate(G.Nodes{c.Nodes[3]}, G.Nodes{c.Upstream(3, numbers{10})}, c.Nodes[:1])
	faulttest.Must(t, err)
	tape, err := c.Tape(grads, nil)
	faulttest.Must(t, err)
	all, err := tape.Evaluate(ctx, make([]G.Value, len(p.Nodes)))
	faulttest.Must(t, err)
	wantEqual(t, "10·2·w·x", values.Floats(all[tape.Grads[0]]), numbers{60, 160})
	wantEqual(t, "the label of the square", tape.Nodes[tape.At[2]].Label(), p.Nodes[2].Label())
	wantEqual(t, "the user's x has a gradient", x.Deriv() != nil, false)
}

func TestOnlyTheCostsOwnGradientNodesAreHeld(t *testing.T) {
	cost, x, w := weightedSquares()
	other := G.Must(G.Sum(G.Must(G.Cube(w))))
	_, err := G.Backpropagate(G.Nodes{cost}, G.Nodes{faulttest.Input(x.Graph(), "upstream", 5)}, G.Nodes{x})
	faulttest.Must(t, err)
	_, err = G.Grad(other, w)
	faulttest.Must(t, err)
	p, err := new(graph.Reader).FromGraph(cost, G.Nodes{x, w})
	faulttest.Must(t, err)
	all, err := p.Held.Evaluate(ctx, make([]G.Value, len(p.Nodes)))
	faulttest.Must(t, err)
	wantEqual(t, "the weight", p.Weight, 5)
	wantEqual(t, "5·2·w·x", values.Floats(all[p.Held.Grads[0]]), numbers{30, 80})
	wantEqual(t, "the gradient of w, which is the other cost's", p.Held.Grads[1], graph.None)
}

func TestRandomDrawsAreFrozenBySeed(t *testing.T) {
	const size = 2000
	g := G.NewGraph()
	ones := faulttest.Input(g, "ones", slices.Repeat(numbers{1}, size)...)
	for n, wantMean := range map[*G.Node]float64{
		G.Must(G.Dropout(ones, 0.5)):                                 1,
		G.UniformRandomNode(G.NewGraph(), G.Float64, 2, 4, size):     3,
		G.GaussianRandomNode(G.NewGraph(), G.Float64, 5, 1, size):    5,
		G.BinomialRandomNode(G.NewGraph(), G.Float64, 8, 0.25, size): 2,
	} {
		p := read(t, &graph.Reader{Seed: 1}, n)
		first := result(t, p)
		wantEqual(t, "a second run", slices.Equal(result(t, p), first), true)
		wantEqual(t, "the same seed", slices.Equal(result(t, read(t, &graph.Reader{Seed: 1}, n)), first), true)
		wantEqual(t, "another seed", slices.Equal(result(t, read(t, &graph.Reader{Seed: 2}, n)), first), false)
		var mean float64
		for _, v := range first {
			mean += v / size
		}
		if math.Abs(mean-wantMean) > 0.1 {
			t.Errorf("%s has the mean %v, want %v", n.Name(), mean, wantMean)
		}
	}
}

func TestGorgoniasOpsAreSwitchedAndRunAsCopies(t *testing.T) {
	x := faulttest.Shaped(G.NewGraph(), "x", numbers{1, 2, 5, 9}, 2, 2)
	dropped := G.Must(G.Dropout(x, 0.5))
	wantEqual(t, "Dropout in eval mode", result(t, read(t, &graph.Reader{Training: new(bool)}, dropped)), numbers{1, 2, 5, 9})
	wantEqual(t, "the user's Dropout is in eval mode", adapter.Decode(dropped.Op()).Eval, false)

	y, _, _, norm, err := G.BatchNorm(x, nil, nil, 0.5, 1e-5)
	faulttest.Must(t, err)
	training := true
	result(t, read(t, &graph.Reader{Training: &training}, y))
	mean, _ := norm.Stats()
	wantEqual(t, "the user's running mean", values.Floats(mean), numbers{0, 0})
}

// moded is a user's op that has a mode.
type moded struct {
	*testop.Op
	training bool
}

func (m *moded) SetTraining(training bool) error {
	m.training = training
	return nil
}

func TestAUsersOpIsSwitchedUntilClose(t *testing.T) {
	op := &moded{Op: testop.Scale(1).Bound(1), training: true}
	y := G.Must(G.ApplyOp(op, faulttest.Input(G.NewGraph(), "x", 1, 2)))
	read(t, &graph.Reader{Training: new(bool)}, y)
	wantEqual(t, "training, without SetsModes", op.training, true)

	first := &graph.Reader{Training: new(bool), SetsModes: true}
	second := &graph.Reader{Training: new(bool), SetsModes: true}
	wantEqual(t, "ops that cannot be put back", len(read(t, first, y).Switched), 0)
	read(t, second, y)
	first.Close()
	wantEqual(t, "training, while a reader is open", op.training, false)
	second.Close()
	wantEqual(t, "training, after Close", op.training, true)
}

// scribbler is a user's op that zeroes its operand, and returns what it is told to.
type scribbler struct {
	*testop.Op
	result G.Value
}

func (s scribbler) Do(in ...G.Value) (G.Value, error) {
	G.ZeroValue(in[0])
	return s.result, nil
}

func TestAnOpCannotHarmItsOperandsOrItsReaders(t *testing.T) {
	for _, size := range []int{2, 2000} {
		x := faulttest.Input(G.NewGraph(), "x", slices.Repeat(numbers{1}, size)...)
		misshapen := G.Must(G.ApplyOp(scribbler{testop.Scale(1).Bound(1), G.NewF64(1)}, x))
		_, err := read(t, new(graph.Reader), misshapen).Evaluate(ctx)
		wantError(t, err, graph.ErrMisshapen, "forward pass")
		wantEqual(t, "the user's x", values.Floats(x.Value())[0], 1)
	}
}

func TestEvaluateStopsWithItsContext(t *testing.T) {
	cost, _, _ := weightedSquares()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err := read(t, new(graph.Reader), cost).Evaluate(cancelled)
	wantError(t, err, context.Canceled, "")
}

func TestLimits(t *testing.T) {
	cost, x, _ := weightedSquares() // 5 nodes, with 9 elements
	readWithin := func(limits graph.Limits) error {
		_, err := (&graph.Reader{Limits: limits}).FromGraph(cost, G.Nodes{x})
		return err
	}
	faulttest.Must(t, readWithin(graph.Limits{Nodes: 5, Elements: 9}))
	wantError(t, readWithin(graph.Limits{Nodes: 4}), failure.ErrBadInput, "5 nodes")
	wantError(t, readWithin(graph.Limits{Elements: 8}), failure.ErrBadInput, "9 elements")

	uncalled := func(G.Nodes) (G.Nodes, error) { panic("the model was called") }
	_, err := (&graph.Reader{Limits: graph.Limits{Elements: 1}}).FromModel(uncalled, []G.Value{x.Value()})
	wantError(t, err, failure.ErrBadInput, "2 elements")
}

func TestBadGraphsAreRefused(t *testing.T) {
	cost, x, _ := weightedSquares()
	empty := G.NewScalar(x.Graph(), G.Float64, G.WithName("empty"))
	for text, c := range map[string]struct{ cost, wrt *G.Node }{
		"the cost is nil":     {nil, x},
		"not one number":      {x, x},
		"input 0 is nil":      {cost, nil},
		"the result of an op": {cost, cost},
		"another graph":       {cost, faulttest.Input(G.NewGraph(), "y", 1)},
		"empty has no value":  {cost, empty},
	} {
		_, err := new(graph.Reader).FromGraph(c.cost, G.Nodes{c.wrt})
		wantError(t, err, failure.ErrBadInput, text)
	}
	_, err := new(graph.Reader).FromModel(func(G.Nodes) (G.Nodes, error) { panic("no") }, []G.Value{x.Value()})
	wantError(t, err, failure.ErrCrash, "1 input of this dtype and shape: float64")
}

func TestOneCopyOfDropoutRepeatsItsMask(t *testing.T) {
	ones := faulttest.Input(G.NewGraph(), "ones", slices.Repeat(numbers{1}, 100)...)
	p := read(t, new(graph.Reader), G.Must(G.Dropout(ones, 0.5)))
	want := result(t, p)
	run := p.Nodes[p.Outputs[0]].Func()
	for range 2 {
		got, err := run([]G.Value{values.Clone(ones.Value())})
		faulttest.Must(t, err)
		wantEqual(t, "the result", values.Floats(got), want)
	}
}
