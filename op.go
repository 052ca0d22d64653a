package gradcheck

import G "gorgonia.org/gorgonia"

// This file holds the optional methods of an op. A check works on any G.Op, and looks for
// these by their names, so an op's package need not import this one.

// GradientStopper is an op that may block the gradient on purpose.
type GradientStopper interface {
	// StopsGradient returns true to have the op's output held constant while the inputs
	// move, so that a gradient of zero through it is right.
	StopsGradient() bool
}

// Freezer is a random op. Finite differences work only if every run draws the same numbers.
type Freezer interface {
	// Freeze returns an independent copy of the op, in the same mode, that always gives the
	// draw which the op would make next. It must not advance the op's generator.
	Freeze() G.Op
}

// Widener is an op that takes only float32, in which a check can detect only larger errors.
// Without the method, a check tries the op on float64 operands unless its Type names float32.
type Widener interface {
	// Widen returns a copy of the op that computes the same function in float64, or nil
	// if there is none.
	Widen() G.Op
}

// StatelessOp is an op that is safe to call concurrently and without copies, which makes a check faster.
type StatelessOp interface {
	// Stateless returns true if Do may be called concurrently, changes neither the op nor
	// its operands, and returns a fresh value that is the same for the same operands.
	Stateless() bool
}

// GoExpresser is an op that can write itself into a reproducer. Reports then name it by
// the function in that expression.
type GoExpresser interface {
	// GoExpr returns a Go expression of type (*G.Node, error) that applies the op to the
	// given expressions, or "" if there is none.
	GoExpr(operands []string) string
}

// Reapplier is an op that is built for fixed shapes, and can build the same op for other shapes.
// [Explore] then tries those, and a reproducer can be smaller than the failing graph.
type Reapplier interface {
	// Reapply applies an op like this one to the operands, or returns an error if it
	// cannot take them.
	Reapply(operands G.Nodes) (*G.Node, error)
}
