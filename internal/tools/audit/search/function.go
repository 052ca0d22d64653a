package search

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/known"
)

// function is one of Gorgonia's functions, and how to draw a call of it.
type function struct {
	name   string
	ranks  ranks  // of the first operand
	domain domain // of the first operand
	// takesMasks tells that the first operand may hold -Inf.
	takesMasks bool
	// draw returns a call whose first operand has shape x, or nil if none fits.
	draw func(d *drawer, x shape) *call
}

// ranks is a range, with both ends included.
type ranks struct{ lowest, highest int }

var (
	anyRank = ranks{0, highestRank}
	tensors = ranks{1, highestRank}
	images  = ranks{4, 4}
)

// call is a function with its arguments.
type call struct {
	arguments string
	others    []operand // the operands after the first
	build     func(in G.Nodes) (G.Nodes, error)
	formula   func(in []grid) []grid
	// isRandom tells that the formula takes one more operand: the result that the run gave.
	isRandom bool
	// unseen is the fault that the call has, if it has one that no graph shows.
	unseen func(in []grid) *known.Fault
	hash   hash
}

// hash tells when Gorgonia takes two different calls on one operand for the same.
type hash struct {
	fault    *known.Fault
	includes string // the arguments that Gorgonia tells calls apart by
	omits    string // the others
}

// operand says what a call needs as an operand.
type operand struct {
	shape  shape
	domain domain
	// fixed holds the elements, if the call chose them. The operand is then a constant.
	fixed     []float64
	isInteger bool
}

func constantOperand(value float64) operand { return operand{fixed: []float64{value}} }

func integers(s shape, elements []int) operand {
	o := operand{shape: s, isInteger: true}
	for _, element := range elements {
		o.fixed = append(o.fixed, float64(element))
	}
	return o
}

// newCall makes a call with one result.
func newCall(arguments string, build func(in G.Nodes) (*G.Node, error), formula func(in []grid) grid) *call {
	return &call{
		arguments: arguments,
		build: func(in G.Nodes) (G.Nodes, error) {
			y, err := build(in)
			return G.Nodes{y}, err
		},
		formula: func(in []grid) []grid { return []grid{formula(in)} },
	}
}

// reading gives the call its operands after the first.
func (c *call) reading(others ...operand) *call {
	c.others = others
	return c
}

var functions = slices.Concat(
	unaryFunctions(), binaryFunctions(), reductions(), rearrangements(), products(), windows(), layers())

func named(name string) function {
	return functions[slices.IndexFunc(functions, func(f function) bool { return f.name == name })]
}
