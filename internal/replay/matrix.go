package replay

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

// sparseRatio says when a change is sparse: at most one in this many of its elements is not 0.
// It is then faster to multiply element by element than to multiply matrices.
const sparseRatio = 8

// layout is that of a row-major block of memory, read as it is or transposed.
type layout struct {
	rows, cols int // as read
	stride     int // the distance between rows as stored
	transposed bool
}

// newLayout returns the layout of a whole matrix that is stored with some rows and columns.
func newLayout(storedRows, storedCols int, transposed bool) layout {
	if transposed {
		return layout{rows: storedCols, cols: storedRows, stride: storedCols, transposed: true}
	}
	return layout{rows: storedRows, cols: storedCols, stride: storedCols}
}

// strides returns the distances between neighbouring rows and columns, as read.
func (l layout) strides() (rowStride, colStride int) {
	if l.transposed {
		return 1, l.stride
	}
	return l.stride, 1
}

func (l layout) blasTranspose() blas.Transpose {
	if l.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

// matrix is a layout with its elements.
type matrix struct {
	layout layout
	data   []float64
}

// from returns the data from one element on.
func (m matrix) from(row, col int) []float64 {
	rowStride, colStride := m.layout.strides()
	return m.data[row*rowStride+col*colStride:]
}

// block returns a view of some rows and columns, from one element on.
func (m matrix) block(row, col, rows, cols int) matrix {
	block := matrix{layout: m.layout, data: m.from(row, col)}
	block.layout.rows = rows
	block.layout.cols = cols
	return block
}

// addMatrixProduct adds a·b to out.
func addMatrixProduct(out, a, b matrix) {
	gonum.Implementation{}.Dgemm(
		a.layout.blasTranspose(), b.layout.blasTranspose(),
		a.layout.rows, b.layout.cols, a.layout.cols,
		1, a.data, a.layout.stride, b.data, b.layout.stride,
		1, out.data, out.layout.stride,
	)
}

// isSparse reports whether few of a change's elements, or just one, are not 0.
func isSparse(c Change) bool {
	allowed := max(1, len(c.Values)/sparseRatio)
	nonzero := 0
	for _, change := range c.Values {
		if change == 0 {
			continue
		}
		nonzero++
		if nonzero > allowed {
			return false
		}
	}
	return true
}

// eachNonzero visits the elements that are not 0, of a change in a matrix with this layout.
func (l layout) eachNonzero(c Change, visit func(row, col int, change float64)) {
	for offset, change := range c.Values {
		if change == 0 {
			continue
		}
		storedRow := (c.Start + offset) / l.stride
		storedCol := (c.Start + offset) % l.stride
		if l.transposed {
			visit(storedCol, storedRow, change)
		} else {
			visit(storedRow, storedCol, change)
		}
	}
}

// changedBlock returns the stored rows that a change touches, in a matrix with this layout, as a block.
// It also returns the row and the column, as read, at which the block starts.
func (l layout) changedBlock(s *Step, c Change) (block matrix, row, col int) {
	first := c.Start / l.stride
	end := (c.End() + l.stride - 1) / l.stride
	block = matrix{
		layout: newLayout(end-first, l.stride, l.transposed),
		data:   s.padded(c, first*l.stride, end*l.stride),
	}
	if l.transposed {
		return block, 0, first
	}
	return block, first, 0
}
