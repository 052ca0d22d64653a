package corpus

import (
	"fmt"
	"hash"
	"hash/fnv"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// gorgoniaOp is a case's op as a G.Op, which computes in the dtype of its operands.
type gorgoniaOp struct {
	c *Case
	// gradientOf is the operand whose gradient this op computes, from the operands and the upstream
	// gradient. It is theForward for the op itself.
	gradientOf int
}

const theForward = -1

func (o *gorgoniaOp) Arity() int {
	if o.gradientOf == theForward {
		return len(o.c.operands)
	}
	return len(o.c.operands) + 1
}

func (o *gorgoniaOp) ReturnsPtr() bool      { return false }
func (o *gorgoniaOp) CallsExtern() bool     { return false }
func (o *gorgoniaOp) OverwritesInput() int  { return -1 }
func (o *gorgoniaOp) WriteHash(h hash.Hash) { _, _ = fmt.Fprint(h, o) }

func (o *gorgoniaOp) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

func (o *gorgoniaOp) String() string {
	if o.gradientOf == theForward {
		return o.c.Op.Name
	}
	return fmt.Sprint(o.c.Op.Name, "Diff", o.gradientOf)
}

func (o *gorgoniaOp) Type() hm.Type {
	var element hm.Type = hm.TypeVariable('a')
	if o.c.Form == OnlyFloat32 {
		element = tensor.Float32
	}
	var types []hm.Type
	for _, a := range append(slices.Clone(o.c.operands), o.c.upstream) {
		types = append(types, typeOf(a.shape, element))
	}
	if o.gradientOf != theForward {
		types = append(types, typeOf(o.c.operands[o.gradientOf].shape, element))
	}
	return hm.NewFnType(types...)
}

func typeOf(shape tensor.Shape, element hm.Type) hm.Type {
	if len(shape) == 0 {
		return element
	}
	return G.TensorType{Dims: len(shape), Of: element}
}

func (o *gorgoniaOp) InferShape(in ...G.DimSizer) (tensor.Shape, error) {
	shapes, err := G.DimSizersToShapes(in)
	if err != nil {
		return nil, err
	}
	if o.gradientOf == theForward {
		return o.c.outputShape(shapes)
	}
	return shapes[o.gradientOf].Clone(), nil
}

func (o *gorgoniaOp) Do(in ...G.Value) (G.Value, error) {
	dt := in[0].Dtype()
	if o.c.Form == OnlyFloat32 && dt != tensor.Float32 {
		return nil, fmt.Errorf("%v takes only float32, not %v", o, dt)
	}
	arrays := tabulate(len(in), func(k int) array { return arrayOf(in[k]) })
	if o.gradientOf == theForward {
		return o.c.forward(dt, arrays).value(dt), nil
	}
	last := len(arrays) - 1
	grads := o.c.backward(dt, arrays[:last], arrays[last].elements)
	return values.FormOf(in[o.gradientOf]).New(grads[o.gradientOf]), nil
}

func (o *gorgoniaOp) DiffWRT(n int) []bool {
	return tabulate(n, func(k int) bool { return o.gradientOf == theForward && !o.c.Op.operands[k].fixed })
}

func (o *gorgoniaOp) SymDiff(in G.Nodes, _, upstream *G.Node) (grads G.Nodes, err error) {
	grads = make(G.Nodes, len(in))
	for k, hasGradient := range o.DiffWRT(len(in)) {
		if !hasGradient {
			continue
		}
		grads[k], err = G.ApplyOp(&gorgoniaOp{c: o.c, gradientOf: k}, append(slices.Clone(in), upstream)...)
		if err != nil {
			return nil, err
		}
	}
	return grads, nil
}

func (o *gorgoniaOp) DoDiff(_ G.ExecutionContext, in G.Nodes, out *G.Node) error {
	upstream, err := out.Grad()
	if err != nil {
		return err
	}
	operands := tabulate(len(in), func(k int) array { return arrayOf(in[k].Value()) })
	grads := o.c.backward(upstream.Dtype(), operands, values.Floats(upstream))
	for k, hasGradient := range o.DiffWRT(len(in)) {
		if !hasGradient {
			continue
		}
		total, err := in[k].Grad()
		if err != nil {
			return err
		}
		values.AddTo(total, grads[k])
	}
	return nil
}

func arrayOf(v G.Value) array { return array{v.Shape(), values.Floats(v)} }

func (a array) value(dt tensor.Dtype) G.Value {
	return values.Form{Dtype: dt, Shape: a.shape.Clone(), Scalar: len(a.shape) == 0}.New(slices.Clone(a.elements))
}
