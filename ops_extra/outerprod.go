package ops_extra

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// OuterProd returns the matrix whose element (i, j) is a[i]·b[j]. a and b each
// have one axis. G.OuterProd has a wrong gradient, or none.
func OuterProd(a, b *G.Node) (*G.Node, error) {
	const name = "OuterProd"
	if err := checkFloats(name, a, b); err != nil {
		return nil, err
	}
	left, right := a.Shape(), b.Shape()
	if len(left) != 1 || len(right) != 1 {
		return nil, invalid(name, "the shapes are %v and %v; give each one axis", left, right)
	}
	matrix := tensor.Shape{left[0], right[0]}
	rows, columns := lanesAlong(matrix, 1), lanesAlong(matrix, 0)
	return apply(&op{
		name: name, in: shapes(left, right), out: matrix,
		forward: total(outer[float64]), forward32: outer[float32],
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{
				sumOp(rows, matrix, left).of(scaleOp(columns, matrix, right).of(up, in[1])),
				sumOp(columns, matrix, right).of(scaleOp(rows, matrix, left).of(up, in[0])),
			}
		},
		goFormat: "ops_extra.OuterProd(%[1]s, %[2]s)",
		again:    func(in G.Nodes) (*G.Node, error) { return OuterProd(in[0], in[1]) },
	}, a, b)
}

func outer[T float](out []T, in [][]T) {
	b := in[1]
	for i, a := range in[0] {
		row := out[i*len(b):][:len(b)]
		for j, v := range b {
			row[j] = a * v
		}
	}
}
