package check

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Model checks a model at one point, with its outputs summed under random weights.
func Model(ctx context.Context, s Settings, model graph.Model, inputs []G.Value) (*Outcome, error) {
	if model == nil {
		return nil, failure.BadInput("the model is nil; pass a function that builds the outputs")
	}
	var ownVariables []string
	observed := func(in G.Nodes) (G.Nodes, error) {
		given := slices.Clone(in) // the model may write to the slice
		outputs, err := model(in)
		if err == nil {
			ownVariables = graph.OwnVariables(given, outputs)
		}
		return outputs, err
	}
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, observed, inputs)
	if err != nil {
		return nil, err
	}
	outcome, err := Run(ctx, Spec{Settings: s, Program: p, RandomWeights: true})
	if len(ownVariables) > 0 {
		outcome = outcome.With(finding.New(finding.OwnVariables,
			"The model makes %s of its own, whose gradient was not checked: %s. "+
				"Pass weights as inputs, or use CheckGraph; make fixed data with G.NewConstant.",
			words.Count(len(ownVariables), "variable"), words.Enumerate(ownVariables)))
	}
	return outcome.WithGuesses(), err
}

// GradientModel checks that gradModel's outputs are the gradients of the sum of model's.
func GradientModel(ctx context.Context, s Settings, model, gradModel graph.Model, inputs []G.Value) (*Outcome, error) {
	reader := s.NewReader()
	defer reader.Close()
	p, err := s.Read(reader, model, inputs)
	if err != nil {
		return nil, err
	}
	if gradModel == nil {
		return nil, failure.BadInput("the gradient model is nil; make one with BuildGradModel")
	}
	gradients, err := reader.FromModel(gradModel, inputs)
	if err != nil {
		return nil, fmt.Errorf("%w (in the gradient model)", err)
	}
	if len(gradients.Outputs) != len(inputs) {
		return nil, failure.BadInput("the gradient model returned %d outputs for %d inputs; return one for each, nil for none",
			len(gradients.Outputs), len(inputs))
	}
	source := verify.GradientModel{Program: gradients, Lisp: s.Lisp}
	return Run(ctx, Spec{Settings: s, Program: p, Weight: 1, Source: source})
}
