package replay

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// minFloat32Products is the number of multiplications from which a product in float32 saves time.
const minFloat32Products = 1 << 17

// matMul is a product of matrices: d(a·b) = da·b + a·db. It works only on the rows of an operand that
// changed, and element by element where few did.
type matMul struct{ a, b factor }

// factor is an operand of a product.
type factor struct {
	layout   layout
	elements values.Numbers
	float64s func() []float64 // the elements, converted on first use
	rms      float64          // their root mean square
}

// newMatMul returns the kernel of a product of two matrices, or nil.
func (r *Replay) newMatMul(node int, transposeA, transposeB bool) kernel {
	operands := r.operandsOf(node)
	for _, source := range operands {
		if len(r.base[source].Shape()) != 2 {
			return nil
		}
	}
	k := &matMul{
		a: r.newFactor(operands[0], transposeA),
		b: r.newFactor(operands[1], transposeB),
	}
	result := r.numbers(node)
	shapesFit := k.inner() == k.b.layout.rows && result.Len() == k.rows()*k.cols()
	if !shapesFit || !k.matches(result, r.precisionAt(node), r.seed) {
		return nil
	}
	return k
}

func (r *Replay) newFactor(node int, transposed bool) factor {
	shape := r.base[node].Shape()
	elements := r.numbers(node)
	return factor{
		layout:   newLayout(shape[0], shape[1], transposed),
		elements: elements,
		float64s: r.float64s[node],
		rms:      elements.Norm() / math.Sqrt(float64(elements.Len())),
	}
}

func (f *factor) matrix() matrix { return matrix{layout: f.layout, data: f.float64s()} }

// timesVector returns f·v. It reads the elements in the order in which they are stored.
func (f *factor) timesVector(v []float64) []float64 {
	out := make([]float64, f.layout.rows)
	for storedRow := range f.elements.Len() / f.layout.stride {
		start := storedRow * f.layout.stride
		if !f.layout.transposed {
			out[storedRow] = f.elements.Dot(start, v)
			continue
		}
		for row := range out {
			out[row] += v[storedRow] * f.elements.At(start+row)
		}
	}
	return out
}

// As read, a is rows×inner and b is inner×cols.
func (k *matMul) rows() int  { return k.a.layout.rows }
func (k *matMul) inner() int { return k.a.layout.cols }
func (k *matMul) cols() int  { return k.b.layout.cols }

// matches compares a·(b·w) with result·w for random weights w. That is Freivalds' test, which covers
// every element of the result at the cost of three products with a vector.
func (k *matMul) matches(result values.Numbers, p precision, seed draw.Seed) bool {
	weights := seed.Fill(make([]float64, k.cols()))
	// The product of the two Frobenius norms bounds the terms of any row.
	norms := k.a.rms * k.b.rms * math.Sqrt(float64(k.a.elements.Len())*float64(k.b.elements.Len()))
	underflow := float64(len(weights)) * p.minNormal / p.eps
	termSize := norms*sumGrowth(k.inner()) + underflow
	for row, want := range k.a.timesVector(k.b.timesVector(weights)) {
		got := result.Dot(row*len(weights), weights)
		if !vec.Finite(want) || !p.matches(want, got, termSize) {
			return false
		}
	}
	return true
}

func (k *matMul) apply(s *Step) {
	out := matrix{layout: newLayout(k.rows(), k.cols(), false), data: s.resultBuffer(k.rows() * k.cols())}
	s.Out = Change{Values: out.data}

	isLarge := len(out.data)*k.inner() >= minFloat32Products
	if s.float32Products && isLarge && k.a.suitsFloat32(s.In[0]) && k.b.suitsFloat32(s.In[1]) {
		k.applyInFloat32(s)
		return
	}
	clear(out.data)
	if s.In[0].moves() {
		k.addLeft(s, out, s.In[0])
	}
	if s.In[1].moves() {
		k.addRight(s, out, s.In[1])
	}
}

