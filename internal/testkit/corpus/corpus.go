// Package corpus holds custom ops from textbooks and papers, written as their users write them,
// with the mistakes that those users make. It does not import the checker.
//
// Each op is one generic function, so the same code runs in float64 and in real float32
// arithmetic. The package's own test holds each right backward to high-order differences of its
// forward. The size of a mistake is measured against that backward, on a plain Gorgonia machine.
//
// Never change an op to suit the checker.
package corpus

import "slices"

// Op is one op of the corpus.
type Op struct {
	Name string
	// Approximate says that the backward is by design not quite the derivative of the forward,
	// as when an iteration stops at a tolerance.
	Approximate bool
	// Kinked says that the op has kinks or jumps among or near its usual operands.
	Kinked bool
	// HeldOut says that the checker was not tuned on this op before it was measured with it.
	HeldOut bool

	code     code
	operands []operand // the first is a matrix, and has a gradient
	mistakes []Mistake // those that code has a place for
	large    extent    // the zero value stands for the usual large extent
	padded   bool      // a row of zeros is a usual part of the first operand
}

// Ops returns the ops that the checker may be tuned on.
func Ops() []Op {
	return slices.Concat(activations, normalisations, losses, attentions, linearAlgebra, scans, samplers, physics, solvers)
}

// WithHeldOut returns the whole corpus. Run the checker on its held-out ops only for a final measurement.
func WithHeldOut() []Op { return slices.Concat(Ops(), heldOutOps()) }

// heldOutOps are in files of their own, so that whoever tunes the checker can leave them unread.
func heldOutOps() []Op {
	ops := slices.Concat(heldOutLayers, heldOutLosses, heldOutSequences, heldOutAlgorithms)
	for i := range ops {
		ops[i].HeldOut = true
	}
	return ops
}

// Mistakes returns the mistakes that can be planted in the op.
func (o Op) Mistakes() []Mistake { return slices.Concat(o.mistakes, commonMistakes) }

// Sizes returns the sizes at which the op is tried.
func (o Op) Sizes() []Size {
	if o.padded {
		return []Size{Small, Large, Padded}
	}
	return []Size{Small, Large}
}

// Size selects the operands of an op.
type Size string

// The sizes.
const (
	Small  Size = "small"
	Large  Size = "large"
	Padded Size = "padded" // small, and the last row of the first operand is all zeros
)
