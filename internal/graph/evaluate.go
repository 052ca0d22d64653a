package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Evaluate computes every node op by op, in its own dtype and with no machine.
func (p *Program) Evaluate(ctx context.Context) ([]G.Value, error) {
	all := make([]G.Value, len(p.Nodes))
	if err := evaluate(ctx, p.Nodes, all, nil); err != nil {
		return nil, err
	}
	return all, nil
}

// Reevaluate is Evaluate with another value in one leaf. It computes only the nodes between that
// and the outputs, and takes the others from base.
func (p *Program) Reevaluate(ctx context.Context, base []G.Value, leaf int, v G.Value) ([]G.Value, error) {
	all := slices.Clone(base)
	for i, changes := range p.Between(leaf) {
		if changes {
			all[i] = nil
		}
	}
	all[leaf] = v
	return all, evaluate(ctx, p.Nodes, all, nil)
}

// Compute returns the value of what build makes of some nodes, whose values are in all.
func (p *Program) Compute(operands []int, all []G.Value, build func(in G.Nodes) (*G.Node, error)) (G.Value, error) {
	g := G.NewGraph()
	in := make(G.Nodes, len(operands))
	for k, i := range operands {
		n := &p.Nodes[i]
		in[k] = n.StandIn(g, k, values.ViewAs(all[i], n.Form))
	}
	var result *G.Node
	err := failure.Catch(func() (err error) {
		result, err = build(in)
		return err
	})
	if err != nil {
		return nil, err
	}
	built, err := new(Reader).FromOutputs(G.Nodes{result})
	if err != nil {
		return nil, err
	}
	computed, err := built.Evaluate(context.Background())
	if err != nil {
		return nil, err
	}
	return computed[built.Outputs[0]], nil
}

// evaluate fills in the values that all lacks: those that are needed, or every one for nil.
func evaluate(ctx context.Context, nodes []Node, all []G.Value, needed []bool) error {
	var copier adapter.Copier
	for i := range nodes {
		n := &nodes[i]
		skipped := needed != nil && !needed[i]
		if skipped || all[i] != nil {
			continue
		}
		if n.Kind != Apply {
			all[i] = n.Value
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		operands := make([]G.Value, len(n.Operands))
		for k, operand := range n.Operands {
			operands[k] = lend(n, all[operand])
		}
		v, err := funcOf(n.runnableOp(&copier))(operands)
		if err == nil {
			err = n.CheckResult(v)
		}
		if err != nil {
			return n.Crashed("forward", err)
		}
		all[i] = v
	}
	return nil
}

// maxCopiedSize is the size up to which an operand is always copied. Gorgonia works in place on a
// single element, and a small copy costs little.
const maxCopiedSize = 1024

// lend returns v in a form that n's op may be given with no harm to v.
func lend(n *Node, v G.Value) G.Value {
	if values.Size(v.Shape()) > maxCopiedSize && adapter.DoKeepsOperands(n.Op) {
		return values.View(v)
	}
	return values.Clone(v)
}

// OnlyReads reports whether a machine that runs n can be spared a copy of an operand of some size.
func OnlyReads(n *Node, size int) bool { return IsProduct(n) && size > maxCopiedSize }

// IsProduct reports whether n is a product of matrices or vectors, which writes only to a result
// of its own.
func IsProduct(n *Node) bool { return adapter.KindOf(n.Op) == adapter.OpProduct }

// RunnableOps returns a private copy of each node's op, nil where it has none. Each gives the same
// result on every run, and they share what the originals share.
func RunnableOps(nodes []Node) []G.Op {
	var copier adapter.Copier
	ops := make([]G.Op, len(nodes))
	for i := range nodes {
		if nodes[i].Kind == Apply {
			ops[i] = nodes[i].runnableOp(&copier)
		}
	}
	return ops
}

// RunnableOp is like [RunnableOps] for one node.
func (n *Node) RunnableOp() G.Op { return n.runnableOp(new(adapter.Copier)) }

func (n *Node) runnableOp(copier *adapter.Copier) G.Op {
	op := copier.Copy(n.Op)
	if adapter.KindOf(op) == adapter.OpDropout {
		// Dropout draws one number for each element, so every run gets the same mask.
		adapter.SetDropoutSource(op, cycle(n.maskSeed, n.Form.Size()))
	}
	return op
}

// cycle returns a source of uniform numbers that repeats after a period.
func cycle(seed draw.Seed, period int) func() float64 {
	i := -1
	return func() float64 {
		i = (i + 1) % period
		return seed.Uniform(i)
	}
}

// Func runs an op on operands that it may overwrite. A panic is an error.
type Func func(operands []G.Value) (G.Value, error)

// Func returns a function that runs a private copy of n's op.
func (n *Node) Func() Func { return funcOf(n.RunnableOp()) }

// WideFunc is like Func for operands in float64. It returns nil if the op says that it takes only
// float32. The result can still fail or be in float32.
func (n *Node) WideFunc() Func {
	op := n.float64Op()
	if op == nil {
		return nil
	}
	return funcOf(op)
}

func (n *Node) wideOp() G.Op {
	if widener, ok := n.Op.(adapter.Widener); ok {
		return widener.Widen()
	}
	op := n.runnableOp(&adapter.Copier{Widen: true})
	if !adapter.MayTakeFloat64(op) {
		return nil
	}
	return op
}

func funcOf(op G.Op) Func {
	return func(operands []G.Value) (v G.Value, err error) {
		err = failure.Catch(func() (err error) {
			v, err = op.Do(operands...)
			if err != nil {
				return err
			}
			if err := values.Validate(v); err != nil {
				return fmt.Errorf("its result %w", err)
			}
			if adapter.Trusted(op) {
				v = values.Plain(v)
			} else {
				v = values.Clone(v) // the op may reuse its buffer
			}
			return nil
		})
		return v, err
	}
}

// ErrMisshapen marks a result that is not what the graph declares for it.
var ErrMisshapen = errors.New("its result is not what its InferShape and Type declare")

// CheckResult stops a result that the next op would misread. Some of Gorgonia's
// ops would do so in a goroutine of their own, and kill the process.
func (n *Node) CheckResult(v G.Value) error {
	if err := values.Validate(v); err != nil {
		return fmt.Errorf("its result %w", err)
	}
	if values.Size(v.Shape()) != n.Form.Size() || v.Dtype() != n.Form.Dtype {
		return fmt.Errorf("%w: %v %s for %v %s", ErrMisshapen,
			v.Dtype(), values.ShapeString(v.Shape()), n.Form.Dtype, values.ShapeString(n.Form.Shape))
	}
	return nil
}

// Crashed returns the error for a failure of the op in a pass, "forward" or "backward".
func (n *Node) Crashed(pass string, err error) error {
	crash := failure.Crash("%s failed in the %s pass; check the op and its operands' shapes and dtypes: %w",
		n.OpLabel(), pass, err)
	return &failure.OpError{Op: n.OpLabel(), Backward: pass == "backward", GradientOf: adapter.GradientOf(n.Op), Err: crash}
}

// Caused marks an error as one that n's op is the cause of.
func (n *Node) Caused(err error) error { return &failure.OpError{Op: n.OpLabel(), Err: err} }
