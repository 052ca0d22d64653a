package live_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNodes(t *testing.T, what string, got G.Nodes, want ...*G.Node) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, G.Nodes(want))
	}
}

// network is Σ tanh(tanh(x·w1)·w2)·w3, before G.Grad.
type network struct {
	g             *G.ExprGraph
	x, w1, w2, w3 *G.Node
	hidden, cost  *G.Node
}

func newNetwork() network {
	n := network{g: G.NewGraph()}
	matrix := func(name string) *G.Node {
		value := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{0.1, 0.2, 0.3, 0.4}))
		return G.NodeFromAny(n.g, value, G.WithName(name))
	}
	n.x = matrix("x")
	n.w1 = matrix("w1")
	n.w2 = matrix("w2")
	n.w3 = matrix("w3")
	first := G.Must(G.Tanh(G.Must(G.Mul(n.x, n.w1))))
	n.hidden = G.Must(G.Tanh(G.Must(G.Mul(first, n.w2))))
	n.cost = G.Must(G.Sum(G.Must(G.Mul(n.hidden, n.w3))))
	return n
}

func (n network) weights() G.Nodes { return G.Nodes{n.w1, n.w2, n.w3} }

func (n network) differentiate(t *testing.T, wrt ...*G.Node) {
	t.Helper()
	_, err := G.Grad(n.cost, wrt...)
	ok(t, err)
}

func (n network) program(t *testing.T) *graph.Program {
	t.Helper()
	p, err := new(graph.Reader).FromGraph(n.cost, n.weights())
	ok(t, err)
	return p
}

func (n network) wiring(t *testing.T, lisp bool) live.Wiring {
	t.Helper()
	return live.WiringOf(n.program(t), n.cost, n.weights(), lisp)
}

func TestTheCostAndTheLearnablesAreThoseGivenToGrad(t *testing.T) {
	n := newNetwork()
	G.Must(G.Mean(n.hidden)) // a metric
	n.differentiate(t, n.w2, n.w3)
	wantNodes(t, "Costs", live.Costs(G.Nodes{n.w2, n.w3}, 0), n.cost)
	wantNodes(t, "Learnables", live.Learnables(n.cost), n.w2, n.w3)
	wantNodes(t, "Trained", live.Trained(n.cost), n.w2, n.w3)
}

func TestTheMachineShowsOnlyOnceItIsChosen(t *testing.T) {
	n := newNetwork()
	if _, known := live.TrainsOnLisp(n.cost, n.weights()); known {
		t.Error("a new graph shows a machine")
	}
	ok(t, G.NewLispMachine(n.g).RunAll())
	if lisp, known := live.TrainsOnLisp(n.cost, n.weights()); !lisp || !known {
		t.Errorf("after a run of the LispMachine, got %v, %v", lisp, known)
	}
	n = newNetwork()
	n.differentiate(t, n.weights()...)
	if lisp, known := live.TrainsOnLisp(n.cost, n.weights()); lisp || !known {
		t.Errorf("after G.Grad, got %v, %v", lisp, known)
	}
}

func TestWiringOnTheTapeMachine(t *testing.T) {
	n := newNetwork()
	n.differentiate(t, n.w1, n.w3)
	wantNodes(t, "Omitted", n.wiring(t, false).Omitted, n.w2)

	ok(t, G.NewTapeMachine(n.g.SubgraphRoots(n.cost)).RunAll())
	wantNodes(t, "Unrun after the cost alone", n.wiring(t, false).Unrun, n.w1, n.w3)

	ok(t, G.NewTapeMachine(n.g).RunAll())
	wantNodes(t, "Unrun after the whole graph", n.wiring(t, false).Unrun)
}

func TestAMetricIsASecondRootOnlyOnTheLispMachine(t *testing.T) {
	n := newNetwork()
	G.Must(G.Sum(n.x)) // no weight changes this one
	wantNodes(t, "with no metric", n.wiring(t, true).OtherRoots)
	metric := G.Must(G.Sum(n.hidden))
	wantNodes(t, "on the LispMachine", n.wiring(t, true).OtherRoots, metric)
	wantNodes(t, "on the TapeMachine", n.wiring(t, false).OtherRoots)
}

func TestOnlyLayersAtAnEndLookFrozen(t *testing.T) {
	n := newNetwork()
	if !live.LooksFrozen(n.cost, G.Nodes{n.w1}, G.Nodes{n.w2, n.w3}) {
		t.Error("the first layer does not look frozen")
	}
	if live.LooksFrozen(n.cost, G.Nodes{n.w2}, G.Nodes{n.w1, n.w3}) {
		t.Error("a layer between two trained ones looks frozen")
	}
}

func TestAGraphIsSuspectIfARunMayOverwriteAWeight(t *testing.T) {
	n := newNetwork()
	if live.Suspect(n.program(t), false) {
		t.Error("an ordinary graph is suspect")
	}
	G.Must(G.Exp(G.Must(G.Ravel(n.w1)))) // Exp works in place, on a view of w1
	if !live.Suspect(n.program(t), false) {
		t.Error("a metric on a view of a weight is not suspect")
	}
}

func TestTheStampChangesWithTheNodesAndNotWithARun(t *testing.T) {
	n := newNetwork()
	before := live.StampOf(n.g)
	ok(t, G.NewTapeMachine(n.g).RunAll())
	if live.StampOf(n.g) != before {
		t.Error("a run changed the stamp")
	}
	G.Must(G.Neg(n.cost))
	if live.StampOf(n.g) == before {
		t.Error("a new node left the stamp as it was")
	}
}

func TestTheModesFollowTheLastMachine(t *testing.T) {
	n := newNetwork()
	dropped := G.Must(G.Dropout(n.hidden, 0.5))
	positions := live.OpsWithModes(n.g)
	ok(t, G.NewTapeMachine(n.g, G.EvalMode()).RunAll())
	if got := live.ModesOf(n.g, positions); got != (live.Modes{Eval: 1}) {
		t.Errorf("in eval mode, got %+v", got)
	}
	wantNodes(t, "InEvalMode", live.InEvalMode(n.g), dropped)
	ok(t, G.NewTapeMachine(n.g).RunAll())
	if got := live.ModesOf(n.g, positions); got != (live.Modes{Training: 1}) {
		t.Errorf("in train mode, got %+v", got)
	}
}
