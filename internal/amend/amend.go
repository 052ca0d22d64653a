// Package amend wraps an op to give it another gradient or another forward function. Repair puts
// such ops in a user's graph, where they run on both of Gorgonia's machines.
package amend

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Amendment changes how an op is differentiated or run, and keeps the op itself, with its state.
// Even the zero Amendment does something: the LispMachine then gets the op's SymDiff in place of
// its DoDiff.
type Amendment struct {
	// Gradient replaces the op's SymDiff. It may return nil for a gradient of zero.
	Gradient func(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error)
	// Forward replaces the op's Do. It is given the op, since a check runs copies of that.
	Forward func(op G.Op, operands []G.Value) (G.Value, error)
	// Registered marks a user's Gradient, which every float operand gets.
	Registered bool
	// FixesValue says that the op gives the right value, where Gorgonia's own has a known fault.
	FixesValue bool
	// OftenUnused marks a result that may not lead to the cost. The LispMachine then skips the op's
	// backward step if the upstream is zero, since 0 times an infinite slope would be NaN.
	OftenUnused bool
}

// Over returns a with what it leaves unset taken from an earlier Amendment, which may be nil.
func (a Amendment) Over(earlier *Amendment) Amendment {
	if earlier == nil {
		return a
	}
	if a.Forward == nil {
		a.Forward = earlier.Forward
	}
	if a.Gradient == nil && !a.Registered {
		a.Gradient = earlier.Gradient
		a.Registered = earlier.Registered
	}
	a.FixesValue = a.FixesValue || earlier.FixesValue
	a.OftenUnused = a.OftenUnused || earlier.OftenUnused
	return a
}

// Of returns op's Amendment, or nil.
func Of(op G.Op) *Amendment {
	if a, ok := op.(interface{ amendment() *Amendment }); ok {
		return a.amendment()
	}
	return nil
}

// Installs reports whether a, which may be nil, is the user's gradient f. A nil f is a gradient
// of zero.
func (a *Amendment) Installs(f func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error)) bool {
	return a != nil && a.Registered && adapter.SameFunc(a.Gradient, f)
}

// Apply adds a node for op, under the Amendment, to its operands' graph.
func (a Amendment) Apply(op G.Op, operands ...*G.Node) (*G.Node, error) {
	return G.ApplyOp(a.Wrap(op, adapter.DiffWRT(op, len(operands))), operands...)
}

// Wrap returns op under the Amendment. wrt says which operands get a gradient.
func (a Amendment) Wrap(op G.Op, wrt []bool) G.SDOp {
	wrapped := &amended{Op: op, change: a, wrt: wrt}
	// A check goes by whether an op has these two methods at all.
	_, freezes := op.(adapter.Freezer)
	_, widens := op.(adapter.Widener)
	switch {
	case freezes && widens:
		return freezerAndWidener{wrapped}
	case freezes:
		return freezer{wrapped}
	case widens:
		return widener{wrapped}
	}
	return wrapped
}

// amended is an op under an Amendment. It never works in place.
type amended struct {
	G.Op
	change Amendment
	wrt    []bool

	// The LispMachine's backward step is planned when it is first needed.
	planOnce sync.Once
	plan     *backward
	planErr  error
}

type (
	freezer           struct{ *amended }
	widener           struct{ *amended }
	freezerAndWidener struct{ *amended }
)

func (a freezer) Freeze() G.Op           { return a.freeze() }
func (a widener) Widen() G.Op            { return a.widen() }
func (a freezerAndWidener) Freeze() G.Op { return a.freeze() }
func (a freezerAndWidener) Widen() G.Op  { return a.widen() }

func (a *amended) freeze() G.Op { return a.AmendAlike(a.Op.(adapter.Freezer).Freeze()) }
func (a *amended) widen() G.Op  { return a.AmendAlike(a.Op.(adapter.Widener).Widen()) }

func (a *amended) amendment() *Amendment { return &a.change }

// AmendedOp is part of [adapter.Wrapper].
func (a *amended) AmendedOp() G.Op { return a.Op }

// AmendAlike is part of [adapter.Wrapper].
func (a *amended) AmendAlike(op G.Op) G.Op {
	if op == nil {
		return nil
	}
	return a.change.Wrap(op, a.wrt)
}

func (a *amended) ReturnsPtr() bool     { return false }
func (a *amended) CallsExtern() bool    { return false }
func (a *amended) OverwritesInput() int { return -1 }
func (a *amended) DiffWRT(int) []bool   { return slices.Clone(a.wrt) }
func (a *amended) Stateless() bool      { return adapter.Trusted(a.Op) }
func (a *amended) StopsGradient() bool  { return adapter.HoldsConstant(a.Op) }

