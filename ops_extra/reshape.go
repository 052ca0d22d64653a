package ops_extra

import (
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Reshape returns a copy of x with the same elements in another shape. An empty
// shape is a scalar's.
//
// G.Reshape shares its operand's memory, so on the TapeMachine an op that works in
// place on either corrupts the other. On the LispMachine it replaces its operand's
// gradient where it should add to it.
func Reshape(x *G.Node, shape tensor.Shape) (*G.Node, error) {
	name := fmt.Sprintf("Reshape(%v)", []int(shape))
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	if size := x.Shape().TotalSize(); shape.TotalSize() != size || slices.ContainsFunc(shape, func(length int) bool { return length < 1 }) {
		return nil, invalid(name, "%s has shape %v; give positive lengths whose product is %d", x.Name(), x.Shape(), size)
	}
	o := reshapeOp(name, x.Shape(), slices.Clone(shape))
	o.goFormat = "ops_extra.Reshape(%[1]s, " + goShape(shape) + ")"
	return apply(o, x)
}

func reshapeOp(name string, from, to tensor.Shape) *op {
	return &op{
		name: name, in: shapes(from), out: to,
		forward: total(duplicate[float64]), forward32: duplicate[float32],
		gradient: func(_ []*term, _, up *term) []*term {
			return []*term{reshapeOp("gradient of "+name, to, from).of(up)}
		},
	}
}

func goShape(shape tensor.Shape) string {
	return strings.Replace(fmt.Sprintf("%#v", append([]int{}, shape...)), "[]int", "tensor.Shape", 1)
}
