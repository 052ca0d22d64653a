package adapter

import (
	"hash/fnv"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Operands returns the nodes that n reads.
func Operands(n *G.Node) G.Nodes { return *childrenField(n) }

// IsLeaf reports whether n reads no other node.
func IsLeaf(n *G.Node) bool { return len(Operands(n)) == 0 }

// IsSet reports whether n is a G.Set. Its operands are the target and the source.
func IsSet(n *G.Node) bool { return KindOf(n.Op()) == OpSet }

// GivenName returns the name that the user gave n, or "". The method Name makes one up.
func GivenName(n *G.Node) string { return *nameField(n) }

// IsBound reports whether a value is bound to n.
func IsBound(n *G.Node) bool { return *boundField(n) != nil }

// gradientGroup is the group in which backprop puts each term of a gradient.
const gradientGroup = "gradients"

// IsGradientTerm reports whether backprop made n as one op's share of a gradient.
func IsGradientTerm(n *G.Node) bool { return *groupField(n) == gradientGroup }

// dual is Gorgonia's pair of a value and its gradient.
type dual interface{ SetDeriv(G.Value) error }

// HoldsGradient reports whether a gradient is bound to n beside its value. That gradient is apart
// from the value of n's gradient node.
func HoldsGradient(n *G.Node) bool {
	_, ok := (*boundField(n)).(dual)
	return ok
}

// HashOf returns the hash by which the TapeMachine knows n. The method Hashcode would write to n
// if it had none yet.
func HashOf(n *G.Node) uint32 {
	if *hashedField(n) {
		return *hashField(n)
	}
	h := fnv.New32a()
	n.WriteHash(h)
	return h.Sum32()
}

// Leaves lists each leaf of g once for each time that it was made, so a leaf into which Gorgonia
// merged another is there twice.
func Leaves(g *G.ExprGraph) G.Nodes { return *leavesField(g) }

// ReaderCount counts the edges into n. A second G.Read of n makes no new node, but it adds an edge.
func ReaderCount(n *G.Node) int { return len((*readersField(n.Graph()))[n]) }

// NextID returns the id that the next node of g will get.
func NextID(g *G.ExprGraph) int64 { return int64(*counterField(g)) }

// CloneStorage copies t with its strides, its mask and its being a view, all of which Clone loses.
func CloneStorage(t *tensor.Dense) *tensor.Dense {
	clone := t.ShallowClone()
	clone.Raw = slices.Clone(t.Raw)
	*maskField(clone) = slices.Clone(t.Mask())

	// These two go back to a pool when an op undoes the transposition, so they cannot be shared.
	untransposed := untransposedField(clone)
	if !untransposed.IsZero() {
		*untransposed = untransposed.Clone()
	}
	*transposeWithField(clone) = slices.Clone(*transposeWithField(clone))
	return clone
}

// WarmUp makes Gorgonia hash its shared constants. It does so lazily and with no lock, so the
// first graphs that are built side by side would race.
func WarmUp() { warmUp() }

var warmUp = sync.OnceFunc(func() {
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		x := G.NewScalar(G.NewGraph(), dtype, G.WithName("x"))
		y := x
		for _, apply := range []func(*G.Node) (*G.Node, error){G.Square, G.Cube, G.Log2, G.Rectify} {
			y = G.Must(apply(y))
		}
		_, _ = G.Grad(G.Must(G.BinaryXent(y, x)), x) // only the hashing matters
	}
})

// IsGorgoniasOne reports whether op is that of the constant 1 which Gorgonia's own functions use.
// Its rewrites tell that from a user's 1.
func IsGorgoniasOne(op G.Op) bool {
	return KindOf(op) == OpScalarConstant && slices.Contains(gorgoniasOnes(), op)
}

// gorgoniasOnes finds those constants as the gradient of x with respect to itself.
var gorgoniasOnes = sync.OnceValue(func() []G.Op {
	WarmUp()
	var ones []G.Op
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		x := G.NewScalar(G.NewGraph(), dtype, G.WithName("x"))
		grads, err := G.Grad(x, x)
		if err == nil {
			ones = append(ones, grads[0].Op())
		}
	}
	return ones
})
