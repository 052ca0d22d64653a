package gradcheck

import (
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// GradientFunc builds the gradient of each input of an op from its forward inputs, its
// forward output, and the upstream gradient of that output. It returns one node for each
// input, of that input's shape and dtype, or nil for an input that gets none.
type GradientFunc func(inputs G.Nodes, output, upstream *G.Node) (G.Nodes, error)

// GradientRegistry holds gradients to use in place of the ops' own, for [BuildGradModel]
// and [WithRegistry]. An op that is not registered keeps its own. The zero value is an
// empty registry, and it is safe for concurrent use.
type GradientRegistry struct {
	mu    sync.RWMutex
	funcs map[string]GradientFunc // nil for an op that is not differentiable
}

// Register sets the gradient of a kind of op. It is an error if f is nil, or if the kind
// is already registered.
func (r *GradientRegistry) Register(kind OpKind, f GradientFunc) error {
	if f == nil && kind.err == nil {
		return failure.BadInput("the gradient function for %s is nil; use NotDifferentiable for an op that has no gradient", kind.name)
	}
	return r.add(kind, f)
}

// NotDifferentiable marks a kind of op as one through which no gradient flows. That is a
// claim of zero, which a check tests. It is an error if the kind is already registered.
func (r *GradientRegistry) NotDifferentiable(kind OpKind) error { return r.add(kind, nil) }

func (r *GradientRegistry) add(kind OpKind, f GradientFunc) error {
	switch {
	case r == nil:
		return failure.BadInput("the registry is nil; make one with new(GradientRegistry)")
	case kind.err != nil:
		return kind.err
	case kind.key == "":
		return failure.BadInput("the OpKind is empty; make one with UnaryOp, BinaryOp or OpOf")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.funcs[kind.key]; ok {
		return failure.BadInput("a gradient for %s is already registered; use another registry for another one", kind.name)
	}
	if r.funcs == nil {
		r.funcs = map[string]GradientFunc{}
	}
	r.funcs[kind.key] = f
	return nil
}

func (r *GradientRegistry) overrides() backprop.Overrides {
	if r == nil {
		return nil
	}
	return func(op G.Op) (backprop.GradientFunc, bool) {
		r.mu.RLock()
		defer r.mu.RUnlock()
		f, ok := r.funcs[adapter.Key(op)]
		return f, ok
	}
}

// OpKind stands for all ops of one type with the same String, which usually holds their
// parameters but not their shapes or dtype. If an OpKind could not be made, the registry
// returns the error.
type OpKind struct {
	key, name string
	err       error
}

// OpOf returns the kind of the op that computes n. The node may be in any graph.
func OpOf(n *G.Node) OpKind {
	if n == nil || n.Op() == nil {
		return OpKind{err: failure.BadInput("OpOf was given nil or an input node; pass a node that the op computed")}
	}
	return OpKind{key: adapter.Key(n.Op()), name: adapter.OpName(n.Op())}
}

// UnaryOp returns the kind of the one op that f applies, as in UnaryOp(G.Exp).
func UnaryOp(f func(x *G.Node) (*G.Node, error)) OpKind {
	return probe(1, func(in G.Nodes) (*G.Node, error) { return f(in[0]) })
}

// BinaryOp returns the kind of the one op that f applies, as in BinaryOp(G.HadamardProd).
// It tries f on matrices first, so BinaryOp(G.Mul) is the matrix product.
func BinaryOp(f func(x, y *G.Node) (*G.Node, error)) OpKind {
	return probe(2, func(in G.Nodes) (*G.Node, error) { return f(in[0], in[1]) })
}

// probe finds an op by applying f to operands of one rank after another.
func probe(arity int, f func(G.Nodes) (*G.Node, error)) OpKind {
	var err error
	for _, rank := range []int{2, 1, 4, 3} {
		g, in := G.NewGraph(), make(G.Nodes, arity)
		for k := range in {
			in[k] = graph.NewLeaf(g, "operand", NewTensor(make([]float64, 1<<rank), slices.Repeat([]int{2}, rank)...))
		}
		var out *G.Node
		if err = failure.Catch(func() (err error) { out, err = f(in); return err }); err != nil {
			continue
		}
		if out == nil || !slices.Equal(adapter.Operands(out), in) {
			return OpKind{err: failure.BadInput("the function is not one op applied to its arguments; register each op that it is built from, with OpOf")}
		}
		return OpOf(out)
	}
	return OpKind{err: failure.BadInput("the function takes none of the sample operands; apply it yourself and use OpOf: %w", err)}
}
