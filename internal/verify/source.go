package verify

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Source gives the analytic side of a check: the gradient of each of a program's inputs.
type Source interface {
	Gradients(context.Context, *graph.Program) (*backprop.Result, error)
}

// Given is the gradient of each input as some run of the same graph left it, such as the
// values that a solver gets. It holds for the program's own values only. A nil one is all zeros.
type Given []G.Value

// Gradients returns g itself.
func (g Given) Gradients(context.Context, *graph.Program) (*backprop.Result, error) {
	return &backprop.Result{Grads: g}, nil
}

// GradientModel is a second program, whose outputs are the gradients of the checked one.
type GradientModel struct {
	Program *graph.Program
	Lisp    bool // run it on the LispMachine
}

// Gradients runs the model at the values of p's inputs.
func (m GradientModel) Gradients(ctx context.Context, p *graph.Program) (*backprop.Result, error) {
	leaves := map[int]G.Value{}
	for k, input := range p.Inputs {
		leaves[m.Program.Inputs[k]] = p.Nodes[input].Value
	}
	grads, err := backprop.Forward(ctx, m.Program.WithValues(leaves), m.Lisp)
	return &backprop.Result{Grads: grads}, err
}

// UsesOpGradients reports whether the analytic side is made of the ops' own gradients, so that
// an op can be blamed for an error in it.
func (c Check) UsesOpGradients() bool {
	_, isModel := c.Source.(GradientModel)
	return !isModel
}

// RunsBackprop reports whether the check runs the machine itself, and is not given its result.
func (c Check) RunsBackprop() bool { return c.Source == nil }