// addLeft adds da·b to out.
func (k *matMul) addLeft(s *Step, out matrix, da Change) {
	b := k.b.matrix()
	if isSparse(da) {
		_, colStride := b.layout.strides()
		k.a.layout.eachNonzero(da, func(row, col int, change float64) { // out[row, :] += change·b[col, :]
			gonum.Implementation{}.Daxpy(k.cols(), change, b.from(col, 0), colStride, out.from(row, 0), 1)
		})
		return
	}
	block, row, col := k.a.layout.changedBlock(s, da)
	addMatrixProduct(out.block(row, 0, block.layout.rows, k.cols()), block, b.block(col, 0, block.layout.cols, k.cols()))
}

// addRight adds a·db to out.
func (k *matMul) addRight(s *Step, out matrix, db Change) {
	a := k.a.matrix()
	if isSparse(db) {
		rowStride, _ := a.layout.strides()
		k.b.layout.eachNonzero(db, func(row, col int, change float64) { // out[:, col] += change·a[:, row]
			gonum.Implementation{}.Daxpy(k.rows(), change, a.from(0, row), rowStride, out.from(0, col), out.layout.stride)
		})
		return
	}
	block, row, col := k.b.layout.changedBlock(s, db)
	addMatrixProduct(out.block(0, col, k.rows(), block.layout.cols), a.block(0, row, k.rows(), block.layout.rows), block)
}

// suitsFloat32 reports whether the factor is in float32, and a change in it is absent or dense throughout.
func (f *factor) suitsFloat32(c Change) bool {
	if f.elements.Single == nil {
		return false
	}
	if !c.moves() {
		return true
	}
	return len(c.Values) == f.elements.Len() && !isSparse(c)
}

// applyInFloat32 fills s.Out with products that are formed in float32.
func (k *matMul) applyInFloat32(s *Step) {
	toFloat32 := func(c Change) []float32 {
		rounded := resize(&s.buffers.factor32, len(c.Values))
		for i, change := range c.Values {
			rounded[i] = float32(change)
		}
		return rounded
	}
	out := resize(&s.buffers.result32, len(s.Out.Values))
	clear(out)
	if s.In[0].moves() {
		k.addFloat32Product(out, toFloat32(s.In[0]), k.b.elements.Single)
	}
	if s.In[1].moves() {
		k.addFloat32Product(out, k.a.elements.Single, toFloat32(s.In[1]))
	}
	for position, change := range out {
		s.Out.Values[position] = float64(change)
	}
}

// addFloat32Product adds a·b to out, row by row. On one core that is faster than gonum's blocks.
func (k *matMul) addFloat32Product(out, a, b []float32) {
	transpose := blas.Trans // a row of out is bᵀ times a row of a
	if k.b.layout.transposed {
		transpose = blas.NoTrans
	}
	storedCols := k.b.layout.stride
	storedRows := len(b) / storedCols
	rowStride, colStride := k.a.layout.strides()
	for row := range k.rows() {
		gonum.Implementation{}.Sgemv(
			transpose, storedRows, storedCols,
			1, b, storedCols, a[row*rowStride:], colStride,
			1, out[row*k.cols():], 1,
		)
	}
}

// terms spreads the size of all the products evenly over the results. A row of da has the typical norm
// ‖da‖/√rows, and is multiplied by elements of the typical size rms(b). The same goes for a column of db.
func (k *matMul) terms(s *Step) []float64 {
	fromA := vec.Norm(s.In[0].Values) * k.b.rms / math.Sqrt(float64(k.rows()))
	fromB := vec.Norm(s.In[1].Values) * k.a.rms / math.Sqrt(float64(k.cols()))
	terms := s.scratch(len(s.Out.Values))
	for position := range terms {
		terms[position] = fromA + fromB
	}
	return terms
}

// depth is the longer of backward's two sums: over the result's columns for a, and over its rows for b.
func (k *matMul) depth(*Step) float64 { return float64(max(k.rows(), k.cols())) }

func (k *matMul) cost() float64 {
	return costPerHeavyStage + costPerProduct*float64(k.rows())*float64(k.inner())*float64(k.cols())
}
