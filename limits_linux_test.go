//go:build !race

package gradcheck_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

// Any of the values in the graph of many elements would end a process that has so little memory.
func TestAGraphPastTheLimitsIsRefusedUnderACapOnMemory(t *testing.T) {
	const capped = "GRADCHECK_TEST_CAPPED"
	if os.Getenv(capped) == "" {
		child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), capped+"=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	must(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: 512 << 20, Max: 512 << 20}))
	outer := func(x, y *G.Node) (*G.Node, error) { return G.Sum(G.Must(G.Tanh(G.Must(G.Mul(x, y))))) }
	column, row := tape64.wave(0, 100_000, 1), tape64.wave(0, 1, 100_000)
	_, err := gradcheck.Check(binary(outer), []G.Value{column, row})
	wantError(t, err, gradcheck.ErrBadInput, "elements", "WithLimits")

	g := G.NewGraph()
	x, y := G.NodeFromAny(g, column, G.WithName("x")), G.NodeFromAny(g, row, G.WithName("y"))
	cost := G.Must(outer(x, y))
	grad(t, cost, x, y)
	_, err = gradcheck.CheckGraph(cost, G.Nodes{x, y})
	wantError(t, err, gradcheck.ErrBadInput, "elements", "WithLimits")

	g = G.NewGraph()
	for i := range 50_001 {
		x = G.NewScalar(g, G.Float64, G.WithName(fmt.Sprint("x", i)), G.WithValue(1.0))
	}
	_, err = gradcheck.CheckGraph(G.Must(G.Exp(x)), G.Nodes{x})
	wantError(t, err, gradcheck.ErrBadInput, "nodes", "WithLimits")
}
