package search

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
)

type (
	binaryOp      = func(a, b *G.Node) (*G.Node, error)
	comparisonOp  = func(a, b *G.Node, retSame bool) (*G.Node, error)
	broadcastOp   = func(a, b *G.Node, left, right []byte) (*G.Node, error)
	binaryFormula = func(a, b number) number
)

func binaryFunctions() []function {
	larger := func(a, b number) number { return largest([]number{a, b}) }
	smaller := func(a, b number) number { return neg(larger(neg(a), neg(b))) }
	reduceAdd := func(a, b *G.Node) (*G.Node, error) { return G.ReduceAdd(G.Nodes{a, b, a}) }
	auto := func(a, b *G.Node, _, _ []byte) (*G.Node, error) { return G.Auto(G.BroadcastHadamardProd, a, b) }
	return []function{
		binary("Add", G.Add, add),
		binary("Sub", G.Sub, sub),
		binary("HadamardProd", G.HadamardProd, mul),
		binary("HadamardDiv", G.HadamardDiv, div),
		binary("Div", G.Div, div),
		binary("Pow", G.Pow, pow),
		binary("ReduceAdd", reduceAdd, func(a, b number) number { return add(add(a, b), a) }),
		ofOneShape("MaxBetween", G.MaxBetween, larger).withMasks(),
		ofOneShape("MinBetween", G.MinBetween, smaller),
		{name: "BinaryXent", ranks: anyRank, domain: probability, draw: drawBinaryXent},
		comparison("Eq", G.Eq, func(a, b float64) bool { return a == b }),
		comparison("Ne", G.Ne, func(a, b float64) bool { return a != b }),
		comparison("Gt", G.Gt, func(a, b float64) bool { return a > b }),
		comparison("Gte", G.Gte, func(a, b float64) bool { return a >= b }),
		comparison("Lt", G.Lt, func(a, b float64) bool { return a < b }),
		comparison("Lte", G.Lte, func(a, b float64) bool { return a <= b }),
		broadcast("BroadcastAdd", G.BroadcastAdd, add),
		broadcast("BroadcastSub", G.BroadcastSub, sub),
		broadcast("BroadcastHadamardProd", G.BroadcastHadamardProd, mul),
		broadcast("BroadcastHadamardDiv", G.BroadcastHadamardDiv, div),
		broadcast("BroadcastPow", G.BroadcastPow, pow).on(math.Abs),
		broadcast("Auto", auto, mul),
	}
}

func binaryCall(op binaryOp, formula binaryFormula, other operand) *call {
	return newCall("",
		func(in G.Nodes) (*G.Node, error) { return op(in[0], in[1]) },
		func(in []grid) grid {
			b := in[1]
			if len(in[0].shape) > 0 && len(b.shape) > 0 { // it may be a vector with a row or a column
				b = b.reshaped(in[0].shape)
			}
			return combine(formula, in[0], b)
		},
	).reading(other)
}

// swapped returns the call with its two operands in the other order.
func (c *call) swapped() *call {
	swapped := *c
	swapped.arguments += " swapped"
	swapped.build = func(in G.Nodes) (G.Nodes, error) { return c.build(G.Nodes{in[1], in[0]}) }
	swapped.formula = func(in []grid) []grid { return c.formula([]grid{in[1], in[0]}) }
	return &swapped
}

func (d *drawer) maybeSwapped(c *call) *call {
	if d.oneIn(3) {
		return c.swapped()
	}
	return c
}

// binary draws a second operand of the same shape, or a scalar, or a round constant.
func binary(name string, op binaryOp, formula binaryFormula) function {
	draw := func(d *drawer, x shape) *call {
		round := constantOperand(oneOf(d, 0, 1, 2, 3, -1, 0.5))
		other := oneOf(d, operand{shape: x}, operand{shape: d.alike(x)}, operand{}, round)
		return d.maybeSwapped(binaryCall(op, formula, other))
	}
	return function{name: name, ranks: anyRank, draw: draw}
}

// alike draws a shape that Gorgonia takes for the same as x. It does so for a vector and a row or a column.
func (d *drawer) alike(x shape) shape {
	switch {
	case len(x) == 1:
		return oneOf(d, shape{1, x[0]}, shape{x[0], 1})
	case len(x) == 2 && slices.Contains(x, 1):
		return shape{x.size()}
	}
	return x
}

func ofOneShape(name string, op binaryOp, formula binaryFormula) function {
	draw := func(d *drawer, x shape) *call { return d.maybeSwapped(binaryCall(op, formula, operand{shape: x})) }
	return function{name: name, ranks: anyRank, draw: draw}
}

func drawBinaryXent(_ *drawer, x shape) *call {
	crossEntropy := func(p, y number) number {
		return neg(add(mul(y, ln(p)), mul(neg(y).plus(1), ln(neg(p).plus(1)))))
	}
	label := func(x float64) float64 { return min(max(x, 0), 1) }
	return binaryCall(G.BinaryXent, crossEntropy, operand{shape: x, domain: label})
}

// comparison tries one as it is used: as a mask, here of a + b.
func comparison(name string, op comparisonOp, holds func(a, b float64) bool) function {
	return binary(name,
		func(a, b *G.Node) (*G.Node, error) {
			return G.HadamardProd(G.Must(G.Add(a, b)), G.Must(op(a, b, true)))
		},
		func(a, b number) number {
			a.jumpsAt(b)
			if holds(a.value, b.value) {
				return add(a, b)
			}
			return add(a, b).times(0)
		})
}

// broadcast draws which operand is repeated along each axis. Gorgonia's limit is four axes.
func broadcast(name string, op broadcastOp, formula binaryFormula) function {
	draw := func(d *drawer, x shape) *call {
		var left, right []int
		other := slices.Clone(x)
		for axis, length := range x {
			switch {
			case length == 1 && d.oneIn(2):
				other[axis] = d.length()
				left = append(left, axis)
			case d.oneIn(2):
				other[axis] = 1
				right = append(right, axis)
			}
		}
		given := other
		if name != "Auto" && len(left) == 0 && d.oneIn(3) {
			given = other.without(right...)
		}
		isSwapped := d.oneIn(3)
		return newCall(fmt.Sprintf("along %v and %v, swapped %t", left, right, isSwapped),
			func(in G.Nodes) (*G.Node, error) {
				if isSwapped {
					return op(in[1], in[0], pattern(right), pattern(left))
				}
				return op(in[0], in[1], pattern(left), pattern(right))
			},
			func(in []grid) grid {
				if isSwapped {
					return combine(formula, in[1].reshaped(other), in[0])
				}
				return combine(formula, in[0], in[1].reshaped(other))
			},
		).reading(operand{shape: given})
	}
	return function{name: name, ranks: ranks{1, 4}, draw: draw}
}

func pattern(axes []int) (bytes []byte) {
	for _, axis := range axes {
		bytes = append(bytes, byte(axis))
	}
	return bytes
}
