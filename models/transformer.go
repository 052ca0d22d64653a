package models

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// Transformer is one block with LayerNorm before each branch, one head of
// unmasked attention and a GELU feed-forward layer. It embeds one sequence,
// reads its logits out through the same embedding, and returns the mean
// cross-entropy. It takes:
//
//   - integer tokens (length)
//   - the embedding (vocabulary, width) and the positions (length, width)
//   - the first LayerNorm's scale and bias (width)
//   - the query, key, value and output matrices (width, width)
//   - the second LayerNorm's scale and bias (width)
//   - the matrix and bias of each of the feed-forward layer's two halves
//   - integer targets (length)
func Transformer(inputs G.Nodes) (G.Nodes, error) {
	return build("Transformer", inputs, 16, func() G.Nodes {
		tokens, embedding, positions, targets := inputs[0], inputs[1], inputs[2], inputs[15]
		h := add(G.Must(ops_extra.Gather(embedding, tokens)), positions)
		h = add(h, attend(normalize(h, inputs[3], inputs[4]), inputs[5], inputs[6], inputs[7], inputs[8]))
		wide := G.Must(ops_extra.GELU(dense(normalize(h, inputs[9], inputs[10]), inputs[11], inputs[12])))
		h = add(h, dense(wide, inputs[13], inputs[14]))
		return mean(crossEntropy(G.Must(ops_extra.MatMul(h, embedding, false, true)), targets))
	})
}

func normalize(x, scale, bias *G.Node) *G.Node {
	return G.Must(ops_extra.LayerNorm(x, scale, bias, 1e-5))
}

// attend has no biases. That of the keys would cancel in the softmax, and so
// have no gradient to check.
func attend(x, query, key, value, output *G.Node) *G.Node {
	scores := G.Must(ops_extra.MatMul(matMul(x, query), matMul(x, key), false, true))
	width := query.Shape()[1]
	scores = G.Must(ops_extra.DivNoNan(scores, constant(math.Sqrt(float64(width)), x.Dtype())))
	return matMul(matMul(G.Must(ops_extra.SoftMax(scores, -1)), matMul(x, value)), output)
}

// constant names its node after its value and dtype, because Gorgonia merges
// constants of one name.
func constant(v float64, dtype tensor.Dtype) *G.Node {
	name := G.WithName(fmt.Sprintf("%v(%v)", dtype, v))
	if dtype == tensor.Float32 {
		return G.NewConstant(float32(v), name)
	}
	return G.NewConstant(v, name)
}

func transformerInputs(s *sampler, n int) []G.Value {
	length, width, vocabulary, wide := n+2, n+3, n+4, 2*(n+3)
	return []G.Value{
		s.labels(length, vocabulary),
		s.weights(width, vocabulary, width), s.weights(width, length, width),
		s.uniform(0.5, 1.5, width), s.bias(width),
		s.matrix(width, width), s.matrix(width, width), s.matrix(width, width), s.matrix(width, width),
		s.uniform(0.5, 1.5, width), s.bias(width),
		s.matrix(width, wide), s.bias(wide), s.matrix(wide, width), s.bias(width),
		s.labels(length, vocabulary),
	}
}
