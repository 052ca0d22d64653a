package backprop

import (
	"context"
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// runState is what the guards of one machine share.
type runState struct {
	ctx       context.Context
	lisp      bool
	fatal     error      // the failure that ends the run
	retryable error      // the last failure of UsePreallocDo, after which the TapeMachine may try Do
	done      chan error // gets the result of RunAll, or word that an op has ended the machine's goroutine
}

func newRunState(ctx context.Context, lisp bool) *runState {
	// done has room for both senders, so that neither blocks.
	return &runState{ctx: ctx, lisp: lisp, done: make(chan error, 2)}
}

// guard stands in for an op on a machine. Machines run ops in a goroutine of their own, where a
// panic would kill the process. A guard also hides SetTraining, so making a machine resets nothing.
// It keeps the op's ways of running in place, or their faults would go unseen.
type guard struct {
	G.Op
	node  *graph.Node
	state *runState
	pass  string // in which the node is computed: a gradient node belongs to backwardPass

	unneeded bool    // nothing needs the result, and making it changes nothing, so the op is not run
	records  bool    // keep a copy of the result
	result   G.Value // that copy, as the result was when it was made

	// For the LispMachine only.
	backward      backwardStep         // nil if the op does nothing in the backward pass
	afterBackward func(output *G.Node) // decides what becomes of the output's gradient
}

func newGuard(op G.Op, n *graph.Node, state *runState) *guard {
	return &guard{Op: op, node: n, state: state, pass: forwardPass, afterBackward: dropGradient}
}

// dropGradient takes a gradient that has been used away from its node. When a scalar is added to a
// tensor, DoDiff gives the output's gradient back to the pool that all tensors share. The machine
// would write to it next, when another check may own it.
func dropGradient(output *G.Node) {
	adapter.SetGradient(output, G.NewF64(0))
}

func (g *guard) String() string { return "guard" }

func (g *guard) Do(inputs ...G.Value) (G.Value, error) {
	if g.unneeded {
		return g.node.Form.Zero(), nil
	}
	v, err := g.compute(func() (G.Value, error) { return g.Op.Do(inputs...) })
	if err != nil {
		return g.fail(err)
	}
	return v, nil
}

func (g *guard) UnsafeDo(inputs ...G.Value) (G.Value, error) {
	op, ok := g.Op.(G.UnsafeDoer)
	if !ok || g.unneeded {
		return g.Do(inputs...)
	}
	v, err := g.compute(func() (G.Value, error) { return op.UnsafeDo(inputs...) })
	if err != nil {
		return g.fail(err)
	}
	return v, nil
}

func (g *guard) UsePreallocDo(prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	if g.unneeded {
		return prealloc, nil
	}
	op, ok := g.Op.(G.UsePreallocDoer)
	if !ok {
		return g.Do(inputs...)
	}
	v, err := g.compute(func() (G.Value, error) { return op.UsePreallocDo(prealloc, inputs...) })
	switch {
	case err == nil:
		return v, nil
	case g.mayRetry(err):
		g.state.retryable = g.node.Crashed(g.pass, err)
		return nil, err
	}
	return g.fail(err)
}

// mayRetry reports whether the user's machine could go on to Do after UsePreallocDo failed with err.
// That takes a TapeMachine, and an error that the op itself returned.
func (g *guard) mayRetry(err error) bool {
	if g.state.lisp || g.state.fatal != nil {
		return false
	}
	return !failure.IsPanic(err) && !errors.Is(err, graph.ErrMisshapen)
}

// compute runs the op in one of its ways, and checks and records the result.
func (g *guard) compute(do func() (G.Value, error)) (G.Value, error) {
	var v G.Value
	err := g.protect(g.pass, func() (err error) {
		v, err = do()
		if err != nil {
			return err
		}
		if err := g.node.CheckResult(v); err != nil {
			return err
		}
		if g.records {
			g.result = values.Clone(v)
		}
		return nil
	})
	return v, err
}

// fail ends the run with err, unless it has ended already, and returns what the machine is to be told.
func (g *guard) fail(err error) (G.Value, error) {
	if g.state.fatal == nil {
		g.state.fatal = g.node.Crashed(g.pass, err)
	}
	if g.state.lisp {
		// After an error the LispMachine runs on and leaks its goroutine, so it is given zeros until it ends.
		return g.node.Form.Zero(), nil
	}
	return nil, g.state.fatal
}

// DoDiff never returns an error, for the reason given in fail.
func (g *guard) DoDiff(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	if g.backward == nil {
		return nil
	}
	defer g.afterBackward(output)
	err := g.protect(backwardPass, func() error {
		if err := g.backward(ctx, inputs, output); err != nil {
			return err
		}
		return validateGradients(inputs)
	})
	if err != nil && g.state.fatal == nil {
		g.state.fatal = g.backwardError(err)
	}
	return nil
}

// backwardError gives the failure of a backward step its kind.
func (g *guard) backwardError(err error) error {
	switch {
	case failure.HasKind(err):
		return err
	case errors.As(err, new(G.AutoDiffError)):
		return noGradient(g.node, "has no gradient on the LispMachine")
	}
	return g.node.Crashed(backwardPass, err)
}

// validateGradients stops a gradient that the next DoDiff would misread.
func validateGradients(inputs G.Nodes) error {
	for k, n := range inputs {
		_, err := validGradient(n)
		if err != nil {
			return fmt.Errorf("the gradient of its input %d %w", k, err)
		}
	}
	return nil
}

// validGradient returns the gradient that n holds, or an error if it has none that can be read.
func validGradient(n *G.Node) (G.Value, error) {
	grad, err := n.Grad()
	if err != nil {
		return nil, err
	}
	return grad, values.Validate(grad)
}

// protect calls f unless the run has failed or been cancelled. A panic in f becomes an error.
func (g *guard) protect(pass string, f func() error) error {
	state := g.state
	if state.fatal == nil {
		state.fatal = state.ctx.Err()
	}
	if state.fatal != nil {
		return state.fatal
	}
	// runtime.Goexit cannot be recovered from. It shows only in that f does not return.
	returned := false
	defer func() {
		if !returned {
			state.done <- g.node.Crashed(pass, errors.New("it ended its goroutine, as t.Fatal does"))
		}
	}()
	err := failure.Catch(f)
	returned = true
	return err
}
