package models

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// MNIST is the two-layer net of TensorFlow's gradient tests. It takes x, w1, w2
// and integer labels, and returns the cross-entropy of each row of Relu(x·w1)·w2.
func MNIST(inputs G.Nodes) (G.Nodes, error) {
	return build("MNIST", inputs, 4, func() G.Nodes {
		x, w1, w2, labels := inputs[0], inputs[1], inputs[2], inputs[3]
		scores := matMul(G.Must(ops_extra.Relu(matMul(x, w1))), w2)
		return G.Nodes{crossEntropy(scores, labels)}
	})
}

func mnistInputs(s *sampler, n int) []G.Value {
	// The hidden layer is wide enough that some unit is on, even at size 1.
	batch, features, hidden, classes := n+3, n+2, n+7, n+1
	return []G.Value{s.signed(batch, features), s.matrix(features, hidden), s.matrix(hidden, classes), s.labels(batch, classes)}
}
