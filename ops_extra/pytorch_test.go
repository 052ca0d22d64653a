package ops_extra_test

import (
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// single makes a model of a function with one output.
func single(f func(in G.Nodes) (*G.Node, error)) golden.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		out, err := f(in)
		return G.Nodes{out}, err
	}
}

func unary(f func(*G.Node) (*G.Node, error)) golden.Model {
	return single(func(in G.Nodes) (*G.Node, error) { return f(in[0]) })
}

func binary(f func(a, b *G.Node) (*G.Node, error)) golden.Model {
	return single(func(in G.Nodes) (*G.Node, error) { return f(in[0], in[1]) })
}

func matMul(transposeA, transposeB bool) golden.Model {
	return binary(func(a, b *G.Node) (*G.Node, error) { return ops_extra.MatMul(a, b, transposeA, transposeB) })
}

func logSumExp(axis int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.LogSumExp(x, axis) })
}

func softMax(axis int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, axis) })
}

func averagePool(kernel tensor.Shape, pad, stride []int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.AveragePool2D(x, kernel, pad, stride) })
}

func dropout(p float64, seed uint64) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.Dropout(x, p, seed) })
}

func along(f func(*G.Node, ...int) (*G.Node, error), axes ...int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return f(x, axes...) })
}

func broadcastTo(shape ...int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.BroadcastTo(x, shape) })
}

func byIndices(axis int) golden.Model {
	return binary(func(x, indices *G.Node) (*G.Node, error) { return ops_extra.ByIndices(x, indices, axis) })
}

func sparsemax(axis int) golden.Model {
	return unary(func(x *G.Node) (*G.Node, error) { return ops_extra.Sparsemax(x, axis) })
}

func batchNormEval(epsilon float64) golden.Model {
	return single(func(in G.Nodes) (*G.Node, error) {
		return ops_extra.BatchNormEval(in[0], in[1], in[2], in[3], in[4], epsilon)
	})
}

func ctcLoss(reduction G.Reduction) golden.Model {
	return single(func(in G.Nodes) (*G.Node, error) { return ops_extra.CTCLoss(in[0], in[1], in[2], in[3], reduction) })
}

func clip(x *G.Node) (*G.Node, error) { return ops_extra.Clip(x, -0.5, 0.75) }

func crossEntropy(logits, labels *G.Node) (*G.Node, error) {
	loss, _, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(logits, labels)
	return loss, err
}

// ops holds the Go side of the cases in generate.py.
var ops = map[string]golden.Model{
	"Relu":                 unary(ops_extra.Relu),
	"Clip":                 unary(clip),
	"GELU":                 unary(ops_extra.GELU),
	"Log2":                 unary(ops_extra.Log2),
	"Dropout":              dropout(0.2, 7),
	"DivNoNan":             binary(ops_extra.DivNoNan),
	"BinaryCrossEntropy":   binary(ops_extra.BinaryCrossEntropyWithLogits),
	"BiasAdd":              binary(ops_extra.BiasAdd),
	"BiasAddChannelsFirst": binary(ops_extra.BiasAddChannelsFirst),
	"CrossEntropy":         binary(crossEntropy),
	"Gather":               binary(ops_extra.Gather),
	"MatMulNN":             matMul(false, false),
	"MatMulNT":             matMul(false, true),
	"MatMulTN":             matMul(true, false),
	"MatMulTT":             matMul(true, true),
	"LogSumExp-1":          logSumExp(-1),
	"LogSumExp0":           logSumExp(0),
	"LogSumExp1":           logSumExp(1),
	"LogSumExp2":           logSumExp(2),
	"LogSumExp3":           logSumExp(3),
	"SoftMax0":             softMax(0),
	"SoftMax1":             softMax(1),
	"AveragePool2x2":       averagePool(tensor.Shape{2, 2}, nil, []int{2, 2}),
	"AveragePoolPadded":    averagePool(tensor.Shape{3, 2}, []int{1, 1}, []int{2, 1}),
	"GlobalAveragePool":    unary(ops_extra.GlobalAveragePool2D),
	"InverseSqrt":          unary(ops_extra.InverseSqrt),
	"OuterProd":            binary(ops_extra.OuterProd),
	"Sum":                  along(ops_extra.Sum),
	"Sum-1":                along(ops_extra.Sum, -1),
	"Sum2":                 along(ops_extra.Sum, 2),
	"Sum302":               along(ops_extra.Sum, 3, 0, 2),
	"Mean":                 along(ops_extra.Mean),
	"Mean-1":               along(ops_extra.Mean, -1),
	"Mean2":                along(ops_extra.Mean, 2),
	"Mean302":              along(ops_extra.Mean, 3, 0, 2),
	"Max":                  along(ops_extra.Max),
	"Max-1":                along(ops_extra.Max, -1),
	"Max2":                 along(ops_extra.Max, 2),
	"Max302":               along(ops_extra.Max, 3, 0, 2),
	"BroadcastTo":          broadcastTo(2, 2, 3, 2),
	"ByIndices-1":          byIndices(-1),
	"ByIndices1":           byIndices(1),
	"Sparsemax0":           sparsemax(0),
	"Sparsemax1":           sparsemax(1),
	"BatchNormEval":        batchNormEval(1e-5),
	"CTCLossSum":           ctcLoss(G.ReductionSum),
	"CTCLossMean":          ctcLoss(G.ReductionMean),
	"IdentityN":            func(in G.Nodes) (G.Nodes, error) { return ops_extra.IdentityN(in...) },
	"LayerNorm": single(func(in G.Nodes) (*G.Node, error) {
		return ops_extra.LayerNorm(in[0], in[1], in[2], 1e-5)
	}),
	"CrossEntropyAndBackprop": func(in G.Nodes) (G.Nodes, error) {
		loss, backprop, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(in[0], in[1])
		return G.Nodes{loss, backprop}, err
	},
	"StopGradient": unary(func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(x, G.Must(ops_extra.StopGradient(G.Must(ops_extra.GELU(x)))))
	}),
	"Shared": func(in G.Nodes) (G.Nodes, error) {
		x := in[0]
		h := G.Must(ops_extra.GELU(x))
		return G.Nodes{
			G.Must(ops_extra.BinaryCrossEntropyWithLogits(h, h)),
			G.Must(ops_extra.Relu(h)),
			G.Must(ops_extra.DivNoNan(x, G.Must(clip(x)))),
			h,
		}, nil
	},
}

