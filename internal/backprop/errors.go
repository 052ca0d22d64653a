package backprop

import (
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// The passes in which an op can fail, as graph.Node.Crashed names them.
const (
	forwardPass  = "forward"
	backwardPass = "backward"
)

// noGradient returns the error for an op that cannot be differentiated. why follows the op's name.
func noGradient(n *graph.Node, why string) error {
	if adapter.IsGradientOp(n.Op) {
		return n.Caused(failure.NoGradient("%s is part of a gradient, and Gorgonia cannot differentiate it again; "+
			"build its forward from simpler ops, or register a gradient for it", n.OpLabel()))
	}
	return n.Caused(failure.NoGradient("%s %s; use an op from ops_extra, or register a gradient for it", n.OpLabel(), why))
}

// catch is failure.Catch for a function that has a result.
func catch[T any](f func() (T, error)) (T, error) {
	var result T
	err := failure.Catch(func() (err error) {
		result, err = f()
		return err
	})
	return result, err
}
