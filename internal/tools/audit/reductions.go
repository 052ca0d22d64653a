package audit

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
)

// axisShapes are tried along each of their axes.
var axisShapes = []shape{
	{3}, {1}, {1, 1}, {3, 1}, {1, 3}, {2, 2}, {2, 3}, {2, 2, 2}, {2, 1, 3}, {2, 3, 4},
	{1, 1, 1, 1}, {1, 2, 3, 2}, {1, 2, 1, 2}, {2, 2, 2, 2}, {2, 3, 2, 3},
}

type axesOp = func(x *G.Node, axes ...int) (*G.Node, error)

func mean(x []float64) float64 { return floats.Sum(x) / float64(len(x)) }

// reductions are the functions that work along an axis.
func reductions() []function {
	logSumExp := func(x *G.Node, axes ...int) (*G.Node, error) { return G.LogSumExp(x, axes[0]) }
	keepDims := func(x *G.Node, axes ...int) (*G.Node, error) {
		return G.KeepDims(x, false, func(x *G.Node) (*G.Node, error) { return G.Sum(x, axes...) })
	}
	largest := overAnyAxes("Max", G.Max, floats.Max)
	largest.trials = append(largest.trials,
		largest.trials[0].at("tied", vector(2, 2, 1)),
		reduce(G.Max, floats.Max, shape{2, 3}, 1).at("tied", array{Shape: shape{2, 3}, Data: []float64{2, 2, 2, 0, 1, 1}}))
	kept := overOneAxis("KeepDims", keepDims, floats.Sum)
	kept.takes = "ranks 2 and up"
	kept.trials = slices.DeleteFunc(kept.trials, func(t trial) bool { return len(t.inputs[0].Shape) < 2 })
	return []function{
		overAnyAxes("Sum", G.Sum, floats.Sum).and(call("along [1], times a vector", sample(shape{2, 2, 3}, shape{3}),
			func(in G.Nodes) (*G.Node, error) { return G.Mul(G.Must(G.Sum(in[0], 1)), in[1]) },
			func(in []array) array {
				return tabulate(shape{2}, func(at []int) float64 {
					return floats.Dot(lane(in[0], []int{at[0], 0, 0}, 1, 2), slices.Repeat(in[1].Data, 2))
				})
			})),
		overAnyAxes("Mean", G.Mean, mean),
		largest,
		kept,
		overOneAxis("LogSumExp", logSumExp, floats.LogSumExp),
		norm(),
		normalization("SoftMax", G.SoftMax, func(x float64, all []float64) float64 { return math.Exp(logSoftMax(x, all)) }),
		normalization("LogSoftMax", G.LogSoftMax, logSoftMax).and(besideSoftMax("beside a SoftMax of the same input",
			func(x, _ *G.Node) (*G.Node, error) { return G.LogSoftMax(x) })),
		normalization("Sparsemax", G.Sparsemax, sparsemax),
	}
}

// reduce makes the trial along the axes, or along all of them if none is given.
func reduce(op axesOp, formula func([]float64) float64, s shape, axes ...int) trial {
	detail, along := fmt.Sprintf("along %v", axes), axes
	if len(axes) == 0 {
		detail, along = "all axes", allAxes(s)
	}
	return call(detail, sample(s),
		func(in G.Nodes) (*G.Node, error) { return op(in[0], slices.Clone(axes)...) },
		func(in []array) array {
			return tabulate(with(s, 1, along...), func(at []int) float64 { return formula(lane(in[0], at, along...)) })
		})
}

func overOneAxis(name string, op axesOp, formula func([]float64) float64) function {
	f := function{name: name, takes: "ranks 1 and up"}
	for _, s := range axisShapes {
		for axis := range s {
			f.trials = append(f.trials, reduce(op, formula, s, axis))
		}
	}
	return f
}

func overAnyAxes(name string, op axesOp, formula func([]float64) float64) function {
	f := overOneAxis(name, op, formula)
	f.takes = "any"
	for _, s := range anyShapes {
		f.trials = append(f.trials, reduce(op, formula, s))
	}
	for _, s := range []shape{{2, 3, 4}, {2, 2, 3, 2}} {
		for last := range s {
			for first := range last {
				f.trials = append(f.trials, reduce(op, formula, s, first, last))
			}
		}
	}
	return f
}

func norm() function {
	var f function
	for _, p := range []int{2, 1, 3} {
		one := overOneAxis("Norm",
			func(x *G.Node, axes ...int) (*G.Node, error) { return G.Norm(x, axes[0], p) },
			func(x []float64) float64 { return floats.Norm(x, float64(p)) })
		if p != 2 {
			one.trials = one.trials[:12] // the small shapes
		}
		for _, t := range one.trials {
			if p != 2 && slices.Min(t.inputs[0].Data) < 0 {
				t = t.unseen()
			}
			f.trials = append(f.trials, t.at(fmt.Sprint("p = ", p), t.inputs...))
		}
		f.name, f.takes = one.name, one.takes
	}
	return f
}

// normalization tries a function whose every element depends on its whole lane.
func normalization(name string, op axesOp, formula func(x float64, all []float64) float64) function {
	f := function{name: name, takes: "ranks 1 and up"}
	add := func(s shape, detail string, axis int, given ...int) {
		// Halved, the samples are close enough for Sparsemax to keep several.
		f.trials = append(f.trials, call(detail, mapped(func(x float64) float64 { return x / 2 }, sample(s)...),
			func(in G.Nodes) (*G.Node, error) { return op(in[0], given...) },
			func(in []array) array {
				return tabulate(s, func(at []int) float64 { return formula(get(in[0], at...), lane(in[0], at, axis)) })
			}))
	}
	for _, s := range axisShapes {
		switch {
		case !slices.Equal(s, shape{3, 1}):
			add(s, "default axis", len(s)-1)
		case name != "Sparsemax": // the other two take a column for a vector
			add(s, "default axis", 0)
		}
		for axis := range s {
			add(s, fmt.Sprint("axis ", axis), axis, axis)
		}
	}
	return f
}

func logSoftMax(x float64, all []float64) float64 { return x - floats.LogSumExp(all) }

// besideSoftMax tries a way to get the logarithm of a softmax that is an output too.
func besideSoftMax(detail string, logarithm func(x, softMax *G.Node) (*G.Node, error)) trial {
	return trial{
		detail: detail,
		inputs: sample(shape{2}),
		model: func(in G.Nodes) (G.Nodes, error) {
			softMax := G.Must(G.SoftMax(in[0]))
			y, err := logarithm(in[0], softMax)
			return G.Nodes{y, softMax}, err
		},
		formula: func(in []array) []array {
			logs := mapped(func(x float64) float64 { return logSoftMax(x, in[0].Data) }, in[0])
			return append(logs, mapped(math.Exp, logs...)...)
		},
	}.unseen()
}

// sparsemax projects on the simplex: it subtracts the threshold above which the
// elements sum to 1.
func sparsemax(x float64, all []float64) float64 {
	slices.Sort(all)
	threshold := math.Inf(-1)
	for i := range all {
		threshold = max(threshold, (floats.Sum(all[i:])-1)/float64(len(all)-i))
	}
	return max(x-threshold, 0)
}
