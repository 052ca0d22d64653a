package gradcheck_test

import (
	"fmt"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// The values in this file are those of the tests of TensorFlow's C gradient API.

type numbers = []float64

// operand is an input of a reference case, and the gradient that it must get.
type operand struct {
	data, grad numbers // a nil grad is no gradient
	dims       []int
	labels     []int // in place of data
}

func scalar(x, grad float64) operand { return operand{data: numbers{x}, grad: numbers{grad}} }

func square(n int, data, grad numbers) operand {
	return operand{data: data, grad: grad, dims: []int{n, n}}
}

type reference struct {
	name       string
	own, extra gradcheck.Model // from Gorgonia's ops, and from ops_extra; either may be nil
	operands   []operand
	tolerance  float64 // that of the printed values; 0 for exact ones
	kink       bool    // NumericalGrad gives another value, the middle of two slopes
}

func (ref reference) inputs(s setting) (inputs []G.Value) {
	for _, o := range ref.operands {
		if o.labels != nil {
			inputs = append(inputs, gradcheck.NewTensor(o.labels))
		} else {
			inputs = append(inputs, s.value(o.data, o.dims...))
		}
	}
	return inputs
}

var (
	oneToFour = numbers{1, 2, 3, 4}
	fourOnes  = numbers{1, 1, 1, 1}

	matMulByIdentity = reference{name: "MatMul by the identity", own: binary(G.Mul), extra: models.MatMul, operands: []operand{
		square(2, oneToFour, fourOnes), square(2, numbers{1, 0, 0, 1}, numbers{4, 4, 6, 6})}}

	twoLayerNet = reference{name: "MNIST", extra: models.MNIST, tolerance: 1e-3, kink: true, operands: []operand{
		square(2, oneToFour, numbers{8, 0.8, 8, 0.8}),
		square(2, numbers{-1, 10, 0.5, 1}, numbers{0, 3.2, 0, 4.8}),
		square(2, numbers{0.1, 0.2, 0.3, -0.5}, numbers{0, 0, 46, -46}),
		{labels: []int{1, 1}}}}
)

func references() []reference {
	biasAdd := func(x, bias *G.Node) (*G.Node, error) { return G.BroadcastAdd(x, bias, nil, []byte{0}) }
	second := func(in G.Nodes) (G.Nodes, error) {
		out, err := ops_extra.IdentityN(in...)
		return out[1:], err
	}
	crossEntropy := func(labels numbers) gradcheck.Model {
		return func(in G.Nodes) (G.Nodes, error) {
			s := setting{dtype: in[0].Dtype()}
			oneHot := G.NodeFromAny(in[0].Graph(), s.value(labels, 3, 3), G.WithName("oneHot"))
			picked := G.Must(G.HadamardProd(G.Must(G.LogSoftMax(in[0])), oneHot))
			return G.Nodes{G.Must(G.Neg(G.Must(G.Sum(picked, 1))))}, nil
		}
	}
	logits := numbers{1, 2, 3, -5, -4, -3, 2, 0, -1}
	refs := []reference{
		{name: "Add", own: binary(G.Add), extra: models.Add, operands: []operand{scalar(2, 1), scalar(2, 1)}},
		{name: "Sub", own: binary(G.Sub), extra: models.Sub, operands: []operand{scalar(2, 1), scalar(2, -1)}},
		{name: "Mul 2 2", own: binary(G.Mul), extra: models.Mul, operands: []operand{scalar(2, 2), scalar(2, 2)}},
		{name: "Mul 2 7", own: binary(G.Mul), extra: models.Mul, operands: []operand{scalar(2, 7), scalar(7, 2)}},
		{name: "Mul 3 7", own: binary(G.Mul), extra: models.Mul, operands: []operand{scalar(3, 7), scalar(7, 3)}},
		{name: "Neg", own: unary(G.Neg), extra: models.Neg, operands: []operand{scalar(2, -1)}},
		{name: "Exp", own: unary(G.Exp), extra: models.Exp, operands: []operand{scalar(2, 7.389056)}, tolerance: 1e-6},
		{name: "Sqrt", own: unary(G.Sqrt), extra: models.Sqrt, operands: []operand{scalar(2, 0.353553)}, tolerance: 1e-6},
		{name: "Log1p", own: unary(G.Log1p), extra: models.Log1p, operands: []operand{scalar(2, 0.333333)}, tolerance: 1e-6},
		{name: "DivNoNan", own: binary(G.Div), extra: models.DivNoNan, operands: []operand{scalar(2, 0.5), scalar(2, -0.5)}},
		{name: "Relu", own: unary(G.Rectify), extra: models.Relu, operands: []operand{
			square(3, numbers{1, 2, 3, -5, -4, -3, 2, 10, -1}, numbers{1, 1, 1, 0, 0, 0, 1, 1, 0})}},
		{name: "Relu at 0", extra: models.Relu, operands: []operand{scalar(0, 0)}, kink: true},
		{name: "BiasAdd", own: binary(biasAdd), extra: models.BiasAdd, operands: []operand{
			square(2, oneToFour, fourOnes), {data: numbers{2, 3}, grad: numbers{2, 2}, dims: []int{2}}}},
		{name: "MatMul", own: binary(G.Mul), extra: models.MatMul, operands: []operand{
			square(2, oneToFour, numbers{-0.5, 2, -0.5, 2}), square(2, numbers{0.5, -1, 1, 1}, numbers{4, 4, 6, 6})}},
		matMulByIdentity,
		{name: "SparseSoftmaxCrossEntropy", own: crossEntropy(numbers{0, 1, 0, 1, 0, 0, 0, 1, 0}), extra: models.SparseSoftmaxCrossEntropy,
			tolerance: 1e-6, operands: []operand{
				square(3, logits, numbers{0.090031, -0.755272, 0.665241, -0.909969, 0.244728, 0.665241, 0.843795, -0.885805, 0.042010}),
				{labels: []int{1, 0, 1}}}},
		{name: "IdentityN", extra: second, operands: []operand{{data: numbers{1}}, scalar(1, 1)}},
		twoLayerNet,
	}
	rows := func(row ...float64) numbers { return slices.Repeat(row, 3) }
	for _, c := range []struct {
		a, b   bool
		dA, dB numbers
	}{
		{false, false, rows(24, 15, 6), numbers{12, 12, 12, 15, 15, 15, 18, 18, 18}},
		{false, true, rows(18, 15, 12), rows(12, 15, 18)},
		{true, false, numbers{24, 24, 24, 15, 15, 15, 6, 6, 6}, numbers{6, 6, 6, 15, 15, 15, 24, 24, 24}},
		{true, true, numbers{18, 18, 18, 15, 15, 15, 12, 12, 12}, rows(6, 15, 24)},
	} {
		flip := func(x *G.Node, transpose bool) *G.Node {
			if transpose {
				return G.Must(G.Transpose(x))
			}
			return x
		}
		refs = append(refs, reference{
			name:  fmt.Sprintf("MatMul transposed %v %v", c.a, c.b),
			own:   binary(func(a, b *G.Node) (*G.Node, error) { return G.Mul(flip(a, c.a), flip(b, c.b)) }),
			extra: models.MatMulTransposed(c.a, c.b),
			operands: []operand{
				square(3, numbers{1, 2, 3, 4, 5, 6, 7, 8, 9}, c.dA), square(3, numbers{9, 8, 7, 6, 5, 4, 3, 2, 1}, c.dB)},
		})
	}
	return refs
}

func TestReferenceGradients(t *testing.T) {
	for _, ref := range references() {
		for source, model := range map[string]gradcheck.Model{"Gorgonia": ref.own, "ops_extra": ref.extra} {
			if model != nil {
				t.Run(ref.name+"/"+source, func(t *testing.T) {
					everywhere(t, func(t *testing.T, s setting) {
						ref.testSymbolic(t, s, model)
						ref.testNumerical(t, s, model)
						gradcheck.Assert(t, model, ref.inputs(s), s.with()...)
					})
				})
			}
		}
	}
}

func (ref reference) testSymbolic(t *testing.T, s setting, model gradcheck.Model, opts ...gradcheck.Option) {
	t.Helper()
	gradModel := gradcheck.BuildGradModel(model, nil, opts...)
	grads := s.run(t, gradModel, ref.inputs(s))
	for k, o := range ref.operands {
		if o.grad != nil {
			gradcheck.CheckTensorValue(t, grads[k], o.grad, o.dims, gradcheck.WithAbsError(ref.tolerance))
		} else if grads[k] != nil {
			t.Errorf("input %d has the gradient %v, want none", k, grads[k])
		}
	}
	gradcheck.CompareNumericalAndAutodiffGradients(t, model, gradModel, ref.inputs(s), s.with(opts...)...)
}

func (ref reference) testNumerical(t *testing.T, s setting, model gradcheck.Model) {
	t.Helper()
	for k, o := range ref.operands {
		if o.grad != nil && !ref.kink {
			grad, err := gradcheck.NumericalGrad(model, ref.inputs(s), k, s.with()...)
			must(t, err)
			gradcheck.CheckTensorValue(t, grad, o.grad, o.dims, gradcheck.WithAbsError(ref.tolerance), gradcheck.WithRelError(1e-9))
		}
	}
}

func TestReferenceMatMulWithUpstream(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		for _, model := range []gradcheck.Model{matMulByIdentity.own, matMulByIdentity.extra} {
			matMulByIdentity.testSymbolic(t, s, model, gradcheck.WithUpstreams(s.value(fourOnes, 2, 2)))
		}
	})
}

