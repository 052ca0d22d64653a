// Package testop makes ops for the checker's tests, right ones and faulty ones. They
// are written against Gorgonia directly, as a user's own would be.
package testop

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Op is an op whose result has the shape of its first operand.
type Op struct {
	Name     string
	Forward  func(x [][]float64) []float64
	Backward func(x [][]float64, upstream []float64) [][]float64

	// If these are set, they take the place of the two above on float32 operands.
	Forward32  func(x [][]float64) []float64
	Backward32 func(x [][]float64, upstream []float64) [][]float64

	Only32     bool // it panics on float64
	Pure       bool // it says that it is Stateless
	Overwrites bool // DoDiff replaces a gradient where it should add

	arity int
	id    int64
	grad  int // 1 + the operand whose gradient this op computes; 0 for the forward op
}

var ids atomic.Int64

// Bound returns the op for some number of operands.
func (o Op) Bound(arity int) *Op {
	o.arity, o.id = arity, ids.Add(1)
	return &o
}

// Apply applies the op.
func (o Op) Apply(x ...*G.Node) (*G.Node, error) { return G.ApplyOp(o.Bound(len(x)), x...) }

// Unary returns an op that applies f to each element and claims the derivative df.
func Unary(name string, f, df func(float64) float64) Op {
	return Op{
		Name:    name,
		Forward: func(x [][]float64) []float64 { return Map(x[0], func(_ int, v float64) float64 { return f(v) }) },
		Backward: func(x [][]float64, up []float64) [][]float64 {
			return [][]float64{Map(x[0], func(i int, v float64) float64 { return up[i] * df(v) })}
		},
	}
}

// Hook returns an op that passes its operand on and lets edit change the gradient.
func Hook(name string, edit func(grad []float64)) Op {
	return Op{
		Name:    name,
		Forward: func(x [][]float64) []float64 { return slices.Clone(x[0]) },
		Backward: func(_ [][]float64, up []float64) [][]float64 {
			grad := slices.Clone(up)
			edit(grad)
			return [][]float64{grad}
		},
	}
}

// Scale returns a Hook that multiplies the gradient by a factor.
func Scale(factor float64) Op {
	return Hook("scaled", func(grad []float64) {
		for i := range grad {
			grad[i] *= factor
		}
	})
}

// Map returns f of each position and element of x.
func Map(x []float64, f func(i int, v float64) float64) []float64 {
	y := make([]float64, len(x))
	for i, v := range x {
		y[i] = f(i, v)
	}
	return y
}

// Stateless tells the checker whether Do may run concurrently.
func (o *Op) Stateless() bool { return o.Pure }

func (o *Op) forward(dt tensor.Dtype, x [][]float64) []float64 {
	if dt == tensor.Float32 && o.Forward32 != nil {
		return o.Forward32(x)
	}
	return o.Forward(x)
}

func (o *Op) backward(dt tensor.Dtype, x [][]float64, upstream []float64) [][]float64 {
	if dt == tensor.Float32 && o.Backward32 != nil {
		return o.Backward32(x, upstream)
	}
	return o.Backward(x, upstream)
}

// The methods of G.Op.

func (o *Op) Arity() int            { return o.arity + min(o.grad, 1) }
func (o *Op) ReturnsPtr() bool      { return false }
func (o *Op) CallsExtern() bool     { return false }
func (o *Op) OverwritesInput() int  { return -1 }
func (o *Op) WriteHash(h hash.Hash) { _, _ = fmt.Fprint(h, "testop", o.id, o.grad) }

func (o *Op) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

func (o *Op) String() string {
	if o.grad > 0 {
		return o.Name + "'"
	}
	return o.Name
}

func (o *Op) Type() hm.Type {
	return hm.NewFnType(slices.Repeat([]hm.Type{hm.TypeVariable('a')}, o.Arity()+1)...)
}

func (o *Op) InferShape(in ...G.DimSizer) (tensor.Shape, error) {
	return in[max(o.grad-1, 0)].(tensor.Shape).Clone(), nil
}

func (o *Op) floats(in []G.Value) [][]float64 {
	x := make([][]float64, len(in))
	for k, v := range in {
		if o.Only32 && v.Dtype() != tensor.Float32 {
			panic("float32 only")
		}
		x[k] = values.Floats(v)
	}
	return x
}

func (o *Op) Do(in ...G.Value) (G.Value, error) {
	x := o.floats(in)
	if o.grad == 0 {
		return values.FormOf(in[0]).New(o.forward(in[0].Dtype(), x)), nil
	}
	return values.FormOf(in[o.grad-1]).New(o.backward(in[0].Dtype(), x[:o.arity], x[o.arity])[o.grad-1]), nil
}

func (o *Op) DiffWRT(n int) []bool { return slices.Repeat([]bool{true}, n) }

func (o *Op) SymDiff(in G.Nodes, _, upstream *G.Node) (grads G.Nodes, err error) {
	grads = make(G.Nodes, len(in))
	for k := range in {
		back := *o
		back.grad = k + 1
		if grads[k], err = G.ApplyOp(&back, append(slices.Clone(in), upstream)...); err != nil {
			return nil, err
		}
	}
	return grads, nil
}

func (o *Op) DoDiff(_ G.ExecutionContext, in G.Nodes, out *G.Node) error {
	upstream, err := out.Grad()
	if err != nil {
		return err
	}
	operands := make([]G.Value, len(in))
	for k, n := range in {
		operands[k] = n.Value()
	}
	for k, data := range o.backward(upstream.Dtype(), o.floats(operands), values.Floats(upstream)) {
		grad, err := in[k].Grad()
		if err != nil {
			return err
		}
		if o.Overwrites {
			G.ZeroValue(grad)
		}
		values.AddTo(grad, data)
	}
	return nil
}
