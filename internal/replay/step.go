package replay

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// Change is a change in a value, per unit of step: V from position Lo on, and 0 elsewhere.
// A nil V is no change.
type Change struct {
	Lo int
	V  []float64
}

// Hi returns the position after the last that may change.
func (c Change) Hi() int { return c.Lo + len(c.V) }

// At returns the change at a position.
func (c Change) At(i int) float64 {
	if uint(i-c.Lo) < uint(len(c.V)) {
		return c.V[i-c.Lo]
	}
	return 0
}

// Sides holds what one result does for a step ahead along the direction, and one back. At a
// kink those are its two slopes along the direction, and at a jump the two heights.
type Sides struct {
	Position      int
	Ahead, Behind float64
}

// Step is what one op makes of the changes in its operands.
type Step struct {
	Node int
	In   []Change
	// Out is the change in the result. On a kink it lies between the two slopes.
	Out Change
	// Errs bounds the error of each element of Out.V. It is nil for an exact kernel.
	Errs []float64
	// Kinks lists, in order, the results whose two slopes differ.
	Kinks []Sides

	kernel   kernel
	jumps    []Sides   // the results that have no slope
	cause    diff.Kind // of the jumps
	room     [3]*[]float64
	rough    bool
	narrowed [2][]float32 // room for a rough product's factor, and for its result
}

// The buffers of a step.
const forResult, forErrs, forScratch = 0, 1, 2

// buffer returns n elements of one of the step's buffers, with whatever they held.
func (s *Step) buffer(which, n int) []float64 {
	if cap(*s.room[which]) < n {
		*s.room[which] = make([]float64, n)
	}
	return (*s.room[which])[:n]
}

// padded returns the elements lo to hi of c, in the scratch buffer if c is shorter.
func (s *Step) padded(c Change, lo, hi int) []float64 {
	if c.Lo == lo && c.Hi() == hi {
		return c.V
	}
	v := s.buffer(forScratch, hi-lo)
	clear(v)
	if c.V != nil {
		copy(v[c.Lo-lo:], c.V)
	}
	return v
}

// kink records two slopes of result j, if they differ.
func (s *Step) kink(j int, ahead, behind float64) {
	if ahead != behind {
		s.Kinks = append(s.Kinks, Sides{j, ahead, behind})
	}
}

// through returns the step that a kernel makes of other changes, in buffers of its own.
func through(k kernel, in []Change) *Step {
	s := &Step{In: in, kernel: k, room: [3]*[]float64{new([]float64), new([]float64), new([]float64)}}
	k.apply(s)
	return s
}

// Elementwise reports whether each result follows from the element at its own position in each
// operand that changed.
func (s *Step) Elementwise() bool {
	k, ok := s.kernel.(*pointwise)
	return ok && k.depth(s) == 1
}

// Depth returns about how many terms the op's backward adds up for one element.
func (s *Step) Depth() float64 { return s.kernel.depth(s) }

// Terms returns, for each element of Out.V, the size of the terms that the op's backward is
// likely to form that change from, beyond the change itself: 1 for a slope formed as 1 − y².
// Backprop's rounding follows those sizes. It is nil if there are no such terms. For a custom op,
// the first call runs the op some more.
func (s *Step) Terms() []float64 {
	if k, ok := s.kernel.(interface{ terms(s *Step) []float64 }); ok {
		return k.terms(s)
	}
	return nil
}

// Coherence returns, for an op that may take a mean of its elements, how far the changes in them have
// one sign: from 0 to 1. The mean's error is the same for all, so it adds up with them. It is 0 for
// other ops.
func (s *Step) Coherence() (coherence float64) {
	switch s.kernel.(type) {
	case *norm, *softmax, *mixing:
		for _, c := range s.In {
			if size := floats.Norm(c.V, 1); size > 0 {
				coherence = max(coherence, math.Abs(floats.Sum(c.V))/size)
			}
		}
	}
	return coherence
}

// Only returns the step in which only the operands that keep marks change.
func (s *Step) Only(keep func(operand int) bool) *Step {
	in := make([]Change, len(s.In))
	for k, c := range s.In {
		if keep(k) {
			in[k] = c
		}
	}
	only := through(s.kernel, in)
	only.Node = s.Node
	return only
}
