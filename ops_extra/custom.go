package ops_extra

import (
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/stack"
)

// Args is what the functions of an [Op] work on. Every slice holds the elements
// of one tensor in row-major order, as float64 whatever the graph's dtype. A
// scalar has one element. Write results into the slices, element by element or
// with copy, and do not keep the slices after the call.
type Args struct {
	// In holds a copy of each input. Integer inputs arrive as whole numbers.
	In [][]float64
	// Shapes holds the shape of each input.
	Shapes []tensor.Shape
	// Out is the output. The forward function finds zeros and fills it in. The
	// backward function finds the forward function's result.
	Out []float64
	// Upstream is the gradient of the cost with respect to Out. It is nil in
	// the forward function.
	Upstream []float64
	// Grads holds zeros, which the backward function replaces with the gradient
	// of the cost with respect to each input. That of an integer input is
	// ignored. It is nil in the forward function.
	Grads [][]float64
}

// Op is an op written as two Go functions. Make one with [NewOp].
type Op struct {
	name              string
	forward, backward func(Args) error
	shape             func([]tensor.Shape) (tensor.Shape, error)
	defined           sourceLine // the call of NewOp
}

// sourceLine is a line of the user's program. The zero value is an unknown one.
type sourceLine struct {
	file string
	line int
}

// DefinedAt tells a gradient checker which call of [NewOp] made the op. For any other op the file is empty.
func (o *op) DefinedAt() (file string, line int) { return o.defined.file, o.defined.line }

// NewOp returns an op that runs on both machines and in both float dtypes.
// Errors and reports call it by name, so put any parameters in the name.
// Reports also give the file and line of this call.
//
// forward fills Args.Out from Args.In. backward fills Args.Grads. An error or a
// panic in either becomes an error of the machine's RunAll. That of a panic
// gives its line.
//
// The inputs and the output all have one shape, unless [Op.WithShape] says
// otherwise. The op has no second derivatives.
func NewOp(name string, forward, backward func(Args) error) *Op {
	file, line := stack.Caller()
	return &Op{name: name, forward: forward, backward: backward, defined: sourceLine{file, line}}
}

// call runs a forward or a backward function, and turns its panic into an error that gives the line.
func call(f func(Args) error, args Args) (err error) {
	if caught := stack.Catch(func() { err = f(args) }); caught != nil {
		return fmt.Errorf("panic: %v", caught)
	}
	return err
}

// WithShape returns a copy of c that calls shape, when the graph is built, to
// check the shapes of the inputs and get that of the output. An empty shape is
// a scalar's.
func (c *Op) WithShape(shape func(in []tensor.Shape) (tensor.Shape, error)) *Op {
	if c == nil {
		return nil // for Apply to report
	}
	shaped := *c
	shaped.shape = shape
	return &shaped
}

// Apply adds the op to the graph of its inputs, as a node that never merges
// with another. At least one input must be a float, and the output has its
// dtype. Integer inputs get no gradient.
func (c *Op) Apply(inputs ...*G.Node) (*G.Node, error) {
	if c == nil || c.name == "" || c.forward == nil || c.backward == nil {
		return nil, errors.New("ops_extra: the op is incomplete; give NewOp a name, a forward function and a backward function")
	}
	o := &op{name: c.name, key: uniqueKey(), impure: true, defined: c.defined}
	o.again = func(in G.Nodes) (*G.Node, error) { return c.Apply(in...) }
	var floats G.Nodes
	for i, n := range inputs {
		if err := checkNode(c.name, n); err != nil {
			return nil, err
		}
		o.in = append(o.in, n.Shape())
		if isInteger(n.Dtype()) {
			o.fixed = append(o.fixed, i)
			continue
		}
		o.source = i
		floats = append(floats, n)
	}
	if len(floats) == 0 {
		return nil, invalid(c.name, "no input is a float; pass at least one float32 or float64 node")
	}
	if err := checkFloats(c.name, floats...); err != nil {
		return nil, err
	}
	var err error
	if o.out, err = c.outputShape(o.in); err != nil {
		return nil, invalid(c.name, "%w", err)
	}
	o.forward = func(out []float64, in [][]float64) error {
		return call(c.forward, Args{In: cloneAll(in), Shapes: cloneAll(o.in), Out: out})
	}
	o.gradient = c.rule(o)
	return apply(o, inputs...)
}

func (c *Op) outputShape(in []tensor.Shape) (out tensor.Shape, err error) {
	if c.shape == nil {
		for i, shape := range in {
			if !slices.Equal(shape, in[0]) {
				return nil, fmt.Errorf("input 0 has shape %v but input %d has shape %v; give them one shape, or use WithShape", in[0], i, shape)
			}
		}
		return in[0], nil
	}
	if caught := stack.Catch(func() { out, err = c.shape(cloneAll(in)) }); caught != nil {
		return nil, fmt.Errorf("panic in the shape function: %v", caught)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(out, func(length int) bool { return length < 1 }) {
		return nil, fmt.Errorf("the shape function returned %v; give every axis a length of at least 1", out)
	}
	return slices.Clone(out), nil
}

// rule calls the backward function once for all inputs. A node has one value,
// so the gradients travel end to end in a vector and are then cut apart.
func (c *Op) rule(o *op) rule {
	n := len(o.in)
	starts := make([]int, n+1)
	for i, shape := range o.in {
		starts[i+1] = starts[i] + shape.TotalSize()
	}
	name := "gradient of " + c.name
	packed := &op{
		name: name, key: o.key, impure: true,
		in: append(slices.Clone(o.in), o.out, o.out), out: tensor.Shape{starts[n]}, source: o.source,
		forward: func(out []float64, in [][]float64) error {
			in = cloneAll(in)
			grads := make([][]float64, n)
			for i := range grads {
				grads[i] = out[starts[i]:starts[i+1]:starts[i+1]]
			}
			args := Args{In: in[:n:n], Shapes: cloneAll(o.in), Out: in[n], Upstream: in[n+1], Grads: grads}
			if err := call(c.backward, args); err != nil {
				return err
			}
			// The function may have put slices of its own in Grads.
			for i, grad := range grads {
				if want := starts[i+1] - starts[i]; len(grad) != want {
					return fmt.Errorf("the backward function left %d elements in Grads[%d], want %d; write into the slice that is there", len(grad), i, want)
				}
				copy(out[starts[i]:], grad)
			}
			return nil
		},
	}
	return func(in []*term, out, up *term) []*term {
		all := packed.of(append(slices.Clone(in), out, up)...)
		grads := make([]*term, n)
		for i := range grads {
			part := &op{
				name: name, key: i, in: shapes(packed.out), out: o.in[i],
				forward: total(func(out []float64, in [][]float64) { copy(out, in[0][starts[i]:]) }),
			}
			grads[i] = part.of(all)
		}
		return grads
	}
}

func cloneAll[S ~[]E, E any](all []S) []S {
	clones := make([]S, len(all))
	for i, s := range all {
		clones[i] = slices.Clone(s)
	}
	return clones
}
