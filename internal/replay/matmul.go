package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// layout is that of a row-major block of memory, read as it is or transposed.
type layout struct {
	rows, cols int // as read
	stride     int
	transposed bool
}

// strides returns the distances between neighbouring rows and columns, as read.
func (m layout) strides() (row, col int) {
	if m.transposed {
		return 1, m.stride
	}
	return m.stride, 1
}

func (m layout) flag() blas.Transpose {
	if m.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

// matrix is a layout with its elements.
type matrix struct {
	layout
	data []float64
}

func (m matrix) block(row, col, rows, cols int) matrix {
	rs, cs := m.strides()
	m.data, m.rows, m.cols = m.data[row*rs+col*cs:], rows, cols
	return m
}

// addProduct adds a·b to out.
func addProduct(out, a, b matrix) {
	gonum.Implementation{}.Dgemm(a.flag(), b.flag(), a.rows, b.cols, a.cols, 1, a.data, a.stride, b.data, b.stride, 1, out.data, out.stride)
}

// factor is an operand of a product.
type factor struct {
	layout
	values.Numbers
	widened func() []float64
	size    float64 // the root mean square
}

func (f *factor) matrix() matrix { return matrix{f.layout, f.widened()} }

// times returns f·v.
func (f *factor) times(v []float64) []float64 {
	out := make([]float64, f.rows)
	for stored := range f.Len() / f.stride {
		if !f.transposed {
			out[stored] = f.Dot(stored*f.stride, v)
			continue
		}
		for j := range out {
			out[j] += v[stored] * f.At(stored*f.stride+j)
		}
	}
	return out
}

// matMul is a product of matrices. It works only on the rows of an operand that changed, and
// element by element where few did.
type matMul struct{ a, b factor }

func (r *Replay) newMatMul(i int, info graph.Info) kernel {
	var f [2]factor
	for j, operand := range r.program.Nodes[i].Operands {
		shape := r.base[operand].Shape()
		if len(shape) != 2 {
			return nil
		}
		f[j] = factor{layout: layout{shape[0], shape[1], shape[1], j == 0 && info.TransA || j == 1 && info.TransB}, Numbers: r.numbers(operand), widened: r.widened[operand]}
		if f[j].size = f[j].Norm() / math.Sqrt(float64(f[j].Len())); f[j].transposed {
			f[j].rows, f[j].cols = shape[1], shape[0]
		}
	}
	k := &matMul{f[0], f[1]}
	if y := r.numbers(i); k.a.cols != k.b.rows || y.Len() != k.a.rows*k.b.cols || !k.restates(y, r.precisionOf(i), r.seed) {
		return nil
	}
	return k
}

// restates compares a·(b·w) with y·w for random weights w, which tests every element of y in
// the time of one row, as Freivalds does.
func (k *matMul) restates(y values.Numbers, p precision, seed draw.Seed) bool {
	w := seed.Fill(make([]float64, k.b.cols))
	terms := k.a.size*k.b.size*math.Sqrt(float64(k.a.Len())*float64(k.b.Len()))*summed(k.a.cols) + float64(len(w))*p.smallest/p.eps
	for row, want := range k.a.times(k.b.times(w)) {
		if !vec.Finite(want) || !p.restates(want, y.Dot(row*len(w), w), terms) {
			return false
		}
	}
	return true
}

// roughFrom is the number of multiplications from which a rough product saves time.
const roughFrom = 1 << 17

func (k *matMul) apply(s *Step) {
	out := matrix{layout{k.a.rows, k.b.cols, k.b.cols, false}, s.buffer(forResult, k.a.rows*k.b.cols)}
	s.Out = Change{V: out.data}
	whole := func(c Change, f *factor) bool {
		return f.Single != nil && (c.V == nil || len(c.V) == f.Len() && !isSparse(c))
	}
	if s.rough && len(out.data)*k.a.cols >= roughFrom && whole(s.In[0], &k.a) && whole(s.In[1], &k.b) {
		k.applyRoughly(s)
		return
	}
	clear(out.data)
	if s.In[0].V != nil {
		k.addLeft(s, out, s.In[0])
	}
	if s.In[1].V != nil {
		k.addRight(s, out, s.In[1])
	}
}

func (k *matMul) applyRoughly(s *Step) {
	room := func(which, n int) []float32 {
		s.narrowed[which] = slices.Grow(s.narrowed[which][:0], n)[:n]
		return s.narrowed[which]
	}
	out := room(1, len(s.Out.V))
	clear(out)
	for moved, c := range s.In {
		if c.V == nil {
			continue
		}
		factors := [2][]float32{k.a.Single, k.b.Single}
		factors[moved] = room(0, len(c.V))
		for j, d := range c.V {
			factors[moved][j] = float32(d)
		}
		k.addRoughly(out, factors[0], factors[1])
	}
	for j, v := range out {
		s.Out.V[j] = float64(v)
	}
}

// addRoughly adds a·b to out, row by row. On one core that is faster than gonum's blocks.
func (k *matMul) addRoughly(out, a, b []float32) {
	flag := blas.Trans // a row of out is bᵀ times a row of a
	if k.b.transposed {
		flag = blas.NoTrans
	}
	rs, cs := k.a.strides()
	for row := range k.a.rows {
		gonum.Implementation{}.Sgemv(flag, len(b)/k.b.stride, k.b.stride, 1, b, k.b.stride, a[row*rs:], cs, 1, out[row*k.b.cols:], 1)
	}
}

// terms spreads the size of all the products evenly over the results.
func (k *matMul) terms(s *Step) []float64 {
	terms := s.buffer(forScratch, len(s.Out.V))
	size := vec.Norm(s.In[0].V)*k.b.size/math.Sqrt(float64(k.a.rows)) + vec.Norm(s.In[1].V)*k.a.size/math.Sqrt(float64(k.b.cols))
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
	b := k.b.matrix()
	if _, cs := b.strides(); isSparse(d) {
		eachChanged(d, k.a.layout, func(i, j int, v float64) {
			gonum.Implementation{}.Daxpy(b.cols, v, b.block(j, 0, 1, b.cols).data, cs, out.data[i*out.stride:], 1)
		})
		return
	}
	m, row, col := changedRows(s, d, k.a.layout)
	addProduct(out.block(row, 0, m.rows, out.cols), m, b.block(col, 0, m.cols, b.cols))
}

// addRight adds a·d to out, where d is a change in the right operand.
func (k *matMul) addRight(s *Step, out matrix, d Change) {
	a := k.a.matrix()
	if rs, _ := a.strides(); isSparse(d) {
		eachChanged(d, k.b.layout, func(i, j int, v float64) {
			gonum.Implementation{}.Daxpy(a.rows, v, a.block(0, i, a.rows, 1).data, rs, out.data[j:], out.stride)
		})
		return
	}
	m, row, col := changedRows(s, d, k.b.layout)
	addProduct(out.block(0, col, out.rows, m.cols), a.block(0, row, a.rows, m.rows), m)
}

// isSparse reports whether at most an eighth of a change's elements, or one, are not 0.
func isSparse(d Change) bool {
	few := max(1, len(d.V)/8)
	for _, v := range d.V {
		if v != 0 {
			if few--; few < 0 {
				return false
			}
		}
	}
	return true
}

// eachChanged visits the elements of a change in m that are not 0.
func eachChanged(d Change, m layout, visit func(row, col int, v float64)) {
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
}

// changedRows returns the block of a change in m that holds the stored rows which d touches, and
// where it starts.
func changedRows(s *Step, d Change, m layout) (block matrix, row, col int) {
	first, end := d.Lo/m.stride, (d.Hi()+m.stride-1)/m.stride
	block = matrix{m, s.padded(d, first*m.stride, end*m.stride)}
	if m.transposed {
		block.cols = end - first
		return block, 0, first
	}
	block.rows = end - first
	return block, first, 0
}
