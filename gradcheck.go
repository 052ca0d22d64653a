package gradcheck

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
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
	r, err := cfg.report(func(r *graph.Reader) (*verify.Check, error) { return cfg.checkOfModel(r, observed, inputs) })
	if r != nil && len(unchecked) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The model makes %s of its own, whose gradient was not checked: %s. "+
			"Pass weights as inputs, or use CheckGraph; make fixed data with G.NewConstant.", count(len(unchecked), "variable"), graph.Enumerate(unchecked)))
	}
	return r, err
}
