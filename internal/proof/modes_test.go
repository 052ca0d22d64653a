package proof

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// modal is a struct value that keeps its mode behind a pointer. It doubles its operand in
// training, and passes it on otherwise.
type modal struct {
	*testop.Op
	training *atomic.Bool
}

func (m modal) SetTraining(training bool) error {
	m.training.Store(training)
	return nil
}

// newModal returns one that claims some slope in eval mode.
func newModal(training bool, evalSlope float64) modal {
	m := modal{training: new(atomic.Bool)}
	m.training.Store(training)
	inTraining := func(float64) bool { return m.training.Load() }
	m.Op = testop.Unary("modal", when(inTraining, scaledBy(2, identity), identity), when(inTraining, level(2), level(evalSlope))).Bound(1)
	return m
}

func costOf(op G.Op) (*G.Node, G.Nodes) {
	x := G.NodeFromAny(G.NewGraph(), value(f64, ordinary), G.WithName("x"))
	return must(chain(G.Square, sum)(must(G.ApplyOp(op, x)))), G.Nodes{x}
}

// speaksOfMode reports whether r has a warning or a note on the mode of a modal op.
func speaksOfMode(r *gradcheck.Report) bool {
	return slices.ContainsFunc(slices.Concat(r.Warnings, r.Notes), func(s string) bool {
		return strings.Contains(s, "modal") && strings.Contains(s, "mode")
	})
}

// An op that is wrong only in eval mode shows which mode a check used.
var verdictInMode = map[bool]gradcheck.Verdict{true: gradcheck.Pass, false: gradcheck.Fail}

func TestAnOpsModeIsKeptOrTheReportSaysSo(t *testing.T) {
	for name, wrap := range map[string]func(modal) G.Op{"value": func(m modal) G.Op { return m }, "pointer": func(m modal) G.Op { return &m }} {
		for _, own := range []bool{true, false} {
			for evalSlope, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 2: verdictInMode[!own]} {
				m := newModal(own, evalSlope)
				cost, wrt := costOf(wrap(m))
				r, err := gradcheck.CheckGraph(cost, wrt, gradcheck.WithTraining(!own))
				if err != nil || r.Verdict != want {
					t.Fatalf("%s, training %v, slope %v in eval mode: want %v, got:\n%v %v", name, !own, evalSlope, want, r, err)
				}
				if m.training.Load() != own && !speaksOfMode(r) {
					t.Errorf("%s: training went from %v to %v, and the report does not say so:\n%v", name, own, !own, r)
				}
			}
		}
	}
}

func TestTwoChecksAtOnceInDifferentModes(t *testing.T) {
	for range 10 {
		m := newModal(true, 2)
		cost, wrt := costOf(m)
		var told atomic.Bool
		var wg sync.WaitGroup
		for training, want := range verdictInMode {
			wg.Add(1)
			go func() {
				defer wg.Done()
				r, err := gradcheck.CheckGraph(cost, wrt, gradcheck.WithTraining(training))
				if err != nil || r.Verdict != want {
					t.Errorf("training %v: want %v, got:\n%v %v", training, want, r, err)
				} else if speaksOfMode(r) {
					told.Store(true)
				}
			}()
		}
		if wg.Wait(); !m.training.Load() && !told.Load() {
			t.Fatal("the op is left in eval mode, and neither report says so")
		}
	}
}
