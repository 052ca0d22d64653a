package known

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// A dead end is a node whose result is used but gets no gradient, because every path from it to a
// cost passes through a comparison, a StopGradient or the like. The TapeMachine builds no gradient
// for it. The LispMachine multiplies its slope by an upstream gradient of 0.

// singularFuncs have an infinite slope, or no value, at some finite operand.
var singularFuncs = []string{"HadamardDiv", "Inverse", "InverseSqrt", "Log", "Log1p", "Log2", "Pow", "Sqrt"}

// nonlinearFuncs have a slope that is not finite if an operand is not.
var nonlinearFuncs = []string{
	"HadamardProd", "Mul", "BatchedMatMul", "Square", "Cube", "Exp", "Expm1", "Sin", "Cos", "Tanh", "Sigmoid", "Softplus",
}

func isDeadEnd(s Site) bool {
	return s.deadEnds.of(s, func() bool {
		getsGradient := slices.ContainsFunc(s.gradientReaders(), func(reader int) bool {
			return reader == graph.None || !isDeadEnd(s.At(reader))
		})
		return !getsGradient && s.isRead[s.at]
	})
}

// isSingularDeadEnd reports whether the node is a dead end that may be singular, or that is
// computed from such a one.
func isSingularDeadEnd(s Site) bool {
	return s.singularDeadEnds.of(s, func() bool {
		if s.node().Kind != graph.Apply || !isDeadEnd(s) {
			return false
		}
		return mayBeSingular(s) || s.anyOperand(isSingularDeadEnd)
	})
}

func mayBeSingular(s Site) bool {
	switch s.caller() {
	case "HadamardDiv":
		return s.in(1).mayHoldZero() && signOf(s.in(1), signDepth) != positive
	case "Log1p":
		return signOf(s.in(0), signDepth) == anySign
	case "Pow":
		exponents, isKnown := s.in(1).constant()
		isSingular := func(y float64) bool { return y < 1 || y != math.Round(y) }
		if isKnown && !slices.ContainsFunc(exponents, isSingular) {
			return false
		}
	}
	return slices.Contains(singularFuncs, s.caller()) && signOf(s.in(0), signDepth) != positive
}

// maskedByNorm multiplies x by the mask √(x²) < 2, where the root has an infinite slope at 0.
func maskedByNorm(x *G.Node) (*G.Node, error) {
	norm := G.Must(G.Sqrt(G.Must(G.Square(x))))
	return G.HadamardProd(x, G.Must(G.Lt(norm, number(x, 2), true)))
}