func (a *amended) WriteHash(h hash.Hash) {
	_, _ = h.Write([]byte("amended ")) // a hash never fails
	a.Op.WriteHash(h)
}

func (a *amended) Hashcode() uint32 {
	h := fnv.New32a()
	a.WriteHash(h)
	return h.Sum32()
}

func (a *amended) SetTraining(training bool) error {
	if op, ok := a.Op.(G.TrainModeOp); ok {
		return op.SetTraining(training)
	}
	return nil
}

// Do gives a result that the TapeMachine may overwrite. A Reshape that is amended for the
// LispMachine is the exception: it still shares its operand's memory, which saves a copy.
func (a *amended) Do(operands ...G.Value) (G.Value, error) {
	if a.change.Forward != nil {
		return a.change.Forward(a.Op, operands)
	}
	v, err := a.Op.Do(operands...)
	if err != nil {
		return v, err
	}
	isOperand := values.Validate(v) == nil && slices.Contains(operands, v)
	isView := a.change.Registered && a.isReshape()
	if isOperand || isView {
		return values.Clone(v), nil
	}
	return v, nil
}

func (a *amended) isReshape() bool { return adapter.KindOf(a.Op) == adapter.OpReshape }

// SymDiff gives zeros where the Gradient gives nil, since G.Grad panics on nil.
func (a *amended) SymDiff(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
	grads, err := a.gradients(inputs, output, upstream)
	if err != nil {
		return nil, err
	}
	for k, in := range inputs {
		switch {
		case !a.wrt[k]:
			continue
		case grads[k] == nil:
			grads[k], err = zerosLike(in)
		case grads[k].Graph() == nil: // a constant, which a solver must not be handed
			grads[k], err = ops_extra.Reshape(in.Graph().AddNode(grads[k]), in.Shape())
		}
		if err != nil {
			return nil, err
		}
	}
	return grads, nil
}

// gradients returns one node, or nil, for each input.
func (a *amended) gradients(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
	gradient := a.change.Gradient
	if own, ok := a.Op.(G.SDOp); ok && a.keepsSymDiff() {
		gradient = own.SymDiff
	}
	if gradient == nil || !slices.Contains(a.wrt, true) {
		return make(G.Nodes, len(inputs)), nil
	}
	var grads G.Nodes
	err := failure.Catch(func() (err error) {
		grads, err = gradient(slices.Clone(inputs), output, upstream)
		return err
	})
	name := func() string { return adapter.OpName(a) }
	switch {
	case failure.IsPanic(err):
		return nil, failure.Crash("the gradient function of %s panicked; fix it: %w", name(), err)
	case err != nil:
		return nil, failure.NoGradient("the gradient of %s cannot be built: %w", name(), err)
	}
	if err := ValidateGradients(grads, inputs, output, a.change.Registered, name); err != nil {
		return nil, err
	}
	return slices.Clone(grads[:len(inputs)]), nil
}

func (a *amended) keepsSymDiff() bool { return a.change.Gradient == nil && !a.change.Registered }

// DoDiff evaluates what SymDiff builds.
func (a *amended) DoDiff(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	if a.change.OftenUnused {
		upstream, err := output.Grad()
		if err != nil || values.IsZero(upstream) {
			return err
		}
	}
	if a.keepsSymDiff() && a.isReshape() && shareGradient(inputs[0], output) {
		return nil
	}
	a.planOnce.Do(func() { a.plan, a.planErr = planBackward(a, inputs, output) })
	if a.planErr != nil {
		return a.planErr
	}
	return failure.Catch(func() error { return a.plan.run(inputs, output) })
}

func zerosLike(n *G.Node) (*G.Node, error) {
	form := values.Form{Dtype: n.Dtype(), Shape: n.Shape(), Scalar: n.IsScalar()}
	return ops_extra.Reshape(NewConstant(n.Graph(), "zeros", form.Zero()), n.Shape())
}

// NewConstant adds a constant to g. Gorgonia merges constants by name alone, so all constants of
// one form and purpose must have one value.
func NewConstant(g *G.ExprGraph, purpose string, v G.Value) *G.Node {
	name := fmt.Sprint(purpose, " ", v.Dtype(), " ", values.ShapeString(v.Shape()))
	return g.AddNode(G.NewConstant(v, G.WithName(name)))
}
