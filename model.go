package gradcheck

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Model builds outputs from inputs, in the inputs' graph. The inputs hold copies of the
// values given, and are named input0, input1 and so on. An output may be nil.
type Model func(inputs G.Nodes) (G.Nodes, error)

// RunModel runs a model on the chosen machine and returns its outputs. A nil output
// stays nil, in its place. Random draws are frozen by the seed, as in a check.
func RunModel(model Model, inputs []G.Value, opts ...Option) ([]G.Value, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	reader := cfg.newReader()
	defer reader.Close()
	p, err := reader.FromModel(cfg.named(model), inputs)
	if err != nil {
		return nil, err
	}
	var outputs []G.Value
	if _, err := cfg.await(func() (err error) {
		if err = p.CheckInputs(); err == nil {
			outputs, err = backprop.Forward(cfg.ctx, p, cfg.machine == Lisp)
		}
		return err
	}); err != nil {
		return nil, err
	}
	return outputs, nil
}

// BuildGradModel returns a model whose outputs are the gradients of the sum of all of
// forward's outputs, one for each input. [WithUpstreams] weights that sum. The gradient
// is nil for an input that is not a float or that no output reaches.
//
// The gradients are symbolic on either machine. They are G.Grad's, except for the ops in
// registry, which may be nil. A [Check] of the result checks forward's second derivatives.
// Errors are returned when the model is called.
func BuildGradModel(forward Model, registry *GradientRegistry, opts ...Option) Model {
	return func(inputs G.Nodes) (G.Nodes, error) {
		cfg, err := configure(opts)
		if err != nil {
			return nil, err
		}
		if registry != nil {
			cfg.registry = registry
		}
		if forward == nil {
			return nil, failure.BadInput("the forward model is nil; pass a function that builds the outputs")
		}
		for k, n := range inputs {
			if n == nil || n.Graph() == nil {
				return nil, failure.BadInput("input %d is nil or in no graph; pass input nodes", k)
			}
		}
		if len(inputs) == 0 {
			return nil, failure.BadInput("there is no input to differentiate by; pass at least one")
		}
		outputs, err := graph.CallModel(forward, inputs)
		if err != nil {
			return nil, err
		}
		upstreams, err := cfg.upstreamNodes(inputs[0].Graph(), outputs)
		if err != nil {
			return nil, err
		}
		return backprop.Gradients(outputs, upstreams, inputs, cfg.registry.overrides())
	}
}

// upstreamNodes adds to g the gradient that flows into each output.
func (cfg *config) upstreamNodes(g *G.ExprGraph, outputs G.Nodes) (G.Nodes, error) {
	forms := make([]values.Form, len(outputs))
	for k, n := range outputs {
		if n != nil && values.IsFloat(n.Dtype()) {
			forms[k] = values.Form{Dtype: n.Dtype(), Shape: n.Shape()}
		}
	}
	weights := verify.EqualWeights(forms, 1)
	if err := verify.SupplyWeights(weights, forms, cfg.upstreams); err != nil {
		return nil, err
	}
	upstreams := make(G.Nodes, len(outputs))
	for k, w := range weights {
		if w != nil {
			upstreams[k] = graph.NewLeaf(g, "upstream", forms[k].New(w))
		}
	}
	return upstreams, nil
}

// compare checks a gradient model against the differences of a model's summed outputs.
func (cfg *config) compare(model, gradModel Model, inputs []G.Value) (*Report, error) {
	return cfg.report(func(r *graph.Reader) (*verify.Check, error) {
		c, err := cfg.checkOfSum(r, model, inputs)
		if err != nil {
			return nil, err
		}
		if gradModel == nil {
			return nil, failure.BadInput("the gradient model is nil; make one with BuildGradModel")
		}
		grad, err := r.FromModel(gradModel, inputs)
		if err != nil {
			return nil, fmt.Errorf("%w (in the gradient model)", err)
		}
		if len(grad.Outputs) != len(inputs) {
			return nil, failure.BadInput("the gradient model returned %d outputs for %d inputs; return one for each, nil for none", len(grad.Outputs), len(inputs))
		}
		c.Source = verify.GradientModel{Program: grad, Lisp: cfg.machine == Lisp}
		return c, nil
	})
}
