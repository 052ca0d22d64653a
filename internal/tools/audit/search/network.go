package search

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// network is a case: a few calls, each on inputs or on the results of earlier calls.
type network struct {
	isFloat32 bool
	isEval    bool
	values    []value
	steps     []step
	outputs   []int       // the values that go into the cost
	upstreams [][]float64 // the cost is the sum of each output times its upstream gradient
}

// value is an input of a network, or the result of a step.
type value struct {
	shape shape
	kind  valueKind
	data  []float64 // of an input
}

type valueKind string

const (
	variable valueKind = "variable"
	constant valueKind = "constant"
	integer  valueKind = "integer"
	computed valueKind = "computed"
)

// step is a call in a network. Its operands and results are positions in the network's values.
type step struct {
	function string
	call     *call
	operands []int
	results  []int
}

func (n *network) precision() precision {
	if n.isFloat32 {
		return single
	}
	return double
}

// uses counts the steps that read a value, and the cost if that does.
func (n *network) uses(position int) int {
	uses := 0
	for _, s := range n.steps {
		if slices.Contains(s.operands, position) {
			uses++
		}
	}
	if slices.Contains(n.outputs, position) {
		uses++
	}
	return uses
}

func (n *network) String() string {
	var lines []string
	for i, v := range n.values {
		if v.kind != computed {
			lines = append(lines, fmt.Sprintf("v%d = %s %v %s", i, v.kind, v.shape, abridged(v.data)))
		}
	}
	for _, s := range n.steps {
		results := valueNames(s.results)
		lines = append(lines, fmt.Sprintf("%s = %s(%s) %s", results, s.function, valueNames(s.operands), s.call.arguments))
	}
	last := fmt.Sprintf("outputs %s; float32 %t; eval mode %t", valueNames(n.outputs), n.isFloat32, n.isEval)
	return strings.Join(append(lines, last), "\n")
}

func valueNames(positions []int) string {
	var names []string
	for _, position := range positions {
		names = append(names, fmt.Sprint("v", position))
	}
	return strings.Join(names, ", ")
}

func abridged(data []float64) string {
	const most = 12
	if len(data) > most {
		return fmt.Sprintf("%.4g…", data[:most])
	}
	return fmt.Sprintf("%.4g", data)
}

// enter puts an input in the ledger.
func (v value) enter(l *ledger) grid {
	g := grid{shape: v.shape}
	for _, x := range v.data {
		if v.kind == variable {
			g.data = append(g.data, l.variable(x))
		} else {
			g.data = append(g.data, l.constant(x))
		}
	}
	return g
}

// evaluate applies the step's formula. seen is the result that a run gave, or nil before any run.
func (s step) evaluate(grids []grid, seen []float64) []grid {
	in := at(grids, s.operands)
	if s.call.isRandom {
		if len(seen) != len(in[0].data) {
			seen = slices.Repeat([]float64{1}, len(in[0].data))
		}
		result := value{shape: in[0].shape, kind: constant, data: seen}
		in = append(in, result.enter(in[0].data[0].ledger))
	}
	return s.call.formula(in)
}

// evaluate returns all values by their formulas. seen holds the outputs that a run gave, if any.
func (n *network) evaluate(l *ledger, seen [][]float64) []grid {
	grids := make([]grid, len(n.values))
	for i, v := range n.values {
		grids[i] = v.enter(l)
	}
	for _, s := range n.steps {
		var result []float64
		if s.call.isRandom && seen != nil {
			result = seen[slices.Index(n.outputs, s.results[0])]
		}
		for i, g := range s.evaluate(grids, result) {
			grids[s.results[i]] = g
		}
	}
	return grids
}

func (n *network) isRandom() bool {
	return slices.ContainsFunc(n.steps, func(s step) bool { return s.call.isRandom })
}

func at[T any](all []T, positions []int) []T {
	chosen := make([]T, len(positions))
	for i, position := range positions {
		chosen[i] = all[position]
	}
	return chosen
}

func (g grid) hasInfinity() bool {
	return slices.ContainsFunc(g.data, func(x number) bool { return math.IsInf(x.value, 0) })
}
