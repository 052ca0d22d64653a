package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// Change is a change in a value, per unit of step. It holds a window of the elements: Values, from the
// position Start on. It is 0 elsewhere, and with nil Values it is no change at all.
type Change struct {
	Start  int
	Values []float64
}

// End returns the position after the last that may change.
func (c Change) End() int { return c.Start + len(c.Values) }

// At returns the change at a position.
func (c Change) At(position int) float64 {
	offset := position - c.Start
	if uint(offset) < uint(len(c.Values)) { // a negative offset becomes a large one
		return c.Values[offset]
	}
	return 0
}

func (c Change) moves() bool { return c.Values != nil }

func anyMoves(changes []Change) bool { return slices.ContainsFunc(changes, Change.moves) }

// Sides holds what one result does for a step ahead along the direction, and one back. At a
// kink those are its two slopes along the direction, and at a jump the two heights.
type Sides struct {
	Position      int
	Ahead, Behind float64
}

// Step is what one op makes of the changes in its operands.
type Step struct {
	Node int
	// In holds the change in each operand.
	In []Change
	// Out is the change in the result. On a kink it lies between the two slopes.
	Out Change
	// ErrorBounds bounds the error of each element of Out.Values. It is nil for an exact kernel.
	ErrorBounds []float64
	// NoisyStep is the shortest step behind Out, for an op that mixes its elements and is too noisy or too
	// irregular for a stencil. Otherwise it is 0.
	NoisyStep float64
	// Kinks lists, in order, the results whose two slopes differ.
	Kinks []Sides

	kernel          kernel
	jumps           []Sides   // the results that have no slope
	jumpCause       diff.Kind // Jump or Undefined
	float32Products bool      // as in Options
	buffers         stepBuffers
}

// applyKernel returns the step that a kernel makes of some changes, in buffers of its own.
func applyKernel(k kernel, in []Change) *Step {
	s := &Step{In: in, kernel: k, buffers: stepBuffers{result: new([]float64)}}
	k.apply(s)
	return s
}

// resultBuffer returns room for n elements of Out. Its contents are arbitrary.
func (s *Step) resultBuffer(n int) []float64 { return resize(s.buffers.result, n) }

// scratch returns room for n elements, until the next call. Its contents are arbitrary.
func (s *Step) scratch(n int) []float64 { return resize(&s.buffers.scratch, n) }

// padded returns the elements of c from start to end, which must cover its window.
// If zeros have to be added, it uses the scratch buffer.
func (s *Step) padded(c Change, start, end int) []float64 {
	if c.Start == start && c.End() == end {
		return c.Values
	}
	elements := s.scratch(end - start)
	clear(elements)
	if c.moves() {
		copy(elements[c.Start-start:], c.Values)
	}
	return elements
}

// addKink records the two slopes of a result, if they differ.
func (s *Step) addKink(position int, ahead, behind float64) {
	if ahead != behind {
		s.Kinks = append(s.Kinks, Sides{Position: position, Ahead: ahead, Behind: behind})
	}
}

// addJump records a result that has no slope, with the heights of its jump.
func (s *Step) addJump(position int, ahead, behind float64, cause diff.Kind) {
	s.jumps = append(s.jumps, Sides{Position: position, Ahead: ahead, Behind: behind})
	s.jumpCause = cause
}

// HasSlopes reports whether every result has a slope along the step's direction, if only from each side.
func (s *Step) HasSlopes() bool { return len(s.jumps) == 0 }

// Elementwise reports whether each result follows from the element at its own position in each
// operand that changed.
func (s *Step) Elementwise() bool {
	k, isPointwise := s.kernel.(*pointwise)
	return isPointwise && k.depth(s) == 1
}

// LongestStep returns the longest step along In that a custom op is differenced with.
func (s *Step) LongestStep() float64 { return customOf(s.kernel).scalesAlong(s.In).wide / 2 }

// Depth returns about how many terms the op's backward adds up for one element.
func (s *Step) Depth() float64 { return s.kernel.depth(s) }

// TermUlps is the rounding that an op's backward is allowed, in units in the last place of its terms.
const TermUlps = 16

// Terms returns, for each element of Out.Values, the size of the terms that the op's backward is
// likely to form that change from, beyond the change itself: 1 for a slope formed as 1 − y².
// Backprop's rounding follows those sizes. It is nil if there are no such terms. For a custom op
// they stand for the measured rounding of its forward, and the first call runs the op some more.
func (s *Step) Terms() []float64 {
	k, ok := s.kernel.(kernelWithTerms)
	if !ok {
		return nil
	}
	return k.terms(s)
}

// Coherence returns, for an op that may take a mean of its elements, how far the changes d in them have
// one sign: |Σ d| / Σ |d|, from 0 to 1. The mean's error is the same for all, so it adds up with them.
// It is 0 for other ops.
func (s *Step) Coherence() (coherence float64) {
	switch s.kernel.(type) {
	case *norm, *softmax, *mixing:
		for _, c := range s.In {
			size := floats.Norm(c.Values, 1)
			if size > 0 {
				coherence = max(coherence, math.Abs(floats.Sum(c.Values))/size)
			}
		}
	}
	return coherence
}

// Only returns the step in which only the operands that keep marks change.
func (s *Step) Only(keep func(operand int) bool) *Step {
	in := make([]Change, len(s.In))
	for operand, c := range s.In {
		if keep(operand) {
			in[operand] = c
		}
	}
	return s.with(in)
}

// OnlyAt returns the step of an elementwise op in which only the elements at one position change.
func (s *Step) OnlyAt(position int) *Step {
	in := make([]Change, len(s.In))
	for operand, c := range s.In {
		if change := c.At(position); change != 0 {
			in[operand] = Change{Start: position, Values: []float64{change}}
		}
	}
	return s.with(in)
}

// with returns the step that the same op makes of other changes.
func (s *Step) with(in []Change) *Step {
	other := applyKernel(s.kernel, in)
	other.Node = s.Node
	return other
}
