package gradcheck_test

import (
	"errors"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var minusInf = math.Inf(-1)

// notFinite lists graphs of w and a batch x that are sound until x takes some values.
var notFinite = []struct {
	name    string
	f       func(m *mistake, x *G.Node) *G.Node
	x       numbers
	forward bool
	words   []string
}{
	{"a NaN in the batch", scaledBy, numbers{1, 1, math.NaN(), 1}, true, []string{"x holds NaN at [1 0]"}},
	{"the root of a negative number", func(m *mistake, x *G.Node) *G.Node { return G.Must(G.Tanh(G.Must(G.Sqrt(scaledBy(m, x))))) },
		numbers{1, -5, 1, 1}, true, []string{"G.Sqrt", "gives NaN at [0 1] in the forward pass", "is -1 there"}},
	{"an overflow that a product spreads", func(m *mistake, x *G.Node) *G.Node { return G.Must(G.Sin(G.Must(G.Mul(G.Must(G.Exp(x)), m.w)))) },
		numbers{1, 1, 1, 1000}, true, []string{"G.Exp", "gives +Inf at [1 1]", "operand 0, x, is 1000 there"}},
	{"a fault behind a mask", func(m *mistake, x *G.Node) *G.Node {
		logits := G.Must(G.Add(m.input("mask", minusInf, 0, 0, 0), G.Must(G.Log(scaledBy(m, x)))))
		return G.Must(ops_extra.SoftMax(logits, 1))
	}, numbers{1, 1, 1, -1}, true, []string{"G.Log", "gives NaN at [1 1]"}},
	{"a mask times 0", func(m *mistake, x *G.Node) *G.Node {
		return G.Must(G.Tanh(G.Must(G.HadamardProd(G.Must(G.Add(m.w, x)), m.input("labels", 1, 1, 0, 1)))))
	}, numbers{minusInf, 0, minusInf, 0}, true, []string{"G.HadamardProd", "gives NaN at [1 0]", "is -Inf there", "labels, is 0 there"}},
	{"the slope of a root at 0", func(m *mistake, x *G.Node) *G.Node { return G.Must(G.Exp(G.Must(G.Sqrt(scaledBy(m, x))))) },
		numbers{1, 1, 0, 1}, false, []string{"gradient of op sqrt", "+Inf at [1 0] in the backward pass", "is 0 there", "upstream gradient is 2 there"}},
	{"an overflow that the forward pass absorbs", func(m *mistake, x *G.Node) *G.Node { return G.Must(G.Inverse(G.Must(G.Exp(scaledBy(m, x))))) },
		numbers{1e4, 1, 1, 1}, false, []string{"backward pass", "Before that, op exp", "+Inf at [0 0]", "is 1000 there"}},
	{"a user's gradient", func(m *mistake, x *G.Node) *G.Node {
		return G.Must(testop.Unary("fragile", math.Sin, func(x float64) float64 { return math.Cos(x) * x / x }).Apply(scaledBy(m, x)))
	}, numbers{1, 0, 1, 1}, false, []string{"gradient of op fragile", "NaN at [0 1] in the backward pass"}},
}

func scaledBy(m *mistake, x *G.Node) *G.Node { return G.Must(G.HadamardProd(m.w, x)) }

func TestWatchTracesWhatIsNotFinite(t *testing.T) {
	for _, c := range notFinite {
		t.Run(c.name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				m := newMistake(s.machine, func(m *mistake) {
					x := m.input("x", 1, 1, 1, 1)
					m.cost = sumOfSquares(c.f(m, x))
					m.loop = func(step int) error {
						if step == 3 { // which is not checked
							must(t, G.Let(x, tape64.value(c.x, 2, 2)))
						}
						return m.run()
					}
				})
				m.differentiate(t)
				step, err := m.train(t, gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(0)), m.cost), 3)
				if step != 3 || !errors.Is(err, gradcheck.ErrNotFinite) || errors.Is(err, gradcheck.ErrWrongGradient) {
					t.Fatalf("want step 3 to be refused, got step %d: %v", step, err)
				}
				t.Log(err)
				wantWords(t, err.Error(), append(c.words, "step 3", "gradient of w")...)
			})
		})
	}
}

func TestAnyCheckTracesWhatIsNotFinite(t *testing.T) {
	for _, c := range notFinite {
		t.Run(c.name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				m := newMistake(s.machine, func(m *mistake) { m.cost = sumOfSquares(c.f(m, m.input("x", c.x...))) })
				r, err := gradcheck.CheckGraph(m.cost, m.learnables, s.with()...)
				if !c.forward {
					must(t, err)
					wantWords(t, r.String(), c.words...)
					return
				}
				if wantError(t, err, gradcheck.ErrBadInput, c.words...); !errors.Is(err, gradcheck.ErrNotFinite) {
					t.Errorf("%v is not ErrNotFinite", err)
				}
			})
		})
	}
}

func TestWatchTellsOfANaNThatAnEarlierRunLeft(t *testing.T) {
	var x *G.Node
	m := newMistake(gradcheck.Tape, func(m *mistake) { x = m.input("x", math.NaN(), 1, 1, 1); m.cost = sumOfSquares(scaledBy(m, x)) })
	m.differentiate(t)
	w := m.watch()
	_, _ = m.train(t, w, 1)
	must(t, G.Let(x, tape64.wave(0, 2, 2)))
	_, err := m.train(t, w, 1)
	wantWords(t, err.Error(), "earlier run", "G.ZeroValue")
	clear(m.gradient())
	_, err = m.train(t, w, 1)
	wantVerdict(t, pass, w.Report(), err)
}

func TestAMaskIsNoFault(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		model := binary(func(x, mask *G.Node) (*G.Node, error) { return ops_extra.SoftMax(G.Must(G.Add(x, mask)), 1) })
		r, err := gradcheck.Check(model, []G.Value{s.wave(0, 2, 3), s.value(numbers{0, 0, minusInf, 0, minusInf, 0}, 2, 3)}, s.with()...)
		if must(t, err); r.Inputs[0].Verdict != pass || r.Verdict == fail {
			t.Errorf("got\n%v", r)
		}
	})
}
