package ops_extra

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// IdentityN returns a copy of each of xs. The gradient of each copy goes to its
// own input alone, so the inputs may differ in shape and dtype.
//
// A copy that nothing reads is a root of the graph, and the LispMachine takes
// every root for a cost. Give that machine g.ExactSubgraphRoots(cost) instead.
func IdentityN(xs ...*G.Node) (G.Nodes, error) {
	const name = "IdentityN"
	if len(xs) == 0 {
		return nil, invalid(name, "there are no inputs; pass at least one")
	}
	for _, x := range xs {
		if err := checkFloats(name, x); err != nil {
			return nil, err
		}
	}
	copies := make(G.Nodes, len(xs))
	for i, x := range xs {
		o := identityOp(x.Shape())
		o.key = i // an input given twice has two copies
		var err error
		if copies[i], err = apply(o, x); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// StopGradient returns a copy of x that backprop treats as a constant. As with
// any constant, G.Grad returns an error for an input that reaches the cost only
// through it.
func StopGradient(x *G.Node) (*G.Node, error) {
	const name = "StopGradient"
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	o := identityOp(x.Shape())
	o.name, o.goFormat = name, "ops_extra.StopGradient(%[1]s)"
	o.again = func(in G.Nodes) (*G.Node, error) { return StopGradient(in[0]) }
	o.gradient, o.fixed, o.stops = noGradient, []int{0}, true
	return apply(o, x)
}

func identityOp(shape tensor.Shape) *op {
	return &op{
		name: "IdentityN", in: shapes(shape), out: shape,
		forward: total(duplicate[float64]), forward32: duplicate[float32],
		gradient: func(_ []*term, _, up *term) []*term { return []*term{identityOp(shape).of(up)} },
		goFormat: "func() (*G.Node, error) { out, err := ops_extra.IdentityN(%[1]s); if err != nil { return nil, err }; return out[0], nil }()",
		again:    func(in G.Nodes) (*G.Node, error) { return apply(identityOp(in[0].Shape()), in[0]) },
	}
}

func duplicate[T float](out []T, in [][]T) { copy(out, in[0]) }

// zerosOp gives zeros like its operand.
func zerosOp(shape tensor.Shape) *op {
	return &op{
		name: "ZerosLike", in: shapes(shape), out: shape,
		forward:  total(func(out []float64, _ [][]float64) { clear(out) }),
		gradient: noGradient,
	}
}
