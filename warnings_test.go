package gradcheck_test

import (
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// wantWarning checks that a report has one warning, or none if there are no words.
func wantWarning(t *testing.T, r *gradcheck.Report, words ...string) {
	t.Helper()
	if len(r.Warnings) != min(len(words), 1) {
		t.Fatalf("want a warning with the words %q and no other, got\n%v", words, r)
	}
	wantWords(t, strings.Join(r.Warnings, ""), words...)
}

func TestWarningsOnAPass(t *testing.T) {
	unnamed := func(x *G.Node, phase int) *G.Node {
		return G.NewMatrix(x.Graph(), x.Dtype(), G.WithShape(2, 3), G.WithValue(setting{dtype: x.Dtype()}.wave(phase, 2, 3)))
	}
	times := func(a, b *G.Node) *G.Node { return G.Must(G.HadamardProd(a, b)) }
	for _, c := range []struct {
		name  string
		build func(w *G.Node) *G.Node
		words []string
	}{
		{"a learnable that is not used", func(w *G.Node) *G.Node {
			return setting{dtype: w.Dtype()}.variable(w.Graph(), "other", 2)
		}, []string{"does not depend on weights"}},
		{"a learnable behind StopGradient", func(w *G.Node) *G.Node { return G.Must(ops_extra.StopGradient(w)) }, []string{"weights", "would not change"}},
		{"dead units", func(w *G.Node) *G.Node { return G.Must(ops_extra.Relu(G.Must(G.Neg(w)))) }, []string{"weights", "all zeros"}},
		{"some live units", func(w *G.Node) *G.Node { return G.Must(ops_extra.Relu(G.Must(G.Log(w)))) }, nil},
		{"two unnamed inputs", func(w *G.Node) *G.Node { return times(times(w, unnamed(w, 1)), unnamed(w, 2)) }, []string{"merged", "G.WithName"}},
		{"one unnamed input", func(w *G.Node) *G.Node { return times(w, unnamed(w, 1)) }, []string{"may have merged"}},
		{"two inputs of one name", func(w *G.Node) *G.Node {
			s := setting{dtype: w.Dtype()}
			return times(times(w, s.variable(w.Graph(), "bias", 2, 3)), s.variable(w.Graph(), "bias", 2, 3))
		}, []string{"bias", "merged"}},
		{"one input read twice", func(w *G.Node) *G.Node { return times(w, w) }, nil},
		{"one constant used twice", func(w *G.Node) *G.Node {
			two := func() *G.Node { return G.NewConstant(setting{dtype: w.Dtype()}.value(numbers{2})) }
			return G.Must(G.Add(G.Must(G.Mul(w, two())), two()))
		}, nil},
		{"the Log of a softmax that has another reader", func(w *G.Node) *G.Node {
			p := G.Must(G.SoftMax(w))
			return times(p, G.Must(G.Log(p)))
		}, []string{"SoftMax", "G.Log"}},
		{"the Log of a softmax alone", func(w *G.Node) *G.Node { return G.Must(G.Log(G.Must(G.SoftMax(w)))) }, nil},
		{"a softmax with two readers", func(w *G.Node) *G.Node { p := G.Must(G.SoftMax(w)); return times(p, G.Must(G.Sin(p))) }, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				w := s.variable(G.NewGraph(), "weights", 2, 3)
				cost := G.Must(G.Sum(G.Must(G.Sin(c.build(w)))))
				r := s.checkGraph(t, pass, cost, G.Nodes{w})
				if s.machine == gradcheck.Lisp && strings.Contains(c.name, "softmax") {
					wantWords(t, r.Warnings[len(r.Warnings)-1], "only the first step")
					r.Warnings = r.Warnings[:len(r.Warnings)-1]
				}
				wantWarning(t, r, c.words...)
				// Gradient nodes must neither hide a warning nor raise one.
				if _, err := G.Grad(cost, w); err == nil && s.machine == gradcheck.Tape {
					wantWarning(t, s.checkGraph(t, pass, cost, G.Nodes{w}), c.words...)
				}
			})
		})
	}
}

func TestWarningForARewrittenSoftmaxThatIsReadElsewhere(t *testing.T) {
	// The predictions are read after the cost was made, and the graph is differentiated.
	for name, reader := range map[string]func(p *G.Node){
		"by Read":     func(p *G.Node) { G.Read(p, new(G.Value)) },
		"by a metric": func(p *G.Node) { G.Must(G.Max(p, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := tape64.variable(G.NewGraph(), "w", 2, 3)
			p := G.Must(G.SoftMax(w))
			cost := sumOfSquares(G.Must(G.Log(p)))
			reader(p)
			wantWarning(t, tape64.checkGraph(t, pass, cost, G.Nodes{w}), "G.Log")
			grad(t, cost, w)
			wantWarning(t, tape64.checkGraph(t, pass, cost, G.Nodes{w}), "G.Log")
		})
	}
}

func TestWarningsComeWithAFailToo(t *testing.T) {
	wantWarning(t, tape64.check(t, fail, unary(doubled), tape64.waves(2, 3)), "does not depend on input1")
}

func TestWarningForAMachineWhoseForwardDiffers(t *testing.T) {
	// The op shifts its operand under a later reader. That changes no slope.
	shifting := misbehaving{testop.Scale(1).Bound(1), func(x G.Value) (G.Value, error) {
		defer values.AddTo(x, numbers{1})
		return values.Clone(x), nil
	}}
	model := unary(G.Neg, func(x *G.Node) (*G.Node, error) { return G.Add(G.Must(G.ApplyOp(shifting, x)), x) })
	everywhere(t, func(t *testing.T, s setting) {
		wantWarning(t, s.check(t, pass, model, s.waves(1, 3)), "forward value", "op by op")
	})
}

func TestWarningForAGraphTrainedOnTheLispMachine(t *testing.T) {
	n := newNet(lisp64).compile(t)
	wantNoWarning(t, tape64.checkGraph(t, pass, n.cost, n.learnables))
	n.step(t, func() {})
	wantWarning(t, tape64.checkGraph(t, pass, n.cost, n.learnables), "WithMachine(Lisp)")
	wantNoWarning(t, n.want(t, pass))
}

func TestWarningForASecondRootOnTheLispMachine(t *testing.T) {
	n := newNet(lisp64)
	G.WithName("metric")(G.Must(G.Sum(n.learnables[0])))
	wantWarning(t, n.want(t, pass), "second root", "metric")
	wantNoWarning(t, tape64.checkGraph(t, pass, n.cost, n.learnables))
}
