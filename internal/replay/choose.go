package replay

import (
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file alone asks what kind of op a node holds. The kernels are given plain arguments.

// newKernel picks a node's kernel. An exact one is used only if it gives what the op gave.
// Otherwise the op is not what it seems to be, and it is differenced.
func (r *Replay) newKernel(node int) kernel {
	exact := r.newExactKernel(node)
	if exact != nil {
		return exact
	}
	return r.newCustomKernel(node)
}

// newExactKernel returns nil if no exact kernel reproduces a node's value. So do the constructors that it calls.
func (r *Replay) newExactKernel(node int) kernel {
	n := &r.program.Nodes[node]
	for _, source := range n.Operands {
		if r.varies[source] && !values.IsFloat(r.base[source].Dtype()) {
			return nil
		}
	}

	info := n.Describe()
	switch info.Class {
	case adapter.Unary:
		return r.newUnary(node, info.Func)
	case adapter.Binary:
		return r.newBinary(node, info.Func)
	case adapter.Reshape:
		return identity{}
	case adapter.Linear:
		switch info.Func {
		case "Sum":
			return r.newSum(node)
		case "Concat": // it copies from all its operands
			return r.newGather(node, len(n.Operands))
		default:
			return r.newGather(node, 1)
		}
	case adapter.Bilinear:
		return r.newBilinear(node)
	case adapter.Dropout:
		return r.newDropout(node)
	case adapter.MatMul:
		return r.newMatMul(node, info.TransA, info.TransB)
	case adapter.Softmax:
		return r.newSoftmax(node, info.Axes[0], info.Func == "LogSoftMax")
	case adapter.Norm:
		if info.Norm.Variances != nil { // it does not use the statistics of its operand
			return nil
		}
		return r.newNorm(node, info.Norm.Groups, info.Norm.PerSample, info.Norm.Epsilon)
	case adapter.Max:
		return r.newMaximum(node, alongAxes(r.base[n.Operands[0]].Shape(), info.Axes))
	case adapter.MaxPool:
		w := poolWindow{size: info.Window.Size, stride: info.Window.Stride, pad: info.Window.Pad}
		return r.newMaximum(node, inWindows(r.base[n.Operands[0]].Shape(), n.Form.Shape, w))
	}
	return nil
}

// isTrusted reports whether a node's op is known to give the same result each time, and to share no state.
func isTrusted(n *graph.Node) bool { return adapter.Trusted(n.Op) }

// hasState reports whether a trusted op may write to itself or to its operands as it runs.
func hasState(n *graph.Node) bool { return adapter.IsGorgonias(n.Op) }

// opKey returns a text that is the same for two ops only if they have the same type and parameters.
func opKey(n *graph.Node) string { return adapter.Fingerprint(n.Op) }
