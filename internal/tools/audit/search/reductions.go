package search

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/known"
)

type axesOp = func(x *G.Node, axes ...int) (*G.Node, error)

func reductions() []function {
	return []function{
		reduction("Sum", G.Sum, sum),
		reduction("Mean", G.Mean, mean),
		reduction("Max", G.Max, largest).withMasks(),
		{name: "KeepDims", ranks: ranks{2, highestRank}, draw: drawKeepDims},
		{name: "Norm", ranks: tensors, draw: drawNorm},
		{name: "LogSumExp", ranks: tensors, takesMasks: true, draw: drawLogSumExp},
		softMaxFunction("SoftMax", G.SoftMax, softMax).withMasks(),
		softMaxFunction("LogSoftMax", G.LogSoftMax, logSoftMax),
		{name: "Sparsemax", ranks: tensors, takesMasks: true, draw: drawSparsemax},
	}
}

func reduction(name string, op axesOp, formula func([]number) number) function {
	draw := func(d *drawer, x shape) *call {
		given := d.axes(x, min(len(x), oneOf(d, 0, 1, 1, 1, 2, 2, 3, 4, 5)))
		along := given
		if len(given) == 0 {
			along = x.otherAxes()
		}
		return newCall(fmt.Sprint("along ", given),
			func(in G.Nodes) (*G.Node, error) { return op(in[0], slices.Clone(given)...) },
			func(in []grid) grid { return in[0].reduced(formula, along...) })
	}
	return function{name: name, ranks: anyRank, draw: draw}
}

func drawKeepDims(d *drawer, x shape) *call {
	axis := d.random.IntN(len(x))
	expandsLeft := d.oneIn(2)
	total := func(x *G.Node) (*G.Node, error) { return G.Sum(x, axis) }
	return newCall(fmt.Sprintf("of Sum along %d, expandLeft %t", axis, expandsLeft),
		func(in G.Nodes) (*G.Node, error) { return G.KeepDims(in[0], expandsLeft, total) },
		func(in []grid) grid { return in[0].reduced(sum, axis).reshaped(x.with(1, axis)) })
}

func drawNorm(d *drawer, x shape) *call {
	axis := d.random.IntN(len(x))
	p := oneOf(d, 1, 2, 2, 3, 4)
	norm := func(lane []number) number {
		return sum(each(each(lane, abs), power(float64(p)))).toThe(1 / float64(p))
	}
	c := newCall(fmt.Sprintf("along %d, p = %d", axis, p),
		func(in G.Nodes) (*G.Node, error) { return G.Norm(in[0], axis, p) },
		func(in []grid) grid { return in[0].reduced(norm, axis) })
	c.unseen = func(in []grid) *known.Fault {
		if p%2 == 1 && slices.ContainsFunc(in[0].data, func(x number) bool { return x.value < 0 }) {
			return oddNorm
		}
		return nil
	}
	return c
}

func drawLogSumExp(d *drawer, x shape) *call {
	axis := d.random.IntN(len(x))
	return newCall(fmt.Sprint("along ", axis),
		func(in G.Nodes) (*G.Node, error) { return G.LogSumExp(in[0], axis) },
		func(in []grid) grid { return in[0].reduced(logSumExp, axis) })
}

// laneAxis draws an axis, and the arguments that name it: itself, none, or -1 for the last.
func (d *drawer) laneAxis(x shape) (axis int, given []int) {
	last := len(x) - 1
	switch d.random.IntN(5) {
	case 0:
		return last, nil
	case 1:
		return last, []int{-1}
	}
	axis = d.from(0, last)
	return axis, []int{axis}
}

func laneCall(op axesOp, formula func([]number) []number, axis int, given []int) *call {
	return newCall(fmt.Sprint("axis ", given),
		func(in G.Nodes) (*G.Node, error) { return op(in[0], given...) },
		func(in []grid) grid { return in[0].normalized(formula, axis) })
}

func softMaxFunction(name string, op axesOp, formula func([]number) []number) function {
	draw := func(d *drawer, x shape) *call {
		axis, given := d.laneAxis(x)
		isColumn := len(x) == 2 && x[1] == 1
		if given == nil && isColumn { // Gorgonia takes a column for a vector
			axis = 0
		}
		c := laneCall(op, formula, axis, given)
		c.hash = hash{fault: mergedSoftMax, includes: fmt.Sprint(given), omits: name}
		if given == nil {
			c.hash.includes = "[-1]"
		}
		if isColumn && slices.Equal(given, []int{-1}) {
			c.unseen = func([]grid) *known.Fault { return lastAxisOfColumn }
		}
		return c
	}
	return function{name: name, ranks: tensors, draw: draw}
}

func drawSparsemax(d *drawer, x shape) *call {
	axis, given := d.laneAxis(x)
	c := laneCall(G.Sparsemax, sparsemax, axis, given)
	c.hash = hash{fault: mergedSparsemax, omits: fmt.Sprint(axis)}
	return c
}
