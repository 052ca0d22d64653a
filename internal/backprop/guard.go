package backprop

import (
	"context"
	"errors"
	"fmt"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// watch is what the guards of one machine share.
type watch struct {
	ctx  context.Context
	lisp bool
	err  error      // the failure that ends the run
	soft error      // the last failure that the TapeMachine may retry with Do
	done chan error // told if an op ends the machine's goroutine
}

// guard stands in for an op on a machine. Machines run ops in a goroutine of
// their own, where a panic would kill the process. A guard also hides
// SetTraining, so making a machine resets nothing. It keeps the ways of running in
// place, or their faults would go unseen.
type guard struct {
	G.Op
	node  *graph.Node
	watch *watch
	pass  string // "forward" or "backward"

	idle   bool    // nothing needs the result, and making it changes nothing
	keep   bool    // record the result
	result G.Value // a copy, as it was when it was made

	backward func(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error
	after    func(output *G.Node) // if not nil, decides what becomes of the output's gradient after backward
}

func (g *guard) String() string { return "guard" }

func (g *guard) Do(inputs ...G.Value) (G.Value, error) {
	return g.run(false, func() (G.Value, error) { return g.Op.Do(inputs...) })
}

func (g *guard) UnsafeDo(inputs ...G.Value) (G.Value, error) {
	op, ok := g.Op.(G.UnsafeDoer)
	if !ok {
		return g.Do(inputs...)
	}
	return g.run(false, func() (G.Value, error) { return op.UnsafeDo(inputs...) })
}

func (g *guard) UsePreallocDo(prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	op, ok := g.Op.(G.UsePreallocDoer)
	switch {
	case g.idle:
		return prealloc, nil
	case !ok:
		return g.Do(inputs...)
	}
	return g.run(!g.watch.lisp, func() (G.Value, error) { return op.UsePreallocDo(prealloc, inputs...) })
}

func (g *guard) run(mayRetry bool, do func() (G.Value, error)) (G.Value, error) {
	if g.idle {
		return g.node.Form.Zero(), nil
	}
	var v G.Value
	err := g.protect(g.pass, func() (err error) {
		if v, err = do(); err != nil {
			return err
		}
		if err = g.node.CheckResult(v); err == nil && g.keep {
			g.result = values.Clone(v)
		}
		return err
	})
	switch {
	case err == nil:
		return v, nil
	case g.watch.err != nil:
	case mayRetry && !failure.IsPanic(err) && !errors.Is(err, graph.ErrMisshapen):
		g.watch.soft = g.node.Crashed(g.pass, err)
		return nil, err
	default:
		g.watch.err = g.node.Crashed(g.pass, err)
	}
	if g.watch.lisp {
		// After an error the LispMachine runs on and leaks its goroutine, so it
		// is led to the end on zeros.
		return g.node.Form.Zero(), nil
	}
	return nil, g.watch.err
}

// DoDiff never returns an error, for the same reason.
func (g *guard) DoDiff(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	if g.backward == nil {
		return nil
	}
	// Adding a scalar to a tensor, DoDiff gives the output's gradient back to the pool that
	// all tensors share. The machine would write to it next, when another check may own it.
	if g.after != nil {
		defer g.after(output)
	} else {
		defer graph.SetGradient(output, G.NewF64(0))
	}
	err := g.protect("backward", func() error {
		if err := g.backward(ctx, inputs, output); err != nil {
			return err
		}
		return checkGradients(inputs)
	})
	switch {
	case err == nil || g.watch.err != nil:
	case failure.HasKind(err):
		g.watch.err = err
	case errors.As(err, new(G.AutoDiffError)):
		g.watch.err = noGradient(g.node, "has no gradient on the LispMachine")
	default:
		g.watch.err = g.node.Crashed("backward", err)
	}
	return nil
}

// checkGradients stops a gradient that the next DoDiff would misread.
func checkGradients(inputs G.Nodes) error {
	for k, n := range inputs {
		grad, err := n.Grad()
		if err == nil {
			err = values.Validate(grad)
		}
		if err != nil {
			return fmt.Errorf("the gradient of its input %d %w", k, err)
		}
	}
	return nil
}

// protect calls f unless the run is over.
func (g *guard) protect(pass string, f func() error) error {
	w := g.watch
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err != nil {
		return w.err
	}
	returned := false
	defer func() {
		if !returned {
			w.done <- g.node.Crashed(pass, errors.New("it ended its goroutine, as t.Fatal does"))
		}
	}()
	err := failure.Catch(f)
	returned = true
	return err
}

// seedOp is the one root of a graph on the LispMachine. Its backward gives the
// outputs their weights. Gorgonia's own Sum and HadamardProd would do, but they
// have faults of their own at some shapes.
type seedOp struct {
	G.Iop
	weights [][]float64
}

func (seedOp) Arity() int                     { return -1 }
func (seedOp) Type() hm.Type                  { return G.Float64 }
func (seedOp) Do(...G.Value) (G.Value, error) { return G.NewF64(0), nil }

func (s seedOp) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	for k, w := range s.weights {
		if err := addToGradient(inputs[k], w); err != nil {
			return err
		}
	}
	return nil
}

func addToGradient(n *G.Node, data []float64) error {
	grad, err := n.Grad()
	if err == nil {
		values.AddTo(grad, data)
	}
	return err
}
