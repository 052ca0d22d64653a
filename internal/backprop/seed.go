package backprop

import (
	"slices"

	"github.com/chewxy/hm"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// seed is the upstream gradient of one output node.
type seed struct {
	node    int
	weights []float64
}

// seedsOf adds up the weights of the outputs by node, because G.Backpropagate drops an upstream
// gradient if an output is listed twice.
func seedsOf(p *graph.Program, weights [][]float64) []seed {
	var seeds []seed
	for k, w := range weights {
		if w == nil {
			continue
		}
		node := p.Outputs[k]
		earlier := slices.IndexFunc(seeds, func(s seed) bool { return s.node == node })
		if earlier >= 0 {
			floats.Add(seeds[earlier].weights, w)
		} else {
			seeds = append(seeds, seed{node: node, weights: slices.Clone(w)})
		}
	}
	return seeds
}

// addSeeds adds a leaf to c for each seed. It returns the outputs in c, and those leaves.
func addSeeds(c *graph.Copy, seeds []seed) (outputs, upstreams G.Nodes) {
	for _, s := range seeds {
		outputs = append(outputs, c.Nodes[s.node])
		upstreams = append(upstreams, c.Upstream(s.node, s.weights))
	}
	return outputs, upstreams
}

// addRoot gives the graph one scalar root, which reads some nodes and seeds the first of them with
// weights. The LispMachine differentiates every root, and writes err.dot if one is not a scalar.
func (r *rig) addRoot(operands []int, weights [][]float64) {
	G.NewUniqueNode(
		G.WithType(G.Float64),
		G.In(r.graph),
		G.WithOp(seedOp{weights: weights}),
		G.WithChildren(graph.Pick(r.nodes, operands)),
	)
}

// seedOp is the op of that root. Gorgonia's own Sum and HadamardProd would do, but they
// have faults of their own at some shapes.
type seedOp struct {
	G.Iop
	weights [][]float64
}

func (seedOp) Arity() int                     { return -1 }
func (seedOp) Type() hm.Type                  { return G.Float64 }
func (seedOp) Do(...G.Value) (G.Value, error) { return G.NewF64(0), nil }

func (s seedOp) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	for k, w := range s.weights {
		if err := addToGradient(inputs[k], w); err != nil {
			return err
		}
	}
	return nil
}

func addToGradient(n *G.Node, data []float64) error {
	grad, err := n.Grad()
	if err != nil {
		return err
	}
	values.AddTo(grad, data)
	return nil
}
