package backprop_test

// Each test here shows a fault of Gorgonia, with none of this package in between. When
// one fails, Gorgonia has changed, and the workaround that it names may be able to go.
// The faults that kill the process cannot be shown, only their causes.

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

type numbers = []float64

func TestOpsRunWhereNoCallerCanRecover(t *testing.T) {
	for _, machine := range []func(*G.ExprGraph) G.VM{
		func(g *G.ExprGraph) G.VM { return G.NewTapeMachine(g) },
		func(g *G.ExprGraph) G.VM { return G.NewLispMachine(g) },
	} {
		var stack string
		noteStack := func(x float64) float64 {
			stack = string(debug.Stack())
			return x
		}
		op := testop.Unary("traced", noteStack, func(float64) float64 { return 1 })
		faulttest.Run(t, machine(G.Must(op.Apply(faulttest.Input(G.NewGraph(), "x", 1))).Graph()))
		faulttest.Still(t, strings.Contains(stack, "created by gorgonia.org/gorgonia."), "guard.protect")
	}
}

func TestTapeOverwritesValues(t *testing.T) {
	squared := G.Must(G.Square(faulttest.Input(G.NewGraph(), "x", 2, 3)))
	faulttest.Run(t, G.NewTapeMachine(G.Must(G.Add(squared, faulttest.Input(squared.Graph(), "y", 10, 10))).Graph()))
	faulttest.StillGives(t, squared.Value(), numbers{14, 19}, "rig.record")
}

func TestRunningAgainAddsToTheGradient(t *testing.T) {
	x := faulttest.Input(G.NewGraph(), "x", 2, 3)
	_, err := G.Grad(G.Must(G.Sum(G.Must(G.Square(x)))), x)
	faulttest.Must(t, err)
	m := G.NewTapeMachine(x.Graph(), G.BindDualValues(x))
	faulttest.Must(t, m.RunAll())
	m.Reset()
	faulttest.Run(t, m)
	faulttest.StillGives(t, faulttest.GradOf(t, x), numbers{8, 12}, "the copy in newRig")
}

func TestACloneWritesToTheOriginalsReadTargets(t *testing.T) {
	var target G.Value
	x := faulttest.Input(G.NewGraph(), "x", 2)
	G.Read(G.Must(G.Square(x)), &target)
	faulttest.Run(t, G.NewTapeMachine(x.Graph().Clone().(*G.ExprGraph)))
	faulttest.Still(t, target != nil, "the node-by-node copy in rig.copyNodes")
}

func TestMakingAMachineResetsBatchNorm(t *testing.T) {
	g := G.NewGraph()
	_, _, _, op, err := G.BatchNorm(faulttest.Shaped(g, "x", numbers{1, 2, 3, 5}, 2, 2), nil, nil, 0.9, 1e-5)
	faulttest.Must(t, err)
	faulttest.Run(t, G.NewTapeMachine(g))
	mean, _ := op.Stats()
	if values.Floats(mean)[0] == 0 {
		t.Fatal("the run left no statistics")
	}
	faulttest.Must(t, G.NewTapeMachine(g).Close())
	mean, _ = op.Stats()
	faulttest.StillGives(t, mean, numbers{0, 0}, "hiding SetTraining behind the guard")
}

func TestSecondBackpropagateGivesTheFirstGradient(t *testing.T) {
	g := G.NewGraph()
	x, one := faulttest.Input(g, "x", 3), faulttest.Input(g, "one", 1)
	shared := G.Must(G.Square(x))
	var grads G.Nodes
	for _, f := range []func(*G.Node) (*G.Node, error){G.Neg, G.Square} {
		var err error
		grads, err = G.Backpropagate(G.Nodes{G.Must(f(shared))}, G.Nodes{one}, G.Nodes{x})
		faulttest.Must(t, err)
	}
	faulttest.Run(t, G.NewTapeMachine(g))
	faulttest.StillGives(t, grads[0].Value(), numbers{-6}, "sweep, for Gradients,")
}

func TestBackpropagateDropsTheUpstreamOfARepeatedOutput(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 3)
	y := G.Must(G.Neg(x))
	grads, err := G.Backpropagate(G.Nodes{y, y}, G.Nodes{faulttest.Input(g, "a", 1), faulttest.Input(g, "b", 1)}, G.Nodes{x})
	faulttest.Must(t, err)
	faulttest.Run(t, G.NewTapeMachine(g))
	faulttest.StillGives(t, grads[0].Value(), numbers{-1}, "seedsOf")
}

func TestBackpropagateRefusesAnUnusedInput(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 3)
	_, err := G.Grad(G.Must(G.Square(x)), x, faulttest.Input(g, "unused", 1))
	faulttest.Still(t, err != nil, "the choice of active inputs in differentiateWith")
}

func TestLispWritesAFileForARootThatIsNoScalar(t *testing.T) {
	scoped.Chdir(t, t.TempDir())
	m := G.NewLispMachine(G.Must(G.Square(faulttest.Input(G.NewGraph(), "x", 2, 3))).Graph())
	if m.RunAll() == nil {
		t.Error("the run gave no error")
	}
	_, err := os.Stat("err.dot")
	faulttest.Still(t, err == nil, "rig.addRoot")
}

func TestLispRefusesAnUnusedInput(t *testing.T) {
	scoped.Chdir(t, t.TempDir())
	g := G.NewGraph()
	G.Must(G.Square(faulttest.Input(g, "x", 3)))
	faulttest.Input(g, "unused", 1, 2)
	faulttest.Still(t, G.NewLispMachine(g).RunAll() != nil, "leaving out unread leaves in rig.copyNodes")
}
