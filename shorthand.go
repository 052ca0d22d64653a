package gradcheck

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Unary returns the model that applies f to its one input.
func Unary(f func(x *G.Node) (*G.Node, error)) Model {
	return modelOf("Unary", 1, f == nil, func(in G.Nodes) (*G.Node, error) { return f(in[0]) })
}

// Binary returns the model that applies f to its two inputs.
func Binary(f func(x, y *G.Node) (*G.Node, error)) Model {
	return modelOf("Binary", 2, f == nil, func(in G.Nodes) (*G.Node, error) { return f(in[0], in[1]) })
}

func modelOf(name string, arity int, isNil bool, apply func(G.Nodes) (*G.Node, error)) Model {
	return func(in G.Nodes) (G.Nodes, error) {
		if isNil {
			return nil, failure.BadInput("%s was given nil; pass a function that builds a node", name)
		}
		if len(in) != arity {
			return nil, failure.BadInput("a model made by %s takes %s, but was given %d; pass a value for each argument of its function", name, count(arity, "input"), len(in))
		}
		y, err := apply(in)
		return G.Nodes{y}, err
	}
}

// RandomInputs returns a value of each shape; an empty shape gives a scalar. The elements
// have both signs and sizes between 0.1 and 2, which keeps them off the kinks and poles at 0.
// No two are alike, within a value or across them, and every call gives the same ones.
//
// Like [NewTensor], it panics on a length that is not positive. It also panics unless dt is
// float32 or float64, and for more than 15 million elements in float32.
func RandomInputs(dt tensor.Dtype, shapes ...[]int) []G.Value {
	if !values.IsFloat(dt) {
		panic(fmt.Sprintf("gradcheck: RandomInputs cannot make the dtype %v; pass G.Float32 or G.Float64, and make other values with NewTensor", dt))
	}
	total := 0
	for _, shape := range shapes {
		if slices.ContainsFunc(shape, func(length int) bool { return length <= 0 }) {
			panic(fmt.Sprintf("gradcheck: RandomInputs was given the shape %s; give a positive size for each axis", values.ShapeString(shape)))
		}
		total += values.Size(shape)
	}
	data := distinct(total, dt)
	inputs := make([]G.Value, len(shapes))
	for k, shape := range shapes {
		form := values.Form{Dtype: dt, Shape: slices.Clone(shape), Scalar: len(shape) == 0}
		inputs[k], data = form.New(data[:form.Size():form.Size()]), data[form.Size():]
	}
	return inputs
}

// distinct returns n numbers in random order. Each size comes from a stretch of the range
// that is its own, so they lie far apart, and the signs alternate from the largest down.
func distinct(n int, dt tensor.Dtype) []float64 {
	const low, high, seed = 0.1, 2, draw.Seed(1)
	const mostInFloat32 = 15_000_000 // for neighbours of one sign to be two float32 numbers apart
	if dt == tensor.Float32 && n > mostInFloat32 {
		panic(fmt.Sprintf("gradcheck: RandomInputs cannot make %d different float32 values; use G.Float64, or smaller shapes", n))
	}
	data := make([]float64, n)
	for rank, i := range seed.Rand().Perm(n) {
		data[i] = high - (high-low)*(float64(rank)+0.25+0.5*seed.Uniform(rank))/float64(n)
		if rank%2 == 1 {
			data[i] = -data[i]
		}
	}
	return data
}

// Learnables returns the inputs of cost that have a gradient, in the order in which they
// were made: those given to G.Grad or, failing that, those that hold a gradient value, as
// after G.WithGrad or a LispMachine's run. If none has, it returns all float inputs of cost.
func Learnables(cost *G.Node) G.Nodes { return graph.Learnables(cost) }

// named returns model, with its inputs called what [WithNames] says.
func (cfg *config) named(model Model) Model {
	if model == nil || cfg.names == nil {
		return model
	}
	return func(in G.Nodes) (G.Nodes, error) {
		if len(cfg.names) != len(in) {
			return nil, failure.BadInput("WithNames has %s for %s; give one for each", count(len(cfg.names), "name"), count(len(in), "input"))
		}
		for k, name := range cfg.names {
			G.WithName(name)(in[k])
		}
		return model(in)
	}
}

// nameOf returns the name of a model's k-th input.
func (cfg *config) nameOf(k int) string {
	if k < len(cfg.names) {
		return cfg.names[k]
	}
	return fmt.Sprint("input", k)
}
