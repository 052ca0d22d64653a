package diagnose_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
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

func TestAdviceOffersRepairFirst(t *testing.T) {
	report, err := gradcheck.Check(gradcheck.Unary(G.Log2), []G.Value{gradcheck.NewTensor([]float64{1, 2})})
	if err != nil || len(report.Culprits) != 1 {
		t.Fatal(report, err)
	}
	if before, _, found := strings.Cut(report.Culprits[0].Advice, "ops_extra.Log2"); !found || !strings.Contains(before, "gradcheck.Repair") {
		t.Errorf("got %q", report.Culprits[0].Advice)
	}
}

func programOf(t *testing.T, model graph.Model, shape ...int) *graph.Program {
	p, err := new(graph.Reader).FromModel(model, gradcheck.RandomInputs(G.Float64, shape))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSuspects(t *testing.T) {
	p := programOf(t, gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return G.Pow(G.Must(G.SoftMax(x)), G.NewConstant(2.0)) }), 3)
	if got := diagnose.Suspects(p, backprop.Job{}); len(got) != 1 || !strings.Contains(got[0], "G.Pow") || !strings.Contains(got[0], "Repair") {
		t.Errorf("got %q, want one sentence on Pow", got)
	}
	if got := diagnose.Suspects(programOf(t, gradcheck.Unary(G.Exp), 3), backprop.Job{}); got != nil {
		t.Errorf("got %q for Exp", got)
	}
}

func TestAnErrorOfAKnownFaultOffersRepair(t *testing.T) {
	p := programOf(t, gradcheck.Unary(G.GlobalAveragePool2D), 1, 1, 2, 2)
	job := backprop.Job{Weights: [][]float64{{1}}}
	_, err := backprop.Run(scoped.Context(t), p, job)
	if err = diagnose.WithAdvice(err, p, job); !errors.Is(err, gradcheck.ErrNoGradient) || !strings.Contains(err.Error(), "gradcheck.Repair") {
		t.Errorf("got %v", err)
	}
	if err := diagnose.WithAdvice(context.Canceled, p, job); err != context.Canceled {
		t.Errorf("got %v for an error that names no op", err)
	}
}

func TestAWrongForwardValueIsWarnedOf(t *testing.T) {
	mean := func(data *G.Node) *G.Node { return G.Must(G.Sum(G.Must(G.Mean(data, 2)))) }
	for _, c := range []struct {
		name  string
		build func(w, data *G.Node) *G.Node
		want  string
	}{
		{"in the data", func(w, data *G.Node) *G.Node { return G.Must(G.Mul(w, mean(data))) }, "wrong: it gave [9 12 21 24] where [9 12 27 30] is right."},
		{"in a metric", func(w, data *G.Node) *G.Node { mean(data); return G.Must(G.Square(w)) }, "where [9 12 27 30] is right."},
		{"twice", func(w, data *G.Node) *G.Node {
			return G.Must(G.Mul(G.Must(G.Mul(w, mean(data))), mean(G.Must(G.Square(data)))))
		}, "The same goes for G.Sum #"},
		{"nowhere", func(w, data *G.Node) *G.Node { return G.Must(G.Mul(w, G.Must(G.Sum(G.Must(G.Mean(data, 1)))))) }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := G.NewGraph()
			w := G.NodeFromAny(g, 0.5, G.WithName("w"))
			data := G.NodeFromAny(g, tensor.New(tensor.WithShape(1, 2, 3, 2), tensor.WithBacking(tensor.Range(G.Float64, 1, 13))), G.WithName("data"))
			cost := c.build(w, data)
			for _, want := range []string{c.want, ""} {
				report, err := gradcheck.CheckGraph(cost, G.Nodes{w})
				if err != nil || report.Verdict != gradcheck.Pass {
					t.Fatal(report, err)
				}
				if got := strings.Join(report.Warnings, "\n"); len(report.Warnings) != min(len(want), 1) || !strings.Contains(got, want) {
					t.Errorf("got the warnings %q, want one with %q", got, want)
				}
				if _, err := gradcheck.Repair(g); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
