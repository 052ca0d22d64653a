package audit

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// rearrangements are the functions that only move, pick or repeat elements.
func rearrangements() []function {
	ravel := unary("Ravel", G.Ravel, anywhere, anywhere)
	ravel.takes, ravel.trials = "ranks 1 and up", slices.DeleteFunc(ravel.trials, ofScalar)
	return []function{ravel, reshape(), transpose(), slice(), element(), concat(), unconcat(), byIndices()}
}

func ofScalar(t trial) bool { return len(t.inputs[0].Shape) == 0 }

func reshape() function {
	f := function{name: "Reshape", takes: "any"}
	for _, pair := range [][2]shape{
		{{2}, {1, 2}}, {{1}, {1, 1}}, {{1, 1}, {1}}, {{3, 1}, {1, 3}}, {{2, 2}, {4}}, {{2, 3}, {3, 2}}, {{2, 3}, {2, 3}},
		{{6}, {1, 2, 3}}, {{2, 3, 2}, {-1, 4}}, {{1, 2, 3, 2}, {3, 4}}, {{3, 4}, {2, 1, 3, 2}},
	} {
		f.trials = append(f.trials, call(fmt.Sprint("to ", pair[1]), sample(pair[0]),
			func(in G.Nodes) (*G.Node, error) { return G.Reshape(in[0], tensor.Shape(slices.Clone(pair[1]))) },
			func(in []array) array { return in[0] }))
	}
	// In these two an op works in place on the result, which is the operand's memory too.
	flat := func(x *G.Node) *G.Node { return G.Must(G.Reshape(x, tensor.Shape{4})) }
	return f.and(call("to (4), of an Exp, times a vector", sample(shape{2, 2}, shape{4}),
		func(in G.Nodes) (*G.Node, error) { return G.HadamardProd(flat(G.Must(G.Exp(in[0]))), in[1]) },
		func(in []array) array { return combine(product, mapped(math.Exp, vector(in[0].Data...))[0], in[1]) }),
	).and(call("to (4), times a vector", sample(shape{2, 2}, shape{4}),
		func(in G.Nodes) (*G.Node, error) { return G.HadamardProd(flat(in[0]), in[1]) },
		func(in []array) array { return combine(product, vector(in[0].Data...), in[1]) }),
	).and(call("to (1), of an Exp", sample(shape{}),
		func(in G.Nodes) (*G.Node, error) { return G.Reshape(G.Must(G.Exp(in[0])), tensor.Shape{1}) },
		func(in []array) array { return mapped(math.Exp, in[0])[0] }))
}

func transpose() function {
	f := function{name: "Transpose", takes: "ranks 1 and up"}
	for _, s := range []shape{{2, 3}, {2, 2}, {3}, {1}, {1, 1}, {3, 1}, {1, 3}, {2, 2, 2}, {2, 3, 4}, {2, 1, 3, 2}} {
		for _, order := range combin.Permutations(len(s), len(s)) {
			to := make(shape, len(s))
			for i, axis := range order {
				to[i] = s[axis]
			}
			f.trials = append(f.trials, call(fmt.Sprint("axes ", order), sample(s),
				func(in G.Nodes) (*G.Node, error) { return G.Transpose(in[0], slices.Clone(order)...) },
				func(in []array) array {
					return tabulate(to, func(at []int) float64 {
						from := make([]int, len(at))
						for i, axis := range order {
							from[axis] = at[i]
						}
						return get(in[0], from...)
					})
				}))
		}
	}
	return f
}

// pick returns the given positions along an axis.
func pick(a array, axis int, positions ...int) array {
	return tabulate(with(a.Shape, len(positions), axis), func(at []int) float64 {
		return get(a, with(at, positions[at[axis]], axis)...)
	})
}

func span(start, end, step int) (positions []int) {
	for i := start; i < end; i += step {
		positions = append(positions, i)
	}
	return positions
}

