package replay

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// delta is a change in a value: v from position lo on, and 0 elsewhere.
type delta struct {
	lo int
	v  []float64
}

func (d delta) hi() int { return d.lo + len(d.v) }

func (d delta) at(i int) float64 {
	if uint(i-d.lo) < uint(len(d.v)) {
		return d.v[i-d.lo]
	}
	return 0
}

// kernel computes the change in one node. It is shared by goroutines, and keeps
// all that changes in the step.
type kernel interface {
	change(s *step) delta
}

// mode says what a pass adds to the changes, in order to measure rounding.
type mode int

const (
	plain     mode = iota
	rough          // to each opaque result, a unit in its last place
	noisy          // to each opaque result and operand, its measured rounding
	terms          // to every change, a small share of the terms that it sums
	saturated      // to each opaque change, a small share of its unsaturated size
	unitSlope      // to each opaque change, a small share of its operands' largest: a bound on the last
)

// share is that of the last three modes: small enough to act linearly.
const share = 0x1p-10

// step is one use of a kernel.
type step struct {
	in      []delta
	buffers [3][]float64 // the result, and two for the kernel's own use
	lent    []G.Value    // an opaque op's moved operands
	mode    mode
	seed    draw.Seed
	frozen  bool         // stay on the branch of the base value at exact ties
	touched map[int]bool // if not nil, gets the results on a kink that moved
	onKink  bool         // some result on a kink moved; not known of an opaque op
	failed  bool         // the moved operands are outside the op's domain
}

// buffer returns n elements of the i-th buffer, with whatever they held.
func (s *step) buffer(i, n int) []float64 {
	if cap(s.buffers[i]) < n {
		s.buffers[i] = make([]float64, n)
	}
	return s.buffers[i][:n]
}

// padded returns the elements lo to hi of d, in the i-th buffer if d is shorter.
func (s *step) padded(d delta, lo, hi, i int) []float64 {
	if d.lo == lo && d.hi() == hi {
		return d.v
	}
	v := s.buffer(i, hi-lo)
	clear(v)
	if d.v != nil {
		copy(v[d.lo-lo:], d.v)
	}
	return v
}

func (s *step) touch(j int) {
	s.onKink = true
	if s.touched != nil {
		s.touched[j] = true
	}
}

// newKernel picks node i's kernel. One that restates an op's forward is used
// only if it gives what the op gave; otherwise the op's own word counts.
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
		return r.newOpaque(i)
	}
	return k
}

// isLinear reports whether k's change is proportional to the changes of the
// operands that move.
func isLinear(k kernel, moves []bool) bool {
	l, ok := k.(interface{ linear(moves []bool) bool })
	return ok && l.linear(moves)
}

// costOf returns about the nanoseconds that k takes, for a result of some size.
func costOf(k kernel, size int, sparse bool) float64 {
	switch k := k.(type) {
	case identity:
		return 10
	case *matMul:
		if !sparse {
			return 100 + float64(size*k.a.cols)/4
		}
	case *linear:
		return 1500 + 3*float64(size)*k.depth
	case *opaque:
		return 2000 + 20*float64(max(size, k.operandSize()))
	}
	return 30 + 5*float64(size)
}

// restates reports whether a kernel's value is the op's, for terms of some size.
func restates(kernel, op, size float64) bool {
	return !(math.Abs(kernel-op) > 1e-3*size+1e-30) || math.IsInf(op, 0) || math.IsInf(kernel, 0)
}

// spots calls check at a few positions spread over n.
func spots(n int, check func(j int) bool) bool {
	for j := n - 1; j >= 0; j -= n/7 + 1 {
		if !check(j) {
			return false
		}
	}
	return true
}

// identity passes its operand's change on.
type identity struct{}

func (identity) change(s *step) delta { return s.in[0] }
func (identity) linear([]bool) bool   { return true }