func operands(n *G.Node) G.Nodes {
	var nodes G.Nodes
	for it := n.Graph().From(n.ID()); it.Next(); {
		nodes = append(nodes, it.Node().(*G.Node))
	}
	return nodes
}

// withGradients takes an op's inputs and then its upstream, and returns its
// output and then its gradients. Differentiating that gives second derivatives.
func withGradients(op golden.Model) golden.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		outputs, err := op(in[:len(in)-1])
		if err != nil {
			return nil, err
		}
		out := outputs[0]
		children := operands(out)
		grads, err := out.Op().(G.SDOp).SymDiff(children, out, in[len(in)-1])
		for i, grad := range grads {
			switch {
			case grad == nil:
			case slices.Contains(in, children[i]):
				outputs = append(outputs, grad)
			default: // Dropout's mask, whose unread gradient the LispMachine would take for a cost
				stopped := G.Must(ops_extra.StopGradient(grad))
				outputs[0] = G.Must(G.Add(outputs[0], G.Must(ops_extra.Clip(stopped, 0, 0))))
			}
		}
		return outputs, err
	}
}

// eachCase runs a subtest for every case recorded from PyTorch.
func eachCase(t *testing.T, test func(t *testing.T, c golden.Case, model golden.Model)) {
	seen := map[string]bool{}
	for _, c := range golden.Load(t, "testdata/pytorch.json") {
		name, label, _ := strings.Cut(c.Name, "/")
		model, ok := ops[name]
		if !ok {
			t.Fatalf("the case %q has no op", c.Name)
		}
		seen[name] = true
		if label == "second order" {
			model = withGradients(model)
		}
		t.Run(c.Name, func(t *testing.T) { test(t, c, model) })
	}
	for name := range ops {
		if !seen[name] {
			t.Errorf("%s has no case; add one to generate.py", name)
		}
	}
}

func TestOpsAgreeWithPyTorch(t *testing.T) {
	eachCase(t, func(t *testing.T, c golden.Case, model golden.Model) {
		runs, layouts := 2, []golden.Layout{golden.Plain, golden.Transposed, golden.Sliced}
		if strings.HasPrefix(c.Name, "Dropout") {
			runs = 1 // the next run draws another mask
		}
		if strings.HasPrefix(c.Name, "StopGradient") {
			layouts = layouts[:1] // the input also goes to one of Gorgonia's ops
		}
		c.Test(t, model, runs, layouts...)
	})
}
