// Package models holds reference models whose outputs and gradients are right
// on both of Gorgonia's machines, from single ops to a transformer block.
//
// Each is a function that can be passed as a gradcheck.Model. Its doc comment
// lists its inputs in order; it reads their sizes from their shapes. [Inputs]
// makes seeded values for them, and [All] lists the models.
package models

import (
	"slices"

	G "gorgonia.org/gorgonia"
)

// Entry is a model and its name.
type Entry struct {
	// Name is that of the model's function, and is what [Inputs] takes.
	Name string
	// Model can be passed as a gradcheck.Model.
	Model func(inputs G.Nodes) (G.Nodes, error)
}

// All returns every model, the simplest first.
func All() []Entry {
	entries := make([]Entry, len(catalog))
	for i, m := range catalog {
		entries[i] = Entry{Name: m.name, Model: m.model}
	}
	return entries
}

type listing struct {
	name   string
	model  func(G.Nodes) (G.Nodes, error)
	inputs func(s *sampler, size int) []G.Value
}

var catalog = []listing{
	{"Add", Add, pairInputs},
	{"Sub", Sub, pairInputs},
	{"Mul", Mul, pairInputs},
	{"Neg", Neg, signedInput},
	{"Exp", Exp, signedInput},
	{"Sqrt", Sqrt, positiveInput},
	{"Log1p", Log1p, positiveInput},
	{"DivNoNan", DivNoNan, pairInputs},
	{"Relu", Relu, reluInput},
	{"BiasAdd", BiasAdd, biasAddInputs},
	{"MatMul", MatMul, matMulInputs},
	{"SparseSoftmaxCrossEntropy", SparseSoftmaxCrossEntropy, crossEntropyInputs},
	{"IdentityN", IdentityN, pairInputs},
	{"MNIST", MNIST, mnistInputs},
	{"LinearRegression", LinearRegression, linearInputs},
	{"LogisticRegression", LogisticRegression, logisticInputs},
	{"MLP", MLP, mlpInputs},
	{"ConvNet", ConvNet, convNetInputs},
	{"LSTM", LSTM, lstmInputs},
	{"Transformer", Transformer, transformerInputs},
}

func find(name string) (listing, bool) {
	i := slices.IndexFunc(catalog, func(m listing) bool { return m.name == name })
	if i < 0 {
		return listing{}, false
	}
	return catalog[i], true
}
