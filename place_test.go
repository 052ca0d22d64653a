package gradcheck_test

import (
	"fmt"
	"math"
	"path"
	"runtime"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// thisLine returns the position of its call.
func thisLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", path.Base(file), line)
}

func TestAPanicGivesTheUsersOwnLine(t *testing.T) {
	var want string
	harmless := func(ops_extra.Args) error { return nil }
	panics := func(a ops_extra.Args) error { want = thisLine(); a.Out[len(a.Out)]++; return nil }
	panicsAt := func(float64) float64 { want = thisLine(); panic("boom") }
	for name, model := range map[string]gradcheck.Model{
		"model":            func(in G.Nodes) (G.Nodes, error) { want = thisLine(); return G.Nodes{in[1]}, nil },
		"G.Must":           func(in G.Nodes) (G.Nodes, error) { want = thisLine(); return G.Nodes{G.Must(G.Sum(in[0], 5))}, nil },
		"NewOp's forward":  unary(func(x *G.Node) (*G.Node, error) { return ops_extra.NewOp("op", panics, harmless).Apply(x) }),
		"NewOp's backward": unary(func(x *G.Node) (*G.Node, error) { return ops_extra.NewOp("op", harmless, panics).Apply(x) }),
		"G.Op's forward":   unary(apply(testop.Unary("op", panicsAt, math.Cos))),
		"G.Op's backward":  unary(apply(testop.Unary("op", math.Sin, panicsAt))),
	} {
		for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
			_, err := gradcheck.Check(model, gradcheck.RandomInputs(G.Float64, []int{3}), gradcheck.WithMachine(machine))
			if err == nil || !strings.Contains(err.Error(), "(at "+want+")") {
				t.Errorf("%s on %v: got %v, want a panic at %s", name, machine, err, want)
			}
		}
	}
}
