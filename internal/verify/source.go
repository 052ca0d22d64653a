package verify

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Source gives the analytic side of a check: the gradient of each of a program's inputs.
// There are three: backprop on a copy, Given and GradientModel.
type Source interface {
	Gradients(context.Context, *graph.Program) (*backprop.Result, error)
}

// source returns the check's Source, or the default one.
func (c Check) source() Source {
	if c.RunsBackprop() {
		return backpropOnCopy{job: c.Job}
	}
	return c.Source
}

// RunsBackprop reports whether the check runs the machine itself, and is not given its result.
func (c Check) RunsBackprop() bool { return c.Source == nil }

// withValues returns the same check at other values of some leaves. Given gradients do not hold
// there, so backprop takes their place.
func (c Check) withValues(leaves map[int]G.Value) Check {
	c.Program = c.Program.WithValues(leaves)
	if _, isGiven := c.Source.(Given); isGiven {
		c.Source = nil
	}
	return c
}

// backpropOnCopy is Gorgonia's backprop, run on a copy of the program.
type backpropOnCopy struct {
	job backprop.Job
}

// Gradients runs the job on p.
func (b backpropOnCopy) Gradients(ctx context.Context, p *graph.Program) (*backprop.Result, error) {
	return backprop.Run(ctx, p, b.job)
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
	for k, node := range p.Inputs {
		leaves[m.Program.Inputs[k]] = p.Nodes[node].Value
	}
	grads, err := backprop.Forward(ctx, m.Program.WithValues(leaves), m.Lisp)
	return &backprop.Result{Grads: grads}, err
}
