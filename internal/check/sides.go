package check

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file gives one side of a check by itself, as TensorFlow's pieces do. The outputs are summed.

// Forward runs a model on the machine, and returns its outputs.
func Forward(ctx context.Context, s Settings, model graph.Model, inputs []G.Value) ([]G.Value, error) {
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, model, inputs)
	if err != nil {
		return nil, err
	}
	outputs, err := Await(ctx, func() ([]G.Value, error) {
		if err := nonfinite.CheckInputs(p); err != nil {
			return nil, err
		}
		return backprop.Forward(ctx, p, s.Lisp)
	})
	if err != nil {
		return nil, err
	}
	return outputs, nil
}

// NumericGradient returns the numeric gradient of a model with respect to its k-th input.
func NumericGradient(ctx context.Context, s Settings, model graph.Model, inputs []G.Value, k int) (G.Value, error) {
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, model, inputs)
	if err != nil {
		return nil, err
	}
	c, err := Spec{Settings: s, Program: p, Weight: 1}.verification()
	if err != nil {
		return nil, err
	}
	form := values.FormOf(inputs[k])
	if !values.IsFloat(form.Dtype) {
		return nil, failure.BadInput("input %d has dtype %v, which has no gradient; choose a float32 or float64 input", k, form.Dtype)
	}
	gradient, err := Await(ctx, func() ([]float64, error) {
		gradient, in, err := c.Gradient(ctx, k)
		if err != nil {
			return nil, diagnose.WithAdvice(err, p, c.Job)
		}
		if gradient == nil {
			return nil, failure.BadInput("input %d has no numerical gradient. %s", k, diagnose.Reason(p, k, in))
		}
		return gradient, nil
	})
	if err != nil {
		return nil, err
	}
	return form.New(gradient), nil
}

// SymbolicGradients adds to the inputs' graph a model and its gradient for each of them.
func SymbolicGradients(s Settings, model graph.Model, inputs G.Nodes) (G.Nodes, error) {
	outputs, err := graph.CallModel(model, inputs)
	if err != nil {
		return nil, err
	}
	forms := make([]values.Form, len(outputs))
	for k, n := range outputs {
		if n != nil && values.IsFloat(n.Dtype()) {
			forms[k] = values.Form{Dtype: n.Dtype(), Shape: n.Shape()}
		}
	}
	weights := verify.EqualWeights(forms, 1)
	if err := verify.SupplyWeights(weights, forms, s.Upstreams); err != nil {
		return nil, err
	}
	upstreams := make(G.Nodes, len(outputs))
	for k, w := range weights {
		if w != nil {
			upstreams[k] = graph.NewLeaf(inputs[0].Graph(), "upstream", forms[k].New(w))
		}
	}
	return backprop.Gradients(outputs, upstreams, inputs, s.Overrides)
}