func slice() function {
	f := function{name: "Slice", takes: "ranks 1 and up"}
	add := func(s shape, axis, start, end, step int) {
		f.trials = append(f.trials, call(fmt.Sprintf("%d:%d:%d on axis %d", start, end, step, axis), sample(s),
			func(in G.Nodes) (*G.Node, error) {
				return G.Slice(in[0], append(make([]tensor.Slice, axis), G.S(start, end, step))...)
			},
			func(in []array) array { return pick(in[0], axis, span(start, end, step)...) }))
	}
	for _, s := range axisShapes {
		for axis, length := range s {
			add(s, axis, length-1, length, 1)
			if length > 2 {
				add(s, axis, 1, length, 1)
			}
		}
	}
	add(shape{4}, 0, 0, 4, 2)
	add(shape{5}, 0, 0, 5, 2)
	add(shape{4, 2}, 0, 0, 4, 2)
	add(shape{2, 4}, 1, 0, 4, 2)
	add(shape{2, 5}, 1, 0, 5, 2)
	return f
}

func element() function {
	f := function{name: "At", takes: "any"}
	for _, s := range anyShapes {
		last := make([]int, len(s))
		for axis, length := range s {
			last[axis] = length - 1
		}
		f.trials = append(f.trials, call(fmt.Sprint("at ", last), sample(s),
			func(in G.Nodes) (*G.Node, error) { return G.At(in[0], last...) },
			func(in []array) array { return vector(get(in[0], last...)) }))
	}
	return f
}

func concat() function {
	f := function{name: "Concat", takes: "ranks 1 and up"}
	for _, s := range axisShapes[:len(axisShapes)-1] {
		for axis, length := range s {
			for _, other := range []int{length, length%2 + 1} {
				f.trials = append(f.trials, call(fmt.Sprint("axis ", axis), sample(s, with(s, other, axis)),
					func(in G.Nodes) (*G.Node, error) { return G.Concat(axis, in[0], in[1]) },
					func(in []array) array {
						return tabulate(with(s, length+other, axis), func(at []int) float64 {
							if at[axis] < length {
								return get(in[0], at...)
							}
							return get(in[1], with(at, at[axis]-length, axis)...)
						})
					}))
			}
		}
	}
	return f.and(call("axis 0", sample(shape{256}, shape{256}),
		func(in G.Nodes) (*G.Node, error) { return G.Concat(0, in[0], in[1]) },
		func(in []array) array { return vector(slices.Concat(in[0].Data, in[1].Data)...) }))
}

func unconcat() function {
	f := function{name: "Unconcat", takes: "ranks 1 and up"}
	for _, s := range []shape{{4}, {2}, {1}, {2, 2}, {1, 4}, {4, 2}, {4, 4}, {2, 4, 2}, {2, 1, 4, 2}, {512}} {
		for axis, length := range s {
			parts := min(length, 2)
			t := trial{
				detail: fmt.Sprintf("into %d on axis %d", parts, axis),
				inputs: sample(s),
				model:  func(in G.Nodes) (G.Nodes, error) { return G.Unconcat(in[0], axis, parts) },
				formula: func(in []array) (outputs []array) {
					for positions := range slices.Chunk(span(0, length, 1), length/parts) {
						outputs = append(outputs, pick(in[0], axis, positions...))
					}
					return outputs
				},
			}
			if length == 512 {
				t = t.unseen()
			}
			f.trials = append(f.trials, t)
		}
	}
	return f
}

func byIndices() function {
	f := function{name: "ByIndices", takes: "ranks 1 and up"}
	for _, s := range axisShapes[:len(axisShapes)-1] {
		for axis, length := range s {
			for _, positions := range [][]int{{length - 1, 0}, {0, length - 1, 0}} {
				indices := tabulate(shape{len(positions)}, func(at []int) float64 { return float64(positions[at[0]]) })
				f.trials = append(f.trials, call(fmt.Sprintf("indices %v on axis %d", positions, axis),
					append(sample(s), integers(indices.Shape, indices.Data...)),
					func(in G.Nodes) (*G.Node, error) { return G.ByIndices(in[0], in[1], axis) },
					func(in []array) array { return pick(in[0], axis, positions...) }))
			}
		}
	}
	return f
}
