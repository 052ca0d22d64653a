package models

import G "gorgonia.org/gorgonia"

// MLP is a classifier with two tanh layers. It takes x (batch, features), then a
// matrix and a bias for each of three layers, then integer labels (batch). It
// returns the mean cross-entropy.
func MLP(inputs G.Nodes) (G.Nodes, error) {
	return build("MLP", inputs, 8, func() G.Nodes {
		h := G.Must(G.Tanh(dense(inputs[0], inputs[1], inputs[2])))
		h = G.Must(G.Tanh(dense(h, inputs[3], inputs[4])))
		return mean(crossEntropy(dense(h, inputs[5], inputs[6]), inputs[7]))
	})
}

func mlpInputs(s *sampler, n int) []G.Value {
	batch, features, first, second, classes := n+1, n+2, n+4, n+3, n+2
	return []G.Value{
		s.signed(batch, features),
		s.matrix(features, first), s.bias(first),
		s.matrix(first, second), s.bias(second),
		s.matrix(second, classes), s.bias(classes),
		s.labels(batch, classes),
	}
}
