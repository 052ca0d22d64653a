package values

import (
	"math"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// Numbers are the elements of a value, read as float64 with no copy. At most one of the two slices
// is not nil, and it may be the value's own memory.
type Numbers struct {
	Single []float32
	Double []float64
}

// NumbersOf returns v's elements in row-major order.
func NumbersOf(v G.Value) Numbers {
	if data, ok := plainSingles(v); ok {
		return Numbers{Single: data}
	}
	return Numbers{Double: Floats(v)}
}

// plainSingles returns the memory of a row-major float32 tensor, without the reflection in its Data.
func plainSingles(v G.Value) (data []float32, ok bool) {
	if t, isTensor := v.(*tensor.Dense); isTensor && t.Dtype() == tensor.Float32 && isPlain(t) {
		return t.Float32s()[:Size(t.Shape())], true
	}
	return nil, false
}

// Len returns the number of elements.
func (n Numbers) Len() int { return len(n.Single) + len(n.Double) }

// At returns the j-th element. A lone element stands at every position.
func (n Numbers) At(j int) float64 {
	if n.Single != nil {
		return float64(n.Single[min(j, len(n.Single)-1)])
	}
	return n.Double[min(j, len(n.Double)-1)]
}

// Floats returns the elements, which it copies only if they are in float32.
func (n Numbers) Floats() []float64 {
	if n.Single != nil {
		return convert[float64](n.Single)
	}
	return n.Double
}

// Norm returns the Euclidean norm to the digits of float64. It is not finite if an element is not.
func (n Numbers) Norm() float64 {
	if n.Single != nil {
		return math.Sqrt(blas32.DDot(vector32(n.Single), vector32(n.Single)))
	}
	return vec.Norm(n.Double)
}

// Finite reports whether no element is NaN or infinite.
func (n Numbers) Finite() bool { return vec.Finite(n.Norm()) || FirstNonFinite(n.Floats()) < 0 }

// Dot returns the sum of the products of d and the elements from lo on.
func (n Numbers) Dot(lo int, d []float64) (sum float64) {
	if n.Single == nil {
		return floats.Dot(n.Double[lo:lo+len(d)], d)
	}
	x, odd := n.Single[lo:lo+len(d)], 0.0 // two sums, so that each need not wait for the other
	for j := 1; j < len(x); j += 2 {
		sum, odd = sum+float64(x[j-1])*d[j-1], odd+float64(x[j])*d[j]
	}
	if last := len(x) - 1; len(x)%2 == 1 {
		sum += float64(x[last]) * d[last]
	}
	return sum + odd
}

// AddTo sets d to keep·d plus share times the elements.
func (n Numbers) AddTo(d []float64, keep, share float64) {
	for j, v := range n.Single {
		d[j] = keep*d[j] + share*float64(v)
	}
	for j, v := range n.Double {
		d[j] = keep*d[j] + share*v
	}
}

// Largest returns the position of the element of the largest size.
func (n Numbers) Largest() (position int) {
	var size uint64 // the bits of a size order as it does
	for j, v := range n.Single {
		if bits := uint64(math.Float32bits(v) << 1); bits > size {
			position, size = j, bits
		}
	}
	for j, v := range n.Double {
		if bits := math.Float64bits(v) << 1; bits > size {
			position, size = j, bits
		}
	}
	return position
}
