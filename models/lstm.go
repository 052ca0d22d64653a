package models

import G "gorgonia.org/gorgonia"

// lstmFixedInputs counts the inputs before the steps: three for each of four
// gates, and two states.
const lstmFixedInputs = 4*3 + 2

// LSTM runs one layer over a sequence, and returns the last hidden state and
// the last cell state. It takes:
//
//   - for the input, forget, cell and output gates in turn, a matrix (features,
//     hidden), a matrix (hidden, hidden) and a bias (hidden)
//   - the first hidden state and the first cell state, each (batch, hidden)
//   - one input (batch, features) for each step, and at least one
//
// [Inputs] makes three steps.
func LSTM(inputs G.Nodes) (G.Nodes, error) {
	return build("LSTM", inputs, max(len(inputs), lstmFixedInputs+1), func() G.Nodes {
		hidden, cell := inputs[lstmFixedInputs-2], inputs[lstmFixedInputs-1]
		for _, x := range inputs[lstmFixedInputs:] {
			gate := func(i int, activation func(*G.Node) (*G.Node, error)) *G.Node {
				w, u, b := inputs[3*i], inputs[3*i+1], inputs[3*i+2]
				return G.Must(activation(add(dense(x, w, b), matMul(hidden, u))))
			}
			in, forget, candidate, out := gate(0, G.Sigmoid), gate(1, G.Sigmoid), gate(2, G.Tanh), gate(3, G.Sigmoid)
			cell = add(times(forget, cell), times(in, candidate))
			hidden = times(out, G.Must(G.Tanh(cell)))
		}
		return G.Nodes{hidden, cell}
	})
}

func lstmInputs(s *sampler, n int) []G.Value {
	const gates, steps = 4, 3
	batch, features, hidden := n+1, n+3, n+2
	var inputs []G.Value
	for range gates {
		inputs = append(inputs, s.matrix(features, hidden), s.matrix(hidden, hidden), s.bias(hidden))
	}
	inputs = append(inputs, s.signed(batch, hidden), s.signed(batch, hidden))
	for range steps {
		inputs = append(inputs, s.signed(batch, features))
	}
	return inputs
}
