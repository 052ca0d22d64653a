package ops_extra

import (
	"errors"
	"hash"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// An Op is a G.Op so that gradcheck.CheckOp can take it. It has no arity or shapes until it
// meets its operands, so it never stands in a graph itself: it turns G.ApplyOp away, and a
// checker then calls Reapply.
var _ G.Op = (*Op)(nil)

var errUnapplied = errors.New("ops_extra: an op from NewOp joins a graph by its method Apply; call that in place of G.ApplyOp")

// Reapply is [Op.Apply], in the form that gradcheck looks for.
func (c *Op) Reapply(operands G.Nodes) (*G.Node, error) { return c.Apply(operands...) }

// String returns the name given to [NewOp].
func (c *Op) String() string { return c.name }

// Arity is -1, for any number of operands.
func (c *Op) Arity() int { return -1 }

// Type is a → a, until [Op.Apply] settles the types.
func (c *Op) Type() hm.Type { return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('a')) }

// InferShape returns an error that points to [Op.Apply].
func (c *Op) InferShape(...G.DimSizer) (tensor.Shape, error) { return nil, errUnapplied }

// Do returns an error that points to [Op.Apply].
func (c *Op) Do(...G.Value) (G.Value, error) { return nil, errUnapplied }

// ReturnsPtr is false: a result is a value of its own.
func (c *Op) ReturnsPtr() bool { return false }

// CallsExtern is false.
func (c *Op) CallsExtern() bool { return false }

// OverwritesInput is -1: the op's functions get copies.
func (c *Op) OverwritesInput() int { return -1 }

// WriteHash writes the op's name.
func (c *Op) WriteHash(h hash.Hash) { (&op{name: c.name}).WriteHash(h) }

// Hashcode is the hash of the op's name.
func (c *Op) Hashcode() uint32 { return (&op{name: c.name}).Hashcode() }
