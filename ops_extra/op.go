package ops_extra

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

type float interface{ float32 | float64 }

// A kernel fills out, which starts as zeros, from row-major operands. It must
// not change or keep the operands. Integer operands arrive as whole numbers.
type kernel func(out []float64, in [][]float64) error

// op is the core of every op in the package. To add one, write a function that
// checks its operands, fills in an op for their shapes, and calls apply.
//
// An op is tied to shapes but not to a dtype, and never changes once applied.
type op struct {
	name string // with the parameters; reports show it
	key  any    // whatever else tells this op from another of the same name and shapes

	in     []tensor.Shape
	out    tensor.Shape
	source int // the operand whose dtype the output takes
	unread int // how many last operands the kernels do not get

	forward kernel
	// forward32 is optional. It spares float32 operands a float64 copy, for
	// the ops where that copy would be much of the work.
	forward32 func(out []float32, in [][]float32)
	// indexed32 is forward32 for an op of one float and one integer operand,
	// whose values float32 could not hold.
	indexed32 func(out, x []float32, indices []float64) error

	gradient rule  // nil if the op cannot be differentiated
	fixed    []int // operands that get no gradient
	// oftenUnused marks an output that is in the graph whether or not anything
	// differentiates it.
	oftenUnused bool

	stops  bool // see StopsGradient
	impure bool // see Stateless

	defined sourceLine // see DefinedAt

	// goFormat spells the op in Go, with %[1]s for the first operand and so on.
	goFormat string
	// again does what goFormat says, to operands that may have other shapes.
	again func(in G.Nodes) (*G.Node, error)
}

var (
	_ G.SDOp = (*op)(nil)
	_ G.ADOp = (*op)(nil)
)

var serials atomic.Uint64

// uniqueKey returns a key for an op that must never merge with another.
func uniqueKey() uint64 { return serials.Add(1) }

// apply adds a node for o to the operands' graph.
func apply(o G.Op, operands ...*G.Node) (*G.Node, error) {
	// The node keeps the slice that it is given, and writes to it.
	n, err := G.ApplyOp(o, slices.Clone(operands)...)
	if err != nil {
		return nil, fmt.Errorf("ops_extra: %v: %w", o, err)
	}
	return n, nil
}

func (o *op) String() string       { return o.name }
func (o *op) Arity() int           { return len(o.in) }
func (o *op) ReturnsPtr() bool     { return false }
func (o *op) CallsExtern() bool    { return false }
func (o *op) OverwritesInput() int { return -1 }

// WriteHash writes all that the op's result depends on, because Gorgonia merges
// nodes whose hashes agree.
func (o *op) WriteHash(h hash.Hash) {
	_, _ = fmt.Fprintf(h, "ops_extra %q %v %v %v", o.name, o.key, o.in, o.out) // a hash never fails
}

func (o *op) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

// InferShape ignores axes of length 1, which Gorgonia's own ops add and drop freely.
func (o *op) InferShape(operands ...G.DimSizer) (tensor.Shape, error) {
	if len(operands) != len(o.in) {
		return nil, fmt.Errorf("got %d operands, want %d", len(operands), len(o.in))
	}
	for i, operand := range operands {
		shape, _ := operand.(tensor.Shape) // a SizeOf node passes its op, and is a scalar
		if !slices.Equal(squeezed(shape), squeezed(o.in[i])) {
			return nil, fmt.Errorf("operand %d has shape %v, but the op was made for %v; make a new op for the new shape", i, shape, o.in[i])
		}
	}
	return slices.Clone(o.out), nil
}

func squeezed(s tensor.Shape) tensor.Shape {
	return slices.DeleteFunc(slices.Clone(s), func(n int) bool { return n == 1 })
}

// Do returns a fresh value in the dtype of the operands.
func (o *op) Do(operands ...G.Value) (out G.Value, err error) {
	// The machines run ops in a goroutine where no caller could recover.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
		if err != nil {
			out, err = nil, fmt.Errorf("ops_extra: %s: %w", o.name, err)
		}
	}()
	if len(operands) != len(o.in) {
		return nil, fmt.Errorf("got %d operands, want %d", len(operands), len(o.in))
	}
	for i, v := range operands {
		if v == nil {
			return nil, fmt.Errorf("operand %d has no value; bind one with G.Let", i)
		}
		if v.Shape().TotalSize() != o.in[i].TotalSize() {
			return nil, fmt.Errorf("operand %d has a value of shape %v, but its node has shape %v", i, v.Shape(), o.in[i])
		}
	}
	switch dt := operands[o.source].Dtype(); dt {
	case tensor.Float64:
		return o.do64(operands[:len(operands)-o.unread])
	case tensor.Float32:
		return o.do32(operands[:len(operands)-o.unread])
	default:
		return nil, fmt.Errorf("operand %d has a value of dtype %v; want float32 or float64", o.source, dt)
	}
}

func (o *op) do64(operands []G.Value) (G.Value, error) {
	in, err := readAll(operands, fresh[float64])
	if err != nil {
		return nil, err
	}
	out, data := newValue64(o.out)
	return out, o.forward(data, in)
}

func (o *op) do32(operands []G.Value) (G.Value, error) {
	out, data := newValue32(o.out)
	if o.forward32 != nil {
		in, err := readAll(operands, fresh[float32])
		if err != nil {
			return nil, err
		}
		o.forward32(data, in)
		return out, nil
	}
	if o.indexed32 != nil {
		x, errX := read(operands[0], fresh[float32])
		indices, errIndices := read(operands[1], fresh[float64])
		if err := errors.Join(errX, errIndices); err != nil {
			return nil, err
		}
		return out, o.indexed32(data, x, indices)
	}
	s := borrowScratch()
	defer s.release()
	in, err := readAll(operands, s.take)
	if err != nil {
		return nil, err
	}
	wide := s.take(len(data))
	clear(wide)
	err = o.forward(wide, in)
	convert(data, wide)
	return out, err
}

// total makes a kernel of a function that cannot fail.
func total(f func(out []float64, in [][]float64)) kernel {
	return func(out []float64, in [][]float64) error {
		f(out, in)
		return nil
	}
}

// StopsGradient tells a gradient checker to hold the op's output constant.
func (o *op) StopsGradient() bool { return o.stops }

// Stateless tells a gradient checker that Do may be called concurrently, leaves
// its operands alone and returns a fresh value.
func (o *op) Stateless() bool { return !o.impure }

// GoExpr returns a Go expression of type (*G.Node, error) that applies the op
// to the given expressions, or "" if no exported function does that.
func (o *op) GoExpr(operands []string) string {
	if o.goFormat == "" || len(operands) != len(o.in) {
		return ""
	}
	args := make([]any, len(operands))
	for i, operand := range operands {
		args[i] = operand
	}
	return fmt.Sprintf(o.goFormat, args...)
}

// Reapply applies an op like this one to operands that may have other shapes, so that a
// gradient checker can shrink a failing case.
func (o *op) Reapply(operands G.Nodes) (*G.Node, error) {
	if o.again == nil || len(operands) != len(o.in) {
		return apply(o, operands...)
	}
	return o.again(operands)
}
