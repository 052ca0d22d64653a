// Package gradcheck tells whether the gradients of a Gorgonia model are right and,
// if not, which op is wrong.
//
// It runs Gorgonia's backprop, on Gorgonia's machine and in the model's dtype, and
// compares the result with finite differences in float64. There is no step or
// tolerance to tune: kinks, poles, odd scales and float32 are handled as they come.
//
// In a test, call [Assert] on a model function, or [AssertGraph] on the cost and
// learnables of a graph that you already have. [Check] and [CheckGraph] do the same
// and return a [Report]. [CheckOp] is for the author of an op. [NumericalGrad],
// [BuildGradModel], [RunModel] and [CompareNumericalAndAutodiffGradients] are the
// pieces of TensorFlow's gradient checker.
//
// A check never changes the graph or the values that it is given, and checks may
// run side by side. A panic in an op becomes an error that names the op, unless it
// happens in a goroutine that the op itself started: nothing can catch that.
//
// An op can help a check by having any of these methods:
//
//	StopsGradient() bool // true: hold my output constant
//	Freeze() G.Op        // a copy of me that makes the same random draw on every run
//	Widen() G.Op         // a copy of me for float64, if I take only float32
//	Stateless() bool     // true: Do may run concurrently, and changes nothing
//	GoExpr(operands []string) string // the Go call that applies me, for reproducers
//	Reapply(operands G.Nodes) (*G.Node, error) // apply me to other shapes, to shrink those
package gradcheck

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// An error means that no verdict was reached. Unless it is the context's, it is
// one of these for errors.Is.
var (
	// ErrBadInput is for a model, input or option that cannot be checked, and for
	// an error that the model returned.
	ErrBadInput = failure.ErrBadInput
	// ErrNoGradient is for an op whose gradient Gorgonia cannot form.
	ErrNoGradient = failure.ErrNoGradient
	// ErrCrash is for a panic in the model, and for a panic or an error in an op or
	// a machine.
	ErrCrash = failure.ErrCrash
)

// Check checks the gradient of a model with respect to each of its float inputs.
// Other inputs, such as integer labels, are passed through and reported as Skipped.
// The model is called once. Its outputs are reduced to a scalar with seeded random
// weights, unless [WithUpstreams] supplies them.
//
// A wrong gradient is not an error but a Report whose Verdict is Fail. If the context
// ends, Check returns what it has, which is never a Pass, with the context's error.
func Check(model Model, inputs []G.Value, opts ...Option) (*Report, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if cfg.points > 0 {
		return cfg.exploreModel(model, inputs)
	}
	return cfg.checkModel(model, inputs)
}

// checkModel checks a model at one point.
func (cfg *config) checkModel(model Model, inputs []G.Value) (*Report, error) {
	var unchecked []string
	observed := model
	if model != nil {
		observed = func(in G.Nodes) (G.Nodes, error) {
			given := slices.Clone(in)
			outputs, err := model(in)
			if err == nil {
				unchecked = graph.OwnVariables(given, outputs)
			}
			return outputs, err
		}
	}
	r, err := cfg.report(func(r *graph.Reader) (*check.Check, error) { return cfg.checkOfModel(r, observed, inputs) })
	if r != nil && len(unchecked) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The model makes %s of its own, whose gradient was not checked: %s. "+
			"Pass weights as inputs, or use CheckGraph; make fixed data with G.NewConstant.", count(len(unchecked), "variable"), graph.Enumerate(unchecked)))
	}
	return r, err
}
