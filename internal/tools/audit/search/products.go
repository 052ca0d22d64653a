package search

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
)

func products() []function {
	return []function{
		{name: "Mul", ranks: ranks{0, 2}, draw: drawMul},
		{name: "ReduceMul", ranks: ranks{2, 2}, draw: drawReduceMul},
		{name: "OuterProd", ranks: ranks{1, 1}, draw: drawOuterProd},
		{name: "BatchedMatMul", ranks: ranks{3, highestRank}, draw: drawBatchedMatMul},
		{name: "Tensordot", ranks: tensors, draw: drawTensordot},
	}
}

func matrixProduct(a, b grid) grid {
	if len(a.shape) == 0 || len(b.shape) == 0 {
		return combine(mul, a, b)
	}
	return contract(a, b, []int{len(a.shape) - 1}, []int{0})
}

func drawMul(d *drawer, x shape) *call {
	c := newCall("",
		func(in G.Nodes) (*G.Node, error) { return G.Mul(in[0], in[1]) },
		func(in []grid) grid { return matrixProduct(in[0], in[1]) })
	other := d.shape(oneOf(d, 0, 1, 1, 2, 2))
	if len(x) == 0 || len(other) == 0 {
		return d.maybeSwapped(c.reading(operand{shape: other}))
	}
	if d.oneIn(3) {
		return c.reading(operand{shape: other.with(x[0], len(other)-1)}).swapped()
	}
	return c.reading(operand{shape: other.with(x[len(x)-1], 0)})
}

func drawReduceMul(d *drawer, x shape) *call {
	inner := d.length()
	last := oneOf(d, shape{}, shape{inner}, shape{inner, d.length()})
	return newCall("",
		func(in G.Nodes) (*G.Node, error) { return G.ReduceMul(in) },
		func(in []grid) grid { return matrixProduct(matrixProduct(in[0], in[1]), in[2]) },
	).reading(operand{shape: shape{x[1], inner}}, operand{shape: last})
}

func drawOuterProd(d *drawer, _ shape) *call {
	c := newCall("",
		func(in G.Nodes) (*G.Node, error) { return G.OuterProd(in[0], in[1]) },
		func(in []grid) grid { return contract(in[0], in[1], nil, nil) })
	return d.maybeSwapped(c.reading(operand{shape: shape{d.length()}}))
}

func drawBatchedMatMul(d *drawer, x shape) *call {
	rowAxis := len(x) - 2
	columnAxis := len(x) - 1
	transposesA := d.oneIn(2)
	transposesB := d.oneIn(2)
	// These are the axes that are summed over.
	aAxis := columnAxis
	if transposesA {
		aAxis = rowAxis
	}
	bAxis := rowAxis
	if transposesB {
		bAxis = columnAxis
	}
	columns := d.length()
	other := x.with(columns, rowAxis, columnAxis).with(x[aAxis], bAxis)
	rows := x[rowAxis] * x[columnAxis] / x[aAxis]
	return newCall(fmt.Sprintf("transposed %t and %t", transposesA, transposesB),
		func(in G.Nodes) (*G.Node, error) { return G.BatchedMatMul(in[0], in[1], transposesA, transposesB) },
		func(in []grid) grid {
			y := grid{shape: x.with(rows, rowAxis).with(columns, columnAxis)}
			bLanes := in[1].lanes(bAxis)
			for i, row := range in[0].lanes(aAxis) {
				batch := i / rows
				for _, column := range bLanes[batch*columns:][:columns] {
					y.data = append(y.data, dot(row, column))
				}
			}
			return y
		},
	).reading(operand{shape: other})
}

func drawTensordot(d *drawer, x shape) *call {
	aAxes := d.axes(x, d.from(1, len(x)))
	other := d.shape(min(len(aAxes)+d.from(0, 2), highestRank))
	bAxes := d.axes(other, len(aAxes))
	for i, axis := range bAxes {
		other[axis] = x[aAxes[i]]
	}
	if x.without(aAxes...).size()*other.without(bAxes...).size() > mostElements {
		return nil
	}
	return newCall(fmt.Sprintf("axes %v and %v", aAxes, bAxes),
		func(in G.Nodes) (*G.Node, error) {
			return G.Tensordot(slices.Clone(aAxes), slices.Clone(bAxes), in[0], in[1])
		},
		func(in []grid) grid { return contract(in[0], in[1], aAxes, bAxes) },
	).reading(operand{shape: other})
}
