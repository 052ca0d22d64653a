package main

import (
	"fmt"
	"hash"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// scaleOp multiplies by a factor. Both its gradient and its hash leave that out.
type scaleOp struct{ factor float64 }

func scale(factor float64) func(*G.Node) (*G.Node, error) {
	return func(x *G.Node) (*G.Node, error) {
		return G.ApplyOp(scaleOp{factor}, x) // @scale
	}
}

func (scaleOp) Arity() int            { return 1 }
func (scaleOp) Type() hm.Type         { return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('a')) }
func (scaleOp) ReturnsPtr() bool      { return false }
func (scaleOp) CallsExtern() bool     { return false }
func (scaleOp) OverwritesInput() int  { return -1 }
func (scaleOp) WriteHash(h hash.Hash) { fmt.Fprint(h, "scale") }
func (scaleOp) Hashcode() uint32      { return 1 }
func (scaleOp) String() string        { return "scale" }
func (scaleOp) DiffWRT(int) []bool    { return []bool{true} }

func (scaleOp) InferShape(in ...G.DimSizer) (tensor.Shape, error) {
	return in[0].(tensor.Shape).Clone(), nil
}

func (op scaleOp) Do(in ...G.Value) (G.Value, error) { return tensor.Mul(in[0], op.factor) }

func (scaleOp) SymDiff(_ G.Nodes, _, grad *G.Node) (G.Nodes, error) { return G.Nodes{grad}, nil }

func (scaleOp) DoDiff(_ G.ExecutionContext, in G.Nodes, out *G.Node) error {
	sum, _ := in[0].Grad()
	grad, _ := out.Grad()
	_, err := tensor.Add(sum, grad, tensor.UseUnsafe())
	return err
}
