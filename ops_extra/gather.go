package ops_extra

import (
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
	return apply(gatherOp(table.Shape(), indices.Shape()), table, indices)
}

// gatherOp returns the lookup, tied to its transpose: each is the other's gradient.
func gatherOp(table, indices tensor.Shape) *op {
	picked := append(append(tensor.Shape{}, indices...), table[1:]...)
	l := lookup{rows: table[0], width: table[1:].TotalSize()}
	gather := &op{
		name: "Gather", in: shapes(table, indices), out: picked, fixed: []int{1},
		forward:   func(out []float64, in [][]float64) error { return gatherRows(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, indices []float64) error { return gatherRows(l, out, x, indices) },
		goFormat:  "ops_extra.Gather(%[1]s, %[2]s)",
	}
	scatter := &op{
		name: "gradient of Gather", in: shapes(picked, indices), out: table, fixed: []int{1},
		forward:   func(out []float64, in [][]float64) error { return scatterRows(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, indices []float64) error { return scatterRows(l, out, x, indices) },
	}
	gather.gradient = func(in []*term, _, up *term) []*term { return []*term{scatter.of(up, in[1]), nil} }
	scatter.gradient = func(in []*term, _, up *term) []*term { return []*term{gather.of(up, in[1]), nil} }
	return gather
}

type lookup struct{ rows, width int }

func gatherRows[T float](l lookup, out, table []T, indices []float64) error {
	if err := checkIndices("index", indices, l.rows); err != nil {
		return err
	}
	for i, index := range indices {
		copy(out[i*l.width:][:l.width], table[int(index)*l.width:])
	}
	return nil
}

func scatterRows[T float](l lookup, table, picked []T, indices []float64) error {
	if err := checkIndices("index", indices, l.rows); err != nil {
		return err
	}
	for i, index := range indices {
		row := table[int(index)*l.width:][:l.width]
		for k, v := range picked[i*l.width:][:len(row)] {
			row[k] += v
		}
	}
	return nil
}