func TestReferenceDivNoNanByZero(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		inputs := []G.Value{s.value(numbers{2}), s.value(numbers{0})}
		for _, v := range slices.Concat(s.run(t, models.DivNoNan, inputs), s.run(t, gradcheck.BuildGradModel(models.DivNoNan, nil), inputs)) {
			gradcheck.CheckTensorValue(t, v, numbers{0}, nil, exact)
		}
		// x/y has a pole at y = 0, so differences can neither confirm nor refute the 0.
		wantVerdicts(t, s.check(t, gradcheck.Inconclusive, models.DivNoNan, inputs), gradcheck.Pass, gradcheck.Inconclusive)
	})
}

func TestReferenceRegisteredExp(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		registry := registryOf(t, gradcheck.UnaryOp(G.Exp), passThrough)
		grads := s.run(t, gradcheck.BuildGradModel(models.Exp, registry), []G.Value{s.value(numbers{1})})
		gradcheck.CheckTensorValue(t, grads[0], numbers{1}, nil, exact)
	})
}

func TestReferenceTwoLayerNet(t *testing.T) {
	scores := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Mul(G.Must(ops_extra.Relu(G.Must(G.Mul(in[0], in[1])))), in[2]))}, nil
	}
	everywhere(t, func(t *testing.T, s setting) {
		inputs, tolerance := twoLayerNet.inputs(s), gradcheck.WithAbsError(1e-3)
		gradcheck.CheckTensorValue(t, s.run(t, scores, inputs)[0], numbers{3.6, -6, 10.2, -17}, []int{2, 2}, tolerance)
		gradcheck.CheckTensorValue(t, s.run(t, models.MNIST, inputs)[0], numbers{9.6, 27.2}, []int{2}, tolerance)

		central, err := gradcheck.NumericalGrad(models.MNIST, inputs, 1)
		must(t, err)
		gradcheck.CheckTensorValue(t, central, numbers{-0.05, 3.2, -0.1, 4.8}, []int{2, 2}, tolerance)

		r := s.check(t, gradcheck.Pass, models.MNIST, inputs)
		wantVerdicts(t, r, gradcheck.Pass, gradcheck.Pass, gradcheck.Pass, gradcheck.Skipped)
		if len(r.Inputs[1].Kinks) == 0 {
			t.Errorf("the report does not say that W1 moves a kink:\n%v", r)
		}
	})
}
