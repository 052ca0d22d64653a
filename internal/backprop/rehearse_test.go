package backprop_test

import (
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/values"
)

func wholeOf(t *testing.T, cost *G.Node, lisp bool, wrt ...*G.Node) *live.Whole {
	t.Helper()
	w, err := live.ReadWhole(new(graph.Reader), cost, wrt, lisp)
	faulttest.Must(t, err)
	return w
}

func rehearse(t *testing.T, w *live.Whole, staging backprop.Staging) *backprop.Rehearsal {
	t.Helper()
	r, err := backprop.Rehearse(background, w, staging)
	faulttest.Must(t, err)
	return r
}

func sumOfSquares(x *G.Node) *G.Node { return G.Must(G.Sum(G.Must(G.Square(x)))) }

func TestARehearsalOfASoundGraph(t *testing.T) {
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		g := G.NewGraph()
		x := faulttest.Input(g, "x", 2, 3)
		unused := faulttest.Input(g, "unused", 1, 1)
		cost := sumOfSquares(G.Must(G.Add(x, G.NewConstant(1.0))))
		r := rehearse(t, wholeOf(t, cost, job.Lisp, x, unused), backprop.Staging{Lisp: job.Lisp})
		steps := 1
		if job.Lisp {
			steps = 2
		}
		if len(r.Steps) != steps {
			t.Fatalf("got %d steps, want %d", len(r.Steps), steps)
		}
		for _, grads := range r.Steps {
			wantValue(t, "2(x + 1)", grads[0], 6, 8)
			if grads[1] != nil {
				t.Errorf("an unused input has the gradient %v", grads[1])
			}
		}
		wantInts(t, "Overwritten", r.Overwritten)
	})
}

func TestIsolationKeepsAnOpFromOverwritingALeaf(t *testing.T) {
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		x := faulttest.Input(G.NewGraph(), "x", 2, 3)
		w := wholeOf(t, sumOfSquares(G.Must(G.ApplyOp(overwriting(), x))), job.Lisp, x)
		const op = 1 // its position, after x

		r := rehearse(t, w, backprop.Staging{Lisp: job.Lisp, Isolated: op})
		wantInts(t, "Overwritten", r.Overwritten, w.Inputs[0])
		wantValue(t, "the user's x", x.Value(), 2, 3)
		if len(r.Steps) != 1 {
			t.Errorf("got %d steps, want none after the leaf is lost", len(r.Steps))
		}

		r = rehearse(t, w, backprop.Staging{Lisp: job.Lisp, Isolated: op + 1})
		wantInts(t, "with the op isolated, Overwritten", r.Overwritten)
	})
}

func TestARehearsalKeepsSetUnlessToldNotTo(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	state := faulttest.Input(g, "state", 5, 7)
	next := G.Must(G.HadamardProd(state, x))
	cost := G.Must(G.Sum(next))
	G.Set(state, next)
	_, err := G.Grad(cost, x)
	faulttest.Must(t, err)
	w := wholeOf(t, cost, false, x)
	with := rehearse(t, w, backprop.Staging{})
	without := rehearse(t, w, backprop.Staging{NoSets: true})
	wantValue(t, "without G.Set, the gradient", without.Steps[0][0], 5, 7)

	faulttest.Run(t, G.NewTapeMachine(g, G.BindDualValues(x)))
	onMachine := faulttest.GradOf(t, x)
	faulttest.Still(t, !values.Same(onMachine, without.Steps[0][0]), "Staging.NoSets")
	wantValue(t, "with G.Set, the gradient", with.Steps[0][0], values.Floats(onMachine)...)
}

// layoutSpy is an op that notes whether its operand is a view.
type layoutSpy struct {
	withDoDiff
	sawView *bool
}

func (s *layoutSpy) Do(in ...G.Value) (G.Value, error) {
	*s.sawView = in[0].(*tensor.Dense).IsMaterializable()
	return values.Clone(in[0]), nil
}

func TestARehearsalKeepsAViewUnlessToldNotTo(t *testing.T) {
	view := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(numbers{1, 2, 3, 4}))
	faulttest.Must(t, view.T())
	x := G.NodeFromAny(G.NewGraph(), view, G.WithName("x"))
	spy := &layoutSpy{withDoDiff{scaled(1), func(G.Nodes) error { return nil }}, new(bool)}
	w := wholeOf(t, sumOfSquares(G.Must(G.ApplyOp(spy, x))), true, x)
	for _, plain := range []bool{false, true} {
		rehearse(t, w, backprop.Staging{Lisp: true, PlainValues: plain})
		if *spy.sawView == plain {
			t.Errorf("with PlainValues %v, the op saw a view: %v", plain, *spy.sawView)
		}
	}
}

// hashSpy returns an op that notes the hash of its operand's node.
func hashSpy(hash *uint32) G.Op {
	return &withDoDiff{scaled(1), func(in G.Nodes) error {
		*hash = in[0].Hashcode()
		return nil
	}}
}

func TestARehearsalKeepsHashesUnlessToldNotTo(t *testing.T) {
	var hash uint32
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	w := wholeOf(t, sumOfSquares(G.Must(G.ApplyOp(hashSpy(&hash), x))), true, x)
	for _, own := range []bool{false, true} {
		rehearse(t, w, backprop.Staging{Lisp: true, OwnHashes: own})
		if (hash == x.Hashcode()) == own {
			t.Errorf("with OwnHashes %v, the hash is %d, and the user's is %d", own, hash, x.Hashcode())
		}
	}
}

func TestASecondStepIsThatOfAPlainLispMachine(t *testing.T) {
	// SoftMax's DoDiff leaves a gradient in the graph, which the second step meets.
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	cost := sumOfSquares(G.Must(G.SoftMax(G.Must(G.Square(x)))))
	w := wholeOf(t, cost, true, x)
	actual := rehearse(t, w, backprop.Staging{Lisp: true})
	ideal := rehearse(t, w, backprop.Staging{Lisp: true, Isolated: len(w.Nodes)})
	for _, grads := range actual.Steps {
		faulttest.Run(t, G.NewLispMachine(g))
		grad := faulttest.GradOf(t, x)
		wantValue(t, "the gradient", grads[0], values.Floats(grad)...)
		G.ZeroValue(grad)
	}
	wantValue(t, "in isolation, the second gradient", ideal.Steps[1][0], values.Floats(ideal.Steps[0][0])...)
}
