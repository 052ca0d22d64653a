package models

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// LinearRegression takes x (batch, features), w (features, outputs), b (outputs)
// and y (batch, outputs). It returns the mean of (x·w + b - y)².
func LinearRegression(inputs G.Nodes) (G.Nodes, error) {
	return build("LinearRegression", inputs, 4, func() G.Nodes {
		x, w, b, y := inputs[0], inputs[1], inputs[2], inputs[3]
		return mean(G.Must(G.Square(sameShape(G.Sub, dense(x, w, b), y))))
	})
}

// LogisticRegression takes x (batch, features), w (features, outputs), b
// (outputs) and float targets (batch, outputs). It returns the mean binary
// cross-entropy of the logits x·w + b.
func LogisticRegression(inputs G.Nodes) (G.Nodes, error) {
	return build("LogisticRegression", inputs, 4, func() G.Nodes {
		x, w, b, targets := inputs[0], inputs[1], inputs[2], inputs[3]
		return mean(G.Must(ops_extra.BinaryCrossEntropyWithLogits(dense(x, w, b), targets)))
	})
}

func linearInputs(s *sampler, n int) []G.Value {
	batch, features := n+2, n+1
	return []G.Value{s.signed(batch, features), s.matrix(features, 1), s.bias(1), s.signed(batch, 1)}
}

func logisticInputs(s *sampler, n int) []G.Value {
	inputs := linearInputs(s, n)
	inputs[3] = s.fill(inputs[3].Shape(), func() float64 { return float64(s.rng.IntN(2)) })
	return inputs
}
