package values

import (
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
)

// Snapshot measures how far a float value moves. It keeps its memory from one use to the next.
type Snapshot struct {
	wide   []float64
	narrow []float32
}

// Take copies v.
func (s *Snapshot) Take(v G.Value) {
	if data, ok := singles(v); ok {
		s.narrow = append(s.narrow[:0], data...)
	} else {
		s.wide = append(s.wide[:0], Floats(v)...)
	}
}

// Distance returns the Euclidean distance of v from the copy, and uses the copy up. It returns 0
// if v has not the size and dtype of the copy.
func (s *Snapshot) Distance(v G.Value) float64 {
	if data, ok := singles(v); ok && len(data) == len(s.narrow) {
		blas32.Axpy(-1, vector32(data), vector32(s.narrow))
		return norm32(s.narrow)
	}
	if data := Floats(v); len(data) == len(s.wide) {
		floats.Sub(s.wide, data)
		return norm64(s.wide)
	}
	return 0
}
