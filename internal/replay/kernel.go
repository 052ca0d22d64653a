package replay

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// kernel computes the change in one node. It is shared by goroutines, and keeps all that
// changes in the step.
type kernel interface {
	apply(s *Step)
	depth(s *Step) float64
	cost() float64 // about the nanoseconds of apply
}

// The costs, in nanoseconds, from which a check decides how much it can afford.
const (
	perStage   = 40
	perElement = 1.5
	perProduct = 0.3  // of two numbers, in a product of matrices
	perRun     = 2000 // of an op, besides its elements
	perRunItem = 15   // for each of those
)

// ulps is how many units in the last place of its terms a kernel's value may differ from the
// op's. Gorgonia's float32 functions are good to two or three.
const ulps = 8

// newKernel picks node i's kernel. An exact one is used only if it gives what the op gave;
// otherwise the op's own word counts.
func (r *Replay) newKernel(i int) kernel {
	n := &r.program.Nodes[i]
	info := graph.Describe(n)
	for _, operand := range n.Operands {
		if r.varies[operand] && !values.IsFloat(r.base[operand].Dtype()) {
			info.Class = graph.Opaque
		}
	}
	var k kernel
	switch info.Class {
	case graph.Unary:
		k = r.newUnary(i, info.Func)
	case graph.Binary:
		k = r.newBinary(i, info.Func)
	case graph.Reshape:
		k = identity{}
	case graph.Linear, graph.Bilinear:
		k = r.newLinear(i, info)
	case graph.Dropout:
		k = r.newDropout(i)
	case graph.MatMul:
		k = r.newMatMul(i, info)
	case graph.Softmax:
		k = r.newSoftmax(i, info)
	case graph.Norm:
		k = r.newNorm(i, info.Norm)
	case graph.Max, graph.MaxPool:
		k = r.newMaximum(i, info)
	}
	if k == nil {
		return r.newCustom(i)
	}
	return k
}

// precision is the rounding of one dtype.
type precision struct{ eps, smallest float64 }

func (r *Replay) precisionOf(i int) precision {
	if r.base[i].Dtype() == tensor.Float32 {
		return precision{0x1p-23, 0x1p-126}
	}
	return precision{0x1p-52, 0x1p-1022}
}

func epsOf(dt tensor.Dtype) float64 {
	if dt == tensor.Float32 {
		return 0x1p-23
	}
	return 0x1p-52
}

// restates reports whether a kernel's value is the op's, to the rounding of terms of some size.
func (p precision) restates(kernel, op, terms float64) bool {
	return math.Abs(kernel-op) <= ulps*(p.eps*terms+p.smallest) || kernel == op || !vec.Finite(op) && !(math.Abs(kernel)*p.smallest < 1)
}

// summed is how many times the rounding of one addition a sum of n terms can gather, over ulps.
func summed(n int) float64 { return 1 + float64(n)/(2*ulps) }

func (r *Replay) numbers(i int) values.Numbers { return values.NumbersOf(r.base[i]) }

// identity passes its operand's change on.
type identity struct{}

func (identity) apply(s *Step)       { s.Out = s.In[0] }
func (identity) depth(*Step) float64 { return 1 }
func (identity) cost() float64       { return perStage }
