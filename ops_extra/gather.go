package ops_extra

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Gather looks up rows of table, as an embedding does. indices holds integers
// and has any shape. The result has that shape followed by the shape of a row,
// which is all axes of table but the first. The gradients of a repeated index
// add up, and indices gets none.
func Gather(table, indices *G.Node) (*G.Node, error) {
	const name = "Gather"
	if err := checkFloats(name, table); err != nil {
		return nil, err
	}
	if err := checkIntegers(name, indices); err != nil {
		return nil, err
	}
	if len(table.Shape()) == 0 {
		return nil, invalid(name, "the table is a scalar; give it a first axis to index")
	}
	o := gatherOp(name, table.Shape(), indices.Shape(), 0)
	o.goFormat = "ops_extra.Gather(%[1]s, %[2]s)"
	o.again = func(in G.Nodes) (*G.Node, error) { return Gather(in[0], in[1]) }
	return apply(o, table, indices)
}

// ByIndices is [Gather] along any axis: in the result, the axes of indices take
// that axis's place. A negative axis counts from the last.
//
// G.ByIndices takes the same arguments, and is wrong or fails for many shapes.
func ByIndices(x, indices *G.Node, axis int) (*G.Node, error) {
	axis, err := checkAxis("ByIndices", x, axis)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("ByIndices(axis=%d)", axis)
	if err := checkIntegers(name, indices); err != nil {
		return nil, err
	}
	o := gatherOp(name, x.Shape(), indices.Shape(), axis)
	o.goFormat = fmt.Sprintf("ops_extra.ByIndices(%%[1]s, %%[2]s, %d)", axis)
	o.again = func(in G.Nodes) (*G.Node, error) { return ByIndices(in[0], in[1], axis) }
	return apply(o, x, indices)
}

// gatherOp returns the lookup, tied to its transpose: each is the other's gradient.
func gatherOp(name string, table, indices tensor.Shape, axis int) *op {
	picked := slices.Concat(table[:axis], indices, table[axis+1:])
	l := lanesAlong(table, axis)
	gather := &op{
		name: name, in: shapes(table, indices), out: picked, fixed: []int{1},
		forward:   func(out []float64, in [][]float64) error { return gatherRows(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, indices []float64) error { return gatherRows(l, out, x, indices) },
	}
	scatter := &op{
		name: "gradient of " + name, in: shapes(picked, indices), out: table, fixed: []int{1},
		forward:   func(out []float64, in [][]float64) error { return scatterRows(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, indices []float64) error { return scatterRows(l, out, x, indices) },
	}
	gather.gradient = func(in []*term, _, up *term) []*term { return []*term{scatter.of(up, in[1]), nil} }
	scatter.gradient = func(in []*term, _, up *term) []*term { return []*term{gather.of(up, in[1]), nil} }
	return gather
}

func gatherRows[T float](l lanes, out, table []T, indices []float64) error {
	if err := checkIndices("index", indices, l.length); err != nil {
		return err
	}
	for o := range l.outer {
		for i, index := range indices {
			copy(out[(o*len(indices)+i)*l.inner:][:l.inner], table[(o*l.length+int(index))*l.inner:])
		}
	}
	return nil
}

func scatterRows[T float](l lanes, table, picked []T, indices []float64) error {
	if err := checkIndices("index", indices, l.length); err != nil {
		return err
	}
	for o := range l.outer {
		for i, index := range indices {
			row := table[(o*l.length+int(index))*l.inner:][:l.inner]
			for k, v := range picked[(o*len(indices)+i)*l.inner:][:len(row)] {
				row[k] += v
			}
		}
	}
	return nil
}
