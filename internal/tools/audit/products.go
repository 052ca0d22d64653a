package audit

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
)

func products() []function {
	return []function{mul(), reduceMul(), outerProd(), batchedMatMul(), tensordot()}
}

// contract sums products over pairs of axes. The result has a's other axes, then b's.
func contract(a, b array, aAxes, bAxes []int) array {
	s := slices.Concat(with(a.Shape, 1, aAxes...), with(b.Shape, 1, bAxes...))
	return tabulate(s, func(at []int) (sum float64) {
		right := lane(b, at[len(a.Shape):], bAxes...)
		for k, x := range lane(a, at[:len(a.Shape)], aAxes...) {
			sum += x * right[k]
		}
		return sum
	})
}

func matrixProduct(a, b array) array {
	if len(a.Shape) == 0 || len(b.Shape) == 0 {
		return combine(product, a, b)
	}
	return contract(a, b, []int{len(a.Shape) - 1}, []int{0})
}

func mul() function {
	f := function{name: "Mul", takes: "ranks 0 to 2"}
	for _, pair := range [][]shape{
		{{2, 3}, {3, 4}}, {{2, 2}, {2, 2}}, {{1, 1}, {1, 1}}, {{1, 3}, {3, 2}}, {{2, 3}, {3, 1}}, {{1, 3}, {3, 1}},
		{{3, 1}, {1, 2}}, {{2, 1}, {1, 2}}, {{2, 1}, {1, 1}}, {{2, 3}, {3}}, {{2, 2}, {2}}, {{2}, {2, 3}}, {{2}, {2, 2}},
		{{3}, {3}}, {{1}, {1}}, {{}, {}}, {{}, {3}}, {{2, 3}, {}},
	} {
		f.trials = append(f.trials, call("", sample(pair...),
			func(in G.Nodes) (*G.Node, error) { return G.Mul(in[0], in[1]) },
			func(in []array) array { return matrixProduct(in[0], in[1]) }))
	}
	return f
}

func reduceMul() function {
	f := function{name: "ReduceMul", takes: "ranks 0 to 2"}
	for _, shapes := range [][]shape{{{}, {}, {}}, {{2, 2}, {2, 2}, {2, 2}}, {{2, 3}, {3, 4}, {4}}, {{1, 1}, {1, 1}, {}}} {
		f.trials = append(f.trials, call("", sample(shapes...),
			func(in G.Nodes) (*G.Node, error) { return G.ReduceMul(in) },
			func(in []array) array {
				ab := matrixProduct(in[0], in[1])
				ab.Shape = slices.Concat(in[0].Shape[:len(in[0].Shape)/2], in[1].Shape[len(in[1].Shape)/2:])
				return matrixProduct(ab, in[2])
			}))
	}
	return f
}

func outerProd() function {
	f := function{name: "OuterProd", takes: "two vectors"}
	for _, pair := range [][]shape{{{2}, {2}}, {{3}, {3}}, {{2}, {3}}, {{1}, {1}}, {{1}, {3}}, {{2, 1}, {1, 2}}} {
		f.trials = append(f.trials, call("", sample(pair...),
			func(in G.Nodes) (*G.Node, error) { return G.OuterProd(in[0], in[1]) },
			func(in []array) array { return contract(in[0], in[1], nil, nil) }))
	}
	return f
}

func batchedMatMul() function {
	f := function{name: "BatchedMatMul", takes: "ranks 3 and up"}
	for _, c := range []struct {
		batch   shape
		m, k, n int
	}{{shape{2}, 2, 2, 2}, {shape{2}, 2, 3, 4}, {shape{1}, 1, 1, 1}, {shape{2}, 1, 3, 2}, {shape{2}, 2, 1, 3}, {shape{2}, 2, 3, 1}, {shape{2, 2}, 2, 3, 2}, {shape{1, 2}, 1, 1, 3}} {
		for flags := range (shape{2, 2}).indices() {
			transposeA, transposeB := flags[0] == 1, flags[1] == 1
			matrix := func(batch []int, rows, columns int, transposed bool) []int {
				if transposed {
					rows, columns = columns, rows
				}
				return append(slices.Clone(batch), rows, columns)
			}
			last := len(c.batch) + 1
			f.trials = append(f.trials, call(fmt.Sprintf("transposed %t and %t", transposeA, transposeB),
				sample(matrix(c.batch, c.m, c.k, transposeA), matrix(c.batch, c.k, c.n, transposeB)),
				func(in G.Nodes) (*G.Node, error) { return G.BatchedMatMul(in[0], in[1], transposeA, transposeB) },
				func(in []array) array {
					return tabulate(matrix(c.batch, c.m, c.n, false), func(at []int) (sum float64) {
						for k := range c.k {
							sum += get(in[0], matrix(at[:last-1], at[last-1], k, transposeA)...) *
								get(in[1], matrix(at[:last-1], k, at[last], transposeB)...)
						}
						return sum
					})
				}))
		}
	}
	return f
}

func contraction(a, b shape, aAxes, bAxes []int) trial {
	return call(fmt.Sprintf("axes %v and %v", aAxes, bAxes), sample(a, b),
		func(in G.Nodes) (*G.Node, error) {
			return G.Tensordot(slices.Clone(aAxes), slices.Clone(bAxes), in[0], in[1])
		},
		func(in []array) array { return contract(in[0], in[1], aAxes, bAxes) })
}

func tensordot() function {
	f := function{name: "Tensordot", takes: "ranks 1 and up"}
	add := func(a, b shape, aAxes, bAxes []int) {
		f.trials = append(f.trials, contraction(a, b, aAxes, bAxes))
	}
	for _, a := range []shape{{2, 2}, {2, 3}, {3}, {1}, {1, 1}, {2, 2, 2}, {2, 3, 4}, {2, 1, 3, 2}} {
		for axis, length := range a {
			add(a, shape{length, 2}, []int{axis}, []int{0})
			add(a, shape{3, length}, []int{axis}, []int{1})
		}
		add(a, a, allAxes(a), allAxes(a))
	}
	add(shape{2, 2}, shape{2, 2}, []int{0, 1}, []int{1, 0})
	add(shape{2, 3, 4}, shape{3, 4, 2}, []int{1, 2}, []int{0, 1})
	add(shape{2, 3, 4}, shape{4, 3, 2}, []int{2, 1}, []int{0, 1})
	add(shape{2, 2, 2}, shape{2, 2, 2}, []int{2, 1}, []int{0, 1})
	add(shape{2, 3, 4}, shape{4, 3, 2}, []int{1, 2}, []int{1, 0})
	return f
}
