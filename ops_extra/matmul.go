package ops_extra

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// MatMul returns the matrix product of a and b, each transposed first if its
// flag is set. The matrices are the last two axes. Any axes before them are a
// batch, and must be the same in a and b. It uses the BLAS chosen with G.Use.
func MatMul(a, b *G.Node, transposeA, transposeB bool) (*G.Node, error) {
	name := matMulName(transposeA, transposeB)
	if err := checkFloats(name, a, b); err != nil {
		return nil, err
	}
	left, right := matrices{a.Shape(), transposeA}, matrices{b.Shape(), transposeB}
	if len(left.shape) < 2 || len(right.shape) < 2 {
		return nil, invalid(name, "the shapes are %v and %v; give each at least two axes", left.shape, right.shape)
	}
	if !slices.Equal(left.batch(), right.batch()) {
		return nil, invalid(name, "the shapes are %v and %v; make all but their last two axes the same", left.shape, right.shape)
	}
	_, columns := left.dims()
	if rows, _ := right.dims(); rows != columns {
		return nil, invalid(name, "the shapes %v and %v put %d columns against %d rows; change a shape or a transpose flag", left.shape, right.shape, columns, rows)
	}
	return apply(matMulOp(left, right), a, b)
}

func matMulName(transposeA, transposeB bool) string {
	return fmt.Sprintf("MatMul(transposeA=%t, transposeB=%t)", transposeA, transposeB)
}

// matrices is an operand of a product: its shape as stored, and how it is read.
type matrices struct {
	shape      tensor.Shape
	transposed bool
}

func (m matrices) batch() tensor.Shape { return m.shape[:len(m.shape)-2] }
func (m matrices) stride() int         { return m.shape[len(m.shape)-1] }
func (m matrices) flipped() matrices   { return matrices{m.shape, !m.transposed} }

func (m matrices) dims() (rows, columns int) {
	rows, columns = m.shape[len(m.shape)-2], m.stride()
	if m.transposed {
		return columns, rows
	}
	return rows, columns
}

func (m matrices) flag() blas.Transpose {
	if m.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

func matMulOp(a, b matrices) *op {
	rows, _ := a.dims()
	_, columns := b.dims()
	c := matrices{shape: append(slices.Clone(a.batch()), rows, columns)}
	return &op{
		name: matMulName(a.transposed, b.transposed), in: shapes(a.shape, b.shape), out: c.shape,
		forward:   total(func(out []float64, in [][]float64) { multiplyMatrices(G.WhichBLAS().Dgemm, a, b, out, in) }),
		forward32: func(out []float32, in [][]float32) { multiplyMatrices(G.WhichBLAS().Sgemm, a, b, out, in) },
		gradient: func(in []*term, _, up *term) []*term {
			grads := make([]*term, 2)
			if a.transposed {
				grads[0] = matMulOp(b, c.flipped()).of(in[1], up)
			} else {
				grads[0] = matMulOp(c, b.flipped()).of(up, in[1])
			}
			if b.transposed {
				grads[1] = matMulOp(c.flipped(), a).of(up, in[0])
			} else {
				grads[1] = matMulOp(a.flipped(), c).of(in[0], up)
			}
			return grads
		},
		goFormat: fmt.Sprintf("ops_extra.MatMul(%%[1]s, %%[2]s, %t, %t)", a.transposed, b.transposed),
		again:    func(in G.Nodes) (*G.Node, error) { return MatMul(in[0], in[1], a.transposed, b.transposed) },
	}
}

type gemm[T float] func(tA, tB blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)

func multiplyMatrices[T float](gemm gemm[T], a, b matrices, out []T, in [][]T) {
	m, k := a.dims()
	_, n := b.dims()
	for i := range a.batch().TotalSize() {
		// out holds zeros, so adding to it saves BLAS a pass to clear it.
		gemm(a.flag(), b.flag(), m, n, k, 1, in[0][i*m*k:], a.stride(), in[1][i*k*n:], b.stride(), 1, out[i*m*n:], n)
	}
}
