package graph_test

// Each test here shows a fault of Gorgonia, with none of this package in between. When
// one fails, Gorgonia has changed, and the workaround that it names may be able to go.
// The faults that kill the process cannot be shown, only their causes.

import (
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

type numbers = []float64

// input adds an input to g: a scalar of one number, and otherwise a vector.
func input(g *G.ExprGraph, name string, data ...float64) *G.Node {
	if len(data) == 1 {
		return G.NodeFromAny(g, data[0], G.WithName(name))
	}
	return shaped(g, name, data, len(data))
}

func shaped(g *G.ExprGraph, name string, data numbers, dims ...int) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithShape(dims...), tensor.WithBacking(data)), G.WithName(name))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, m G.VM) {
	t.Helper()
	must(t, m.RunAll())
	must(t, m.Close())
}

func gradOf(t *testing.T, n *G.Node) G.Value {
	t.Helper()
	v, err := n.Grad()
	must(t, err)
	return v
}

// still fails the test unless the fault is there.
func still(t *testing.T, faulty bool, workaround string) {
	t.Helper()
	if !faulty {
		t.Errorf("the fault is gone; see whether %s is still needed", workaround)
	}
}

// stillGives fails the test unless got has the faulty value.
func stillGives(t *testing.T, got G.Value, faulty numbers, workaround string) {
	t.Helper()
	if data := values.Floats(got); !slices.Equal(data, faulty) {
		t.Errorf("got %v, not the faulty %v; see whether %s is still needed", data, faulty, workaround)
	}
}

func TestOpsRunWhereNoCallerCanRecover(t *testing.T) {
	for _, machine := range []func(*G.ExprGraph) G.VM{
		func(g *G.ExprGraph) G.VM { return G.NewTapeMachine(g) },
		func(g *G.ExprGraph) G.VM { return G.NewLispMachine(g) },
	} {
		var stack string
		op := testop.Unary("traced", func(x float64) float64 { stack = string(debug.Stack()); return x }, func(float64) float64 { return 1 })
		run(t, machine(G.Must(op.Apply(input(G.NewGraph(), "x", 1))).Graph()))
		still(t, strings.Contains(stack, "created by gorgonia.org/gorgonia."), "guard.protect")
	}
}

func TestUnnamedInputsMerge(t *testing.T) {
	g := G.NewGraph()
	still(t, input(g, "", 2, 3) == input(g, "", 5, 7), "Hazards.Merged")
}

func TestOpsThatDifferMerge(t *testing.T) {
	x := input(G.NewGraph(), "x", 2, 3)
	still(t, G.Must(G.Dropout(x, 0.1)) == G.Must(G.Dropout(x, 0.9)), "guard.Hashcode")
}

func TestTapeConfusesNodesOfOneHash(t *testing.T) {
	g := G.NewGraph()
	a, b := input(g, "uuvnrb", 2), input(g, "bwsqup", 7)
	if a == b || a.Hashcode() != b.Hashcode() {
		t.Fatal("the names no longer give two nodes of one hash; find two that do")
	}
	difference := G.Must(G.Sub(G.Must(G.Square(a)), G.Must(G.Square(b))))
	run(t, G.NewTapeMachine(g))
	stillGives(t, difference.Value(), numbers{0}, "rig.collides")
}

func TestLogRewritesASoftmaxUnderItsReaders(t *testing.T) {
	p := G.Must(G.SoftMax(input(G.NewGraph(), "x", 1, 2)))
	G.Must(G.Log(p))
	run(t, G.NewTapeMachine(p.Graph(), G.TraceExec()))
	still(t, values.Floats(p.Value())[0] < 0, "Hazards.SharedLog")
}

// oneMinus returns a node 1-x that has a reader. Log rewrites such a node only if the 1
// is Gorgonia's own, so it is taken from inside BinaryXent.
func oneMinus(x *G.Node) *G.Node {
	G.Must(G.BinaryXent(input(x.Graph(), "prediction", 0.7), x))
	all := x.Graph().AllNodes()
	return all[slices.IndexFunc(all, func(n *G.Node) bool { return n.Op() != nil && n.Op().String() == "- false" })]
}

