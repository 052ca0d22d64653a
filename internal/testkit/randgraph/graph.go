package randgraph

import (
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/values"
)

type num = oracle.Num

// op is said twice: as a formula for the oracle, and as Gorgonia nodes.
type op struct {
	name    string
	formula func(x [][]num) []num // operands and result are row-major
	build   func(x G.Nodes, f fault) (*G.Node, error)
	faults  []faultKind // those that build can plant
	kinks   []float64   // where the first operand meets a kink or a jump
	twin    string      // the String of the op of Gorgonia's that the fault wrongTwin puts in its place
}

// node is a result of an op or, if it has none, an input or fixed data.
type node struct {
	id       int
	op       *op
	operands []*node
	shape    []int
	values   []float64 // in the graph's dtype; a machine's may differ by rounding
}

// graph has the cost Σ output ⊙ upstream.
type graph struct {
	dtype     tensor.Dtype
	lisp      bool
	nodes     []*node // operands come before their readers
	inputs    []*node
	outputs   []*node
	upstreams [][]float64
}

// point holds a value for each input.
type point [][]float64

func (g *graph) point() (at point) {
	for _, n := range g.inputs {
		at = append(at, n.values)
	}
	return at
}

func (g *graph) value(shape []int, data []float64) G.Value {
	return values.Form{Dtype: g.dtype, Shape: shape, Scalar: len(shape) == 0}.New(slices.Clone(data))
}

// evaluate applies n's formula, and stores the result as a tensor of the graph's dtype would.
func (g *graph) evaluate(n *node, operand func(*node) []num) []num {
	x := make([][]num, len(n.operands))
	for k, o := range n.operands {
		x[k] = operand(o)
	}
	y := n.op.formula(x)
	if g.dtype == tensor.Float32 {
		return each(y, num.Rounded)
	}
	return y
}

// model builds the outputs in the graph of some inputs, with a fault if that has a node.
func (g *graph) model(inputs G.Nodes, f fault) (outputs G.Nodes, err error) {
	built := make(G.Nodes, len(g.nodes))
	for k, n := range g.inputs {
		built[n.id] = inputs[k]
	}
	for _, n := range g.nodes {
		var operands G.Nodes
		for _, o := range n.operands {
			operands = append(operands, built[o.id])
		}
		switch {
		case n == f.node:
			built[n.id], err = n.op.build(operands, f)
		case n.op != nil:
			built[n.id], err = n.op.build(operands, fault{})
		case built[n.id] == nil:
			built[n.id] = G.NodeFromAny(inputs[0].Graph(), g.value(n.shape, n.values), G.WithName(fmt.Sprint("data", n.id)))
		}
		if err != nil {
			return nil, fmt.Errorf("building %s: %w", n.op.name, err)
		}
	}
	for _, n := range g.outputs {
		outputs = append(outputs, built[n.id])
	}
	return outputs, nil
}

// cost builds the whole in a new Gorgonia graph.
func (g *graph) cost(at point, f fault) (cost *G.Node, inputs G.Nodes, err error) {
	defer func() { // G.Must, and some of Gorgonia's rewrites, panic
		if r := recover(); r != nil {
			err = fmt.Errorf("building the cost: %v", r)
		}
	}()
	expr := G.NewGraph()
	for k, n := range g.inputs {
		inputs = append(inputs, G.NodeFromAny(expr, g.value(n.shape, at[k]), G.WithName(fmt.Sprint("input", k))))
	}
	outputs, err := g.model(inputs, f)
	if err != nil {
		return nil, nil, err
	}
	for k, y := range outputs {
		upstream := G.NodeFromAny(expr, g.value(g.outputs[k].shape, g.upstreams[k]), G.WithName(fmt.Sprint("upstream", k)))
		if y = G.Must(G.HadamardProd(y, upstream)); !y.IsScalar() {
			y = G.Must(G.Sum(y))
		}
		if k > 0 {
			y = G.Must(G.Add(cost, y))
		}
		cost = y
	}
	if !g.lisp {
		_, err = G.Grad(cost, inputs...)
	}
	return cost, inputs, err
}

// abridged prints the first elements of a list.
func abridged(x []float64) string {
	const most = 30
	if len(x) > most {
		return fmt.Sprintf("%v and %d more", x[:most], len(x)-most)
	}
	return fmt.Sprint(x)
}

func (g *graph) String() string {
	var s strings.Builder
	for _, n := range g.nodes {
		what := "data"
		if k := slices.Index(g.inputs, n); k >= 0 {
			what = fmt.Sprint("input", k)
		} else if n.op != nil {
			what = n.op.name + " of"
			for _, o := range n.operands {
				what += fmt.Sprint(" n", o.id)
			}
		}
		fmt.Fprintf(&s, "n%d %v = %s\n      %s\n", n.id, n.shape, what, abridged(n.values))
	}
	for k, n := range g.outputs {
		fmt.Fprintf(&s, "output n%d has the upstream %s\n", n.id, abridged(g.upstreams[k]))
	}
	return s.String()
}
