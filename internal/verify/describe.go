package verify

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// parallelElements is the number of elements in a program above which its gradients are worth
// measuring on several cores.
const parallelElements = 1 << 16

// describe fills in what is known of some inputs before any comparison.
func (v *verifier) describe(inputs []int) {
	program := v.point.Program
	varies := v.replay.Varies()
	inFloat32 := reachedThroughFloat32(program, varies)

	var elements int
	for i := range program.Nodes {
		elements += program.Nodes[i].Form.Size()
	}
	describeOne := func(i int) {
		k := inputs[i]
		in := v.input(k)
		in.At = v.point
		in.Unreached = !varies[in.node]
		in.NumericIsZero = true
		in.precision = float64Precision
		if inFloat32[in.node] {
			in.precision = float32Precision
		}
		in.setAnalytic(v.point.gradient(k))
		if v.point.Tolerance == nil {
			in.Promised = in.precision.promised * in.Norm
		}
	}
	parallel.For(len(inputs), elements > parallelElements, func() func(int) { return describeOne })
}

// reachedThroughFloat32 marks the nodes whose gradient is no more precise than float32: those that
// are float32 themselves, and those that backprop reaches through one. varies marks the nodes
// between the inputs and the outputs.
func reachedThroughFloat32(p *graph.Program, varies []bool) []bool {
	marked := make([]bool, len(p.Nodes))
	for i, node := range slices.Backward(p.Nodes) {
		if node.Form.Dtype == tensor.Float32 {
			marked[i] = true
		}
		if !marked[i] || !varies[i] {
			continue
		}
		for _, operand := range node.Operands {
			marked[operand] = true
		}
	}
	return marked
}

// setAnalytic gives the input its analytic gradient, and measures it.
func (in *Input) setAnalytic(gradient values.Numbers) {
	in.Analytic = gradient
	in.Norm = gradient.Norm()
	if vec.Finite(in.Norm) {
		return
	}
	// Either some element is not finite, or the norm overflows.
	finite := slices.Clone(gradient.Floats())
	finite = slices.DeleteFunc(finite, func(g float64) bool { return !vec.Finite(g) })
	in.Norm = min(vec.Norm(finite), math.MaxFloat64)
	in.NonFinite = len(finite) < in.size
}