func TestLogRecyclesANodeThatIsStillRead(t *testing.T) {
	difference := oneMinus(input(G.NewGraph(), "x", 0.2))
	G.Must(G.Log(difference))
	still(t, difference.Op() == nil || difference.Op().Arity() != 2, "the error in ancestors")
}

func TestFromKeepsACacheThatARewriteSpoils(t *testing.T) {
	g := G.NewGraph()
	x := input(g, "x", 0.2)
	difference, exp := oneMinus(x), G.Must(G.Exp(x))
	G.Must(G.Sin(exp))
	readsX := func() bool {
		operands := g.From(exp.ID())
		return operands.Next() && operands.Node() == x
	}
	before := readsX()
	G.Must(G.Log(difference))
	still(t, before && !readsX(), "operandsOf")
}

func TestTapeOverwritesValues(t *testing.T) {
	squared := G.Must(G.Square(input(G.NewGraph(), "x", 2, 3)))
	run(t, G.NewTapeMachine(G.Must(G.Add(squared, input(squared.Graph(), "y", 10, 10))).Graph()))
	stillGives(t, squared.Value(), numbers{14, 19}, "rig.keep")
}

func TestRunningAgainAddsToTheGradient(t *testing.T) {
	x := input(G.NewGraph(), "x", 2, 3)
	_, err := G.Grad(G.Must(G.Sum(G.Must(G.Square(x)))), x)
	must(t, err)
	m := G.NewTapeMachine(x.Graph(), G.BindDualValues(x))
	must(t, m.RunAll())
	m.Reset()
	run(t, m)
	stillGives(t, gradOf(t, x), numbers{8, 12}, "the copy in newRig")
}

func TestACloneWritesToTheOriginalsReadTargets(t *testing.T) {
	var target G.Value
	x := input(G.NewGraph(), "x", 2)
	G.Read(G.Must(G.Square(x)), &target)
	run(t, G.NewTapeMachine(x.Graph().Clone().(*G.ExprGraph)))
	still(t, target != nil, "the node-by-node copy in build")
}

func TestMakingAMachineResetsBatchNorm(t *testing.T) {
	g := G.NewGraph()
	_, _, _, op, err := G.BatchNorm(shaped(g, "x", numbers{1, 2, 3, 5}, 2, 2), nil, nil, 0.9, 1e-5)
	must(t, err)
	run(t, G.NewTapeMachine(g))
	mean, _ := op.Stats()
	if values.Floats(mean)[0] == 0 {
		t.Fatal("the run left no statistics")
	}
	must(t, G.NewTapeMachine(g).Close())
	mean, _ = op.Stats()
	stillGives(t, mean, numbers{0, 0}, "hiding SetTraining behind the guard")
}

func TestAGradientOpSharesItsForwardOpsMode(t *testing.T) {
	x := input(G.NewGraph(), "x", 2, 3)
	y := G.Must(G.Dropout(x, 0.5))
	grads, err := G.Grad(G.Must(G.Sum(y)), x)
	must(t, err)
	must(t, grads[0].Op().(G.TrainModeOp).SetTraining(false))
	still(t, strings.Contains(y.Op().String(), "training=false"), "copier")
}

func TestRandomOpsCannotBeRepeated(t *testing.T) {
	g := G.NewGraph()
	ones := slices.Repeat(numbers{1}, 100)
	draw := func(op G.Op, operands ...G.Value) numbers {
		v, err := op.Do(operands...)
		must(t, err)
		return values.Floats(v)
	}
	x := input(g, "x", ones...)
	dropout, noise := G.Must(G.Dropout(x, 0.5)).Op(), G.UniformRandomNode(g, G.Float64, 0, 1, 100).Op()
	first, second := draw(noise), draw(dropout, x.Value())
	still(t, !slices.Equal(second, draw(dropout, x.Value())), "cycle")
	// The clock that seeds a random node may be coarse.
	differs := false
	for try := 0; try < 10000 && !differs; try++ {
		differs = !slices.Equal(first, draw(noise))
	}
	still(t, differs, "drawRandom")
}

