package replay

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/vec"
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
type matMul struct {
	a, b  matrix
	sizes func() [2]float64 // the root mean square of each
}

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
	k := &matMul{a: m[0], b: m[1]}
	if y := r.numbers(i); k.a.cols != k.b.rows || y.len() != k.a.rows*k.b.cols || !k.restates(y, r.precisionOf(i), r.seed) {
		return nil
	}
	k.sizes = sync.OnceValue(func() [2]float64 { return [2]float64{vec.RMS(k.a.data), vec.RMS(k.b.data)} })
	return k
}

// restates compares a·(b·w) with y·w for random weights w, which tests every element of y in
// the time of one row, as Freivalds does.
func (k *matMul) restates(y numbers, p precision, seed draw.Seed) bool {
	w := seed.Fill(make([]float64, k.b.cols))
	size := vec.Norm(k.b.data) * vec.Norm(k.a.data) * summed(k.a.cols)
	for row, want := range k.a.times(k.b.times(w)) {
		var got float64
		for col, weight := range w {
			got += weight * y.at(row*len(w)+col)
		}
		if !vec.Finite(want) || !p.restates(want, got, size+float64(len(w))*p.smallest/p.eps) {
			return false
		}
	}
	return true
}

// times returns m·v.
func (m matrix) times(v []float64) []float64 {
	out := make([]float64, m.rows)
	gonum.Implementation{}.Dgemv(m.flag(), len(m.data)/m.stride, m.stride, 1, m.data, m.stride, v, 1, 0, out, 1)
	return out
}

func (k *matMul) apply(s *Step) {
	out := matrix{s.buffer(forResult, k.a.rows*k.b.cols), k.a.rows, k.b.cols, k.b.cols, false}
	clear(out.data)
	if s.In[0].V != nil {
		k.addLeft(s, out, s.In[0])
	}
	if s.In[1].V != nil {
		k.addRight(s, out, s.In[1])
	}
	s.Out = Change{V: out.data}
}

// terms spreads the size of all the products evenly over the results.
func (k *matMul) terms(s *Step) []float64 {
	sizes, terms := k.sizes(), s.buffer(forScratch, len(s.Out.V))
	size := vec.Norm(s.In[0].V)*sizes[1]/math.Sqrt(float64(k.a.rows)) + vec.Norm(s.In[1].V)*sizes[0]/math.Sqrt(float64(k.b.cols))
	for j := range terms {
		terms[j] = size
	}
	return terms
}

func (k *matMul) depth(*Step) float64 { return float64(max(k.a.rows, k.b.cols)) }

func (k *matMul) cost() float64 {
	return 4*perStage + perProduct*float64(k.a.rows)*float64(k.a.cols)*float64(k.b.cols)
}

// addLeft adds d·b to out, where d is a change in the left operand.
func (k *matMul) addLeft(s *Step, out matrix, d Change) {
	b := k.b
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
func (k *matMul) addRight(s *Step, out matrix, d Change) {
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
func eachFew(d Change, m matrix, visit func(row, col int, v float64)) bool {
	few := max(1, len(d.V)/8)
	for _, v := range d.V {
		if v != 0 {
			if few--; few < 0 {
				return false
			}
		}
	}
	for e, v := range d.V {
		if v == 0 {
			continue
		}
		row, col := (d.Lo+e)/m.stride, (d.Lo+e)%m.stride
		if m.transposed {
			row, col = col, row
		}
		visit(row, col, v)
	}
	return true
}

// changedRows returns the block of a change in m that holds the stored rows which
// d touches, and where it starts.
func changedRows(s *Step, d Change, m matrix) (block matrix, row, col int) {
	first, end := d.Lo/m.stride, (d.Hi()+m.stride-1)/m.stride
	m.data = s.padded(d, first*m.stride, end*m.stride)
	if m.transposed {
		m.cols = end - first
		return m, 0, first
	}
	m.rows = end - first
	return m, first, 0
}
