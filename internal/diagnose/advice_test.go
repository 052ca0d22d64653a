package diagnose_test

import (
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// The audit's test sees that every wrong op gets advice. This one follows the advice
// that is more than the name of a replacement, or that depends on the case.
func TestFollowingTheAdviceMendsTheFault(t *testing.T) {
	type binary = func(a, b *G.Node) (*G.Node, error)
	counting := func(shape ...int) G.Value {
		data := make([]float64, tensor.Shape(shape).TotalSize())
		for i := range data {
			data[i] = float64(i) + 1.5
		}
		return gradcheck.NewTensor(data, shape...)
	}
	scalar := gradcheck.NewTensor(0.7)
	spread := func(a, b *G.Node) (*G.Node, error) { return G.Add(a, G.Must(ops_extra.BroadcastTo(b, a.Shape()))) }
	for _, c := range []struct {
		advice         string
		machine        gradcheck.Machine
		a, b           G.Value
		faulty, mended binary
	}{
		{"ops_extra.Reshape", gradcheck.Lisp, counting(2), counting(1, 2),
			func(a, b *G.Node) (*G.Node, error) { return G.Add(a, G.Must(G.Ravel(b))) },
			func(a, b *G.Node) (*G.Node, error) { return G.Add(a, G.Must(ops_extra.Reshape(b, a.Shape()))) }},
		{"ops_extra.BroadcastTo on the scalar", gradcheck.Lisp, counting(2), scalar, G.Add, spread},
		{"Use ops_extra.BroadcastTo", gradcheck.Tape, counting(1, 2, 3, 2), counting(1, 2, 1, 2),
			func(a, b *G.Node) (*G.Node, error) { return G.BroadcastAdd(a, b, nil, []byte{2}) }, spread},
		{"or scalars", gradcheck.Lisp, counting(1), counting(1), G.HadamardDiv,
			func(a, b *G.Node) (*G.Node, error) { return G.HadamardDiv(G.Must(G.Sum(a)), G.Must(G.Sum(b))) }},
		{"Use G.Slice", gradcheck.Tape, counting(2), scalar,
			func(a, b *G.Node) (*G.Node, error) { return G.At(a, 1) },
			func(a, b *G.Node) (*G.Node, error) { return G.Slice(a, G.S(1)) }},
	} {
		t.Run(c.advice, func(t *testing.T) {
			// b is an output too, which gives it a second reader.
			model := func(f binary) gradcheck.Model {
				return func(in G.Nodes) (G.Nodes, error) {
					y, err := f(in[0], in[1])
					return G.Nodes{y, in[1]}, err
				}
			}
			inputs, machine := []G.Value{c.a, c.b}, gradcheck.WithMachine(c.machine)
			report, err := gradcheck.Check(model(c.faulty), inputs, machine)
			if err != nil {
				t.Fatal(err)
			}
			if len(report.Culprits) != 1 || !strings.Contains(report.Culprits[0].Advice, c.advice) {
				t.Errorf("want one culprit with that advice, got:\n%v", report)
			}
			gradcheck.Assert(t, model(c.mended), inputs, machine)
		})
	}
}