func TestGradientOpsInheritTheirForwardOpsSymDiff(t *testing.T) {
	x := input(G.NewGraph(), "x", 2, 3)
	grads, err := G.Grad(G.Must(G.Sum(G.Must(G.SoftMax(x)))), x)
	must(t, err)
	_, claims := grads[0].Op().(G.SDOp)
	still(t, claims, "isGradientOp")
}

func TestSecondBackpropagateGivesTheFirstGradient(t *testing.T) {
	g := G.NewGraph()
	x, one := input(g, "x", 3), input(g, "one", 1)
	shared := G.Must(G.Square(x))
	var grads G.Nodes
	for _, f := range []func(*G.Node) (*G.Node, error){G.Neg, G.Square} {
		var err error
		grads, err = G.Backpropagate(G.Nodes{G.Must(f(shared))}, G.Nodes{one}, G.Nodes{x})
		must(t, err)
	}
	run(t, G.NewTapeMachine(g))
	stillGives(t, grads[0].Value(), numbers{-6}, "sweep, for Gradients,")
}

func TestBackpropagateDropsTheUpstreamOfARepeatedOutput(t *testing.T) {
	g := G.NewGraph()
	x := input(g, "x", 3)
	y := G.Must(G.Neg(x))
	grads, err := G.Backpropagate(G.Nodes{y, y}, G.Nodes{input(g, "a", 1), input(g, "b", 1)}, G.Nodes{x})
	must(t, err)
	run(t, G.NewTapeMachine(g))
	stillGives(t, grads[0].Value(), numbers{-1}, "Program.seeds")
}

func TestBackpropagateRefusesAnUnusedInput(t *testing.T) {
	g := G.NewGraph()
	x := input(g, "x", 3)
	_, err := G.Grad(G.Must(G.Square(x)), x, input(g, "unused", 1))
	still(t, err != nil, "the choice of active inputs in differentiateWith")
}

func TestLispWritesAFileForARootThatIsNoScalar(t *testing.T) {
	t.Chdir(t.TempDir())
	m := G.NewLispMachine(G.Must(G.Square(input(G.NewGraph(), "x", 2, 3))).Graph())
	if m.RunAll() == nil {
		t.Error("the run gave no error")
	}
	_, err := os.Stat("err.dot")
	still(t, err == nil, "rig.addRoot")
}

func TestLispAddsASecondRootToTheCost(t *testing.T) {
	x := input(G.NewGraph(), "x", 3)
	G.Must(G.Square(x))
	G.Must(G.Neg(x))
	run(t, G.NewLispMachine(x.Graph()))
	stillGives(t, gradOf(t, x), numbers{5}, "Hazards.OtherRoots")
}

func TestLispRefusesAnUnusedInput(t *testing.T) {
	t.Chdir(t.TempDir())
	g := G.NewGraph()
	G.Must(G.Square(input(g, "x", 3)))
	input(g, "unused", 1, 2)
	still(t, G.NewLispMachine(g).RunAll() != nil, "leaving out unread leaves in build")
}

func TestScalarOpsCarryTheirDtype(t *testing.T) {
	op := G.Must(G.Exp(G.NewScalar(G.NewGraph(), G.Float32, G.WithName("x")))).Op()
	works := false
	func() {
		defer func() { _ = recover() }()
		_, err := op.Do(G.NewF64(1))
		works = err == nil
	}()
	still(t, !works, "the fallback for an op that WideFunc cannot widen")
}

func TestMatMulMisreadsAView(t *testing.T) {
	g := G.NewGraph()
	view, err := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking(numbers{1, 2, 3, 4, 5, 6})).Slice(nil, G.S(0, 2))
	must(t, err)
	same := G.Must(G.Mul(G.NodeFromAny(g, view, G.WithName("view")), shaped(g, "identity", numbers{1, 0, 0, 1}, 2, 2)))
	run(t, G.NewTapeMachine(g))
	stillGives(t, same.Value(), numbers{1, 2, 3, 4}, "values.View on each leaf")
}
