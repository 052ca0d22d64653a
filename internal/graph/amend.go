package graph

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync"
	"unsafe"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Amendment changes how an op is differentiated or run, and keeps the op itself, with its
// state. Even the zero Amendment does something: the LispMachine then gets the op's SymDiff
// in place of its DoDiff.
type Amendment struct {
	// Gradient replaces the op's SymDiff. It may return nil for a gradient of zero.
	Gradient func(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error)
	// Forward replaces the op's Do. It is given the op, since a check runs copies of that.
	Forward func(op G.Op, operands []G.Value) (G.Value, error)
	// Registered marks a user's Gradient, which every float operand gets.
	Registered bool
}

// amended is an op under an Amendment. The rest of this package looks through it, so a check
// knows as much of an amended op as of the op. It never works in place.
type amended struct {
	G.Op
	Amendment
	wrt      []bool
	backward func(inputs G.Nodes, output *G.Node) (*backward, error)
}

// Apply adds a node for op, under the Amendment, to its operands' graph.
func (a Amendment) Apply(op G.Op, operands ...*G.Node) (*G.Node, error) {
	return G.ApplyOp((&amended{Amendment: a, wrt: DiffWRT(op, len(operands))}).around(op), operands...)
}

// Unamended returns the op under an Amendment, and any other op as it is.
func Unamended(op G.Op) G.Op {
	if a := amendedOf(op); a != nil {
		return a.Op
	}
	return op
}

// AmendmentOf returns op's Amendment, or nil.
func AmendmentOf(op G.Op) *Amendment {
	if a := amendedOf(op); a != nil {
		return &a.Amendment
	}
	return nil
}

// Installs reports whether a is the user's gradient f; a nil f is a gradient of zero.
func (a *Amendment) Installs(f func(G.Nodes, *G.Node, *G.Node) (G.Nodes, error)) bool {
	// A func value is a pointer to its code and what it captured. Go will not compare two.
	return a != nil && a.Registered && *(*unsafe.Pointer)(unsafe.Pointer(&a.Gradient)) == *(*unsafe.Pointer)(unsafe.Pointer(&f))
}

func amendedOf(op G.Op) *amended {
	if a, ok := op.(interface{ self() *amended }); ok {
		return a.self()
	}
	return nil
}

func (a *amended) self() *amended { return a }

// around returns the same Amendment of another op, such as a copy of a's.
func (a *amended) around(op G.Op) G.Op {
	b := &amended{Op: op, Amendment: a.Amendment, wrt: a.wrt}
	var once sync.Once
	var plan *backward
	var err error
	b.backward = func(inputs G.Nodes, output *G.Node) (*backward, error) {
		once.Do(func() { plan, err = planBackward(b, inputs, output) })
		return plan, err
	}
	// A check goes by whether an op has these two methods at all.
	_, freezes := op.(freezer)
	_, widens := op.(widener)
	switch {
	case freezes && widens:
		return amendedFreezerWidener{amendedFreezer{b}}
	case freezes:
		return amendedFreezer{b}
	case widens:
		return amendedWidener{b}
	}
	return b
}

type (
	amendedFreezer        struct{ *amended }
	amendedWidener        struct{ *amended }
	amendedFreezerWidener struct{ amendedFreezer }
)

func (a amendedFreezer) Freeze() G.Op       { return a.aroundAny(a.Op.(freezer).Freeze()) }
func (a amendedWidener) Widen() G.Op        { return a.aroundAny(a.Op.(widener).Widen()) }
func (a amendedFreezerWidener) Widen() G.Op { return amendedWidener{a.amended}.Widen() }

func (a *amended) aroundAny(op G.Op) G.Op {
	if op == nil {
		return nil
	}
	return a.around(op)
}

func (a *amended) ReturnsPtr() bool     { return false }
func (a *amended) CallsExtern() bool    { return false }
func (a *amended) OverwritesInput() int { return -1 }
func (a *amended) DiffWRT(int) []bool   { return slices.Clone(a.wrt) }
func (a *amended) Stateless() bool      { return Trusted(a.Op) }
func (a *amended) StopsGradient() bool  { return HoldsConstant(a.Op) }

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
	if a.Forward != nil {
		return a.Forward(a.Op, operands)
	}
	v, err := a.Op.Do(operands...)
	if err == nil && (isAmong(v, operands) || a.Registered && typeName(a.Op) == "reshapeOp") {
		v = values.Clone(v)
	}
	return v, err
}

func isAmong(v G.Value, list []G.Value) bool {
	return values.Validate(v) == nil && slices.Contains(list, v)
}

// SymDiff gives zeros where the Gradient gives nil, since G.Grad panics on nil.
func (a *amended) SymDiff(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error) {
	grads, err := a.gradients(inputs, output, upstream)
	for k := 0; k < len(inputs) && err == nil; k++ {
		switch in, grad := inputs[k], grads[k]; {
		case !a.wrt[k]:
		case grad == nil:
			grads[k], err = zerosLike(in)
		case grad.Graph() == nil: // a constant, which a solver must not be handed
			grads[k], err = ops_extra.Reshape(in.Graph().AddNode(grad), in.Shape())
		}
	}
	return grads, err
}

// gradients returns one node, or nil, for each input.
func (a *amended) gradients(inputs G.Nodes, output, upstream *G.Node) (grads G.Nodes, err error) {
	gradient := a.Gradient
	if own, ok := a.Op.(G.SDOp); ok && gradient == nil && !a.Registered {
		gradient = own.SymDiff
	}
	if gradient == nil || !slices.Contains(a.wrt, true) {
		return make(G.Nodes, len(inputs)), nil
	}
	err = failure.Catch(func() (err error) { grads, err = gradient(slices.Clone(inputs), output, upstream); return err })
	switch {
	case failure.IsPanic(err):
		return nil, failure.Crash("the gradient function of %s panicked; mend it: %w", OpName(a), err)
	case err != nil:
		return nil, failure.NoGradient("the gradient of %s cannot be built: %w", OpName(a), err)
	}
	if err := ValidateGradients(grads, inputs, output, a.Registered, func() string { return OpName(a) }); err != nil {
		return nil, err
	}
	return slices.Clone(grads[:len(inputs)]), nil
}

// DoDiff evaluates what SymDiff builds.
func (a *amended) DoDiff(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	if a.Gradient == nil && !a.Registered && typeName(a.Op) == "reshapeOp" && shareGradient(inputs[0], output) {
		return nil
	}
	plan, err := a.backward(inputs, output)
	if err != nil {
		return err
	}
	return failure.Catch(func() error { return plan.run(inputs, output) })
}

func zerosLike(n *G.Node) (*G.Node, error) {
	form := values.Form{Dtype: n.Dtype(), Shape: n.Shape(), Scalar: n.IsScalar()}
	return ops_extra.Reshape(NewConstant(n.Graph(), "zeros", form.Zero()), n.Shape())
}

// NewConstant adds a constant to g. Gorgonia merges constants by name alone, so all constants
// of one form and purpose must have one value.
func NewConstant(g *G.ExprGraph, purpose string, v G.Value) *G.Node {
	return g.AddNode(G.NewConstant(v, G.WithName(fmt.Sprint(purpose, " ", v.Dtype(), " ", values.ShapeString(v.Shape())))))
}
