package models

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// build checks the number of inputs and calls graph. It turns a panic into an
// error, which lets the models use G.Must, and covers the Gorgonia ops that
// panic on a bad shape.
func build(name string, inputs G.Nodes, want int, graph func() G.Nodes) (outputs G.Nodes, err error) {
	if len(inputs) != want {
		return nil, fmt.Errorf("models: %s got %d inputs, want %d; models.Inputs(%[1]q, …) makes a set", name, len(inputs), want)
	}
	if i := slices.Index(inputs, nil); i >= 0 {
		return nil, fmt.Errorf("models: %s: input %d is nil; pass a node", name, i)
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("models: %s: the inputs do not fit: %w", name, r)
		default:
			err = fmt.Errorf("models: %s: the inputs do not fit: %v", name, r)
		}
	}()
	return graph(), nil
}

// sameShape applies one of Gorgonia's elementwise ops, which would take (n),
// (n, 1) and (1, n) for one shape.
func sameShape(op func(a, b *G.Node) (*G.Node, error), a, b *G.Node) *G.Node {
	if !slices.Equal(a.Shape(), b.Shape()) {
		panic(fmt.Errorf("%s has shape %v but %s has shape %v; give them one shape", a.Name(), a.Shape(), b.Name(), b.Shape()))
	}
	return G.Must(op(a, b))
}

func add(a, b *G.Node) *G.Node { return sameShape(G.Add, a, b) }

func times(a, b *G.Node) *G.Node { return sameShape(G.HadamardProd, a, b) }

func matMul(a, b *G.Node) *G.Node { return G.Must(ops_extra.MatMul(a, b, false, false)) }

// dense returns x·w + b.
func dense(x, w, b *G.Node) *G.Node { return G.Must(ops_extra.BiasAdd(matMul(x, w), b)) }

// crossEntropy returns the loss of each row.
func crossEntropy(logits, labels *G.Node) *G.Node {
	loss, _, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(logits, labels)
	return G.Must(loss, err)
}

func mean(x *G.Node) G.Nodes { return G.Nodes{G.Must(G.Mean(x))} }
