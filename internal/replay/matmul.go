package replay

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// matrix is a row-major block of memory, read as it is or transposed.
type matrix struct {
	data       []float64
	rows, cols int // as read
	stride     int
	transposed bool
}

// strides returns the distances between neighbouring rows and columns, as read.
func (m matrix) strides() (row, col int) {
	if m.transposed {
		return 1, m.stride
	}
	return m.stride, 1
}

func (m matrix) block(row, col, rows, cols int) matrix {
	rs, cs := m.strides()
	m.data, m.rows, m.cols = m.data[row*rs+col*cs:], rows, cols
	return m
}

func (m matrix) flag() blas.Transpose {
	if m.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

// addProduct adds a·b to out.
func addProduct(out, a, b matrix) {
	gonum.Implementation{}.Dgemm(a.flag(), b.flag(), a.rows, b.cols, a.cols, 1, a.data, a.stride, b.data, b.stride, 1, out.data, out.stride)
}

// matMul is a product of matrices. It works only on the rows of an operand that
// changed, and element by element where few did.
type matMul struct{ a, b matrix }

func (r *Replay) newMatMul(i int, info graph.Info) kernel {
	var m [2]matrix
	for j, operand := range r.program.Nodes[i].Operands {
		shape := r.base[operand].Shape()
		if len(shape) != 2 {
			return nil
		}
		m[j] = matrix{r.at(operand), shape[0], shape[1], shape[1], j == 0 && info.TransA || j == 1 && info.TransB}
		if m[j].transposed {
			m[j].rows, m[j].cols = shape[1], shape[0]
		}
	}
	a, b, y := m[0], m[1], r.at(i)
	if a.cols != b.rows || len(y) != a.rows*b.cols || !spots(len(y), func(j int) bool {
		var sum, size float64
		for k := range a.cols {
			term := a.block(j/b.cols, k, 1, 1).data[0] * b.block(k, j%b.cols, 1, 1).data[0]
			sum, size = sum+term, size+math.Abs(term)
		}
		return restates(sum, y[j], size)
	}) {
		return nil
	}
	return &matMul{a, b}
}

func (k *matMul) linear(moves []bool) bool { return !moves[0] || !moves[1] }

func (k *matMul) change(s *step) delta {
	out := matrix{s.buffer(0, k.a.rows*k.b.cols), k.a.rows, k.b.cols, k.b.cols, false}
	clear(out.data)
	da, db := s.in[0], s.in[1]
	if da.v != nil {
		k.addLeft(s, out, da, k.b)
	}
	if db.v != nil {
		k.addRight(s, out, db)
	}
	if da.v != nil && db.v != nil {
		whole := k.b
		whole.data = s.padded(db, 0, len(k.b.data), 2)
		k.addLeft(s, out, da, whole)
	}
	return delta{0, out.data}
}

// addLeft adds d·b to out, where d is a change in the left operand.
func (k *matMul) addLeft(s *step, out matrix, d delta, b matrix) {
	if eachFew(d, k.a, func(i, j int, v float64) {
		_, cs := b.strides()
		addScaled(out.data[i*out.stride:], 1, b.block(j, 0, 1, b.cols).data, cs, b.cols, v)
	}) {
		return
	}
	m, row, col := changedRows(s, d, k.a)
	addProduct(out.block(row, 0, m.rows, out.cols), m, b.block(col, 0, m.cols, b.cols))
}

// addRight adds a·d to out, where d is a change in the right operand.
func (k *matMul) addRight(s *step, out matrix, d delta) {
	a := k.a
	if eachFew(d, k.b, func(i, j int, v float64) {
		rs, _ := a.strides()
		addScaled(out.data[j:], out.stride, a.block(0, i, a.rows, 1).data, rs, a.rows, v)
	}) {
		return
	}
	m, row, col := changedRows(s, d, k.b)
	addProduct(out.block(0, col, out.rows, m.cols), a.block(0, row, a.rows, m.rows), m)
}

func addScaled(to []float64, toStride int, from []float64, fromStride, n int, scale float64) {
	gonum.Implementation{}.Daxpy(n, scale, from, fromStride, to, toStride)
}

// eachFew visits the nonzero elements of a change in m, if they are few.
func eachFew(d delta, m matrix, visit func(row, col int, v float64)) bool {
	few := max(1, len(d.v)/8)
	for _, v := range d.v {
		if v != 0 {
			if few--; few < 0 {
				return false
			}
		}
	}
	for e, v := range d.v {
		if v == 0 {
			continue
		}
		row, col := (d.lo+e)/m.stride, (d.lo+e)%m.stride
		if m.transposed {
			row, col = col, row
		}
		visit(row, col, v)
	}
	return true
}

// changedRows returns the block of a change in m that holds the stored rows which
// d touches, and where it starts.
func changedRows(s *step, d delta, m matrix) (block matrix, row, col int) {
	first, end := d.lo/m.stride, (d.hi()+m.stride-1)/m.stride
	m.data = s.padded(d, first*m.stride, end*m.stride, 1)
	if m.transposed {
		m.cols = end - first
		return m, 0, first
	}
	m.rows = end - first
	return m, first, 0
}
