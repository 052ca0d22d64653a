package models

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// Add takes x and y, and returns x + y.
func Add(inputs G.Nodes) (G.Nodes, error) { return binary("Add", inputs, G.Add) }

// Sub takes x and y, and returns x - y.
func Sub(inputs G.Nodes) (G.Nodes, error) { return binary("Sub", inputs, G.Sub) }

// Mul takes x and y, and returns their elementwise product.
func Mul(inputs G.Nodes) (G.Nodes, error) { return binary("Mul", inputs, G.HadamardProd) }

// Neg takes x and returns -x.
func Neg(inputs G.Nodes) (G.Nodes, error) { return unary("Neg", inputs, G.Neg) }

// Exp takes x and returns exp(x).
func Exp(inputs G.Nodes) (G.Nodes, error) { return unary("Exp", inputs, G.Exp) }

// Sqrt takes x and returns √x.
func Sqrt(inputs G.Nodes) (G.Nodes, error) { return unary("Sqrt", inputs, G.Sqrt) }

// Log1p takes x and returns log(1 + x).
func Log1p(inputs G.Nodes) (G.Nodes, error) { return unary("Log1p", inputs, G.Log1p) }

// DivNoNan takes x and y, and returns x/y, or 0 where y is 0.
func DivNoNan(inputs G.Nodes) (G.Nodes, error) { return binary("DivNoNan", inputs, ops_extra.DivNoNan) }

// Relu takes x and returns max(x, 0).
func Relu(inputs G.Nodes) (G.Nodes, error) { return unary("Relu", inputs, ops_extra.Relu) }

// BiasAdd takes x and a vector, and returns their sum along the last axis of x.
func BiasAdd(inputs G.Nodes) (G.Nodes, error) { return binary("BiasAdd", inputs, ops_extra.BiasAdd) }

// MatMul takes the matrices a and b, and returns a·b.
func MatMul(inputs G.Nodes) (G.Nodes, error) { return MatMulTransposed(false, false)(inputs) }

// MatMulTransposed returns the model [MatMul] with either matrix transposed first.
func MatMulTransposed(transposeA, transposeB bool) func(inputs G.Nodes) (G.Nodes, error) {
	return func(inputs G.Nodes) (G.Nodes, error) {
		return binary("MatMul", inputs, func(a, b *G.Node) (*G.Node, error) {
			return ops_extra.MatMul(a, b, transposeA, transposeB)
		})
	}
}

// SparseSoftmaxCrossEntropy takes logits (batch, classes) and integer labels
// (batch), and returns the loss of each row.
func SparseSoftmaxCrossEntropy(inputs G.Nodes) (G.Nodes, error) {
	return build("SparseSoftmaxCrossEntropy", inputs, 2, func() G.Nodes {
		return G.Nodes{crossEntropy(inputs[0], inputs[1])}
	})
}

// IdentityN takes any number of inputs and returns a copy of each.
func IdentityN(inputs G.Nodes) (G.Nodes, error) { return ops_extra.IdentityN(inputs...) }

func unary(name string, inputs G.Nodes, op func(*G.Node) (*G.Node, error)) (G.Nodes, error) {
	return build(name, inputs, 1, func() G.Nodes { return G.Nodes{G.Must(op(inputs[0]))} })
}

func binary(name string, inputs G.Nodes, op func(a, b *G.Node) (*G.Node, error)) (G.Nodes, error) {
	return build(name, inputs, 2, func() G.Nodes { return G.Nodes{G.Must(op(inputs[0], inputs[1]))} })
}

func signedInput(s *sampler, n int) []G.Value { return []G.Value{s.signed(n+1, n+2)} }

// reluInput alternates in sign, so that both sides of the kink are always there.
func reluInput(s *sampler, n int) []G.Value {
	sign := 1.0
	return []G.Value{s.fill([]int{n + 1, n + 2}, func() float64 {
		sign = -sign
		return sign * (0.25 + s.rng.Float64())
	})}
}

func positiveInput(s *sampler, n int) []G.Value { return []G.Value{s.uniform(0.25, 2, n+1, n+2)} }

func pairInputs(s *sampler, n int) []G.Value {
	return []G.Value{s.signed(n+1, n+2), s.signed(n+1, n+2)}
}

func biasAddInputs(s *sampler, n int) []G.Value {
	return []G.Value{s.signed(n+1, n+2), s.signed(n + 2)}
}

func matMulInputs(s *sampler, n int) []G.Value {
	return []G.Value{s.signed(n+1, n+2), s.signed(n+2, n+3)}
}

func crossEntropyInputs(s *sampler, n int) []G.Value {
	return []G.Value{s.signed(n+1, n+2), s.labels(n+1, n+2)}
}
