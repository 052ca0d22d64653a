package golden

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// Model builds outputs from inputs.
type Model = func(inputs G.Nodes) (G.Nodes, error)

// Machine names one of Gorgonia's machines.
type Machine string

// The machines.
const (
	Tape Machine = "tape"
	Lisp Machine = "lisp"
)

// Graph is a model with a cost, ready to run.
type Graph struct {
	Cost *G.Node

	inputs  G.Nodes
	grads   G.Nodes // as G.Grad returned them, for the inputs that are floats
	tried   bool    // G.Grad was called, so the graph may hold more than the cost needs
	tape    G.VM    // nil for the LispMachine, which cannot be run twice
	options []G.VMOpt
	outputs []Tensor // as the cost last saw them
}

// Result is what one run gave. An integer input has a nil gradient.
type Result struct {
	Outputs   []Tensor
	Gradients [][]float64
}

// Nodes makes a named input in a new graph for each value.
func Nodes(values ...G.Value) G.Nodes {
	g := G.NewGraph()
	nodes := make(G.Nodes, len(values))
	for i, v := range values {
		nodes[i] = G.NodeFromAny(g, v, G.WithName(fmt.Sprintf("in%d", i)))
	}
	return nodes
}

// Build applies the model to the inputs, under the cost Σ output·upstream. Nil
// upstreams are all ones.
func Build(model Model, inputs []G.Value, upstreams [][]float64, machine Machine, options ...G.VMOpt) (*Graph, error) {
	g, err := Compose(model, inputs, upstreams)
	if err != nil {
		return nil, err
	}
	return g, g.Start(machine, options...)
}

// Compose is the first half of Build. It leaves the graph without a gradient or a machine.
func Compose(model Model, inputs []G.Value, upstreams [][]float64) (*Graph, error) {
	g := &Graph{inputs: Nodes(inputs...)}
	outputs, err := model(slices.Clone(g.inputs))
	if err != nil {
		return nil, err
	}
	if upstreams == nil {
		for _, out := range outputs {
			upstreams = append(upstreams, slices.Repeat([]float64{1}, out.Shape().TotalSize()))
		}
	}
	if len(outputs) != len(upstreams) {
		return nil, fmt.Errorf("the model has %d outputs, want %d", len(outputs), len(upstreams))
	}
	g.Cost, err = g.cost(upstreams).Apply(outputs...)
	return g, err
}

// Floats returns the inputs that have a gradient.
func (g *Graph) Floats() G.Nodes { return slices.DeleteFunc(slices.Clone(g.inputs), isInteger) }

// Differentiate calls G.Grad, unless that has been done.
func (g *Graph) Differentiate() (err error) {
	if g.grads == nil {
		g.tried = true
		g.grads, err = G.Grad(g.Cost, g.Floats()...)
	}
	return err
}

// Start is the second half of Build.
func (g *Graph) Start(machine Machine, options ...G.VMOpt) error {
	if g.options = options; machine == Lisp {
		return nil
	}
	if err := g.Differentiate(); err != nil {
		return err
	}
	g.tape = G.NewTapeMachine(g.Cost.Graph(), options...)
	return nil
}

// cost is one op, because Gorgonia's Sum is not right for every shape, and
// because it can copy the outputs before a machine reuses their memory.
func (g *Graph) cost(upstreams [][]float64) *ops_extra.Op {
	forward := func(a ops_extra.Args) error {
		g.outputs = nil
		for i, out := range a.In {
			g.outputs = append(g.outputs, Tensor{Shape: a.Shapes[i], Data: slices.Clone(out)})
			for k, v := range out {
				a.Out[0] += v * upstreams[i][k]
			}
		}
		return nil
	}
	backward := func(a ops_extra.Args) error {
		for i, grad := range a.Grads {
			for k := range grad {
				grad[k] = a.Upstream[0] * upstreams[i][k]
			}
		}
		return nil
	}
	scalar := func([]tensor.Shape) (tensor.Shape, error) { return nil, nil }
	return ops_extra.NewOp("cost", forward, backward).WithShape(scalar)
}

// Run makes one forward and one backward pass.
func (g *Graph) Run() (Result, error) {
	vm := g.tape
	if vm == nil {
		forward := g.Cost.Graph()
		if g.tried {
			forward = forward.ExactSubgraphRoots(g.Cost)
		}
		vm = G.NewLispMachine(forward, g.options...)
	} else {
		defer vm.Reset()
	}
	if err := vm.RunAll(); err != nil {
		return Result{}, err
	}
	result := Result{Outputs: g.outputs, Gradients: make([][]float64, len(g.inputs))}
	for i, in := range g.inputs {
		if isInteger(in) {
			continue
		}
		grad, err := in.Grad()
		if err != nil {
			return Result{}, err
		}
		if g.tape != nil {
			grad = g.grads[slices.Index(g.Floats(), in)].Value()
		}
		result.Gradients[i] = Elements(grad)
		// Zero it as a solver does, or the LispMachine's next run would add to it.
		// That must wait, because two inputs can share one gradient.
		defer G.ZeroValue(grad)
	}
	return result, nil
}

func isInteger(n *G.Node) bool { return n.Dtype() != tensor.Float32 && n.Dtype() != tensor.Float64 }
