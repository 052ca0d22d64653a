package graph_test

import (
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Each test here shows a fault of Gorgonia, with none of this package in between. When
// one fails, Gorgonia has changed, and the workaround that it names may be able to go.
// The faults that kill the process cannot be shown, only their causes.

type numbers = []float64

func TestUnnamedInputsMerge(t *testing.T) {
	g := G.NewGraph()
	faulttest.Still(t, faulttest.Input(g, "", 2, 3) == faulttest.Input(g, "", 5, 7), "Hazards.Merged")
}

func TestOpsThatDifferMerge(t *testing.T) {
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	faulttest.Still(t, G.Must(G.Dropout(x, 0.1)) == G.Must(G.Dropout(x, 0.9)), "guard.Hashcode")
}

func TestTapeConfusesNodesOfOneHash(t *testing.T) {
	g := G.NewGraph()
	a, b := faulttest.Input(g, "uuvnrb", 2), faulttest.Input(g, "bwsqup", 7)
	if a == b || a.Hashcode() != b.Hashcode() {
		t.Fatal("the names no longer give two nodes of one hash; find two that do")
	}
	difference := G.Must(G.Sub(G.Must(G.Square(a)), G.Must(G.Square(b))))
	faulttest.Run(t, G.NewTapeMachine(g))
	faulttest.StillGives(t, difference.Value(), numbers{0}, "rig.collides")
}

func TestLogRewritesASoftmaxUnderItsReaders(t *testing.T) {
	p := G.Must(G.SoftMax(faulttest.Input(G.NewGraph(), "x", 1, 2)))
	G.Must(G.Log(p))
	faulttest.Run(t, G.NewTapeMachine(p.Graph(), G.TraceExec()))
	faulttest.Still(t, values.Floats(p.Value())[0] < 0, "Hazards.SharedLog")
}

// oneMinus returns a node 1-x that has a reader. Log rewrites such a node only if the 1
// is Gorgonia's own, so it is taken from inside BinaryXent.
func oneMinus(x *G.Node) *G.Node {
	G.Must(G.BinaryXent(faulttest.Input(x.Graph(), "prediction", 0.7), x))
	all := x.Graph().AllNodes()
	return all[slices.IndexFunc(all, func(n *G.Node) bool { return n.Op() != nil && n.Op().String() == "- false" })]
}

func TestLogRecyclesANodeThatIsStillRead(t *testing.T) {
	difference := oneMinus(faulttest.Input(G.NewGraph(), "x", 0.2))
	G.Must(G.Log(difference))
	faulttest.Still(t, difference.Op() == nil || difference.Op().Arity() != 2, "the error in Ancestors")
}

func TestFromKeepsACacheThatARewriteSpoils(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 0.2)
	difference, exp := oneMinus(x), G.Must(G.Exp(x))
	G.Must(G.Sin(exp))
	readsX := func() bool {
		operands := g.From(exp.ID())
		return operands.Next() && operands.Node() == x
	}
	before := readsX()
	G.Must(G.Log(difference))
	faulttest.Still(t, before && !readsX(), "adapter.Operands")
}

func TestAGradientOpSharesItsForwardOpsMode(t *testing.T) {
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	y := G.Must(G.Dropout(x, 0.5))
	grads, err := G.Grad(G.Must(G.Sum(y)), x)
	faulttest.Must(t, err)
	faulttest.Must(t, grads[0].Op().(G.TrainModeOp).SetTraining(false))
	faulttest.Still(t, strings.Contains(y.Op().String(), "training=false"), "adapter.Copier")
}

func TestRandomOpsCannotBeRepeated(t *testing.T) {
	g := G.NewGraph()
	ones := slices.Repeat(numbers{1}, 100)
	draw := func(op G.Op, operands ...G.Value) numbers {
		v, err := op.Do(operands...)
		faulttest.Must(t, err)
		return values.Floats(v)
	}
	x := faulttest.Input(g, "x", ones...)
	dropout, noise := G.Must(G.Dropout(x, 0.5)).Op(), G.UniformRandomNode(g, G.Float64, 0, 1, 100).Op()
	first, second := draw(noise), draw(dropout, x.Value())
	faulttest.Still(t, !slices.Equal(second, draw(dropout, x.Value())), "cycle")
	// The clock that seeds a random node may be coarse.
	differs := false
	for try := 0; try < 10000 && !differs; try++ {
		differs = !slices.Equal(first, draw(noise))
	}
	faulttest.Still(t, differs, "drawRandom")
}

func TestGradientOpsInheritTheirForwardOpsSymDiff(t *testing.T) {
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	grads, err := G.Grad(G.Must(G.Sum(G.Must(G.SoftMax(x)))), x)
	faulttest.Must(t, err)
	_, claims := grads[0].Op().(G.SDOp)
	faulttest.Still(t, claims, "adapter.IsGradientOp")
}

func TestLispAddsASecondRootToTheCost(t *testing.T) {
	x := faulttest.Input(G.NewGraph(), "x", 3)
	G.Must(G.Square(x))
	G.Must(G.Neg(x))
	faulttest.Run(t, G.NewLispMachine(x.Graph()))
	faulttest.StillGives(t, faulttest.GradOf(t, x), numbers{5}, "Wiring.OtherRoots")
}

func TestScalarOpsCarryTheirDtype(t *testing.T) {
	op := G.Must(G.Exp(G.NewScalar(G.NewGraph(), G.Float32, G.WithName("x")))).Op()
	works := false
	func() {
		defer func() { _ = recover() }()
		_, err := op.Do(G.NewF64(1))
		works = err == nil
	}()
	faulttest.Still(t, !works, "the fallback for an op that WideFunc cannot widen")
}

func TestMatMulMisreadsAView(t *testing.T) {
	g := G.NewGraph()
	view, err := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking(numbers{1, 2, 3, 4, 5, 6})).Slice(nil, G.S(0, 2))
	faulttest.Must(t, err)
	same := G.Must(G.Mul(G.NodeFromAny(g, view, G.WithName("view")), faulttest.Shaped(g, "identity", numbers{1, 0, 0, 1}, 2, 2)))
	faulttest.Run(t, G.NewTapeMachine(g))
	faulttest.StillGives(t, same.Value(), numbers{1, 2, 3, 4}, "values.View on each leaf")
}
