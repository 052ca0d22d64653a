package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// InFloat64 returns the program with float64 in place of float32 throughout, or nil if some op says
// that it takes only float32. It can still fail to run, or compute another function.
func (p *Program) InFloat64() *Program {
	wide := &Program{Nodes: slices.Clone(p.Nodes), Inputs: p.Inputs, Outputs: p.Outputs}
	for i := range wide.Nodes {
		n := &wide.Nodes[i]
		if n.Kind == Apply {
			n.Op = n.float64Op()
			if n.Op == nil {
				return nil
			}
		}
		if n.Form.Dtype == tensor.Float32 {
			n.convertToFloat64()
		}
	}
	return wide
}

// float64Op returns a copy of n's op for operands in float64, or nil if it has none.
func (n *Node) float64Op() (op G.Op) {
	_ = failure.Catch(func() error { // an op that panics here has no float64 form
		op = n.wideOp()
		return nil
	})
	return op
}

func (n *Node) convertToFloat64() {
	n.Form = n.Form.As(tensor.Float64)
	if tensorType, ok := n.Type.(G.TensorType); ok {
		n.Type = G.TensorType{Dims: tensorType.Dims, Of: tensor.Float64}
	} else {
		n.Type = tensor.Float64
	}
	if n.Kind != Apply {
		n.Kind = Variable // a constant's own op would hold the float32 value
		n.ConstantOp = nil
		n.Value = n.Form.New(values.Floats(n.Value))
	}
}
